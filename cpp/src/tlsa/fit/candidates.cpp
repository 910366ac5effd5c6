#include "tlsa/fit/candidates.hpp"

#include <cmath>

#include "core/error.hpp"
#include "tlsa/fit/residual.hpp"

namespace topobayes::tlsa {
namespace {

constexpr double kFilterRadius = 3.5;       // in widths
constexpr double kCoverageRadius = 0.6123;  // in lattice steps; a candidate needs a feature within it
constexpr double kRoundingOffset = 0.4321, kCenteringFraction = 0.4987;
constexpr Index kFilterRows = 5;                 // nodes filtered together
constexpr double kMinUnexplainedFraction = 0.6;  // of a candidate's amplitude, after better candidates

/// A subject's features as a dense grid of cells, with the last axis padded to a multiple of kMaxLanes.
struct CellGrid {
  explicit CellGrid(const TiledGeometry& geometry) : offsets(geometry.feature_count()) {
    for (const auto& axis : geometry.cells()) shape.push_back(std::ssize(axis.positions));
    shape.back() = round_up(shape.back(), kMaxLanes);
    for (Index d = 0; d < geometry.axis_count(); ++d) {
      size *= shape[d];
      for (Index v = 0; v < geometry.feature_count(); ++v)
        offsets[v] = offsets[v] * shape[d] + geometry.cells()[d].feature_cells[v];
    }
  }

  void fill(const double* values, AlignedVector<double>& cells) const {
    cells.assign(size, 0);
    for (Index v = 0; v < std::ssize(offsets); ++v) cells[offsets[v]] += values[v];
  }

  std::vector<Index> shape, offsets;
  Index size = 1;
};

/// Sums a CellGrid under a product of one profile per axis, centered on each node of a lattice.
class SeparableFilter {
 public:
  /// profile(x, d) is the weight at offset x along axis d, and is truncated at radius[d].
  template <class Profile>
  SeparableFilter(const TiledGeometry& geometry, const CellGrid& grid,
                  const CandidateLattices::Lattice& lattice, const Vector& radius, const Profile& profile)
      : grid_(grid), lattice_(lattice), bands_(geometry.axis_count()) {
    for (Index d = 0; d < geometry.axis_count(); ++d) {
      const auto& positions = geometry.cells()[d].positions;
      const auto node = [&](Index i) { return lattice.origin[d] + i * lattice.steps[d]; };
      const auto cell = [&](double x) { return std::ranges::lower_bound(positions, x) - positions.begin(); };
      const Index group = d + 1 < geometry.axis_count() ? kFilterRows : 2 * kMaxLanes;
      for (Index first = 0; first < lattice.shape[d]; first += group) {
        const Index nodes = std::min(group, lattice.shape[d] - first), from = cell(node(first) - radius[d]);
        const Index cells = cell(node(first + nodes - 1) + radius[d]) - from;
        Matrix weights = Matrix::Zero(cells, round_up(nodes, kMaxLanes));
        for (Index c = 0; c < cells; ++c)
          for (Index i = 0; i < nodes; ++i)
            if (const double x = positions[from + c] - node(first + i); std::abs(x) < radius[d])
              weights(c, i) = profile(x, d);
        bands_[d].push_back({first, nodes, from, std::move(weights)});
      }
    }
  }

  /// The sums (nodes of the leading axes, nodes of the last axis). The result views `scratch`.
  auto apply(const double* in, Buffer (&scratch)[2]) const {
    const auto multiply = matrix_kernels().multiply;
    const Index last = std::ssize(bands_) - 1;
    Index outer = 1, inner = grid_.size;
    for (Index d = 0; d < last; ++d) {
      const Index cells = grid_.shape[d], nodes = lattice_.shape[d];
      inner /= cells;
      double* out = scratch[d % 2].ensure_capacity(outer * nodes * inner);
      for (Index o = 0; o < outer; ++o)
        for (const Band& band : bands_[d])
          multiply(band.nodes, inner, band.weights.rows(), {band.weights.data(), 1, band.weights.cols()},
                   {in + (o * cells + band.first_cell) * inner, inner},
                   out + (o * nodes + band.first_node) * inner, inner, false);
      in = out, outer *= nodes;
    }
    const Index width = round_up(lattice_.shape[last], kMaxLanes);
    double* out = scratch[last % 2].ensure_capacity(outer * width);
    for (const Band& band : bands_[last])
      multiply(outer, band.weights.cols(), band.weights.rows(), {in + band.first_cell, inner, 1},
               {band.weights.data(), band.weights.cols()}, out + band.first_node, width, false);
    return Matrix::Map(out, outer, lattice_.shape[last], Eigen::OuterStride<>(width));
  }

