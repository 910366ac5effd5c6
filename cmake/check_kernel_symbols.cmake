# Fails if a kernel build defines a symbol outside its own namespaces. The linker could give such a function,
# with its wide instructions, to callers on any CPU.
execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECTS} OUTPUT_VARIABLE listing
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${listing}")
list(FILTER functions EXCLUDE REGEX "${LEVEL}|__clang_call_terminate")
if(functions OR NOT listing MATCHES "${LEVEL}")
  message(FATAL_ERROR "the ${LEVEL} kernels share these with other code: ${functions}")
endif()
