#include "spikes/state_space/support.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace topobayes::spikes {
namespace {

/// The longest detour, in steps, around a gap that is not a wall.
constexpr Index kMaxDetour = 12;
/// The same between bins with kFrequentPassCount passes each: the detour around a single bin.
constexpr Index kMaxFrequentDetour = 4, kFrequentPassCount = 8;

/// Calls visit(neighbour) for each bin that shares a face with `bin`.
template <class Visit>
void for_each_neighbor(const Grid& grid, Index bin, Visit visit) {
  for (Index a = 0; a < grid.axis_count(); ++a) {
    if (grid.is_categorical(a) || grid.get_axis_size(a) == 1) continue;
    for (const Index step : {-1, 1}) {
      if (const Index neighbor = grid.get_neighbor(bin, a, step); neighbor >= 0) visit(neighbor);
    }
  }
}

/// Searches the supported bins breadth first.
class DetourSearch {
 public:
  DetourSearch(const Grid& grid, const std::vector<std::uint8_t>& supported)
      : grid_(grid), supported_(supported), last_search_(grid.bin_count(), -1) {}

  /// Whether all of `bins` lie within `steps` of the first.
  bool are_within(std::span<const Index> bins, Index steps) {
    ++search_index_;
    queue_.assign(1, bins[0]);
    last_search_[bins[0]] = search_index_;
    const auto are_all_visited = [&] {
      return std::ranges::all_of(bins, [&](Index b) { return last_search_[b] == search_index_; });
    };
    for (std::size_t next = 0; steps > 0 && !are_all_visited(); --steps) {
      for (const std::size_t end = queue_.size(); next < end; ++next) {
        for_each_neighbor(grid_, queue_[next], [&](Index bin) {
          if (supported_[bin] && last_search_[bin] != search_index_)
            last_search_[bin] = search_index_, queue_.push_back(bin);
        });
      }
    }
    return are_all_visited();
  }

 private:
  const Grid& grid_;
  const std::vector<std::uint8_t>& supported_;
  std::vector<Index> last_search_, queue_;
  Index search_index_ = 0;
};

}  // namespace

std::vector<std::uint8_t> grow_support(const Grid& grid, std::span<const Index> pass_counts, Index margin) {
  require(std::ssize(pass_counts) == grid.bin_count(), "pass_counts does not match the grid");
  std::vector<std::uint8_t> supported(grid.bin_count());
  std::vector<Index> roots(grid.bin_count()),
      adjacent_roots;  // a root is the visited bin that a bin grew from
  for (Index bin = 0; bin < grid.bin_count(); ++bin) supported[bin] = pass_counts[bin] > 0, roots[bin] = bin;
  const std::vector<std::uint8_t> visited = supported;
  DetourSearch detour_search(grid, visited);

  for (Index ring = 0; ring < margin; ++ring) {
    const std::vector<std::uint8_t> previous = supported;
    for (Index bin = 0; bin < grid.bin_count(); ++bin) {
      if (previous[bin]) continue;
      bool is_adjacent = false;
      adjacent_roots.clear();
      for_each_neighbor(grid, bin, [&](Index neighbor) {
        if (previous[neighbor]) is_adjacent = true, roots[bin] = roots[neighbor];
        if (supported[neighbor]) adjacent_roots.push_back(roots[neighbor]);
      });
      if (!is_adjacent) continue;
      check_interrupt();
      const bool is_frequent = std::ranges::all_of(
          adjacent_roots, [&](Index root) { return pass_counts[root] >= kFrequentPassCount; });
      supported[bin] = detour_search.are_within(adjacent_roots,
                                                (is_frequent ? kMaxFrequentDetour : kMaxDetour) + 2 * ring);
    }
    if (supported == previous) break;
  }
  return supported;
}

std::vector<Index> label_components(const StateSpace& space, std::span<const std::uint8_t> is_supported) {
  require(std::ssize(is_supported) == space.bin_count(), "is_supported does not match the state space");
  std::vector<Index> labels(space.bin_count(), -1);
  std::vector<Neighbor> stack;
  for (Index first = 0; first < space.bin_count(); ++first) {
    if (is_supported[first]) stack.push_back({first, 0});
    while (!stack.empty()) {
      const Index bin = stack.back().bin;
      stack.pop_back();
      if (labels[bin] >= 0) continue;
      labels[bin] = first;
      for (Index a = 0; a < space.axis_count(); ++a) {
        const Index max_radius = space.get_axis_size(a) - 1;
        space.list_neighbors(bin, a, space.is_categorical(a) ? max_radius : std::min<Index>(max_radius, 1),
                             is_supported, stack);
      }
    }
  }
  return labels;
}

}  // namespace topobayes::spikes
