#pragma once

// Decoding one volume at a time with a saved TLSA fit. Nothing is allocated after construction.
//
// The summary of posteriors.hpp is t = filters · (z − mean_image) + offset, where z is the volume, normalized
// by its run's running statistics. Those are noisy early in a run, so the likelihood's weight is then
// below 1.

#include <span>
#include <string_view>
#include <vector>

#include "core/aligned.hpp"
#include "core/archive.hpp"
#include "tlsa/decoding/posteriors.hpp"

namespace topobayes::tlsa {

class StreamingVolumeDecoder {
 public:
  static constexpr std::string_view kArchiveKind = "TLSA fit";

  enum class Baseline { none, center, standardize };
  enum class Order { features, first_axis_fastest, last_axis_fastest };

  /// Throws unless the fit has this subject and had a design. The baseline follows the fit's cleaning.
  StreamingVolumeDecoder(const Archive& archive, Index subject);

  Index feature_count() const { return std::ssize(mean_image_); }
  Index covariate_count() const { return std::ssize(offset_); }

  /// The number of voxels in a whole volume, or 0 if the fit was to arrays.
  Index grid_size() const { return grid_size_; }
  std::span<const Index> grid_shape() const { return grid_shape_; }

  /// Also resets.
  void set_baseline(Baseline baseline);

  /// Starts a new run.
  void reset();

  /// Processes the next `volume`, (V) or (grid_size) according to `order`. T is float or double.
  /// A value that is not finite counts as missing.
  template <class T>
  void push(std::span<const T> volume, Order order);

  /// The latest volume's posterior mean (C), under a Gaussian prior fitted to the training design.
  void compute_mean(std::span<double> mean);

  /// That posterior's covariance (C, C). The view is valid for the decoder's lifetime, and updated by each
  /// push.
  std::span<const double> covariance() const { return posterior_cov_; }

  /// The latest volume's likelihood (N = 1). Its views are updated by each push.
  SummaryLikelihood get_likelihood() const { return {covariate_count(), summary_, precision_, weight_}; }

 private:
  void set_weight(double weight);

  AlignedVector<double> filters_, cleaned_;
  std::vector<double> mean_image_, offset_, precision_, prior_mean_, posterior_cov_;
  std::vector<double> modes_, mode_gains_;  // B and d: the prior covariance is B Bᵀ, and Bᵀ P B = diag(d)
  std::vector<Index> grid_shape_, c_order_voxels_, fortran_order_voxels_;  // the last two are (V)
  Index grid_size_ = 0;
  Baseline baseline_;
  double baseline_volumes_;  // c: a baseline from n volumes adds a fraction c / n of the noise variance

  std::vector<double> counts_, means_, squares_;  // (V): running statistics
  std::vector<double> summary_;                   // t (C)
  std::vector<double> scratch_;                   // (C)
  double volume_count_ = 0;
  double weight_ = -1;  // the exponent of the latest volume's likelihood
};

}  // namespace topobayes::tlsa
