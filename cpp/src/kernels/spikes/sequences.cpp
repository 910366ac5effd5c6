#include "kernels/spikes/sequences.hpp"

#include "kernels/spikes/tile_math.hpp"

namespace topobayes::spikes::TOPOBAYES_LEVEL {
namespace {

void compute_dots(const double* weights, Index tile_count, const double* features, Index stride, Index count,
                  double scale, double* sums) {
  for (Index f = 0; f < count; ++f, features += stride) {
    Tile sum = Tile::broadcast(0);
    for (Index slot = 0; slot < tile_count * kTileSize; slot += kTileSize) {
      sum = Tile::generate([&](int lane) {
        return multiply_add(Doubles::load(weights + slot + lane), Doubles::load(features + slot + lane),
                            sum[lane]);
      });
    }
    sums[f] = scale * sum.fold_sum().sum();
  }
}

Line find_best_line(const double* const* rows, Index window_count, const LineFamily* families,
                    Index family_count, const std::int32_t* offset) {
  Line best{kMinusInfinity, 0, 0};
  for (Index family = 0; family < family_count; ++family, offset += window_count) {
    const auto [rise, first, end] = families[family];
    for (Index start = first; start < end; start += kTileSize) {
      Tile sum = Tile::load(rows[0] + start);
      for (Index w = 1; w < window_count; ++w) {
        const double* row = rows[w] + start + offset[w];
        sum = Tile::generate([&](int lane) { return sum[lane] + Doubles::load(row + lane); });
      }
      if (!get_lanes_at_least(sum.fold_max(), Doubles::broadcast(best.sum + 1e-12))) continue;
      double sums[kTileSize];
      sum.store(sums);
      for (Index i = 0; i < kTileSize && start + i < end; ++i) {
        if (sums[i] >= best.sum + 1e-12) best = {sums[i], start + i, rise};
      }
    }
  }
  return best;
}

}  // namespace

const SequenceKernels sequence_kernels{compute_dots, find_best_line};

}  // namespace topobayes::spikes::TOPOBAYES_LEVEL
