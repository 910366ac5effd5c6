#include "check.h"

static void decodes_as_the_textbook_does(void) {
  const topobayes_model_arrays arrays = random_arrays(NULL);
  topobayes_model* model;
  OK(topobayes_model_create(&arrays, &model, NULL));
  double counts[UNITS], posterior[BINS], mean[2], want[BINS], total = 0, row = 0;
  for (int u = 0; u < UNITS; ++u) counts[u] = draw(3);
  const topobayes_estimates out = {.mean = mean, .posterior = posterior};
  OK(topobayes_decode(model, counts, 1, 0, &out, NULL));
  for (int b = 0; b < BINS; ++b) {
    want[b] = 1;
    for (int u = 0; u < UNITS; ++u) {
      want[b] *= pow(arrays.rates[u * BINS + b], counts[u]) * exp(-0.02 * arrays.rates[u * BINS + b]);
    }
    total += want[b], row += want[b] * (b / COLUMNS);
  }
  for (int b = 0; b < BINS; ++b) CLOSE(posterior[b], want[b] / total);
  CLOSE(mean[0], row / total);

  topobayes_error error;
  counts[4] = -1;
  CHECK(topobayes_decode(model, counts, 1, 0, &out, &error) == TOPOBAYES_BAD_ARGUMENT);
  CHECK(strstr(error.message, "counts[0, 4] is -1"));
  topobayes_model_destroy(model);
}

static void opens_what_python_saved(void) {
  topobayes_model* model;
  topobayes_model_info info;
  OK(topobayes_model_load(SPIKE_FILE, &model, NULL));
  OK(topobayes_model_describe(model, &info));
  CHECK(info.units == 2 && info.unit_ids[1] == 17 && info.shape[0] == 3 && info.centers[2] == 2);
  CHECK(info.window == 0.1 && info.has_dynamics);
  double counts[2] = {0}, posterior[3];
  OK(topobayes_decode(model, counts, 1, 0, &(topobayes_estimates){.posterior = posterior}, NULL));
  CLOSE(posterior[0], 1 / (1 + exp(-0.5)));
  topobayes_model_destroy(model);
}

static void refuses(topobayes_model_arrays arrays, const char* cause) {
  topobayes_model* model;
  topobayes_error error;
  CHECK(topobayes_model_create(&arrays, &model, &error) == TOPOBAYES_BAD_ARGUMENT);
  CHECK(!model && strstr(error.message, cause));
}

static void names_bad_input(void) {
  const topobayes_model_arrays good = random_arrays(NULL);
  topobayes_model_arrays bad;
  bad = good, bad.rates = NULL, refuses(bad, "rates is NULL");
  bad = good, bad.units = -1, refuses(bad, "units (-1)");
  bad = good, bad.shape = (int64_t[]){1 << 20, 1 << 20}, refuses(bad, "shape[1]");
  bad = good, bad.window = NAN, refuses(bad, "window");
  bad = good, bad.diffusion = (double[]){1, -1}, refuses(bad, "diffusion");
  bad = good, bad.unit_ids = (int64_t[UNITS]){0}, refuses(bad, "repeated");
  bad = good, bad.prior = (double[BINS]){0}, refuses(bad, "prior");
  bad = good, bad.centers = (double[ROWS + COLUMNS]){0}, refuses(bad, "strictly increasing");

  topobayes_model* model;
  topobayes_error error;
  CHECK(topobayes_model_load("missing", &model, &error) == TOPOBAYES_UNREADABLE_FILE);
  CHECK(topobayes_model_load(".", &model, &error) == TOPOBAYES_UNREADABLE_FILE);
  CHECK(topobayes_model_load(TLSA_FILE, &model, &error) == TOPOBAYES_BAD_FILE &&
        strstr(error.message, "TLSA"));
  CHECK(topobayes_model_load(NULL, &model, NULL) == TOPOBAYES_BAD_ARGUMENT);
  CHECK(topobayes_model_load(SPIKE_FILE, NULL, NULL) == TOPOBAYES_BAD_ARGUMENT);
  CHECK(strstr(topobayes_status_message(TOPOBAYES_PAST_HORIZON), "horizon"));
  topobayes_model_destroy(NULL);
}

int main(void) {
  CHECK(topobayes_abi_version() == TOPOBAYES_ABI_VERSION);
  decodes_as_the_textbook_does();
  opens_what_python_saved();
  names_bad_input();
  return 0;
}
