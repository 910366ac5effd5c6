/* Momentum on a track graph, and switching. */
#include "check.h"

static const double kCounts[] = {0, 0, 1, 0, 0, 1, 1, 0}; /* (2 windows, 4 units) */

static void check_stream_equals_batch(const topobayes_model* model, double* mean, double* modes) {
  const int64_t mode_count = topobayes_model_mode_count(model);
  double streamed_mean[4], streamed_modes[4], total = 0;
  topobayes_stream* stream;
  OK(topobayes_decode_with_modes(model, kCounts, 2, 1, &(topobayes_estimates){.mean = mean}, modes, NULL));
  OK(topobayes_stream_create(model, &(topobayes_stream_options){.tick_rate = 1000}, &stream, NULL));
  OK(topobayes_stream_push_counts(stream, kCounts, 2, &(topobayes_estimates){.mean = streamed_mean}));
  OK(topobayes_stream_mode_probability(stream, streamed_modes));
  for (int i = 0; i < 4; ++i) CLOSE(mean[i], streamed_mean[i]);
  for (int m = 0; m < mode_count; ++m)
    CLOSE(modes[mode_count + m], streamed_modes[m]), total += streamed_modes[m];
  CLOSE(total, 1);
  topobayes_stream_destroy(stream);
}

int main(void) {
  topobayes_model *momentum, *switching, *invalid;
  topobayes_model_info info;
  topobayes_error error;
  double mean[4], modes[8];
  OK(topobayes_model_load(MOMENTUM_FILE, &momentum, NULL));
  OK(topobayes_model_describe(momentum, &info));
  CHECK(info.axes == 2 && info.bins == 11 && info.shape[0] == 11 &&
        topobayes_model_mode_count(momentum) == 3);
  CLOSE(info.centers[3], 6);
  check_stream_equals_batch(momentum, mean, modes);
  CHECK(fabs(mean[2] - -4.03142853) < 1e-6 && fabs(modes[4] - 0.50692076) < 1e-6); /* as in Python */

  topobayes_dynamics_options options = {
      .dynamics = TOPOBAYES_SWITCHING, .window = 0.002, .mode_speeds = (double[]){NAN, 300}};
  OK(topobayes_model_with_dynamics(momentum, &options, &switching, NULL));
  topobayes_model_destroy(momentum);
  CHECK(topobayes_model_mode_count(switching) == 4);
  check_stream_equals_batch(switching, mean, modes);

  options.dwell_times = (double[]){1, -1, 1, 1};
  CHECK(topobayes_model_with_dynamics(switching, &options, &invalid, &error) == TOPOBAYES_BAD_ARGUMENT);
  CHECK(!invalid && strstr(error.message, "dwell_times"));
  topobayes_model_destroy(switching);
  return 0;
}
