#include "tlsa/basis/basis.hpp"

#include <cmath>

#include "core/error.hpp"

namespace topobayes::tlsa {
namespace {

// Tiles where an image is below exp(−cutoff) of its peak are skipped.
constexpr double kLogCutoff = 10, kExactLogCutoff = 40;

std::vector<GaussianShape> make_gaussian_shapes(const Matrix& parameters, Index axes, Index space_axes) {
  require(axes <= kMaxAxes, "coords has ", axes, " columns; the built-in bases take at most ", kMaxAxes,
          ". Is it transposed?");
  const Index expected = axes + 1 + (space_axes < axes);
  require(parameters.cols() == expected, "coords has ", axes, " columns, which need ", expected,
          " parameters per source, but the sources have ", parameters.cols());
  std::vector<GaussianShape> shapes;
  for (Index k = 0; k < parameters.rows(); ++k)
    shapes.push_back(make_gaussian_shape(&parameters(k, 0), axes, space_axes));
  return shapes;
}

class GaussianImages final : public BasisImages {
 public:
  GaussianImages(const TiledGeometry& geometry, const Matrix& parameters, double cutoff)
      : geometry_(geometry),
        shapes_(make_gaussian_shapes(parameters, geometry.axis_count(), geometry.space_axis_count())),
        parameter_count_(parameters.cols()),
        cutoff_(cutoff) {}

  bool overlaps_tile(Index source, Index tile) const override {
    return geometry_.squared_distance(tile, shapes_[source].center, shapes_[source].inverse_width) <
           2 * cutoff_;
  }

  double get_attenuation(Index source, Index tile) const override {
    return geometry_.squared_distance(tile, shapes_[source].center, shapes_[source].inverse_width) /
           (2 * cutoff_);
  }

  void evaluate(Index source, Index tile, double* image, double* derivatives) const override {
    kernels_.evaluate_gaussian(shapes_[source], geometry_.tile_coords(tile), image, derivatives);
    for (Index v = geometry_.tile_size(tile); v < kTileSize; ++v) {
      image[v] = 0;
      for (Index m = 0; derivatives && m < parameter_count_; ++m) derivatives[m * kTileSize + v] = 0;
    }
  }

 private:
  const TiledGeometry& geometry_;
  const TileKernels& kernels_ = tile_kernels();
  std::vector<GaussianShape> shapes_;
  Index parameter_count_;
  double cutoff_;
};

/// Calls the user's function once per source, and stores the tiles where the result exceeds the cutoff.
class TabulatedImages final : public BasisImages {
 public:
  TabulatedImages(const TiledGeometry& geometry, const BasisFunction& function, const Matrix& parameters,
                  double cutoff)
      : row_count_(1 + parameters.cols()),
        tile_count_(geometry.tile_count()),
        tile_values_(parameters.rows() * tile_count_) {
    for (Index k = 0; k < parameters.rows(); ++k) {
      const Matrix full_image = function(parameters.row(k));
      require(full_image.rows() == row_count_ && full_image.cols() == geometry.feature_count(),
              "basis returned shape (", full_image.rows(), ", ", full_image.cols(), "); expected (",
              row_count_, ", ", geometry.feature_count(), ")");
      const Eigen::ArrayXd thresholds = std::exp(-cutoff) * full_image.cwiseAbs().rowwise().maxCoeff();
      for (Index tile = 0; tile < tile_count_; ++tile) {
        Matrix values = Matrix::Zero(row_count_, kTileSize);
        for (Index v = 0; v < geometry.tile_size(tile); ++v)
          values.col(v) = full_image.col(geometry.order()[tile * kTileSize + v]);
        if ((values.cwiseAbs().rowwise().maxCoeff().array() > thresholds).any())
          tile_values_[k * tile_count_ + tile] = std::move(values);
      }
    }
  }

  bool overlaps_tile(Index source, Index tile) const override {
    return tile_values_[source * tile_count_ + tile].size() > 0;
  }

  void evaluate(Index source, Index tile, double* image, double* derivatives) const override {
    const double* values = tile_values_[source * tile_count_ + tile].data();
    std::copy_n(values, kTileSize, image);
    if (derivatives) std::copy(values + kTileSize, values + row_count_ * kTileSize, derivatives);
  }

 private:
  Index row_count_, tile_count_;
  std::vector<Matrix> tile_values_;
};

}  // namespace

GaussianShape make_gaussian_shape(const double* parameters, Index axes, Index space_axes) {
  GaussianShape shape{axes, space_axes, {}, {}};
  for (Index d = 0; d < axes; ++d) {
    shape.center[d] = parameters[d];
    shape.inverse_width[d] = std::exp(-parameters[axes + (d >= space_axes)]);
  }
  return shape;
}

std::unique_ptr<const BasisImages> Basis::make_images(const Matrix& parameters) const {
  const double cutoff = exact ? kExactLogCutoff : kLogCutoff;
  if (function) return std::make_unique<TabulatedImages>(*geometry, function, parameters, cutoff);
  return std::make_unique<GaussianImages>(*geometry, parameters, cutoff);
}

Matrix compute_gaussian_images(const Matrix& parameters, const MatrixView& coords, bool has_time_axis) {
  const auto shapes = make_gaussian_shapes(parameters, coords.cols(), coords.cols() - has_time_axis);
  Matrix images(parameters.rows(), coords.rows());
  parallel_for(ceil_div(coords.rows(), kTileSize), [&](Index tile, int) {
    const Index first = tile * kTileSize, count = std::min<Index>(kTileSize, coords.rows() - first);
    Matrix points = Matrix::Zero(coords.cols(), kTileSize);
    points.leftCols(count) = coords.middleRows(first, count).transpose();
    double image[kTileSize];
    for (Index k = 0; k < images.rows(); ++k) {
      tile_kernels().evaluate_gaussian(shapes[k], points.data(), image, nullptr);
      std::copy_n(image, count, &images(k, first));
    }
  });
  return images;
}

}  // namespace topobayes::tlsa
