#include "spikes/stream/stream.hpp"

#include "c_api/spike_model.hpp"

using namespace topobayes;
using namespace topobayes::c_api;
using namespace topobayes::spikes;

struct topobayes_stream {
  Stream stream;
};

namespace {

StreamOptions make_options(const topobayes_stream_options& given, Index bin_count) {
  require(given.region_count >= 0 && given.region_count <= 1 << 16 && (given.regions || !given.region_count),
          "region_count is ", given.region_count, "; expected 0 to 65536, and regions that are not NULL");
  require(!given.regions || given.region_count, "regions is given, but region_count is 0");
  StreamOptions options;
  options.tick_rate = given.tick_rate;
  options.start_tick = given.start_tick;
  options.lateness = given.lateness;
  options.horizon = to_optional(given.horizon);
  if (given.capacity != 0) options.capacity = given.capacity;
  options.regions.assign(given.regions, given.regions + given.region_count * bin_count);
  return options;
}

DecoderOverrides make_overrides(const topobayes_stream_options& given, const StateSpace& space) {
  require(
      given.unit_count >= 0 && given.unit_count < RateTable::kMaxUnits && (given.units || !given.unit_count),
      "unit_count is ", given.unit_count, "; expected the length of units, which is not NULL");
  DecoderOverrides overrides;
  overrides.unit_ids = to_optional(given.units, given.unit_count);
  overrides.window = to_optional(given.window);
  overrides.step = to_optional(given.step);
  overrides.tempering = to_optional(given.tempering);
  overrides.jump_rate = to_optional(given.jump_rate);
  overrides.prior = to_optional(given.prior, space.bin_count());
  overrides.diffusion = to_optional(given.diffusion, space.axis_count());
  if (given.no_dynamics) overrides.dynamics = Dynamics::none;
  return overrides;
}

StreamEstimates to_stream_estimates(const topobayes_estimates& out) {
  StreamEstimates estimates{to_estimates(out), nullptr, out.end_ticks, out.active_units, out.regions};
  estimates.state.is_observed = out.observed;
  return estimates;
}

}  // namespace

topobayes_status topobayes_stream_create(const topobayes_model* model,
                                         const topobayes_stream_options* options, topobayes_stream** stream,
                                         topobayes_error* error) {
  return create_handle(stream, error, [&] {
    require(model && options, "model or options is NULL");
    const StateSpace& space = model->decoder.model().space();
    return Stream(model->decoder.with_overrides(make_overrides(*options, space)),
                  make_options(*options, space.bin_count()));
  });
}

void topobayes_stream_destroy(topobayes_stream* stream) { delete stream; }

topobayes_status topobayes_stream_push(topobayes_stream* stream, const int64_t* ticks,
                                       const int64_t* unit_ids, int64_t count) {
  if (!stream || count < 0 || (count > 0 && !(ticks && unit_ids))) return TOPOBAYES_BAD_ARGUMENT;
  if (stream->stream.mark_count() > 0) return TOPOBAYES_BAD_ARGUMENT;
  stream->stream.push(ticks, unit_ids, count);
  return TOPOBAYES_OK;
}

topobayes_status topobayes_stream_push_marks(topobayes_stream* stream, const int64_t* ticks,
                                             const int64_t* group_ids, const double* marks, int64_t count,
                                             int64_t mark_count) {
  if (!stream || count < 0 || (count > 0 && !(ticks && group_ids && marks))) return TOPOBAYES_BAD_ARGUMENT;
  if (mark_count == 0 || mark_count != stream->stream.mark_count()) return TOPOBAYES_BAD_ARGUMENT;
  stream->stream.push_marks(ticks, group_ids, marks, count);
  return TOPOBAYES_OK;
}

topobayes_status topobayes_stream_advance(topobayes_stream* stream, int64_t now_tick, int64_t room,
                                          const topobayes_estimates* out, int64_t* closed) {
  if (closed) *closed = 0;
  if (!stream || room < 1 || !out || !closed) return TOPOBAYES_BAD_ARGUMENT;
  const Index due = stream->stream.count_due_windows(now_tick);
  if (due < 0) return TOPOBAYES_PAST_HORIZON;
  for (; *closed < std::min(due, room); ++*closed)
    stream->stream.close_window(to_stream_estimates(*out), *closed);
  return TOPOBAYES_OK;
}

topobayes_status topobayes_stream_push_counts(topobayes_stream* stream, const double* counts, int64_t windows,
                                              const topobayes_estimates* out) {
  if (!stream || windows < 0 || (windows > 0 && !counts) || !out) return TOPOBAYES_BAD_ARGUMENT;
  if (!stream->stream.are_valid_counts(counts, windows)) return TOPOBAYES_BAD_COUNTS;
  for (Index w = 0; w < windows; ++w) {
    stream->stream.close_window(to_stream_estimates(*out), w,
                                counts + w * stream->stream.model().unit_count());
  }
  return TOPOBAYES_OK;
}

topobayes_status topobayes_stream_posterior(const topobayes_stream* stream, double* posterior) {
  if (!stream || !posterior) return TOPOBAYES_BAD_ARGUMENT;
  stream->stream.write_posterior(posterior, nullptr);
  return TOPOBAYES_OK;
}

topobayes_status topobayes_stream_mode_probability(const topobayes_stream* stream, double* probability) {
  if (!stream || !probability) return TOPOBAYES_BAD_ARGUMENT;
  stream->stream.write_posterior(nullptr, probability);
  return TOPOBAYES_OK;
}

topobayes_status topobayes_stream_mark_gap(topobayes_stream* stream, int64_t start_tick, int64_t stop_tick) {
  if (!stream || stop_tick < start_tick) return TOPOBAYES_BAD_ARGUMENT;
  return stream->stream.mark_gap(start_tick, stop_tick) ? TOPOBAYES_OK : TOPOBAYES_TOO_MANY_GAPS;
}

topobayes_status topobayes_stream_reset(topobayes_stream* stream, int64_t start_tick) {
  if (!stream) return TOPOBAYES_BAD_ARGUMENT;
  stream->stream.reset(start_tick);
  return TOPOBAYES_OK;
}

topobayes_status topobayes_stream_lost(const topobayes_stream* stream, topobayes_lost_spikes* lost) {
  if (!stream || !lost) return TOPOBAYES_BAD_ARGUMENT;
  const auto [late, unknown, overflow] = stream->stream.lost_spikes();
  *lost = {late, unknown, overflow};
  return TOPOBAYES_OK;
}
