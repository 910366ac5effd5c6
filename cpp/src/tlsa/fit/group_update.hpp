#pragma once

// Updates of the group's sources ω0 and the coupling Λ, from the subjects' states.

#include "tlsa/fit/subject_update.hpp"

namespace topobayes::tlsa {

struct GroupPrior {
  Vector mean;          ///< ω̄ (M)
  Matrix precision;     ///< Λ0 (M, M)
  Vector lower, upper;  ///< (M)
  double coupling_shape;
  Vector coupling_rate;  ///< (M)
};

struct GroupState {
  Matrix parameters;  ///< ω0 (K, M)
  Vector coupling;    ///< The diagonal of Λ (M).
  double bound;       ///< The group's terms of the objective.
};

/// Updates ω0 and then, if `learn_coupling`, Λ, given subjects that were last updated under `group`.
///
/// One round is the coordinate update, which cannot lower the objective. More `rounds` extrapolate with a
/// quadratic model of each subject's likelihood, which saves passes over the data but may overshoot.
GroupState update_group(const std::vector<SubjectState>& subjects, const GroupState& group,
                        const GroupPrior& prior, int rounds, bool learn_coupling);

/// A permutation (K) of a subject's `parameters` (K, M), by pairwise swaps that reduce Σ_k ‖ω_k − ω0_k‖²_Λ.
std::vector<Index> match_source_order(const Matrix& parameters, const GroupState& group);

/// The published update, which omits bounds and posterior variances.
GroupState update_group_original(const std::vector<SubjectState>& subjects, const GroupState& group,
                                 const GroupPrior& prior);

}  // namespace topobayes::tlsa
