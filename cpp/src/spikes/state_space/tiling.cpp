#include "spikes/state_space/tiling.hpp"

#include <algorithm>

namespace topobayes::spikes {

Tiling::Tiling(std::span<const std::uint8_t> is_supported) : bin_count_(std::ssize(is_supported)) {
  for (Index first = 0; first < bin_count_; first += kTileSize) {
    std::uint32_t lanes = 0;
    for (Index i = 0; i < std::min(kTileSize, bin_count_ - first); ++i) {
      lanes |= std::uint32_t{is_supported[first + i] != 0} << i;
    }
    first_slots_.push_back(lanes ? slot_count() : -1);
    if (lanes) first_bins_.push_back(first), lanes_.push_back(lanes);
  }
}

void Tiling::pack(const double* by_bin, double* by_slot) const {
  for (Index slot = 0; slot < slot_count(); ++slot)
    by_slot[slot] = is_supported(slot) ? by_bin[get_bin(slot)] : 0;
}

void Tiling::unpack(const double* by_slot, double factor, double* by_bin) const {
  Index end = 0;
  for (const Index first : first_bins_) {
    std::fill(by_bin + end, by_bin + first, 0.0);
    end = std::min(first + kTileSize, bin_count_);
    for (Index i = 0; i < end - first; ++i) by_bin[first + i] = by_slot[i] * factor;
    by_slot += kTileSize;
  }
  std::fill(by_bin + end, by_bin + bin_count_, 0.0);
}

}  // namespace topobayes::spikes
