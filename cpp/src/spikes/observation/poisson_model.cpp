#include "spikes/observation/poisson_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace topobayes::spikes {

PoissonModel::PoissonModel(const RateTable& table, Parameters parameters)
    : table_(&table),
      parameters_(std::move(parameters)),
      base_(parameters_.offsets.size()),
      base_peaks_(table.bound_tile_count() * kTileSize, -HUGE_VAL),
      log_total_rate_(parameters_.is_conditional ? base_.size() : 0),
      silent_row_(base_.size()),
      upper_bounds_(base_peaks_.size()) {
  for (const double rate : parameters_.nonspatial_rates)
    log_nonspatial_rates_.push_back(std::log(rate + kRateFloor));
  update_base();
}

Index PoissonModel::block_size() const {
  // A table that stays in the cache needs no reuse within a block, so the block's scores can stay there too.
  constexpr Index kMaxCachedRates = 1 << 20, kMaxCachedScores = 1 << 14, kMaxScores = 1 << 20;
  if (table_->unit_count() * row_size() <= kMaxCachedRates)
    return std::clamp<Index>(kMaxCachedScores / row_size(), 2, 256);
  return std::min(std::clamp<Index>(table_->unit_count() / 4, 32, 256), ceil_div(kMaxScores, row_size()));
}

void PoissonModel::update_base() {
  // Σ β_u λ_u = β (Σ λ_u + Σ (β_u / β − 1) λ_u) for the highest β, where the second sum is often empty.
  const auto& [window, tempering, offsets, is_conditional, nonspatial_rates] = parameters_;
  const double max_tempering = std::ranges::max(tempering);
  ObservationBlock corrections;
  double nonspatial_total = 0;
  is_recorded_ = false;
  for (Index unit = 0; unit < table_->unit_count(); ++unit) {
    const bool is_used = uses_unit(unit) && !std::ranges::binary_search(absent_units_, unit);
    const double weight = is_used ? tempering[unit] / max_tempering : 0;
    if (weight != 1) corrections.add(table_->get_row(unit), weight - 1);
    if (!nonspatial_rates.empty()) nonspatial_total += weight * nonspatial_rates[unit];
    is_recorded_ |= is_used;
  }
  corrections.end_window();
  std::ranges::fill(base_, nonspatial_total);
  if (is_recorded_) {
    std::copy_n(table_->total_rate(), table_->tile_count() * kTileSize, base_.begin());
    table_->add_rates(corrections.view(), base_.data());
  }
  for (Index slot = 0; slot < row_size(); ++slot) {
    const double total_rate = base_[slot];
    base_[slot] = offsets[slot] - (is_conditional ? 0 : window * max_tempering * total_rate);
    if (is_conditional)
      log_total_rate_[slot] = std::log(std::max(total_rate, 0.0) + table_->unit_count() * kRateFloor);
  }
  for (Index tile = 0; tile < table_->tile_count(); ++tile) {
    base_peaks_[tile] = std::ranges::max(std::span(base_).subspan(tile * kTileSize, kTileSize));
  }
}

void PoissonModel::set_recorded_rows(std::span<const std::int32_t> rows) {
  row_weights_.resize(rows.size(), -parameters_.window);
  const Index offsets[] = {0, std::ssize(rows)};
  base_ = parameters_.offsets;
  table_->add_rates({offsets, rows.data(), row_weights_.data(), 1}, base_.data());
}

bool PoissonModel::prepare(ObservationBlock& block, double* spike_counts) {
  if (block.absent_units != absent_units_) absent_units_ = block.absent_units, update_base();
  for (Index w = 0; w < block.window_count(); ++w) {
    double spike_count = 0;
    for (Index i = block.offsets[w]; i < block.offsets[w + 1]; ++i) {
      spike_count += uses_unit(block.units[i]) ? block.weights[i] : 0;
      block.weights[i] *= parameters_.tempering[block.units[i]];
    }
    if (spike_counts) spike_counts[w] = spike_count;
  }
  return is_recorded_;
}

void PoissonModel::compute_log_likelihood(const ObservationView& observations, double* rows, Index stride) {
  likelihood_kernels().compute_scores(table_->get_log_rates(base_.data()), observations, rows, stride);
  if (has_upper_bound()) return;
  for (Index w = 0; w < observations.window_count; ++w, rows += stride) {
    double total_weight = 0, nonspatial_score = 0;
    for (Index i = observations.offsets[w]; i < observations.offsets[w + 1]; ++i) {
      total_weight += observations.weights[i];
      if (log_nonspatial_rates_.empty()) continue;
      nonspatial_score += observations.weights[i] * log_nonspatial_rates_[observations.units[i]];
    }
    for (Index slot = table_->tile_count() * kTileSize; slot < row_size(); ++slot)
      rows[slot] = base_[slot] + nonspatial_score;
    if (parameters_.is_conditional) {
      posterior_kernels().add_scaled(log_total_rate_.data(), -total_weight, row_size() / kTileSize, rows);
    }
  }
}

void PoissonModel::compute_likelihood(const ObservationView& observations, double cutoff, double* storage,
                                      WindowLikelihood* likelihoods) {
  const Index size = row_size();
  const auto is_shared = [&](Index w) {
    return observations.offsets[w] == observations.offsets[w + 1] && absent_units_.empty();
  };
  for (Index w = 0; w < observations.window_count;) {
    if (is_shared(w)) {
      if (silent_cutoff_ != cutoff) {
        std::ranges::copy(base_, silent_row_.begin());
        silent_normalizer_ = posterior_kernels().exponentiate(silent_row_.data(), size / kTileSize, cutoff);
        silent_cutoff_ = cutoff;
      }
      likelihoods[w++] = {silent_row_.data(), silent_normalizer_};
      continue;
    }
    Index end = w + 1;
    while (end < observations.window_count && !is_shared(end)) ++end;
    compute_log_likelihood({observations.offsets + w, observations.units, observations.weights, end - w},
                           storage + w * size, size);
    for (; w < end; ++w)
      likelihoods[w] = {storage + w * size,
                        posterior_kernels().exponentiate(storage + w * size, size / kTileSize, cutoff)};
  }
}

std::span<const Moments> PoissonModel::compute_moments(const ObservationView& observations,
                                                       const FeatureView& features) {
  const Index window_count = observations.window_count, feature_count = 2 * features.pair_count;
  live_tiles_.resize(window_count * table_->bound_tile_count());
  moments_.resize(window_count);
  feature_sums_.resize(window_count * feature_count);
  for (Index w = 0; w < window_count; ++w) moments_[w].sums = &feature_sums_[w * feature_count];
  likelihood_kernels().compute_moments(table_->get_log_rates(base_.data()),
                                       table_->get_bounds(base_peaks_.data()), features, observations,
                                       live_tiles_.data(), upper_bounds_.data(), moments_.data());
  return moments_;
}

}  // namespace topobayes::spikes
