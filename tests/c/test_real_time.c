/* A simulated day of steps makes no allocation and no system call, so its memory is flat. */
#define _GNU_SOURCE
#include "check.h"

#if defined(__GLIBC__) && !defined(SANITIZED)
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long allocations;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t),
    *__libc_memalign(size_t, size_t);
#pragma GCC visibility push(default)
void* malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void* calloc(size_t count, size_t size) { return ++allocations, __libc_calloc(count, size); }
void* realloc(void* old, size_t size) { return ++allocations, __libc_realloc(old, size); }
void* aligned_alloc(size_t alignment, size_t size) { return ++allocations, __libc_memalign(alignment, size); }
int posix_memalign(void** out, size_t alignment, size_t size) {
  return !(*out = aligned_alloc(alignment, size));
}
#pragma GCC visibility pop

enum { DAY = 24 * 3600 * 50, TICKS = 600 };

static int64_t run(topobayes_stream* stream, int64_t steps) {
  static double numbers[6][4 * BINS], counts[UNITS] = {1, 0, 2};
  const topobayes_estimates out = {.map = numbers[0],
                                   .mean = numbers[1],
                                   .spread = numbers[2],
                                   .spikes = numbers[3],
                                   .regions = numbers[4]};
  int64_t windows = 0, closed;
  for (int64_t now = 0; now < steps * TICKS; now += TICKS) {
    int64_t ticks[6], units[6];
    for (int i = 0; i < 6; ++i) ticks[i] = now + draw(3 * TICKS) - TICKS, units[i] = draw(UNITS + 1);
    if (!draw(50)) ticks[0] = INT64_MAX;
    topobayes_stream_push(stream, ticks, units, 6);
    if (!draw(1000)) topobayes_stream_mark_gap(stream, now, now + draw(5000));
    if (!draw(1000)) topobayes_stream_advance(stream, INT64_MAX, 4, &out, &closed);
    if (!draw(1000)) topobayes_stream_posterior(stream, numbers[5]);
    topobayes_stream_advance(stream, now + TICKS, 4, &out, &closed);
    windows += closed;
  }
  topobayes_stream_reset(stream, 0);
  topobayes_stream_push_counts(stream, counts, 1, &out);
  return windows;
}

int main(void) {
  const topobayes_model_arrays arrays = random_arrays((double[]){40, 5});
  static double region[BINS] = {1}, mean[8], candidates[16] = {1};
  static float volume[1 << 16];
  topobayes_stream_options options = {.tick_rate = 30000, .regions = region, .region_count = 1};
  topobayes_model* model;
  topobayes_stream *filter, *sliding;
  topobayes_volume_decoder* volumes;
  topobayes_volume_info info;
  OK(topobayes_model_create(&arrays, &model, NULL));
  OK(topobayes_stream_create(model, &options, &filter, NULL));
  options.no_dynamics = 1, options.window = 0.1, options.step = 0.02, options.capacity = 20;
  OK(topobayes_stream_create(model, &options, &sliding, NULL));
  topobayes_model *momentum, *switching;
  topobayes_stream* with_modes[2];
  OK(topobayes_model_load(MOMENTUM_FILE, &momentum, NULL));
  OK(topobayes_model_with_dynamics(model, &(topobayes_dynamics_options){.dynamics = TOPOBAYES_SWITCHING},
                                   &switching, NULL));
  OK(topobayes_stream_create(momentum, &(topobayes_stream_options){.tick_rate = 30000}, &with_modes[0],
                             NULL));
  OK(topobayes_stream_create(switching, &(topobayes_stream_options){.tick_rate = 30000}, &with_modes[1],
                             NULL));
  topobayes_model* clusterless;
  topobayes_stream* marked;
  OK(topobayes_model_load(MARKS_FILE, &clusterless, NULL));
  OK(topobayes_stream_create(clusterless, &(topobayes_stream_options){.tick_rate = 30000}, &marked, NULL));
  OK(topobayes_volume_decoder_load(TLSA_FILE, 0, &volumes, NULL));
  OK(topobayes_volume_decoder_describe(volumes, &info));
  CHECK(allocations > 0);

  if (fork() == 0) {
    /* From here, where the kernel offers this mode, any system call but read, write and exit ends the child.
     */
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
      puts("system calls are not checked here"), fflush(stdout);
    allocations = 0;
    int fine = run(filter, DAY) == DAY && run(sliding, DAY / 100) == DAY / 100 - 4;
    for (int i = 0; i < 2; ++i)
      fine &= run(with_modes[i], 10000) == 10000 && !topobayes_stream_mode_probability(with_modes[i], mean);
    for (int64_t step = 0, closed; step < DAY; ++step) {
      const int64_t tick = step * TICKS, group = step % 2;
      fine &=
          !topobayes_stream_push_marks(marked, &tick, &group, (double[]){100 + draw(60), 80, 110, NAN}, 1, 4);
      fine &= !topobayes_stream_advance(marked, tick + TICKS, 1, &(topobayes_estimates){.spikes = mean},
                                        &closed) &&
              mean[0] == 1;
    }
    for (int i = 0; i < 100; ++i) {
      volume[0] = (float)i;
      fine &= !topobayes_volume_decoder_push(volumes, volume, info.features, TOPOBAYES_FITTED_FEATURES, mean);
      fine &= !topobayes_volume_decoder_classify(volumes, candidates, 2, NULL, mean);
    }
    candidates[0] = 1e200; /* its score overflows */
    fine &= topobayes_volume_decoder_classify(volumes, candidates, 1, NULL, mean) == TOPOBAYES_BAD_ARGUMENT;
    syscall(SYS_exit, allocations ? 2 : !fine);
  }
  int status;
  wait(&status);
  CHECK(WIFEXITED(status) && "a system call was made");
  CHECK(WEXITSTATUS(status) != 2 && "memory was allocated");
  CHECK(WEXITSTATUS(status) == 0);
  return 0;
}
#else
int main(void) { return 77; /* skipped: it replaces glibc's malloc, as a sanitizer does too */ }
#endif
