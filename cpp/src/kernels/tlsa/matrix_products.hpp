#pragma once

// Products of small row-major matrices. They neither pack nor allocate, so they suit tiles in cache.

#include "core/index.hpp"
#include "core/level.hpp"

namespace topobayes::tlsa {

/// The number of doubles in the widest SIMD vector of any level.
constexpr Index kMaxLanes = 8;

/// A matrix whose rows are contiguous and `stride` apart.
struct RowsView {
  const double* data;
  Index stride;
};

/// A matrix with any strides.
struct StridedView {
  const double* data;
  Index row_stride, column_stride;
};

/// An output matrix: entry (i, j) is data[rows[i] · stride + columns[j]]. A null map is the identity.
struct ScatterView {
  double* data;
  Index stride;
  const Index* rows = nullptr;
  const Index* columns = nullptr;
};

struct MatrixKernels {
  /// C (m, n) += scale · A Bᵀ, for A (m, depth) and B (n, depth).
  /// With `lower`, C is square and the entries above its diagonal are not written.
  void (*add_dot_products)(Index m, Index n, Index depth, double scale, RowsView a, RowsView b, ScatterView c,
                           bool lower);

  /// C (m, n) = A B, plus C if `accumulate`, for A (m, depth) and B (depth, n). n is a multiple of kMaxLanes.
  void (*multiply)(Index m, Index n, Index depth, StridedView a, RowsView b, double* c, Index c_stride,
                   bool accumulate);
};

TOPOBAYES_DECLARE_KERNELS(MatrixKernels, matrix_kernels)

}  // namespace topobayes::tlsa
