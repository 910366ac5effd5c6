#include "kernels/spikes/circular_shifts.hpp"

// GCC would otherwise merge pairs of segments into a loop that it does not vectorise.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-loop-unroll-and-jam")
#endif

namespace topobayes::spikes::TOPOBAYES_LEVEL {
namespace {

void add_segment_counts(const std::uint16_t* cumulative, const Index* offsets, Index segment_count,
                        std::int32_t* sums) {
  std::uint16_t counts[kShiftBlockSize] = {};
  for (Index i = 0; i < segment_count; ++i) {
    const std::uint16_t *start = cumulative + offsets[2 * i], *stop = cumulative + offsets[2 * i + 1];
    for (Index s = 0; s < kShiftBlockSize; ++s)
      counts[s] = static_cast<std::uint16_t>(counts[s] + stop[s] - start[s]);
  }
  for (Index s = 0; s < kShiftBlockSize; ++s) sums[s] += counts[s];
}

}  // namespace

const CircularShiftKernels circular_shift_kernels{add_segment_counts};

}  // namespace topobayes::spikes::TOPOBAYES_LEVEL
