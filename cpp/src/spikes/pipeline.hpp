#pragma once

// The one place where a configuration selects the observation model and the transition model.

#include "spikes/config.hpp"
#include "spikes/observation/poisson_model.hpp"
#include "spikes/transition/transition_model.hpp"

namespace topobayes::spikes {

/// The stages that decode with one configuration. The state is (mode, slot). Immutable.
class Pipeline {
 public:
  /// Keeps a reference to `model`. Throws unless `config` is valid for it.
  Pipeline(const Model& model, const PipelineConfig& config);

  const Model& model() const { return *model_; }
  Index mode_count() const { return std::ssize(map_indices_); }
  Index state_count() const { return prior_.size(); }

  /// The map of the observation model's rows that `mode` uses.
  Index get_map_index(Index mode) const { return map_indices_[mode]; }

  /// (modes, slots), summing to 1.
  const SlotArray& prior() const { return prior_; }

  /// Null without dynamics. The observation model then includes the prior, and has one map per mode.
  const TransitionModel* transition() const { return transition_.get(); }

  /// The kernel of the position noise, over slots. Null if there is none.
  const TransitionModel* position_noise() const { return position_noise_.get(); }

  /// Likelihoods this far below their maximum, in log, count as 0.
  double log_underflow_cutoff() const;

  /// Each unit's rate, averaged over the prior.
  std::vector<double> compute_mean_rates() const;

  std::unique_ptr<ObservationModel> make_observation_model() const;

 private:
  const Model* model_;
  const RateTable* table_;
  std::vector<Index> map_indices_;
  SlotArray position_prior_, prior_;
  PoissonModel::Parameters observation_parameters_;
  std::unique_ptr<const TransitionModel> transition_, position_noise_;
};

}  // namespace topobayes::spikes
