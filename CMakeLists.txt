cmake_minimum_required(VERSION 3.20)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(topobayes VERSION ${version} LANGUAGES C CXX)

option(TOPOBAYES_PYTHON "Build the Python extension" OFF)
option(TOPOBAYES_OPENMP "Use OpenMP if the compiler has it" ON)
option(TOPOBAYES_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TOPOBAYES_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(MSVC)
  add_compile_options(/W3 /utf-8 /bigobj)
else()
  # gcc 12 reports false uninitialised reads inside its own AVX-512 headers.
  add_compile_options(-Wall -Wextra -fno-math-errno $<$<BOOL:${TOPOBAYES_WERROR}>:-Werror>
                      "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
endif()
if(TOPOBAYES_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# pip supplies Eigen under <site-packages>/cmeel.prefix; a plain CMake build takes the system's.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /cmeel.prefix OUTPUT_VARIABLE eigen_hints)
find_package(Eigen3 3.4 REQUIRED NO_MODULE HINTS ${eigen_hints})
find_package(Threads REQUIRED)

add_library(topobayes_common INTERFACE)
target_include_directories(topobayes_common INTERFACE cpp/include cpp/src)
target_link_libraries(topobayes_common INTERFACE Eigen3::Eigen)
# Eigen's own threading would make results depend on the number of threads.
target_compile_definitions(topobayes_common INTERFACE EIGEN_DONT_PARALLELIZE
                                                      TOPOBAYES_VERSION="${PROJECT_VERSION}")

file(GLOB core_sources CONFIGURE_DEPENDS cpp/src/core/*.cpp cpp/src/spikes/*.cpp cpp/src/tlsa/*.cpp)
add_library(topobayes_core STATIC ${core_sources})
target_link_libraries(topobayes_core PUBLIC topobayes_common PRIVATE Threads::Threads)
if(TOPOBAYES_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(topobayes_core PRIVATE OpenMP::OpenMP_CXX)
  endif()
endif()
include(cmake/kernels.cmake)

if(TOPOBAYES_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE topobayes_core)
  install(TARGETS _core LIBRARY DESTINATION .)
endif()
