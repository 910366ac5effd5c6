#include "spikes/replay/scores.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/spikes/posterior.hpp"

namespace topobayes::spikes::replay {
namespace {

constexpr double kMinVariance = 1e-10;  // what rounding leaves of a variance of 0, in bins² or windows²
constexpr double kRidge = 1e-12;
constexpr Index kMaxTrackLengths = 4;    // a line is on the track for at least a quarter of the event
constexpr Index kSteepRiseDivisor = 16;  // rises above one track length are tried in steps of a sixteenth

}  // namespace

void Arrangement::reset(Index windows) {
  order.resize(windows);
  std::iota(order.begin(), order.end(), 0);
  shifts.assign(windows, 0);
}

void Correlation::load(const TrackPosterior& posterior, Shifts shifts) {
  const Track& track = *posterior.track;
  const Index features = track.feature_count();
  circular_ = track.is_circular();
  shifts_ = shifts == Shifts::any ? track.bin_count() : 1;
  times_.assign(posterior.times.begin(), posterior.times.end());
  moments_.resize(posterior.window_count() * shifts_ * features);
  double* moments = moments_.data();
  for (Index w = 0; w < posterior.window_count(); ++w) {
    for (Index shift = 0; shift < shifts_; ++shift, moments += features) {
      sequence_kernels().compute_dots(posterior.get_row(w), track.tile_count(), track.features() + shift,
                                      track.feature_stride(), features, posterior.scales[w], moments);
    }
  }
}

/// Means under the posterior, over windows and bins together.
template <int kFeatures>
struct Correlation::Sums {
  double feature[kFeatures] = {}, time_feature[3] = {}, time_squared = 0;

