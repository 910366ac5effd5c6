#pragma once

#include <array>

#include "spikes/model.hpp"

namespace topobayes::spikes {

/// Saved files and the C library use these values.
enum class Dynamics { none = 0, random_walk = 1, momentum = 2, switching = 3 };

constexpr double kDefaultJumpRate = 0.01;

/// The parameters of switching dynamics, for the modes stationary, continuous, fragmented and nonspatial.
struct SwitchingConfig {
  static constexpr Index kModeCount = 4;

  /// Of the first two modes, in position units per second. By default the continuous mode's is the state
  /// space's extent over kDefaultCrossingTime.
  double stationary_speed = 0;
  std::optional<double> continuous_speed;
  static constexpr double kDefaultCrossingTime = 0.2;

  /// The mean seconds until each mode switches.
  std::array<double, kModeCount> dwell_times{0.1, 0.1, 0.1, 0.1};

  /// (units,): the nonspatial mode's rates. If empty, each unit's mean over the prior.
  std::vector<double> nonspatial_rates;

  /// Replaces the speeds and the dwell times by those of the given ones that are not NaN. Either may be
  /// empty.
  void set_values(std::span<const double> new_speeds, std::span<const double> new_dwell_times);
};

/// How a model is used.
struct PipelineConfig {
  double window = 0;              ///< seconds
  double step = 0;                ///< seconds from one window's start to the next
  std::vector<double> tempering;  ///< (units,): the exponent of each unit's likelihood; 0 excludes the unit.
  std::vector<double> prior;      ///< (bins,), not normalised; 0 or NaN excludes a bin. Empty is flat.
  Dynamics dynamics = Dynamics::none;
  std::vector<double> diffusion = {};   ///< (axes,): the variance, or changes of category, per second.
  double jump_rate = kDefaultJumpRate;  ///< Jumps per second, to a draw from the prior.
  bool marginalizes_modes = false;      ///< Without dynamics: whether to use the model's movement modes.
  bool is_conditional = false;  ///< Whether the likelihood is conditioned on each window's spike count.
  /// (axes,) or empty: the standard deviation of the animal's position about the one that the spikes
  /// represent.
  std::vector<double> position_noise = {};
  SwitchingConfig switching = {};

  bool needs_diffusion() const { return dynamics == Dynamics::random_walk || dynamics == Dynamics::momentum; }
  bool uses_movement_modes() const {
    return dynamics == Dynamics::momentum || (dynamics == Dynamics::none && marginalizes_modes);
  }

  Index count_modes(const Model& model) const {
    if (dynamics == Dynamics::switching) return SwitchingConfig::kModeCount;
    return uses_movement_modes() ? model.modes().mode_count() : 1;
  }

  /// Throws unless the values are valid for `model`.
  void check(const Model& model) const;

  /// The prior by slot, summing to 1.
  SlotArray pack_prior(const Tiling& tiling) const;
};

}  // namespace topobayes::spikes
