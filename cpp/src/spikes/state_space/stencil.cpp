#include "spikes/state_space/stencil.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace topobayes::spikes {
namespace {

/// The weight of staying in a bin, if the drift would carry all of its mass into a wall.
constexpr double kMinSelfWeight = 1e-12;
/// A kernel with drift is truncated at this weight, about that of a Gaussian at 3.5 standard deviations.
constexpr double kMinDriftWeight = 2e-3;

/// The discrete Gaussian e⁻ᵛ I_j(v), whose variance is v bins² however small, for j = 0, 1, … It is scaled to
/// 1 at j = 0, and truncated after j = ⌈3.5 √v + 0.5⌉ or `max_radius`.
std::vector<double> compute_discrete_gaussian(double variance, Index max_radius) {
  if (!(variance > 0) || max_radius == 0) return {1};
  variance = std::min(variance, 1e4 * max_radius * max_radius);  // flat from there on
  const double deviation = std::sqrt(variance);
  const Index radius = std::min(max_radius, static_cast<Index>(std::ceil(3.5 * deviation + 0.5)));
  // The recurrence I_j / I_{j−1} = 1 / (2j / v + I_{j+1} / I_j) is stable for decreasing j.
  std::vector<double> weights(radius + 1, 1.0);
  double ratio = 0;
  for (Index j = radius + 30 + static_cast<Index>(8 * deviation); j > 0; --j) {
    ratio = 1 / (2 * j / variance + ratio);
    if (j <= radius) weights[j] = ratio;
  }
  for (Index j = 1; j <= radius; ++j) weights[j] *= weights[j - 1];
  return weights;
}

/// The probabilities of a symmetric Markov chain over `size` categories, after `change_count` expected
/// changes.
std::vector<double> compute_category_weights(double change_count, Index size) {
  if (size == 1 || change_count == 0) return {1};
  std::vector<double> weights(size, -std::expm1(-change_count * size / (size - 1)) / size);
  weights[0] = 1 - (size - 1) * weights[0];
  return weights;
}

/// A tap under construction.
struct Diagonal {
  Index offset;
  std::uint32_t lanes = 0;
  std::array<double, kTileSize> weights{};
};

}  // namespace

AxisKernel::AxisKernel(const StateSpace& space, Index axis, double variance, std::span<const double> drift)
    : table_indices_(space.bin_count()), drift_(drift.begin(), drift.end()) {
  const Index max_radius = space.get_axis_size(axis) - 1;
  double previous_width = 0;
  for (Index bin = 0; bin < space.bin_count(); ++bin) {
    const double width = space.get_bin_width(bin, axis);
    if (width != previous_width) {
      tables_.push_back(space.is_categorical(axis)
                            ? compute_category_weights(variance, max_radius + 1)
                            : compute_discrete_gaussian(variance / (width * width), max_radius));
    }
    previous_width = width;
    table_indices_[bin] = static_cast<std::int32_t>(tables_.size() - 1);
    if (!drift_.empty()) drift_[bin] = std::clamp<double>(drift_[bin] / width, -max_radius, max_radius);
    const auto shift = static_cast<Index>(drift_.empty() ? 0 : std::ceil(std::abs(drift_[bin])));
    radius_ = std::max(radius_, std::min(std::ssize(tables_.back()) - 1 + shift, max_radius));
  }
}

double AxisKernel::get_weight(Index bin, Index steps) const {
  const std::vector<double>& table = tables_[table_indices_[bin]];
  const auto look_up = [&](Index j) { return j < std::ssize(table) ? table[j] : 0; };
  if (drift_.empty()) return look_up(std::abs(steps));
  // Linear interpolation shifts the mean by exactly the drift.
  const double distance = std::abs(steps - drift_[bin]);
  const auto j = static_cast<Index>(distance);
  // Rounded as a tap's own lane weights are, so that every kind of tap gives the same matrix.
  const float weight = look_up(j) + (distance - j) * (look_up(j + 1) - look_up(j));
  if (steps == 0) return std::max<float>(weight, kMinSelfWeight);
  return weight < kMinDriftWeight ? 0 : weight;
}

