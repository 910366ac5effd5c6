#pragma once

// The widest vector of float64 in this kernel build, on the compiler's intrinsics. For kernel sources only.

#include <cstdint>
#include <cstring>

#include "core/index.hpp"

#if defined(__AVX512F__)
#define TOPOBAYES_AVX512
#define TOPOBAYES_INTRINSIC(name) _mm512_##name
#elif defined(__AVX2__)
#define TOPOBAYES_AVX2
#define TOPOBAYES_INTRINSIC(name) _mm256_##name
#elif defined(TOPOBAYES_X86_64)
#define TOPOBAYES_INTRINSIC(name) _mm_##name
#endif

#ifdef TOPOBAYES_INTRINSIC
#include <immintrin.h>
#endif

#ifdef _MSC_VER
#include <intrin.h>
#define TOPOBAYES_INLINE __forceinline
#else
#define TOPOBAYES_INLINE inline __attribute__((always_inline))
#endif

namespace topobayes::TOPOBAYES_LEVEL {

#if defined(TOPOBAYES_AVX512)
using NativeDoubles = __m512d;
using NativeIntegers = __m512i;
#elif defined(TOPOBAYES_AVX2)
using NativeDoubles = __m256d;
using NativeIntegers = __m256i;
#elif defined(TOPOBAYES_INTRINSIC)
using NativeDoubles = __m128d;
using NativeIntegers = __m128i;
#else  // gcc's and clang's vector extension, which compiles to NEON on Arm
using NativeDoubles = double __attribute__((vector_size(16)));
using NativeIntegers = std::uint64_t __attribute__((vector_size(16)));
#endif

template <class Target, class Source>
TOPOBAYES_INLINE Target cast_bits(Source source) {
  Target target;
  std::memcpy(&target, &source, sizeof target);
  return target;
}

struct Doubles {
  static constexpr int kLanes = sizeof(NativeDoubles) / sizeof(double);

  NativeDoubles lanes;

#ifdef TOPOBAYES_INTRINSIC
  static Doubles load(const double* source) { return {TOPOBAYES_INTRINSIC(loadu_pd)(source)}; }
  static Doubles broadcast(double value) { return {TOPOBAYES_INTRINSIC(set1_pd)(value)}; }
  void store(double* target) const { TOPOBAYES_INTRINSIC(storeu_pd)(target, lanes); }

  friend Doubles operator+(Doubles a, Doubles b) { return {TOPOBAYES_INTRINSIC(add_pd)(a.lanes, b.lanes)}; }
  friend Doubles operator-(Doubles a, Doubles b) { return {TOPOBAYES_INTRINSIC(sub_pd)(a.lanes, b.lanes)}; }
  friend Doubles operator*(Doubles a, Doubles b) { return {TOPOBAYES_INTRINSIC(mul_pd)(a.lanes, b.lanes)}; }
  friend Doubles operator/(Doubles a, Doubles b) { return {TOPOBAYES_INTRINSIC(div_pd)(a.lanes, b.lanes)}; }
  /// a if either is NaN.
  friend Doubles maximum(Doubles a, Doubles b) { return {TOPOBAYES_INTRINSIC(max_pd)(b.lanes, a.lanes)}; }

  /// Shifts each lane's bits by the width of the mantissa.
  Doubles shift_into_exponent() const {
    return {cast_bits<NativeDoubles>(TOPOBAYES_INTRINSIC(slli_epi64)(cast_bits<NativeIntegers>(lanes), 52))};
  }
  /// Adds each lane's biased exponent to the bits of `offset`.
  Doubles add_exponent_bits(Doubles offset) const {
    const auto exponent = TOPOBAYES_INTRINSIC(srli_epi64)(cast_bits<NativeIntegers>(lanes), 52);
    return {TOPOBAYES_INTRINSIC(or_pd)(cast_bits<NativeDoubles>(exponent), offset.lanes)};
  }
#else
  static Doubles load(const double* source) { return {NativeDoubles{source[0], source[1]}}; }
  static Doubles broadcast(double value) { return {NativeDoubles{value, value}}; }
  void store(double* target) const { std::memcpy(target, &lanes, sizeof lanes); }

  friend Doubles operator+(Doubles a, Doubles b) { return {a.lanes + b.lanes}; }
  friend Doubles operator-(Doubles a, Doubles b) { return {a.lanes - b.lanes}; }
  friend Doubles operator*(Doubles a, Doubles b) { return {a.lanes * b.lanes}; }
  friend Doubles operator/(Doubles a, Doubles b) { return {a.lanes / b.lanes}; }
  friend Doubles maximum(Doubles a, Doubles b) { return {a.lanes < b.lanes ? b.lanes : a.lanes}; }

