#pragma once

// Arrays of vectors stay in registers only if their loops are unrolled and every call is inlined.
// With sanitizers that would take minutes to compile.

#if defined(__GNUC__) && !defined(__SANITIZE_ADDRESS__)
#define TOPOBAYES_UNROLL _Pragma("GCC unroll 24")
#define TOPOBAYES_FLATTEN __attribute__((flatten))
#define TOPOBAYES_PREFETCH(address) __builtin_prefetch(address)
#else
#define TOPOBAYES_PREFETCH(address) static_cast<void>(address)
#define TOPOBAYES_UNROLL
#define TOPOBAYES_FLATTEN
#endif
