#pragma once

// Moments of the residual along the sources' derivatives J, which reveal smooth noise or a merged source.

#include "tlsa/fit/subject_update.hpp"

namespace topobayes::tlsa {

/// φ: the residual's variance along J, divided by that of white noise with this `precision`.
double compute_noise_inflation(const SubjectData& subject, const Projection& projection, double precision);

/// (K, 3 M²): the (M, M) matrices A, B, C of each source. Adding the image vᵀJ would raise the log-likelihood
/// by vᵀAv / vᵀBv, and vᵀCv = ‖vᵀJ‖² / ‖f‖².
Matrix compute_split_moments(const SubjectData& subject, const SubjectState& state);

}  // namespace topobayes::tlsa
