// The filter, the smoother and the most probable path.
//
// The last two split each long epoch into segments of about √windows, store only the messages that enter each
// segment (its checkpoints), and recompute a segment's beliefs when they are needed.

#include <algorithm>
#include <cmath>

#include "spikes/inference/decode.hpp"
#include "spikes/inference/forward_filter.hpp"
#include "spikes/inference/thread_workers.hpp"

namespace topobayes::spikes {
namespace {

struct Segment {
  Index first, size;
};

/// Consecutive segments of `segment_size` windows within each epoch. An epoch of up to `max_unsplit_size`
/// windows is one segment.
struct Segmentation {
  Segmentation(const ObservationSource& source, Index segment_size, Index max_unsplit_size = 0) {
    const auto& starts = source.epoch_offsets();
    for (Index epoch = 0; epoch + 1 < std::ssize(starts); ++epoch) {
      const Index size =
          starts[epoch + 1] - starts[epoch] <= max_unsplit_size ? max_unsplit_size : segment_size;
      for (Index first = starts[epoch]; first < starts[epoch + 1]; first += size) {
        segments.push_back({first, std::min(size, starts[epoch + 1] - first)});
      }
      if (std::ssize(segments) > epoch_offsets.back()) epoch_offsets.push_back(std::ssize(segments));
    }
  }
  Index epoch_count() const { return std::ssize(epoch_offsets) - 1; }

  std::vector<Segment> segments;
  std::vector<Index> epoch_offsets{0};  ///< The first segment of each epoch that has any, then their number.
};

/// By segment. The first segment that a pass visits in an epoch has none.
using Checkpoints = std::vector<std::optional<SlotArray>>;

/// One thread's stages and scratch memory.
class SequenceWorker {
 public:
  SequenceWorker(const Pipeline& pipeline, const ObservationSource& source, Semiring semiring)
      : forward(pipeline, Direction::forward, semiring),
        backward(pipeline, Direction::backward, semiring),
        summarizer(pipeline),
        belief(pipeline.state_count()),
        pipeline_(pipeline),
        source_(source),
        observation_model_(pipeline.make_observation_model()),
        row_size_(observation_model_->row_size()) {}

  Index block_size() const { return observation_model_->block_size(); }

  /// Computes a segment's likelihoods, and writes the estimates that depend only on its observations.
  void load(Segment segment, const Estimates& out = {}) {
    segment_ = segment;
    likelihood_storage_.reserve(segment.size * row_size_), likelihoods_.resize(segment.size);
    for (Index w = 0; w < segment.size; w += block_.window_count()) {
      check_interrupt();
      const Index first = segment.first + w;
      source_.read(first, std::min(block_size(), segment.size - w), block_);
      extend(likelihood_storage_, (w + block_.window_count()) * row_size_);
      const bool is_observed =
          observation_model_->prepare(block_, out.spike_counts ? out.spike_counts + first : nullptr);
      if (out.is_observed) std::fill_n(out.is_observed + first, block_.window_count(), is_observed);
      observation_model_->compute_likelihood(block_.view(), pipeline_.log_underflow_cutoff(),
                                             &likelihood_storage_[w * row_size_], &likelihoods_[w]);
    }
  }

  /// Advances `filter` over window `w` of the loaded segment, and returns the sum of the belief that it
  /// writes.
  double process_window(ForwardFilter& filter, Index w, double* window_belief, const Estimates& out = {}) {
    if (w % 64 == 63) check_interrupt();
    const double total = filter.process_window(likelihoods_[w].row, window_belief);
    if (out.log_evidence)
      out.log_evidence[segment_.first + w] = likelihoods_[w].normalizer.peak + std::log(total);
    return total;
  }

  /// Runs the forward filter over the loaded segment from `checkpoint`, and stores each window's belief.
  void store_beliefs(const std::optional<SlotArray>& checkpoint, const Estimates& out = {}) {
    resume(forward, checkpoint);
    beliefs_.reserve(segment_.size * belief.size());
    for (Index w = 0; w < segment_.size; ++w) {
      extend(beliefs_, (w + 1) * belief.size());
      process_window(forward, w, get_stored_belief(w), out);
    }
  }
  double* get_stored_belief(Index w) { return &beliefs_[w * belief.size()]; }

  /// Multiplies a stored belief by the backward message, and returns its sum.
  double combine_with_future(Index w) {
    return posterior_kernels().multiply(backward.message().data(), get_stored_belief(w), 1,
                                        belief.size() / kTileSize, get_stored_belief(w));
  }

  void compute_checkpoints(const Segmentation& segmentation, Index epoch, Direction direction,
                           Checkpoints& checkpoints) {
    const bool is_forward = direction == Direction::forward;
    const Index first = segmentation.epoch_offsets[epoch], last = segmentation.epoch_offsets[epoch + 1] - 1;
    const Index increment = is_forward ? 1 : -1;
    ForwardFilter& filter = is_forward ? forward : backward;
    filter.reset();
    for (Index s = is_forward ? first : last; s != (is_forward ? last : first); s += increment) {
      load(segmentation.segments[s]);
      for (Index i = 0; i < segment_.size; ++i)
        process_window(filter, is_forward ? i : segment_.size - 1 - i, belief.data());
      checkpoints[s + increment] = filter.message();
    }
  }

