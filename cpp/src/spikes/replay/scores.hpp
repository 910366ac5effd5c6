#pragma once

// How much an event's posterior resembles a trajectory. Each score is loaded with a posterior once, and then
// evaluated for many arrangements of it. Higher is more like a trajectory.

#include "kernels/spikes/sequences.hpp"
#include "spikes/replay/track.hpp"

namespace topobayes::spikes::replay {

/// The w-th window shows the posterior's row order[w], rolled right by shifts[w] bins.
struct Arrangement {
  std::vector<std::int32_t> order, shifts;

  /// Restores the identity.
  void reset(Index windows);
};

enum class Shifts { none, any };

/// The absolute correlation of time and position, weighted by the posterior. On a circular track it is the
/// multiple correlation of time with the cosine and sine of position. Needs only each row's moments.
class Correlation {
 public:
  void load(const TrackPosterior& posterior, Shifts shifts);
  double operator()(const Arrangement& arrangement) const;

  /// +1 if position rises with time in the unshuffled posterior, and otherwise −1.
  double compute_sign() const;

 private:
  template <int kFeatures>
  struct Sums;
  template <int kFeatures>
  Sums<kFeatures> sum(const Arrangement& arrangement) const;

  bool circular_ = false;
  Index shifts_ = 1;
  std::vector<double> times_, moments_;  // (windows, shifts, features)
};

/// The highest mean probability within `band` of a line at constant speed. On a linear track a line may
/// run past either end, where it counts as staying in the end bin.
class LineFit {
 public:
  explicit LineFit(double band) : band_(band) {}

  void load(const TrackPosterior& posterior, Shifts shifts);
  double operator()(const Arrangement& arrangement) {
    return find_best(arrangement).sum / posterior_.window_count();
  }

  /// The best line of the unshuffled posterior. Where several hold all of it within the band,
  /// this is the one that runs through the most probable bins. Load again before any other call.
  Line find_most_central(const Arrangement& identity);

 private:
  Line find_best(const Arrangement& arrangement);
  void list_families();
  void sum_bands(Index w, Index shift);
  double* get_band(Index w) { return &bands_[w * stride_ + padding_]; }
  /// Fills the padding of window w's band with its repeats on a circular track, and else with its ends.
  void pad_band(Index w);

  double band_;
  TrackPosterior posterior_{};
  bool recomputes_bands_ = false;
  Index padding_ = 0, stride_ = 0;
  const Track* cached_track_ = nullptr;
  std::vector<Index> cached_times_;
  std::vector<LineFamily> families_;
  std::vector<std::int32_t> offsets_;
  std::vector<const double*> rows_;
  std::vector<double> bands_, cumulative_;
};

/// Minus the longest step, or the sum of steps, between the peaks of consecutive windows.
class StepScore {
 public:
  enum class Reduction { longest, sum };
  explicit StepScore(Reduction total) : reduction_(total) {}

  void load(const TrackPosterior& posterior, Shifts shifts);
  double operator()(const Arrangement& arrangement) const;

 private:
  Reduction reduction_;
  const Track* track_ = nullptr;
  std::vector<Index> peaks_;
};

}  // namespace topobayes::spikes::replay
