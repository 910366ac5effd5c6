#include "spikes/state_space/track_graph.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <queue>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace topobayes::spikes {

TrackGraph::TrackGraph(std::span<const double> nodes, Index coordinate_count, std::span<const Index> edges)
    : coordinate_count_(coordinate_count),
      nodes_(nodes.begin(), nodes.end()),
      edges_(edges.begin(), edges.end()) {
  require(coordinate_count > 0 && nodes.size() % coordinate_count == 0 && edges.size() % 2 == 0,
          "nodes must have shape (n, D), and edges (e, 2)");
  const Index node_count = std::ssize(nodes) / coordinate_count;
  require(!edges.empty() && std::ssize(edges) <= 2 * kMaxEdges && node_count <= 2 * kMaxEdges,
          "the track has ", edges.size() / 2, " edges and ", node_count, " nodes; expected 1 to ", kMaxEdges,
          " edges");
  incident_ends_.resize(node_count);
  for (Index end = 0; end < std::ssize(edges); ++end) {
    require(edges[end] >= 0 && edges[end] < node_count, "edges[", end / 2, "] has the node ", edges[end],
            "; expected indices from 0 to ", node_count - 1);
    incident_ends_[edges[end]].push_back(end);
  }
  for (Index edge = 0; edge < std::ssize(edges) / 2; ++edge) {
    double squared_length = 0;
    for (Index d = 0; d < coordinate_count; ++d) {
      directions_.push_back(nodes[get_node(edge, 1) * coordinate_count + d] -
                            nodes[get_node(edge, 0) * coordinate_count + d]);
      squared_length += directions_.back() * directions_.back();
    }
    lengths_.push_back(std::sqrt(squared_length));
    require(lengths_.back() > 0 && std::isfinite(lengths_.back()), "edges[", edge, "] has length ",
            lengths_.back(), "; expected two distinct, finite nodes");
    for (double& component : std::span(directions_).last(coordinate_count)) component /= lengths_.back();
  }
  compute_node_distances();
  for (Index edge = 1; edge < edge_count(); ++edge) {
    require(std::isfinite(compute_distance({0, 0}, {edge, 0})), "edges[", edge,
            "] is not connected to edges[0]; edges that meet must share a node index");
  }
}

void TrackGraph::compute_node_distances() {
  const Index node_count = std::ssize(incident_ends_);
  node_distances_.assign(node_count * node_count, HUGE_VAL);
  for (Index source = 0; source < node_count; ++source) {  // Dijkstra's algorithm, with negated distances
    double* distances = &node_distances_[source * node_count];
    std::priority_queue<std::pair<double, Index>> queue;
    for (queue.emplace(0, source); !queue.empty();) {
      const auto [negated_distance, node] = queue.top();
      queue.pop();
      if (distances[node] < HUGE_VAL) continue;
      distances[node] = -negated_distance;
      for (const Index end : incident_ends_[node])
        queue.emplace(negated_distance - lengths_[end / 2], edges_[end ^ 1]);
    }
  }
}

double TrackGraph::compute_diameter() const {
  double diameter = 0;
  for (const double distance : node_distances_)
    diameter = std::max(diameter, distance < HUGE_VAL ? distance : 0);
  return diameter;
}

void TrackGraph::write_coordinates(TrackPoint point, double* coordinates) const {
  const double* origin = &nodes_[get_node(point.edge, 0) * coordinate_count_];
  for (Index d = 0; d < coordinate_count_; ++d)
    coordinates[d] = origin[d] + point.offset * get_direction(point.edge)[d];
}

double TrackGraph::compute_distance(TrackPoint a, TrackPoint b) const {
  if (a.edge == b.edge) return std::abs(a.offset - b.offset);  // no route is shorter than a straight edge
  const auto to_end = [&](TrackPoint point, Index end) {
    return end ? lengths_[point.edge] - point.offset : point.offset;
  };
  double distance = HUGE_VAL;
  for (const Index i : {0, 1}) {
    for (const Index j : {0, 1}) {
      const double between =
          node_distances_[get_node(a.edge, i) * std::ssize(incident_ends_) + get_node(b.edge, j)];
      distance = std::min(distance, to_end(a, i) + between + to_end(b, j));
    }
  }
  return distance;
}

