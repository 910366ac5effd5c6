#include "tlsa/fit/subject_data.hpp"

#include "core/error.hpp"

namespace topobayes::tlsa {
namespace {

constexpr Index kChunkTiles = 16;
constexpr Index kMinSourcesForLongChunks = 200, kLongChunkTiles = 64;  // amortizes zeroing the pair sums
constexpr Index kMinSourcesForPruning = 16;                            // per tile
constexpr double kJitter = 1e-13;  // keeps F Fᵀ invertible where sources coincide and there is no ridge

/// Consecutive tiles that form one task. Its sums cover only the sources that overlap it.
class TileChunk {
 public:
  TileChunk(const TiledGeometry& geometry, const BasisImages& images, const Matrix& parameters, Index first,
            Index tile_count)
      : images_(images),
        parameter_count_(parameters.cols()),
        first_tile_(first),
        tile_sources_(std::min(tile_count, geometry.tile_count() - first_tile_)) {
    for (Index k = 0; k < parameters.rows(); ++k) {
      bool is_active = false;
      for (Index i = 0; i < std::ssize(tile_sources_); ++i)
        if (images.overlaps_tile(k, first_tile_ + i)) tile_sources_[i].push_back(size()), is_active = true;
      if (is_active) sources.push_back(k);
    }
  }

  Index size() const { return std::ssize(sources); }

  double get_attenuation(Index local_index, Index tile) const {
    return images_.get_attenuation(sources[local_index], tile);
  }

  /// Sorts the sources by attenuation, in each tile that has enough of them for pruning.
  void sort_by_attenuation() {
    std::vector<double> keys(size());
    for (Index i = 0; i < std::ssize(tile_sources_); ++i) {
      if (std::ssize(tile_sources_[i]) < kMinSourcesForPruning) continue;
      for (const Index local_index : tile_sources_[i])
        keys[local_index] = get_attenuation(local_index, first_tile_ + i);
      std::ranges::stable_sort(tile_sources_[i], {}, [&](Index local_index) { return keys[local_index]; });
    }
  }

  /// Calls visit(tile, local_indices, values). The n `local_indices` index `sources`, and `values`
  /// (n, 1 + M, kTileSize) holds their images and derivatives.
  template <class Visit>
  void for_each_tile(const Visit& visit) const {
    const Index stride = (1 + parameter_count_) * kTileSize;
    const Buffer values(size() * stride);
    for (Index i = 0; i < std::ssize(tile_sources_); ++i) {
      double* image = values.data();
      for (const Index local_index : tile_sources_[i]) {
        images_.evaluate(sources[local_index], first_tile_ + i, image, image + kTileSize);
        image += stride;
      }
      if (!tile_sources_[i].empty()) visit(first_tile_ + i, tile_sources_[i], values.data());
    }
  }

  std::vector<Index> sources;

