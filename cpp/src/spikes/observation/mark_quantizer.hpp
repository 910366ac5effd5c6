#pragma once

// Clusterless decoding approximates the marked point process by quantising each electrode group's marks. Each
// component is then a unit of the Poisson model, whose rate map is the intensity of the marks in its cell.

#include <span>
#include <vector>

#include "core/index.hpp"

namespace topobayes::spikes {

/// Immutable. The cost per spike depends only on the numbers of components and of marks.
class MarkQuantizer {
 public:
  static constexpr Index kMaxComponents = 256;  ///< per group

  /// `group_ids` is (groups,) and increasing, and group g owns the components offsets[g] ≤ k < offsets[g +
  /// 1]. `scales` is (groups, marks), with 0 for a channel that is not used. `centroids` is (components,
  /// marks), in scaled units. A spike at a squared distance above (components,) `thresholds` is an outlier.
  MarkQuantizer(std::span<const Index> group_ids, std::span<const Index> offsets,
                std::span<const double> scales, std::span<const double> centroids,
                std::span<const double> thresholds);

  Index mark_count() const { return mark_count_; }
  Index component_count() const { return std::ssize(thresholds_); }

  /// The nearest component to (mark_count,) `marks`, whose NaNs are ignored; −1 for an outlier, an unknown
  /// group or no usable mark. Allocates nothing.
  Index find_component(Index group_id, const double* marks) const noexcept;

 private:
  Index mark_count_;
  std::vector<Index> group_ids_, offsets_;
  std::vector<double> scales_, thresholds_;
  std::vector<float> centroids_;  ///< (marks, components), so that the search is vectorised over components
};

}  // namespace topobayes::spikes
