#include "spikes/observation/spike_trains.hpp"

#include <numeric>

#include "core/error.hpp"

namespace topobayes::spikes {
namespace {

/// Whether window `first` is inside a valid interval. Reduces `count` to the run of such windows.
bool is_recorded(std::span<const double> valid, const WindowSequence& windows, Index first, Index& count) {
  const auto count_edges_before = [&](Index k) {
    // Lowered once to match the window's own start, and once more for rounding.
    const auto is_before = [&](double edge) {
      return windows.lower_edge(windows.lower_edge(edge)) <= windows.get_start(k);
    };
    return std::ranges::partition_point(valid, is_before) - valid.begin();
  };
  const auto is_inside = [&](Index k) {
    const auto edges = count_edges_before(k);
    return edges % 2 == 1 && windows.get_end(k) <= valid[edges];
  };
  const bool recorded = is_inside(first);
  const Index last = first + count - 1;
  if (count_edges_before(first) == count_edges_before(last) && is_inside(last) == recorded) return recorded;
  Index run_length = 1;
  while (run_length < count && is_inside(first + run_length) == recorded) ++run_length;
  count = run_length;
  return recorded;
}

}  // namespace

SpikeTrainSource::SpikeTrainSource(std::vector<SpikeTrain> trains, std::span<const double> epochs,
                                   double window, double step)
    : trains_(std::move(trains)) {
  double total = 0;
  for (std::size_t i = 0; i + 1 < epochs.size(); i += 2) {
    const double start = epochs[i], stop = epochs[i + 1];
    total += (stop - start) / step;
    require(total < kMaxWindows, "epochs hold ", total, " windows or more, ", step,
            " s apart, and the limit is ", kMaxWindows, ". Are they in seconds?");
    require(std::min(window, step) > 16 * DBL_EPSILON * std::max(std::abs(start), std::abs(stop)),
            "epochs reach ", stop, " s, where float64 cannot resolve windows of ", window, " s");
    windows_.push_back({start, window, step});
    epoch_offsets_.push_back(window_count() + windows_.back().count_ended(stop));
  }
}

void SpikeTrainSource::read(Index first, Index max_count, ObservationBlock& block) const {
  const Index epoch = std::ranges::upper_bound(epoch_offsets_, first) - epoch_offsets_.begin() - 1;
  const WindowSequence& windows = windows_[epoch];
  Index count = std::min(max_count, epoch_offsets_[epoch + 1] - first);
  first -= epoch_offsets_[epoch];
  block.clear();
  for (std::int32_t unit = 0; unit < unit_count(); ++unit) {
    const auto& valid = trains_[unit].valid_intervals;
    if (valid && !is_recorded(*valid, windows, first, count)) block.absent_units.push_back(unit);
  }
  block.window_edges.resize(2 * count);
  const std::span starts(block.window_edges.data(), count), ends(block.window_edges.data() + count, count);
  for (Index w = 0; w < count; ++w)
    starts[w] = windows.get_start(first + w), ends[w] = windows.get_end(first + w);

  // Lists (window, unit, spikes) by unit, and then sorts the list by window.
  std::vector<Index>& entries = block.scratch;
  entries.clear();
  block.offsets.assign(count + 2, 0);
  const double per_step = 1 / windows.step;
  for (std::int32_t unit = 0; unit < unit_count(); ++unit) {
    if (std::ranges::binary_search(block.absent_units, unit)) continue;
    const auto times = trains_[unit].times;
    auto spike = std::ranges::lower_bound(times, starts[0]), window_end = spike;
    for (Index w = 0; w < count && spike != times.end() && *spike < ends.back(); ++w) {
      w = std::clamp(static_cast<Index>((*spike - ends[0]) * per_step), w, count - 1);
      while (ends[w] <= *spike) ++w;
      while (spike != times.end() && *spike < starts[w]) ++spike;
      while (window_end != times.end() && *window_end < ends[w]) ++window_end;
      if (window_end > spike)
        entries.insert(entries.end(), {w, unit, window_end - spike}), ++block.offsets[w + 2];
      while (w + 1 < count && spike != times.end() && *spike < starts[w + 1]) ++spike;
    }
  }
  std::partial_sum(block.offsets.begin(), block.offsets.end(), block.offsets.begin());
  block.units.resize(block.offsets.back()), block.weights.resize(block.offsets.back());
  for (auto entry = entries.begin(); entry != entries.end(); entry += 3) {
    const Index index = block.offsets[entry[0] + 1]++;
    block.units[index] = static_cast<std::int32_t>(entry[1]);
    block.weights[index] = static_cast<double>(entry[2]);
  }
  block.offsets.pop_back();
}

void SpikeTrainSource::write_centers(double* times) const {
  for (Index epoch = 0; epoch < std::ssize(windows_); ++epoch) {
    for (Index k = 0; k < epoch_offsets_[epoch + 1] - epoch_offsets_[epoch]; ++k)
      *times++ = windows_[epoch].get_center(k);
  }
}

Index select_spikes(std::span<const std::int64_t> ticks, std::span<const std::int32_t> units,
                    std::span<const std::uint8_t> is_selected, double tick_rate, double* selected_times,
                    std::int32_t* selected_units) {
  require(ticks.size() == units.size(), "each spike needs a tick and a unit");
  Index count = 0;
  for (std::size_t i = 0; i < ticks.size(); ++i) {
    const std::int32_t unit = units[i];
    selected_times[count] = static_cast<double>(ticks[i]) / tick_rate, selected_units[count] = unit;
    count += static_cast<std::size_t>(unit) < is_selected.size() && is_selected[unit];
  }
  return count;
}

}  // namespace topobayes::spikes
