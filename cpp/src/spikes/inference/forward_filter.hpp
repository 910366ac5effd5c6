#pragma once

// The forward recursion:
//
//     belief_t = message_t · likelihood_t,    message_{t+1} = Tᵀ belief_t / Σ belief_t
//
// With T in place of Tᵀ it is the backward recursion, and with maxima in place of sums it is Viterbi's.

#include "spikes/pipeline.hpp"

namespace topobayes::spikes {

/// Nothing allocates after construction. Beliefs and messages are (modes, slots).
class ForwardFilter {
 public:
  /// Keeps a reference to `pipeline`, which has dynamics.
  explicit ForwardFilter(const Pipeline& pipeline, Direction direction = Direction::forward,
                         Semiring semiring = Semiring::sum_product)
      : pipeline_(&pipeline),
        direction_(direction),
        semiring_(semiring),
        message_(pipeline.transition()->get_initial_message(direction)),
        scratch_(message_.size()) {}

  /// The message that enters the next window.
  const SlotArray& message() const { return message_; }
  void set_message(const SlotArray& message) { message_ = message; }
  /// Starts an epoch.
  void reset() { message_ = pipeline_->transition()->get_initial_message(direction_); }

  /// Processes one window, whose `likelihood` is a row of the observation model. Writes its belief, and
  /// returns the belief's sum.
  double process_window(const double* likelihood, double* belief) {
    const Index tile_count = pipeline_->model().tiling().tile_count(), slot_count = tile_count * kTileSize;
    double total = 0;
    for (Index m = 0; m < pipeline_->mode_count(); ++m) {
      total += posterior_kernels().multiply(&message_[m * slot_count],
                                            likelihood + pipeline_->get_map_index(m) * slot_count, 1,
                                            tile_count, belief + m * slot_count);
    }
    predict_state(belief, total);
    return total;
  }

  /// Sets the message from a `belief` that sums to `total`.
  void predict_state(const double* belief, double total) {
    if (semiring_ == Semiring::max_product)
      total = belief[posterior_kernels().find_peak(belief, message_.size() / kTileSize)];
    pipeline_->transition()->apply(direction_, semiring_, belief, 1 / total, message_, scratch_);
  }

 private:
  const Pipeline* pipeline_;
  Direction direction_;
  Semiring semiring_;
  SlotArray message_, scratch_;
};

}  // namespace topobayes::spikes
