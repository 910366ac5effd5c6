#include "kernels/spikes/transition.hpp"

#include "kernels/spikes/tile_math.hpp"

namespace topobayes::spikes::TOPOBAYES_LEVEL {
namespace {

/// sum + weight · value(lane), in the semiring.
template <bool kMax, class Value>
TOPOBAYES_INLINE Tile accumulate(const Tile& sum, Doubles weight, Value value) {
  return Tile::generate([&](int lane) {
    return kMax ? maximum(weight * value(lane), sum[lane]) : multiply_add(weight, value(lane), sum[lane]);
  });
}

/// sum + a · b(lane), in the semiring.
template <bool kMax, class Value>
TOPOBAYES_INLINE Tile accumulate_products(const Tile& sum, const double* a, Value b) {
  return Tile::generate([&](int lane) {
    const Doubles left = Doubles::load(a + lane), right = b(lane);
    return kMax ? maximum(left * right, sum[lane]) : multiply_add(left, right, sum[lane]);
  });
}

TOPOBAYES_INLINE Tile multiply(const Tile& tile, const double* factors) {
  return Tile::generate([&](int lane) { return tile[lane] * Doubles::load(factors + lane); });
}

template <bool kMax>
void apply_stencil(StencilView stencil, const double* in, const double* scale, double factor,
                   const double* extra, double* out) {
  for (Index tile = 0; tile < stencil.tile_count; ++tile) {
    const Index slot = tile * kTileSize;
    Tile sum = Tile::broadcast(0);
    for (Index i = stencil.offsets[tile], end = stencil.offsets[tile + 1]; i < end; ++i) {
      const Tap tap = stencil.taps[i];
      const Doubles weight = Doubles::broadcast(tap.weight);
      const double* source = in + slot + tap.offset;
      if (!~tap.lanes) {
        sum = accumulate<kMax>(sum, weight, [&](int lane) { return Doubles::load(source + lane); });
      } else if (tap.lanes) {
        sum = accumulate<kMax>(sum, weight,
                               [&](int lane) { return load_lanes(source + lane, tap.lanes >> lane); });
      } else {
        sum = accumulate_products<kMax>(sum, source,
                                        [&](int lane) { return load_floats(stencil.lane_weights + lane); });
        stencil.lane_weights += kTileSize;
      }
    }
    sum = multiply(sum, scale + slot);
    if (factor > 0) {
      sum = accumulate<kMax>(sum, Doubles::broadcast(factor),
                             [&](int lane) { return Doubles::load(extra + slot + lane); });
    }
    sum.store(out + slot);
  }
}

template <bool kMax>
void switch_modes(const SwitchView& view, const double* in, double factor, const double* scale,
                  double* totals, double* out) {
  const Index mode_count = view.mode_count, stride = view.tile_count * kTileSize;
  alignas(64) double scaled[kMaxModes * kTileSize];
  Doubles sums[kMaxModes];
  for (Index n = 0; n < mode_count; ++n) sums[n] = Doubles::broadcast(0);
  for (Index slot = 0; slot < stride; slot += kTileSize) {
    for (Index m = 0, first = slot; m < mode_count; ++m, first += stride) {
      const Tile tile = Tile::generate(
          [&](int lane) { return Doubles::broadcast(factor) * Doubles::load(in + first + lane); });
      multiply(tile, view.before + first).store(scaled + m * kTileSize);
    }
    for (Index n = 0, first = slot; n < mode_count; ++n, first += stride) {
      Tile sum = Tile::broadcast(0);
      for (Index m = 0; m < mode_count; ++m) {
        sum = accumulate<kMax>(sum, Doubles::broadcast(view.matrix[n * mode_count + m]),
                               [&](int lane) { return Doubles::load(scaled + m * kTileSize + lane); });
      }
      sum = multiply(sum, view.after + first);
      if (scale) {
        sums[n] = kMax ? maximum(sums[n], sum.fold_max()) : sums[n] + sum.fold_sum();
        sum = multiply(sum, scale + first);
      }
      sum.store(out + first);
    }
  }
  for (Index n = 0; scale && n < mode_count; ++n) totals[n] = kMax ? sums[n].max() : sums[n].sum();
}

template <bool kMax>
double dot(const double* a, const double* b, Index tile_count) {
  Tile sum = Tile::broadcast(0);
  for (Index slot = 0; slot < tile_count * kTileSize; slot += kTileSize) {
    sum = accumulate_products<kMax>(sum, a + slot, [&](int lane) { return Doubles::load(b + slot + lane); });
  }
  return kMax ? sum.fold_max().max() : sum.fold_sum().sum();
}

}  // namespace

const TransitionKernels transition_kernels{{apply_stencil<false>, switch_modes<false>, dot<false>},
                                           {apply_stencil<true>, switch_modes<true>, dot<true>}};

}  // namespace topobayes::spikes::TOPOBAYES_LEVEL