  double time_variance() const { return time_squared - time_feature[0] * time_feature[0]; }
  double time_covariance(int f) const { return time_feature[f] - time_feature[0] * feature[f]; }
};

template <int kFeatures>
Correlation::Sums<kFeatures> Correlation::sum(const Arrangement& arrangement) const {
  Sums<kFeatures> sums;
  for (Index w = 0; w < std::ssize(times_); ++w) {
    const double* moments = &moments_[(arrangement.order[w] * shifts_ + arrangement.shifts[w]) * kFeatures];
    for (int f = 0; f < kFeatures; ++f) sums.feature[f] += moments[f];
    for (int f = 0; f < 3; ++f) sums.time_feature[f] += times_[w] * moments[f];
    sums.time_squared += times_[w] * times_[w] * moments[0];
  }
  const double scale = 1 / sums.feature[0];
  for (double& value : sums.feature) value *= scale;
  for (double& value : sums.time_feature) value *= scale;
  sums.time_squared *= scale;
  return sums;
}

double Correlation::operator()(const Arrangement& arrangement) const {
  double explained, total;
  if (circular_) {
    const auto sums = sum<5>(arrangement);
    const auto [one, c, s, cc, cs] = sums.feature;
    // The ridge is for a posterior on just two bins, where cos and sin are collinear.
    const double var_c = cc - c * c + kRidge, var_s = one - cc - s * s + kRidge, cov = cs - c * s;
    const double tc = sums.time_covariance(1), ts = sums.time_covariance(2);
    explained = (tc * tc * var_s - 2 * tc * ts * cov + ts * ts * var_c) / (var_c * var_s - cov * cov);
    total = sums.time_variance();
  } else {
    const auto sums = sum<3>(arrangement);
    explained = sums.time_covariance(1) * sums.time_covariance(1);
    total = sums.time_variance() * (sums.feature[2] - sums.feature[1] * sums.feature[1]);
  }
  return total > kMinVariance ? std::sqrt(std::clamp(explained / total, 0.0, 1.0)) : 0;
}

double Correlation::compute_sign() const {
  Arrangement identity;
  identity.reset(std::ssize(times_));
  double progress = circular_ ? 0 : sum<3>(identity).time_covariance(1);
  for (Index w = 1; circular_ && w < std::ssize(times_); ++w) {
    const double *previous = &moments_[(w - 1) * shifts_ * 5], *next = previous + shifts_ * 5;
    progress += previous[1] * next[2] - previous[2] * next[1];
  }
  return progress < 0 ? -1 : 1;
}

void LineFit::load(const TrackPosterior& posterior, Shifts shifts) {
  const Track& track = *posterior.track;
  const Index bin_count = track.bin_count(), windows = posterior.window_count();
  posterior_ = posterior;
  recomputes_bands_ = shifts == Shifts::any;
  if (cached_track_ != &track || !std::ranges::equal(cached_times_, posterior.times)) {
    cached_track_ = &track, cached_times_.assign(posterior.times.begin(), posterior.times.end());
    list_families();
    padding_ = (track.is_circular() ? 1 : kMaxTrackLengths - 1) * bin_count;
    stride_ = 2 * padding_ + bin_count + kTileSize;
    bands_.resize(windows * stride_);
    rows_.resize(windows), cumulative_.resize(bin_count + 1);
  }
  for (Index w = 0; !recomputes_bands_ && w < windows; ++w) sum_bands(w, 0);
}

void LineFit::list_families() {
  const Index bin_count = posterior_.track->bin_count();
  const bool is_circular = posterior_.track->is_circular();
  const auto times = posterior_.times;
  const Index duration = std::max<Index>(times.back() - times.front(), 1);
  const Index max_rise = (is_circular ? 1 : kMaxTrackLengths) * (bin_count - 1);
  families_.clear(), offsets_.clear();
  // Slow lines come first, so that they win ties.
  for (Index rise = 0; rise <= max_rise; rise += rise < bin_count ? 1 : ceil_div(rise, kSteepRiseDivisor)) {
    const Index inside = ceil_div(rise, kMaxTrackLengths), outside = rise - inside;
    for (Index sign = 1; sign >= (rise ? -1 : 1); sign -= 2) {
      families_.push_back(is_circular ? LineFamily{sign * rise, 0, bin_count}
                          : sign > 0  ? LineFamily{rise, -outside, bin_count - inside}
                                      : LineFamily{-rise, inside, bin_count + outside});
      // The nearest bin to the line in each window, with halves rounded away from its start.
      for (const Index time : times) {
        const Index offset = (2 * rise * (time - times[0]) + duration) / (2 * duration);
        offsets_.push_back(static_cast<std::int32_t>(sign * offset));
      }
    }
  }
}

void LineFit::sum_bands(Index w, Index shift) {
  const Track& track = *posterior_.track;
  const Index bin_count = track.bin_count();
  const Index radius = static_cast<Index>(std::min<double>(
      band_ / track.bin_width() + 1e-9, track.is_circular() ? (bin_count - 1) / 2 : bin_count));
  const double* weights = posterior_.get_row(w);
  std::partial_sum(weights + bin_count - shift, weights + bin_count, cumulative_.begin() + 1);
  std::inclusive_scan(weights, weights + bin_count - shift, cumulative_.begin() + 1 + shift, std::plus(),
                      cumulative_[shift]);

  double* band = get_band(w);
  const double scale = posterior_.scales[w];
  for (Index bin = 0; bin < bin_count; ++bin) {
    band[bin] = scale * (cumulative_[std::min(bin + radius + 1, bin_count)] -
                         cumulative_[std::max<Index>(bin - radius, 0)]);
  }
  for (Index i = 0; track.is_circular() && i < radius; ++i) {
    band[i] += scale * (cumulative_[bin_count] - cumulative_[bin_count - radius + i]);
    band[bin_count - 1 - i] += scale * cumulative_[radius - i];
  }
  pad_band(w);
}

void LineFit::pad_band(Index w) {
  const Index bin_count = posterior_.track->bin_count();
  double* band = get_band(w);
  if (posterior_.track->is_circular()) {
    std::copy_n(band, bin_count, band - bin_count);
    std::copy_n(band, bin_count, band + bin_count);
  } else {
    std::fill_n(band - padding_, padding_, band[0]);
    std::fill_n(band + bin_count, padding_, band[bin_count - 1]);
  }
}

Line LineFit::find_best(const Arrangement& arrangement) {
  for (Index w = 0; w < posterior_.window_count(); ++w) {
    if (recomputes_bands_) sum_bands(arrangement.order[w], arrangement.shifts[w]);
    rows_[w] = get_band(arrangement.order[w]);
  }
  return sequence_kernels().find_best_line(rows_.data(), posterior_.window_count(), families_.data(),
                                           std::ssize(families_), offsets_.data());
}

Line LineFit::find_most_central(const Arrangement& identity) {
  constexpr double kTieBreak = 1e-9;
  for (Index w = 0; w < posterior_.window_count(); ++w) {
    for (Index bin = 0; bin < posterior_.track->bin_count(); ++bin)
      get_band(w)[bin] += kTieBreak * posterior_.scales[w] * posterior_.get_row(w)[bin];
    pad_band(w);
  }
  return find_best(identity);
}

void StepScore::load(const TrackPosterior& posterior, Shifts) {
  track_ = posterior.track;
  peaks_.resize(posterior.window_count());
  for (Index w = 0; w < posterior.window_count(); ++w) {
    peaks_[w] = posterior_kernels().find_peak(posterior.get_row(w), track_->tile_count());
  }
}

double StepScore::operator()(const Arrangement& arrangement) const {
  const auto peak = [&](Index w) {
    const Index bin = peaks_[arrangement.order[w]] + arrangement.shifts[w];
    return bin - (bin >= track_->bin_count()) * track_->bin_count();
  };
  double longest = 0, sum = 0;
  for (Index w = 1, previous = peak(0); w < std::ssize(peaks_); ++w) {
    const Index next = peak(w);
    const double step = track_->compute_distance(std::exchange(previous, next), next);
    longest = std::max(longest, step), sum += step;
  }
  return reduction_ == Reduction::longest ? -longest : -sum;
}

}  // namespace topobayes::spikes::replay
