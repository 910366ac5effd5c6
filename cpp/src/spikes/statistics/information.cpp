#include "spikes/statistics/information.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>

#include "core/error.hpp"
#include "kernels/spikes/circular_shifts.hpp"
#include "spikes/inference/thread_workers.hpp"

namespace topobayes::spikes {
namespace {

constexpr Index kMaxSpikesPerTable = 0xffff;
constexpr double kTieTolerance = 1e-13;  // relative to the largest term of a score

/// The trajectory as segments within one bin, as offsets into a table of cumulative spike counts.
///
/// Sample t = column · row_count + row is stored at (row, column), and the columns continue into a second
/// lap. A shift by row_count samples is then the next column, so a segment's count in all shifts is the
/// difference of two contiguous rows, whatever the number of spikes.
struct SegmentLayout {
  struct Bin {
    double sample_count = 0;
    std::vector<Index> offsets;  ///< The start and stop of each segment.
  };

  SegmentLayout(std::span<const Index> sample_bins, Index shift_count)
      : shift_count(shift_count),
        row_count(std::ssize(sample_bins) / shift_count),
        stride(shift_count + round_up(shift_count, kShiftBlockSize)) {
    for (Index start = 0, stop = 0; start < std::ssize(sample_bins); start = stop) {
      while (stop < std::ssize(sample_bins) && sample_bins[stop] == sample_bins[start]) ++stop;
      if (sample_bins[start] < 0) continue;
      used_sample_count += static_cast<double>(stop - start);
      Bin& bin = bins[sample_bins[start]];
      bin.sample_count += static_cast<double>(stop - start);
      bin.offsets.insert(bin.offsets.end(), {get_offset(start), get_offset(stop)});
    }
  }

  Index get_offset(Index sample) const { return sample % row_count * stride + sample / row_count; }

  Index shift_count, row_count, stride;
  double used_sample_count = 0;
  std::map<Index, Bin> bins;
};

/// One thread's working memory.
class ShiftTester {
 public:
  explicit ShiftTester(const SegmentLayout& layout) : layout_(layout) {}

  double compute_p_value(std::span<const Index> spikes) {
    const Index spike_count = std::ssize(spikes);
    tables_.resize(ceil_div(spike_count, kMaxSpikesPerTable));
    for (Index first = 0; auto& table : tables_) {
      fill_table(spikes.subspan(first, std::min(kMaxSpikesPerTable, spike_count - first)), table);
      first += kMaxSpikesPerTable;
    }
    for (Index n = std::ssize(n_log_n_); n <= spike_count; ++n) n_log_n_.push_back(n * std::log(n));

    // The log-likelihood ratio against a constant rate: Σ_bins n · log(n / samples) − N · log(N / Σ samples).
    scores_.assign(round_up(layout_.shift_count, kShiftBlockSize), 0);
    for (Index first = 0; first < layout_.shift_count; first += kShiftBlockSize) {
      check_interrupt();
      std::array<std::int32_t, kShiftBlockSize> totals{};
      for (const auto& [index, bin] : layout_.bins) {
        std::array<std::int32_t, kShiftBlockSize> counts{};
        for (const auto& table : tables_) {
          circular_shift_kernels().add_segment_counts(&table[first], bin.offsets.data(),
                                                      std::ssize(bin.offsets) / 2, counts.data());
        }
        const double log_occupancy = std::log(bin.sample_count / layout_.used_sample_count);
        for (Index s = 0; s < kShiftBlockSize; ++s)
          scores_[first + s] += n_log_n_[counts[s]] - counts[s] * log_occupancy;
        std::ranges::transform(totals, counts, totals.begin(), std::plus());
      }
      for (Index s = 0; s < kShiftBlockSize; ++s) scores_[first + s] -= n_log_n_[totals[s]];
    }
    const double limit = scores_[0] - kTieTolerance * (1 + n_log_n_[spike_count]);
    const auto exceedance_count = std::count_if(scores_.begin(), scores_.begin() + layout_.shift_count,
                                                [&](double score) { return score >= limit; });
    return static_cast<double>(exceedance_count) / static_cast<double>(layout_.shift_count);
  }

 private:
  /// Writes the number of spikes before each sample, modulo 2¹⁶.
  void fill_table(std::span<const Index> spikes, std::vector<std::uint16_t>& table) const {
    const Index stride = layout_.stride, row_count = layout_.row_count;
    table.assign((row_count + 1) * stride, 0);
    std::uint16_t *const first_row = table.data(), *const totals = first_row + row_count * stride;
    for (const Index sample : spikes) {
      const Index offset = layout_.get_offset(sample);
      for (Index column = sample / row_count, i = offset + stride; column < stride;
           column += layout_.shift_count, i += layout_.shift_count) {
        ++table[i];
      }
      ++first_row[sample / row_count];
    }
    // The first row holds the totals of one lap's columns, and becomes their running sum.
    std::copy_n(first_row, layout_.shift_count, totals);
    first_row[0] = 0;
    for (Index column = 1, source = 0; column < stride; ++column) {
      first_row[column] = static_cast<std::uint16_t>(first_row[column - 1] + totals[source]);
      if (++source == layout_.shift_count) source = 0;
    }
    for (std::uint16_t* row = first_row; row + stride < totals; row += stride) {
      std::transform(row, row + stride, row + stride, row + stride, std::plus<std::uint16_t>());
    }
  }

  const SegmentLayout& layout_;
  std::vector<std::vector<std::uint16_t>> tables_;
  std::vector<double> n_log_n_{0}, scores_;
};

}  // namespace

std::vector<double> test_spatial_information(std::span<const Index> sample_bins,
                                             std::span<const std::span<const Index>> spike_samples,
                                             Index shift_count) {
  const Index sample_count = std::ssize(sample_bins);
  require(shift_count > 0 && sample_count > 0 && sample_count % shift_count == 0, "the number of samples is ",
          sample_count, "; expected a multiple of ", shift_count);
  for (const auto spikes : spike_samples) {
    require(std::ranges::all_of(spikes, [&](Index sample) { return sample >= 0 && sample < sample_count; }),
            "a spike's sample index is out of range");
  }
  const SegmentLayout layout(sample_bins, shift_count);
  std::vector<double> p_values(spike_samples.size());
  ThreadWorkers<ShiftTester> testers;
  parallel_for(std::ssize(p_values), [&](Index unit, int thread) {
    p_values[unit] = testers.get(thread, layout).compute_p_value(spike_samples[unit]);
  });
  return p_values;
}

}  // namespace topobayes::spikes
