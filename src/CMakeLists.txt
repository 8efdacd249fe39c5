add_library(voxhash_objects OBJECT
  host/archive.c host/checksum.c host/call.c host/context.c host/convert.c host/crew.c host/platform.c
  host/replace.c host/status.c
  host/channel/define.c host/channel/fuse.c host/channel/read.c
  host/cpu/align.c host/cpu/backend.c host/cpu/esdf.c host/cpu/fuse.c host/cpu/map.c
  host/cpu/passes.c host/cpu/raycast.c host/cpu/reduce.c
  host/device/device.c host/device/select.c
  host/esdf/esdf.c host/esdf/update.c
  host/frame/extras.c host/frame/frame.c host/frame/fuse.c host/frame/rules.c
  host/grid/blocks.c host/grid/camera.c host/grid/changes.c host/grid/grid.c
  host/map/activate.c host/map/assign.c host/map/batch.c host/map/center.c host/map/erase.c host/map/file.c host/map/map.c
  host/map/reduce.c host/map/scratch.c host/map/storage.c host/map/survey.c
  host/memory/accounts.c host/memory/allocators.c host/memory/cache.c
  host/mesh/mesh.c host/mesh/part.c host/mesh/pieces.c
  host/paging/budget.c host/paging/faults.c host/paging/fitting.c host/paging/host.c
  host/paging/paging.c host/paging/roster.c host/paging/traffic.c
  host/raycast/raycast.c
  host/scan/scan.c
  host/scene/scene.c
  host/space/fade.c host/space/merge.c host/space/record.c host/space/sweep.c
  host/submap/annex.c host/submap/erase.c host/submap/file.c host/submap/import.c
  host/submap/merge.c host/submap/sums.c
  host/track/plan.c host/track/tracker.c)
target_include_directories(voxhash_objects PRIVATE ${PROJECT_SOURCE_DIR}/include .)
set_target_properties(voxhash_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
target_compile_definitions(voxhash_objects PRIVATE VH_BUILDING_LIBRARY)
set(dependencies ${VOXHASH_LIBM})

find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  separate_arguments(openmp_flags NATIVE_COMMAND "${OpenMP_C_FLAGS}")
  list(APPEND dependencies ${OpenMP_C_LIBRARIES})
else()
  message(WARNING "OpenMP was not found, so the CPU back end will use one thread")
  set(openmp_flags ${VOXHASH_NO_OPENMP_FLAGS})
endif()
target_compile_options(voxhash_objects PRIVATE "$<$<COMPILE_LANGUAGE:C>:${openmp_flags}>")

if(VOXHASH_HAS_CUDA)
  target_sources(voxhash_objects PRIVATE
    host/cuda/allocator.c host/cuda/backend.c host/cuda/diagnosis.c host/cuda/open.c
    host/cuda/queries.c host/cuda/side.c host/cuda/transfer.c
    kernels/cuda/activate.cu kernels/cuda/align.cu kernels/cuda/esdf.cu kernels/cuda/find.cu
    kernels/cuda/fuse.cu kernels/cuda/mark.cu kernels/cuda/passes.cu kernels/cuda/primitives.cu
    kernels/cuda/raycast.cu kernels/cuda/reduce.cu kernels/cuda/regions.cu kernels/cuda/sort.cu
    kernels/cuda/find_sorted.cu)
  target_compile_definitions(voxhash_objects PRIVATE CCCL_DISABLE_NVTX NVTX_DISABLE)
  string(REPLACE ";" " " architectures "${CMAKE_CUDA_ARCHITECTURES}")
  set_source_files_properties(host/cuda/queries.c PROPERTIES
    COMPILE_DEFINITIONS VH_CUDA_ARCHITECTURES="${architectures}")
  if(NOT VOXHASH_CUDA_POOL)
    set_source_files_properties(host/cuda/allocator.c PROPERTIES COMPILE_DEFINITIONS VH_NO_CUDA_POOL)
  endif()
  target_include_directories(voxhash_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  if(NOT MSVC)
    # With these the kernels' host side needs no C++ runtime.
    set(plain_host -Xcompiler=-fno-threadsafe-statics,-fno-exceptions,-fno-rtti)
    if(CUDAToolkit_VERSION_MAJOR LESS 13)
      # That CUB includes <iostream>, unused but for its initialiser. This is the header's guard.
      list(APPEND plain_host -D_GLIBCXX_IOSTREAM)
    endif()
    target_compile_options(voxhash_objects PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${plain_host}>")
  endif()
  list(APPEND dependencies CUDA::cudart_static)
else()
  target_sources(voxhash_objects PRIVATE host/device/no_cuda.c)
endif()

add_library(voxhash SHARED $<TARGET_OBJECTS:voxhash_objects>)
add_library(voxhash_static STATIC $<TARGET_OBJECTS:voxhash_objects>)
add_library(voxhash::voxhash ALIAS voxhash)
add_library(voxhash::static ALIAS voxhash_static)
foreach(library voxhash voxhash_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # cmake/install.cmake names them anew, without this machine's paths.
  target_link_libraries(${library} PRIVATE "$<BUILD_INTERFACE:${dependencies}>")
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME voxhash LINKER_LANGUAGE C CUDA_RUNTIME_LIBRARY None)
endforeach()
set_target_properties(voxhash_static PROPERTIES EXPORT_NAME static)
set_target_properties(voxhash PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(MSVC) # where the DLL's import library is voxhash.lib
  set_target_properties(voxhash_static PROPERTIES OUTPUT_NAME voxhash_static)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Hides the static CUDA runtime, so that another one can live in the same process.
  target_link_options(voxhash PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
  if(NOT VOXHASH_SANITIZE AND PROJECT_IS_TOP_LEVEL)
    # Else a kernel file that calls into libstdc++ would link here, and fail in a user's C program.
    target_link_options(voxhash PRIVATE LINKER:--no-undefined)
  endif()
endif()
