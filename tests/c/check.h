/* What the C tests share. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <topobayes/topobayes.h>

#define CHECK(holds) ((holds) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #holds), exit(1)))
#define OK(call) CHECK((call) == TOPOBAYES_OK)
#define CLOSE(a, b) CHECK(fabs((a) - (b)) < 1e-10)

#define SPIKE_FILE "spike_decoder_v1.tbd"
#define MOMENTUM_FILE "spike_decoder_v2.tbd"    /* on a track graph */
#define MARKS_FILE "spike_decoder_marks_v2.tbd" /* groups 0 and 1, with four marks */
#define TLSA_FILE "tlsa_v1.tbz"

enum { UNITS = 12, ROWS = 9, COLUMNS = 13, BINS = ROWS * COLUMNS };

/* A seeded generator, the same on every platform. */
static inline uint32_t draw(uint32_t below) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)((state >> 32) * below >> 32);
}

/* Random maps with 20 ms windows, and a random walk if `diffusion` is given. */
static inline topobayes_model_arrays random_arrays(const double* diffusion) {
  static const int64_t shape[] = {ROWS, COLUMNS};
  static double rates[UNITS * BINS];
  for (int i = 0; i < UNITS * BINS; ++i) rates[i] = 0.5 + draw(300) / 10.0;
  const topobayes_model_arrays arrays = {
      .units = UNITS, .axes = 2, .shape = shape, .rates = rates, .window = 0.02, .diffusion = diffusion};
  return arrays;
}
