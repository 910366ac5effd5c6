#pragma once

#include "core/archive.hpp"
#include "spikes/config.hpp"
#include "spikes/observation/mark_quantizer.hpp"

namespace topobayes::spikes {

/// Values that replace a decoder's own.
struct DecoderOverrides {
  std::optional<double> window;  ///< Also sets the step.
  std::optional<double> step, tempering, jump_rate;
  /// A change to switching also removes the tempering and the position noise and flattens the prior, since
  /// they describe running.
  std::optional<Dynamics> dynamics;
  std::optional<std::vector<double>> diffusion;  ///< Turns on the random walk, if there are no dynamics.
  std::optional<std::vector<double>> prior;
  std::optional<std::vector<Index>> unit_ids;    ///< Those being recorded; the others are excluded.
  std::vector<double> mode_speeds, dwell_times;  ///< As for SwitchingConfig::set_values.
};

/// A model with its configurations and unit ids: the content of a saved file.
class Decoder {
 public:
  static constexpr std::string_view kKind = "spike decoder";

  /// Throws unless the arguments are consistent.
  Decoder(std::shared_ptr<const Model> model, PipelineConfig filter_config, PipelineConfig smoother_config,
          std::vector<Index> unit_ids, std::shared_ptr<const MarkQuantizer> quantizer = nullptr);

  /// Throws FormatError if the archive's arrays are not a valid decoder.
  static Decoder from_archive(const Archive& archive);

  /// A decoder that shares this one's model.
  Decoder with_overrides(const DecoderOverrides& overrides) const;

  const Model& model() const { return *model_; }
  /// The smoother has its own tempering and diffusion.
  const PipelineConfig& get_config(bool is_causal) const {
    return is_causal ? filter_config_ : smoother_config_;
  }
  const std::vector<Index>& unit_ids() const { return unit_ids_; }

  /// Null unless the units are components of marks.
  const MarkQuantizer* quantizer() const { return quantizer_.get(); }

  /// The index of the unit with this id, or −1.
  Index find_unit(Index id) const;

 private:
  PipelineConfig apply_overrides(PipelineConfig config, const DecoderOverrides& overrides) const;

  std::shared_ptr<const Model> model_;
  PipelineConfig filter_config_, smoother_config_;
  std::vector<Index> unit_ids_;
  std::shared_ptr<const MarkQuantizer> quantizer_;
  std::vector<std::pair<Index, Index>> sorted_ids_;  ///< (id, index)
};

}  // namespace topobayes::spikes