 private:
  struct Band {
    Index first_node, nodes, first_cell;
    Matrix weights;  // cells × nodes, padded
  };

  const CellGrid& grid_;
  const CandidateLattices::Lattice& lattice_;
  std::vector<std::vector<Band>> bands_;
};

struct ScoringWorkspace {
  AlignedVector<double> cells;
  Buffer rows, scratch[2];
};

/// One lattice's part of a vector over all candidates, shaped like a filter's output.
auto view_lattice(Vector& values, const CandidateLattices::Lattice& lattice) {
  return Matrix::Map(&values[lattice.first], lattice.size / lattice.shape.back(), lattice.shape.back());
}

/// The cosine between two Gaussian images in unbounded space, or 0 where it is negligible.
double compute_image_cosine(const GaussianShape& a, const GaussianShape& b) {
  double distance = 0, ratio = 1;
  for (Index d = 0; d < a.axes; ++d) {
    const double product = a.inverse_width[d] * b.inverse_width[d];
    const double harmonic_ratio =
        product / (a.inverse_width[d] * a.inverse_width[d] + b.inverse_width[d] * b.inverse_width[d]);
    distance += (a.center[d] - b.center[d]) * (a.center[d] - b.center[d]) * product * harmonic_ratio;
    ratio *= 2 * harmonic_ratio;
  }
  constexpr double kMaxSquaredDistance = 12;
  return distance < kMaxSquaredDistance ? std::sqrt(ratio) * std::exp(-distance / 2) : 0;
}

}  // namespace

CandidateLattices::CandidateLattices(const Vector& lower, const Vector& upper, const Matrix& widths,
                                     Index space_axes)
    : space_axes_(space_axes) {
  require(widths.rows() > 0 && widths.cols() <= kMaxAxes && widths.minCoeff() > 0,
          "widths must be positive, with at least one row and at most ", kMaxAxes, " columns");
  for (Index scale = 0; scale < widths.rows(); ++scale) {
    Lattice lattice{widths.row(scale), lower, widths.row(scale), {}, lattices_.empty() ? 0 : size(), 1};
    for (Index d = 0; d < lower.size(); ++d) {
      // The offsets keep rounding errors from changing the node count, and grid points from lying midway
      // between nodes.
      const double extent = upper[d] - lower[d];
      const Index nodes = static_cast<Index>(extent / lattice.steps[d] + 1 + kRoundingOffset);
      lattice.origin[d] += (extent - (nodes - 1) * lattice.steps[d]) * kCenteringFraction;
      lattice.shape.push_back(nodes);
      lattice.size *= nodes;
    }
    lattices_.push_back(std::move(lattice));
  }
}

Vector CandidateLattices::score(const SubjectData& subject, const Matrix& sources, double ridge) const {
  const TiledGeometry& geometry = subject.geometry();
  const Residual residual(subject, sources, ridge);
  const CellGrid grid(geometry);
  const auto make_gaussian_filter = [&](const Lattice& lattice, double power) {
    return SeparableFilter(geometry, grid, lattice, kFilterRadius * 1.001 * lattice.widths,
                           [&](double x, Index d) {
                             return std::exp(-power / 2 * (x / lattice.widths[d]) * (x / lattice.widths[d]));
                           });
  };
  std::vector<SeparableFilter> filters;
  for (const Lattice& lattice : lattices_) filters.push_back(make_gaussian_filter(lattice, 1));

  // Task 0 finds 1 / ‖f‖² where a feature is near; the others find Σ_r (residual_r · f)².
  const Index rows_per_task = std::clamp<Index>(subject.row_count() / 3, 1, 10);
  Vector scale(size()), total = Vector::Zero(size());
  std::vector<ScoringWorkspace> workspaces(max_threads());
  reduce_in_order(
      1 + ceil_div(subject.row_count(), rows_per_task),
      [&](Index task, int thread) {
        auto& [cells, row_buffer, scratch] = workspaces[thread];
        Vector squares = Vector::Zero(size());
        if (task == 0) {
          grid.fill(Vector::Ones(geometry.feature_count()).eval().data(), cells);
          for (const Lattice& lattice : lattices_) {
            const SeparableFilter coverage_filter(geometry, grid, lattice, kCoverageRadius * lattice.steps,
                                                  [](double, Index) { return 1.0; });
            auto scales = view_lattice(scale, lattice).array();
            scales = coverage_filter.apply(cells.data(), scratch).array().min(1.0);
            scales /= make_gaussian_filter(lattice, 2).apply(cells.data(), scratch).array().max(1e-3);
          }
          return squares;
        }
        const Index first = (task - 1) * rows_per_task;
        const MatrixView rows =
            residual.compute_rows(first, std::min(rows_per_task, subject.row_count() - first), row_buffer);
        for (Index r = 0; r < rows.rows(); ++r) {
          grid.fill(rows.row(r).data(), cells);
          for (Index i = 0; i < std::ssize(filters); ++i)
            view_lattice(squares, lattices_[i]) += filters[i].apply(cells.data(), scratch).cwiseAbs2();
        }
        return squares;
      },
      [&](const Vector& squares) { total += squares; });
  return residual.half_precision() * total.cwiseProduct(scale);
}

Vector CandidateLattices::get_parameters(Index candidate) const {
  const Lattice& lattice = *--std::ranges::upper_bound(lattices_, candidate, {}, &Lattice::first);
  const Index axes = lattice.widths.size();
  Vector result(axes + 1 + (space_axes_ < axes));
  for (Index d = axes - 1, node = candidate - lattice.first; d >= 0; node /= lattice.shape[d--]) {
    result[d] = lattice.origin[d] + node % lattice.shape[d] * lattice.steps[d];
    result[axes + (d >= space_axes_)] = std::log(lattice.widths[d]);
  }
  return result;
}

ScoredSources CandidateLattices::select(const Vector& scores, Index limit, double min_score_ratio) const {
  require(scores.size() == size() && scores.allFinite(), "images are too large to score; rescale them");
  std::vector<std::pair<double, Index>> ranked;
  const double min_score = min_score_ratio * scores.maxCoeff();
  for (Index i = 0; i < size(); ++i)
    if (scores[i] >= min_score) ranked.emplace_back(-scores[i], i);
  std::ranges::make_heap(ranked, std::greater());

  const Index axes = lattices_[0].widths.size();
  ScoredSources selection{Matrix(limit, axes + 1 + (space_axes_ < axes)), Vector(limit)};
  std::vector<GaussianShape> selected;
  for (; !ranked.empty() && std::ssize(selected) < limit; ranked.pop_back()) {
    std::ranges::pop_heap(ranked, std::greater());
    const double score = -ranked.back().first;
    const Vector source = get_parameters(ranked.back().second);
    const GaussianShape shape = make_gaussian_shape(source.data(), axes, space_axes_);
    double margin = (1 - kMinUnexplainedFraction) * std::sqrt(score);
    for (Index i = 0; i < std::ssize(selected) && margin >= 0; ++i)
      if (const double cosine = compute_image_cosine(shape, selected[i]); cosine > 0)
        margin -= cosine * std::sqrt(selection.scores[i]);
    if (margin < 0) continue;
    selection.parameters.row(std::ssize(selected)) = source;
    selection.scores[std::ssize(selected)] = score;
    selected.push_back(shape);
  }
  return {selection.parameters.topRows(std::ssize(selected)), selection.scores.head(std::ssize(selected))};
}

Vector score_candidates(const SubjectData& subject, const Matrix& sources, double ridge,
                        const Matrix& candidates) {
  const Residual residual(subject, sources, ridge);
  Buffer row_buffer;
  const MatrixView rows = residual.compute_rows(0, subject.row_count(), row_buffer);
  Vector scores(candidates.rows());
  for (Index i = 0; i < candidates.rows(); ++i) {
    const auto images = subject.basis().make_images(candidates.row(i));
    Matrix image = Matrix::Zero(1, rows.cols());
    for (Index t = 0; t < subject.geometry().tile_count(); ++t)
      if (images->overlaps_tile(0, t)) images->evaluate(0, t, &image(0, t * kTileSize), nullptr);
    const double energy = image.squaredNorm();
    scores[i] =
        energy > 0 ? residual.half_precision() * multiply_transposed(rows, image).squaredNorm() / energy : 0;
  }
  return scores;
}

}  // namespace topobayes::tlsa
