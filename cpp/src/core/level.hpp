#pragma once

// Choosing, at run time, among the builds of src/kernels.
//
// A kernel header declares a struct of function pointers and then TOPOBAYES_DECLARE_KERNELS(Struct, name).
// Its source defines `const Struct name{...}` in namespace topobayes::TOPOBAYES_LEVEL, and callers use
// `name().function(...)`. Kernel sources pass only pointers and plain structs, and instantiate no
// template and no inline function from outside their namespace: the linker would keep one
// copy of it, perhaps the AVX-512 one, for every caller.

namespace topobayes {

enum class Level { baseline, avx2, avx512 };

const char* get_level_name(Level level);

/// The widest level that this CPU and build support. Every lower one works too.
Level get_best_level();

/// get_best_level(), unless the environment variable TOPOBAYES_LEVEL or set_level() names a lower one.
Level get_active_level();

/// Throws unless `name` is a level that this CPU supports.
void set_level(const char* name);

}  // namespace topobayes

#ifdef TOPOBAYES_X86_64
#define TOPOBAYES_AT_ACTIVE_LEVEL(name)               \
  (get_active_level() == Level::avx512 ? avx512::name \
   : get_active_level() == Level::avx2 ? avx2::name   \
                                       : baseline::name)
#else
#define TOPOBAYES_AT_ACTIVE_LEVEL(name) baseline::name
#endif

#define TOPOBAYES_DECLARE_KERNELS(Struct, name) \
  namespace baseline {                          \
  extern const Struct name;                     \
  }                                             \
  namespace avx2 {                              \
  extern const Struct name;                     \
  }                                             \
  namespace avx512 {                            \
  extern const Struct name;                     \
  }                                             \
  inline const Struct& name() { return TOPOBAYES_AT_ACTIVE_LEVEL(name); }
