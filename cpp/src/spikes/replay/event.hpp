#pragma once

// Decoding one event, with its own rate maps or with shuffled ones.

#include "spikes/observation/poisson_model.hpp"
#include "spikes/replay/random.hpp"
#include "spikes/replay/track.hpp"

namespace topobayes::spikes::replay {

/// The untempered Poisson likelihood with a flat prior, normalised over all tracks together. Windows with no
/// spike are excluded, and so is a unit that is absent from any window.
///
/// Each decode method returns the posterior on the most probable track, which is valid until the next call.
class EventDecoder {
 public:
  EventDecoder(std::span<const Track> tracks, double window);

  void load(const ObservationSource& source, Index epoch);

  Index window_count() const { return std::ssize(times_); }
  Index active_unit_count() const { return std::ssize(active_units_); }
  double count_spikes() const;

  TrackPosterior decode();
  /// With the rate maps permuted among the units. Call decode() first.
  TrackPosterior decode_with_units_shuffled(Random& random);
  /// With each unit's map shifted circularly along each track by its own random offset.
  TrackPosterior decode_with_maps_shifted(Random& random);

  /// If only each window's peak is used, a single track needs no exponential: its weights are then log
  /// weights.
  void set_peaks_only(bool is_peaks_only) { skips_exponential_ = is_peaks_only && tracks_.size() == 1; }

  /// The mean probability of the posterior's track in the latest decoding.
  double compute_track_probability(const TrackPosterior& posterior) const;

  /// Adds each track's mean probability, and its sum over windows of log probability, in the latest decoding.
  void add_track_evidence(std::span<TrackEvidence> evidence) const;

 private:
  /// Calls assign_rows(table, model) for each track, which sets rows_, and then decodes with those rows.
  template <class AssignRows>
  TrackPosterior decode_rows(AssignRows assign_rows);
  /// Sets the row of each recorded unit, with the shift that get_shift() returns.
  template <class GetShift>
  void assign_recorded_rows(const RateTable& table, PoissonModel& model, GetShift get_shift);
  TrackPosterior normalize();

  std::span<const Track> tracks_;
  std::vector<PoissonModel> models_;  ///< By track.
  Index slot_count_ = 0;
  bool skips_exponential_ = false;
  ObservationBlock block_, observations_;
  std::vector<Index> times_;
  std::vector<std::int32_t> recorded_units_, active_units_, permuted_units_;
  std::vector<std::int32_t> rows_;  ///< By unit: its row of the current track's table.
  std::vector<std::int32_t> gathered_rows_;
  std::vector<double> scales_;
  AlignedVector<double> weights_;
};

}  // namespace topobayes::spikes::replay
