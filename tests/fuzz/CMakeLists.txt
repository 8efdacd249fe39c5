if(NOT CMAKE_C_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "VOXHASH_FUZZ needs clang: configure with -DCMAKE_C_COMPILER=clang")
endif()

# libFuzzer is guided by the library's coverage, so keep such a build for fuzzing alone.
target_compile_options(voxhash_objects PRIVATE "$<$<COMPILE_LANGUAGE:C>:-fsanitize=fuzzer-no-link>")

add_executable(voxhash-fuzz-load load.c)
target_include_directories(voxhash-fuzz-load PRIVATE ..)
target_link_libraries(voxhash-fuzz-load PRIVATE voxhash::static)
target_link_options(voxhash-fuzz-load PRIVATE -fsanitize=fuzzer)

if(TARGET voxhash_recordings)
  target_compile_options(voxhash_recordings PRIVATE -fsanitize=fuzzer-no-link)
  add_executable(voxhash-fuzz-text text.c ${PROJECT_SOURCE_DIR}/examples/fuse/job/values.c)
  target_compile_options(voxhash-fuzz-text PRIVATE -fsanitize=fuzzer)
  target_link_libraries(voxhash-fuzz-text PRIVATE voxhash_recordings)
  target_link_options(voxhash-fuzz-text PRIVATE -fsanitize=fuzzer)
endif()
