#pragma once

// Batch decoding: observations → likelihood → dynamics → summary. No (windows, states) array is held, apart
// from a posterior that the caller requests.

#include "spikes/inference/summarizer.hpp"
#include "spikes/pipeline.hpp"

namespace topobayes::spikes {

enum class SilentWindows { decode, nan };

/// Without dynamics: each window independently.
void decode_windows(const Pipeline& pipeline, const ObservationSource& source, SilentWindows silent,
                    const Estimates& out);

/// With dynamics: each window given the earlier ones of its epoch.
void run_filter(const Pipeline& pipeline, const ObservationSource& source, const Estimates& out);

/// With dynamics: each window given its whole epoch.
void run_smoother(const Pipeline& pipeline, const ObservationSource& source, const Estimates& out);

/// With dynamics: each epoch's most probable sequence of states and of jumps, as (windows, coordinates)
/// centres.
void find_most_probable_path(const Pipeline& pipeline, const ObservationSource& source, double* path);

/// The filter if `is_causal` and otherwise the smoother; without dynamics, independent windows.
inline void decode(const Pipeline& pipeline, const ObservationSource& source, bool is_causal,
                   const Estimates& out) {
  if (!pipeline.transition()) return decode_windows(pipeline, source, SilentWindows::decode, out);
  (is_causal ? run_filter : run_smoother)(pipeline, source, out);
}

}  // namespace topobayes::spikes
