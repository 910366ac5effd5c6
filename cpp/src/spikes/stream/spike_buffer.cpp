#include "spikes/stream/spike_buffer.hpp"

#include <algorithm>
#include <utility>

namespace topobayes::spikes {

void SpikeBuffer::reserve(Index count) {
  if (size_ + count > std::ssize(heap_)) heap_.resize(2 * size_ + count);
}

bool SpikeBuffer::push(double time, std::int32_t unit) {
  if (size_ == std::ssize(heap_)) return false;
  heap_[size_++] = {time, unit};
  std::push_heap(heap_.begin(), heap_.begin() + size_);
  return true;
}

void SpikeBuffer::take_window(double start, double end, double next_start, const double* extra_counts,
                              ObservationBlock& block) {
  block.clear();
  const auto add = [&](std::int32_t unit, double count) {
    if (unit_counts_[unit] == 0) block.units.push_back(unit);
    unit_counts_[unit] += count;
  };
  for (std::int32_t unit = 0; extra_counts && unit < std::ssize(unit_counts_); ++unit) {
    if (extra_counts[unit] > 0) add(unit, extra_counts[unit]);
  }
  // Popped spikes collect behind the heap, latest first; those that the next window shares are pushed back.
  const auto heap = heap_.begin();
  const Index previous_size = size_;
  for (; size_ > 0 && heap->time < end; --size_) {
    if (heap->time >= start) add(heap->unit, 1);
    std::pop_heap(heap, heap + size_);
  }
  while (size_ < previous_size && heap[size_].time >= next_start) std::push_heap(heap, heap + ++size_);
  // Sorted by unit, so that rounding does not depend on the order of arrival.
  std::ranges::sort(block.units);
  for (const std::int32_t unit : block.units) block.weights.push_back(std::exchange(unit_counts_[unit], 0));
  block.end_window();
}

}  // namespace topobayes::spikes
