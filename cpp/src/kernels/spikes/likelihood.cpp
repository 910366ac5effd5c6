#include "kernels/spikes/likelihood.hpp"

#include <math.h>

#include "kernels/spikes/tile_math.hpp"

namespace topobayes::spikes::TOPOBAYES_LEVEL {
namespace {

constexpr double kLogPruningCutoff = 40;  // e⁻⁴⁰ = 4e-18 of the peak changes no moment
constexpr Index kMaxPanelTiles = 32, kMinTilesToPrune = 8;

/// The number of tiles, a power of two, that stay in the L2 cache while a block of windows is scored.
Index choose_panel_size(Index unit_count) {
  constexpr Index kCacheBytes = 512 << 10;
  Index tiles = kMaxPanelTiles;
  while (tiles > 2 && tiles * unit_count * kTileSize * Index{sizeof(double)} > kCacheBytes) tiles /= 2;
  return tiles;
}

TOPOBAYES_INLINE Tile score_tile(const TableView& table, Index tile, const ObservationView& observations,
                                 Index window) {
  const double* rows = table.rows + tile * table.tile_stride;
  Tile score = Tile::load(table.base + tile * kTileSize);
  for (Index i = observations.offsets[window], end = observations.offsets[window + 1]; i < end; ++i) {
    const double* row = rows + observations.units[i] * table.unit_stride;
    const Doubles count = Doubles::broadcast(observations.weights[i]);
    score =
        Tile::generate([&](int lane) { return multiply_add(count, Doubles::load(row + lane), score[lane]); });
  }
  return score;
}

void fill_tile(const double* rates, Index stride, Index unit_count, std::uint32_t lanes, double* log_rates,
               double* peaks, double* total) {
  Tile sum = Tile::broadcast(0);
  double masked_row[kTileSize] = {};
  for (Index unit = 0; unit < unit_count; ++unit) {
    const double* row = rates + unit * stride;
    if (~lanes) {
      for (std::uint32_t bits = lanes; bits; bits &= bits - 1)
        masked_row[find_lowest_bit(bits)] = row[find_lowest_bit(bits)];
      row = masked_row;
    }
    const Tile rate = Tile::generate([&](int lane) {
      const Doubles value = Doubles::load(row + lane);
      return select_at_least(value, Doubles::broadcast(0), value);
    });
    const Tile logs =
        Tile::generate([&](int lane) { return log(rate[lane] + Doubles::broadcast(kRateFloor)); });
    sum = Tile::generate([&](int lane) { return sum[lane] + rate[lane]; });
    logs.store(log_rates + unit * kTileSize);
    peaks[unit * kTileSize] = logs.fold_max().max();
  }
  sum.store(total);
}

void add_rates(const TableView& table, const ObservationView& weights, double* sums) {
  for (Index tile = 0; tile < table.tile_count; ++tile) {
    Tile sum = Tile::load(sums + tile * kTileSize);
    for (Index i = weights.offsets[0]; i < weights.offsets[1]; ++i) {
      const double* row = table.rows + tile * table.tile_stride + weights.units[i] * table.unit_stride;
      const Doubles weight = Doubles::broadcast(weights.weights[i]);
      sum = Tile::generate([&](int lane) {
        return multiply_add(weight, exp_above(Doubles::load(row + lane), -708), sum[lane]);
      });
    }
    sum.store(sums + tile * kTileSize);
  }
}

void compute_scores(const TableView& table, const ObservationView& observations, double* scores,
                    Index stride) {
  const Index panel = choose_panel_size(table.unit_count);
  for (Index first = 0; first < table.tile_count; first += panel) {
    for (Index window = 0; window < observations.window_count; ++window) {
      for (Index tile = first; tile < first + panel && tile < table.tile_count; ++tile) {
        score_tile(table, tile, observations, window).store(scores + window * stride + tile * kTileSize);
      }
    }
  }
}

/// Marks the tiles whose bound is within the cutoff of the best-bounded tile's peak, and returns that peak.
double mark_live_tiles(const TableView& table, const TableView& bounds, const ObservationView& observations,
                       Index window, std::uint32_t* live, double* upper_bounds) {
  if (table.tile_count < kMinTilesToPrune) {
    live[window] = (1u << table.tile_count) - 1;
    return -DBL_MAX;
  }
  for (Index t = 0; t < bounds.tile_count; ++t)
    score_tile(bounds, t, observations, window).store(upper_bounds + t * kTileSize);
  const Index best_tile =
      find_first_at_least(upper_bounds, bounds.tile_count, find_maximum(upper_bounds, bounds.tile_count));
  const double lower_bound = score_tile(table, best_tile, observations, window).fold_max().max();
  for (Index t = 0; t < bounds.tile_count; ++t) {
    live[t * observations.window_count + window] =
        get_slots_at_least(upper_bounds + t * kTileSize, lower_bound - kLogPruningCutoff);
  }
  return lower_bound;
}

/// Adds the tiles first + i, for the bits i of `live`, to a window's moments.
TOPOBAYES_INLINE void add_panel(const TableView& table, const FeatureView& features,
                                const ObservationView& observations, Index window, Index first,
                                std::uint32_t live, Moments& moments) {
  alignas(64) double scores[kMaxPanelTiles * kTileSize];
  Index tile_indices[kMaxPanelTiles], tiles = 0;
  const Doubles floor = Doubles::broadcast(moments.peak - kLogPruningCutoff);
  Doubles peaks = Doubles::broadcast(kMinusInfinity);
  for (; live; live &= live - 1) {
    const Index index = first + find_lowest_bit(live);
    const Tile tile = score_tile(table, index, observations, window);
    const Doubles maxima = tile.fold_max();
    if (!get_lanes_at_least(maxima, floor)) continue;
    tile.store(scores + tiles * kTileSize);
    peaks = maximum(peaks, maxima);
    tile_indices[tiles++] = index;
  }
  if (!tiles) return;

  const double peak = peaks.max();
  if (peak > moments.peak || (peak == moments.peak && moments.peak_slot < 0)) {
    if (moments.total > 0) {
      const double rescaling = ::exp(moments.peak - peak);
      moments.total *= rescaling;
      for (Index i = 0; i < 2 * features.pair_count; ++i) moments.sums[i] *= rescaling;
    }
    const Index first_peak = find_first_at_least(scores, tiles, peak);
    moments.peak = peak;
    moments.peak_slot = tile_indices[first_peak / kTileSize] * kTileSize + first_peak % kTileSize;
  }
  moments.total += exponentiate_about(scores, tiles, moments.peak, kLogPruningCutoff);
  add_feature_sums(scores, tiles, [&](Index i) { return tile_indices[i]; }, features, moments.sums);
}

void compute_moments(const TableView& table, const TableView& bounds, const FeatureView& features,
                     const ObservationView& observations, std::uint32_t* live, double* upper_bounds,
                     Moments* moments) {
  for (Index window = 0; window < observations.window_count; ++window) {
    Moments& window_moments = moments[window];
    window_moments.peak = mark_live_tiles(table, bounds, observations, window, live, upper_bounds);
    window_moments.peak_slot = -1;
    window_moments.total = 0;
    for (Index i = 0; i < 2 * features.pair_count; ++i) window_moments.sums[i] = 0;
  }
  const Index panel = choose_panel_size(table.unit_count);
  const std::uint32_t panel_mask = ~std::uint32_t{0} >> (kTileSize - panel);
  for (Index first = 0; first < table.tile_count; first += panel) {
    const std::uint32_t* words = live + first / kTileSize * observations.window_count;
    for (Index window = 0; window < observations.window_count; ++window) {
      const std::uint32_t bits = words[window] >> first % kTileSize & panel_mask;
      if (bits) add_panel(table, features, observations, window, first, bits, moments[window]);
    }
  }
}

}  // namespace

const LikelihoodKernels likelihood_kernels{fill_tile, add_rates, compute_scores, compute_moments};

}  // namespace topobayes::spikes::TOPOBAYES_LEVEL
