# The GPU architectures to build for when the user names none. CMake's own `native` fails on a
# machine without a GPU, and its `all-major` does not know toolkits newer than itself.

# `supported` is what the toolkit compiles for and `present` what the machine has, as in 75;86.
function(voxhash_choose_architectures result supported present)
  list(SORT supported COMPARE NATURAL)
  set(chosen "")
  foreach(gpu IN LISTS present)
    set(nearest "")
    foreach(candidate IN LISTS supported)
      if(candidate LESS_EQUAL gpu)
        set(nearest ${candidate})
      endif()
    endforeach()
    if(nearest)
      # With PTX, which also serves a GPU that is newer than the toolkit.
      list(APPEND chosen ${nearest})
    else()
      message(WARNING "This CUDA Toolkit cannot compile for the sm_${gpu} GPU of this machine. To "
                      "use that GPU, set CMAKE_CUDA_COMPILER to the nvcc of CUDA 12.")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES chosen)

  if(NOT chosen)
    # Each entry compiles every kernel again, so there are few: machine code for Turing, for Ampere
    # and Ada, and for Hopper, and PTX that the driver compiles for anything later.
    set(chosen 75-real 80-real 90)
    if(52 IN_LIST supported)
      list(PREPEND chosen 52) # Maxwell, and through its PTX Pascal and Volta
    endif()
  endif()
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()

function(voxhash_default_architectures result)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE codes ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+" supported "${codes}")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader TIMEOUT 30
                  OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET)
  set(present "")
  if(failed EQUAL 0 AND NOT CMAKE_CROSSCOMPILING)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${capabilities}")
    string(REPLACE "." "" present "${present}")
  endif()
  voxhash_choose_architectures(chosen "${supported}" "${present}")
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()
