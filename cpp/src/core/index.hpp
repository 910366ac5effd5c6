#pragma once

#include <cstdint>

namespace topobayes {

/// Every size and offset is 64 bits wide and signed.
using Index = std::int64_t;

/// The number of groups of `size` that cover `count` items.
static constexpr Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

/// `count`, raised to a multiple of `size`.
static constexpr Index round_up(Index count, Index size) { return ceil_div(count, size) * size; }

}  // namespace topobayes
