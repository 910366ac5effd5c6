#include "kernels/tlsa/matrix_products.hpp"

#include "kernels/simd.hpp"
#include "kernels/tlsa/compiler_hints.hpp"

namespace topobayes::tlsa::TOPOBAYES_LEVEL {
namespace {

using namespace topobayes::TOPOBAYES_LEVEL;

constexpr int kLanes = Doubles::kLanes;
// A block of sums and its operands fill the registers: 32 with AVX-512, otherwise 16.
constexpr int kBlockRows = kLanes == 8 ? 5 : 3, kBlockColumns = kLanes == 8 ? 4 : 3;

/// out[j] = the sum of v[j]'s lanes. Summing several vectors together shares the shuffles.
template <int N>
TOPOBAYES_INLINE void sum_lanes(const Doubles (&v)[N], double* out) {
  int j = 0;
#if defined(TOPOBAYES_AVX512)
  const auto add_pairs = [](__m512d a, __m512d b) {
    return _mm512_add_pd(_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b));
  };
  TOPOBAYES_UNROLL for (; j + 4 <= N; j += 4) {
    const __m512d ab = add_pairs(v[j].lanes, v[j + 1].lanes), cd = add_pairs(v[j + 2].lanes, v[j + 3].lanes);
    const __m512d halves =
        _mm512_add_pd(_mm512_mask_blend_pd(0xCC, ab, cd),
                      _mm512_permutex2var_pd(ab, _mm512_setr_epi64(2, 3, 8, 9, 6, 7, 12, 13), cd));
    _mm256_storeu_pd(out + j,
                     _mm256_add_pd(_mm512_castpd512_pd256(halves), _mm512_extractf64x4_pd(halves, 1)));
  }
#elif defined(TOPOBAYES_AVX2)
  TOPOBAYES_UNROLL for (; j + 2 <= N; j += 2) {
    const __m256d a = v[j].lanes, b = v[j + 1].lanes;
    const __m256d ab = _mm256_add_pd(_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
    _mm_storeu_pd(out + j, _mm_add_pd(_mm256_castpd256_pd128(ab), _mm256_extractf128_pd(ab, 1)));
  }
#endif
  TOPOBAYES_UNROLL for (; j < N; ++j) out[j] = v[j].sum();
}

struct DotProductTask {
  Index depth;
  double scale;
  RowsView a, b;
  ScatterView c;

  /// M × N entries or, if Triangle, those on and below the diagonal.
  template <int M, int N, bool Triangle = false>
  void compute_block(Index row, Index column) const {
    constexpr int kEntries = Triangle ? M * (M + 1) / 2 : M * N;
    const double *left = a.data + row * a.stride, *right = b.data + column * b.stride;
    const auto for_each_entry = [](const auto& visit) {
      int entry = 0;
      TOPOBAYES_UNROLL for (int i = 0; i < M; ++i) {
        TOPOBAYES_UNROLL for (int j = 0; j < (Triangle ? i + 1 : N); ++j) visit(i, j, entry++);
      }
    };
    Doubles sums[kEntries];
    for_each_entry([&](int, int, int entry) { sums[entry] = Doubles::broadcast(0); });
    const Index vector_depth = depth / kLanes * kLanes;
    for (Index k = 0; k < vector_depth; k += kLanes) {
      Doubles x[M], y[N];
      TOPOBAYES_UNROLL for (int i = 0; i < M; ++i) x[i] = Doubles::load(left + i * a.stride + k);
      TOPOBAYES_UNROLL for (int j = 0; j < N; ++j) y[j] = Doubles::load(right + j * b.stride + k);
      for_each_entry([&](int i, int j, int entry) { sums[entry] = multiply_add(x[i], y[j], sums[entry]); });
    }
    double totals[kEntries], *outputs[M];
    sum_lanes(sums, totals);
    for (Index k = vector_depth; k < depth; ++k)
      for_each_entry([&](int i, int j, int entry) {
        totals[entry] += left[i * a.stride + k] * right[j * b.stride + k];
      });
    Index columns[N];
    TOPOBAYES_UNROLL for (int i = 0; i < M; ++i) outputs[i] =
        c.data + (c.rows ? c.rows[row + i] : row + i) * c.stride;
    TOPOBAYES_UNROLL for (int j = 0; j < N; ++j) columns[j] = c.columns ? c.columns[column + j] : column + j;
    const double factor = scale;
    for_each_entry([&](int i, int j, int entry) { outputs[i][columns[j]] += factor * totals[entry]; });
  }

