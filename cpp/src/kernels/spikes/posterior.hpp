#pragma once

// Arithmetic on whole distributions, stored in tiles.

#include "core/level.hpp"
#include "kernels/spikes/tiles.hpp"

namespace topobayes::spikes {

/// Weights exp(score − peak), and their sum.
struct Normalizer {
  double peak, total;
};

struct PosteriorKernels {
  /// Replaces each score by exp(score − peak), or by 0 if it is more than `cutoff` below the peak.
  Normalizer (*exponentiate)(double* scores, Index tile_count, double cutoff);

  /// out = factor · a · b. Returns its sum.
  double (*multiply)(const double* a, const double* b, double factor, Index tile_count, double* out);

  /// out += factor · values
  void (*add_scaled)(const double* values, double factor, Index tile_count, double* out);

  /// Sums (mode_count, slots) `weights` over modes into `by_slot`, and over slots into `by_mode`.
  void (*marginalize)(const double* weights, Index mode_count, Index tile_count, double* by_slot,
                      double* by_mode);

  /// The first slot that has the highest weight.
  Index (*find_peak)(const double* weights, Index tile_count);

  /// Writes Σ weight · feature as (pair_count, 2).
  void (*sum_features)(const double* weights, const FeatureView& features, double* sums);

  /// The sum of the weights above `threshold`.
  double (*sum_above)(const double* weights, Index tile_count, double threshold);
};

TOPOBAYES_DECLARE_KERNELS(PosteriorKernels, posterior_kernels)

}  // namespace topobayes::spikes
