# The shared C library, and the package that find_package(topobayes) reads.

if(TOPOBAYES_PYTHON)
  set(CMAKE_INSTALL_LIBDIR lib)  # the same place in every wheel
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(GLOB c_api_sources CONFIGURE_DEPENDS cpp/src/c_api/*.cpp)
add_library(topobayes SHARED ${c_api_sources})
add_library(topobayes::topobayes ALIAS topobayes)
target_link_libraries(topobayes PRIVATE topobayes_core)
target_include_directories(topobayes PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
if(NOT TOPOBAYES_PYTHON)  # a wheel cannot hold symbolic links
  set_target_properties(topobayes PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Export nothing but the C functions, and bind at load, so that no step waits for the dynamic linker.
  file(WRITE ${PROJECT_BINARY_DIR}/exports.map "{ global: topobayes_*; local: *; };")
  target_link_options(topobayes PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map LINKER:-z,now)
  # OpenMP's idle threads would crash a host that unloaded their code along with its plugin.
  target_link_options(topobayes PRIVATE LINKER:-z,nodelete)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/topobayes)
install(TARGETS topobayes EXPORT topobayes)
install(DIRECTORY cpp/include/topobayes TYPE INCLUDE)
install(EXPORT topobayes NAMESPACE topobayes:: FILE topobayesConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(topobayesConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/topobayesConfigVersion.cmake DESTINATION ${package_dir})
