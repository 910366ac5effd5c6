#include "spikes/stream/stream.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace topobayes::spikes {
namespace {

/// Seconds of silence that have probability e⁻⁵⁰ at a tenth of the population's mean rate, as in sleep.
double compute_max_silence(const Pipeline& pipeline, const PipelineConfig& config) {
  constexpr double kImplausibleCount = 500, kMinSeconds = 10;
  const std::vector<double> rates = pipeline.compute_mean_rates();
  double total_rate = 0;
  for (Index unit = 0; unit < std::ssize(rates); ++unit)
    total_rate += config.tempering[unit] > 0 ? rates[unit] : 0;
  return std::max(kMinSeconds, kImplausibleCount / total_rate);
}

const StreamOptions& check_options(const StreamOptions& options, const PipelineConfig& config,
                                   Index bin_count) {
  const double horizon = options.horizon.value_or(Stream::kDefaultHorizon);
  require(options.tick_rate > 0 && options.tick_rate <= 1e10, "tick_rate is ", options.tick_rate,
          "; expected ticks per second, above 0 and up to 1e10");
  require(std::min(config.window, config.step) * options.tick_rate >= 1 - 1e-9, "tick_rate is ",
          options.tick_rate, " per second, so a window or step of ", std::min(config.window, config.step),
          " s is less than one tick");
  require(horizon > 0 && horizon * options.tick_rate < 0x1p53, "horizon is ", horizon,
          "; expected seconds, above 0 and under 2^53 ticks");
  require(options.lateness >= 0 && options.lateness + std::max(config.window, config.step) < horizon,
          "lateness is ", options.lateness, "; expected seconds, at least 0 and with the window (",
          config.window, " s) under the horizon (", horizon, " s)");
  require(options.capacity > 0 && options.capacity <= Index{1} << 28, "capacity is ", options.capacity,
          "; expected 1 to 2^28 spikes");
  require(std::ssize(options.regions) % bin_count == 0, "region does not match the grid");
  for (const double fraction : options.regions) {
    require(fraction >= 0 && fraction <= 1, "region has the value ", fraction, "; expected 0 to 1");
  }
  return options;
}

}  // namespace

Stream::Stream(const Decoder& decoder, const StreamOptions& options)
    : decoder_(decoder),
      pipeline_(model(), config()),
      tick_rate_(check_options(options, config(), model().space().bin_count()).tick_rate),
      lateness_(options.lateness * tick_rate_ * (1 - 4 * DBL_EPSILON)),
      horizon_(options.horizon.value_or(kDefaultHorizon) * tick_rate_),
      max_silence_(options.horizon ? HUGE_VAL : compute_max_silence(pipeline_, config()) * tick_rate_),
      windows_{0, config().window * tick_rate_, config().step * tick_rate_},
      buffer_(model().unit_count(), options.capacity),
      observation_model_(pipeline_.make_observation_model()),
      summarizer_(pipeline_),
      likelihood_(observation_model_->row_size()),
      belief_(pipeline_.prior()) {
  const Tiling& tiling = model().tiling();
  if (pipeline_.transition()) filter_.emplace(pipeline_);
  for (Index first = 0; first < std::ssize(options.regions); first += tiling.bin_count()) {
    tiling.pack(&options.regions[first], regions_.emplace_back(tiling.slot_count()).data());
  }
  // Sized, not just reserved, so that no step causes a page fault.
  gaps_.resize(kMaxGaps);
  block_.offsets.resize(2), block_.units.resize(model().unit_count()),
      block_.weights.resize(model().unit_count());
  reset(options.start_tick);
}

void Stream::reset(Index start_tick) noexcept {
  start_tick_ = start_tick;
  next_window_ = 0;
  latest_input_ = silence_start_ = 0;
  buffer_.clear();
  gaps_.clear();
  if (filter_) filter_->reset();
  belief_ = pipeline_.prior();
  belief_total_ = 1;
}

double Stream::to_elapsed(Index tick) const {
  const auto start = static_cast<std::uint64_t>(start_tick_), now = static_cast<std::uint64_t>(tick);
  return tick >= start_tick_ ? static_cast<double>(now - start) : -static_cast<double>(start - now);
}

void Stream::push(const Index* ticks, const Index* unit_ids, Index count) noexcept {
  const double open_start = windows_.get_start(next_window_);
  const double closed_end = next_window_ ? windows_.get_end(next_window_ - 1) : 0;
  for (Index i = 0; i < count; ++i) {
    const double time = to_elapsed(ticks[i]);
    if (time <= open_start + horizon_) latest_input_ = std::max(latest_input_, time);
    const Index unit = decoder_.find_unit(unit_ids[i]);
    if (unit < 0 || !observation_model_->uses_unit(unit)) {
      ++lost_spikes_.unknown;
      continue;
    }
    lost_spikes_.late += time < closed_end;
    if (time < open_start) continue;
    lost_spikes_.overflow +=
        time > open_start + horizon_ || !buffer_.push(time, static_cast<std::int32_t>(unit));
  }
}

