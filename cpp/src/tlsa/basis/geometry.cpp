#include "tlsa/basis/geometry.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "core/error.hpp"

namespace topobayes::tlsa {
namespace {

constexpr Index kSpacingSampleCount = 31;
constexpr double kDuplicateTolerance = 1e-6;  // relative to the extent; closer coordinates differ by rounding
constexpr double kScatteredRadiusFactor = 1.5;  // times the largest sampled nearest-neighbor distance
constexpr double kGridTolerance = 0.1;          // in grid steps
constexpr double kMaxCellsPerFeature = 10;      // above this, features count as scattered
constexpr double kMaxVoxelOffset = 0.4999;      // below 0.5, so that a confined center rounds to its voxel

/// Bins `values` at `resolution`. A cell's position is the first value in it, so a grid's planes stay exact.
AxisCells bin_axis(const std::vector<double>& values, double lower, double upper, double resolution) {
  constexpr double kRoundingOffset = 0.4321;  // not 0.5, so that grid planes avoid the bin edges
  const auto get_slot = [&](double value) {
    return static_cast<Index>((value - lower) / resolution + kRoundingOffset);
  };
  std::vector<double> first(get_slot(upper) + 1, std::numeric_limits<double>::quiet_NaN());
  for (const double value : values)
    if (double& position = first[get_slot(value)]; std::isnan(position)) position = value;
  AxisCells cells;
  std::vector<int> cell_of_slot(first.size());
  for (Index i = 0; i < std::ssize(first); ++i) {
    cell_of_slot[i] = static_cast<int>(cells.positions.size());
    if (!std::isnan(first[i])) cells.positions.push_back(first[i]);
  }
  cells.feature_cells.reserve(values.size());
  for (const double value : values) cells.feature_cells.push_back(cell_of_slot[get_slot(value)]);
  return cells;
}

}  // namespace

TiledGeometry::TiledGeometry(const MatrixView& coords, bool has_time_axis)
    : coords_(coords), space_axes_(coords.cols() - has_time_axis), order_(coords.rows()) {
  require(feature_count() > 0 && space_axes_ > 0, "coords has shape (", feature_count(), ", ", axis_count(),
          "); expected at least one row and ", 1 + has_time_axis, " column(s)");
  lower_ = coords_.colwise().minCoeff();
  upper_ = coords_.colwise().maxCoeff();
  const Vector extent = upper_ - lower_;
  require(extent.allFinite() && extent.maxCoeff() < 1e100, "coords spans more than 1e100; rescale it");
  Vector scale = Vector::Constant(axis_count(), 1 / std::max(extent.head(space_axes_).maxCoeff(), 1e-100));
  if (has_time_axis) scale[space_axes_] = 1 / std::max(extent[space_axes_], 1e-100);
  std::iota(order_.begin(), order_.end(), 0);
  partition_features(0, feature_count(), scale);

  const Index count = ceil_div(feature_count(), kTileSize);
  tile_coords_.resize(count * axis_count() * kTileSize);
  tile_lower_.resize(count, axis_count());
  tile_upper_.resize(count, axis_count());
  for (Index tile = 0; tile < count; ++tile)
    for (Index d = 0; d < axis_count(); ++d) {
      Eigen::Map<Vector> values(&tile_coords_[(tile * axis_count() + d) * kTileSize], kTileSize);
      for (Index v = 0; v < kTileSize; ++v)
        values[v] = coords_(order_[std::min(tile * kTileSize + v, feature_count() - 1)], d);
      tile_lower_(tile, d) = values.minCoeff();
      tile_upper_(tile, d) = values.maxCoeff();
    }

  spacing_ = radius_ = Vector::Ones(axis_count());
  measure_spacing(0, space_axes_);
  if (has_time_axis) measure_spacing(space_axes_, axis_count());
  find_cells();
  edges_ = find_voxel_edges(order_[feature_count() / 2]);
}

/// A k-d tree: halves the features along their longest axis, at a multiple of the tile size.
void TiledGeometry::partition_features(Index begin, Index end, const Vector& scale) {
  if (end - begin <= kTileSize) return;
  check_interrupt();
  Index axis = 0;
  double longest = -1;
  for (Index d = 0; d < axis_count(); ++d) {
    double low = upper_[d], high = lower_[d];
    for (Index v = begin; v < end; ++v) {
      low = std::min(low, coords_(order_[v], d));
      high = std::max(high, coords_(order_[v], d));
    }
    const double length = (high - low) * scale[d];
    if (length > longest + kDuplicateTolerance) longest = length, axis = d;
  }
  const Index middle = begin + ceil_div(end - begin, kTileSize) / 2 * kTileSize;
  std::nth_element(order_.begin() + begin, order_.begin() + middle, order_.begin() + end,
                   [&](Index a, Index b) { return coords_(a, axis) < coords_(b, axis); });
  partition_features(begin, middle, scale);
  partition_features(middle, end, scale);
}

TiledGeometry::NearestFeature TiledGeometry::find_nearest(const double* point, const Vector& scale,
                                                          bool distinct) const {
  NearestFeature best{-1, std::numeric_limits<double>::infinity()};
  const auto search = [&](Index tile) {
    Eigen::Array<double, kTileSize, 1> squares = Eigen::Array<double, kTileSize, 1>::Zero();
    for (Index d = 0; d < axis_count(); ++d)
      squares += ((decltype(squares)::Map(tile_coords(tile) + d * kTileSize) - point[d]) * scale[d]).square();
    for (Index v = 0; v < tile_size(tile); ++v)
      if (squares[v] < best.squared_distance &&
          (!distinct || squares[v] > kDuplicateTolerance * kDuplicateTolerance))
        best = {order_[tile * kTileSize + v], squares[v]};
  };
  Vector distances(tile_count());
  for (Index tile = 0; tile < tile_count(); ++tile)
    distances[tile] = squared_distance(tile, point, scale.data());
  search(std::min_element(distances.begin(), distances.end()) - distances.begin());
  for (Index tile = 0; tile < tile_count(); ++tile)
    if (distances[tile] < best.squared_distance) search(tile);
  return best;
}

void TiledGeometry::measure_spacing(Index first_axis, Index end_axis) {
  const Index count = end_axis - first_axis;
  const double extent = (upper_ - lower_).segment(first_axis, count).maxCoeff();
  if (extent == 0) return;
  Vector scale = Vector::Zero(axis_count());
  scale.segment(first_axis, count).setConstant(1 / extent);
  std::vector<double> distances;
  for (Index i = 0; i < kSpacingSampleCount; ++i) {
    const Index feature = order_[(2 * i + 1) * feature_count() / (2 * kSpacingSampleCount)];
    distances.push_back(extent * std::sqrt(find_nearest(&coords_(feature, 0), scale, true).squared_distance));
  }
  std::sort(distances.begin(), distances.end());
  spacing_.segment(first_axis, count).setConstant(distances[kSpacingSampleCount / 2]);
  radius_.segment(first_axis, count).setConstant(kScatteredRadiusFactor * distances.back());
}

void TiledGeometry::find_cells() {
  std::vector<std::vector<double>> values(axis_count(), std::vector<double>(feature_count()));
  for (Index d = 0; d < axis_count(); ++d)
    for (Index v = 0; v < feature_count(); ++v) values[d][v] = coords_(order_[v], d);

  // Cells are half as wide as the spacing, unless that would make far more cells than features.
  const double max_cell_count = 16.0 * feature_count() + 4096;
  double total = 0, coarseness = 0.5;
  for (; total == 0 || total > max_cell_count; coarseness *= 1.25) {
    cells_.clear();
    total = 1;
    for (Index d = 0; d < axis_count(); ++d) {
      const double resolution = std::max(coarseness * spacing_[d], (upper_[d] - lower_[d]) / max_cell_count);
      cells_.push_back(bin_axis(values[d], lower_[d], upper_[d], resolution));
      total *= cells_[d].positions.size();
    }
  }
}

/// The voxel's edge vectors (rank, D) if the features lie on a rectangular grid of any orientation, and no
/// rows otherwise. They are the shortest linearly independent offsets from feature `origin`, in units of the
/// spacing.
Matrix TiledGeometry::find_voxel_edges(Index origin) const {
  const Matrix no_edges(0, axis_count());
  // (D, V): each feature's offset, orthogonalized against the edges found so far.
  Matrix residual =
      spacing_.cwiseInverse().asDiagonal() * (coords_.rowwise() - coords_.row(origin)).transpose();
  const Eigen::Array<double, 1, Eigen::Dynamic> lengths = residual.colwise().squaredNorm();
  Matrix edges = no_edges;
  double cells = 1;
  while (edges.rows() < axis_count()) {
    Index next = -1;
    const Vector residual_norms = residual.colwise().squaredNorm();
    for (Index v = 0; v < feature_count(); ++v)
      if (residual_norms[v] > kGridTolerance * kGridTolerance && (next < 0 || lengths[v] < lengths[next]))
        next = v;
    if (next < 0) break;
    const Vector edge = residual.col(next).transpose();
    const Vector steps = edge.lazyProduct(residual) / edge.squaredNorm();
    cells *= steps.maxCoeff() - steps.minCoeff() + 1;
    if (cells > kMaxCellsPerFeature * feature_count() ||
        (steps.array() - steps.array().rint()).abs().maxCoeff() > kGridTolerance)
      return no_edges;
    for (Index d = 0; d < axis_count(); ++d) residual.row(d) -= edge[d] * steps;
    edges.conservativeResize(edges.rows() + 1, axis_count());
    edges.bottomRows(1) = edge;
  }
  return edges;
}

void TiledGeometry::confine(double* point) const {
  const Index feature =
      find_nearest(point, (edges_.size() ? spacing_ : radius_).cwiseInverse(), false).feature;
  if (feature < 0) return;
  auto center = Vector::Map(point, axis_count());
  if (!edges_.size()) {
    center = center.cwiseMax(coords_.row(feature) - radius_).cwiseMin(coords_.row(feature) + radius_);
    return;
  }
  // Each correction is exactly zero inside the voxel, so that the constraint is not reported as active.
  Vector residual = (center - coords_.row(feature)).cwiseQuotient(spacing_);
  for (const auto& edge : edges_.rowwise()) {
    const double steps = residual.dot(edge) / edge.squaredNorm();
    center -= (steps - std::clamp(steps, -kMaxVoxelOffset, kMaxVoxelOffset)) * edge.cwiseProduct(spacing_);
    residual -= steps * edge;
  }
  if (const double off_slice = residual.norm(); off_slice > kMaxVoxelOffset)
    center -= (1 - kMaxVoxelOffset / off_slice) * residual.cwiseProduct(spacing_);
}

}  // namespace topobayes::tlsa
