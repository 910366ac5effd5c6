// Reading a saved decoder. docs/formats.md lists the arrays.

#include <algorithm>

#include "spikes/decoder.hpp"
#include "spikes/state_space/grid.hpp"
#include "spikes/state_space/track_bins.hpp"

namespace topobayes::spikes {
namespace {

template <class T = double>
std::vector<T> read_vector(const Archive& archive, const std::string& name) {
  const auto values = archive.values<T>(name);
  return {values.begin(), values.end()};
}

/// An array that a decoder need not have, and that version 1 never has.
template <class T = double>
std::vector<T> read_optional(const Archive& archive, const std::string& name) {
  return archive.arrays.contains(name) ? read_vector<T>(archive, name) : std::vector<T>();
}

std::shared_ptr<const StateSpace> read_state_space(const Archive& archive) {
  if (archive.arrays.contains("track_nodes")) {
    const auto& node_shape = archive.at("track_nodes").shape;
    require(node_shape.size() == 2, "track_nodes is not a matrix");
    return std::make_shared<TrackBins>(TrackGraph(archive.values<double>("track_nodes"), node_shape[1],
                                                  archive.values<Index>("track_edges")),
                                       archive.values<Index>("track_bin_counts"));
  }
  const auto& shape = archive.at("rates").shape;
  const Index axis_count = std::ssize(shape) - 1;
  require(axis_count > 0, "rates has no grid axis");
  const auto periods = archive.values<double>("period", axis_count);
  const auto is_categorical = archive.values<std::uint8_t>("categorical", axis_count);
  auto centers = archive.values<double>("centers");
  std::vector<Axis> axes;
  for (Index a = 0; a < axis_count; ++a) {
    require(shape[a + 1] <= std::ssize(centers), "there are too few centers");
    axes.push_back({{centers.begin(), centers.begin() + shape[a + 1]}, periods[a], is_categorical[a] != 0});
    centers = centers.subspan(shape[a + 1]);
  }
  return std::make_shared<Grid>(std::move(axes));
}

/// `prefix` selects the filter's or the smoother's own arrays.
PipelineConfig read_config(const Archive& archive, const Model& model, const std::string& prefix) {
  PipelineConfig config{
      .window = archive.scalar<double>("window"),
      .step = archive.scalar<double>("step"),
      .tempering = std::vector(model.unit_count(), archive.scalar<double>(prefix + "tempering")),
      .prior = read_vector(archive, "prior"),
      .diffusion = read_vector(archive, prefix + "diffusion"),
      .jump_rate = archive.scalar<double>("jump_rate"),
      .position_noise = read_optional(archive, prefix + "position_noise")};
  if (!archive.arrays.contains("dynamics")) {  // version 1
    config.dynamics = config.diffusion.empty() ? Dynamics::none : Dynamics::random_walk;
    return config;
  }
  config.dynamics = static_cast<Dynamics>(std::clamp<Index>(archive.scalar<Index>("dynamics"), -1, 100));
  config.marginalizes_modes = archive.scalar<std::uint8_t>("marginalizes_modes");
  config.switching.nonspatial_rates = read_optional(archive, "nonspatial_rates");
  return config;
}

std::shared_ptr<const MarkQuantizer> read_quantizer(const Archive& archive) {
  if (!archive.arrays.contains("mark_group_ids")) return nullptr;
  return std::make_shared<MarkQuantizer>(
      archive.values<Index>("mark_group_ids"), archive.values<Index>("mark_offsets"),
      archive.values<double>("mark_scales"), archive.values<double>("mark_centroids"),
      archive.values<double>("mark_thresholds"));
}

MovementModes read_modes(const Archive& archive) {
  return {read_optional(archive, "mode_probabilities"), read_optional(archive, "mode_velocities"),
          read_optional(archive, "mode_diffusion_scales"), read_optional(archive, "mode_switch_rates"),
          read_optional<Index>(archive, "reverse_modes")};
}

}  // namespace

Decoder Decoder::from_archive(const Archive& archive) try {
  const auto model = std::make_shared<Model>(read_state_space(archive), archive.values<double>("rates"),
                                             read_modes(archive), read_optional(archive, "mode_rates"));
  return {model, read_config(archive, *model, ""), read_config(archive, *model, "smoother_"),
          read_vector<Index>(archive, "unit_ids"), read_quantizer(archive)};
} catch (const FormatError&) {
  throw;
} catch (const std::invalid_argument& error) {
  fail<FormatError>("the saved ", kKind, " is damaged: ", error.what());
}

}  // namespace topobayes::spikes