void Stream::push_marks(const Index* ticks, const Index* group_ids, const double* marks,
                        Index count) noexcept {
  for (Index i = 0; i < count; ++i) {
    const Index component = decoder_.quantizer()->find_component(group_ids[i], marks + i * mark_count());
    push(ticks + i, &component, 1);  // a component's id is its index
  }
}

Index Stream::count_due_windows(Index now_tick) const noexcept {
  const double time = to_elapsed(now_tick);
  const double open_start = windows_.get_start(next_window_);
  if (time > open_start + horizon_) return -1;
  if (time > std::max(latest_input_, windows_.get_end(next_window_) + lateness_) + max_silence_) return -1;
  return std::max<Index>(windows_.count_ended(time - lateness_) - next_window_, 0);
}

bool Stream::mark_gap(Index start_tick, Index stop_tick) noexcept {
  const double start = to_elapsed(start_tick), stop = to_elapsed(stop_tick);
  if (start >= stop) return true;
  if (!gaps_.empty() && start <= gaps_.back().second && stop >= gaps_.back().first) {
    gaps_.back() = {std::min(start, gaps_.back().first), std::max(stop, gaps_.back().second)};
  } else {
    if (std::ssize(gaps_) == kMaxGaps) return false;
    gaps_.emplace_back(start, stop);
  }
  latest_input_ = std::max(latest_input_, stop);
  return true;
}

bool Stream::touches_gap() {
  std::erase_if(gaps_, [&](const auto& gap) { return gap.second - 1 < windows_.get_start(next_window_); });
  return std::ranges::any_of(gaps_,
                             [&](const auto& gap) { return gap.first < windows_.get_end(next_window_); });
}

bool Stream::are_valid_counts(const double* counts, Index window_count) const noexcept {
  return std::all_of(counts, counts + window_count * model().unit_count(),
                     [](double count) { return count >= 0 && count <= kMaxCount; });
}

void Stream::close_window(const StreamEstimates& out, Index row, const double* counts) noexcept {
  const bool is_in_gap = touches_gap();
  const double end = windows_.get_end(next_window_);
  buffer_.take_window(windows_.get_start(next_window_), end, windows_.get_start(next_window_ + 1), counts,
                      block_);
  observation_model_->prepare(block_, out.state.spike_counts ? out.state.spike_counts + row : nullptr);
  if (is_in_gap || !block_.units.empty()) silence_start_ = end;
  const bool is_observed = !is_in_gap && end - silence_start_ <= max_silence_;

  if (is_observed) {
    WindowLikelihood likelihood;
    observation_model_->compute_likelihood(block_.view(), pipeline_.log_underflow_cutoff(),
                                           (filter_ ? likelihood_ : belief_).data(), &likelihood);
    if (!filter_ && likelihood.row != belief_.data())
      std::copy_n(likelihood.row, belief_.size(), belief_.data());
    belief_total_ =
        filter_ ? filter_->process_window(likelihood.row, belief_.data()) : likelihood.normalizer.total;
  } else {
    belief_ = filter_ ? filter_->message() : pipeline_.prior();
    belief_total_ = posterior_kernels().sum_above(belief_.data(), belief_.size() / kTileSize, 0);
    if (filter_) filter_->predict_state(belief_.data(), belief_total_);
  }

  const PositionWeights position = summarizer_.write(belief_.data(), belief_total_, out.state, row);
  for (Index r = 0; out.regions && r < region_count(); ++r) {
    const double mass = transition_kernels().sum_product.dot(position.by_slot, regions_[r].data(),
                                                             model().tiling().tile_count());
    out.regions[row * region_count() + r] = std::min(mass / position.total, 1.0);
  }
  if (out.times)
    out.times[row] = (static_cast<double>(start_tick_) + windows_.get_center(next_window_)) / tick_rate_;
  if (out.end_ticks) {
    out.end_ticks[row] = static_cast<Index>(static_cast<std::uint64_t>(start_tick_) +
                                            static_cast<std::uint64_t>(std::ceil(end)));
  }
  if (out.active_unit_counts)
    out.active_unit_counts[row] =
        std::ranges::count_if(block_.weights, [](double weight) { return weight > 0; });
  if (out.state.is_observed) out.state.is_observed[row] = is_observed;
  ++next_window_;
}

void Stream::write_posterior(double* posterior, double* mode_probability) const noexcept {
  Estimates out;
  out.posterior = posterior, out.mode_probability = mode_probability;
  summarizer_.write(belief_.data(), belief_total_, out, 0);
}

}  // namespace topobayes::spikes