 private:
  const BasisImages& images_;
  Index parameter_count_, first_tile_;
  std::vector<std::vector<Index>> tile_sources_;
};

/// For each index i, `count` indices from i · stride on.
std::vector<Index> expand_indices(const std::vector<Index>& indices, Index stride, Index count) {
  std::vector<Index> expanded;
  expanded.reserve(indices.size() * count);
  for (const Index i : indices)
    for (Index m = 0; m < count; ++m) expanded.push_back(i * stride + m);
  return expanded;
}

void add_rows(Matrix& total, const std::vector<Index>& rows, const Matrix& part) {
  for (Index i = 0; i < part.rows(); ++i) total.row(rows[i]) += part.row(i);
}

void add_lower_triangle(Matrix& total, const std::vector<Index>& indices, const Matrix& part) {
  for (Index i = 0; i < part.rows(); ++i)
    for (Index j = 0; j <= i; ++j) total(indices[i], indices[j]) += part(i, j);
}

/// Matrices over pairs of sources: row k holds a block of `size` numbers for each l.
void add_blocks(Matrix& total, const std::vector<Index>& sources, const Matrix& part, Index size) {
  for_each_row_block(part.rows(), part.cols(), [&](Index first, Index count) {
    for (Index a = first; a < first + count; ++a)
      for (Index b = 0; b * size < part.cols(); ++b)
        total.row(sources[a]).segment(sources[b] * size, size) += part.row(a).segment(b * size, size);
  });
}

/// Adds the products of a tile's `values` (n, P, kTileSize) to block (k, l) or (l, k) of each pair of
/// sources. In a sorted tile, pairs whose attenuations sum to more than 1 are below the cutoff and are
/// skipped.
void add_pair_products(const TileChunk& chunk, Index tile, const std::vector<Index>& local_indices,
                       const double* values, Index P, Matrix& total) {
  const auto add_dot_products = matrix_kernels().add_dot_products;
  const auto rows = expand_indices(local_indices, chunk.size() * P, P),
             columns = expand_indices(local_indices, P * P, P);
  const Index n = std::ssize(local_indices);
  const auto get_attenuation = [&](Index a) { return chunk.get_attenuation(local_indices[a], tile); };
  Index dense_count = n < kMinSourcesForPruning ? n : 0;
  while (dense_count < n && get_attenuation(dense_count) < 0.5) ++dense_count;
  const RowsView all{values, kTileSize};
  add_dot_products(dense_count * P, dense_count * P, kTileSize, 1, all, all,
                   {total.data(), P, rows.data(), columns.data()}, true);
  for (Index a = dense_count, partner_count = dense_count; a < n; ++a) {
    while (partner_count > 0 && get_attenuation(a) + get_attenuation(partner_count - 1) > 1) --partner_count;
    add_dot_products(P, partner_count * P, kTileSize, 1, {values + a * P * kTileSize, kTileSize}, all,
                     {total.data(), P, &rows[a * P], columns.data()}, false);
  }
}

}  // namespace

SubjectData::SubjectData(Basis basis, Index rows)
    : basis_(std::move(basis)),
      row_count_(rows),
      image_count_(rows),
      data_(geometry().tile_count() * rows * kTileSize) {}

void SubjectData::set_rows(Index first, const MatrixView& values) {
  require(first >= 0 && first + values.rows() <= row_count_ && values.cols() == geometry().feature_count(),
          "values has shape (", values.rows(), ", ", values.cols(), "); expected at most ",
          row_count_ - first, " rows of ", geometry().feature_count());
  constexpr Index kRows = 8;
  reduce_in_order(
      ceil_div(values.rows(), kRows),
      [&](Index task, int) {
        double squares = 0;
        const Index end = std::min<Index>((task + 1) * kRows, values.rows());
        for (Index t = 0; t < geometry().tile_count(); ++t) {
          const Index* order = &geometry().order()[t * kTileSize];
          const Index size = geometry().tile_size(t);
          for (Index r = task * kRows; r < end; ++r) {
            const double* from = values.row(r).data();
            double* to = data_.data() + (t * row_count_ + first + r) * kTileSize;
            for (Index v = 0; v < size; ++v) to[v] = from[order[v]];
            std::fill(to + size, to + kTileSize, 0);
            squares += Eigen::Matrix<double, kTileSize, 1>::Map(to).squaredNorm();
          }
        }
        return squares;
      },
      [&](double squares) { total_squares_ += squares; });
}

Matrix SubjectData::get_rows() const {
  Matrix values = allocate_matrix(row_count_, geometry().feature_count());
  parallel_for(row_count_, [&](Index r, int) {
    for (Index v = 0; v < values.cols(); ++v)
      values(r, geometry().order()[v]) = tile_data(v / kTileSize)[r * kTileSize + v % kTileSize];
  });
  return values;
}

void SubjectData::set_remainder(Index image_count, double total_squares) {
  image_count_ = image_count;
  total_squares_ = std::max(total_squares_, total_squares);
}

BasisProducts SubjectData::compute_products(const Matrix& parameters) const {
  const Index K = parameters.rows(), P = 1 + parameters.cols();
  struct PartialSums {
    std::vector<Index> sources;
    Matrix overlap, gram, self_products;
  };
  const auto images = basis_.make_images(parameters);
  const auto add_dot_products = matrix_kernels().add_dot_products;
  BasisProducts total{parameters, allocate_zeros(K, row_count_), allocate_zeros(K, K),
                      allocate_zeros(K, P * P)};
  reduce_in_order(
      ceil_div(geometry().tile_count(), kChunkTiles),
      [&](Index index, int) {
        const TileChunk chunk(geometry(), *images, parameters, index * kChunkTiles, kChunkTiles);
        const Index size = chunk.size();
        // The overlap is summed as Z Fᵀ, so that each row of Z is read from memory once.
        PartialSums part{chunk.sources, allocate_zeros(row_count_, size), allocate_zeros(size, size),
                         allocate_zeros(size, P * P)};
        chunk.for_each_tile([&](Index t, const std::vector<Index>& local_indices, const double* values) {
          const Index n = std::ssize(local_indices), *indices = local_indices.data();
          const RowsView f{values, P * kTileSize};
          add_dot_products(row_count_, n, kTileSize, 1, {tile_data(t), kTileSize}, f,
                           {part.overlap.data(), size, nullptr, indices}, false);
          add_dot_products(n, n, kTileSize, 1, f, f, {part.gram.data(), size, indices, indices}, true);
          for (Index a = 0; a < n; ++a) {
            const RowsView self_products{values + a * P * kTileSize, kTileSize};
            add_dot_products(P, P, kTileSize, 1, self_products, self_products,
                             {&part.self_products(indices[a], 0), P}, true);
          }
        });
        part.overlap.transposeInPlace();
        return part;
      },
      [&](const PartialSums& part) {
        add_rows(total.overlap, part.sources, part.overlap);
        add_rows(total.self_products, part.sources, part.self_products);
        add_lower_triangle(total.gram, part.sources, part.gram);
      });
  for (Index k = 0; k < K; ++k) {
    auto self_products = Matrix::Map(&total.self_products(k, 0), P, P);
    self_products.triangularView<Eigen::StrictlyUpper>() = self_products.transpose();
  }
  return total;
}

std::shared_ptr<const Projection> SubjectData::project(const Matrix& parameters, double ridge) const {
  const auto cached = [&] {
    const std::lock_guard lock(cache_mutex_);
    return cached_projection_;
  }();
  const bool is_cached =
      cached && cached->parameters.rows() == parameters.rows() && cached->parameters == parameters;
  if (is_cached && cached->ridge == ridge) return cached;

  BasisProducts products = is_cached ? BasisProducts(*cached) : compute_products(parameters);
  Matrix gram = products.gram;
  gram.diagonal().array() = (1 + kJitter) * gram.diagonal().array() + ridge;
  Cholesky factor(std::move(gram));
  Matrix activity = factor.solve(products.overlap.transpose()).transpose();
  const double error = std::max(total_squares_ - activity.cwiseProduct(products.overlap).sum(), 0.0);
  auto result = std::make_shared<const Projection>(
      Projection{std::move(products), ridge, std::move(activity), error, std::move(factor)});
  const std::lock_guard lock(cache_mutex_);
  return cached_projection_ = result;
}

Linearization SubjectData::linearize(const Projection& projection, bool with_hessian) const {
  const Matrix &parameters = projection.parameters, &activity = projection.activity;
  const Index K = parameters.rows(), M = parameters.cols(), P = 1 + M;
  const Matrix activity_gram = multiply_transposed(activity, activity);

  struct PartialSums {
    std::vector<Index> sources;
    Matrix gradient, products;  // the second has a P × P block for each pair
  };
  const auto make_zero_sums = [&](Index n) {
    return PartialSums{{}, allocate_zeros(n, M), allocate_zeros(n, with_hessian * n * P * P)};
  };
  const auto images = basis_.make_images(parameters);
  const MatrixKernels& kernels = matrix_kernels();
  std::vector<TileChunk> chunks;
  Index max_chunk_width = 0;
  const Index length = K < kMinSourcesForLongChunks ? kChunkTiles : kLongChunkTiles;
  for (Index first = 0; first < geometry().tile_count(); first += length)
    max_chunk_width = std::max(
        max_chunk_width, P * chunks.emplace_back(geometry(), *images, parameters, first, length).size());
  PartialSums total = make_zero_sums(K);
  reduce_in_order(
      std::ssize(chunks),
      [&](Index index, int) {
        TileChunk& chunk = chunks[index];
        if (with_hessian) chunk.sort_by_attenuation();
        PartialSums part = make_zero_sums(chunk.size());
        part.sources = chunk.sources;
        const Index depth = row_count_ + chunk.size();
        Matrix factors(chunk.size(), depth);
        const Buffer weighted_residual(chunk.size() * kTileSize);
        chunk.for_each_tile([&](Index t, const std::vector<Index>& local_indices, const double* values) {
          const Index n = std::ssize(local_indices);
          // The residual, weighted by each source's activity: Aᵀ Z − (Aᵀ A) F.
          for (Index a = 0; a < n; ++a) {
            const Index k = chunk.sources[local_indices[a]];
            factors.row(a).head(row_count_) = activity.row(k);
            for (Index b = 0; b < n; ++b)
              factors(a, row_count_ + b) = -activity_gram(k, chunk.sources[local_indices[b]]);
          }
          kernels.multiply(n, kTileSize, row_count_, {factors.data(), depth, 1}, {tile_data(t), kTileSize},
                           weighted_residual.data(), kTileSize, false);
          kernels.multiply(n, kTileSize, n, {factors.data() + row_count_, depth, 1}, {values, P * kTileSize},
                           weighted_residual.data(), kTileSize, true);
          for (Index a = 0; a < n; ++a)
            kernels.add_dot_products(M, 1, kTileSize, 1, {values + (a * P + 1) * kTileSize, kTileSize},
                                     {weighted_residual.data() + a * kTileSize, kTileSize},
                                     {&part.gradient(local_indices[a], 0), 1}, false);
          if (with_hessian) add_pair_products(chunk, t, local_indices, values, P, part.products);
        });
        return part;
      },
      [&](const PartialSums& part) {
        add_rows(total.gradient, part.sources, part.gradient);
        add_blocks(total.products, part.sources, part.products, P * P);
      },
      max_chunk_width * max_chunk_width);
  if (!with_hessian) return {std::move(total.gradient), {}};

  // H_kl = (a_k · a_l) J_k (I − Fᵀ G⁻¹ F) J_lᵀ, where the projection profiles out the activity.
  const auto block = [&](Index k, Index l) { return Matrix::Map(&total.products(k, l * P * P), P, P); };
  Matrix cross_products = allocate_matrix(K * M, K);  // J Fᵀ
  for (Index k = 0; k < K; ++k)
    for (Index l = 0; l <= k; ++l) {
      auto pair = block(k, l);
      if (l < k) pair += block(l, k).transpose();
      for (Index m = 0; m < M; ++m) {
        cross_products(l * M + m, k) = pair(0, 1 + m);
        cross_products(k * M + m, l) =
            pair(1 + m, 0);  // last, since for l = k only this one is in the triangle
      }
    }
  cross_products = projection.factor.whiten(std::move(cross_products));
  Matrix hessian = multiply_transposed(cross_products, cross_products, true);
  for_each_row_block(K * M, K * M, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      const Index k = i / M;
      const double* derivatives = &total.products(k, (1 + i % M) * P + 1);
      double* entries = &hessian(i, 0);
      for (Index l = 0; l <= k; ++l, derivatives += P * P, entries += M)
        for (Index m = 0; m < M; ++m) entries[m] = activity_gram(k, l) * (derivatives[m] - entries[m]);
    }
  });
  return {std::move(total.gradient), std::move(hessian)};
}

