#pragma once

// The bins of the decoded variable: their number, coordinates and neighbours.

#include <array>
#include <span>
#include <vector>

#include "kernels/spikes/tiles.hpp"

namespace topobayes::spikes {

/// A bin that is reached by moving a signed number of `steps` along an axis.
struct Neighbor {
  Index bin, steps;
  double probability = 1;    ///< Of taking the branches that lead to it.
  bool is_reversed = false;  ///< Whether its positive direction is opposite to the origin's.
};

/// The posterior means of a state space's features, computed on request.
class FeatureMeans {
 public:
  virtual std::array<double, 2> compute_pair(Index pair) const = 0;

 protected:
  ~FeatureMeans() = default;
};

class StateSpace {
 public:
  static constexpr Index kMaxAxes = 32, kMaxBins = Index{1} << 30;

  virtual ~StateSpace() = default;

  virtual Index bin_count() const = 0;
  /// The shape of an array that has one value per bin.
  virtual std::vector<Index> get_shape() const = 0;

  /// The number of coordinates of a position.
  virtual Index coordinate_count() const = 0;
  /// Writes the (coordinate_count,) centre of `bin`.
  virtual void write_center(Index bin, double* center) const = 0;

  /// The number of axes along which movement is independent.
  virtual Index axis_count() const = 0;
  virtual Index get_axis_size(Index axis) const = 0;
  /// Whether the axis' bins are unordered categories.
  virtual bool is_categorical(Index axis) const = 0;
  virtual double get_bin_width(Index bin, Index axis) const = 0;
  /// Appends the bins that are 1 to `radius` steps from `bin`. A path visits only the bins that are set in
  /// (bin_count,) `is_open`, unless the axis is categorical.
  virtual void list_neighbors(Index bin, Index axis, Index radius, std::span<const std::uint8_t> is_open,
                              std::vector<Neighbor>& neighbors) const = 0;
  /// The length of the longest straight route between the bins that are set in `is_open`.
  virtual double compute_extent(std::span<const std::uint8_t> is_open) const = 0;

  /// The number of pairs of functions of position whose posterior means determine the mean and spread.
  virtual Index feature_pair_count() const = 0;
  /// Returns one pair's (bin_count, 2) values.
  virtual std::vector<std::array<double, 2>> compute_features(Index pair) const = 0;
  /// Writes a posterior's (coordinate_count,) `mean` and `spread`. Either may be null. Allocates nothing.
  virtual void write_mean(const FeatureMeans& means, Index peak_bin, double* mean, double* spread) const = 0;
};

}  // namespace topobayes::spikes
