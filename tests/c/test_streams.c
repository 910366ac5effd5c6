#include "check.h"

enum { WINDOWS = 50, TICKS = 600, SPIKES = 400, START = 1000000 };

static void equals_batch_decoding(const double* diffusion) {
  const topobayes_model_arrays arrays = random_arrays(diffusion);
  topobayes_model* model;
  topobayes_stream* stream;
  double counts[WINDOWS * UNITS] = {0}, region[BINS] = {1, 1}, want[WINDOWS * BINS];
  int64_t ticks[SPIKES], units[SPIKES];
  for (int i = 0; i < SPIKES; ++i) {
    ticks[i] = START + draw(WINDOWS * TICKS), units[i] = draw(UNITS);
    ++counts[(ticks[i] - START) / TICKS * UNITS + units[i]];
  }
  const topobayes_stream_options options = {
      .tick_rate = 30000, .start_tick = START, .regions = region, .region_count = 1};
  OK(topobayes_model_create(&arrays, &model, NULL));
  OK(topobayes_decode(model, NULL, 0, 0, &(topobayes_estimates){0}, NULL));
  OK(topobayes_decode(model, counts, WINDOWS, 1, &(topobayes_estimates){.posterior = want}, NULL));
  OK(topobayes_stream_create(model, &options, &stream, NULL));
  topobayes_model_destroy(model);

  double posterior[WINDOWS * BINS], inside[WINDOWS];
  int64_t ends[WINDOWS], closed, done = 0;
  const topobayes_estimates out = {.posterior = posterior, .regions = inside, .end_ticks = ends};
  OK(topobayes_stream_push(stream, ticks, units, SPIKES));
  do {
    OK(topobayes_stream_advance(stream, START + WINDOWS * TICKS, 7, &out, &closed));
    for (int w = 0; w < closed; ++w, ++done) {
      for (int b = 0; b < BINS; ++b) CLOSE(posterior[w * BINS + b], want[done * BINS + b]);
      CLOSE(inside[w], want[done * BINS] + want[done * BINS + 1]);
      CHECK(ends[w] == START + (done + 1) * TICKS);
    }
  } while (closed == 7);
  CHECK(done == WINDOWS);

  OK(topobayes_stream_reset(stream, 0));
  OK(topobayes_stream_push_counts(stream, NULL, 0, &out));
  OK(topobayes_stream_push_counts(stream, counts, WINDOWS, &out));
  OK(topobayes_stream_posterior(stream, posterior));
  for (int b = 0; b < BINS; ++b) CLOSE(posterior[b], want[(WINDOWS - 1) * BINS + b]);
  topobayes_stream_destroy(stream);
}

static void counts_what_it_cannot_use(void) {
  const topobayes_model_arrays arrays = random_arrays(NULL);
  topobayes_model* model;
  topobayes_stream* stream;
  topobayes_error error;
  OK(topobayes_model_create(&arrays, &model, NULL));
  CHECK(topobayes_stream_create(model, &(topobayes_stream_options){0}, &stream, &error) ==
        TOPOBAYES_BAD_ARGUMENT);
  CHECK(strstr(error.message, "tick_rate"));
  OK(topobayes_stream_create(model, &(topobayes_stream_options){.tick_rate = 1000, .capacity = 2}, &stream,
                             NULL));

  double spikes[2];
  uint8_t observed[2];
  int64_t closed;
  topobayes_lost_spikes lost;
  const topobayes_estimates out = {.spikes = spikes, .observed = observed};
  OK(topobayes_stream_push(stream, (int64_t[]){INT64_MIN, INT64_MAX, 1, 1, 2, 3},
                           (int64_t[]){0, 0, 99, 0, 0, 0}, 6));
  OK(topobayes_stream_mark_gap(stream, 39, 40));
  CHECK(topobayes_stream_advance(stream, INT64_MAX, 2, &out, &closed) == TOPOBAYES_PAST_HORIZON &&
        closed == 0);
  OK(topobayes_stream_advance(stream, 40, 2, &out, &closed));
  OK(topobayes_stream_lost(stream, &lost));
  CHECK(closed == 2 && spikes[0] == 2 && observed[0] && !observed[1]);
  CHECK(lost.late == 1 && lost.unknown == 1 && lost.overflow == 2);

  CHECK(topobayes_stream_push_counts(stream, (double[UNITS]){NAN}, 1, &out) == TOPOBAYES_BAD_COUNTS);
  CHECK(topobayes_stream_push(stream, NULL, NULL, 1) == TOPOBAYES_BAD_ARGUMENT);
  CHECK(topobayes_stream_advance(NULL, 0, 1, &out, &closed) == TOPOBAYES_BAD_ARGUMENT);
  OK(topobayes_stream_reset(stream, 0));
  for (int gap = 0; gap < 256; ++gap) OK(topobayes_stream_mark_gap(stream, 2 * gap, 2 * gap + 1));
  CHECK(topobayes_stream_mark_gap(stream, 1000, 1001) == TOPOBAYES_TOO_MANY_GAPS);
  topobayes_stream_destroy(stream);
  topobayes_model_destroy(model);
}

int main(void) {
  equals_batch_decoding(NULL);
  equals_batch_decoding((double[]){40, 5});
  counts_what_it_cannot_use();
  return 0;
}