  /// The largest triangle that fits in the m rows from (first, first).
  template <int M = kBlockRows>
  void compute_triangle(Index first, Index m) const {
    if constexpr (M > 1)
      if (m < M) return compute_triangle<M - 1>(first, m);
    compute_block<M, M, true>(first, first);
  }
};

struct MatrixProductTask {
  Index depth;
  StridedView a;
  RowsView b;
  double* c;
  Index c_stride;
  bool accumulate;

  /// Columns are counted in vectors.
  template <int M, int N>
  void compute_block(Index row, Index column) const {
    const double *left = a.data + row * a.row_stride, *right = b.data + column * kLanes;
    double* const out = c + row * c_stride + column * kLanes;
    const Index out_stride = c_stride;
    Doubles sums[M][N];
    TOPOBAYES_UNROLL for (int i = 0; i < M; ++i) {
      TOPOBAYES_UNROLL for (int j = 0; j < N; ++j) {
        sums[i][j] = accumulate ? Doubles::load(out + i * out_stride + j * kLanes) : Doubles::broadcast(0);
      }
    }
    for (Index k = 0; k < depth; ++k, left += a.column_stride, right += b.stride) {
      Doubles y[N];
      TOPOBAYES_UNROLL for (int j = 0; j < N; ++j) y[j] = Doubles::load(right + j * kLanes);
      TOPOBAYES_UNROLL for (int i = 0; i < M; ++i) {
        const Doubles x = Doubles::broadcast(left[i * a.row_stride]);
        TOPOBAYES_UNROLL for (int j = 0; j < N; ++j) sums[i][j] = multiply_add(x, y[j], sums[i][j]);
      }
    }
    TOPOBAYES_UNROLL for (int i = 0; i < M; ++i) {
      TOPOBAYES_UNROLL for (int j = 0; j < N; ++j) sums[i][j].store(out + i * out_stride + j * kLanes);
    }
  }
};

/// Runs the largest block that fits in the m × n entries from (row, column).
template <int M = kBlockRows, int N = kBlockColumns, class Job>
void run_block(const Job& task, Index row, Index column, Index m, Index n) {
  if constexpr (M > 1)
    if (m < M) return run_block<M - 1, N>(task, row, column, m, n);
  if constexpr (N > 1)
    if (n < N) return run_block<M, N - 1>(task, row, column, m, n);
  task.template compute_block<M, N>(row, column);
}

TOPOBAYES_FLATTEN void add_dot_products(Index m, Index n, Index depth, double scale, RowsView a, RowsView b,
                                        ScatterView c, bool lower) {
  const DotProductTask task{depth, scale, a, b, c};
  for (Index i = 0; i < m; i += kBlockRows) {
    const Index end = lower ? i : n;
    for (Index j = 0; j < end; j += kBlockColumns) run_block(task, i, j, m - i, end - j);
    if (lower) task.compute_triangle(i, m - i);
  }
}

TOPOBAYES_FLATTEN void multiply(Index m, Index n, Index depth, StridedView a, RowsView b, double* c,
                                Index c_stride, bool accumulate) {
  const MatrixProductTask task{depth, a, b, c, c_stride, accumulate};
  const Index vectors = n / kLanes;
  for (Index j = 0; j < vectors; j += kBlockColumns)
    for (Index i = 0; i < m; i += kBlockRows) run_block(task, i, j, m - i, vectors - j);
}

}  // namespace

const MatrixKernels matrix_kernels{add_dot_products, multiply};

}  // namespace topobayes::tlsa::TOPOBAYES_LEVEL
