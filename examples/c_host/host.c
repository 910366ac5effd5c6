/* A closed-loop host in miniature:  host MODEL < spikes.txt
 * It reads "tick unit" lines at 30 kHz in place of acquisition hardware, and prints a line for each window.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <topobayes/topobayes.h>

enum { TICK_RATE = 30000, BLOCK_TICKS = 1024, BLOCK_SPIKES = 4096, MOST_AXES = 32 };

/* The acquisition callback. Only its printing, which stands for a stimulus, would not suit real time. */
static topobayes_status on_block(topobayes_stream* stream, const int64_t* ticks, const int64_t* units,
                                 int64_t count, int64_t now) {
  double mean[MOST_AXES], in_region;
  int64_t end, closed = 1;
  const topobayes_estimates out = {.mean = mean, .regions = &in_region, .end_ticks = &end};
  topobayes_status status = topobayes_stream_push(stream, ticks, units, count);
  while (status == TOPOBAYES_OK && closed) {
    status = topobayes_stream_advance(stream, now, 1, &out, &closed);
    if (closed) printf("%" PRId64 " %.9f %s\n", end, mean[0], in_region > 0.9 ? "stimulate" : "-");
  }
  return status;
}

int main(int argc, char** argv) {
  topobayes_model* model;
  topobayes_model_info info;
  topobayes_error error;
  if (argc != 2) return fputs("usage: host MODEL < spikes.txt\n", stderr), 2;
  if (topobayes_model_load(argv[1], &model, &error)) return fprintf(stderr, "%s\n", error.message), 1;
  topobayes_model_describe(model, &info);

  /* Before acquisition starts: the trigger zone is the lower half of the first axis. */
  double* zone = calloc(info.bins, sizeof(double));
  for (int64_t bin = 0; zone && bin < info.bins / 2; ++bin) zone[bin] = 1;
  const topobayes_stream_options options = {
      .tick_rate = TICK_RATE, .lateness = 0.002, .regions = zone, .region_count = 1};
  topobayes_stream* stream;
  topobayes_status status = topobayes_stream_create(model, &options, &stream, &error);
  free(zone);
  topobayes_model_destroy(model);
  if (status) return fprintf(stderr, "%s\n", error.message), 1;

  static int64_t ticks[BLOCK_SPIKES], units[BLOCK_SPIKES];
  int64_t now = 0, count = 0, tick, unit;
  while (!status && scanf("%" SCNd64 " %" SCNd64, &tick, &unit) == 2) {
    if (tick >= now + BLOCK_TICKS || count == BLOCK_SPIKES) {
      now = tick - tick % BLOCK_TICKS;
      status = on_block(stream, ticks, units, count, now);
      count = 0;
    }
    ticks[count] = tick, units[count++] = unit;
  }
  if (!status) status = on_block(stream, ticks, units, count, now + BLOCK_TICKS);

  topobayes_lost_spikes lost;
  topobayes_stream_lost(stream, &lost);
  fprintf(stderr, "%s; spikes lost: %" PRId64 " late, %" PRId64 " unknown, %" PRId64 " overflow\n",
          topobayes_status_message(status), lost.late, lost.unknown, lost.overflow);
  topobayes_stream_destroy(stream);
  return status;
}
