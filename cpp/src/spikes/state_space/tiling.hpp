#pragma once

// The memory layout of the supported bins.

#include <span>
#include <vector>

#include "core/aligned.hpp"
#include "kernels/spikes/tiles.hpp"

namespace topobayes::spikes {

/// The tiles of kTileSize consecutive bins that contain a supported bin, stored contiguously.
class Tiling {
 public:
  explicit Tiling(std::span<const std::uint8_t> is_supported);

  Index bin_count() const { return bin_count_; }
  Index tile_count() const { return std::ssize(lanes_); }
  Index slot_count() const { return tile_count() * kTileSize; }

  /// One bit for each supported bin of `tile`.
  std::uint32_t get_lanes(Index tile) const { return lanes_[tile]; }
  bool is_supported(Index slot) const { return lanes_[slot / kTileSize] >> slot % kTileSize & 1; }
  Index get_bin(Index slot) const { return first_bins_[slot / kTileSize] + slot % kTileSize; }
  /// −1 for a bin that is not supported.
  Index get_slot(Index bin) const {
    const Index first = first_slots_[bin / kTileSize], slot = first + bin % kTileSize;
    return first >= 0 && is_supported(slot) ? slot : -1;
  }

  /// Converts one value per bin to one per slot, with 0 in unsupported slots.
  void pack(const double* by_bin, double* by_slot) const;
  /// The inverse, times `factor`, with 0 in the bins that are in no tile.
  void unpack(const double* by_slot, double factor, double* by_bin) const;

 private:
  Index bin_count_;
  std::vector<Index> first_bins_, first_slots_;
  std::vector<std::uint32_t> lanes_;
};

/// One value per slot, or per (mode, slot), padded at each end by a tile of zeros that a stencil may read.
class SlotArray {
 public:
  explicit SlotArray(Index size = 0) : values_(size + 2 * kTileSize) {}

  Index size() const { return std::ssize(values_) - 2 * kTileSize; }
  double* data() { return values_.data() + kTileSize; }
  const double* data() const { return values_.data() + kTileSize; }
  double& operator[](Index slot) { return data()[slot]; }
  const double& operator[](Index slot) const { return data()[slot]; }

 private:
  AlignedVector<double> values_;
};

}  // namespace topobayes::spikes
