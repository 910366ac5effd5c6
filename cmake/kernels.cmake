#Compiles cpp / src / kernels once per instruction set, into topobayes_core.
#Each build has its own namespace, so that the linker cannot share code between them.

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS cpp/src/kernels/*.cpp)

function(add_kernel_level level)
  add_library(kernels_${level} OBJECT ${kernel_sources})
  target_link_libraries(kernels_${level} PRIVATE topobayes_common)
  target_compile_definitions(kernels_${level} PRIVATE TOPOBAYES_LEVEL=${level})
  target_compile_options(kernels_${level} PRIVATE ${ARGN})
  # gcc would turn a tile's stores into calls to memmove, and so keep the tile out of registers.
  target_compile_options(kernels_${level} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)
  target_sources(topobayes_core PRIVATE $<TARGET_OBJECTS:kernels_${level}>)
endfunction()

add_kernel_level(baseline)

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !defined(__x86_64__) && !defined(_M_X64)
  #error
  #endif
  int main() {}" TOPOBAYES_X86_64)

if(TOPOBAYES_X86_64)
  target_compile_definitions(topobayes_common INTERFACE TOPOBAYES_X86_64)
  if(MSVC)
    add_kernel_level(avx2 /arch:AVX2)
    add_kernel_level(avx512 /arch:AVX512)
  else()
    add_kernel_level(avx2 -mavx2 -mfma)
    add_kernel_level(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  endif()
endif()
