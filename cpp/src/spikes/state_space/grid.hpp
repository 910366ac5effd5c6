#pragma once

#include "spikes/state_space/state_space.hpp"

namespace topobayes::spikes {

struct Axis {
  std::vector<double> centers;
  double period = 0;  ///< Above 0 on a circular axis, which the bins cover once.
  bool is_categorical = false;

  Index size() const { return std::ssize(centers); }
};

/// Rectangular bins, numbered in C order. Each axis has one pair of features: x and x² about its midpoint or,
/// on a circular axis, the cosine and sine of the angle from its midpoint.
class Grid final : public StateSpace {
 public:
  explicit Grid(std::vector<Axis> axes);

  Index bin_count() const override { return bin_count_; }
  std::vector<Index> get_shape() const override;
  Index coordinate_count() const override { return axis_count(); }
  void write_center(Index bin, double* center) const override;
  Index axis_count() const override { return std::ssize(axes_); }
  Index get_axis_size(Index axis) const override { return axes_[axis].size(); }
  bool is_categorical(Index axis) const override { return axes_[axis].is_categorical; }
  double get_bin_width(Index bin, Index axis) const override;
  void list_neighbors(Index bin, Index axis, Index radius, std::span<const std::uint8_t> is_open,
                      std::vector<Neighbor>& neighbors) const override;
  double compute_extent(std::span<const std::uint8_t> is_open) const override;
  Index feature_pair_count() const override { return axis_count(); }
  std::vector<std::array<double, 2>> compute_features(Index pair) const override;
  void write_mean(const FeatureMeans& means, Index peak_bin, double* mean, double* spread) const override;

  const Axis& get_axis(Index axis) const { return axes_[axis]; }
  /// The index of `bin` along `axis`.
  Index get_index(Index bin, Index axis) const { return bin / strides_[axis] % axes_[axis].size(); }
  /// The bin `steps` along `axis`, for |steps| below its size; −1 past the end of a linear axis.
  Index get_neighbor(Index bin, Index axis, Index steps) const;

 private:
  std::vector<Axis> axes_;
  std::vector<Index> strides_;
  Index bin_count_ = 1;
};

}  // namespace topobayes::spikes
