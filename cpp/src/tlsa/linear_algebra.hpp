#pragma once

// Dense linear algebra on the dispatched kernels. No result depends on the number of threads.

#include <Eigen/Core>
#include <algorithm>
#include <vector>

#include "core/aligned.hpp"
#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "kernels/tlsa/matrix_products.hpp"

namespace topobayes::tlsa {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::RowVectorXd;
using MatrixView = Eigen::Ref<const Matrix>;

/// Allocate a (rows, columns) matrix, on huge pages if it is large: uninitialized, or zeroed.
Matrix allocate_matrix(Index rows, Index columns);
Matrix allocate_zeros(Index rows, Index columns);

/// A Bᵀ (m, n), for `a` (m, depth) and `b` (n, depth). With `lower`, only the lower triangle is valid.
Matrix multiply_transposed(const MatrixView& a, const MatrixView& b, bool lower = false);

/// A = L Lᵀ, from the lower triangle of a symmetric A (n, n). A right-hand side X is (systems, n).
class Cholesky {
 public:
  Cholesky() = default;

  /// A pivot lost to rounding is replaced by its diagonal entry, so a singular A gives finite results.
  explicit Cholesky(Matrix square);

  /// X L⁻ᵀ, whose rows' dot products are those of X under A⁻¹.
  Matrix whiten(Matrix x) const;

  /// X A⁻¹
  Matrix solve(Matrix x) const;

  /// L⁻ᵀ, whose rows' dot products are the entries of A⁻¹.
  Matrix inverse_root() const;

  Matrix inverse() const;
  double log_determinant() const;

 private:
  void substitute_forward(double* rows, Index count, Index begin, Index end, Index zero_count = 0) const;

  Matrix lower_;
};

/// Rows per task: few enough to stay in cache while the other operand is streamed.
constexpr Index kRowBlockSize = 40;

/// Runs body(first, count) on blocks of rows; in parallel if the operation count exceeds the threading
/// overhead.
template <class Body>
void for_each_row_block(Index rows, Index operations_per_row, const Body& body) {
  constexpr Index kMinParallelOperations = 200'000;
  const auto run_block = [&](Index task, int) {
    body(task * kRowBlockSize, std::min(kRowBlockSize, rows - task * kRowBlockSize));
  };
  if (rows * operations_per_row > kMinParallelOperations)
    return parallel_for(ceil_div(rows, kRowBlockSize), run_block);
  for (Index task = 0; task * kRowBlockSize < rows; ++task) run_block(task, 0);
}

/// Runs compute(task, thread) in parallel batches and passes the results to merge() in task order.
/// `result_size`, the number of doubles in a result, limits a batch to 512 MB.
template <class Compute, class Merge>
void reduce_in_order(Index tasks, const Compute& compute, const Merge& merge, Index result_size = 0) {
  const Index threads = max_threads(),
              max_results = std::clamp<Index>((Index{1} << 26) / (result_size + 1), 1, 4 * threads);
  const Index batch_size = max_results > threads ? max_results / threads * threads : max_results;
  for (Index first = 0; first < tasks; first += batch_size) {
    std::vector<decltype(compute(first, 0))> results(std::min(batch_size, tasks - first));
    parallel_for(std::ssize(results), [&](Index i, int thread) { results[i] = compute(first + i, thread); });
    for (const auto& result : results) merge(result);
  }
}

}  // namespace topobayes::tlsa
