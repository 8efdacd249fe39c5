find_package(PkgConfig REQUIRED)
pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c support/*.c map/*.c grid/*.c dynamics/*.c device/*.c)
add_executable(voxhash-tests ${sources})
target_include_directories(voxhash-tests PRIVATE .)
target_link_libraries(voxhash-tests PRIVATE voxhash::voxhash PkgConfig::criterion Threads::Threads m)
if(VOXHASH_HAS_CUDA)
  add_library(voxhash_test_kernels OBJECT support/gpu.cu)
  target_link_libraries(voxhash_test_kernels PRIVATE voxhash::voxhash)
  target_compile_definitions(voxhash-tests PRIVATE VOXHASH_HAS_CUDA)
  target_link_libraries(voxhash-tests PRIVATE voxhash_test_kernels CUDA::cudart_static)
endif()
# These cases use the room and the street of voxhash-fuse, which need no image library.
set(room ${PROJECT_SOURCE_DIR}/examples/fuse)
file(GLOB track_sources CONFIGURE_DEPENDS track/*.c scan/*.c paging/*.c)
file(GLOB room_sources CONFIGURE_DEPENDS ${room}/room/*.c)
target_sources(voxhash-tests PRIVATE ${track_sources} ${room_sources})
set_source_files_properties(${track_sources} PROPERTIES INCLUDE_DIRECTORIES ${room})
add_test(NAME voxhash-tests COMMAND voxhash-tests)

# The tests find these beside themselves, so that bin/ and lib/ can be copied to another machine.
add_dependencies(voxhash-tests voxhash-examples)
file(GLOB fixtures CONFIGURE_DEPENDS fixtures/*)
foreach(fixture IN LISTS fixtures)
  cmake_path(GET fixture FILENAME name)
  configure_file(${fixture} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fixtures/${name} COPYONLY)
endforeach()

add_executable(cube-cases ${PROJECT_SOURCE_DIR}/scripts/cube_cases.c)
set_target_properties(cube-cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME cube-cases COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:cube-cases>
         -DHEADER=${PROJECT_SOURCE_DIR}/src/kernels/mesh/cube_cases.h
         -P ${CMAKE_CURRENT_SOURCE_DIR}/cube_cases.cmake)

add_subdirectory(device)
add_subdirectory(programs)

foreach(check layers quotes)
  add_test(NAME ${check} COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
                                 -P ${CMAKE_CURRENT_SOURCE_DIR}/${check}.cmake)
endforeach()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT VOXHASH_SANITIZE)
  add_test(NAME dependencies
           COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:voxhash> -DNM=${CMAKE_NM}
                   -DREADELF=${CMAKE_READELF} -P ${CMAKE_CURRENT_SOURCE_DIR}/dependencies.cmake)
  if(VOXHASH_INSTALL AND TARGET voxhash-fuse)
    add_test(NAME installed COMMAND ${PROJECT_SOURCE_DIR}/scripts/consumers installed)
    set_property(TEST installed PROPERTY ENVIRONMENT VOXHASH_BUILD=${PROJECT_BINARY_DIR})
  endif()
endif()

option(VOXHASH_FUZZ "Build the libFuzzer target for the loaders, which needs clang" OFF)
if(VOXHASH_FUZZ)
  add_subdirectory(fuzz)
endif()
