#include "kernels/spikes/scan.hpp"

#include "kernels/simd.hpp"

namespace topobayes::spikes::TOPOBAYES_LEVEL {
namespace {

using namespace topobayes::TOPOBAYES_LEVEL;

template <class Item>
bool is_nonzero(const char* item) {
  Item value;
  std::memcpy(&value, item, sizeof value);
  return value != 0;
}

#if defined(TOPOBAYES_AVX512)
constexpr int kGroupBytes = 64;

/// A bit for each item of a group that is not zero.
template <class Item>
std::uint64_t get_nonzero_mask(const char* group) {
  const __m512i bytes = _mm512_loadu_si512(group);
  if constexpr (sizeof(Item) == 1) return _mm512_test_epi8_mask(bytes, bytes);
  if constexpr (sizeof(Item) == 2) return _mm512_test_epi16_mask(bytes, bytes);
  if constexpr (sizeof(Item) == 4) return _mm512_test_epi32_mask(bytes, bytes);
  return _mm512_test_epi64_mask(bytes, bytes);
}
#elif defined(TOPOBAYES_AVX2)
constexpr int kGroupBytes = 32;

template <class Item>
std::uint64_t get_nonzero_mask(const char* group) {
  const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(group)), zero{};
  if constexpr (sizeof(Item) == 1)
    return ~std::uint32_t(_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, zero)));
  if constexpr (sizeof(Item) == 2) {
    const __m256i zeros = _mm256_cmpeq_epi16(bytes, zero);
    const __m128i packed = _mm_packs_epi16(_mm256_castsi256_si128(zeros), _mm256_extracti128_si256(zeros, 1));
    return 0xffff ^ _mm_movemask_epi8(packed);
  }
  if constexpr (sizeof(Item) == 4) {
    return 0xff ^ _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(bytes, zero)));
  }
  return 0xf ^ _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(bytes, zero)));
}
#else
constexpr int kGroupBytes = 16;

template <class Item>
std::uint64_t get_nonzero_mask(const char* group) {
  std::uint64_t bits = 0;
  for (unsigned i = 0; i < kGroupBytes / sizeof(Item); ++i) {
    bits |= std::uint64_t{is_nonzero<Item>(group + i * sizeof(Item))} << i;
  }
  return bits;
}
#endif

template <class Item>
Index find_nonzero_items(const char* items, Index size, std::int32_t* indices) {
  constexpr Index kBytes = sizeof(Item), kGroup = kGroupBytes / kBytes;
  Index count = 0, first = 0;
  for (; first + 64 <= size; first += 64) {
    std::uint64_t bits = 0;
    for (Index i = 0; i < 64; i += kGroup) bits |= get_nonzero_mask<Item>(items + (first + i) * kBytes) << i;
    for (; bits; bits &= bits - 1)
      indices[count++] = static_cast<std::int32_t>(first + find_lowest_bit(bits));
  }
  for (; first < size; ++first) {
    if (is_nonzero<Item>(items + first * kBytes)) indices[count++] = static_cast<std::int32_t>(first);
  }
  return count;
}

Index find_nonzero(const char* items, Index size, int item_bytes, std::int32_t* indices) {
  if (item_bytes == 1) return find_nonzero_items<std::uint8_t>(items, size, indices);
  if (item_bytes == 2) return find_nonzero_items<std::uint16_t>(items, size, indices);
  if (item_bytes == 4) return find_nonzero_items<std::uint32_t>(items, size, indices);
  return find_nonzero_items<std::uint64_t>(items, size, indices);
}

bool add_checked(const double* values, Index size, double limit, double* sums) {
  Index invalid = 0;
  for (Index i = 0; i < size; ++i) {
    sums[i] += values[i];
    invalid |= (values[i] < 0) | (values[i] > limit);
  }
  return !invalid;
}

}  // namespace

const ScanKernels scan_kernels{find_nonzero, add_checked};

}  // namespace topobayes::spikes::TOPOBAYES_LEVEL
