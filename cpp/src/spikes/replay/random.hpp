#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

#include "core/index.hpp"

namespace topobayes::spikes::replay {

/// The SplitMix64 generator. Unlike the standard distributions, it draws the same numbers on every platform.
class Random {
 public:
  explicit Random(std::initializer_list<std::uint64_t> keys) {
    for (const std::uint64_t key : keys) state_ ^= key, state_ = draw_bits();
  }

  /// Uniform on 0 … count − 1, to within count / 2³².
  std::int32_t draw_index(Index count) {
    return static_cast<std::int32_t>((draw_bits() >> 32) * count >> 32);
  }

  /// Makes the first `count` items a uniform sample, in random order, of all of them.
  void partial_shuffle(std::span<std::int32_t> items, Index count) {
    for (Index i = 0; i < count; ++i) std::swap(items[i], items[i + draw_index(std::ssize(items) - i)]);
  }

 private:
  std::uint64_t draw_bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  std::uint64_t state_ = 0;
};

}  // namespace topobayes::spikes::replay
