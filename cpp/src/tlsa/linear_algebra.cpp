#include "tlsa/linear_algebra.hpp"

#include <cmath>

namespace topobayes::tlsa {
namespace {

constexpr Index kPanelWidth = 64;  // columns factored together
constexpr Index kScalarWidth = 8;  // columns solved in scalar code
constexpr Index kDepthBlockSize = 1024;
constexpr double kMinRelativePivot = 1e-14;

}  // namespace

Matrix allocate_matrix(Index rows, Index columns) {
  Matrix matrix(rows, columns);
  prefer_huge_pages(matrix.data(), matrix.size() * Index{sizeof(double)});
  return matrix;
}

Matrix allocate_zeros(Index rows, Index columns) {
  Matrix matrix = allocate_matrix(rows, columns);
  // Not calloc: adding to one of its pages faults twice, to read and to write.
  for_each_row_block(rows, columns,
                     [&](Index first, Index count) { matrix.middleRows(first, count).setZero(); });
  return matrix;
}

Matrix multiply_transposed(const MatrixView& a, const MatrixView& b, bool lower) {
  Matrix product = allocate_zeros(a.rows(), b.rows());
  for_each_row_block(a.rows(), b.size(), [&](Index first, Index count) {
    const Index columns = lower ? first + count : b.rows();
    for (Index k = 0; k < a.cols(); k += kDepthBlockSize)
      for (Index j = 0; j < columns; j += kRowBlockSize)
        matrix_kernels().add_dot_products(
            count, std::min(kRowBlockSize, columns - j), std::min<Index>(kDepthBlockSize, a.cols() - k), 1,
            {a.row(first).data() + k, a.outerStride()}, {b.row(j).data() + k, b.outerStride()},
            {&product(first, j), b.rows()}, lower && j == first);
  });
  return product;
}

/// Forward substitution for the columns [begin, end) of `rows` (count, n). Earlier columns are already
/// solved, and the first `zero_count` of them are zero.
void Cholesky::substitute_forward(double* rows, Index count, Index begin, Index end, Index zero_count) const {
  const Index n = lower_.rows();
  for (Index first = begin; first < end; first += kScalarWidth) {
    const Index last = std::min(first + kScalarWidth, end);
    if (first > zero_count)
      matrix_kernels().add_dot_products(count, last - first, first - zero_count, -1, {rows + zero_count, n},
                                        {&lower_(first, zero_count), n}, {rows + first, n}, false);
    for (Index j = first; j < last; ++j) {
      const double *factor = &lower_(j, 0), inverse_pivot = 1 / factor[j];
      for (double* x = rows; x < rows + count * n; x += n) {
        double remainder = x[j];
        for (Index k = first; k < j; ++k) remainder -= x[k] * factor[k];
        x[j] = remainder * inverse_pivot;
      }
    }
  }
}

Cholesky::Cholesky(Matrix square) : lower_(std::move(square)) {
  const Index n = lower_.rows();
  for (Index begin = 0; begin < n; begin += kPanelWidth) {
    const Index end = std::min(begin + kPanelWidth, n);
    for (Index first = begin; first < end; first += kScalarWidth) {
      const Index last = std::min(first + kScalarWidth, end);
      substitute_forward(&lower_(first, 0), last - first, begin, first);
      for (Index i = first; i < last; ++i) {
        auto row = lower_.row(i);
        for (Index j = first; j < i; ++j)
          row[j] = (row[j] - row.head(j).dot(lower_.row(j).head(j))) / lower_(j, j);
        const double pivot = row[i] - row.head(i).squaredNorm();
        row[i] = std::sqrt(pivot > kMinRelativePivot * row[i] ? pivot : row[i] > 0 ? row[i] : 1);
      }
    }
    for_each_row_block(n - end, end * kPanelWidth, [&](Index first, Index count) {
      substitute_forward(&lower_(end + first, 0), count, begin, end);
    });
  }
}

Matrix Cholesky::whiten(Matrix x) const {
  for_each_row_block(x.rows(), lower_.size(),
                     [&](Index first, Index count) { substitute_forward(&x(first, 0), count, 0, x.cols()); });
  return x;
}

Matrix Cholesky::solve(Matrix x) const {
  x = whiten(std::move(x));
  for_each_row_block(x.rows(), lower_.size(), [&](Index first, Index count) {
    for (Index j = x.cols() - 1; j >= 0; --j)
      for (Index i = first; i < first + count; ++i)
        x.row(i).head(j) -= (x(i, j) /= lower_(j, j)) * lower_.row(j).head(j);
  });
  return x;
}

Matrix Cholesky::inverse_root() const {
  const Index n = lower_.rows();
  Matrix root = allocate_zeros(n, n);
  root.diagonal().setOnes();
  for_each_row_block(n, lower_.size(), [&](Index first, Index count) {
    substitute_forward(&root(first, 0), count, first, n, first);
  });
  return root;
}

Matrix Cholesky::inverse() const {
  const Matrix root = inverse_root();
  return multiply_transposed(root, root);
}

double Cholesky::log_determinant() const {
  double total = 0;
  for (Index i = 0; i < lower_.rows(); ++i) total += 2 * std::log(lower_(i, i));
  return total;
}

}  // namespace topobayes::tlsa
