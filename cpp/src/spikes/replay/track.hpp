#pragma once

#include <memory>

#include "spikes/observation/rate_table.hpp"

namespace topobayes::spikes::replay {

/// A sequence of bins with their rate maps: one path, one running direction, or an arena's bins in C order.
class Track {
 public:
  /// `rates` is (units, bins), all finite. `centers` is (bins, axes), and `periods` is (axes,), with 0 for a
  /// linear axis. Bins that are not set in `is_possible` have probability 0.
  Track(std::span<const double> rates, std::span<const double> centers, std::span<const double> periods,
        std::span<const std::uint8_t> is_possible);

  const RateTable& table() const { return *table_; }
  Index bin_count() const { return bin_count_; }
  Index tile_count() const { return ceil_div(bin_count_, kTileSize); }
  /// By slot: 0 in possible bins and −∞ in the others.
  const AlignedVector<double>& log_support() const { return log_support_; }

  /// Whether it has one axis of even bins, so that correlations and lines are defined.
  bool is_line() const { return periods_.size() == 1; }
  bool is_circular() const { return is_line() && periods_[0] > 0; }
  double bin_width() const { return bin_count_ > 1 ? centers_[1] - centers_[0] : 1; }

  /// The shortest distance between two bins.
  double compute_distance(Index a, Index b) const;

  /// Functions of position, feature_stride() apart, each stored twice in a row so that it can be shifted. On
  /// a linear track: 1, x, x². On a circular one: 1, cos, sin, cos², cos · sin.
  const double* features() const { return features_.data(); }
  Index feature_count() const { return is_circular() ? 5 : 3; }
  Index feature_stride() const { return round_up(bin_count_ + tile_count() * kTileSize, 8); }

 private:
  Index bin_count_;
  std::vector<double> centers_, periods_;
  std::shared_ptr<const RateTable> table_;
  AlignedVector<double> log_support_, features_;
};

/// How well one track accounts for an event, whatever the order of its windows.
struct TrackEvidence {
  Index windows = 0;  ///< With a spike.
  double mean_probability = 0, sum_log_probability = 0;
};

/// An event's posterior on one track, in the windows that have a spike.
struct TrackPosterior {
  const Track* track;
  const double* weights;  ///< One row per window, 0 past the last bin.
  Index stride;
  const double* scales;          ///< (windows,): the factors that normalise the rows.
  std::span<const Index> times;  ///< (windows,): each row's window, counted from the event's start.

  Index window_count() const { return std::ssize(times); }
  const double* get_row(Index w) const { return weights + w * stride; }
};

}  // namespace topobayes::spikes::replay
