#pragma once

// The second stage: from a block of observations to its likelihood in each state.

#include <span>

#include "kernels/spikes/posterior.hpp"
#include "spikes/observation/source.hpp"

namespace topobayes::spikes {

/// A window's likelihood, divided by its maximum.
struct WindowLikelihood {
  const double* row;
  Normalizer normalizer;
};

/// A window's row has one value per (map, slot), where a map is a set of rate maps that modes may share.
/// Holds scratch memory, so each thread has its own.
class ObservationModel {
 public:
  virtual ~ObservationModel() = default;

  virtual Index row_size() const = 0;
  /// The number of windows to evaluate at once.
  virtual Index block_size() const = 0;
  /// Whether the spikes of `unit` have any effect.
  virtual bool uses_unit(Index unit) const = 0;

  /// Prepares `block`, in place, for the methods below, and unless `spike_counts` is null writes the number
  /// of spikes that each window uses. Returns false if no unit is recorded. Allocates only if the absent
  /// units change.
  virtual bool prepare(ObservationBlock& block, double* spike_counts) = 0;

  /// Writes each window's log-likelihood, with rows `stride` apart.
  virtual void compute_log_likelihood(const ObservationView& observations, double* rows, Index stride) = 0;

  /// Writes (windows,) `likelihoods`, with 0 where the log is more than `cutoff` below its maximum. Their
  /// values are in (windows, row_size) `storage`, or in memory that lasts as long as this model.
  virtual void compute_likelihood(const ObservationView& observations, double cutoff, double* storage,
                                  WindowLikelihood* likelihoods) = 0;

  /// Whether compute_moments() is available.
  virtual bool has_upper_bound() const { return false; }
  /// The moments of each window's likelihood, which skip the tiles that an upper bound rules out. They are
  /// valid until the next call.
  virtual std::span<const Moments> compute_moments(const ObservationView&, const FeatureView&) { return {}; }
};

}  // namespace topobayes::spikes
