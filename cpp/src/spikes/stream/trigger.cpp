#include "spikes/stream/trigger.hpp"

#include <cmath>

#include "core/error.hpp"

namespace topobayes::spikes {

Trigger::Trigger(const TriggerOptions& options)
    : options_(options),
      rate_gain_(-std::expm1(-options.step / kRateSeconds)),
      refractory_steps_(std::ceil(options.refractory / options.step - 1e-9)) {
  require(options.window > 0 && options.step > 0 && std::isfinite(options.window + options.step),
          "window is ", options.window, " and step is ", options.step, "; expected the stream's, in seconds");
  require(options.threshold > 0 && options.threshold < 1, "threshold is ", options.threshold,
          "; expected a probability between 0 and 1");
  require(options.min_rate >= 0, "min_rate is ", options.min_rate, "; expected at least 0 spikes per second");
  require(options.refractory >= 0, "refractory is ", options.refractory, "; expected at least 0 seconds");
}

bool Trigger::process_window(double region_probability, double mode_probability, double spike_count,
                             bool is_observed) noexcept {
  const bool has_count = is_observed && spike_count > 0 && std::isfinite(spike_count);
  rate_ += rate_gain_ * ((has_count ? spike_count / options_.window : 0) - rate_);
  const bool fires = --refractory_steps_left_ <= 0 && is_observed && rate_ >= options_.min_rate &&
                     region_probability > options_.threshold && mode_probability > 0.5;
  if (fires) refractory_steps_left_ = refractory_steps_;
  return fires;
}

}  // namespace topobayes::spikes
