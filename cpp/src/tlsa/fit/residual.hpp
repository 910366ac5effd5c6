#pragma once

#include "tlsa/fit/subject_data.hpp"

namespace topobayes::tlsa {

/// The residual Z − Aᵀ F (R, V) of a subject's data under `sources` (K, M), where K may be 0.
class Residual {
 public:
  Residual(const SubjectData& subject, const Matrix& sources, double ridge);

  /// τ / 2, which converts an explained sum of squares to log-likelihood.
  double half_precision() const { return half_precision_; }

  /// Rows [first, first + count), with the features in tile order and zero-padded. The result views `buffer`.
  MatrixView compute_rows(Index first, Index count, Buffer& buffer) const;

 private:
  const SubjectData& subject_;
  std::shared_ptr<const Projection> projection_;
  std::vector<TileImages> images_;
  double half_precision_;
};

}  // namespace topobayes::tlsa
