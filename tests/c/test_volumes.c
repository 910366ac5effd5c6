#include "check.h"

int main(void) {
  topobayes_volume_decoder* decoder;
  topobayes_volume_info info;
  topobayes_error error;
  CHECK(topobayes_volume_decoder_load(TLSA_FILE, 99, &decoder, &error) == TOPOBAYES_BAD_ARGUMENT);
  CHECK(strstr(error.message, "subject 99"));
  CHECK(topobayes_volume_decoder_load(SPIKE_FILE, 0, &decoder, NULL) == TOPOBAYES_BAD_FILE);
  OK(topobayes_volume_decoder_load(TLSA_FILE, 0, &decoder, NULL));
  OK(topobayes_volume_decoder_describe(decoder, &info));
  CHECK(info.covariates <= 8 && info.covariance[0] > 0);

  float* volume = malloc(info.features * sizeof(float));
  double mean[8], baseline_mean[8], candidates[16] = {1}, log_posterior[2];
  for (int v = 0; v < info.features; ++v) volume[v] = draw(100) / 100.0f;
  OK(topobayes_volume_decoder_set_baseline(decoder, TOPOBAYES_BASELINE_NONE));
  OK(topobayes_volume_decoder_push(decoder, volume, info.features, TOPOBAYES_FITTED_FEATURES, mean));
  OK(topobayes_volume_decoder_classify(decoder, candidates, 2, NULL, log_posterior));
  CLOSE(exp(log_posterior[0]) + exp(log_posterior[1]), 1);

  /* With a running baseline, a run's first volume leaves the prior unchanged. */
  OK(topobayes_volume_decoder_set_baseline(decoder, TOPOBAYES_BASELINE_CENTER));
  OK(topobayes_volume_decoder_push(decoder, volume, info.features, TOPOBAYES_FITTED_FEATURES, baseline_mean));
  OK(topobayes_volume_decoder_classify(decoder, candidates, 2, (double[]){log(3), 0}, log_posterior));
  CLOSE(exp(log_posterior[0]), 0.75);
  CHECK(baseline_mean[0] != mean[0]);

  CHECK(topobayes_volume_decoder_push(decoder, volume, info.features - 1, TOPOBAYES_FITTED_FEATURES, mean) ==
        TOPOBAYES_BAD_ARGUMENT);
  CHECK(topobayes_volume_decoder_push(decoder, volume, info.features, TOPOBAYES_FIRST_AXIS_FASTEST, mean) ==
        TOPOBAYES_BAD_ARGUMENT);
  const double invalid_priors[][2] = {{0, NAN}, {NAN, 0}, {0, INFINITY}, {-INFINITY, -INFINITY}};
  for (int i = 0; i < 4; ++i) {
    CHECK(topobayes_volume_decoder_classify(decoder, candidates, 2, invalid_priors[i], mean) ==
          TOPOBAYES_BAD_ARGUMENT);
  }
  free(volume);
  topobayes_volume_decoder_destroy(decoder);
  return 0;
}
