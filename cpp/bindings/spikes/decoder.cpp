// Models, decoders and batch decoding.

#include "spikes/decoder.hpp"

#include "spikes.hpp"
#include "spikes/inference/decode.hpp"

namespace topobayes::bindings {
namespace {

using namespace spikes;
using namespace py::literals;
using Values = const Array<double>&;

/// New NumPy arrays for the core to fill, by name.
struct OutputArrays {
  template <class T = double>
  T* add(const char* name, const std::vector<Index>& shape) {
    Array<T> array(shape);
    dict[name] = array;
    return array.mutable_data();
  }

  py::dict dict;
};

py::dict decode_to_arrays(const Model& model, const PipelineConfig& config, const ObservationSource& source,
                          bool causal, bool silent_is_nan, bool posterior, const std::vector<double>& levels,
                          const std::optional<Array<Index>>& truth, bool evidence, bool path) {
  const Index count = source.window_count(), coordinate_count = model.space().coordinate_count();
  require(source.unit_count() == model.unit_count() && (!truth || truth->size() == count),
          "the sizes do not match");
  require(!path || config.dynamics != Dynamics::none, "a path needs dynamics");
  OutputArrays arrays;
  Estimates out;
  out.map = arrays.add("map", {count, coordinate_count});
  out.mean = arrays.add("mean", {count, coordinate_count});
  out.spread = arrays.add("spread", {count, coordinate_count});
  out.spike_counts = arrays.add("n_spikes", {count});
  out.is_observed = reinterpret_cast<std::uint8_t*>(arrays.add<bool>("observed", {count}));
  if (const Index mode_count = config.count_modes(model); mode_count > 1)
    out.mode_probability = arrays.add("mode_probability", {count, mode_count});
  if (evidence) out.log_evidence = arrays.add("log_evidence", {count});
  if (posterior) out.posterior = arrays.add("posterior", {count, model.space().bin_count()});
  out.levels = levels;
  out.region_bin_counts = arrays.add<Index>("region_bins", {count, std::ssize(levels)});
  out.region_thresholds = arrays.add("region_floor", {count, std::ssize(levels)});
  if (truth) {
    out.true_bins = truth->data();
    out.truth_probability = arrays.add("truth_probability", {count});
    out.truth_level = arrays.add("truth_level", {count});
  }
  double* centers = path ? arrays.add("path", {count, coordinate_count}) : nullptr;
  call_without_gil([&] {
    const Pipeline pipeline(model, config);
    silent_is_nan ? decode_windows(pipeline, source, SilentWindows::nan, out)
                  : decode(pipeline, source, causal, out);
    if (path) find_most_probable_path(pipeline, source, centers);
  });
  return arrays.dict;
}

void bind_model(py::module_ module) {
  py::class_<MovementModes>(module, "ModeParameters")
      .def(py::init([](Values probabilities, Values velocities, Values diffusion_scales, Values switch_rates,
                       const Array<Index>& reverse_modes) {
        return MovementModes{to_vector(probabilities), to_vector(velocities), to_vector(diffusion_scales),
                             to_vector(switch_rates), to_vector(reverse_modes)};
      }));
  py::class_<Model, std::shared_ptr<Model>>(module, "Model")
      .def(py::init([](std::shared_ptr<StateSpace> space, Values rates, const MovementModes& modes,
                       Values mode_rates) {
             return call_without_gil(
                 [&] { return std::make_shared<Model>(space, view(rates), modes, view(mode_rates)); });
           }),
           "space"_a, "rates"_a, "modes"_a = MovementModes(), "mode_rates"_a = py::tuple())
      .def("list_unmapped_units", [](const Model& model) {
        std::vector<Index> units;
        for (Index unit = 0; unit < model.unit_count(); ++unit) {
          if (!model.has_map(unit)) units.push_back(unit);
        }
        return units;
      });
}

void bind_decoder(py::module_ module) {
  module.attr("DEFAULT_JUMP_RATE") = kDefaultJumpRate;
  const py::tuple empty;
  py::class_<PipelineConfig>(module, "PipelineConfig")
      .def(py::init([](double window, double step, Values tempering, Values prior, int dynamics,
                       Values diffusion, double jump_rate, bool marginalizes_modes, bool is_conditional,
                       Values position_noise, Values nonspatial_rates) {
             PipelineConfig config{window,
                                   step,
                                   to_vector(tempering),
                                   to_vector(prior),
                                   static_cast<Dynamics>(dynamics),
                                   to_vector(diffusion),
                                   jump_rate,
                                   marginalizes_modes,
                                   is_conditional,
                                   to_vector(position_noise)};
             config.switching.nonspatial_rates = to_vector(nonspatial_rates);
             return config;
           }),
           "window"_a, "step"_a, "tempering"_a, "prior"_a, py::kw_only(), "dynamics"_a = 0,
           "diffusion"_a = empty, "jump_rate"_a = kDefaultJumpRate, "marginalizes_modes"_a = false,
           "is_conditional"_a = false, "position_noise"_a = empty, "nonspatial_rates"_a = empty)
      .def_readonly("window", &PipelineConfig::window)
      .def_readonly("step", &PipelineConfig::step)
      .def_property_readonly("dynamics",
                             [](const PipelineConfig& config) { return static_cast<int>(config.dynamics); })
      .def("count_modes", &PipelineConfig::count_modes);

  using Number = std::optional<double>;
  using Vector = std::optional<std::vector<double>>;
  const py::none none;
  py::class_<Decoder>(module, "Decoder")
      .def(py::init<std::shared_ptr<Model>, PipelineConfig, PipelineConfig, std::vector<Index>,
                    std::shared_ptr<MarkQuantizer>>())
      .def("get_config", &Decoder::get_config)
      .def(
          "with_overrides",
          [](const Decoder& decoder, Number window, Number step, Number tempering, Number jump_rate,
             std::optional<int> dynamics, Vector diffusion, Vector prior,
             std::optional<std::vector<Index>> unit_ids, Values mode_speeds, Values dwell_times) {
            const auto kind = dynamics ? std::optional(static_cast<Dynamics>(*dynamics)) : std::nullopt;
            return decoder.with_overrides({window, step, tempering, jump_rate, kind, diffusion, prior,
                                           unit_ids, to_vector(mode_speeds), to_vector(dwell_times)});
          },
          py::kw_only(), "window"_a = none, "step"_a = none, "tempering"_a = none, "jump_rate"_a = none,
          "dynamics"_a = none, "diffusion"_a = none, "prior"_a = none, "unit_ids"_a = none,
          "mode_speeds"_a = empty, "dwell_times"_a = empty);

  module.def("decode", decode_to_arrays, "model"_a, "config"_a, "source"_a, py::kw_only(), "causal"_a = false,
             "silent_is_nan"_a = false, "posterior"_a = false, "levels"_a = empty, "truth"_a = none,
             "evidence"_a = false, "path"_a = false);
}

}  // namespace

void bind_spikes(py::module_ module) {
  bind_state_spaces(module);
  bind_sources(module);
  bind_marks(module);
  bind_model(module);
  bind_decoder(module);
  bind_replay(module);
  bind_statistics(module);
  bind_stream(module);
  bind_trigger(module);
}

}  // namespace topobayes::bindings
