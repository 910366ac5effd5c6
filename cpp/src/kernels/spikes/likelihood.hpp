#pragma once

// The Poisson log-likelihood of sparse observations: score = base + Σ_u weight_u · log_rates_u.

#include "core/level.hpp"
#include "kernels/spikes/tiles.hpp"

namespace topobayes::spikes {

constexpr double kRateFloor = 0x1p-52;  ///< Added to a rate before its log is taken.

struct TableView {
  const double* rows;  ///< A unit's tile starts at tile · tile_stride + unit · unit_stride.
  const double* base;  ///< (tile_count, kTileSize): the score of a silent window; −∞ in excluded bins
  Index unit_count, tile_count;
  Index tile_stride = unit_count * kTileSize, unit_stride = kTileSize;
};

struct LikelihoodKernels {
  /// Fills one tile. `rates` is the first unit's first bin, and units are `stride` apart. Only the lanes set
  /// in `lanes` are read, and NaN counts as 0. Writes log(rate + 2⁻⁵²) as (unit_count, kTileSize), each
  /// unit's maximum of it to peaks[unit · kTileSize], and the rates' sum over units to `total`.
  void (*fill_tile)(const double* rates, Index stride, Index unit_count, std::uint32_t lanes,
                    double* log_rates, double* peaks, double* total);

  /// Adds Σ_u weight_u · exp(log_rates_u) to `sums`, for the first window of `weights`.
  void (*add_rates)(const TableView& log_rates, const ObservationView& weights, double* sums);

  /// Writes each window's scores, with windows `stride` apart.
  void (*compute_scores)(const TableView& table, const ObservationView& observations, double* scores,
                         Index stride);

  /// Writes the moments of each window's exp(score − peak), without storing the scores.
  ///
  /// `bounds` has one slot for each tile of `table`, with that tile's maxima. Its score is an upper bound,
  /// which prunes most tiles. Scratch: `live_tiles` (bounds.tile_count, windows) and `upper_bounds`
  /// (bounds.tile_count, kTileSize).
  void (*compute_moments)(const TableView& table, const TableView& bounds, const FeatureView& features,
                          const ObservationView& observations, std::uint32_t* live_tiles,
                          double* upper_bounds, Moments* moments);
};

TOPOBAYES_DECLARE_KERNELS(LikelihoodKernels, likelihood_kernels)

}  // namespace topobayes::spikes
