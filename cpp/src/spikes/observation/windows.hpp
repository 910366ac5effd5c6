#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/index.hpp"

namespace topobayes::spikes {

/// Half-open windows, in seconds or in ticks. Each edge is computed from its index and lowered by a few ulps,
/// so that a time on the edge belongs to the later window however it was rounded.
struct WindowSequence {
  double origin, width, step;

  /// Window k contains the times t with get_start(k) ≤ t < get_end(k).
  double get_start(Index k) const { return lower_edge(origin + static_cast<double>(k) * step); }
  double get_end(Index k) const {
    return lower_edge(origin + (static_cast<double>(k) + width / step) * step);
  }
  double get_center(Index k) const { return origin + static_cast<double>(k) * step + width / 2; }

  /// The number of windows that have ended by `time`. The caller ensures that it is far below 2⁵³.
  Index count_ended(double time) const {
    Index count = static_cast<Index>(std::max(0.0, (time - origin - width) / step - 1));
    while (get_end(count) <= time) ++count;
    return count;
  }

  double lower_edge(double time) const {
    return time - 4 * DBL_EPSILON * std::max(std::abs(time), std::abs(origin));
  }
};

}  // namespace topobayes::spikes
