#include "spikes/replay/event.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace topobayes::spikes::replay {
namespace {

/// Weights below e⁻⁶⁰⁰ are 0, so that none becomes subnormal when it is scaled.
constexpr double kLogUnderflowCutoff = 600;

}  // namespace

EventDecoder::EventDecoder(std::span<const Track> tracks, double window)
    : tracks_(tracks), rows_(tracks[0].table().unit_count()) {
  for (const Track& track : tracks) {
    models_.emplace_back(
        track.table(), PoissonModel::Parameters{window, std::vector(rows_.size(), 1.0), track.log_support()});
    slot_count_ += models_.back().row_size();
  }
}

void EventDecoder::load(const ObservationSource& source, Index epoch) {
  const Index first = source.epoch_offsets()[epoch], end = source.epoch_offsets()[epoch + 1];
  recorded_units_.resize(rows_.size());
  std::iota(recorded_units_.begin(), recorded_units_.end(), 0);
  for (Index w = first; w < end; w += block_.window_count()) {
    source.read(w, end - w, block_);
    std::erase_if(recorded_units_,
                  [&](std::int32_t unit) { return std::ranges::binary_search(block_.absent_units, unit); });
  }
  observations_.clear(), times_.clear();
  for (Index start = first; start < end; start += block_.window_count()) {
    if (block_.window_count() < end - first) source.read(start, end - start, block_);
    for (Index w = 0; w < block_.window_count(); ++w) {
      for (Index i = block_.offsets[w]; i < block_.offsets[w + 1]; ++i) {
        if (std::ranges::binary_search(recorded_units_, block_.units[i]))
          observations_.add(block_.units[i], block_.weights[i]);
      }
      if (std::ssize(observations_.units) == observations_.offsets.back()) continue;
      observations_.end_window();
      times_.push_back(start + w - first);
    }
  }
  active_units_ = observations_.units;
  std::ranges::sort(active_units_);
  active_units_.erase(std::unique(active_units_.begin(), active_units_.end()), active_units_.end());

  permuted_units_ = recorded_units_;
  gathered_rows_.resize(std::max(observations_.units.size(), recorded_units_.size()));
  scales_.assign(window_count(), 1), weights_.resize(window_count() * slot_count_);
}

double EventDecoder::count_spikes() const {
  return std::reduce(observations_.weights.begin(), observations_.weights.end());
}

template <class AssignRows>
TrackPosterior EventDecoder::decode_rows(AssignRows assign_rows) {
  ObservationView view = observations_.view();
  view.units = gathered_rows_.data();
  for (Index t = 0, first_slot = 0; t < std::ssize(tracks_); first_slot += models_[t++].row_size()) {
    assign_rows(tracks_[t].table(), models_[t]);
    std::ranges::transform(observations_.units, gathered_rows_.begin(),
                           [&](std::int32_t unit) { return rows_[unit]; });
    models_[t].compute_log_likelihood(view, &weights_[first_slot], slot_count_);
  }
  return normalize();
}

template <class GetShift>
void EventDecoder::assign_recorded_rows(const RateTable& table, PoissonModel& model, GetShift get_shift) {
  for (Index i = 0; const std::int32_t unit : recorded_units_)
    gathered_rows_[i++] = rows_[unit] = table.get_row(unit, get_shift());
  model.set_recorded_rows(std::span(gathered_rows_).first(recorded_units_.size()));
}

TrackPosterior EventDecoder::decode() {
  return decode_rows([&](const RateTable& table, PoissonModel& model) {
    assign_recorded_rows(table, model, [] { return 0; });
  });
}

TrackPosterior EventDecoder::decode_with_units_shuffled(Random& random) {
  random.partial_shuffle(permuted_units_, active_unit_count());  // the sum of the rates does not change
  return decode_rows([&](const RateTable& table, PoissonModel&) {
    for (Index i = 0; i < active_unit_count(); ++i)
      rows_[active_units_[i]] = table.get_row(permuted_units_[i]);
  });
}

TrackPosterior EventDecoder::decode_with_maps_shifted(Random& random) {
  const Track* track = tracks_.data();
  return decode_rows([&](const RateTable& table, PoissonModel& model) {
    const Index bin_count = (track++)->bin_count();
    assign_recorded_rows(table, model, [&] { return random.draw_index(bin_count); });
  });
}

TrackPosterior EventDecoder::normalize() {
  for (Index w = 0; !skips_exponential_ && w < window_count(); ++w) {
    scales_[w] =
        1 / posterior_kernels()
                .exponentiate(&weights_[w * slot_count_], slot_count_ / kTileSize, kLogUnderflowCutoff)
                .total;
  }
  TrackPosterior best{&tracks_[0], weights_.data(), slot_count_, scales_.data(), times_}, candidate = best;
  if (tracks_.size() == 1) return best;
  for (double best_probability = 0; const Track& track : tracks_) {
    candidate.track = &track;
    const double probability = compute_track_probability(candidate);
    if (probability > best_probability) best_probability = probability, best = candidate;
    candidate.weights += track.tile_count() * kTileSize;
  }
  return best;
}

double EventDecoder::compute_track_probability(const TrackPosterior& posterior) const {
  double sum = 0;
  for (Index w = 0; w < window_count(); ++w) {
    sum += scales_[w] * posterior_kernels().sum_above(posterior.get_row(w), posterior.track->tile_count(), 0);
  }
  return sum / window_count();
}

void EventDecoder::add_track_evidence(std::span<TrackEvidence> evidence) const {
  const double* weights = weights_.data();
  for (Index w = 0; w < window_count(); ++w) {
    for (Index t = 0; t < std::ssize(tracks_); weights += tracks_[t++].tile_count() * kTileSize) {
      const double mass = scales_[w] * posterior_kernels().sum_above(weights, tracks_[t].tile_count(), 0);
      ++evidence[t].windows;
      evidence[t].mean_probability += mass / window_count();
      evidence[t].sum_log_probability += std::max(std::log(mass), -kLogUnderflowCutoff);
    }
  }
}

}  // namespace topobayes::spikes::replay
