file(GLOB sources CONFIGURE_DEPENDS *.c rows/*.c)
add_executable(voxhash-bench ${sources})
target_include_directories(voxhash-bench PRIVATE .)
target_link_libraries(voxhash-bench PRIVATE voxhash_recordings voxhash::voxhash m)
if(VOXHASH_HAS_CUDA) # to capture and launch graphs
  target_compile_definitions(voxhash-bench PRIVATE VOXHASH_HAS_CUDA)
  target_link_libraries(voxhash-bench PRIVATE CUDA::cudart_static)
endif()

# Threads only shorten the set-up and the checks.
find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  target_link_libraries(voxhash-bench PRIVATE OpenMP::OpenMP_C)
else()
  target_compile_options(voxhash-bench PRIVATE -Wno-unknown-pragmas)
endif()

if(VOXHASH_TESTS)
  set(small_rows ^activate.unique.1e4 ^find.hit.1e4 ^insert.unique.1e6 masked.1e6 compact.1e6
                 load.1e6 fresh.round.1e6 reduce.random.1e6 room.40mm short.1e4 all_three.1e4
                 import.1e2 room.100mm scale.small scan.16beams reserve.1e4 stats.1e4 serialize.1e4
                 convert.1e4)
  if(VOXHASH_SANITIZE) # where the others take minutes, and the tests cover their calls
    list(FILTER small_rows INCLUDE REGEX "1e4$")
  endif()
  list(JOIN small_rows , filter)
  add_test(NAME bench COMMAND voxhash-bench --tsv --runs 1 --filter ${filter})
  add_test(NAME bench-usage COMMAND ${CMAKE_COMMAND} -DBENCH=$<TARGET_FILE:voxhash-bench>
                                    -P ${PROJECT_SOURCE_DIR}/tests/bench_usage.cmake)
endif()
