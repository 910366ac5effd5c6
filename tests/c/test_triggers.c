/* A trigger on a stream's estimates. */
#include "check.h"

/* Unit 0 fires in bin 0 and unit 1 in bin 1, which is the region. Returns the windows that fire, as bits. */
static int run_stream(const topobayes_trigger_options* trigger_options, double mode_probability) {
  static const int64_t shape[] = {2};
  static const double rates[] = {100, 1, 1, 100}, region[] = {0, 1};
  const topobayes_model_arrays arrays = {
      .units = 2, .axes = 1, .shape = shape, .rates = rates, .window = 0.02};
  const topobayes_stream_options options = {.tick_rate = 1000, .regions = region, .region_count = 1};
  topobayes_model* model;
  topobayes_stream* stream;
  topobayes_trigger* trigger;
  OK(topobayes_model_create(&arrays, &model, NULL));
  OK(topobayes_stream_create(model, &options, &stream, NULL));
  OK(topobayes_trigger_create(trigger_options, &trigger, NULL));
  int fired_windows = 0;
  for (int window = 0; window < 8; ++window) {
    const double counts[] = {window < 2 ? 2 : 0, window < 2 ? 0 : window};
    double probability, spikes;
    uint8_t observed;
    int32_t fired;
    const topobayes_estimates out = {.spikes = &spikes, .observed = &observed, .regions = &probability};
    OK(topobayes_stream_push_counts(stream, counts, 1, &out));
    OK(topobayes_trigger_update(trigger, probability, mode_probability, spikes, observed, &fired));
    fired_windows |= fired << window;
  }
  OK(topobayes_trigger_reset(trigger));
  topobayes_trigger_destroy(trigger);
  topobayes_stream_destroy(stream);
  topobayes_model_destroy(model);
  return fired_windows;
}

int main(void) {
  topobayes_trigger_options options = {.window = 0.02, .threshold = 0.9, .refractory = 0.06};
  CHECK(run_stream(&options, 1) == (1 << 2 | 1 << 5));
  CHECK(run_stream(&options, 0.4) == 0);
  options.min_rate = 200;
  CHECK(run_stream(&options, 1) == 1 << 5);

  topobayes_trigger* trigger;
  topobayes_error error;
  int32_t fired = 1;
  options.threshold = 90;
  CHECK(topobayes_trigger_create(&options, &trigger, &error) == TOPOBAYES_BAD_ARGUMENT);
  CHECK(!trigger && strstr(error.message, "threshold is 90"));
  CHECK(topobayes_trigger_create(NULL, &trigger, NULL) == TOPOBAYES_BAD_ARGUMENT);
  CHECK(topobayes_trigger_update(NULL, 1, 1, 1, 1, &fired) == TOPOBAYES_BAD_ARGUMENT && !fired);
  return 0;
}
