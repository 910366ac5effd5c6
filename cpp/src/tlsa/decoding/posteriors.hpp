#pragma once

// Posteriors over the C covariates x of N images, for batch and streaming decoding. Nothing is allocated.
//
// log p(y | x) = weight · (x · t − ½ xᵀ P x) + constant, where t is the summary of image y.

#include <span>

#include "core/index.hpp"

namespace topobayes::tlsa {

struct SummaryLikelihood {
  Index covariate_count;
  std::span<const double> summaries;  ///< t (N, C)
  std::span<const double> precision;  ///< P (C, C)
  double weight = 1;

  Index image_count() const { return std::ssize(summaries) / covariate_count; }
};

/// Writes `covariance` (C, C) = B diag(1 + weight · d)⁻¹ Bᵀ, where the prior covariance is B Bᵀ for `modes` B
/// (C, C), and Bᵀ P B = diag(d) for `mode_gains` d (C).
void compute_posterior_covariance(std::span<const double> modes, std::span<const double> mode_gains,
                                  double weight, std::span<double> covariance);

/// Writes `means` (N, C) = m + weight · (t − P m) Σ, for `prior_mean` m (C) and the posterior `covariance` Σ
/// (C, C). `scratch` is (N, C).
void compute_posterior_means(const SummaryLikelihood& likelihood, std::span<const double> prior_mean,
                             std::span<const double> covariance, std::span<double> scratch,
                             std::span<double> means);

/// Writes `log_posteriors` (N, I) over `candidates` (I, C). `log_prior` is (I) and unnormalized, or empty.
/// Returns false, with NaN in the affected rows, if a row cannot be normalized.
[[nodiscard]] bool compute_log_posteriors(const SummaryLikelihood& likelihood,
                                          std::span<const double> candidates,
                                          std::span<const double> log_prior,
                                          std::span<double> log_posteriors);

}  // namespace topobayes::tlsa
