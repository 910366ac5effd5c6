#pragma once

#include "core/buffer.hpp"
#include "kernels/spikes/likelihood.hpp"
#include "spikes/state_space/tiling.hpp"

namespace topobayes::spikes {

/// Log rate maps in the kernels' layout. With several maps per unit, a map's slots follow the previous map's.
/// Immutable, so any number of threads may share one.
class RateTable {
 public:
  static constexpr double kMaxRate = 1e100;
  static constexpr Index kMaxUnits = 1 << 24;

  /// `rates` is (maps, units, bins) in Hz. NaN counts as 0.
  RateTable(const Tiling& tiling, std::span<const double> rates, Index unit_count);

  /// A table of (units, bins) `rates` whose maps can be shifted circularly. Each is stored twice in a row, so
  /// that a shift only changes the address of its first bin.
  static RateTable make_shiftable(std::span<const double> rates, Index unit_count);

  Index unit_count() const { return unit_count_; }
  Index tile_count() const { return tile_count_; }

  /// The value that selects `unit` in an ObservationView, with its map shifted left by `shift` bins.
  std::int32_t get_row(Index unit, Index shift = 0) const {
    return static_cast<std::int32_t>(unit * rows_per_unit_ + shift);
  }

  /// The log rates, with `base` as the score of a silent window.
  TableView get_log_rates(const double* base) const { return make_view(log_rates_.data(), base); }

  /// Each tile's highest log rates, with the tile's highest `base`. Not for a shiftable table.
  TableView get_bounds(const double* base) const {
    return {peaks_.data(), base, unit_count_, bound_tile_count()};
  }
  Index bound_tile_count() const { return ceil_div(tile_count_, kTileSize); }

  /// Σ_u rate_u by slot.
  const double* total_rate() const { return total_rate_.data(); }

  /// Adds Σ weight · rate to `sums`, for the rows in the first window of `weights`.
  void add_rates(const ObservationView& weights, double* sums) const;

 private:
  RateTable(Index unit_count, Index tile_count, Index rows_per_unit, Index size);
  TableView make_view(const double* rows, const double* base) const;

  Index unit_count_, tile_count_, rows_per_unit_;
  Buffer log_rates_;
  AlignedVector<double> peaks_, total_rate_;
  AlignedVector<double> rates_;  ///< Only in a shiftable table, whose rates are summed for every shuffle.
};

}  // namespace topobayes::spikes
