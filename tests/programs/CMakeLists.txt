# These tests run the real voxhash-fuse, which they look for beside their own executable.
if(NOT TARGET voxhash-fuse)
  return()
endif()
find_library(CRITERION_LIBRARY criterion REQUIRED)
find_path(CRITERION_INCLUDE_DIR criterion/criterion.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(voxhash-program-tests ${sources})
target_include_directories(voxhash-program-tests SYSTEM PRIVATE ${CRITERION_INCLUDE_DIR})
target_link_libraries(voxhash-program-tests
  PRIVATE voxhash_recordings PNG::PNG JPEG::JPEG ${CRITERION_LIBRARY} m)
add_dependencies(voxhash-program-tests voxhash-fuse)
add_test(NAME programs COMMAND voxhash-program-tests)

if(TARGET voxhash-fuse-mpi)
  add_executable(voxhash-rank-tests drives.c files.c program.c samples.c ranks/test_ranks.c)
  target_include_directories(voxhash-rank-tests PRIVATE .)
  target_include_directories(voxhash-rank-tests SYSTEM PRIVATE ${CRITERION_INCLUDE_DIR})
  target_link_libraries(voxhash-rank-tests
    PRIVATE voxhash_recordings voxhash::voxhash PNG::PNG JPEG::JPEG ${CRITERION_LIBRARY} m)
  add_dependencies(voxhash-rank-tests voxhash-fuse)
  add_test(NAME ranks COMMAND voxhash-rank-tests)
endif()
