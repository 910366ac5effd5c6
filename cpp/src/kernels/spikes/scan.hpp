#pragma once

// Validation and compression passes over the caller's arrays.

#include "core/index.hpp"
#include "core/level.hpp"

namespace topobayes::spikes {

struct ScanKernels {
  /// Lists the items, of 1, 2, 4 or 8 bytes each, that have any bit set. Returns how many there are.
  Index (*find_nonzero)(const char* items, Index size, int item_bytes, std::int32_t* indices);

  /// Adds `values` to `sums`, so that NaN propagates. Returns false if any is negative or above `limit`.
  bool (*add_checked)(const double* values, Index size, double limit, double* sums);
};

TOPOBAYES_DECLARE_KERNELS(ScanKernels, scan_kernels)

}  // namespace topobayes::spikes
