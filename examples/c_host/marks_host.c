/* Clusterless decoding in an acquisition callback:  marks_host MODEL < spikes.txt
 * Lines of "tick tetrode a b c d", at 30 kHz, stand for the hardware's threshold crossings and peak
 * amplitudes.
 */
#include <inttypes.h>
#include <stdio.h>
#include <topobayes/topobayes.h>

enum { TICK_RATE = 30000, CHANNEL_COUNT = 4, MAX_AXES = 32 };

/* The acquisition callback for one spike. Only its printing would not suit real time. */
static topobayes_status on_spike(topobayes_stream* stream, int64_t tick, int64_t tetrode,
                                 const double* peaks) {
  double mean[MAX_AXES];
  int64_t end_tick, closed_count = 1;
  const topobayes_estimates out = {.mean = mean, .end_ticks = &end_tick};
  topobayes_status status = topobayes_stream_push_marks(stream, &tick, &tetrode, peaks, 1, CHANNEL_COUNT);
  while (status == TOPOBAYES_OK && closed_count) {
    status = topobayes_stream_advance(stream, tick, 1, &out, &closed_count);
    if (closed_count) printf("%" PRId64 " %.9f\n", end_tick, mean[0]);
  }
  return status;
}

int main(int argc, char** argv) {
  topobayes_model* model;
  topobayes_stream* stream;
  topobayes_error error;
  if (argc != 2) return fputs("usage: marks_host MODEL < spikes.txt\n", stderr), 2;
  if (topobayes_model_load(argv[1], &model, &error)) return fprintf(stderr, "%s\n", error.message), 1;
  const topobayes_stream_options options = {.tick_rate = TICK_RATE, .lateness = 0.002};
  topobayes_status status = topobayes_stream_create(model, &options, &stream, &error);
  const int64_t mark_count = topobayes_model_mark_count(model);
  topobayes_model_destroy(model);
  if (status) return fprintf(stderr, "%s\n", error.message), 1;
  if (mark_count != CHANNEL_COUNT) fprintf(stderr, "the model has %" PRId64 " marks, not 4\n", mark_count);

  int64_t tick, tetrode;
  double a, b, c, d;
  while (!status && scanf("%" SCNd64 " %" SCNd64 " %lf %lf %lf %lf", &tick, &tetrode, &a, &b, &c, &d) == 6) {
    status = on_spike(stream, tick, tetrode, (double[]){a, b, c, d});
  }
  fprintf(stderr, "%s\n", topobayes_status_message(status));
  topobayes_stream_destroy(stream);
  return status;
}
