#pragma once

// The coordinate updates, as pure functions of a subject's data and a small state.
// docs/tlsa-mathematics.md writes out the objective that they ascend.

#include "tlsa/fit/subject_data.hpp"

namespace topobayes::tlsa {

/// The priors and bounds of one subject's sources and noise.
struct SubjectPrior {
  Matrix means;         ///< (K, M)
  Matrix precision;     ///< (M, M)
  Vector lower, upper;  ///< (M)
  bool confined;        ///< Also constrain Gaussians' centers to the imaged region.
  double noise_shape;

  /// The Gamma prior's rate. Zero selects kMinRelativeNoise · ‖Y‖².
  double noise_rate;
};

struct SubjectState {
  Matrix parameters;  ///< (K, M)
  Matrix curvature;   ///< (K, M²): each source's H_k; its precision is τ H_k + the prior's.
  double noise_precision, ridge, damping;
  double bound;                ///< This subject's terms of the objective.
  double log_likelihood_gain;  ///< The log-likelihood gained over a model with no sources.

  /// φ, by which the log-likelihood is divided, so that `noise_precision` holds τ / φ. 0 until it is
  /// measured.
  double inflation;

  double tempering() const { return std::max(inflation, 1.0); }
};

/// The state at `parameters` (K, M), clamped to the bounds, with the noise and the ridge estimated there.
SubjectState initialize_subject(const SubjectData& subject, Matrix parameters, const SubjectPrior& prior);

/// The state with the log-likelihood divided by `inflation` or, if that is 0, by its estimate from the
/// residual.
SubjectState temper_likelihood(const SubjectData& subject, SubjectState state, const SubjectPrior& prior,
                               double inflation);

/// Updates the weights, sources and noise. The bound under `prior` does not fall.
SubjectState update_subject(const SubjectData& subject, const SubjectState& state, const SubjectPrior& prior);

/// The published update: least squares, then a full step for every source from one residual.
SubjectState update_subject_original(const SubjectData& subject, const SubjectState& state,
                                     const SubjectPrior& prior);

struct SourceCovariance {
  Matrix covariance;  ///< (K, M²): the diagonal blocks of the joint posterior covariance.
  double inflation;   ///< φ, as in compute_noise_inflation.
};

SourceCovariance compute_joint_covariance(const SubjectData& subject, const SubjectState& state,
                                          const SubjectPrior& prior);

/// (K, M²): each source's covariance given the others, (τ H_k + Λ)⁻¹.
Matrix compute_conditional_covariance(const SubjectState& state, const SubjectPrior& prior);

/// The log-likelihood lost by removing each source alone (K), τ ‖a_k‖² / 2 (G⁻¹)_kk, or, if `removal_order`
/// is not empty, by removing those sources in sequence (one value each).
Vector compute_removal_loss(const SubjectData& subject, const SubjectState& state,
                            const std::vector<Index>& removal_order);

/// Row k of `blocks` (K, M²), as an (M, M) matrix.
inline auto view_block(const Matrix& blocks, Index k, Index M) { return Matrix::Map(&blocks(k, 0), M, M); }
inline auto view_block(Matrix& blocks, Index k, Index M) { return Matrix::Map(&blocks(k, 0), M, M); }

}  // namespace topobayes::tlsa
