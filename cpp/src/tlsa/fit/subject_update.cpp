#include "tlsa/fit/subject_update.hpp"

#include <cmath>

#include "tlsa/fit/residual_moments.hpp"

namespace topobayes::tlsa {
namespace {

constexpr double kInitialDamping = 1e-2, kMinDamping = 1e-7, kMaxDamping = 1e4;
constexpr int kMaxStepAttempts = 8, kMaxActiveSetRounds = 4;
constexpr double kMinPredictedGain = 1e-7;  // nats

// The ridge penalty is lower for sources that share their weights, which biases overlapping sources toward
// each other. With many rows that bias exceeds the noise, so the ridge is scaled by kMaxRowsForFullRidge / R.
constexpr double kMaxRowsForFullRidge = 30, kMinRidgeFactor = 0.1;

constexpr double kMinNoiseInflation = 1.25;
constexpr double kMaxCenterStep = 1, kMaxLogWidthStep = 0.5;  // in widths; in log units

double compute_noise_shape(const SubjectData& subject, const SubjectPrior& prior) {
  return prior.noise_shape + subject.value_count() / 2;
}

double compute_noise_rate(const SubjectData& subject, const SubjectPrior& prior) {
  return prior.noise_rate > 0 ? prior.noise_rate : kMinRelativeNoise * subject.total_squares();
}

/// Λ (m_k − ω_k) for each source.
Matrix compute_prior_gradient(const Matrix& parameters, const SubjectPrior& prior) {
  return multiply_transposed(prior.means - parameters, prior.precision);
}

/// The terms of the bound that depend on the sources: −(τ E + Σ_k ‖ω_k − m_k‖²_Λ) / 2.
double compute_log_posterior(const Projection& projection, double tau, const SubjectPrior& prior) {
  return -(tau * projection.error + compute_prior_gradient(projection.parameters, prior)
                                        .cwiseProduct(prior.means - projection.parameters)
                                        .sum()) /
         2;
}

/// H_k = ‖a_k‖² J_k J_kᵀ (K, M²); if `profiled`, with J_k orthogonalized against the image f_k.
Matrix compute_curvature(const Projection& projection, bool profiled) {
  const Index K = projection.parameters.rows(), M = projection.parameters.cols();
  Matrix blocks(K, M * M);
  for (Index k = 0; k < K; ++k) {
    const auto self_products = view_block(projection.self_products, k, 1 + M);
    auto result = view_block(blocks, k, M);
    result = self_products.bottomRightCorner(M, M);
    if (profiled && self_products(0, 0) > 0)
      result -= self_products.col(0).tail(M).lazyProduct(self_products.row(0).tail(M)) /
                (self_products(0, 0) + projection.ridge);
    result *= projection.activity.row(k).squaredNorm();
  }
  return blocks;
}

Cholesky factor_source_precision(const SubjectState& state, const SubjectPrior& prior, Index k) {
  return Cholesky(state.noise_precision * view_block(state.curvature, k, prior.precision.rows()) +
                  prior.precision);
}

double compute_bound(const SubjectData& subject, const Projection& projection, const SubjectState& state,
                     const SubjectPrior& prior) {
  const double tau = state.noise_precision;
  double total = compute_noise_shape(subject, prior) / state.tempering() * std::log(tau) -
                 tau * compute_noise_rate(subject, prior) + compute_log_posterior(projection, tau, prior);
  for (Index k = 0; k < projection.parameters.rows(); ++k)
    total -= factor_source_precision(state, prior, k).log_determinant() / 2;
  return total;
}

/// τ = (ν + NV/2) / (1/ρ + E/2 + Σ_k tr(Σ_k H_k)/2); also updates the bound and the log-likelihood gain.
void update_noise(const SubjectData& subject, const Projection& projection, SubjectState& state,
                  const SubjectPrior& prior) {
  const double trace = compute_conditional_covariance(state, prior).cwiseProduct(state.curvature).sum();
  const double rate = compute_noise_rate(subject, prior);
  state.noise_precision =
      compute_noise_shape(subject, prior) / state.tempering() / (rate + (projection.error + trace) / 2);
  state.bound = compute_bound(subject, projection, state, prior);
  state.log_likelihood_gain = subject.value_count() / state.tempering() / 2 *
                              std::log((rate + subject.total_squares() / 2) / (rate + projection.error / 2));
}

/// Clamps `proposed` (K, M) to the bounds and, for Gaussians, to the step limits around `origin` unless it is
/// null.
Matrix clamp_parameters(const SubjectData& subject, Matrix proposed, const SubjectPrior& prior,
                        const Matrix* origin = nullptr) {
  const TiledGeometry& geometry = subject.geometry();
  const bool is_gaussian = !subject.basis().function;
  for (Index k = 0; k < proposed.rows(); ++k) {
    auto source = proposed.row(k);
    if (origin && is_gaussian) {
      const auto shape =
          make_gaussian_shape(&(*origin)(k, 0), geometry.axis_count(), geometry.space_axis_count());
      for (Index m = 0; m < proposed.cols(); ++m) {
        const double limit = m < shape.axes ? kMaxCenterStep / shape.inverse_width[m] : kMaxLogWidthStep;
        source[m] = std::clamp(source[m], (*origin)(k, m) - limit, (*origin)(k, m) + limit);
      }
    }
    if (prior.confined && is_gaussian) geometry.confine(source.data());
    source = source.cwiseMax(prior.lower).cwiseMin(prior.upper);
  }
  return proposed;
}

/// τ H + Λ over all sources, plus `damping` times the diagonal of τ `curvature` (K, M²) + Λ.
Cholesky factor_joint_precision(const Matrix& hessian, const Matrix& curvature, double tau,
                                const SubjectPrior& prior, double damping) {
  const Index M = prior.precision.rows();
  Matrix precision = allocate_matrix(hessian.rows(), hessian.cols());
  precision = tau * hessian;
  for (Index k = 0; k < curvature.rows(); ++k) {
    auto diagonal = precision.block(k * M, k * M, M, M);
    diagonal += prior.precision;
    diagonal.diagonal() += damping * (tau * view_block(curvature, k, M) + prior.precision).diagonal();
  }
  return Cholesky(std::move(precision));
}

/// The parameters (K, M) after a Gauss-Newton step from `origin`, by an active-set method: parameters that
/// reach a limit are fixed at it, and the others are solved for again.
Matrix solve_constrained_step(const SubjectData& subject, const Matrix& origin, const Cholesky& precision,
                              const Matrix& gradient, const SubjectPrior& prior) {
  const Index K = origin.rows(), M = origin.cols(), n = K * M;
  const Matrix unconstrained_step = precision.solve(Matrix::Map(gradient.data(), 1, n));
  const Matrix unconstrained = origin + Matrix::Map(unconstrained_step.data(), K, M);
  Matrix proposed = unconstrained, roots(0, n);
  std::vector<Index> active;
  std::vector<bool> is_active(n);
  for (int round = 0;; ++round) {
    const Matrix target = clamp_parameters(subject, proposed, prior, &origin);
    for (Index i = 0; i < n; ++i)
      if (!is_active[i] && target.data()[i] != proposed.data()[i]) is_active[i] = true, active.push_back(i);
    const Index count = std::ssize(active), previous_count = roots.rows();
    if (count == previous_count || round == kMaxActiveSetRounds) return target;

    // The Lagrange multipliers that hold the active parameters at their limits.
    Matrix unit_vectors = Matrix::Zero(count - previous_count, n), violations(1, count),
           constraint_gradient = Matrix::Zero(1, n);
    for (Index p = previous_count; p < count; ++p) unit_vectors(p - previous_count, active[p]) = 1;
    roots.conservativeResize(count, n);
    roots.bottomRows(count - previous_count) = precision.whiten(std::move(unit_vectors));
    for (Index p = 0; p < count; ++p)
      violations(0, p) = target.data()[active[p]] - unconstrained.data()[active[p]];
    const Matrix multipliers = Cholesky(multiply_transposed(roots, roots, true)).solve(violations);
    for (Index p = 0; p < count; ++p) constraint_gradient(0, active[p]) = multipliers(0, p);
    const Matrix correction = precision.solve(std::move(constraint_gradient));
    proposed = unconstrained + Matrix::Map(correction.data(), K, M);
    for (const Index i : active) proposed.data()[i] = target.data()[i];
  }
}

/// A Levenberg-Marquardt step of all sources, with the weights profiled out. Adapts `damping`.
std::shared_ptr<const Projection> update_sources(const SubjectData& subject,
                                                 std::shared_ptr<const Projection> current, double tau,
                                                 const SubjectPrior& prior, double& damping) {
  const Linearization linearization = subject.linearize(*current, true);
  const Matrix gradient = tau * linearization.gradient + compute_prior_gradient(current->parameters, prior);
  const Matrix curvature = compute_curvature(*current, true);
  const double current_log_posterior = compute_log_posterior(*current, tau, prior);
  for (int attempt = 0; attempt < kMaxStepAttempts; ++attempt) {
    const Matrix target = solve_constrained_step(
        subject, current->parameters,
        factor_joint_precision(linearization.hessian, curvature, tau, prior, damping), gradient, prior);
    // On a quadratic, a full Newton step gains half of gradient · step.
    const double predicted_gain = gradient.cwiseProduct(target - current->parameters).sum() / 2;
    if (std::abs(predicted_gain) < kMinPredictedGain) break;
    if (predicted_gain > 0) {
      auto updated = subject.project(target, current->ridge);
      if (const double gain = compute_log_posterior(*updated, tau, prior) - current_log_posterior; gain > 0) {
        // The Levenberg-Marquardt schedule, on the ratio of actual to predicted gain.
        const double change = gain > 0.7 * predicted_gain ? 0.25 : gain > 0.3 * predicted_gain ? 1 : 2;
        damping = std::max(change * damping, kMinDamping);
        return updated;
      }
    }
    if (damping == kMaxDamping) break;
    damping = std::clamp(6 * damping, 0.1 * kInitialDamping, kMaxDamping);
  }
  return current;
}

/// φ at the projection's sources. Values within the sampling error of white noise are set to 1.
double estimate_inflation(const SubjectData& subject, const Projection& projection,
                          const SubjectPrior& prior) {
  const double white_precision =
      compute_noise_shape(subject, prior) / (compute_noise_rate(subject, prior) + projection.error / 2);
  const double inflation = compute_noise_inflation(subject, projection, white_precision);
  return inflation < kMinNoiseInflation ? 1 : inflation;
}

}  // namespace

SubjectState initialize_subject(const SubjectData& subject, Matrix parameters, const SubjectPrior& prior) {
  parameters = clamp_parameters(subject, std::move(parameters), prior);
  const auto projection = subject.project(parameters, 0);
  SubjectState state{parameters, compute_curvature(*projection, true), 0, 0, kInitialDamping, 0, 0, 0};
  state.noise_precision =
      compute_noise_shape(subject, prior) / (compute_noise_rate(subject, prior) + projection->error / 2);
  update_noise(subject, *projection, state, prior);

  // ridge = noise variance / weight variance. The latter is estimated from the explained sum of squares,
  // which stays bounded where sources coincide and their weights diverge.
  const double energy = projection->self_products.col(0).sum();
  const double noise = 1 / state.noise_precision;
  const double explained = std::max(subject.total_squares() - projection->error, noise);
  const double ridge_factor = std::clamp(kMaxRowsForFullRidge / subject.row_count(), kMinRidgeFactor, 1.0);
  state.ridge = ridge_factor * noise * subject.row_count() * energy / explained;
  return state;
}

SubjectState temper_likelihood(const SubjectData& subject, SubjectState state, const SubjectPrior& prior,
                               double inflation) {
  const auto projection = subject.project(state.parameters, state.ridge);
  state.noise_precision *= state.tempering();
  state.inflation = inflation > 0 ? inflation : estimate_inflation(subject, *projection, prior);
  state.noise_precision /= state.inflation;
  update_noise(subject, *projection, state, prior);
  return state;
}

SubjectState update_subject(const SubjectData& subject, const SubjectState& state,
                            const SubjectPrior& prior) {
  SubjectState next = state;
  const auto current = subject.project(state.parameters, state.ridge);
  const auto updated = update_sources(subject, current, state.noise_precision, prior, next.damping);
  next.parameters = updated->parameters;

  // Relinearizing can lower the bound, so the new curvature is kept only if the whole step still ascends.
  next.curvature = compute_curvature(*updated, true);
  if (compute_bound(subject, *updated, next, prior) < compute_bound(subject, *current, state, prior))
    next.curvature = state.curvature;
  update_noise(subject, *updated, next, prior);
  return next;
}

SubjectState update_subject_original(const SubjectData& subject, const SubjectState& state,
                                     const SubjectPrior& prior) {
  const auto current = subject.project(state.parameters, 0);
  SubjectState next = state;
  next.ridge = 0;
  next.curvature = compute_curvature(*current, false);
  const Matrix gradient = state.noise_precision * subject.linearize(*current, false).gradient +
                          compute_prior_gradient(state.parameters, prior);
  for (Index k = 0; k < gradient.rows(); ++k)
    next.parameters.row(k) += factor_source_precision(next, prior, k).solve(gradient.row(k));
  next.parameters = clamp_parameters(subject, std::move(next.parameters), prior);
  update_noise(subject, *current, next, prior);
  return next;
}

SourceCovariance compute_joint_covariance(const SubjectData& subject, const SubjectState& state,
                                          const SubjectPrior& prior) {
  const Index K = state.parameters.rows(), M = state.parameters.cols();
  const auto projection = subject.project(state.parameters, state.ridge);
  const Matrix hessian = subject.linearize(*projection, true).hessian;
  const double inflation = state.inflation == 1 ? 1 : estimate_inflation(subject, *projection, prior);
  const double tau = state.noise_precision * state.tempering() / inflation;
  const Matrix root = factor_joint_precision(hessian, state.curvature, tau, prior, 0).inverse_root();
  Matrix blocks(K, M * M);
  for (Index k = 0; k < K; ++k)
    view_block(blocks, k, M) = multiply_transposed(root.middleRows(k * M, M), root.middleRows(k * M, M));
  return {std::move(blocks), inflation};
}

Matrix compute_conditional_covariance(const SubjectState& state, const SubjectPrior& prior) {
  const Index K = state.parameters.rows(), M = state.parameters.cols();
  Matrix blocks(K, M * M);
  for (Index k = 0; k < K; ++k) view_block(blocks, k, M) = factor_source_precision(state, prior, k).inverse();
  return blocks;
}

Vector compute_removal_loss(const SubjectData& subject, const SubjectState& state,
                            const std::vector<Index>& removal_order) {
  const auto projection = subject.project(state.parameters, state.ridge);
  const double half_precision = state.noise_precision * state.tempering() / 2;
  const Matrix root = projection->factor.inverse_root();
  if (removal_order.empty())
    return half_precision * projection->activity.rowwise()
                                .squaredNorm()
                                .cwiseQuotient(root.rowwise().squaredNorm())
                                .transpose();
  // Removing a set S loses tr(A_S (G⁻¹)_SS⁻¹ A_Sᵀ), which the Cholesky factor decomposes by source.
  const Matrix roots = root(removal_order, Eigen::all),
               activity = projection->activity(removal_order, Eigen::all).transpose();
  return half_precision *
         Cholesky(multiply_transposed(roots, roots, true)).whiten(activity).colwise().squaredNorm();
}

}  // namespace topobayes::tlsa