Stencil::Stencil(const Inputs& inputs, Index mode, Direction direction) {
  const auto& [space, tiling, is_open, reverse_modes, axis, kernels] = inputs;
  const Index slot_count = tiling.slot_count(), reverse_mode = reverse_modes[mode];
  const Index radius = std::max(kernels[mode].radius(), kernels[reverse_mode].radius());
  std::vector<std::uint8_t> is_open_state(std::ssize(kernels) * slot_count + 2 * kTileSize);
  const std::uint8_t* is_open_slot = &is_open_state[kTileSize + mode * slot_count];
  for (Index slot = 0; slot < slot_count; ++slot) {
    if (!tiling.is_supported(slot) || !is_open[tiling.get_bin(slot)]) continue;
    for (Index m = 0; m < std::ssize(kernels); ++m) is_open_state[kTileSize + m * slot_count + slot] = 1;
  }

  std::vector<Neighbor> neighbors;
  std::vector<std::vector<Diagonal>> diagonals_by_steps(2 * radius + 1);
  for (Index first = 0; first < slot_count; first += kTileSize) {
    for (Index lane = 0; lane < kTileSize; ++lane) {
      if (!is_open_slot[first + lane]) continue;
      const Index bin = tiling.get_bin(first + lane);
      neighbors.assign(1, {bin, 0});
      space.list_neighbors(bin, axis, radius, is_open, neighbors);
      for (const auto [other_bin, steps, probability, is_reversed] : neighbors) {
        const Index other_mode = is_reversed ? reverse_mode : mode;
        const double weight = direction == Direction::forward
                                  ? kernels[other_mode].get_weight(other_bin, is_reversed ? steps : -steps)
                                  : kernels[mode].get_weight(bin, steps);
        if (weight == 0) continue;
        const Index offset = (other_mode - mode) * slot_count + tiling.get_slot(other_bin) - first - lane;
        auto& diagonals = diagonals_by_steps[radius + steps];
        auto diagonal = std::ranges::find(diagonals, offset, &Diagonal::offset);
        if (diagonal == diagonals.end()) diagonal = diagonals.insert(diagonal, {offset});
        diagonal->lanes |= 1u << lane;
        diagonal->weights[lane] += probability * weight;
      }
    }
    for (auto& diagonals : diagonals_by_steps) {
      for (auto& [offset, lanes, weights] : diagonals) {
        const double weight = weights[std::countr_zero(lanes)];
        if (std::ranges::count(weights, weight) < std::popcount(lanes)) {
          lanes = 0;
          lane_weights_.insert(lane_weights_.end(), weights.begin(), weights.end());
        }
        // A tap with every lane set is cheaper, and a lane that reads or writes a closed bin has no effect.
        for (Index lane = 0; lanes && lane < kTileSize; ++lane) {
          if (!is_open_slot[first + lane] || !is_open_slot[first + lane + offset]) lanes |= 1u << lane;
        }
        taps_.push_back({weight, static_cast<std::int32_t>(offset), lanes});
      }
      diagonals.clear();
    }
    offsets_.push_back(std::ssize(taps_));
    if (first % (1024 * kTileSize) == 0) check_interrupt();
  }
}

void smooth_maps(const StateSpace& space, std::span<const std::uint8_t> is_supported,
                 std::span<const double> deviations, std::span<const Index> reverse_modes,
                 std::span<double> maps) {
  const Index bin_count = space.bin_count(), mode_count = std::ssize(reverse_modes);
  const auto is_mode = [&](Index mode) { return mode >= 0 && mode < mode_count; };
  require(mode_count > 0 && std::ranges::all_of(reverse_modes, is_mode) &&
              std::ssize(is_supported) == bin_count && std::ssize(maps) % (mode_count * bin_count) == 0 &&
              std::ssize(deviations) == space.axis_count(),
          "maps, modes, support and smoothing do not match the state space");
  const Tiling tiling(is_supported);
  const Index slot_count = tiling.slot_count();
  SlotArray support(slot_count);
  for (Index slot = 0; slot < slot_count; ++slot) support[slot] = tiling.is_supported(slot);
  std::vector<Stencil> stencils;  // (axes, modes)
  for (Index a = 0; a < space.axis_count(); ++a) {
    const double variance = space.is_categorical(a) ? 0 : deviations[a] * deviations[a];
    const std::vector kernels(mode_count, AxisKernel(space, a, variance));
    for (Index m = 0; m < mode_count; ++m) {
      stencils.emplace_back(Stencil::Inputs{space, tiling, is_supported, reverse_modes, a, kernels}, m,
                            Direction::backward);
    }
  }

  constexpr Index kValuesPerTask = 1 << 16;
  const Index map_size = mode_count * bin_count, count = std::ssize(maps) / map_size;
  const Index chunk = ceil_div(kValuesPerTask, map_size);
  parallel_for(ceil_div(count, chunk), [&](Index task, int) {
    SlotArray current(mode_count * slot_count), next(current.size());
    for (Index i = task * chunk; i < std::min(count, (task + 1) * chunk); ++i) {
      double* map = &maps[i * map_size];
      for (Index m = 0; m < mode_count; ++m) tiling.pack(map + m * bin_count, &current[m * slot_count]);
      for (Index a = 0; a < space.axis_count(); ++a, std::swap(current, next)) {
        for (Index m = 0; m < mode_count; ++m) {
          transition_kernels().sum_product.apply_stencil(stencils[a * mode_count + m].view(),
                                                         &current[m * slot_count], support.data(), 0, nullptr,
                                                         &next[m * slot_count]);
        }
      }
      for (Index m = 0; m < mode_count; ++m) tiling.unpack(&current[m * slot_count], 1, map + m * bin_count);
    }
  });
}

}  // namespace topobayes::spikes
