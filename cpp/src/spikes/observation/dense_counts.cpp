#include "spikes/observation/dense_counts.hpp"

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "kernels/spikes/scan.hpp"

namespace topobayes::spikes {

template <class T>
const char* DenseCounts<T>::get_contiguous(Index first, Index window_count, ObservationBlock& block) const {
  constexpr Index kBytes = sizeof(T);
  const char* source = data_ + first * window_stride_;
  if (unit_stride_ == kBytes && window_stride_ == unit_count_ * kBytes) return source;
  block.scratch.resize(ceil_div(window_count * unit_count_ * kBytes, sizeof(Index)));
  char* target = reinterpret_cast<char*>(block.scratch.data());
  for (Index unit = 0; unit < unit_count_; ++unit) {
    for (Index w = 0; w < window_count; ++w) {
      std::memcpy(target + (w * unit_count_ + unit) * kBytes,
                  source + w * window_stride_ + unit * unit_stride_, kBytes);
    }
  }
  return target;
}

template <class T>
void DenseCounts<T>::read(Index first, Index max_count, ObservationBlock& block) const {
  constexpr Index kGroupSize = 32;  // windows that are scanned as one array
  block.clear();
  for (Index start = first; start < first + max_count; start += kGroupSize) {
    const Index window_count = std::min(kGroupSize, first + max_count - start),
                first_entry = std::ssize(block.units);
    const char* items = get_contiguous(start, window_count, block);
    block.nonzero_indices.resize(window_count * unit_count_);
    const Index nonzero_count = scan_kernels().find_nonzero(items, window_count * unit_count_, sizeof(T),
                                                            block.nonzero_indices.data());
    block.units.resize(first_entry + nonzero_count), block.weights.resize(first_entry + nonzero_count);
    block.offsets.resize(block.offsets.size() + window_count);

    Index* ends = &block.offsets.back() - window_count + 1;
    for (Index i = 0; i < nonzero_count; ++i) {
      const std::int32_t item = block.nonzero_indices[i],
                         window = item / static_cast<std::int32_t>(unit_count_);
      T value;
      std::memcpy(&value, items + item * Index{sizeof(T)}, sizeof(T));
      const auto unit = static_cast<std::int32_t>(item - window * unit_count_);
      const auto count = static_cast<double>(value);
      if (!(count >= 0 && count <= kMaxCount)) {
        fail("counts[", start + window, ", ", unit, "] is ", count, "; expected finite counts of at least 0");
      }
      block.units[first_entry + i] = unit, block.weights[first_entry + i] = count;
      ends[window] = first_entry + i + 1;
    }
    for (Index w = 0; w < window_count; ++w) ends[w] = std::max(ends[w], ends[w - 1]);  // silent windows
  }
}

template class DenseCounts<std::uint8_t>;
template class DenseCounts<std::int8_t>;
template class DenseCounts<std::uint16_t>;
template class DenseCounts<std::int16_t>;
template class DenseCounts<std::uint32_t>;
template class DenseCounts<std::int32_t>;
template class DenseCounts<std::uint64_t>;
template class DenseCounts<std::int64_t>;
template class DenseCounts<float>;
template class DenseCounts<double>;

}  // namespace topobayes::spikes
