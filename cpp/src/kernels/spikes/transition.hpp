#pragma once

// Products of a distribution with the factors of a transition matrix.

#include "core/level.hpp"
#include "kernels/spikes/tiles.hpp"

namespace topobayes::spikes {

constexpr Index kMaxModes = 16;

/// One diagonal of a stencil in one tile: out[slot] += weight · in[slot + offset], in the lanes whose bit is
/// set. If no bit is set, each lane has its own weight, in the next row of the stencil's `lane_weights`.
struct Tap {
  double weight;
  std::int32_t offset;
  std::uint32_t lanes;
};

/// Tile t owns the taps offsets[t] ≤ i < offsets[t + 1].
struct StencilView {
  const Index* offsets;
  const Tap* taps;
  const float* lane_weights;  ///< (rows, kTileSize)
  Index tile_count;
};

/// y_n = after_n · Σ_m matrix[n][m] · before_m · x_m, for (mode_count, slots) x, y, `before` and `after`.
struct SwitchView {
  const double *before, *matrix, *after;
  Index mode_count, tile_count;
};

/// In the max-product semiring, each sum in these equations is a maximum.
struct SemiringKernels {
  /// out = scale · (stencil ∗ in) + factor · extra. `in` has a readable, finite tile before and after it.
  void (*apply_stencil)(StencilView stencil, const double* in, const double* scale, double factor,
                        const double* extra, double* out);

  /// out = factor · y, for x = `in`. Unless `scale` is null, writes each mode's sum of that to `totals`, and
  /// then multiplies `out` by `scale`.
  void (*switch_modes)(const SwitchView& view, const double* in, double factor, const double* scale,
                       double* totals, double* out);

  /// Σ a · b
  double (*dot)(const double* a, const double* b, Index tile_count);
};

struct TransitionKernels {
  SemiringKernels sum_product, max_product;
};

TOPOBAYES_DECLARE_KERNELS(TransitionKernels, transition_kernels)

}  // namespace topobayes::spikes
