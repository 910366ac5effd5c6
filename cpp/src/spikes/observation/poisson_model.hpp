#pragma once

// For counts n in a window of w seconds, with rates λ and tempering β:
//
//     score_b = offset_b + Σ_u β_u (n_u log(λ_ub + 2⁻⁵²) − w λ_ub)
//
// Conditioned on the window's spike count, the likelihood is multinomial, and no longer depends on the gain:
//
//     score_b = offset_b + Σ_u β_u n_u log((λ_ub + 2⁻⁵²) / Σ_v λ_vb)

#include "spikes/observation/observation_model.hpp"
#include "spikes/observation/rate_table.hpp"

namespace topobayes::spikes {

class PoissonModel final : public ObservationModel {
 public:
  struct Parameters {
    double window;
    std::vector<double> tempering;  ///< (units,); 0 excludes a unit.
    /// By slot of each map: the log prior, or 0 if a transition model applies it; −∞ in excluded bins.
    AlignedVector<double> offsets;
    bool is_conditional = false;  ///< On the window's spike count.
    /// (units,) or empty. Adds a last map, after the table's, in which each unit has this rate in every bin.
    std::vector<double> nonspatial_rates = {};
  };

  /// Keeps a reference to `table`.
  PoissonModel(const RateTable& table, Parameters parameters);

  Index row_size() const override { return std::ssize(base_); }
  Index block_size() const override;
  bool uses_unit(Index unit) const override { return parameters_.tempering[unit] > 0; }
  bool prepare(ObservationBlock& block, double* spike_counts) override;
  void compute_log_likelihood(const ObservationView& observations, double* rows, Index stride) override;
  void compute_likelihood(const ObservationView& observations, double cutoff, double* storage,
                          WindowLikelihood* likelihoods) override;
  bool has_upper_bound() const override {
    return !parameters_.is_conditional && log_nonspatial_rates_.empty();
  }
  std::span<const Moments> compute_moments(const ObservationView& observations,
                                           const FeatureView& features) override;

  /// For shuffles of a shiftable table: takes Σ_u λ_ub over these `rows`, untempered. It affects only
  /// compute_log_likelihood().
  void set_recorded_rows(std::span<const std::int32_t> rows);

 private:
  /// Recomputes the terms that depend on which units are recorded, but not on their spikes.
  void update_base();

  const RateTable* table_;
  Parameters parameters_;
  std::vector<double> log_nonspatial_rates_;
  std::vector<std::int32_t> absent_units_;
  bool is_recorded_ = true;
  AlignedVector<double> base_, base_peaks_, log_total_rate_;

  // Most short windows are silent, and while no unit is absent they share one likelihood.
  AlignedVector<double> silent_row_;
  Normalizer silent_normalizer_{};
  double silent_cutoff_ = 0;  ///< 0 until silent_row_ is computed.

  // Scratch memory.
  AlignedVector<double> upper_bounds_;
  std::vector<std::uint32_t> live_tiles_;
  std::vector<Moments> moments_;
  std::vector<double> feature_sums_, row_weights_;
};

}  // namespace topobayes::spikes
