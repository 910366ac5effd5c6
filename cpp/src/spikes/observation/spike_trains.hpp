#pragma once

#include <optional>
#include <span>

#include "spikes/observation/source.hpp"
#include "spikes/observation/windows.hpp"

namespace topobayes::spikes {

struct SpikeTrain {
  std::span<const double> times;  ///< Sorted.
  /// Sorted, disjoint (start, stop) pairs. The unit is absent from each window that is not inside one.
  std::optional<std::span<const double>> valid_intervals;
};

/// Counts spike times in the whole windows of each epoch, without a (windows, units) array.
class SpikeTrainSource final : public ObservationSource {
 public:
  static constexpr double kMaxWindows = 4e9;

  /// `epochs` holds (start, stop) pairs.
  SpikeTrainSource(std::vector<SpikeTrain> trains, std::span<const double> epochs, double window,
                   double step);

  Index unit_count() const override { return std::ssize(trains_); }
  void read(Index first, Index max_count, ObservationBlock& block) const override;

  /// Writes the time at the centre of each window.
  void write_centers(double* times) const;

 private:
  std::vector<SpikeTrain> trains_;
  std::vector<WindowSequence> windows_;  ///< By epoch.
};

/// Copies the spikes whose unit is set in `is_selected`, with their ticks as seconds, and returns their
/// number. Both outputs must be as long as `ticks`.
Index select_spikes(std::span<const std::int64_t> ticks, std::span<const std::int32_t> units,
                    std::span<const std::uint8_t> is_selected, double tick_rate, double* selected_times,
                    std::int32_t* selected_units);

}  // namespace topobayes::spikes