  static void resume(ForwardFilter& filter, const std::optional<SlotArray>& checkpoint) {
    checkpoint ? filter.set_message(*checkpoint) : filter.reset();
  }

  ForwardFilter forward, backward;
  PosteriorSummarizer summarizer;
  SlotArray belief;

 private:
  /// Arrays grow one block at a time, so that zeroing a large one cannot delay an interrupt.
  static void extend(AlignedVector<double>& array, Index size) {
    if (std::ssize(array) < size) array.resize(size);
  }

  const Pipeline& pipeline_;
  const ObservationSource& source_;
  std::unique_ptr<ObservationModel> observation_model_;
  Index row_size_;
  Segment segment_{};
  ObservationBlock block_;
  std::vector<WindowLikelihood> likelihoods_;
  AlignedVector<double> likelihood_storage_, beliefs_;
};

/// An epoch that is not split needs no checkpoints, which saves over half of its work.
Segmentation split_for_checkpoints(const Pipeline& pipeline, const ObservationSource& source,
                                   Index block_size) {
  constexpr Index kMaxUnsplitValues = 3 << 19;
  const auto root = static_cast<Index>(std::sqrt(source.window_count() / 2));
  return {source, std::max(block_size, root), kMaxUnsplitValues / pipeline.state_count()};
}

}  // namespace

void run_filter(const Pipeline& pipeline, const ObservationSource& source, const Estimates& out) {
  ThreadWorkers<SequenceWorker> workers;
  const auto get_worker = [&](int thread) -> auto& {
    return workers.get(thread, pipeline, source, Semiring::sum_product);
  };
  const Segmentation segmentation(source, get_worker(0).block_size());
  parallel_for(segmentation.epoch_count(), [&](Index epoch, int thread) {
    SequenceWorker& worker = get_worker(thread);
    worker.forward.reset();
    for (Index s = segmentation.epoch_offsets[epoch]; s < segmentation.epoch_offsets[epoch + 1]; ++s) {
      const Segment segment = segmentation.segments[s];
      worker.load(segment, out);
      for (Index w = 0; w < segment.size; ++w) {
        const double total = worker.process_window(worker.forward, w, worker.belief.data(), out);
        worker.summarizer.write(worker.belief.data(), total, out, segment.first + w);
      }
    }
  });
}

void run_smoother(const Pipeline& pipeline, const ObservationSource& source, const Estimates& out) {
  ThreadWorkers<SequenceWorker> workers;
  const auto get_worker = [&](int thread) -> auto& {
    return workers.get(thread, pipeline, source, Semiring::sum_product);
  };
  const Segmentation segmentation = split_for_checkpoints(pipeline, source, get_worker(0).block_size());
  Checkpoints from_past(segmentation.segments.size()), from_future(segmentation.segments.size());
  parallel_for(2 * segmentation.epoch_count(), [&](Index task, int thread) {
    const bool is_forward = task % 2 == 0;
    get_worker(thread).compute_checkpoints(segmentation, task / 2,
                                           is_forward ? Direction::forward : Direction::backward,
                                           is_forward ? from_past : from_future);
  });
  parallel_for(std::ssize(segmentation.segments), [&](Index s, int thread) {
    SequenceWorker& worker = get_worker(thread);
    const Segment segment = segmentation.segments[s];
    worker.load(segment, out);
    worker.store_beliefs(from_past[s], out);
    worker.resume(worker.backward, from_future[s]);
    for (Index w = segment.size - 1; w >= 0; --w) {
      worker.summarizer.write(worker.get_stored_belief(w), worker.combine_with_future(w), out,
                              segment.first + w);
      worker.process_window(worker.backward, w, worker.belief.data());
    }
  });
}

void find_most_probable_path(const Pipeline& pipeline, const ObservationSource& source, double* path) {
  ThreadWorkers<SequenceWorker> workers;
  const auto get_worker = [&](int thread) -> auto& {
    return workers.get(thread, pipeline, source, Semiring::max_product);
  };
  const Segmentation segmentation = split_for_checkpoints(pipeline, source, get_worker(0).block_size());
  const StateSpace& space = pipeline.model().space();
  const Tiling& tiling = pipeline.model().tiling();
  Checkpoints from_past(segmentation.segments.size());
  parallel_for(segmentation.epoch_count(), [&](Index epoch, int thread) {
    SequenceWorker& worker = get_worker(thread);
    worker.compute_checkpoints(segmentation, epoch, Direction::forward, from_past);
    // While backtracking, the backward message is T(state → the state chosen for the next window).
    SlotArray indicator(pipeline.state_count());
    worker.backward.reset();
    for (Index s = segmentation.epoch_offsets[epoch + 1] - 1; s >= segmentation.epoch_offsets[epoch]; --s) {
      const Segment segment = segmentation.segments[s];
      worker.load(segment);
      worker.store_beliefs(from_past[s]);
      for (Index w = segment.size - 1; w >= 0; --w) {
        worker.combine_with_future(w);
        const Index state =
            posterior_kernels().find_peak(worker.get_stored_belief(w), indicator.size() / kTileSize);
        space.write_center(tiling.get_bin(state % tiling.slot_count()),
                           path + (segment.first + w) * space.coordinate_count());
        indicator[state] = 1;
        worker.backward.predict_state(indicator.data(), 1);
        indicator[state] = 0;
      }
    }
  });
}

}  // namespace topobayes::spikes
