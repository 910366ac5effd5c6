#include "tlsa/decoding/volume_decoder.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/tlsa/matrix_products.hpp"

namespace topobayes::tlsa {

// The value of baseline_volumes_ for a fit that stores none.
constexpr double kDefaultBaselineVolumes = 20;

StreamingVolumeDecoder::StreamingVolumeDecoder(const Archive& archive, Index subject) {
  const std::string prefix = "subject" + std::to_string(subject) + "/decoder/";
  require(archive.arrays.contains(prefix + "filters"), "the fit has no decoder for subject ", subject,
          "; expected a fit with a design, and a subject counted from 0");
  const auto read_array = [&](auto& destination, const char* name, Index size) {
    const auto values =
        archive.values<typename std::decay_t<decltype(destination)>::value_type>(prefix + name, size);
    destination.assign(values.begin(), values.end());
  };
  read_array(mean_image_, "mean_image", -1);
  read_array(offset_, "offset", -1);
  const Index V = feature_count(), C = covariate_count();
  read_array(filters_, "filters", C * V);
  read_array(precision_, "precision", C * C);
  read_array(prior_mean_, "covariate_mean", C);
  read_array(modes_, "modes", C * C);
  read_array(mode_gains_, "mode_gains", C);
  read_array(c_order_voxels_, "voxels", -1);
  read_array(grid_shape_, "grid_shape", c_order_voxels_.empty() ? 0 : 3);

  double voxel_count = !c_order_voxels_.empty();
  for (const Index size : grid_shape_) voxel_count *= static_cast<double>(std::max<Index>(size, 0));
  const Index code = archive.scalar<Index>(prefix + "baseline");
  baseline_volumes_ = archive.arrays.contains(prefix + "baseline_volumes")
                          ? archive.scalar<double>(prefix + "baseline_volumes")
                          : kDefaultBaselineVolumes;
  const auto is_on_grid = [&](Index voxel) { return voxel >= 0 && static_cast<double>(voxel) < voxel_count; };
  require<FormatError>(
      V > 0 && C > 0 && voxel_count < 1e15 && code >= 0 && code <= 2 && baseline_volumes_ >= 0 &&
          (c_order_voxels_.empty() || std::ssize(c_order_voxels_) == V) &&
          std::ranges::all_of(c_order_voxels_, is_on_grid),
      "the saved TLSA fit is damaged: its decoder's arrays have inconsistent shapes or values");
  grid_size_ = static_cast<Index>(voxel_count);
  for (const Index voxel : c_order_voxels_) {
    const Index rows = grid_shape_[0], columns = grid_shape_[1], slices = grid_shape_[2];
    const Index i = voxel / slices / columns, j = voxel / slices % columns, k = voxel % slices;
    fortran_order_voxels_.push_back(i + rows * (j + columns * k));
  }

  cleaned_.resize(V);
  for (auto* statistic : {&counts_, &means_, &squares_}) statistic->resize(V);
  summary_.resize(C);
  scratch_.resize(C);
  posterior_cov_.resize(C * C);
  set_baseline(static_cast<Baseline>(code));
}

void StreamingVolumeDecoder::set_baseline(Baseline baseline) {
  baseline_ = baseline;
  reset();
}

void StreamingVolumeDecoder::reset() {
  for (auto* statistic : {&counts_, &means_, &squares_}) std::ranges::fill(*statistic, 0);
  volume_count_ = 0;
  set_weight(0);
}

void StreamingVolumeDecoder::set_weight(double weight) {
  if (std::exchange(weight_, weight) != weight)
    compute_posterior_covariance(modes_, mode_gains_, weight, posterior_cov_);
}

template <class T>
void StreamingVolumeDecoder::push(std::span<const T> volume, Order order) {
  const Index expected = order == Order::features ? feature_count() : grid_size_;
  require(expected > 0 && std::ssize(volume) == expected, "volume has ", volume.size(), " values; expected ",
          expected);
  const Index* voxels =
      order == Order::features
          ? nullptr
          : (order == Order::last_axis_fastest ? c_order_voxels_ : fortran_order_voxels_).data();
  bool has_valid_feature = false;
  for (Index v = 0; v < feature_count(); ++v) {
    double value = volume[voxels ? voxels[v] : v];
    cleaned_[v] = 0;
    if (!std::isfinite(value)) continue;
    if (baseline_ != Baseline::none) {
      // Welford's running mean and sum of squares.
      const double deviation = value - means_[v];
      means_[v] += deviation / ++counts_[v];
      value -= means_[v];
      squares_[v] += deviation * value;
      if (squares_[v] <= 0) continue;
      if (baseline_ == Baseline::standardize) value *= std::sqrt(counts_[v] / squares_[v]);
    }
    cleaned_[v] = value - mean_image_[v];
    has_valid_feature = true;
  }
  ++volume_count_;
  set_weight(!has_valid_feature            ? 0
             : baseline_ == Baseline::none ? 1
                                           : volume_count_ / (volume_count_ + baseline_volumes_));
  const Index V = feature_count();
  std::ranges::copy(offset_, summary_.begin());
  matrix_kernels().add_dot_products(covariate_count(), 1, V, 1, {filters_.data(), V}, {cleaned_.data(), V},
                                    {summary_.data(), 1}, false);
}

template void StreamingVolumeDecoder::push(std::span<const float>, Order);
template void StreamingVolumeDecoder::push(std::span<const double>, Order);

void StreamingVolumeDecoder::compute_mean(std::span<double> mean) {
  compute_posterior_means(get_likelihood(), prior_mean_, posterior_cov_, scratch_, mean);
}

}  // namespace topobayes::tlsa
