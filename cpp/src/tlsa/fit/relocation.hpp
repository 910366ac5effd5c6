#pragma once

// Relocation: promising sources are added to the K current ones, and equally many are then removed.
//
// The callbacks make a pass over all subjects, which may be in other processes, and return sums over them.

#include <functional>

#include "tlsa/fit/candidates.hpp"

namespace topobayes::tlsa {

/// Returns up to `limit` split candidates and their log-likelihood gains. `sources` (K, M) and `moments` (K,
/// 3 M², from compute_split_moments) are means over `subject_count` subjects.
///
/// A source's candidate is displaced along the v that maximizes vᵀAv / vᵀBv. Among many overlapping sources
/// the neighbors span most of a missing one, so its lattice score is too small to detect.
ScoredSources propose_splits(const Matrix& sources, const Matrix& moments, Index subject_count, Index limit);

/// Returns up to `limit` sources (n, M) to add, from the lattice `candidates` and from `find_splits`.
/// `removal_losses` (K) is compute_removal_loss.
Matrix select_additions(const ScoredSources& candidates, Vector removal_losses, Index limit,
                        const std::function<ScoredSources()>& find_splits);

/// Returns the indices of the `count` sources whose joint removal loses least. Of two duplicates either is
/// redundant, but not both, so the cheapest are ranked again by their losses in sequence. `compute_losses`
/// takes a removal order, as compute_removal_loss does.
std::vector<Index> select_removals(Index count,
                                   const std::function<Vector(const std::vector<Index>&)>& compute_losses);

}  // namespace topobayes::tlsa
