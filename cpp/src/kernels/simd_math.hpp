#pragma once

// Vectorised elementary functions. For kernel sources only.

#include "kernels/simd.hpp"

namespace topobayes::TOPOBAYES_LEVEL {

/// log(x) for 2⁻¹⁰⁰⁰ < x < 2¹⁰⁰⁰, within 2 ulps.
TOPOBAYES_INLINE Doubles log(Doubles x) {
  const auto splat = [](double value) { return Doubles::broadcast(value); };
  // x = 2ᵏ m, with m in [√½, √2). Integers are moved to and from the low bits of 2⁵².
  const Doubles k = (x * splat(1.4142135623730951)).add_exponent_bits(splat(0x1p52)) - splat(0x1p52 + 1023);
  const Doubles m = x * (splat(0x1p52 + 1023) - k).shift_into_exponent();
  // log m = 2 atanh s = 2 (s + s³/3 + … + s¹⁹/19), in Estrin's order.
  const Doubles s = (m - splat(1)) / (m + splat(1)), s2 = s * s, s4 = s2 * s2, s8 = s4 * s4;
  const auto pair = [&](double low) { return multiply_add(s2, splat(2 / (low + 2)), splat(2 / low)); };
  const Doubles from11 = multiply_add(s8, splat(2 / 19.0), multiply_add(s4, pair(15), pair(11)));
  const Doubles series = multiply_add(s8, from11, multiply_add(s4, pair(7), pair(3)));
  return multiply_add(k, splat(0.6931471805599453), multiply_add(s * s2, series, s + s));
}

#ifdef TOPOBAYES_AVX512
/// exp(x) for x < 709, within |x| + 2 ulps; exactly 0 below `floor`, which is at least −708, and for NaN.
TOPOBAYES_INLINE Doubles exp_above(Doubles x, double floor) {
  static constexpr double kSixteenthPowersOfTwo[16] = {1.0,
                                                       1.0442737824274138,
                                                       1.0905077326652577,
                                                       1.1387886347566916,
                                                       1.189207115002721,
                                                       1.241857812073484,
                                                       1.2968395546510096,
                                                       1.3542555469368927,
                                                       1.4142135623730951,
                                                       1.4768261459394993,
                                                       1.5422108254079407,
                                                       1.6104903319492543,
                                                       1.681792830507429,
                                                       1.7562521603732995,
                                                       1.8340080864093424,
                                                       1.9152065613971474};
  const auto splat = [](double value) { return Doubles::broadcast(value); };
  // x = k ln 2 + r, with k in sixteenths. Adding 1.5 · 2⁴⁸ rounds k and leaves its fraction in the low bits.
  const Doubles magic = splat(422212465065984.0), biased = multiply_add(x, splat(1.4426950408889634), magic);
  const Doubles k = biased - magic, r = multiply_add(k, splat(-0.6931471805599453), x);
  const Doubles fraction{_mm512_permutex2var_pd(_mm512_loadu_pd(kSixteenthPowersOfTwo),
                                                _mm512_castpd_si512(biased.lanes),
                                                _mm512_loadu_pd(kSixteenthPowersOfTwo + 8))};
  Doubles series = multiply_add(r, splat(1 / 720.0), splat(1 / 120.0));
  series =
      multiply_add(r, multiply_add(r, multiply_add(r, series, splat(1 / 24.0)), splat(1 / 6.0)), splat(0.5));
  series = multiply_add(r, multiply_add(r, series, splat(1)), splat(1));
  return {_mm512_maskz_scalef_pd(get_lanes_at_least(x, splat(floor)), (fraction * series).lanes, k.lanes)};
}
#else
/// As above, without a table of powers.
TOPOBAYES_INLINE Doubles exp_above(Doubles x, double floor) {
  const auto splat = [](double value) { return Doubles::broadcast(value); };
  // x = k ln 2 + r. Adding 1.5 · 2⁵² + 1023 rounds k and leaves the exponent of 2ᵏ in the low bits.
  const Doubles magic = splat(6755399441055744.0 + 1023), clamped = maximum(x, splat(floor));
  const Doubles biased = multiply_add(clamped, splat(1.4426950408889634), magic), k = biased - magic;
  const Doubles r =
      multiply_add(k, splat(-1.9082149292705877e-10), multiply_add(k, splat(-0.6931471803691238), clamped));
  // Taylor's series to r¹², in Estrin's order, which shortens the dependency chain.
  const auto pair = [&](double low, double high) { return multiply_add(r, splat(1 / high), splat(1 / low)); };
  const Doubles r2 = r * r, r4 = r2 * r2;
  const Doubles from0 = multiply_add(r2, pair(2, 6), r + splat(1)),
                from4 = multiply_add(r2, pair(720, 5040), pair(24, 120));
  const Doubles from8 = multiply_add(r4, splat(1 / 479001600.0),
                                     multiply_add(r2, pair(3628800, 39916800), pair(40320, 362880)));
  return select_at_least(
      x, splat(floor),
      multiply_add(r4, multiply_add(r4, from8, from4), from0) * biased.shift_into_exponent());
}
#endif

}  // namespace topobayes::TOPOBAYES_LEVEL
