#include <algorithm>
#include <numeric>

#include "c_api/spike_model.hpp"
#include "spikes/inference/decode.hpp"
#include "spikes/observation/dense_counts.hpp"
#include "spikes/state_space/grid.hpp"

using namespace topobayes;
using namespace topobayes::c_api;
using namespace topobayes::spikes;

namespace {

template <class T>
std::vector<T> make_range(Index size) {
  std::vector<T> values(size);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

std::shared_ptr<Grid> make_grid(const topobayes_model_arrays& arrays) {
  require(arrays.shape && arrays.axes > 0 && arrays.axes <= Grid::kMaxAxes, "shape is NULL, or axes (",
          arrays.axes, ") is not 1 to ", Grid::kMaxAxes);
  std::vector<Axis> axes;
  const double* centers = arrays.centers;
  for (Index a = 0, bin_count = 1; a < arrays.axes; ++a) {
    const Index size = arrays.shape[a];
    require(size > 0 && size <= Grid::kMaxBins / bin_count, "shape[", a, "] is ", size,
            "; expected at least 1, and at most ", Grid::kMaxBins, " bins in all");
    axes.push_back({to_optional(centers, size).value_or(make_range<double>(size)),
                    arrays.periods ? arrays.periods[a] : 0});
    bin_count *= size;
    if (centers) centers += size;
  }
  return std::make_shared<Grid>(std::move(axes));
}

Decoder make_decoder(const topobayes_model_arrays& arrays) {
  const auto grid = make_grid(arrays);
  require(arrays.rates && arrays.units > 0 && arrays.units < RateTable::kMaxUnits,
          "rates is NULL, or units (", arrays.units, ") is out of range");
  const PipelineConfig config{
      .window = arrays.window,
      .step = arrays.window,
      .tempering = std::vector(arrays.units, to_optional(arrays.tempering).value_or(1)),
      .prior = to_optional(arrays.prior, grid->bin_count()).value_or(std::vector<double>()),
      .dynamics = arrays.diffusion ? Dynamics::random_walk : Dynamics::none,
      .diffusion = to_optional(arrays.diffusion, arrays.axes).value_or(std::vector<double>()),
      .jump_rate = to_optional(arrays.jump_rate).value_or(kDefaultJumpRate)};
  return {std::make_shared<Model>(grid, std::span(arrays.rates, arrays.units * grid->bin_count())), config,
          config, to_optional(arrays.unit_ids, arrays.units).value_or(make_range<Index>(arrays.units))};
}

}  // namespace

topobayes_model::topobayes_model(Decoder source)
    : decoder(std::move(source)), shape(decoder.model().space().get_shape()) {
  const StateSpace& space = decoder.model().space();
  shape.resize(space.coordinate_count(), 1);
  if (const auto* grid = dynamic_cast<const Grid*>(&space)) {
    for (Index a = 0; a < grid->axis_count(); ++a)
      std::ranges::copy(grid->get_axis(a).centers, std::back_inserter(centers));
    return;
  }
  centers.resize(space.bin_count() * space.coordinate_count());
  for (Index bin = 0; bin < space.bin_count(); ++bin)
    space.write_center(bin, &centers[bin * space.coordinate_count()]);
}

topobayes_status topobayes_model_load(const char* path, topobayes_model** model, topobayes_error* error) {
  return create_handle(model, error, [&] { return Decoder::from_archive(read_file(path, Decoder::kKind)); });
}

topobayes_status topobayes_model_parse(const void* bytes, int64_t size, topobayes_model** model,
                                       topobayes_error* error) {
  return create_handle(model, error,
                       [&] { return Decoder::from_archive(read_bytes(bytes, size, Decoder::kKind)); });
}

topobayes_status topobayes_model_create(const topobayes_model_arrays* arrays, topobayes_model** model,
                                        topobayes_error* error) {
  return create_handle(model, error,
                       [&] { return require(arrays, "arrays is NULL"), make_decoder(*arrays); });
}

topobayes_status topobayes_model_with_dynamics(const topobayes_model* source,
                                               const topobayes_dynamics_options* options,
                                               topobayes_model** model, topobayes_error* error) {
  return create_handle(model, error, [&] {
    require(source && options, "source or options is NULL");
    require(options->dynamics >= TOPOBAYES_KEEP_DYNAMICS && options->dynamics <= TOPOBAYES_SWITCHING,
            "dynamics is ", options->dynamics, "; expected one of the header's constants");
    DecoderOverrides overrides;
    if (options->dynamics)
      overrides.dynamics = static_cast<Dynamics>(options->dynamics - TOPOBAYES_NO_DYNAMICS);
    overrides.window = to_optional(options->window);
    overrides.mode_speeds = to_optional(options->mode_speeds, 2).value_or(std::vector<double>());
    overrides.dwell_times =
        to_optional(options->dwell_times, SwitchingConfig::kModeCount).value_or(std::vector<double>());
    return source->decoder.with_overrides(overrides);
  });
}

int64_t topobayes_model_mode_count(const topobayes_model* model) {
  return model ? model->decoder.get_config(true).count_modes(model->decoder.model()) : 0;
}

int64_t topobayes_model_mark_count(const topobayes_model* model) {
  return model && model->decoder.quantizer() ? model->decoder.quantizer()->mark_count() : 0;
}

void topobayes_model_destroy(topobayes_model* model) { delete model; }

topobayes_status topobayes_model_describe(const topobayes_model* model, topobayes_model_info* info) {
  if (!model || !info) return TOPOBAYES_BAD_ARGUMENT;
  const Decoder& decoder = model->decoder;
  const PipelineConfig& config = decoder.get_config(true);
  *info = {.units = decoder.model().unit_count(),
           .axes = std::ssize(model->shape),
           .bins = decoder.model().space().bin_count(),
           .shape = model->shape.data(),
           .unit_ids = decoder.unit_ids().data(),
           .centers = model->centers.data(),
           .window = config.window,
           .step = config.step,
           .has_dynamics = config.dynamics != Dynamics::none};
  return TOPOBAYES_OK;
}

topobayes_status topobayes_decode(const topobayes_model* model, const double* counts, int64_t windows,
                                  int32_t causal, const topobayes_estimates* out, topobayes_error* error) {
  return topobayes_decode_with_modes(model, counts, windows, causal, out, nullptr, error);
}

topobayes_status topobayes_decode_with_modes(const topobayes_model* model, const double* counts,
                                             int64_t windows, int32_t causal, const topobayes_estimates* out,
                                             double* mode_probability, topobayes_error* error) {
  return catch_errors(error, [&] {
    require(model && (counts || !windows) && out && windows >= 0,
            "model, counts or out is NULL, or windows is negative");
    const Decoder& decoder = model->decoder;
    const Index unit_count = decoder.model().unit_count();
    const DenseCounts<double> source(counts, windows, unit_count, unit_count * sizeof(double),
                                     sizeof(double));
    Estimates estimates = to_estimates(*out);
    estimates.mode_probability = mode_probability;
    decode(Pipeline(decoder.model(), decoder.get_config(causal)), source, causal, estimates);
  });
}
