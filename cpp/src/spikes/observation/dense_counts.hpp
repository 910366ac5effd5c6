#pragma once

#include "spikes/observation/source.hpp"

namespace topobayes::spikes {

/// The caller's (windows, units) array, with any strides in bytes. Validates the values as it reads them.
template <class T>
class DenseCounts final : public ObservationSource {
 public:
  DenseCounts(const void* data, Index window_count, Index unit_count, Index window_stride, Index unit_stride)
      : data_(static_cast<const char*>(data)),
        unit_count_(unit_count),
        window_stride_(window_stride),
        unit_stride_(unit_stride) {
    epoch_offsets_.push_back(window_count);
  }

  Index unit_count() const override { return unit_count_; }
  void read(Index first, Index max_count, ObservationBlock& block) const override;

 private:
  /// Returns windows in C order: the caller's memory if it is contiguous, or else a copy in block.scratch.
  const char* get_contiguous(Index first, Index window_count, ObservationBlock& block) const;

  const char* data_;
  Index unit_count_, window_stride_, unit_stride_;
};

}  // namespace topobayes::spikes
