#include "tlsa/fit/relocation.hpp"

#include <Eigen/Eigenvalues>
#include <numeric>

namespace topobayes::tlsa {
namespace {

// A candidate is tried if its gain exceeds this fraction of the removal loss of equal rank. The fractions are
// below 1 because a gain omits the refitting of the neighbors.
constexpr double kMinLatticeGainRatio = 0.25, kMinSplitGainRatio = 0.5;

// Among fewer sources, a split mostly refines one source's shape, and makes both weights noisy.
constexpr Index kMinSourcesForSplit = 32;

// If the best lattice gain is below this fraction of the smallest removal loss, no source is redundant, and
// the pass for splits is skipped.
constexpr double kMinGainRatioForSplitSearch = 0.1;

constexpr double kSplitDistance = 0.5;      // ‖vᵀJ‖ / ‖f‖ of the displacement v
constexpr double kCorrelationRidge = 1e-6;  // keeps B positive definite

/// The indices of the up to `count` smallest `values`, in stable ascending order.
std::vector<Index> find_smallest(const Vector& values, Index count) {
  std::vector<Index> indices(values.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::stable_sort(indices, {}, [&](Index i) { return values[i]; });
  indices.resize(std::min<Index>(count, values.size()));
  return indices;
}

Index count_promising(const Vector& gains, const Vector& sorted_losses, double min_ratio) {
  const Index n = std::min(gains.size(), sorted_losses.size());
  return (gains.head(n).array() > min_ratio * sorted_losses.head(n).array()).count();
}

}  // namespace

ScoredSources propose_splits(const Matrix& sources, const Matrix& moments, Index subject_count, Index limit) {
  const Index K = sources.rows(), M = sources.cols();
  Matrix displaced = sources;
  Vector gains(K);
  Eigen::GeneralizedSelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  for (Index k = 0; k < K; ++k) {
    const auto moment = [&](Index index) { return Matrix::Map(&moments(k, index * M * M), M, M); };
    // B is scaled to a unit diagonal, so that the result does not depend on the parameters' units.
    const Eigen::VectorXd scale =
        moment(1).diagonal().unaryExpr([](double x) { return x > 0 ? 1 / std::sqrt(x) : 0; });
    const Eigen::MatrixXd A = scale.asDiagonal() * moment(0) * scale.asDiagonal();
    Eigen::MatrixXd B = scale.asDiagonal() * moment(1) * scale.asDiagonal();
    B.diagonal().array() += kCorrelationRidge;
    solver.compute(A, B);
    gains[k] = static_cast<double>(subject_count) * std::max(0.0, solver.eigenvalues()[M - 1]);
    const auto eigenvector = solver.eigenvectors().col(M - 1);  // its sign is arbitrary
    const Vector v = (eigenvector.sum() < 0 ? -1.0 : 1.0) * eigenvector.cwiseProduct(scale).transpose();
    displaced.row(k) += kSplitDistance / std::sqrt(v.lazyProduct(moment(2)).dot(v)) * v;
  }
  const auto best = find_smallest(-gains, std::min<Index>(limit, (gains.array() > 0).count()));
  return {displaced(best, Eigen::all), gains(best)};
}

Matrix select_additions(const ScoredSources& candidates, Vector removal_losses, Index limit,
                        const std::function<ScoredSources()>& find_splits) {
  std::sort(removal_losses.begin(), removal_losses.end());
  Index lattice_count = count_promising(candidates.scores, removal_losses, kMinLatticeGainRatio);
  if (removal_losses.size() < kMinSourcesForSplit ||
      candidates.scores[0] <= kMinGainRatioForSplitSearch * removal_losses[0])
    return candidates.parameters.topRows(lattice_count);

  // Lattice candidates are entitled to half of `limit`, and to what the splits leave of it.
  const ScoredSources splits = find_splits();
  const Index split_count = count_promising(splits.scores, removal_losses, kMinSplitGainRatio);
  lattice_count = std::min(lattice_count, std::max(limit - split_count, limit / 2));
  Matrix additions(lattice_count + split_count, candidates.parameters.cols());
  additions.topRows(lattice_count) = candidates.parameters.topRows(lattice_count);
  additions.bottomRows(split_count) = splits.parameters.topRows(split_count);
  return additions.topRows(std::min<Index>(limit, additions.rows()));
}

std::vector<Index> select_removals(Index count,
                                   const std::function<Vector(const std::vector<Index>&)>& compute_losses) {
  const auto shortlist = find_smallest(compute_losses({}), 2 * count);
  auto removals = find_smallest(compute_losses(shortlist), count);
  for (Index& index : removals) index = shortlist[index];
  return removals;
}

}  // namespace topobayes::tlsa
