#pragma once

// The inner loop of the circular-shift test of spatial information.

#include <cstdint>

#include "core/index.hpp"
#include "core/level.hpp"

namespace topobayes::spikes {

/// Shifts are processed in blocks of this many, whose sums stay in registers.
constexpr Index kShiftBlockSize = 128;

struct CircularShiftKernels {
  /// sums[s] += Σ_i cumulative[offsets[2i + 1] + s] − cumulative[offsets[2i] + s], for s < kShiftBlockSize
  /// and i < segment_count. Each sum must be below 2¹⁶; `cumulative` may wrap around.
  void (*add_segment_counts)(const std::uint16_t* cumulative, const Index* offsets, Index segment_count,
                             std::int32_t* sums);
};

TOPOBAYES_DECLARE_KERNELS(CircularShiftKernels, circular_shift_kernels)

}  // namespace topobayes::spikes
