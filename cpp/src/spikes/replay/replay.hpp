#pragma once

// Shuffle tests of events.

#include <array>
#include <cmath>

#include "spikes/observation/source.hpp"
#include "spikes/replay/track.hpp"

namespace topobayes::spikes::replay {

enum class Score { correlation, line, jump, path_length };
enum class Shuffle { time, posterior, units, rate_maps };

struct ReplayOptions {
  double window;
  Score score;
  std::vector<Shuffle> kinds;
  Index shuffles;
  std::uint64_t seed;
  double band;                   ///< How far from a line probability counts, in position units.
  Index min_windows, min_units;  ///< With a spike. An event with fewer is not scored.
  /// Below 1, only the track and the p-values are measured, and a test stops with p = 1 once it cannot end
  /// at or below this.
  double max_p_value = 1;
};

/// Values that are not measured are NaN.
struct EventScores {
  Index windows = 0, units = 0;  ///< With a spike.
  double spikes = 0;
  Index track = -1;
  double track_probability = NAN, correlation = NAN, jump = NAN, path_length = NAN;
  /// The best line's score, and its bin and window at the first and last window that has a spike.
  double line_score = NAN, first_bin = NAN, last_bin = NAN, first_window = NAN, last_window = NAN;
  std::array<double, 4> p_values{NAN, NAN, NAN, NAN},
      z_scores{NAN, NAN, NAN, NAN};  ///< In the order of kinds.
};

/// Scores each epoch of `source` as an event. Its shuffles depend only on the seed and on its start time.
///
/// Each shuffle picks its own most probable track, as the event did, so p-values allow for the choice.
std::vector<EventScores> score_events(std::span<const Track> tracks, const ObservationSource& source,
                                      std::span<const double> starts, const ReplayOptions& options);

/// Returns the (events, tracks) evidence of each epoch of `source`.
std::vector<TrackEvidence> compute_track_evidence(std::span<const Track> tracks,
                                                  const ObservationSource& source, double window);

}  // namespace topobayes::spikes::replay
