cmake_minimum_required(VERSION 3.22)

file(STRINGS include/voxhash/core.h version_line REGEX "define VH_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(voxhash VERSION ${version} LANGUAGES C
        DESCRIPTION "GPU spatial hash map and voxel-block grid")

set(VOXHASH_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO (where nvcc is found), ON or OFF")
set(VOXHASH_SANITIZE "" CACHE STRING "Sanitizers for the C code, such as address,undefined")
option(VOXHASH_CUDA_POOL "Use CUDA's memory pools on the devices that have them" ON)
option(VOXHASH_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(VOXHASH_PROGRAMS "Build the programs and examples" ${PROJECT_IS_TOP_LEVEL})
option(VOXHASH_TESTS "Build the tests, which need Criterion and the programs" OFF)
option(VOXHASH_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL) # within another project, these are that one's to choose
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()

include(cmake/cuda.cmake)
include(cmake/flags.cmake)

if(VOXHASH_TESTS)
  enable_testing()
endif()

add_subdirectory(src)
if(VOXHASH_PROGRAMS)
  # The library needs only a C compiler, so it is built also where the image libraries are missing.
  find_package(PNG)
  find_package(JPEG)
  find_package(json-c CONFIG QUIET)
  add_subdirectory(examples)
  if(PNG_FOUND AND JPEG_FOUND AND json-c_FOUND)
    add_subdirectory(examples/fuse)
    add_subdirectory(bench)
  else()
    message(WARNING "voxhash-fuse and voxhash-bench are left out: they need libpng, libjpeg-turbo "
                    "and json-c (Debian and Ubuntu: libpng-dev libjpeg-dev libjson-c-dev)")
  endif()
endif()
if(VOXHASH_INSTALL)
  include(cmake/install.cmake)
endif()
if(VOXHASH_TESTS)
  add_subdirectory(tests)
endif()
