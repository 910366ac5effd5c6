#include "tlsa/fit/group_update.hpp"

#include <cmath>
#include <numeric>
#include <utility>

namespace topobayes::tlsa {
namespace {

constexpr Index kSourcesPerTask = 4;

// The trust region of the quadratic models: the extrapolation in standard deviations of the coupling, and the
// factors by which the coupling may change in one update.
constexpr double kMaxExtrapolation = 1, kMaxCouplingDecrease = 4, kMaxCouplingIncrease = 100;

/// SΛ + Λ0, the precision of each of the group's sources.
Cholesky factor_group_precision(Index subjects, const Vector& coupling, const GroupPrior& prior) {
  Matrix precision = prior.precision;
  precision.diagonal() += static_cast<double>(subjects) * coupling;
  return Cholesky(std::move(precision));
}

/// ω0 = (SΛ + Λ0)⁻¹ (Λ Σ_s ω_s + Λ0 ω̄), computed as an offset from ω̄.
Matrix pool_sources(const std::vector<SubjectState>& subjects, const Vector& coupling,
                    const GroupPrior& prior) {
  Matrix total = Matrix::Zero(subjects[0].parameters.rows(), coupling.size());
  for (const auto& subject : subjects) total += subject.parameters.rowwise() - prior.mean;
  return factor_group_precision(std::ssize(subjects), coupling, prior)
             .solve(total * coupling.asDiagonal())
             .rowwise() +
         prior.mean;
}

double compute_coupling_shape(Index subjects, Index sources, const GroupPrior& prior) {
  return prior.coupling_shape + static_cast<double>(subjects * sources) / 2;
}

/// The mean of each entry of Λ, given the expected squared deviations from the group.
Vector compute_expected_coupling(Index subjects, Index sources, const Vector& deviations,
                                 const GroupPrior& prior) {
  return compute_coupling_shape(subjects, sources, prior) *
         (prior.coupling_rate + deviations / 2).cwiseInverse();
}

GroupState make_group_state(Index subjects, Matrix parameters, Vector coupling, const GroupPrior& prior) {
  const Index K = parameters.rows();
  const Matrix offsets = parameters.rowwise() - prior.mean;
  const double bound = compute_coupling_shape(subjects, K, prior) * coupling.array().log().sum() -
                       coupling.dot(prior.coupling_rate) -
                       multiply_transposed(offsets, prior.precision).cwiseProduct(offsets).sum() / 2 -
                       K * factor_group_precision(subjects, coupling, prior).log_determinant() / 2;
  return {std::move(parameters), std::move(coupling), bound};
}

/// Inverts a small positive definite matrix in place, by Gauss-Jordan sweeps.
void invert_in_place(Eigen::Map<Matrix> a) {
  for (Index p = 0; p < a.rows(); ++p) {
    const double inverse_pivot = 1 / a(p, p);
    a(p, p) = 1;
    for (Index j = 0; j < a.cols(); ++j) a(p, j) *= inverse_pivot;
    for (Index i = 0; i < a.rows(); ++i) {
      if (i == p) continue;
      const double factor = std::exchange(a(i, p), 0);
      for (Index j = 0; j < a.cols(); ++j) a(i, j) -= factor * a(p, j);
    }
  }
}

/// The quadratic model of one source in every subject: its posterior covariance Σ_s = (τ H_s + Λ)⁻¹ and its
/// offset ω_s − ω0, after the coupling changes from `previous.coupling` to `new_coupling`.
class SubjectResponseModel {
 public:
  SubjectResponseModel(Index subjects, Index M)
      : covariances_(subjects, M * M), offsets_(subjects, M), gradient_(M) {}

  void update(const std::vector<SubjectState>& subjects, Index k, const GroupState& previous,
              const Vector& new_coupling) {
    const Index M = new_coupling.size();
    for (Index s = 0; s < std::ssize(subjects); ++s) {
      auto covariance = view_block(covariances_, s, M);
      covariance = subjects[s].noise_precision * view_block(subjects[s].curvature, k, M);
      covariance.diagonal() += new_coupling;
      invert_in_place(covariance);
      offsets_.row(s) = subjects[s].parameters.row(k) - previous.parameters.row(k);
      gradient_ = offsets_.row(s).cwiseProduct(previous.coupling - new_coupling);
      offsets_.row(s) += gradient_.lazyProduct(covariance);
    }
  }

