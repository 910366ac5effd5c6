#pragma once

// A maze as straight edges between nodes.

#include <span>
#include <vector>

#include "core/index.hpp"

namespace topobayes::spikes {

/// A point on a track, `offset` from its edge's first node.
struct TrackPoint {
  Index edge;
  double offset;
};

class TrackGraph {
 public:
  static constexpr Index kMaxEdges = 2000;

  /// `nodes` is (nodes, coordinate_count) and `edges` is (edges, 2). Throws unless the edges are connected.
  TrackGraph(std::span<const double> nodes, Index coordinate_count, std::span<const Index> edges);

  Index coordinate_count() const { return coordinate_count_; }
  Index edge_count() const { return std::ssize(lengths_); }
  double get_length(Index edge) const { return lengths_[edge]; }
  /// `end` is 0 for the edge's first node and 1 for its second.
  Index get_node(Index edge, Index end) const { return edges_[2 * edge + end]; }
  /// The edges' ends that meet at `node`, each as 2 · edge + end.
  const std::vector<Index>& get_incident_ends(Index node) const { return incident_ends_[node]; }
  /// The (coordinate_count,) unit vector along `edge`.
  const double* get_direction(Index edge) const { return &directions_[edge * coordinate_count_]; }
  /// The longest of the shortest routes between two nodes.
  double compute_diameter() const;

  void write_coordinates(TrackPoint point, double* coordinates) const;
  /// The length of the shortest route along the track.
  double compute_distance(TrackPoint a, TrackPoint b) const;

  /// The nearest track point to each of (n, coordinate_count) finite `points`.
  std::vector<TrackPoint> project(std::span<const double> points) const;

  /// The projections p of a trajectory x that minimise
  ///
  ///     Σ_i weights_i · |x_i − p_i|² + Σ_i max(0, distance(p_{i−1}, p_i) − |x_i − x_{i−1}|)²
  ///
  /// where the second sum, which resists changes of edge, is over the samples that are set in
  /// `is_continuation`.
  std::vector<TrackPoint> project_trajectory(std::span<const double> points, std::span<const double> weights,
                                             std::span<const std::uint8_t> is_continuation) const;

 private:
  struct Projection {
    double squared_distance;
    TrackPoint point;
    bool operator<(const Projection& other) const {
      return std::pair(squared_distance, point.edge) < std::pair(other.squared_distance, other.point.edge);
    }
  };
  Projection project_on_edge(const double* point, Index edge) const;
  void compute_node_distances();

  Index coordinate_count_;
  std::vector<double> nodes_, lengths_, directions_;
  std::vector<Index> edges_;
  std::vector<std::vector<Index>> incident_ends_;
  std::vector<double> node_distances_;  ///< (nodes, nodes)
};

}  // namespace topobayes::spikes
