#include <algorithm>
#include <cmath>

#include "c_api/boundary.hpp"
#include "tlsa/decoding/volume_decoder.hpp"

using namespace topobayes;
using namespace topobayes::c_api;
using tlsa::StreamingVolumeDecoder;

struct topobayes_volume_decoder {
  StreamingVolumeDecoder decoder;
};

topobayes_status topobayes_volume_decoder_load(const char* path, int64_t subject,
                                               topobayes_volume_decoder** decoder, topobayes_error* error) {
  return create_handle(decoder, error, [&] {
    return StreamingVolumeDecoder(read_file(path, StreamingVolumeDecoder::kArchiveKind), subject);
  });
}

topobayes_status topobayes_volume_decoder_parse(const void* bytes, int64_t size, int64_t subject,
                                                topobayes_volume_decoder** decoder, topobayes_error* error) {
  return create_handle(decoder, error, [&] {
    return StreamingVolumeDecoder(read_bytes(bytes, size, StreamingVolumeDecoder::kArchiveKind), subject);
  });
}

void topobayes_volume_decoder_destroy(topobayes_volume_decoder* decoder) { delete decoder; }

topobayes_status topobayes_volume_decoder_describe(const topobayes_volume_decoder* handle,
                                                   topobayes_volume_info* info) {
  if (!handle || !info) return TOPOBAYES_BAD_ARGUMENT;
  const StreamingVolumeDecoder& decoder = handle->decoder;
  *info = {decoder.feature_count(), decoder.grid_size(),
           decoder.grid_size() ? decoder.grid_shape().data() : nullptr, decoder.covariate_count(),
           decoder.covariance().data()};
  return TOPOBAYES_OK;
}

topobayes_status topobayes_volume_decoder_set_baseline(topobayes_volume_decoder* handle, int32_t baseline) {
  if (!handle || baseline < 0 || baseline > TOPOBAYES_BASELINE_STANDARDIZE) return TOPOBAYES_BAD_ARGUMENT;
  handle->decoder.set_baseline(static_cast<StreamingVolumeDecoder::Baseline>(baseline));
  return TOPOBAYES_OK;
}

topobayes_status topobayes_volume_decoder_reset(topobayes_volume_decoder* handle) {
  if (!handle) return TOPOBAYES_BAD_ARGUMENT;
  handle->decoder.reset();
  return TOPOBAYES_OK;
}

// Arguments are checked here as well as in the decoder, since throwing would allocate.

topobayes_status topobayes_volume_decoder_push(topobayes_volume_decoder* handle, const float* volume,
                                               int64_t size, int32_t order, double* mean) {
  if (!handle || !volume || size < 1 || order < 0 || order > TOPOBAYES_LAST_AXIS_FASTEST)
    return TOPOBAYES_BAD_ARGUMENT;
  StreamingVolumeDecoder& decoder = handle->decoder;
  if (size != (order ? decoder.grid_size() : decoder.feature_count())) return TOPOBAYES_BAD_ARGUMENT;
  decoder.push(std::span(volume, size), static_cast<StreamingVolumeDecoder::Order>(order));
  if (mean) decoder.compute_mean(std::span(mean, decoder.covariate_count()));
  return TOPOBAYES_OK;
}

topobayes_status topobayes_volume_decoder_classify(const topobayes_volume_decoder* handle,
                                                   const double* candidates, int64_t count,
                                                   const double* log_prior, double* log_posterior) {
  if (!handle || !candidates || count < 1 || !log_posterior) return TOPOBAYES_BAD_ARGUMENT;
  const std::span rows(candidates, count * handle->decoder.covariate_count()),
      prior(log_prior, log_prior ? count : 0);
  if (!std::ranges::all_of(rows, [](double x) { return std::isfinite(x); })) return TOPOBAYES_BAD_ARGUMENT;
  const bool is_normalized = tlsa::compute_log_posteriors(handle->decoder.get_likelihood(), rows, prior,
                                                          std::span(log_posterior, count));
  return is_normalized ? TOPOBAYES_OK : TOPOBAYES_BAD_ARGUMENT;
}
