#pragma once

// Elementwise kernels. A tile is kTileSize spatially adjacent features.

#include "core/index.hpp"
#include "core/level.hpp"

namespace topobayes::tlsa {

constexpr Index kTileSize = 64;

/// The maximum number of coordinate axes of a built-in basis.
constexpr Index kMaxAxes = 8;

/// exp(−½ Σ_d ((r_d − center_d) · inverse_width_d)²). The first `space_axes` share one width, and the last
/// axis, if it is not among them, has its own.
struct GaussianShape {
  Index axes, space_axes;
  double center[kMaxAxes], inverse_width[kMaxAxes];
};

struct TileKernels {
  /// Writes `image` (kTileSize) at `coords` (axes, kTileSize) and, unless null, `derivatives` (M, kTileSize)
  /// with respect to the center's coordinates and then the log widths.
  void (*evaluate_gaussian)(const GaussianShape& shape, const double* coords, double* image,
                            double* derivatives);

  /// Copies `values` (n) to `copy` and, unless null, to `float_copy`, and returns their sum of squares.
  /// Prefetches `next` (n).
  double (*copy_and_square)(const double* values, const double* next, Index n, double* copy,
                            float* float_copy);

  /// Subtracts log Σ exp(values) from `values` (n). Returns false, with NaN in `values`, if that is not
  /// finite.
  bool (*normalize_log)(double* values, Index n);
};

TOPOBAYES_DECLARE_KERNELS(TileKernels, tile_kernels)

}  // namespace topobayes::tlsa
