#include "spikes/observation/rate_table.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace topobayes::spikes {

RateTable::RateTable(Index unit_count, Index tile_count, Index rows_per_unit, Index size)
    : unit_count_(unit_count),
      tile_count_(tile_count),
      rows_per_unit_(rows_per_unit),
      log_rates_(size),
      total_rate_(tile_count * kTileSize) {}

RateTable::RateTable(const Tiling& tiling, std::span<const double> rates, Index unit_count)
    : RateTable(unit_count, std::ssize(rates) / (unit_count * tiling.bin_count()) * tiling.tile_count(), 1,
                std::ssize(rates) / tiling.bin_count() * tiling.slot_count()) {
  constexpr Index kRatesPerTask = 1 << 16;
  const Index tile_stride = unit_count * kTileSize, bin_count = tiling.bin_count();
  peaks_.resize(bound_tile_count() * tile_stride);
  // A task takes a multiple of 8 tiles, so that no two threads write to one cache line of peaks_.
  const Index chunk = round_up(ceil_div(kRatesPerTask, tile_stride), 8);
  parallel_for(ceil_div(tile_count_, chunk), [&](Index task, int) {
    for (Index tile = task * chunk; tile < std::min(tile_count_, (task + 1) * chunk); ++tile) {
      const Index map = tile / tiling.tile_count(), map_tile = tile % tiling.tile_count();
      likelihood_kernels().fill_tile(
          &rates[map * unit_count * bin_count + tiling.get_bin(map_tile * kTileSize)], bin_count, unit_count,
          tiling.get_lanes(map_tile), log_rates_.data() + tile * tile_stride,
          &peaks_[tile / kTileSize * tile_stride + tile % kTileSize], &total_rate_[tile * kTileSize]);
    }
  });
}

RateTable RateTable::make_shiftable(std::span<const double> rates, Index unit_count) {
  const Index bin_count = std::ssize(rates) / unit_count, tile_count = ceil_div(bin_count, kTileSize);
  const Index stride = round_up(bin_count + tile_count * kTileSize, 8);
  require(unit_count * stride < Index{1} << 31, "the decoder has ", unit_count, " units × ", bin_count,
          " bins; the limit for replay is 1e9");
  RateTable table(unit_count, tile_count, stride, unit_count * stride);
  table.rates_.resize(unit_count * stride);
  for (Index unit = 0; unit < unit_count; ++unit) {
    double *row = &table.rates_[unit * stride], *log_row = table.log_rates_.data() + unit * stride;
    for (Index i = 0; i < stride; ++i) {
      row[i] = i < bin_count ? rates[unit * bin_count + i] : row[i - bin_count];
      log_row[i] = i < bin_count ? std::log(row[i] + kRateFloor) : log_row[i - bin_count];
      if (i < bin_count) table.total_rate_[i] += row[i];
    }
  }
  return table;
}

TableView RateTable::make_view(const double* rows, const double* base) const {
  if (rates_.empty()) return {rows, base, unit_count_, tile_count_};
  return {rows, base, unit_count_, tile_count_, kTileSize, 1};
}

void RateTable::add_rates(const ObservationView& weights, double* sums) const {
  if (rates_.empty()) return likelihood_kernels().add_rates(get_log_rates(nullptr), weights, sums);
  likelihood_kernels().compute_scores(make_view(rates_.data(), sums), weights, sums, 0);
}

}  // namespace topobayes::spikes
