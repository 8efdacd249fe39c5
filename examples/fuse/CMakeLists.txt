find_package(Threads REQUIRED)

# Frames from folders and from the synthetic room, also for the benchmark and the tests.
add_library(voxhash_recordings STATIC
  failure.c images.c recording.c room.c room_scene.c seven_scenes.c system_posix.c text.c
  trajectory.c)
target_sources(voxhash_recordings PRIVATE building.c room_render.c)
target_include_directories(voxhash_recordings PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(voxhash_recordings PRIVATE PNG::PNG JPEG::JPEG Threads::Threads m)

add_executable(voxhash-fuse job.c main.c options.c ply.c prefetch.c preview.c summary.c)
target_link_libraries(voxhash-fuse PRIVATE voxhash_recordings voxhash::voxhash PNG::PNG m)
