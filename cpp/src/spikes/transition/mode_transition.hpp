#pragma once

// A switch of mode, followed by the new mode's spatial kernel:
//
//     T(m, b → n, c) = S(m → n | b) · ((1 − ε_n) W_n(b → c) + ε_n P(c | n))
//     S(m → n | b) ∝ A(m → n) · √(P(n | b) / P(n))
//
// P is the prior. W takes one step along each axis in turn, from b to c with probability proportional to
// kernel(b, c) · √P(c | n). The square roots make the prior approximately the stationary distribution.

#include "spikes/transition/transition_model.hpp"

namespace topobayes::spikes {

/// One mode's movement in one step. No variance and no drift give the identity; ε = 1 gives a uniform kernel.
struct SpatialKernel {
  std::vector<double> variance;    ///< (axes,); on a categorical axis, the expected number of changes
  double jump_probability;         ///< ε
  std::vector<double> drift = {};  ///< (axes, bins) or empty
};

class ModeTransition final : public TransitionModel {
 public:
  /// The floor of ε and of the prior, so that no state is unreachable.
  static constexpr double kMinProbability = 1e-60;

  /// `prior` is (modes, slots) and sums to 1; a bin is 0 in every mode or in none. `switch_matrix` is A,
  /// (modes, modes) with positive entries. `reverse_modes` is as for Stencil.
  ModeTransition(const StateSpace& space, const Tiling& tiling, SlotArray prior,
                 std::span<const SpatialKernel> kernels, std::span<const double> switch_matrix,
                 std::span<const Index> reverse_modes);

  const SlotArray& get_initial_message(Direction direction) const override {
    return direction == Direction::forward ? prior_ : support_;
  }
  void apply(Direction direction, Semiring semiring, const double* belief, double factor, SlotArray& message,
             SlotArray& scratch) const override;

 private:
  void build_switch(std::span<const double> switch_matrix);

  Index mode_count_, tile_count_, slot_count_;
  SlotArray prior_, support_;
  std::vector<double> mode_prior_, jump_probabilities_;

  /// S is diag(exit_scale_) · A · diag(entry_scale_).
  SlotArray exit_scale_, entry_scale_;
  std::vector<double> switch_matrix_, transposed_switch_matrix_;

  /// (1 − ε) W is scales_[0] · stencil 0 · scales_[1] · … · scales_[axes], in the order of a forward step.
  std::vector<SlotArray> scales_;
  std::vector<Stencil> stencils_;
  std::vector<Index> forward_stencils_, backward_stencils_;  ///< (axes, modes): indices into stencils_
};

}  // namespace topobayes::spikes
