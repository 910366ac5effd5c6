#pragma once

// The bins of a grid that the animal can occupy.

#include "spikes/state_space/grid.hpp"

namespace topobayes::spikes {

/// Returns the bins whose `pass_counts` are above 0, and `margin` rings of bins around them that bridge no
/// wall.
///
/// A gap is a wall if the detour around it is long, or if the animal often ran along both sides and never
/// across it. Each category is grown separately.
std::vector<std::uint8_t> grow_support(const Grid& grid, std::span<const Index> pass_counts, Index margin);

/// Returns, for each supported bin, the lowest bin of its connected component; −1 for the others.
std::vector<Index> label_components(const StateSpace& space, std::span<const std::uint8_t> is_supported);

}  // namespace topobayes::spikes
