#include "kernels/tlsa/tiles.hpp"

#include <cmath>

#include "kernels/simd_math.hpp"
#include "kernels/tlsa/compiler_hints.hpp"

namespace topobayes::tlsa::TOPOBAYES_LEVEL {
namespace {

using namespace topobayes::TOPOBAYES_LEVEL;

constexpr int kLanes = Doubles::kLanes;
constexpr double kLogFloor = -100;  // products of two images stay clear of the slow subnormal range

template <int Axes, bool HasTimeAxis>
TOPOBAYES_FLATTEN void evaluate_gaussian_tile(const GaussianShape& shape, const double* coords, double* image,
                                              double* derivatives) {
  constexpr int kSpaceAxes = Axes - HasTimeAxis;
  Doubles center[Axes], scale[Axes];
  TOPOBAYES_UNROLL for (int d = 0; d < Axes; ++d) {
    center[d] = Doubles::broadcast(shape.center[d]);
    scale[d] = Doubles::broadcast(shape.inverse_width[d]);
  }
  for (Index v = 0; v < kTileSize; v += kLanes) {
    Doubles offset[Axes];
    TOPOBAYES_UNROLL for (int d = 0; d < Axes; ++d) offset[d] =
        (Doubles::load(coords + d * kTileSize + v) - center[d]) * scale[d];
    Doubles space = offset[0] * offset[0];
    TOPOBAYES_UNROLL for (int d = 1; d < kSpaceAxes; ++d) space = multiply_add(offset[d], offset[d], space);
    const Doubles time = offset[Axes - 1] * offset[Axes - 1];
    const Doubles value =
        exp_above((HasTimeAxis ? space + time : space) * Doubles::broadcast(-0.5), kLogFloor);
    value.store(image + v);
    if (!derivatives) continue;
    TOPOBAYES_UNROLL for (int d = 0; d < Axes; ++d)(value * offset[d] * scale[d])
        .store(derivatives + d * kTileSize + v);
    (value * space).store(derivatives + Axes * kTileSize + v);
    if (HasTimeAxis) (value * time).store(derivatives + (Axes + 1) * kTileSize + v);
  }
}

template <int Axes = 1>
void evaluate_gaussian(const GaussianShape& shape, const double* coords, double* image, double* derivatives) {
  if constexpr (Axes < kMaxAxes)
    if (shape.axes > Axes) return evaluate_gaussian<Axes + 1>(shape, coords, image, derivatives);
  if (shape.space_axes < Axes) return evaluate_gaussian_tile<Axes, true>(shape, coords, image, derivatives);
  evaluate_gaussian_tile<Axes, false>(shape, coords, image, derivatives);
}

double copy_and_square(const double* values, const double* next, Index n, double* copy, float* float_copy) {
  Doubles squares = Doubles::broadcast(0);
  Index v = 0;
  for (; v + kLanes <= n; v += kLanes) {
    const Doubles x = Doubles::load(values + v);
    TOPOBAYES_PREFETCH(next + v);
    x.store(copy + v);
    squares = multiply_add(x, x, squares);
  }
  double total = squares.sum();
  for (; v < n; ++v) total += (copy[v] = values[v]) * values[v];
  if (float_copy)
    for (v = 0; v < n; ++v) float_copy[v] = static_cast<float>(copy[v]);
  return total;
}

bool normalize_log(double* values, Index n) {
  double peak = values[0], total = 0;
  for (Index i = 0; i < n; ++i) peak = values[i] > peak ? values[i] : peak;
  Doubles sums = Doubles::broadcast(0);
  for (Index i = 0; i < n; i += kLanes) {
    double shifted[kLanes];
    for (int j = 0; j < kLanes; ++j) shifted[j] = i + j < n ? values[i + j] -= peak : 2 * kLogFloor;
    sums = sums + exp_above(Doubles::load(shifted), kLogFloor);
  }
  for (Index i = 0; i < n; ++i)
    if (values[i] != values[i]) total = values[i];  // exp_above maps NaN to 0
  const double log_total = std::log(total + sums.sum());
  for (Index i = 0; i < n; ++i) values[i] -= log_total;
  return total == 0;
}

}  // namespace

const TileKernels tile_kernels{evaluate_gaussian<>, copy_and_square, normalize_log};

}  // namespace topobayes::tlsa::TOPOBAYES_LEVEL
