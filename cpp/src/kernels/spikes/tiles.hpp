#pragma once

// The spike kernels store one value per bin, in tiles of consecutive bins. An index into such an array is a
// slot.

#include "core/index.hpp"

namespace topobayes::spikes {

constexpr Index kTileSize = 32;

/// Sparse weighted observations: window w owns the entries offsets[w] ≤ i < offsets[w + 1].
struct ObservationView {
  const Index* offsets;       ///< (window_count + 1,)
  const std::int32_t* units;  ///< (entries,)
  const double* weights;      ///< (entries,)
  Index window_count;
};

/// Pairs of functions of position, whose posterior means determine the mean and the spread.
struct FeatureView {
  const double* values;  ///< (pair_count, tile_count, 2, kTileSize)
  Index pair_count, tile_count;
};

/// The statistics of a posterior that determine its MAP, mean and spread.
struct Moments {
  double peak;      ///< The highest log weight.
  Index peak_slot;  ///< The first slot that has it.
  double total;     ///< Σ weight
  double* sums;     ///< (pair_count, 2): Σ weight · feature
};

}  // namespace topobayes::spikes
