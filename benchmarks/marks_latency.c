/* marks_latency MODEL SPIKES: the p99 of a 2 ms stream step, a push and an advance, in microseconds.
 * SPIKES holds float64 rows of (tick, id, four marks). A sorted model ignores the marks.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <topobayes/topobayes.h>

enum { STEPS = 50000, TICKS = 60, MAX_SPIKES = 256 };

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int argc, char** argv) {
  static double times[STEPS], marks[4 * MAX_SPIKES];
  double row[6], mean[2];
  int64_t ticks[MAX_SPIKES], ids[MAX_SPIKES], closed;
  topobayes_model* model;
  topobayes_stream* stream;
  FILE* file = argc == 3 ? fopen(argv[2], "rb") : NULL;
  if (!file || topobayes_model_load(argv[1], &model, NULL) || fread(row, sizeof row, 1, file) != 1) return 1;
  if (topobayes_stream_create(model, &(topobayes_stream_options){.tick_rate = 30000, .window = 0.002},
                              &stream, NULL))
    return 1;
  const int64_t mark_count = topobayes_model_mark_count(model);
  for (int64_t step = 0; step < STEPS; ++step) {
    int64_t count = 0;
    for (; row[0] < (step + 1) * TICKS && count < MAX_SPIKES; ++count) {
      ticks[count] = (int64_t)row[0], ids[count] = (int64_t)row[1];
      for (int d = 0; d < 4; ++d) marks[4 * count + d] = row[2 + d];
      if (fread(row, sizeof row, 1, file) != 1) return 1;
    }
    struct timespec start, stop;
    timespec_get(&start, TIME_UTC);
    mark_count ? topobayes_stream_push_marks(stream, ticks, ids, marks, count, 4)
               : topobayes_stream_push(stream, ticks, ids, count);
    topobayes_stream_advance(stream, (step + 1) * TICKS, 1, &(topobayes_estimates){.mean = mean}, &closed);
    timespec_get(&stop, TIME_UTC);
    if (closed != 1) return 1;
    times[step] = (stop.tv_sec - start.tv_sec) * 1e6 + (stop.tv_nsec - start.tv_nsec) / 1e3;
  }
  qsort(times, STEPS, sizeof(double), compare);
  printf("%.2f\n", times[STEPS / 100 * 99]);
  return 0;
}
