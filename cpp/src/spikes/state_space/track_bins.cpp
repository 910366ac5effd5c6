#include "spikes/state_space/track_bins.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace topobayes::spikes {

TrackBins::TrackBins(TrackGraph graph, std::span<const Index> bin_counts) : graph_(std::move(graph)) {
  constexpr Index kMaxFeatureValues = Index{1} << 26;
  require(std::ssize(bin_counts) == graph_.edge_count(), "there are ", bin_counts.size(), " bin counts for ",
          graph_.edge_count(), " edges");
  const Index max_bin_count = kMaxFeatureValues / graph_.edge_count();
  for (Index edge = 0; edge < graph_.edge_count(); ++edge) {
    require(bin_counts[edge] > 0 && bin_counts[edge] <= max_bin_count - bin_count(), "edge ", edge, " has ",
            bin_counts[edge], " bins; expected at least 1, and at most ", max_bin_count, " on this track");
    widths_.push_back(graph_.get_length(edge) / bin_counts[edge]);
    for (Index i = 0; i < bin_counts[edge]; ++i) centers_.push_back({edge, (i + 0.5) * widths_.back()});
    first_bins_.push_back(bin_count());
  }
  // Kernels are measured in widths of the bin that they start from, so a very short edge would project far.
  const double min_width = std::ranges::max(widths_) / 4;
  for (double& width : widths_) width = std::max(width, min_width);
}

void TrackBins::list_neighbors(Index bin, Index, Index radius, std::span<const std::uint8_t> is_open,
                               std::vector<Neighbor>& neighbors) const {
  // Breadth first: each path continues without turning back, and splits evenly at a junction.
  for (const Index sign : {-1, 1}) {
    Index end = std::ssize(neighbors);
    const auto add = [&](const Neighbor& next) {
      if (!is_open[next.bin]) return;
      const auto same = std::find_if(neighbors.begin() + end, neighbors.end(), [&](const Neighbor& other) {
        return other.bin == next.bin && other.is_reversed == next.is_reversed;
      });
      same == neighbors.end() ? neighbors.push_back(next) : void(same->probability += next.probability);
    };
    const auto extend = [&](Neighbor path) {
      if (std::abs(path.steps += sign) > radius) return;
      const Index edge = centers_[path.bin].edge, heading = path.is_reversed ? -sign : sign;
      path.bin += heading;
      if (path.bin >= first_bins_[edge] && path.bin < first_bins_[edge + 1]) return add(path);
      const auto& ends = graph_.get_incident_ends(graph_.get_node(edge, heading > 0));
      for (const Index next_end : ends) {
        if (next_end / 2 == edge) continue;
        const bool is_first_node = next_end % 2 == 0;
        add({is_first_node ? first_bins_[next_end / 2] : first_bins_[next_end / 2 + 1] - 1, path.steps,
             path.probability / (std::ssize(ends) - 1), is_first_node != (sign > 0)});
      }
    };
    extend({bin, 0});
    while (end < std::ssize(neighbors)) {
      Index i = end;
      for (end = std::ssize(neighbors); i < end; ++i) extend(neighbors[i]);
    }
  }
}

std::vector<std::array<double, 2>> TrackBins::compute_features(Index edge) const {
  const double length = graph_.get_length(edge);
  std::vector<std::array<double, 2>> features;
  for (const TrackPoint& center : centers_) {
    const double from_first = graph_.compute_distance({edge, 0}, center);
    const double from_second = graph_.compute_distance({edge, length}, center);
    const double x = center.edge == edge         ? center.offset
                     : from_first <= from_second ? -from_first
                                                 : length + from_second;
    features.push_back({x, x * x});
  }
  return features;
}

void TrackBins::write_mean(const FeatureMeans& means, Index peak_bin, double* mean, double* spread) const {
  TrackPoint best{};
  double best_variance = HUGE_VAL;
  const auto try_edge = [&](Index edge) {
    const auto [first, second] = means.compute_pair(edge);
    const double offset = std::clamp(first, 0.0, graph_.get_length(edge));
    const double variance = second - offset * (2 * first - offset);
    if (variance < best_variance) best = {edge, offset}, best_variance = variance;
  };
  // The expected squared distance is convex on a tree, so descent from the MAP's edge finds its minimum.
  try_edge(centers_[peak_bin].edge);
  for (Index edge = -1;
       edge != best.edge && (best.offset == 0 || best.offset == graph_.get_length(best.edge));) {
    edge = best.edge;
    for (const Index end : graph_.get_incident_ends(graph_.get_node(edge, best.offset > 0))) {
      if (end / 2 != edge) try_edge(end / 2);
    }
  }
  if (mean) graph_.write_coordinates(best, mean);
  for (Index d = 0; spread && d < coordinate_count(); ++d) {
    spread[d] = std::sqrt(std::max(best_variance, 0.0)) * std::abs(graph_.get_direction(best.edge)[d]);
  }
}

}  // namespace topobayes::spikes
