#include "spikes/replay/replay.hpp"

#include <algorithm>
#include <bit>

#include "core/error.hpp"
#include "spikes/inference/thread_workers.hpp"
#include "spikes/replay/event.hpp"
#include "spikes/replay/scores.hpp"

namespace topobayes::spikes::replay {
namespace {

constexpr double kTieTolerance = 1e-10;  // relative: scores this close differ only by rounding

/// One thread's working memory.
class EventTester {
 public:
  EventTester(std::span<const Track> tracks, const ReplayOptions& options)
      : tracks_(tracks), options_(options), event_(tracks, options.window), line_(options.band) {}

  EventScores score_event(const ObservationSource& source, Index epoch, double start) {
    event_.load(source, epoch);
    EventScores result{.windows = event_.window_count(),
                       .units = event_.active_unit_count(),
                       .spikes = event_.count_spikes()};
    if (result.windows < options_.min_windows || result.units < options_.min_units) return result;
    write_descriptors(result);
    event_.set_peaks_only(options_.score == Score::jump || options_.score == Score::path_length);
    for (std::size_t k = 0; k < options_.kinds.size(); ++k) {
      if (k > 0 && result.p_values[k - 1] > options_.max_p_value) {
        result.p_values[k] = 1;
        continue;
      }
      const Shuffle kind = options_.kinds[k];
      Random random{options_.seed, std::bit_cast<std::uint64_t>(start), static_cast<std::uint64_t>(kind)};
      std::tie(result.p_values[k], result.z_scores[k]) =
          options_.score == Score::correlation ? run_shuffle_test(correlation_, kind, random)
          : options_.score == Score::line
              ? run_shuffle_test(line_, kind, random)
              : run_shuffle_test(options_.score == Score::jump ? jump_ : length_, kind, random);
    }
    return result;
  }

 private:
  void write_descriptors(EventScores& result) {
    event_.set_peaks_only(false);
    const TrackPosterior posterior = event_.decode();
    const auto evaluate = [&](auto& score) {
      return score.load(posterior, Shifts::none), score(arrangement_);
    };
    arrangement_.reset(event_.window_count());
    result.track = posterior.track - tracks_.data();
    if (options_.max_p_value < 1) return;
    result.track_probability = event_.compute_track_probability(posterior);
    result.jump = -evaluate(jump_);
    result.path_length = -evaluate(length_);
    if (!posterior.track->is_line()) return;
    result.correlation = evaluate(correlation_);
    result.correlation *= correlation_.compute_sign();
    result.line_score = evaluate(line_);
    const Line line = line_.find_most_central(arrangement_);
    result.first_bin = line.start, result.last_bin = line.start + line.rise;
    result.first_window = posterior.times.front(), result.last_window = posterior.times.back();
  }

  /// The p-value and z-score.
  template <class Scorer>
  std::pair<double, double> run_shuffle_test(Scorer& score, Shuffle kind, Random& random) {
    const TrackPosterior posterior = event_.decode();
    const Index windows = posterior.window_count(), bins = posterior.track->bin_count();
    arrangement_.reset(windows);
    score.load(posterior, kind == Shuffle::posterior ? Shifts::any : Shifts::none);
    const double observed = score(arrangement_), tie = kTieTolerance * std::abs(observed);

    const Index work = windows * bins * (options_.score == Score::line ? bins : 1);
    const Index batch = ceil_div(1 << 22, work);
    const double max_exceedances = options_.max_p_value * static_cast<double>(1 + options_.shuffles);
    Index exceedance_count = 0;
    double sum = 0, squares = 0;
    for (Index done = 0; done < options_.shuffles; done += batch) {
      check_interrupt();
      for (Index i = std::min(batch, options_.shuffles - done); i > 0; --i) {
        if (kind == Shuffle::time) {
          random.partial_shuffle(arrangement_.order, windows - 1);
        } else if (kind == Shuffle::posterior) {
          for (std::int32_t& shift : arrangement_.shifts) shift = random.draw_index(bins);
        } else {
          score.load(kind == Shuffle::units ? event_.decode_with_units_shuffled(random)
                                            : event_.decode_with_maps_shifted(random),
                     Shifts::none);
        }
        const double excess = score(arrangement_) - observed;
        exceedance_count += excess >= -tie;
        if (exceedance_count > max_exceedances) return {1, NAN};
        sum += excess, squares += excess * excess;
      }
    }
    const double count = static_cast<double>(options_.shuffles), mean = sum / count;
    const double deviation = std::sqrt(std::max(squares / count - mean * mean, 0.0));
    return {(1 + exceedance_count) / (1 + count), deviation > tie ? -mean / deviation : NAN};
  }

  std::span<const Track> tracks_;
  const ReplayOptions& options_;
  EventDecoder event_;
  Arrangement arrangement_;
  Correlation correlation_;
  LineFit line_;
  StepScore jump_{StepScore::Reduction::longest}, length_{StepScore::Reduction::sum};
};

}  // namespace

std::vector<EventScores> score_events(std::span<const Track> tracks, const ObservationSource& source,
                                      std::span<const double> starts, const ReplayOptions& options) {
  const bool needs_line = options.score == Score::correlation || options.score == Score::line;
  const auto is_compatible = [&](const Track& track) {
    return track.table().unit_count() == source.unit_count() && (track.is_line() || !needs_line);
  };
  require(!tracks.empty() && std::ranges::all_of(tracks, is_compatible) &&
              starts.size() + 1 == source.epoch_offsets().size() &&
              options.kinds.size() <= EventScores().p_values.size() && options.min_windows > 1,
          "the tracks, events and options do not match");
  std::vector<EventScores> results(starts.size());
  ThreadWorkers<EventTester> testers;
  parallel_for(std::ssize(results), [&](Index event, int thread) {
    results[event] = testers.get(thread, tracks, options).score_event(source, event, starts[event]);
  });
  return results;
}

std::vector<TrackEvidence> compute_track_evidence(std::span<const Track> tracks,
                                                  const ObservationSource& source, double window) {
  const auto is_compatible = [&](const Track& track) {
    return track.table().unit_count() == source.unit_count();
  };
  require(!tracks.empty() && std::ranges::all_of(tracks, is_compatible),
          "the tracks and events do not match");
  const Index event_count = std::ssize(source.epoch_offsets()) - 1;
  std::vector<TrackEvidence> evidence(event_count * tracks.size());
  ThreadWorkers<EventDecoder> decoders;
  parallel_for(event_count, [&](Index event, int thread) {
    EventDecoder& decoder = decoders.get(thread, tracks, window);
    decoder.load(source, event);
    if (decoder.window_count() == 0) return;
    decoder.decode();
    decoder.add_track_evidence(std::span(evidence).subspan(event * tracks.size(), tracks.size()));
  });
  return evidence;
}

}  // namespace topobayes::spikes::replay
