#include "spikes/config.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"

namespace topobayes::spikes {
namespace {

void check_range(const char* name, double value, double low, double high) {
  require(value >= low && value <= high, name, " has the value ", value, "; expected ", low, " to ", high);
}

void check_values(const char* name, std::span<const double> values, Index size, const char* item,
                  double high) {
  require(std::ssize(values) == size, name, " has ", values.size(), " values for ", size, " ", item);
  for (const double value : values) check_range(name, value, 0, high);
}

}  // namespace

void SwitchingConfig::set_values(std::span<const double> new_speeds,
                                 std::span<const double> new_dwell_times) {
  require(new_speeds.empty() || new_speeds.size() == 2, "mode_speeds must have 2 values");
  require(new_dwell_times.empty() || new_dwell_times.size() == kModeCount, "dwell_times must have 4 values");
  if (!new_speeds.empty() && !std::isnan(new_speeds[0])) stationary_speed = new_speeds[0];
  if (!new_speeds.empty() && !std::isnan(new_speeds[1])) continuous_speed = new_speeds[1];
  for (Index m = 0; m < std::ssize(new_dwell_times); ++m) {
    if (!std::isnan(new_dwell_times[m])) dwell_times[m] = new_dwell_times[m];
  }
}

void PipelineConfig::check(const Model& model) const {
  const StateSpace& space = model.space();
  check_range("window", window, 1e-12, 1e12);
  check_range("step", step, 1e-12, 1e12);
  check_values("tempering", tempering, model.unit_count(), "units", 1e6);
  require(prior.empty() || std::ssize(prior) == space.bin_count(), "prior has ", prior.size(), " values for ",
          space.bin_count(), " bins");
  for (const double weight : prior) {
    require(!(weight < 0) && !std::isinf(weight), "prior has the value ", weight,
            "; expected finite weights of at least 0, or NaN");
  }
  if (!position_noise.empty())
    check_values("position_noise", position_noise, space.axis_count(), "axes", 1e40);
  check_range("dynamics", static_cast<int>(dynamics), 0, static_cast<int>(Dynamics::switching));
  require(!uses_movement_modes() || model.modes().mode_count() > 0,
          "momentum dynamics need movement modes, which this decoder does not have; fit it with momentum "
          "dynamics");
  require(dynamics == Dynamics::none || step >= window, "step (", step, " s) is shorter than window (",
          window, " s): with dynamics, overlapping windows would count spikes twice");
  if (needs_diffusion()) {
    require(!diffusion.empty(), "dynamics need diffusion here, since the decoder has none of its own");
    check_values("diffusion", diffusion, space.axis_count(), "axes", 1e100);
    check_range("jump_rate", jump_rate, 0, 1e100);
  }
  if (dynamics != Dynamics::switching) return;
  for (const double speed : {switching.stationary_speed, switching.continuous_speed.value_or(0)}) {
    check_range("mode_speeds", speed, 0, 1e40);
  }
  for (const double dwell_time : switching.dwell_times) check_range("dwell_times", dwell_time, 1e-12, 1e12);
  if (switching.nonspatial_rates.empty()) return;
  check_values("nonspatial_rates", switching.nonspatial_rates, model.unit_count(), "units",
               RateTable::kMaxRate);
}

SlotArray PipelineConfig::pack_prior(const Tiling& tiling) const {
  SlotArray packed(tiling.slot_count());
  const std::span weights(packed.data(), packed.size());
  for (Index slot = 0; slot < packed.size(); ++slot) {
    if (tiling.is_supported(slot))
      weights[slot] = prior.empty() ? 1 : std::fmax(prior[tiling.get_bin(slot)], 0);
  }
  const double maximum = std::ranges::max(weights);
  require(maximum > 0, "prior is 0 or NaN in every bin that has rates");
  for (double& weight : weights) weight /= maximum;  // first, so that the sum cannot overflow
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
  return packed;
}

}  // namespace topobayes::spikes
