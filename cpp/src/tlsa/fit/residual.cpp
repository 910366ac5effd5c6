#include "tlsa/fit/residual.hpp"

namespace topobayes::tlsa {

Residual::Residual(const SubjectData& subject, const Matrix& sources, double ridge) : subject_(subject) {
  double error = subject.total_squares();
  if (sources.rows() > 0) {
    projection_ = subject.project(sources, ridge);
    images_ = subject.compute_tile_images(sources);
    error = projection_->error;
  }
  half_precision_ = subject.value_count() / 2 / std::max(error, kMinRelativeNoise * subject.total_squares());
}

MatrixView Residual::compute_rows(Index first, Index count, Buffer& buffer) const {
  const Index tiles = subject_.geometry().tile_count();
  auto result = Matrix::Map(buffer.ensure_capacity(count * tiles * kTileSize), count, tiles * kTileSize);
  Matrix factors(projection_ ? projection_->activity.rows() : 0, count);
  for (Index t = 0; t < tiles; ++t) {
    result.middleCols(t * kTileSize, kTileSize) =
        Matrix::Map(subject_.tile_data(t) + first * kTileSize, count, kTileSize);
    if (!projection_) continue;
    const auto& [sources, values] = images_[t];
    for (Index a = 0; a < std::ssize(sources); ++a)
      factors.row(a) = -projection_->activity.row(sources[a]).segment(first, count);
    matrix_kernels().multiply(count, kTileSize, std::ssize(sources), {factors.data(), 1, count},
                              {values.data(), kTileSize}, &result(0, t * kTileSize), result.cols(), true);
  }
  return result;
}

}  // namespace topobayes::tlsa
