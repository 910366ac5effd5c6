#pragma once

// One subject's data, and the passes over them.
//
// The fit depends on images Y (N, V) with design X = Q T only through Z = QᵀY (R, V) and ‖Y‖². The activity
// A = T W is stored transposed, (K, R). With no design, Z is Y and A is W.

#include <memory>
#include <mutex>

#include "tlsa/basis/basis.hpp"

namespace topobayes::tlsa {

/// The minimum residual sum of squares, relative to ‖Y‖². It keeps τ finite on noiseless data.
constexpr double kMinRelativeNoise = 1e-9;

/// The inner products of given sources with the data and with each other.
struct BasisProducts {
  Matrix parameters;  ///< (K, M)
  Matrix overlap;     ///< F Zᵀ (K, R)
  Matrix gram;        ///< The lower triangle of F Fᵀ (K, K).

  /// (K, (1 + M)²): each source's Gram matrix of its image f_k and derivatives J_k.
  Matrix self_products;
};

/// The activity that minimizes E = ‖Y − Q A F‖² + ridge · ‖A‖² for given sources.
struct Projection : BasisProducts {
  double ridge;
  Matrix activity;  ///< (K, R)
  double error;     ///< E
  Cholesky factor;  ///< Of F Fᵀ + ridge · I.
};

/// −½ ∂E/∂ω (K, M) and, optionally, the lower triangle of the Gauss-Newton ½ ∂²E/∂ω² (KM, KM).
/// The activity is profiled out of both.
struct Linearization {
  Matrix gradient, hessian;
};

/// The n sources that overlap a tile, and their images in it.
struct TileImages {
  std::vector<Index> sources;
  Buffer values;  ///< (n, kTileSize)
};

class SubjectData {
 public:
  /// Allocates Z with R = `rows`, uninitialized.
  SubjectData(Basis basis, Index rows);

  /// Sets the rows of Z from `first` on to `values` (n, V), whose columns are in the caller's order.
  void set_rows(Index first, const MatrixView& values);

  /// Z (R, V), with columns in the caller's order.
  Matrix get_rows() const;

  /// Sets N and ‖Y‖², which exceed R and ‖Z‖² if the images lie partly outside the design's span.
  void set_remainder(Index image_count, double total_squares);

  const Basis& basis() const { return basis_; }
  const TiledGeometry& geometry() const { return *basis_.geometry; }
  Index row_count() const { return row_count_; }
  double value_count() const { return static_cast<double>(image_count_) * geometry().feature_count(); }
  double total_squares() const { return total_squares_; }

  /// (R, kTileSize)
  const double* tile_data(Index index) const { return data_.data() + index * row_count_ * kTileSize; }

  /// Solves for the activity at `parameters` (K, M). The last result is cached, since the next step starts
  /// from it.
  std::shared_ptr<const Projection> project(const Matrix& parameters, double ridge) const;

  Linearization linearize(const Projection& projection, bool with_hessian) const;

  /// F in tiles, without derivatives.
  std::vector<TileImages> compute_tile_images(const Matrix& parameters) const;

 private:
  BasisProducts compute_products(const Matrix& parameters) const;

  Basis basis_;
  Index row_count_, image_count_;
  double total_squares_ = 0;
  Buffer data_;
  mutable std::mutex cache_mutex_;
  mutable std::shared_ptr<const Projection> cached_projection_;
};

/// Adds Xᵀ Y to `products` (C, V), for `design` (N, C) and `images` (N, V), and returns ‖Y‖².
/// Image i is copied to `sample_rows[i]` (V), unless that is null.
double accumulate_products(const MatrixView& design, const MatrixView& images, Eigen::Ref<Matrix> products,
                           const std::vector<float*>& sample_rows);

}  // namespace topobayes::tlsa
