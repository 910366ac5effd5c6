#pragma once

// Decoding spikes as they arrive, with the stages of batch decoding.
//
// After construction no method but reserve() allocates, locks, throws, starts a thread or makes a system
// call. One thread at a time may use a stream; any number of streams may share a decoder's model.

#include "spikes/decoder.hpp"
#include "spikes/inference/forward_filter.hpp"
#include "spikes/inference/summarizer.hpp"
#include "spikes/observation/windows.hpp"
#include "spikes/stream/spike_buffer.hpp"

namespace topobayes::spikes {

struct StreamOptions {
  double tick_rate = 0;
  Index start_tick = 0;
  double lateness = 0;  ///< Seconds that a window stays open after its end.
  /// A time more than this many seconds ahead is treated as corrupt. The default is kDefaultHorizon, together
  /// with a limit on silence: see Stream.
  std::optional<double> horizon;
  Index capacity = 1 << 16;     ///< The number of spikes that can wait for their windows to close.
  std::vector<double> regions;  ///< (regions, bins): the fraction of each bin that is in each region.
};

/// The caller's arrays, with one row per window. Any may be null.
struct StreamEstimates {
  Estimates state;                      ///< A window that touches a gap is not observed.
  double* times = nullptr;              ///< The centre of the window, in seconds from tick 0.
  Index* end_ticks = nullptr;           ///< The first tick after the window.
  Index* active_unit_counts = nullptr;  ///< The number of units that fired.
  double* regions = nullptr;            ///< (windows, regions): the probability of each.
};

/// The numbers of spikes that did not reach their window.
struct LostSpikes {
  Index late = 0, unknown = 0, overflow = 0;
};

/// Unless a horizon is given, a silence of the whole population that the rate maps make implausible means
/// that acquisition stopped. Its later windows are not observed, and a clock value that would skip such a
/// silence at once is refused.
class Stream {
 public:
  static constexpr double kDefaultHorizon = 3600;
  static constexpr Index kMaxGaps = 256;

  Stream(const Decoder& decoder, const StreamOptions& options);
  Stream(const Stream&) = delete;  // its members refer to each other

  const Model& model() const { return decoder_.model(); }
  const PipelineConfig& config() const { return decoder_.get_config(true); }
  Index mode_count() const { return pipeline_.mode_count(); }
  Index region_count() const { return std::ssize(regions_); }
  const LostSpikes& lost_spikes() const { return lost_spikes_; }

  /// Accepts spikes in any order.
  void push(const Index* ticks, const Index* unit_ids, Index count) noexcept;

  /// The number of marks per spike; 0 if the decoder takes sorted units.
  Index mark_count() const { return decoder_.quantizer() ? decoder_.quantizer()->mark_count() : 0; }

  /// The same for (count, mark_count) `marks`, if mark_count() is not 0. Outliers count as unknown.
  void push_marks(const Index* ticks, const Index* group_ids, const double* marks, Index count) noexcept;

  /// Makes room for `count` more spikes.
  void reserve(Index count) { buffer_.reserve(count); }

  /// The number of open windows with end + lateness ≤ now_tick; −1 if `now_tick` is refused.
  Index count_due_windows(Index now_tick) const noexcept;

  /// Closes the oldest open window into `row` of `out`. Any (units,) `counts` are added to its spikes.
  void close_window(const StreamEstimates& out, Index row, const double* counts = nullptr) noexcept;

  /// Whether (window_count, units) `counts` are valid for close_window().
  bool are_valid_counts(const double* counts, Index window_count) const noexcept;

  /// Writes the (bins,) posterior and the (modes,) probabilities of the last closed window, or before any the
  /// prior's. Either may be null.
  void write_posterior(double* posterior, double* mode_probability) const noexcept;

  /// Marks start_tick ≤ tick < stop_tick as not recorded. Returns false if kMaxGaps are already pending.
  bool mark_gap(Index start_tick, Index stop_tick) noexcept;

  /// Discards spikes, gaps and the state, and restarts the windows. The counts of lost spikes continue.
  void reset(Index start_tick) noexcept;

 private:
  /// Ticks since the start, which a double holds exactly where an absolute tick may not.
  double to_elapsed(Index tick) const;
  bool touches_gap();

  Decoder decoder_;
  Pipeline pipeline_;
  double tick_rate_, lateness_, horizon_, max_silence_;  // the last three in ticks
  WindowSequence windows_;
  SpikeBuffer buffer_;
  std::unique_ptr<ObservationModel> observation_model_;
  std::optional<ForwardFilter> filter_;
  mutable PosteriorSummarizer summarizer_;
  std::vector<SlotArray> regions_;
  SlotArray likelihood_, belief_;
  double belief_total_ = 1;

  Index start_tick_ = 0, next_window_ = 0;
  double latest_input_ = 0;   ///< The latest time of any pushed spike or gap.
  double silence_start_ = 0;  ///< The end of the last closed window that had a spike or touched a gap.
  std::vector<std::pair<double, double>> gaps_;
  ObservationBlock block_;
  LostSpikes lost_spikes_;
};

}  // namespace topobayes::spikes
