#pragma once

#include "spikes/state_space/state_space.hpp"
#include "spikes/state_space/track_graph.hpp"

namespace topobayes::spikes {

/// Equal bins along each edge of a track graph, numbered edge by edge. There is one axis of movement, whose
/// positive direction is each edge's own.
///
/// The mean is the point of the track with the least expected squared distance along it. Each edge has one
/// pair of features, x and x², where x continues the edge's own offset beyond its nearer end.
class TrackBins final : public StateSpace {
 public:
  /// `bin_counts` is (edges,).
  TrackBins(TrackGraph graph, std::span<const Index> bin_counts);

  Index bin_count() const override { return std::ssize(centers_); }
  std::vector<Index> get_shape() const override { return {bin_count()}; }
  Index coordinate_count() const override { return graph_.coordinate_count(); }
  void write_center(Index bin, double* center) const override {
    graph_.write_coordinates(centers_[bin], center);
  }
  Index axis_count() const override { return 1; }
  Index get_axis_size(Index) const override { return bin_count(); }
  bool is_categorical(Index) const override { return false; }
  double get_bin_width(Index bin, Index) const override { return widths_[centers_[bin].edge]; }
  void list_neighbors(Index bin, Index axis, Index radius, std::span<const std::uint8_t> is_open,
                      std::vector<Neighbor>& neighbors) const override;
  double compute_extent(std::span<const std::uint8_t>) const override { return graph_.compute_diameter(); }
  Index feature_pair_count() const override { return graph_.edge_count(); }
  std::vector<std::array<double, 2>> compute_features(Index edge) const override;
  void write_mean(const FeatureMeans& means, Index peak_bin, double* mean, double* spread) const override;

 private:
  TrackGraph graph_;
  std::vector<Index> first_bins_{0};  ///< (edges + 1,)
  std::vector<double> widths_;        ///< (edges,)
  std::vector<TrackPoint> centers_;   ///< (bins,)
};

}  // namespace topobayes::spikes
