#include "spikes/pipeline.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "spikes/transition/mode_transition.hpp"

namespace topobayes::spikes {
namespace {

/// The floor of P(mode | bin) and of each switch probability, so that every mode stays reachable.
constexpr double kMinModeProbability = 1e-9;

/// A sweep at speed v is modelled as diffusion with variance v² · τ per second, whose standard deviation
/// keeps pace with it for τ seconds: about the time in which a burst's spikes determine a position.
constexpr double kSweepCorrelationTime = 0.014;

/// The modes of one kind of dynamics.
struct ModeDynamics {
  std::vector<SpatialKernel> kernels;
  std::vector<double> switch_rates{0};  ///< (modes, modes)
  std::vector<Index> reverse_modes{0};
};

std::vector<double> scale(std::span<const double> values, double factor) {
  std::vector<double> scaled(values.begin(), values.end());
  for (double& value : scaled) value *= factor;
  return scaled;
}

SpatialKernel make_walk_kernel(const PipelineConfig& config) {
  return {scale(config.diffusion, config.step), -std::expm1(-config.jump_rate * config.step)};
}

ModeDynamics make_momentum(const Model& model, const PipelineConfig& config) {
  const MovementModes& modes = model.modes();
  const Index field_size = std::ssize(modes.velocities) / modes.mode_count();
  ModeDynamics dynamics{{}, modes.switch_rates, modes.reverse_modes};
  for (Index m = 0; m < modes.mode_count(); ++m) {
    SpatialKernel& kernel = dynamics.kernels.emplace_back(make_walk_kernel(config));
    for (Index a = 0; a < model.space().axis_count(); ++a) {
      if (!model.space().is_categorical(a)) kernel.variance[a] *= modes.diffusion_scales[m];
    }
    const auto velocity = std::span(modes.velocities).subspan(m * field_size, field_size);
    if (std::ranges::count(velocity, 0) < field_size) kernel.drift = scale(velocity, config.step);
  }
  return dynamics;
}

ModeDynamics make_switching(const Model& model, const PipelineConfig& config) {
  const StateSpace& space = model.space();
  const SwitchingConfig& switching = config.switching;
  std::vector<std::uint8_t> is_supported(space.bin_count());
  for (Index bin = 0; bin < space.bin_count(); ++bin) is_supported[bin] = model.tiling().get_slot(bin) >= 0;
  const auto make_kernel = [&](double speed, double jump_probability) {
    const double variance = speed * speed * config.step * std::max(config.step, kSweepCorrelationTime);
    SpatialKernel kernel{{}, jump_probability};
    for (Index a = 0; a < space.axis_count(); ++a)
      kernel.variance.push_back(space.is_categorical(a) ? 0 : variance);
    return kernel;
  };
  const double default_speed = space.compute_extent(is_supported) / SwitchingConfig::kDefaultCrossingTime;
  ModeDynamics dynamics{{make_kernel(switching.stationary_speed, 0),
                         make_kernel(switching.continuous_speed.value_or(default_speed), 0),
                         make_kernel(0, 1), make_kernel(0, 1)},
                        {},
                        {0, 1, 2, 3}};
  for (const double dwell_time : switching.dwell_times) {
    dynamics.switch_rates.insert(dynamics.switch_rates.end(), SwitchingConfig::kModeCount,
                                 1 / (dwell_time * (SwitchingConfig::kModeCount - 1)));
  }
  return dynamics;
}

/// The probability of each mode after `step` seconds; exact if all `rates` are equal. Their diagonal is
/// ignored.
std::vector<double> compute_switch_matrix(std::vector<double> rates, Index mode_count, double step) {
  for (Index m = 0; m < mode_count; ++m) {
    const auto row = std::span(rates).subspan(m * mode_count, mode_count);
    row[m] = 0;
    const double exit_rate = std::reduce(row.begin(), row.end()), limit = 1 - 1.0 / mode_count;
    const double exit_probability = exit_rate > 0 ? -limit * std::expm1(-exit_rate * step / limit) : 0;
    for (double& entry : row)
      entry = std::max(entry > 0 ? exit_probability * entry / exit_rate : 0, kMinModeProbability);
    row[m] = std::max(1 - exit_probability, kMinModeProbability);
  }
  return rates;
}

}  // namespace

Pipeline::Pipeline(const Model& model, const PipelineConfig& config)
    : model_(&model), table_(&model.pooled_table()), map_indices_{0} {
  config.check(model);
  const Tiling& tiling = model.tiling();
  const Index slot_count = tiling.slot_count();
  const bool is_switching = config.dynamics == Dynamics::switching,
             has_dynamics = config.dynamics != Dynamics::none;
  position_prior_ = config.pack_prior(tiling);

  PoissonModel::Parameters& parameters = observation_parameters_;
  parameters = {config.window, config.tempering, {}, config.is_conditional || is_switching};
  for (Index unit = 0; unit < model.unit_count(); ++unit) parameters.tempering[unit] *= model.has_map(unit);
  if (config.uses_movement_modes()) {
    table_ = &model.mode_table();
    for (Index m = 1; m < model.modes().mode_count(); ++m) map_indices_.push_back(m);
  } else if (is_switching) {
    map_indices_ = {0, 0, 0, 1};
    parameters.nonspatial_rates = config.switching.nonspatial_rates;
    if (parameters.nonspatial_rates.empty()) parameters.nonspatial_rates = compute_mean_rates();
  }

  prior_ = SlotArray(mode_count() * slot_count);
  parameters.offsets.assign((map_indices_.back() + 1) * slot_count, -HUGE_VAL);
  for (Index slot = 0; slot < slot_count; ++slot) {
    if (position_prior_[slot] == 0) continue;
    double shares[kMaxModes], total = 0;
    for (Index m = 0; m < mode_count(); ++m) {
      const Index index = m * tiling.bin_count() + tiling.get_bin(slot);
      total += shares[m] = config.uses_movement_modes()
                               ? std::max(model.modes().probabilities[index], kMinModeProbability)
                               : 1;
    }
    for (Index m = 0; m < mode_count(); ++m) {
      const double probability =
          std::max(position_prior_[slot] * shares[m] / total, std::numeric_limits<double>::denorm_min());
      prior_[m * slot_count + slot] = probability;
      parameters.offsets[map_indices_[m] * slot_count + slot] = has_dynamics ? 0 : std::log(probability);
    }
  }

  if (std::ranges::any_of(config.position_noise, [](double deviation) { return deviation > 0; })) {
    ModeDynamics noise{{{config.position_noise, 0}}};
    for (double& variance : noise.kernels[0].variance) variance *= variance;
    SlotArray support = position_prior_;  // a flat prior, so that the noise has no bias
    for (double& weight : std::span(support.data(), slot_count)) weight = weight > 0;
    position_noise_ = std::make_unique<ModeTransition>(model.space(), tiling, support, noise.kernels,
                                                       noise.switch_rates, noise.reverse_modes);
  }
  if (!has_dynamics) return;
  const ModeDynamics dynamics = is_switching ? make_switching(model, config)
                                : config.dynamics == Dynamics::momentum
                                    ? make_momentum(model, config)
                                    : ModeDynamics{{make_walk_kernel(config)}};
  transition_ = std::make_unique<ModeTransition>(
      model.space(), tiling, prior_, dynamics.kernels,
      compute_switch_matrix(dynamics.switch_rates, mode_count(), config.step), dynamics.reverse_modes);
}

std::vector<double> Pipeline::compute_mean_rates() const {
  const RateTable& table = model_->pooled_table();
  std::vector<double> means(table.unit_count());
  SlotArray rates(position_prior_.size());
  for (std::int32_t unit = 0; unit < table.unit_count(); ++unit) {
    const Index offsets[] = {0, 1};
    const double weight = 1;
    std::fill_n(rates.data(), rates.size(), 0);
    table.add_rates({offsets, &unit, &weight, 1}, rates.data());
    means[unit] =
        transition_kernels().sum_product.dot(rates.data(), position_prior_.data(), table.tile_count());
  }
  return means;
}

double Pipeline::log_underflow_cutoff() const {
  // e⁻⁷⁰⁸ is the least normal float64. With dynamics, products with the messages must not underflow either.
  return transition_ ? 400 : 708;
}

std::unique_ptr<ObservationModel> Pipeline::make_observation_model() const {
  return std::make_unique<PoissonModel>(*table_, observation_parameters_);
}

}  // namespace topobayes::spikes
