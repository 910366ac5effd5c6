#pragma once

// One tile in registers, and the steps that the likelihood and posterior kernels share.

#include <cfloat>
#include <limits>

#include "kernels/simd_math.hpp"
#include "kernels/spikes/tiles.hpp"

namespace topobayes::spikes::TOPOBAYES_LEVEL {

using namespace topobayes::TOPOBAYES_LEVEL;

constexpr int kLanes = Doubles::kLanes, kVectors = kTileSize / kLanes;
constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

struct Tile {
  Doubles parts[kVectors];

  /// The tile of part(0), part(kLanes), …
  template <class Part>
  static TOPOBAYES_INLINE Tile generate(Part part) {
    Tile tile;
    for (int i = 0; i < kVectors; ++i) tile.parts[i] = part(i * kLanes);
    return tile;
  }
  static TOPOBAYES_INLINE Tile load(const double* source) {
    return generate([&](int lane) { return Doubles::load(source + lane); });
  }
  static TOPOBAYES_INLINE Tile broadcast(double value) {
    return generate([&](int) { return Doubles::broadcast(value); });
  }
  TOPOBAYES_INLINE Doubles operator[](int lane) const { return parts[lane / kLanes]; }
  TOPOBAYES_INLINE void store(double* target) const {
    for (int i = 0; i < kVectors; ++i) parts[i].store(target + i * kLanes);
  }

  /// Folds the parts into one vector as a tree, which shortens the dependency chain.
  template <int kCount = kVectors, class Combine>
  TOPOBAYES_INLINE Doubles fold(Combine combine, int first = 0) const {
    if constexpr (kCount == 1) {
      return parts[first];
    } else {
      return combine(fold<kCount / 2>(combine, first), fold<kCount / 2>(combine, first + kCount / 2));
    }
  }
  TOPOBAYES_INLINE Doubles fold_sum() const {
    return fold([](Doubles a, Doubles b) { return a + b; });
  }
  TOPOBAYES_INLINE Doubles fold_max() const {
    return fold([](Doubles a, Doubles b) { return maximum(a, b); });
  }
};

/// A bit for each of a tile's values that is at least `bound`.
inline std::uint32_t get_slots_at_least(const double* tile, double bound) {
  std::uint32_t bits = 0;
  for (int lane = 0; lane < kTileSize; lane += kLanes) {
    bits |= get_lanes_at_least(Doubles::load(tile + lane), Doubles::broadcast(bound)) << lane;
  }
  return bits;
}

inline double find_maximum(const double* values, Index tile_count) {
  Doubles maxima = Doubles::broadcast(kMinusInfinity);
  for (Index t = 0; t < tile_count; ++t)
    maxima = maximum(maxima, Tile::load(values + t * kTileSize).fold_max());
  return maxima.max();
}

/// The first slot whose value is at least `peak`, or 0 if there is none.
inline Index find_first_at_least(const double* values, Index tile_count, double peak) {
  for (Index t = 0; t < tile_count; ++t) {
    if (const auto bits = get_slots_at_least(values + t * kTileSize, peak))
      return t * kTileSize + find_lowest_bit(bits);
  }
  return 0;
}

/// Replaces each value by exp(value − peak), or by 0 if it is more than `cutoff` below. Returns their sum.
inline double exponentiate_about(double* values, Index tile_count, double peak, double cutoff) {
  Doubles total = Doubles::broadcast(0);
  for (double* tile = values; tile < values + tile_count * kTileSize; tile += kTileSize) {
    const Tile weights = Tile::generate(
        [&](int lane) { return exp_above(Doubles::load(tile + lane) - Doubles::broadcast(peak), -cutoff); });
    weights.store(tile);
    total = total + weights.fold_sum();
  }
  return total.sum();
}

/// Adds Σ weight · feature to `sums`. The i-th tile of `weights` is tile get_tile(i) of the grid.
template <class GetTile>
inline void add_feature_sums(const double* weights, Index tile_count, GetTile get_tile,
                             const FeatureView& features, double* sums) {
  for (Index pair = 0; pair < features.pair_count; ++pair) {
    Doubles first[2] = {Doubles::broadcast(0), Doubles::broadcast(0)}, second[2] = {first[0], first[0]};
    for (Index i = 0; i < tile_count; ++i) {
      const double* feature = features.values + (pair * features.tile_count + get_tile(i)) * 2 * kTileSize;
      for (int v = 0; v < kVectors; ++v) {
        const Doubles weight = Doubles::load(weights + i * kTileSize + v * kLanes);
        first[v % 2] = multiply_add(weight, Doubles::load(feature + v * kLanes), first[v % 2]);
        second[v % 2] = multiply_add(weight, Doubles::load(feature + kTileSize + v * kLanes), second[v % 2]);
      }
    }
    sums[2 * pair] += (first[0] + first[1]).sum();
    sums[2 * pair + 1] += (second[0] + second[1]).sum();
  }
}

}  // namespace topobayes::spikes::TOPOBAYES_LEVEL
