# These tests run the real voxhash-fuse, which they look for beside their own executable.
if(NOT TARGET voxhash-fuse)
  return()
endif()
find_library(CRITERION_LIBRARY criterion REQUIRED)
find_path(CRITERION_INCLUDE_DIR criterion/criterion.h REQUIRED)

file(GLOB support CONFIGURE_DEPENDS *.c)
list(FILTER support EXCLUDE REGEX "/test_[^/]*$")
add_library(voxhash_program_support OBJECT ${support})
target_include_directories(voxhash_program_support PUBLIC .)
target_include_directories(voxhash_program_support SYSTEM PUBLIC ${CRITERION_INCLUDE_DIR})
target_link_libraries(voxhash_program_support
  PUBLIC voxhash_recordings voxhash::voxhash PNG::PNG JPEG::JPEG ${CRITERION_LIBRARY} m)

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
add_executable(voxhash-program-tests ${sources})
target_link_libraries(voxhash-program-tests PRIVATE voxhash_program_support)
set_property(SOURCE test_manual.c PROPERTY COMPILE_DEFINITIONS SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
add_dependencies(voxhash-program-tests voxhash-fuse voxhash-bench voxhash-example-info)
add_test(NAME programs COMMAND voxhash-program-tests)

if(TARGET voxhash-fuse-mpi)
  add_executable(voxhash-rank-tests ranks/test_ranks.c)
  target_link_libraries(voxhash-rank-tests PRIVATE voxhash_program_support)
  add_dependencies(voxhash-rank-tests voxhash-fuse)
  add_test(NAME ranks COMMAND voxhash-rank-tests)
endif()
