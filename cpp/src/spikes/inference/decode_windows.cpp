#include <algorithm>
#include <cmath>

#include "spikes/inference/decode.hpp"
#include "spikes/inference/thread_workers.hpp"

namespace topobayes::spikes {
namespace {

/// One thread's stages and scratch memory.
struct WindowWorker {
  explicit WindowWorker(const Pipeline& pipeline)
      : observation_model(pipeline.make_observation_model()), summarizer(pipeline) {}

  std::unique_ptr<ObservationModel> observation_model;
  PosteriorSummarizer summarizer;
  ObservationBlock block;
  std::vector<double> spike_counts;
  std::vector<WindowLikelihood> likelihoods;
  AlignedVector<double> weights;
};

/// Large enough that a large table crosses the memory bus rarely, and small enough to keep all threads busy.
Index choose_moment_block_size(const Model& model, Index window_count) {
  constexpr Index kMinScores = 1 << 15, kMaxProducts = Index{1} << 33;
  const Index slot_count = model.tiling().slot_count();
  const Index max_size = std::min(std::clamp<Index>(2 * model.unit_count(), 256, 2048),
                                  ceil_div(kMaxProducts, slot_count * model.unit_count()));
  const Index balanced_size =
      ceil_div(window_count, round_up(ceil_div(window_count, max_size), max_threads()));
  return std::max(balanced_size, ceil_div(kMinScores, slot_count));
}

}  // namespace

void decode_windows(const Pipeline& pipeline, const ObservationSource& source, SilentWindows silent,
                    const Estimates& out) {
  const Model& model = pipeline.model();
  const Index window_count = source.window_count(), state_count = pipeline.state_count();
  if (window_count == 0) return;
  ThreadWorkers<WindowWorker> workers;
  const ObservationModel& first_model = *workers.get(0, pipeline).observation_model;
  // The moments are of the position alone, and cost as much as the state space has features.
  const bool uses_moments = !out.needs_weights() && first_model.has_upper_bound() &&
                            pipeline.mode_count() == 1 && !pipeline.position_noise() &&
                            model.space().feature_pair_count() <= model.space().axis_count();
  const Index block_size =
      uses_moments ? choose_moment_block_size(model, window_count) : first_model.block_size();

  parallel_for(ceil_div(window_count, block_size), [&](Index task, int thread) {
    auto& [observation_model, summarizer, block, spike_counts, likelihoods, weights] =
        workers.get(thread, pipeline);
    const Index end = std::min(window_count, (task + 1) * block_size);
    for (Index first = task * block_size; first < end; first += block.window_count()) {
      source.read(first, end - first, block);
      const Index count = block.window_count();
      spike_counts.resize(count), likelihoods.resize(count);
      const bool is_observed = observation_model->prepare(block, spike_counts.data());
      if (uses_moments) {
        const auto moments = observation_model->compute_moments(block.view(), model.features());
        for (Index w = 0; w < count; ++w) {
          summarizer.write(moments[w], out, first + w);
          likelihoods[w] = {nullptr, {moments[w].peak, moments[w].total}};
        }
      } else {
        weights.resize(block_size * state_count);
        observation_model->compute_likelihood(block.view(), pipeline.log_underflow_cutoff(), weights.data(),
                                              likelihoods.data());
        for (Index w = 0; w < count; ++w)
          summarizer.write(likelihoods[w].row, likelihoods[w].normalizer.total, out, first + w);
      }
      for (Index w = 0; w < count; ++w) {
        if (out.spike_counts) out.spike_counts[first + w] = spike_counts[w];
        if (out.is_observed) out.is_observed[first + w] = is_observed;
        if (out.log_evidence)
          out.log_evidence[first + w] =
              likelihoods[w].normalizer.peak + std::log(likelihoods[w].normalizer.total);
        if (silent == SilentWindows::nan && spike_counts[w] == 0) summarizer.write_missing(out, first + w);
      }
    }
  });
}

}  // namespace topobayes::spikes
