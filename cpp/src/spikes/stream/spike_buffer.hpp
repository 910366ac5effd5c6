#pragma once

#include <vector>

#include "spikes/observation/source.hpp"

namespace topobayes::spikes {

/// Spikes that wait for their windows to close. Only the constructor and reserve() allocate.
class SpikeBuffer {
 public:
  // Sized, not just reserved, so that no later call causes a page fault.
  SpikeBuffer(Index unit_count, Index capacity) : heap_(capacity), unit_counts_(unit_count) {}

  /// Makes room for `count` more spikes.
  void reserve(Index count);
  void clear() { size_ = 0; }

  /// Returns false, and drops the spike, if the buffer is full.
  bool push(double time, std::int32_t unit);

  /// Writes one window to `block`: the spikes with start ≤ time < end, plus any (units,) `extra_counts`. Then
  /// drops the spikes before both `end` and `next_start`. `block` has capacity for every unit.
  void take_window(double start, double end, double next_start, const double* extra_counts,
                   ObservationBlock& block);

 private:
  struct Spike {
    double time;
    std::int32_t unit;
    bool operator<(const Spike& other) const { return time > other.time; }  // the heap's top is the earliest
  };

  std::vector<Spike> heap_;  ///< A heap in its first size_ elements.
  Index size_ = 0;
  std::vector<double> unit_counts_;
};

}  // namespace topobayes::spikes
