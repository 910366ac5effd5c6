#pragma once

// The third, optional stage: how the state, a (mode, bin) pair, changes from one window to the next.

#include "spikes/state_space/stencil.hpp"

namespace topobayes::spikes {

/// Whether the paths into a state are summed, or only the most probable one is kept.
enum class Semiring { sum_product, max_product };

/// Immutable, so any number of threads may share one. Distributions are (modes, slots).
class TransitionModel {
 public:
  virtual ~TransitionModel() = default;

  /// The message that enters an epoch's first window or, going backward, its last.
  virtual const SlotArray& get_initial_message(Direction direction) const = 0;

  /// message = factor · Tᵀ belief going forward, and factor · T belief going backward. `factor` scales the
  /// belief's sum, or in the max-product semiring its maximum, to 1. Allocates nothing, and may swap
  /// `message` with `scratch`.
  virtual void apply(Direction direction, Semiring semiring, const double* belief, double factor,
                     SlotArray& message, SlotArray& scratch) const = 0;
};

}  // namespace topobayes::spikes
