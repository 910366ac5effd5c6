#pragma once

// Feature coordinates, sorted into spatially compact tiles so that a source overlaps few tiles, both on a
// voxel grid and among scattered sensors.

#include <vector>

#include "core/aligned.hpp"
#include "kernels/tlsa/tiles.hpp"
#include "tlsa/linear_algebra.hpp"

namespace topobayes::tlsa {

/// The coordinates along one axis as grid cells: exact if there are few distinct values, and binned
/// otherwise.
struct AxisCells {
  std::vector<double> positions;   ///< (cells), ascending.
  std::vector<int> feature_cells;  ///< (V), in tile order.
};

class TiledGeometry {
 public:
  /// `coords` is (V, D). With `has_time_axis`, the last axis is time, in its own unit.
  TiledGeometry(const MatrixView& coords, bool has_time_axis);

  Index feature_count() const { return coords_.rows(); }
  Index axis_count() const { return coords_.cols(); }
  Index space_axis_count() const { return space_axes_; }
  Index tile_count() const { return tile_lower_.rows(); }
  Index tile_size(Index tile) const { return std::min(kTileSize, feature_count() - tile * kTileSize); }

  /// (V, D), in the caller's order.
  const Matrix& coords() const { return coords_; }

  /// (V): the caller's index of each feature, in tile order.
  const std::vector<Index>& order() const { return order_; }

  /// (D, kTileSize)
  const double* tile_coords(Index tile) const { return &tile_coords_[tile * axis_count() * kTileSize]; }

  /// The minimum of Σ_d ((r_d − point_d) · scale_d)² over the tile's bounding box; `point` and `scale` are
  /// (D).
  double squared_distance(Index tile, const double* point, const double* scale) const {
    double total = 0;
    for (Index d = 0; d < axis_count(); ++d) {
      const double distance =
          std::max({tile_lower_(tile, d) - point[d], point[d] - tile_upper_(tile, d), 0.0});
      total += distance * scale[d] * distance * scale[d];
    }
    return total;
  }

  const Vector& lower() const { return lower_; }
  const Vector& upper() const { return upper_; }

  /// (D): the median nearest-neighbor distance; one value for all spatial axes, and one for time.
  const Vector& spacing() const { return spacing_; }

  const std::vector<AxisCells>& cells() const { return cells_; }

  /// Projects `point` (D) into the imaged region: a grid's voxels, or the neighborhood of scattered features.
  void confine(double* point) const;

 private:
  void partition_features(Index begin, Index end, const Vector& scale);
  void measure_spacing(Index first_axis, Index end_axis);
  void find_cells();
  Matrix find_voxel_edges(Index origin) const;

  struct NearestFeature {
    Index feature;  ///< In the caller's order, or −1 if there is none.
    double squared_distance;
  };
  NearestFeature find_nearest(const double* point, const Vector& scale, bool distinct) const;

  Matrix coords_, tile_lower_, tile_upper_, edges_;
  Index space_axes_;
  std::vector<Index> order_;
  AlignedVector<double> tile_coords_;
  Vector lower_, upper_, spacing_, radius_;
  std::vector<AxisCells> cells_;
};

}  // namespace topobayes::tlsa
