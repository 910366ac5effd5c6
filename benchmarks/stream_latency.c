/* Times each of a million stream steps, a push and an advance, with 200 place cells on 50 x 50 bins. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <topobayes/topobayes.h>

enum { UNITS = 200, SIDE = 50, BINS = SIDE * SIDE, STEPS = 1000000, TICKS = 600 };

static double uniform(void) { return rand() / (RAND_MAX + 1.0); }

static double microseconds_since(const struct timespec* start) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return (now.tv_sec - start->tv_sec) * 1e6 + (now.tv_nsec - start->tv_nsec) / 1e3;
}

static int rising(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(void) {
  static double rates[UNITS * BINS], times[STEPS];
  for (int unit = 0; unit < UNITS; ++unit) {
    const double x = SIDE * uniform(), y = SIDE * uniform(), peak = 5 + 20 * uniform();
    for (int bin = 0; bin < BINS; ++bin) {
      rates[unit * BINS + bin] = 0.5 + peak * exp(-(pow(bin / SIDE - x, 2) + pow(bin % SIDE - y, 2)) / 50);
    }
  }
  const topobayes_model_arrays arrays = {.units = UNITS,
                                         .axes = 2,
                                         .shape = (int64_t[]){SIDE, SIDE},
                                         .rates = rates,
                                         .window = 0.02,
                                         .diffusion = (double[]){50, 50}};
  topobayes_model* model;
  if (topobayes_model_create(&arrays, &model, NULL)) return 1;

  for (int windowed = 0; windowed < 2; ++windowed) {
    topobayes_stream* stream;
    const topobayes_stream_options options = {.tick_rate = 30000, .no_dynamics = windowed};
    if (topobayes_stream_create(model, &options, &stream, NULL)) return 1;
    double map[2], mean[2], spread[2];
    const topobayes_estimates out = {.map = map, .mean = mean, .spread = spread};
    for (int64_t step = 0; step < STEPS; ++step) {
      const int bin = (int)(25 + 24 * sin(step / 97.0)) * SIDE + (int)(25 + 24 * sin(step / 61.0));
      int64_t ticks[UNITS], units[UNITS], count = 0, closed;
      for (int unit = 0; unit < UNITS; ++unit) {
        if (uniform() >= 0.02 * rates[unit * BINS + bin]) continue;
        ticks[count] = step * TICKS + rand() % TICKS, units[count++] = unit;
      }
      struct timespec start;
      timespec_get(&start, TIME_UTC);
      topobayes_stream_push(stream, ticks, units, count);
      topobayes_stream_advance(stream, (step + 1) * TICKS, 1, &out, &closed);
      times[step] = microseconds_since(&start);
      if (closed != 1) return 1;
    }
    qsort(times, STEPS, sizeof(double), rising);
    printf("%s: median %.2f us, p99 %.2f us, p99.9 %.2f us\n", windowed ? "windowed" : "filter",
           times[STEPS / 2], times[STEPS / 100 * 99], times[STEPS / 1000 * 999]);
    topobayes_stream_destroy(stream);
  }
  topobayes_model_destroy(model);
  return 0;
}
