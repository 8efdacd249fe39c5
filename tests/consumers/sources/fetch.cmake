include(FetchContent)
FetchContent_Declare(voxhash GIT_REPOSITORY ${VOXHASH_URL} GIT_TAG main)
FetchContent_MakeAvailable(voxhash)
target_link_libraries(pipeline PRIVATE voxhash::voxhash)