TrackGraph::Projection TrackGraph::project_on_edge(const double* point, Index edge) const {
  const double *origin = &nodes_[get_node(edge, 0) * coordinate_count_], *direction = get_direction(edge);
  double offset = 0, squared_distance = 0;
  for (Index d = 0; d < coordinate_count_; ++d) offset += (point[d] - origin[d]) * direction[d];
  offset = std::clamp(offset, 0.0, lengths_[edge]);
  for (Index d = 0; d < coordinate_count_; ++d)
    squared_distance += std::pow(point[d] - origin[d] - offset * direction[d], 2);
  return {squared_distance, {edge, offset}};
}

std::vector<TrackPoint> TrackGraph::project(std::span<const double> points) const {
  std::vector<TrackPoint> projections(points.size() / coordinate_count_);
  for (Index i = 0; i < std::ssize(projections); ++i) {
    if (i % 4096 == 0) check_interrupt();
    Projection nearest = project_on_edge(&points[i * coordinate_count_], 0);
    for (Index edge = 1; edge < edge_count(); ++edge)
      nearest = std::min(nearest, project_on_edge(&points[i * coordinate_count_], edge));
    projections[i] = nearest.point;
  }
  return projections;
}

std::vector<TrackPoint> TrackGraph::project_trajectory(std::span<const double> points,
                                                       std::span<const double> weights,
                                                       std::span<const std::uint8_t> is_continuation) const {
  // Viterbi's algorithm over each sample's nearest edges.
  constexpr Index kMaxCandidates = 4;
  struct Candidate {
    std::int16_t edge, predecessor;
  };
  const Index sample_count = std::ssize(weights), count = std::min(kMaxCandidates, edge_count());
  require(std::ssize(points) == sample_count * coordinate_count_ && is_continuation.size() == weights.size(),
          "points, weights and is_continuation do not match");
  std::vector<Candidate> candidates(sample_count * count);
  std::vector<Projection> current(edge_count()), previous(edge_count());
  std::array<double, kMaxCandidates> costs{}, previous_costs{};
  for (Index i = 0; i < sample_count; ++i, std::swap(current, previous), previous_costs = costs) {
    if (i % 4096 == 0) check_interrupt();
    const double* point = &points[i * coordinate_count_];
    for (Index edge = 0; edge < edge_count(); ++edge) current[edge] = project_on_edge(point, edge);
    std::partial_sort(current.begin(), current.begin() + count, current.end());
    double squared_step = 0;
    for (Index d = 0; i > 0 && d < coordinate_count_; ++d)
      squared_step += std::pow(point[d] - point[d - coordinate_count_], 2);
    for (Index k = 0; k < count; ++k) {
      std::pair<double, Index> best{HUGE_VAL, 0};
      for (Index j = 0; j < count; ++j) {
        const double route =
            i > 0 && is_continuation[i] ? compute_distance(previous[j].point, current[k].point) : 0;
        best = std::min(best,
                        {previous_costs[j] + std::pow(std::max(route - std::sqrt(squared_step), 0.0), 2), j});
      }
      costs[k] = best.first + weights[i] * current[k].squared_distance;
      candidates[i * count + k] = {static_cast<std::int16_t>(current[k].point.edge),
                                   static_cast<std::int16_t>(best.second)};
    }
  }
  std::vector<TrackPoint> projections(sample_count);
  Index k = std::min_element(costs.begin(), costs.begin() + count) - costs.begin();
  for (Index i = sample_count - 1; i >= 0; k = candidates[i-- * count + k].predecessor) {
    projections[i] = project_on_edge(&points[i * coordinate_count_], candidates[i * count + k].edge).point;
  }
  return projections;
}

}  // namespace topobayes::spikes