std::vector<TileImages> SubjectData::compute_tile_images(const Matrix& parameters) const {
  const auto images = basis_.make_images(parameters);
  std::vector<TileImages> tiles(geometry().tile_count());
  parallel_for(ceil_div(geometry().tile_count(), kChunkTiles), [&](Index chunk, int) {
    for (Index t = chunk * kChunkTiles; t < std::min((chunk + 1) * kChunkTiles, geometry().tile_count());
         ++t) {
      auto& [sources, values] = tiles[t];
      for (Index k = 0; k < parameters.rows(); ++k)
        if (images->overlaps_tile(k, t)) sources.push_back(k);
      values = Buffer(std::ssize(sources) * kTileSize);
      for (Index a = 0; a < std::ssize(sources); ++a)
        images->evaluate(sources[a], t, values.data() + a * kTileSize, nullptr);
    }
  });
  return tiles;
}

double accumulate_products(const MatrixView& design, const MatrixView& images, Eigen::Ref<Matrix> products,
                           const std::vector<float*>& sample_rows) {
  const Index N = images.rows(), V = images.cols(), C = design.cols();
  require(design.rows() == N && products.rows() == C && products.cols() == V && std::ssize(sample_rows) == N,
          "images has shape (", N, ", ", V, "); expected that many rows of design and columns of products");
  constexpr Index kColumns = 1024, kRows = 8;
  double total = 0;
  reduce_in_order(
      ceil_div(V, kColumns),
      [&](Index task, int) {
        const Index first = task * kColumns, count = std::min(kColumns, V - first);
        const Index width = round_up(count, kMaxLanes), stride = width + kMaxLanes;
        AlignedVector<double> block(kRows * stride), sums(C * stride);
        double squares = 0;
        for (Index row = 0; row < N; row += kRows) {
          const Index depth = std::min(kRows, N - row);
          for (Index n = row; n < row + depth; ++n) {
            const double *values = images.row(n).data(), *next = images.row(std::min(n + 1, N - 1)).data();
            squares += tile_kernels().copy_and_square(values + first, next + first, count,
                                                      &block[(n - row) * stride],
                                                      sample_rows[n] ? sample_rows[n] + first : nullptr);
          }
          matrix_kernels().multiply(C, width, depth, {design.row(row).data(), 1, design.outerStride()},
                                    {block.data(), stride}, sums.data(), stride, true);
        }
        products.middleCols(first, count) += Matrix::Map(sums.data(), C, stride).leftCols(count);
        return squares;
      },
      [&](double squares) { total += squares; });
  return total;
}

}  // namespace topobayes::tlsa
