#pragma once

// The decision to stimulate, from a stream's estimates.

#include "core/index.hpp"

namespace topobayes::spikes {

struct TriggerOptions {
  double window = 0, step = 0;  ///< The stream's, in seconds.
  double threshold = 0;         ///< Of the region's probability.
  double min_rate = 0;          ///< Spikes per second of all units together.
  double refractory = 0;        ///< Seconds.
};

/// Fires in an observed window if the region's probability exceeds the threshold, the required mode is more
/// probable than not, the population rate reaches its minimum, and the refractory period is over.
class Trigger {
 public:
  /// The time constant of the exponential average of the population rate.
  static constexpr double kRateSeconds = 0.02;

  explicit Trigger(const TriggerOptions& options);

  /// Processes the next window, and returns whether it fires. `mode_probability` is 1 if any mode will do.
  bool process_window(double region_probability, double mode_probability, double spike_count,
                      bool is_observed) noexcept;

  void reset() noexcept { rate_ = refractory_steps_left_ = 0; }

 private:
  TriggerOptions options_;
  double rate_gain_, refractory_steps_;
  double rate_ = 0, refractory_steps_left_ = 0;
};

}  // namespace topobayes::spikes
