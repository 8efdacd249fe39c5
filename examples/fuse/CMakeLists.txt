find_package(Threads REQUIRED)

# Frames from folders and from the synthetic room, also for the benchmark and the tests.
file(GLOB input_sources CONFIGURE_DEPENDS base/*.c input/*.c layouts/*.c recording/*.c room/*.c)
add_library(voxhash_recordings STATIC ${input_sources} ${PROJECT_SOURCE_DIR}/src/host/replace.c)
set_source_files_properties(base/system_posix.c PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/src) # for replace.h alone
target_include_directories(voxhash_recordings PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(voxhash_recordings
  PRIVATE PNG::PNG JPEG::JPEG json-c::json-c Threads::Threads m)

file(GLOB program_sources CONFIGURE_DEPENDS *.c formats/*.c job/*.c output/*.c)
add_executable(voxhash-fuse ${program_sources})
target_link_libraries(voxhash-fuse
  PRIVATE voxhash_recordings voxhash::voxhash PNG::PNG json-c::json-c m)
add_subdirectory(cluster)
