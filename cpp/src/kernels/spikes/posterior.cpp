#include "kernels/spikes/posterior.hpp"

#include "kernels/spikes/tile_math.hpp"

namespace topobayes::spikes::TOPOBAYES_LEVEL {
namespace {

Normalizer exponentiate(double* scores, Index tile_count, double cutoff) {
  const double peak = find_maximum(scores, tile_count);
  return {peak, exponentiate_about(scores, tile_count, peak, cutoff)};
}

double multiply(const double* a, const double* b, double factor, Index tile_count, double* out) {
  Doubles total = Doubles::broadcast(0);
  for (Index slot = 0; slot < tile_count * kTileSize; slot += kTileSize) {
    const Tile product = Tile::generate([&](int lane) {
      return Doubles::broadcast(factor) * Doubles::load(a + slot + lane) * Doubles::load(b + slot + lane);
    });
    product.store(out + slot);
    total = total + product.fold_sum();
  }
  return total.sum();
}

void add_scaled(const double* values, double factor, Index tile_count, double* out) {
  for (Index slot = 0; slot < tile_count * kTileSize; slot += kLanes) {
    multiply_add(Doubles::broadcast(factor), Doubles::load(values + slot), Doubles::load(out + slot))
        .store(out + slot);
  }
}

void marginalize(const double* weights, Index mode_count, Index tile_count, double* by_slot,
                 double* by_mode) {
  for (Index mode = 0; mode < mode_count; ++mode, weights += tile_count * kTileSize) {
    Doubles total = Doubles::broadcast(0);
    for (Index slot = 0; slot < tile_count * kTileSize; slot += kTileSize) {
      Tile tile = Tile::load(weights + slot);
      total = total + tile.fold_sum();
      if (mode > 0)
        tile = Tile::generate([&](int lane) { return tile[lane] + Doubles::load(by_slot + slot + lane); });
      tile.store(by_slot + slot);
    }
    by_mode[mode] = total.sum();
  }
}

Index find_peak(const double* weights, Index tile_count) {
  return find_first_at_least(weights, tile_count, find_maximum(weights, tile_count));
}

void sum_features(const double* weights, const FeatureView& features, double* sums) {
  for (Index i = 0; i < 2 * features.pair_count; ++i) sums[i] = 0;
  add_feature_sums(weights, features.tile_count, [](Index tile) { return tile; }, features, sums);
}

double sum_above(const double* weights, Index tile_count, double threshold) {
  Doubles total = Doubles::broadcast(0);
  for (Index slot = 0; slot < tile_count * kTileSize; slot += kTileSize) {
    const Tile above = Tile::generate([&](int lane) {
      const Doubles weight = Doubles::load(weights + slot + lane);
      return weight - select_at_least(Doubles::broadcast(threshold), weight, weight);
    });
    total = total + above.fold_sum();
  }
  return total.sum();
}

}  // namespace

const PosteriorKernels posterior_kernels{exponentiate, multiply,     add_scaled, marginalize,
                                         find_peak,    sum_features, sum_above};

}  // namespace topobayes::spikes::TOPOBAYES_LEVEL