  /// The Newton step (M) of the group's `source`, with precision Λ0 + Σ_s (Λ − Λ Σ_s Λ).
  Vector compute_group_step(const Vector& source, const Vector& coupling, const GroupPrior& prior) const {
    const Index M = coupling.size();
    const Matrix covariance_sum = covariances_.colwise().sum();
    Matrix precision =
        prior.precision - coupling.asDiagonal() * view_block(covariance_sum, 0, M) * coupling.asDiagonal();
    precision.diagonal() += static_cast<double>(offsets_.rows()) * coupling;
    const Matrix gradient =
        offsets_.colwise().sum().cwiseProduct(coupling) + (prior.mean - source).lazyProduct(prior.precision);
    // With the subjects fixed, the step is their mean offset. Only the excess over that is limited.
    const Vector extrapolation = Cholesky(std::move(precision)).solve(gradient) - offsets_.colwise().mean();
    const double length = extrapolation.cwiseProduct(coupling.cwiseSqrt()).cwiseAbs().maxCoeff();
    return offsets_.colwise().mean() + extrapolation / std::max(1.0, length / kMaxExtrapolation);
  }

  /// Σ_s E (ω_s − ω0)² (M), after the group's source moves by `step`.
  Vector sum_squared_deviations(const Vector& step, const Vector& coupling, bool subjects_respond) const {
    const Index M = coupling.size();
    const Vector gradient = static_cast<double>(subjects_respond) * step.cwiseProduct(coupling);
    Vector total = Vector::Zero(M);
    for (Index s = 0; s < offsets_.rows(); ++s) {
      const auto covariance = view_block(covariances_, s, M);
      total += (offsets_.row(s) + gradient.lazyProduct(covariance) - step).cwiseAbs2() +
               covariance.diagonal().transpose();
    }
    return total;
  }

 private:
  Matrix covariances_, offsets_;
  Vector gradient_;
};

}  // namespace

GroupState update_group(const std::vector<SubjectState>& subjects, const GroupState& group,
                        const GroupPrior& prior, int rounds, bool learn_coupling) {
  const Index S = std::ssize(subjects), K = group.parameters.rows(), M = group.parameters.cols();
  const bool extrapolate = rounds > 1;
  Matrix sources = pool_sources(subjects, group.coupling, prior), deviations(K, M);
  Vector coupling = group.coupling;
  for (int round = 0; round < rounds; ++round) {
    parallel_for(ceil_div(K, kSourcesPerTask), [&](Index task, int) {
      SubjectResponseModel responses(S, M);
      for (Index k = task * kSourcesPerTask; k < std::min(K, (task + 1) * kSourcesPerTask); ++k) {
        const Vector previous = group.parameters.row(k);
        responses.update(subjects, k, group, coupling);
        if (extrapolate) sources.row(k) = previous + responses.compute_group_step(previous, coupling, prior);
        sources.row(k) = sources.row(k).cwiseMax(prior.lower).cwiseMin(prior.upper);
        deviations.row(k) =
            responses.sum_squared_deviations(sources.row(k) - previous, coupling, extrapolate);
      }
    });
    if (!learn_coupling) break;
    const Vector group_variance = factor_group_precision(S, coupling, prior).inverse().diagonal();
    coupling = compute_expected_coupling(
        S, K, deviations.colwise().sum() + static_cast<double>(S * K) * group_variance, prior);
    if (extrapolate)
      coupling = coupling.cwiseMax(group.coupling / kMaxCouplingDecrease)
                     .cwiseMin(kMaxCouplingIncrease * group.coupling);
  }
  return make_group_state(S, std::move(sources), std::move(coupling), prior);
}

std::vector<Index> match_source_order(const Matrix& parameters, const GroupState& group) {
  const Matrix scaled = parameters * group.coupling.asDiagonal();
  std::vector<Index> order(parameters.rows());
  std::iota(order.begin(), order.end(), 0);
  for (Index k = 0; k < scaled.rows(); ++k)
    for (Index l = 0; l < k; ++l)
      if ((scaled.row(order[k]) - scaled.row(order[l]))
              .dot(group.parameters.row(k) - group.parameters.row(l)) < 0)
        std::swap(order[k], order[l]);
  return order;
}

GroupState update_group_original(const std::vector<SubjectState>& subjects, const GroupState& group,
                                 const GroupPrior& prior) {
  const Index S = std::ssize(subjects), K = group.parameters.rows();
  Matrix sources = pool_sources(subjects, group.coupling, prior);
  Vector deviations = Vector::Zero(sources.cols());
  for (const auto& subject : subjects) deviations += (subject.parameters - sources).colwise().squaredNorm();
  return make_group_state(S, std::move(sources), compute_expected_coupling(S, K, deviations, prior), prior);
}

}  // namespace topobayes::tlsa
