# Checks that the shared library needs only the C library and OpenMP, and exports only its API.
execute_process(COMMAND ${READELF} --dynamic ${LIBRARY} OUTPUT_VARIABLE dynamic
                COMMAND_ERROR_IS_FATAL ANY)
if(NOT dynamic MATCHES "libc\\.so" OR dynamic MATCHES "libcuda|libstdc\\+\\+")
  message(FATAL_ERROR "unexpected dependencies:\n${dynamic}")
endif()
if(NOT dynamic MATCHES "soname: \\[libvoxhash\\.so\\.[0-9]")
  message(FATAL_ERROR "the soname has no version:\n${dynamic}")
endif()
execute_process(COMMAND ${NM} --dynamic --defined-only ${LIBRARY} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "[0-9a-f]+ T vh_[a-z0-9_]+\n" "" others "${symbols}")
if(NOT symbols MATCHES "vh_map_create" OR others)
  message(FATAL_ERROR "unexpected exports:\n${others}")
endif()
