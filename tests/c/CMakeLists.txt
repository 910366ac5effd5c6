foreach(name models dynamics streams triggers volumes fuzz real_time)
  add_executable(test_${name} test_${name}.c)
  set_target_properties(test_${name} PROPERTIES C_STANDARD 99)
  target_link_libraries(test_${name} PRIVATE topobayes $<$<NOT:$<BOOL:${MSVC}>>:m>)
  add_test(NAME ${name} COMMAND test_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/golden)
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77
                       ENVIRONMENT_MODIFICATION PATH=path_list_prepend:$<TARGET_FILE_DIR:topobayes>)
endforeach()
if(TOPOBAYES_SANITIZE)
  target_compile_definitions(test_real_time PRIVATE SANITIZED)
endif()

foreach(level avx2 avx512)
  if(TARGET kernels_${level} AND CMAKE_NM AND NOT TOPOBAYES_SANITIZE)
    add_test(NAME ${level}_is_isolated
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLEVEL=${level} "-DOBJECTS=$<TARGET_OBJECTS:kernels_${level}>"
                     -P ${PROJECT_SOURCE_DIR}/cmake/check_kernel_symbols.cmake)
  endif()
endforeach()
