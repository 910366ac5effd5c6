#include "spikes/observation/mark_quantizer.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace topobayes::spikes {

MarkQuantizer::MarkQuantizer(std::span<const Index> group_ids, std::span<const Index> offsets,
                             std::span<const double> scales, std::span<const double> centroids,
                             std::span<const double> thresholds)
    : mark_count_(group_ids.empty() ? 0 : scales.size() / group_ids.size()),
      group_ids_(group_ids.begin(), group_ids.end()),
      offsets_(offsets.begin(), offsets.end()),
      scales_(scales.begin(), scales.end()),
      thresholds_(thresholds.begin(), thresholds.end()) {
  const auto is_invalid_range = [](Index first, Index end) {
    return end <= first || end > first + kMaxComponents;
  };
  require(mark_count_ > 0 && scales.size() == mark_count_ * group_ids.size() &&
              centroids.size() == mark_count_ * thresholds.size() && offsets.size() == group_ids.size() + 1 &&
              offsets.front() == 0 && offsets.back() == component_count() &&
              std::ranges::adjacent_find(offsets, is_invalid_range) == offsets.end() &&
              std::ranges::is_sorted(group_ids),
          "the marks' groups, scales, centroids and thresholds do not match");
  for (Index d = 0; d < mark_count_; ++d) {
    for (Index k = 0; k < component_count(); ++k)
      centroids_.push_back(static_cast<float>(std::clamp(centroids[k * mark_count_ + d], -1e15, 1e15)));
  }
}

Index MarkQuantizer::find_component(Index group_id, const double* marks) const noexcept {
  const Index group = std::ranges::lower_bound(group_ids_, group_id) - group_ids_.begin();
  if (group == std::ssize(group_ids_) || group_ids_[group] != group_id) return -1;
  const Index first = offsets_[group], count = offsets_[group + 1] - first;
  float distances[kMaxComponents];
  std::fill_n(distances, count, 0.0f);
  bool has_mark = false;
  for (Index d = 0; d < mark_count_; ++d) {
    const double scale = scales_[group * mark_count_ + d];
    if (scale == 0 || std::isnan(marks[d])) continue;
    has_mark = true;
    const auto mark = static_cast<float>(std::clamp(marks[d] * scale, -1e15, 1e15));
    const float* centroids = &centroids_[d * component_count() + first];
    for (Index k = 0; k < count; ++k) distances[k] += (mark - centroids[k]) * (mark - centroids[k]);
  }
  const Index nearest = std::min_element(distances, distances + count) - distances;
  return has_mark && distances[nearest] <= thresholds_[first + nearest] ? first + nearest : -1;
}

}  // namespace topobayes::spikes
