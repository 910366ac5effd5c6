#pragma once

// Convolution along one axis, within connected runs of supported bins, so that it crosses no wall.

#include "kernels/spikes/transition.hpp"
#include "spikes/state_space/state_space.hpp"
#include "spikes/state_space/tiling.hpp"

namespace topobayes::spikes {

enum class Direction { forward, backward };

/// The relative weight of each displacement along one axis, by the bin that it starts from.
class AxisKernel {
 public:
  /// A discrete Gaussian with a peak of 1 and `variance`, shifted by each bin's `drift`, both in the axis'
  /// units. An empty `drift` is 0. On a categorical axis, `variance` is the expected number of changes.
  AxisKernel(const StateSpace& space, Index axis, double variance, std::span<const double> drift = {});

  Index radius() const { return radius_; }
  /// Whether the weight depends only on |steps|, so that the stencil equals its transpose.
  bool is_symmetric() const { return tables_.size() == 1 && drift_.empty(); }
  double get_weight(Index bin, Index steps) const;

 private:
  std::vector<std::vector<double>> tables_;  ///< By |steps|; one table for each run of bins of equal width.
  std::vector<std::int32_t> table_indices_;  ///< (bins,)
  std::vector<double> drift_;                ///< (bins,), in steps
  Index radius_ = 0;
};

/// The rows of one mode in a sparse matrix over (mode, slot).
class Stencil {
 public:
  /// What determines the matrix. Where a path reverses the axis' direction, mode m continues as
  /// reverse_modes[m]. The input and the scale must be 0 in the bins that are not set in `is_open`.
  struct Inputs {
    const StateSpace& space;
    const Tiling& tiling;
    std::span<const std::uint8_t> is_open;  ///< (bins,)
    std::span<const Index> reverse_modes;   ///< (modes,)
    Index axis;
    std::span<const AxisKernel> kernels;  ///< (modes,)
  };

  /// Going forward, a row sums over the states that move to it; going backward, over those that it moves to.
  Stencil(const Inputs& inputs, Index mode, Direction direction);

  /// The zero matrix.
  explicit Stencil(const Tiling& tiling) : offsets_(tiling.tile_count() + 1) {}

  /// Its input starts at the mode's first slot.
  StencilView view() const {
    return {offsets_.data(), taps_.data(), lane_weights_.data(), std::ssize(offsets_) - 1};
  }

 private:
  std::vector<Index> offsets_{0};
  std::vector<Tap> taps_;
  AlignedVector<float> lane_weights_;
};

/// Smooths (count, modes, bins) `maps` in place, with the standard deviation `deviations[a]` along axis a, in
/// the axis' units. The kernel's peak is 1, and unsupported bins become 0. `reverse_modes` is as for Stencil.
void smooth_maps(const StateSpace& space, std::span<const std::uint8_t> is_supported,
                 std::span<const double> deviations, std::span<const Index> reverse_modes,
                 std::span<double> maps);

}  // namespace topobayes::spikes
