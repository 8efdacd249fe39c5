# A project that uses an installed voxhash. scripts/consumers builds a copy of it.
cmake_minimum_required(VERSION 3.22)
project(pipeline LANGUAGES ${LANGUAGE})
add_executable(pipeline ${SOURCE})
add_executable(pipeline-static ${SOURCE})

find_package(voxhash 0.1 REQUIRED)
target_link_libraries(pipeline PRIVATE voxhash::voxhash)

target_link_libraries(pipeline-static PRIVATE voxhash::static)
find_package(voxhash REQUIRED) # as a second dependency of the project would
