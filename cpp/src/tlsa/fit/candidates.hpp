#pragma once

// Initial source placement. Each subject scores the same candidates by the residual that each would explain.
// The scores are summed over subjects, and the best candidates with distinct gains are selected.

#include "tlsa/fit/subject_update.hpp"

namespace topobayes::tlsa {

struct ScoredSources {
  Matrix parameters;  ///< (n, M)
  Vector scores;      ///< (n): log-likelihood gains, descending.
};

/// Candidate Gaussians of several widths, each on a lattice about one width apart.
class CandidateLattices {
 public:
  /// Covers the box from `lower` to `upper` (D), with one lattice for each row of `widths` (scales, D).
  CandidateLattices(const Vector& lower, const Vector& upper, const Matrix& widths, Index space_axes);

  Index size() const { return lattices_.back().first + lattices_.back().size; }

  /// (size): each candidate's log-likelihood gain τ Σ_r (residual_r · f)² / 2‖f‖², given `sources` (K, M),
  /// where K may be 0. A candidate with no feature nearby scores 0.
  Vector score(const SubjectData& subject, const Matrix& sources, double ridge) const;

  /// From 1 to `limit` candidates, best first, with `scores` (size) of at least `min_score_ratio` times the
  /// best.
  ScoredSources select(const Vector& scores, Index limit, double min_score_ratio) const;

  struct Lattice {
    Vector widths, origin, steps;
    std::vector<Index> shape;
    Index first, size;
  };

 private:
  Vector get_parameters(Index candidate) const;

  std::vector<Lattice> lattices_;
  Index space_axes_;
};

/// As CandidateLattices::score, for any basis and explicit `candidates` (n, M).
Vector score_candidates(const SubjectData& subject, const Matrix& sources, double ridge,
                        const Matrix& candidates);

}  // namespace topobayes::tlsa
