#include "spikes/replay/track.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.hpp"

namespace topobayes::spikes::replay {

Track::Track(std::span<const double> rates, std::span<const double> centers, std::span<const double> periods,
             std::span<const std::uint8_t> is_possible)
    : bin_count_(std::ssize(is_possible)),
      centers_(centers.begin(), centers.end()),
      periods_(periods.begin(), periods.end()),
      log_support_(tile_count() * kTileSize, -HUGE_VAL),
      features_(feature_count() * feature_stride()) {
  require(std::ranges::count(is_possible, 0) < bin_count_ && !rates.empty() &&
              rates.size() % bin_count_ == 0 && centers.size() == bin_count_ * periods.size(),
          "a track's rates, centres and possible bins do not match");
  table_ = std::make_shared<RateTable>(RateTable::make_shiftable(rates, std::ssize(rates) / bin_count_));
  for (Index bin = 0; bin < bin_count_; ++bin) log_support_[bin] = is_possible[bin] ? 0 : -HUGE_VAL;
  for (Index i = 0; i < feature_stride(); ++i) {
    const double x = i % bin_count_ - (bin_count_ - 1) / 2.0, angle = 2 * std::numbers::pi * x / bin_count_;
    const double c = std::cos(angle), s = std::sin(angle);
    const double linear[] = {1, x, x * x}, circular[] = {1, c, s, c * c, c * s};
    for (Index f = 0; f < feature_count(); ++f)
      features_[f * feature_stride() + i] = (is_circular() ? circular : linear)[f];
  }
}

double Track::compute_distance(Index a, Index b) const {
  const Index axis_count = std::ssize(periods_);
  double squared_distance = 0;
  for (Index axis = 0; axis < axis_count; ++axis) {
    double difference = std::abs(centers_[a * axis_count + axis] - centers_[b * axis_count + axis]);
    if (periods_[axis] > 0) difference = std::min(difference, periods_[axis] - difference);
    if (axis_count == 1) return difference;
    squared_distance += difference * difference;
  }
  return std::sqrt(squared_distance);
}

}  // namespace topobayes::spikes::replay
