# Checks the default architectures for several toolkits and machines.
cmake_minimum_required(VERSION 3.22)
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/architectures.cmake)

function(expect supported present wanted)
  voxhash_choose_architectures(got "${supported}" "${present}")
  if(NOT got STREQUAL wanted)
    message(SEND_ERROR "GPUs '${present}' and a toolkit for ${supported} gave ${got}, not ${wanted}")
  endif()
endfunction()

set(cuda12 50 52 61 70 75 80 86 89 90)
set(cuda13 75 80 86 89 90 100 110 103 120)
expect("${cuda12}" "" "52;75-real;80-real;90")
expect("${cuda13}" "" "75-real;80-real;90")
expect("${cuda13}" "86;86;120" "86;120")
expect("${cuda12}" "120" "90")
expect("${cuda13}" "61;89" "89")
expect("${cuda13}" "61" "75-real;80-real;90")
