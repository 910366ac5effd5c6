#include "core/level.hpp"

#include <atomic>
#include <cstdlib>
#include <string_view>

#include "core/error.hpp"

#if defined(TOPOBAYES_X86_64) && defined(_MSC_VER)
#include <immintrin.h>
#include <intrin.h>
#endif

namespace topobayes {
namespace {

Level detect_level() {
#if !defined(TOPOBAYES_X86_64)
  return Level::baseline;
#elif defined(_MSC_VER)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto has = [](unsigned long long bits, unsigned long long required) {
    return (bits & required) == required;
  };
  constexpr unsigned kFmaAndXsave = 1u << 12 | 1u << 27, kAvx2 = 1u << 5;
  constexpr unsigned kAvx512FDqBwVl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
  constexpr unsigned kSavesYmm = 0x06, kSavesZmm = 0xe6;
  if (!has(basic[2], kFmaAndXsave) || !has(extended[1], kAvx2) || !has(_xgetbv(0), kSavesYmm)) {
    return Level::baseline;
  }
  return has(extended[1], kAvx512FDqBwVl) && has(_xgetbv(0), kSavesZmm) ? Level::avx512 : Level::avx2;
#else
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Level::baseline;
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return wide ? Level::avx512 : Level::avx2;
#endif
}

/// The supported level called `name`, or failing that the best.
Level supported_level(std::string_view name) {
  for (int i = 0; i < static_cast<int>(get_best_level()); ++i) {
    if (name == get_level_name(static_cast<Level>(i))) return static_cast<Level>(i);
  }
  return get_best_level();
}

Level initial_level() {
  const char* name = std::getenv("TOPOBAYES_LEVEL");
  return supported_level(name ? name : "");
}

std::atomic<Level> active{initial_level()};

}  // namespace

const char* get_level_name(Level level) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(level)];
}

Level get_best_level() {
  static const Level best = detect_level();
  return best;
}

Level get_active_level() { return active.load(std::memory_order_relaxed); }

void set_level(const char* name) {
  const Level level = supported_level(name);
  require(std::string_view(name) == get_level_name(level), "level is '", name,
          "', but this CPU runs levels up to '", get_level_name(get_best_level()), "'");
  active = level;
}

}  // namespace topobayes
