#pragma once

// What the C functions for spike models and streams share.

#include <optional>

#include "c_api/boundary.hpp"
#include "spikes/decoder.hpp"
#include "spikes/inference/summarizer.hpp"

struct topobayes_model {
  explicit topobayes_model(topobayes::spikes::Decoder source);

  topobayes::spikes::Decoder decoder;
  std::vector<int64_t> shape;
  std::vector<double> centers;
};

namespace topobayes::c_api {

/// A copy of the caller's array, unless it is null.
template <class T>
std::optional<std::vector<T>> to_optional(const T* values, Index size) {
  return values ? std::optional(std::vector(values, values + size)) : std::nullopt;
}

/// The caller's value, unless it is 0.
inline std::optional<double> to_optional(double value) {
  return value != 0 ? std::optional(value) : std::nullopt;
}

inline spikes::Estimates to_estimates(const topobayes_estimates& out) {
  spikes::Estimates estimates;
  estimates.map = out.map, estimates.mean = out.mean, estimates.spread = out.spread;
  estimates.spike_counts = out.spikes, estimates.posterior = out.posterior;
  return estimates;
}

}  // namespace topobayes::c_api
