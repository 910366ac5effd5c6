#include "spikes/transition/mode_transition.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/spikes/posterior.hpp"

namespace topobayes::spikes {

ModeTransition::ModeTransition(const StateSpace& space, const Tiling& tiling, SlotArray prior,
                               std::span<const SpatialKernel> kernels, std::span<const double> switch_matrix,
                               std::span<const Index> reverse_modes)
    : mode_count_(std::ssize(kernels)),
      tile_count_(tiling.tile_count()),
      slot_count_(tiling.slot_count()),
      prior_(std::move(prior)),
      support_(prior_.size()),
      mode_prior_(mode_count_) {
  const Index state_count = prior_.size(), bin_count = space.bin_count();
  std::vector<std::uint8_t> is_open(bin_count);
  SlotArray root_prior(state_count);
  for (Index state = 0; state < state_count; ++state) {
    if (prior_[state] == 0) continue;
    prior_[state] = std::max(prior_[state], kMinProbability);
    mode_prior_[state / slot_count_] += prior_[state];
    support_[state] = is_open[tiling.get_bin(state % slot_count_)] = 1;
    root_prior[state] = std::sqrt(prior_[state]);
  }
  for (const SpatialKernel& kernel : kernels)
    jump_probabilities_.push_back(std::max(kernel.jump_probability, kMinProbability));
  if (mode_count_ > 1) build_switch(switch_matrix);

  for (Index a = 0; a < space.axis_count(); ++a) {
    std::vector<AxisKernel> axis_kernels;
    for (const SpatialKernel& kernel : kernels) {
      const std::span drift = kernel.drift;
      const bool drifts = !drift.empty() && !space.is_categorical(a);
      axis_kernels.emplace_back(space, a, kernel.variance[a],
                                drifts ? drift.subspan(a * bin_count, bin_count) : drift.first(0));
    }
    const Stencil::Inputs inputs{space, tiling, is_open, reverse_modes, a, axis_kernels};
    SlotArray& scale = scales_.emplace_back(state_count);
    for (Index m = 0; m < mode_count_; ++m) {
      const bool is_uniform = jump_probabilities_[m] == 1;
      const Index first = m * slot_count_;
      backward_stencils_.push_back(std::ssize(stencils_));
      stencils_.push_back(is_uniform ? Stencil(tiling) : Stencil(inputs, m, Direction::backward));
      transition_kernels().sum_product.apply_stencil(stencils_.back().view(), &root_prior[first],
                                                     support_.data(), 0, nullptr, &scale[first]);
      for (Index state = first; state < first + slot_count_; ++state) {
        if (scale[state] > 0)
          scale[state] = (a > 0 ? root_prior[state] : 1 - jump_probabilities_[m]) / scale[state];
      }
      const bool is_symmetric = is_uniform || (axis_kernels[m].is_symmetric() && reverse_modes[m] == m);
      if (!is_symmetric) stencils_.emplace_back(inputs, m, Direction::forward);
      forward_stencils_.push_back(std::ssize(stencils_) - 1);
    }
  }
  scales_.push_back(std::move(root_prior));
}

void ModeTransition::build_switch(std::span<const double> switch_matrix) {
  switch_matrix_.assign(switch_matrix.begin(), switch_matrix.end());
  for (Index n = 0; n < mode_count_; ++n) {
    for (Index m = 0; m < mode_count_; ++m)
      transposed_switch_matrix_.push_back(switch_matrix[m * mode_count_ + n]);
  }
  entry_scale_ = exit_scale_ = SlotArray(prior_.size());
  for (Index state = 0; state < prior_.size(); ++state) {
    entry_scale_[state] = std::sqrt(prior_[state] / mode_prior_[state / slot_count_]);
  }
  const SwitchView row_sums{entry_scale_.data(), switch_matrix_.data(), support_.data(), mode_count_,
                            tile_count_};
  transition_kernels().sum_product.switch_modes(row_sums, support_.data(), 1, nullptr, nullptr,
                                                exit_scale_.data());
  for (Index state = 0; state < prior_.size(); ++state) {
    if (exit_scale_[state] > 0) exit_scale_[state] = 1 / exit_scale_[state];
  }
}

void ModeTransition::apply(Direction direction, Semiring semiring, const double* belief, double factor,
                           SlotArray& message, SlotArray& scratch) const {
  const SemiringKernels& kernels =
      semiring == Semiring::sum_product ? transition_kernels().sum_product : transition_kernels().max_product;
  const bool is_forward = direction == Direction::forward, switches = mode_count_ > 1;
  const Index axis_count = std::ssize(scales_) - 1;
  const auto get_scale = [&](Index i) { return scales_[is_forward ? i : axis_count - i].data(); };

  double jump_masses[kMaxModes];  // by mode, before the factor ε_n / P(n)
  jump_masses[0] = 1;
  if (is_forward && switches) {
    const SwitchView view{exit_scale_.data(), transposed_switch_matrix_.data(), entry_scale_.data(),
                          mode_count_, tile_count_};
    kernels.switch_modes(view, belief, factor, get_scale(0), jump_masses, message.data());
  } else {
    for (Index m = 0; !is_forward && m < mode_count_; ++m) {
      jump_masses[m] = factor * kernels.dot(belief + m * slot_count_, &prior_[m * slot_count_], tile_count_);
    }
    posterior_kernels().multiply(belief, get_scale(0), factor, mode_count_ * tile_count_, message.data());
  }

  const double* jump_targets = get_initial_message(direction).data();
  for (Index i = 0; i < axis_count; ++i, std::swap(message, scratch)) {
    const Index* stencil_indices = is_forward ? &forward_stencils_[i * mode_count_]
                                              : &backward_stencils_[(axis_count - 1 - i) * mode_count_];
    for (Index m = 0, first = 0; m < mode_count_; ++m, first += slot_count_) {
      const double jump = i + 1 == axis_count ? jump_masses[m] * jump_probabilities_[m] / mode_prior_[m] : 0;
      kernels.apply_stencil(stencils_[stencil_indices[m]].view(), &message[first], get_scale(i + 1) + first,
                            jump, jump_targets + first, &scratch[first]);
    }
  }
  if (!is_forward && switches) {
    const SwitchView view{entry_scale_.data(), switch_matrix_.data(), exit_scale_.data(), mode_count_,
                          tile_count_};
    kernels.switch_modes(view, message.data(), 1, nullptr, nullptr, message.data());
  }
}

}  // namespace topobayes::spikes