  Doubles shift_into_exponent() const { return {NativeDoubles(NativeIntegers(lanes) << 52)}; }
  Doubles add_exponent_bits(Doubles offset) const {
    return {NativeDoubles(NativeIntegers(lanes) >> 52 | NativeIntegers(offset.lanes))};
  }
#endif

  double sum() const {
    return reduce([](double a, double b) { return a + b; });
  }
  double max() const {
    return reduce([](double a, double b) { return a < b ? b : a; });
  }

 private:
  template <class Combine>
  TOPOBAYES_INLINE double reduce(Combine combine) const {
    double values[kLanes];
    store(values);
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) values[i] = combine(values[i], values[i + half]);
    }
    return values[0];
  }
};

/// Loads float32 values.
TOPOBAYES_INLINE Doubles load_floats(const float* source) {
#if defined(TOPOBAYES_AVX512)
  return {_mm512_cvtps_pd(_mm256_loadu_ps(source))};
#elif defined(TOPOBAYES_AVX2)
  return {_mm256_cvtps_pd(_mm_loadu_ps(source))};
#else
  const double values[] = {source[0], source[1]};
  return Doubles::load(values);
#endif
}

/// a · b + c
TOPOBAYES_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
#if defined(TOPOBAYES_AVX512) || defined(TOPOBAYES_AVX2)
  return {TOPOBAYES_INTRINSIC(fmadd_pd)(a.lanes, b.lanes, c.lanes)};
#else
  return a * b + c;
#endif
}

/// One bit for each lane where a ≥ b.
TOPOBAYES_INLINE unsigned get_lanes_at_least(Doubles a, Doubles b) {
#if defined(TOPOBAYES_AVX512)
  return _mm512_cmp_pd_mask(a.lanes, b.lanes, _CMP_GE_OQ);
#elif defined(TOPOBAYES_AVX2)
  return _mm256_movemask_pd(_mm256_cmp_pd(a.lanes, b.lanes, _CMP_GE_OQ));
#elif defined(TOPOBAYES_INTRINSIC)
  return _mm_movemask_pd(_mm_cmpge_pd(a.lanes, b.lanes));
#else
  return unsigned{a.lanes[0] >= b.lanes[0]} | unsigned{a.lanes[1] >= b.lanes[1]} << 1;
#endif
}

/// `value` in the lanes where a ≥ b, and 0 in the others.
TOPOBAYES_INLINE Doubles select_at_least(Doubles a, Doubles b, Doubles value) {
#if defined(TOPOBAYES_AVX512)
  return {_mm512_maskz_mov_pd(static_cast<__mmask8>(get_lanes_at_least(a, b)), value.lanes)};
#elif defined(TOPOBAYES_AVX2)
  return {_mm256_and_pd(_mm256_cmp_pd(a.lanes, b.lanes, _CMP_GE_OQ), value.lanes)};
#elif defined(TOPOBAYES_INTRINSIC)
  return {_mm_and_pd(_mm_cmpge_pd(a.lanes, b.lanes), value.lanes)};
#else
  return {a.lanes >= b.lanes ? value.lanes : NativeDoubles{}};
#endif
}

inline void prefetch(const double* address) {
#ifdef TOPOBAYES_INTRINSIC
  _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T0);
#else
  __builtin_prefetch(address);
#endif
}

/// Loads the lanes whose bit is set, and 0 in the others. All of them must be readable.
inline Doubles load_lanes(const double* source, unsigned bits) {
#if defined(TOPOBAYES_AVX512)
  return {_mm512_maskz_loadu_pd(static_cast<__mmask8>(bits), source)};
#else
  static constexpr double kBits[16][4] = {{0, 0, 0, 0}, {1, 0, 0, 0}, {0, 1, 0, 0}, {1, 1, 0, 0},
                                          {0, 0, 1, 0}, {1, 0, 1, 0}, {0, 1, 1, 0}, {1, 1, 1, 0},
                                          {0, 0, 0, 1}, {1, 0, 0, 1}, {0, 1, 0, 1}, {1, 1, 0, 1},
                                          {0, 0, 1, 1}, {1, 0, 1, 1}, {0, 1, 1, 1}, {1, 1, 1, 1}};
  static_assert(Doubles::kLanes <= 4);
  return Doubles::load(source) * Doubles::load(kBits[bits & 15]);
#endif
}

/// The position of the lowest set bit. `bits` is not 0.
inline int find_lowest_bit(std::uint64_t bits) {
#ifdef _MSC_VER
  unsigned long position;
  _BitScanForward64(&position, bits);
  return static_cast<int>(position);
#else
  return __builtin_ctzll(bits);
#endif
}

}  // namespace topobayes::TOPOBAYES_LEVEL
