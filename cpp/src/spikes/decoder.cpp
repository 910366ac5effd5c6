#include "spikes/decoder.hpp"

#include <algorithm>

namespace topobayes::spikes {

Decoder::Decoder(std::shared_ptr<const Model> model, PipelineConfig filter_config,
                 PipelineConfig smoother_config, std::vector<Index> unit_ids,
                 std::shared_ptr<const MarkQuantizer> quantizer)
    : model_(std::move(model)),
      filter_config_(std::move(filter_config)),
      smoother_config_(std::move(smoother_config)),
      unit_ids_(std::move(unit_ids)),
      quantizer_(std::move(quantizer)) {
  require(!quantizer_ || quantizer_->component_count() == model_->unit_count(),
          "the marks' components do not match the rates");
  for (const PipelineConfig* config : {&filter_config_, &smoother_config_}) {
    config->check(*model_);
    config->pack_prior(model_->tiling());
  }
  require(std::ssize(unit_ids_) == model_->unit_count(), "there are ", unit_ids_.size(), " unit ids for ",
          model_->unit_count(), " units");
  for (Index unit = 0; unit < model_->unit_count(); ++unit) sorted_ids_.emplace_back(unit_ids_[unit], unit);
  std::ranges::sort(sorted_ids_);
  const auto repeat = std::ranges::adjacent_find(sorted_ids_, {}, &std::pair<Index, Index>::first);
  if (repeat != sorted_ids_.end()) fail("the unit id ", repeat->first, " is repeated");
}

Index Decoder::find_unit(Index id) const {
  const auto entry = std::ranges::lower_bound(sorted_ids_, id, {}, &std::pair<Index, Index>::first);
  return entry != sorted_ids_.end() && entry->first == id ? entry->second : -1;
}

Decoder Decoder::with_overrides(const DecoderOverrides& overrides) const {
  return {model_, apply_overrides(filter_config_, overrides), apply_overrides(smoother_config_, overrides),
          unit_ids_, quantizer_};
}

PipelineConfig Decoder::apply_overrides(PipelineConfig config, const DecoderOverrides& overrides) const {
  std::optional<double> tempering = overrides.tempering;
  if (overrides.dynamics == Dynamics::switching && config.dynamics != Dynamics::switching) {
    tempering = tempering.value_or(1);
    config.position_noise.clear();
    for (double& weight : config.prior) weight = weight > 0;
  }
  if (overrides.diffusion && config.dynamics == Dynamics::none) config.dynamics = Dynamics::random_walk;
  config.dynamics = overrides.dynamics.value_or(config.dynamics);
  if (overrides.window) config.window = config.step = *overrides.window;
  config.step = overrides.step.value_or(config.step);
  config.jump_rate = overrides.jump_rate.value_or(config.jump_rate);
  config.diffusion = overrides.diffusion.value_or(config.diffusion);
  config.prior = overrides.prior.value_or(config.prior);
  config.switching.set_values(overrides.mode_speeds, overrides.dwell_times);

  for (double& exponent : config.tempering) {
    if (tempering && exponent > 0) exponent = *tempering;
  }
  if (overrides.unit_ids) {
    std::vector<double> selected(config.tempering.size());
    for (const Index id : *overrides.unit_ids) {
      if (const Index unit = find_unit(id); unit >= 0) selected[unit] = config.tempering[unit];
    }
    require(std::ranges::max(selected) > 0, "units has none of the decoder's ids");
    config.tempering = std::move(selected);
  }
  return config;
}

}  // namespace topobayes::spikes
