#include "tlsa/decoding/posteriors.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "kernels/tlsa/matrix_products.hpp"
#include "kernels/tlsa/tiles.hpp"

namespace topobayes::tlsa {
namespace {

/// Entry `row` of P x.
double multiply_precision(const SummaryLikelihood& likelihood, Index row, std::span<const double> x) {
  return std::transform_reduce(x.begin(), x.end(), &likelihood.precision[row * x.size()], 0.0);
}

}  // namespace

void compute_posterior_covariance(std::span<const double> modes, std::span<const double> mode_gains,
                                  double weight, std::span<double> covariance) {
  const Index C = std::ssize(mode_gains);
  for (Index i = 0; i < C; ++i)
    for (Index j = 0; j <= i; ++j) {
      double total = 0;
      for (Index m = 0; m < C; ++m)
        total += modes[i * C + m] * modes[j * C + m] / (1 + weight * mode_gains[m]);
      covariance[i * C + j] = covariance[j * C + i] = total;
    }
}

void compute_posterior_means(const SummaryLikelihood& likelihood, std::span<const double> prior_mean,
                             std::span<const double> covariance, std::span<double> scratch,
                             std::span<double> means) {
  const Index N = likelihood.image_count(), C = likelihood.covariate_count;
  for (Index c = 0; c < C; ++c) {
    const double expected = multiply_precision(likelihood, c, prior_mean);
    for (Index i = c; i < N * C; i += C)
      scratch[i] = likelihood.summaries[i] - expected, means[i] = prior_mean[c];
  }
  matrix_kernels().add_dot_products(N, C, C, likelihood.weight, {scratch.data(), C}, {covariance.data(), C},
                                    {means.data(), C}, false);
}

bool compute_log_posteriors(const SummaryLikelihood& likelihood, std::span<const double> candidates,
                            std::span<const double> log_prior, std::span<double> log_posteriors) {
  const Index N = likelihood.image_count(), C = likelihood.covariate_count, I = std::ssize(candidates) / C;
  require(I > 0 && std::ssize(candidates) == I * C && std::ssize(log_posteriors) == N * I &&
              (log_prior.empty() || std::ssize(log_prior) == I),
          "candidates has ", candidates.size(), " values; expected ", C, " for each candidate in the result");
  if (N == 0) return true;
  double* const scores = log_posteriors.data();
  // The terms that do not depend on the image are computed in row 0 and copied.
  for (Index i = 0; i < I; ++i) {
    const auto x = candidates.subspan(i * C, C);
    scores[i] = log_prior.empty() ? 0 : log_prior[i];
    for (Index c = 0; c < C; ++c)
      scores[i] -= likelihood.weight * x[c] * multiply_precision(likelihood, c, x) / 2;
  }
  for (Index n = 1; n < N; ++n) std::copy_n(scores, I, scores + n * I);
  matrix_kernels().add_dot_products(N, I, C, likelihood.weight, {likelihood.summaries.data(), C},
                                    {candidates.data(), C}, {scores, I}, false);
  bool is_finite = true;
  for (Index n = 0; n < N; ++n) is_finite &= tile_kernels().normalize_log(scores + n * I, I);
  return is_finite;
}

}  // namespace topobayes::tlsa
