#include "spikes/state_space/grid.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/error.hpp"

namespace topobayes::spikes {
namespace {

double get_midpoint(const Axis& axis) { return std::midpoint(axis.centers.front(), axis.centers.back()); }

}  // namespace

Grid::Grid(std::vector<Axis> axes) : axes_(std::move(axes)), strides_(axes_.size()) {
  require(axis_count() >= 1 && axis_count() <= kMaxAxes, "grid has ", axis_count(), " axes; expected 1 to ",
          kMaxAxes);
  for (Index a = axis_count() - 1; a >= 0; --a) {
    const Axis& axis = axes_[a];
    require(axis.size() > 0, "grid axis ", a, " has no bins");
    require(axis.size() <= kMaxBins / bin_count_, "grid has more than ", kMaxBins, " bins");
    require(std::ranges::all_of(axis.centers, [](double x) { return std::isfinite(x); }), "grid axis ", a,
            " has a centre that is not finite");
    require(std::ranges::adjacent_find(axis.centers, std::greater_equal()) == axis.centers.end(),
            "grid axis ", a, " has centres that are not strictly increasing");
    require(axis.period >= 0 && std::isfinite(axis.period), "grid axis ", a, " has period ", axis.period);
    const double width = get_bin_width(0, a);
    require(width > 0 && std::isfinite(width), "grid axis ", a, " has bins of width ", width);
    strides_[a] = bin_count_;
    bin_count_ *= axis.size();
  }
}

std::vector<Index> Grid::get_shape() const {
  std::vector<Index> shape;
  for (const Axis& axis : axes_) shape.push_back(axis.size());
  return shape;
}

void Grid::write_center(Index bin, double* center) const {
  for (Index a = 0; a < axis_count(); ++a) center[a] = axes_[a].centers[get_index(bin, a)];
}

double Grid::get_bin_width(Index, Index a) const {
  const Axis& axis = axes_[a];
  if (axis.period > 0) return axis.period / axis.size();
  return axis.size() > 1 ? (axis.centers.back() - axis.centers.front()) / (axis.size() - 1) : 1;
}

Index Grid::get_neighbor(Index bin, Index axis, Index steps) const {
  const Index size = axes_[axis].size(), source = get_index(bin, axis);
  Index target = source + steps;
  if (target < 0 || target >= size) {
    if (axes_[axis].period == 0) return -1;
    target += target < 0 ? size : -size;
  }
  return bin + (target - source) * strides_[axis];
}

void Grid::list_neighbors(Index bin, Index axis, Index radius, std::span<const std::uint8_t> is_open,
                          std::vector<Neighbor>& neighbors) const {
  for (const Index sign : {-1, 1}) {
    for (Index steps = sign; std::abs(steps) <= radius; steps += sign) {
      const Index neighbor = get_neighbor(bin, axis, steps);
      if (neighbor < 0 || !(is_open[neighbor] || is_categorical(axis))) break;
      if (is_open[neighbor]) neighbors.push_back({neighbor, steps});
    }
  }
}

double Grid::compute_extent(std::span<const std::uint8_t> is_open) const {
  double squared_extent = 0;
  for (Index a = 0; a < axis_count(); ++a) {
    if (is_categorical(a)) continue;
    Index first = get_axis_size(a), last = 0;
    for (Index bin = 0; bin < bin_count_; ++bin) {
      if (is_open[bin]) first = std::min(first, get_index(bin, a)), last = std::max(last, get_index(bin, a));
    }
    squared_extent += std::pow((last - first + 1) * get_bin_width(0, a), 2);
  }
  return std::sqrt(squared_extent);
}

std::vector<std::array<double, 2>> Grid::compute_features(Index pair) const {
  const Axis& axis = axes_[pair];
  std::vector<std::array<double, 2>> by_index, by_bin(bin_count_);
  for (const double center : axis.centers) {
    const double x = center - get_midpoint(axis);
    const double angle = axis.period > 0 ? 2 * std::numbers::pi * x / axis.period : 0;
    by_index.push_back(axis.period > 0 ? std::array{std::cos(angle), std::sin(angle)} : std::array{x, x * x});
  }
  for (Index bin = 0; bin < bin_count_; ++bin) by_bin[bin] = by_index[get_index(bin, pair)];
  return by_bin;
}

void Grid::write_mean(const FeatureMeans& means, Index, double* mean, double* spread) const {
  for (Index a = 0; a < axis_count(); ++a) {
    const auto [first, second] = means.compute_pair(a);
    const double period = axes_[a].period;
    double offset = first, variance = second - first * first;
    if (period > 0) {
      const double per_radian = period / (2 * std::numbers::pi);
      offset = std::atan2(second, first) * per_radian;
      if (offset > period * (0.5 - 1e-12)) offset = -period / 2;  // the two ends are the same position
      variance = -std::log(first * first + second * second) * per_radian * per_radian;
    }
    if (mean) mean[a] = get_midpoint(axes_[a]) + offset;
    if (spread) spread[a] = std::sqrt(std::max(variance, 0.0));
  }
}

}  // namespace topobayes::spikes
