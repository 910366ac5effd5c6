#pragma once

// The first stage: sparse weighted observations, read one block of windows at a time.

#include <vector>

#include "kernels/spikes/tiles.hpp"

namespace topobayes::spikes {

constexpr double kMaxCount = 1e15;

/// The storage behind an ObservationView.
struct ObservationBlock {
  std::vector<Index> offsets{0};
  std::vector<std::int32_t> units;
  std::vector<double> weights;
  std::vector<std::int32_t> absent_units;  ///< Those not recorded in these windows, in increasing order.

  // Scratch memory of the source.
  std::vector<Index> scratch;
  std::vector<std::int32_t> nonzero_indices;
  std::vector<double> window_edges;

  Index window_count() const { return std::ssize(offsets) - 1; }
  ObservationView view() const { return {offsets.data(), units.data(), weights.data(), window_count()}; }

  void clear() { offsets.resize(1), units.clear(), weights.clear(), absent_units.clear(); }
  void add(std::int32_t unit, double weight) { units.push_back(unit), weights.push_back(weight); }
  void end_window() { offsets.push_back(std::ssize(units)); }
};

class ObservationSource {
 public:
  virtual ~ObservationSource() = default;

  virtual Index unit_count() const = 0;

  /// The first window of each epoch, followed by the number of windows. Dynamics restart in each epoch.
  const std::vector<Index>& epoch_offsets() const { return epoch_offsets_; }
  Index window_count() const { return epoch_offsets_.back(); }

  /// Replaces `block` by 1 to `max_count` windows, starting at window `first`. Thread-safe.
  virtual void read(Index first, Index max_count, ObservationBlock& block) const = 0;

 protected:
  std::vector<Index> epoch_offsets_{0};
};

}  // namespace topobayes::spikes
