#include "spikes/inference/summarizer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/spikes/posterior.hpp"
#include "kernels/spikes/transition.hpp"

namespace topobayes::spikes {
namespace {

/// The lowest of the highest weights that together reach `mass`, by bisection in linear time.
double find_threshold(std::span<double> weights, double mass) {
  while (weights.size() > 1) {
    const auto half = weights.size() / 2;
    std::ranges::nth_element(weights, weights.begin() + half, std::greater());
    const double upper_mass = std::reduce(weights.begin(), weights.begin() + half);
    if (upper_mass >= mass) {
      weights = weights.first(half);
    } else {
      weights = weights.subspan(half), mass -= upper_mass;
    }
  }
  return weights[0];
}

struct MeansFromMoments final : FeatureMeans {
  explicit MeansFromMoments(const Moments& moments) : moments(moments) {}
  std::array<double, 2> compute_pair(Index pair) const override {
    return {moments.sums[2 * pair] / moments.total, moments.sums[2 * pair + 1] / moments.total};
  }
  const Moments& moments;
};

struct MeansFromWeights final : FeatureMeans {
  MeansFromWeights(const double* weights, double total, FeatureView features)
      : weights(weights), total(total), features(features) {}
  std::array<double, 2> compute_pair(Index pair) const override {
    double sums[2];
    posterior_kernels().sum_features(
        weights, {features.values + pair * features.tile_count * 2 * kTileSize, 1, features.tile_count},
        sums);
    return {sums[0] / total, sums[1] / total};
  }
  const double* weights;
  double total;
  FeatureView features;
};

}  // namespace

PosteriorSummarizer::PosteriorSummarizer(const Pipeline& pipeline)
    : model_(&pipeline.model()),
      mode_count_(pipeline.mode_count()),
      position_noise_(pipeline.position_noise()),
      marginal_(mode_count_ > 1 ? model_->tiling().slot_count() : 0),
      noisy_marginal_(position_noise_ ? model_->tiling().slot_count() : 0),
      scratch_(noisy_marginal_.size()) {}

void PosteriorSummarizer::write_position(const FeatureMeans& means, Index peak_slot, const Estimates& out,
                                         Index row) const {
  const StateSpace& space = model_->space();
  const Index peak_bin = model_->tiling().get_bin(peak_slot), first = row * space.coordinate_count();
  if (out.map) space.write_center(peak_bin, out.map + first);
  if (out.mean || out.spread) {
    space.write_mean(means, peak_bin, out.mean ? out.mean + first : nullptr,
                     out.spread ? out.spread + first : nullptr);
  }
}

void PosteriorSummarizer::write(const Moments& moments, const Estimates& out, Index row) const {
  write_position(MeansFromMoments(moments), moments.peak_slot, out, row);
  if (out.mode_probability) out.mode_probability[row] = 1;
}

PositionWeights PosteriorSummarizer::write(const double* weights, double total, const Estimates& out,
                                           Index row) {
  const PosteriorKernels& kernels = posterior_kernels();
  const Tiling& tiling = model_->tiling();
  double mode_totals[kMaxModes];
  mode_totals[0] = total;
  if (mode_count_ > 1) {
    kernels.marginalize(weights, mode_count_, tiling.tile_count(), marginal_.data(), mode_totals);
    weights = marginal_.data();
  }
  for (Index m = 0; out.mode_probability && m < mode_count_; ++m) {
    out.mode_probability[row * mode_count_ + m] = std::min(mode_totals[m] / total, 1.0);
  }
  if (position_noise_) {
    position_noise_->apply(Direction::forward, Semiring::sum_product, weights, 1 / total, noisy_marginal_,
                           scratch_);
    kernels.add_scaled(weights, (1 / kNoiseProbability - 1) / total, tiling.tile_count(),
                       noisy_marginal_.data());
    weights = noisy_marginal_.data(), total = 1 / kNoiseProbability;
  }
  if (out.map || out.mean || out.spread) {
    write_position(MeansFromWeights(weights, total, model_->features()),
                   kernels.find_peak(weights, tiling.tile_count()), out, row);
  }
  if (out.posterior) tiling.unpack(weights, 1 / total, out.posterior + row * tiling.bin_count());
  if (!out.levels.empty()) write_regions(weights, total, out, row);
  if (out.true_bins) {
    const Index bin = out.true_bins[row],
                slot = bin >= 0 && bin < tiling.bin_count() ? tiling.get_slot(bin) : -1;
    const double weight = slot < 0 ? 0 : weights[slot];
    out.truth_probability[row] = weight / total;
    out.truth_level[row] = weight > 0 ? kernels.sum_above(weights, tiling.tile_count(), weight) / total : 1;
  }
  return {weights, total};
}

void PosteriorSummarizer::write_regions(const double* weights, double total, const Estimates& out,
                                        Index row) {
  // The weights below `min_weight` together hold less than 1 − level, so no region needs them.
  const Index slot_count = model_->tiling().slot_count(), level_count = std::ssize(out.levels);
  const double min_weight = (1 - std::ranges::max(out.levels)) * total / (2 * slot_count);
  candidates_.resize(slot_count);
  Index count = 0;
  for (Index slot = 0; slot < slot_count; ++slot)
    candidates_[count] = weights[slot], count += weights[slot] > min_weight;
  const std::span candidates(candidates_.data(), count);
  for (Index i = 0; i < level_count; ++i) {
    const double threshold = find_threshold(candidates, out.levels[i] * total) * (1 / total);
    out.region_thresholds[row * level_count + i] = threshold;
    out.region_bin_counts[row * level_count + i] =
        std::ranges::count_if(candidates, [&](double weight) { return weight * (1 / total) >= threshold; });
  }
}

void PosteriorSummarizer::write_missing(const Estimates& out, Index row) const {
  const auto fill = [&](double* array, Index size) {
    if (array) std::fill_n(array + row * size, size, NAN);
  };
  for (double* estimate : {out.map, out.mean, out.spread}) fill(estimate, model_->space().coordinate_count());
  fill(out.posterior, model_->space().bin_count());
  fill(out.mode_probability, mode_count_);
}

}  // namespace topobayes::spikes
