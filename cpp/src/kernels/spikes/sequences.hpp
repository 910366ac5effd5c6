#pragma once

// The inner loops of replay scores.

#include "core/level.hpp"
#include "kernels/spikes/tiles.hpp"

namespace topobayes::spikes {

/// From bin `start` in the first window to start + rise in the last.
struct Line {
  double sum;
  Index start, rise;
};

/// The parallel lines of one rise, with first_start ≤ start < end_start.
struct LineFamily {
  Index rise, first_start, end_start;
};

struct SequenceKernels {
  /// sums[f] = scale · Σ weights · features[f], for `count` features that lie `stride` apart.
  void (*compute_dots)(const double* weights, Index tile_count, const double* features, Index stride,
                       Index count, double scale, double* sums);

  /// The line with the highest Σ_w rows[w][start + offsets[family][w]]. Earlier families win ties.
  ///
  /// `offsets` is (families, windows). A row is readable up to kTileSize past the last line.
  Line (*find_best_line)(const double* const* rows, Index window_count, const LineFamily* families,
                         Index family_count, const std::int32_t* offsets);
};

TOPOBAYES_DECLARE_KERNELS(SequenceKernels, sequence_kernels)

}  // namespace topobayes::spikes
