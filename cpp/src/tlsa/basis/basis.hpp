#pragma once

// Basis images and their derivatives, evaluated per tile.

#include <functional>
#include <memory>

#include "tlsa/basis/geometry.hpp"

namespace topobayes::tlsa {

/// The images F (K, V) of K sources with M parameters each.
class BasisImages {
 public:
  virtual ~BasisImages() = default;

  /// Whether the source's image exceeds the cutoff anywhere in the tile.
  virtual bool overlaps_tile(Index source, Index tile) const = 0;

  /// log(tile maximum / peak) / log(cutoff): 0 at the peak or if unknown, and 1 at the cutoff.
  virtual double get_attenuation(Index, Index) const { return 0; }

  /// For an overlapping tile, writes `image` (kTileSize) and, unless null, `derivatives` (M, kTileSize).
  /// Both are zero-padded.
  virtual void evaluate(Index source, Index tile, double* image, double* derivatives) const = 0;
};

/// Maps `parameters` (M) to the image stacked on its derivatives (1 + M, V).
using BasisFunction = std::function<Matrix(const Vector& parameters)>;

/// The user's `function` or, if it is empty, Gaussians with parameters (center, log spatial width, and log
/// temporal width if the geometry has a time axis).
struct Basis {
  std::shared_ptr<const TiledGeometry> geometry;
  BasisFunction function;

  /// Truncate images at e⁻⁴⁰ of their peak instead of e⁻¹⁰.
  bool exact = false;

  /// The images at `parameters` (K, M).
  std::unique_ptr<const BasisImages> make_images(const Matrix& parameters) const;
};

/// The center and inverse widths that `parameters` (M) encode.
GaussianShape make_gaussian_shape(const double* parameters, Index axes, Index space_axes);

/// Untruncated Gaussian images (K, V), for `parameters` (K, M) and `coords` (V, D).
Matrix compute_gaussian_images(const Matrix& parameters, const MatrixView& coords, bool has_time_axis);

}  // namespace topobayes::tlsa
