#pragma once

// The last stage: from a window's posterior to the estimates that the caller requested.

#include "spikes/pipeline.hpp"

namespace topobayes::spikes {

/// The caller's arrays, with one row per window. Any may be null.
struct Estimates {
  double* map = nullptr;                ///< (windows, coordinates)
  double* mean = nullptr;               ///< (windows, coordinates); the circular mean on a circular axis
  double* spread = nullptr;             ///< (windows, coordinates): the standard deviation, likewise
  double* posterior = nullptr;          ///< (windows, bins), marginalised over modes
  double* mode_probability = nullptr;   ///< (windows, modes)
  double* spike_counts = nullptr;       ///< (windows,)
  std::uint8_t* is_observed = nullptr;  ///< (windows,): 0 if no unit was being recorded
  /// (windows,): the log-likelihood of the window's spikes given the earlier ones, without the terms that
  /// depend on neither the rates nor the state.
  double* log_evidence = nullptr;

  /// The highest-density region at a level: the fewest bins that hold that much probability, with any ties.
  std::span<const double> levels;
  Index* region_bin_counts = nullptr;   ///< (windows, levels)
  double* region_thresholds = nullptr;  ///< (windows, levels): the lowest probability in the region

  const Index* true_bins = nullptr;     ///< (windows,), or −1
  double* truth_probability = nullptr;  ///< (windows,)
  double* truth_level = nullptr;        ///< (windows,): the probability of all the more probable bins

  /// False if a posterior's moments are sufficient.
  bool needs_weights() const { return posterior || !levels.empty() || true_bins; }
};

/// The posterior of position, not normalised.
struct PositionWeights {
  const double* by_slot;
  double total;
};

/// Holds scratch memory, so each thread has its own. Allocates only for `levels`.
class PosteriorSummarizer {
 public:
  /// The probability that the position noise applies. Otherwise the animal is at the represented position.
  static constexpr double kNoiseProbability = 0.3;

  /// Keeps a reference to `pipeline`.
  explicit PosteriorSummarizer(const Pipeline& pipeline);

  /// Writes MAP, mean and spread to `row` of `out`.
  void write(const Moments& moments, const Estimates& out, Index row) const;

  /// Writes every summary of (modes, slots) `weights` that sum to `total`. Returns the position's weights by
  /// slot, which is valid until they change or the next call.
  PositionWeights write(const double* weights, double total, const Estimates& out, Index row);

  /// Writes NaN as the estimates and the posterior.
  void write_missing(const Estimates& out, Index row) const;

 private:
  void write_position(const FeatureMeans& means, Index peak_slot, const Estimates& out, Index row) const;
  void write_regions(const double* weights, double total, const Estimates& out, Index row);

  const Model* model_;
  Index mode_count_;
  const TransitionModel* position_noise_;
  SlotArray marginal_, noisy_marginal_, scratch_;
  std::vector<double> candidates_;
};

}  // namespace topobayes::spikes
