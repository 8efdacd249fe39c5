# The cases of this folder are part of voxhash-tests. Those of fake/ need their own executable.
add_test(NAME architectures COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/architectures.cmake)
set(check_info -P ${CMAKE_CURRENT_SOURCE_DIR}/info.cmake)
add_test(NAME info COMMAND ${CMAKE_COMMAND} -DINFO=$<TARGET_FILE:voxhash-example-info> ${check_info})

if(VOXHASH_SANITIZE MATCHES thread)
  # Criterion's runner maps memory at addresses that ThreadSanitizer keeps for itself.
  list(FILTER sources EXCLUDE REGEX "/test_[^/]*$")
  add_executable(voxhash-thread-test test_threads.c ${sources})
  target_include_directories(voxhash-thread-test PRIVATE ..)
  target_compile_definitions(voxhash-thread-test PRIVATE WITHOUT_RUNNER)
  target_link_libraries(voxhash-thread-test
    PRIVATE voxhash::voxhash PkgConfig::criterion Threads::Threads m)
endif()

if(NOT VOXHASH_HAS_CUDA OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()
add_library(voxhash_fake_machine OBJECT fake/machine.c)
target_include_directories(voxhash_fake_machine PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(voxhash_fake_machine PRIVATE -Wno-unused-parameter -Wno-unknown-pragmas)
target_link_libraries(voxhash_fake_machine PUBLIC voxhash::static CUDA::cudart_static)
target_link_options(voxhash_fake_machine INTERFACE LINKER:--allow-multiple-definition)

add_library(voxhash_fake_support OBJECT ../support/harness.c ../support/ledger.c ../support/stream.c)
target_link_libraries(voxhash_fake_support PRIVATE voxhash::static PkgConfig::criterion)

add_executable(voxhash-fake-tests fake/test_machines.c)
target_include_directories(voxhash-fake-tests PRIVATE ..)
target_compile_definitions(voxhash-fake-tests PRIVATE USES_POOLS=$<BOOL:${VOXHASH_CUDA_POOL}>)
target_link_libraries(voxhash-fake-tests
  PRIVATE voxhash_fake_machine voxhash_fake_support PkgConfig::criterion Threads::Threads)
add_test(NAME fake-machines COMMAND voxhash-fake-tests)

add_executable(voxhash-fake-info ${PROJECT_SOURCE_DIR}/examples/info.c)
target_link_libraries(voxhash-fake-info PRIVATE voxhash_fake_machine)
add_test(NAME fake-info
  COMMAND ${CMAKE_COMMAND} -DINFO=$<TARGET_FILE:voxhash-fake-info> -DFAKE=ON ${check_info})

# clang-tidy reports false faults in a file that is listed twice.
set_target_properties(voxhash_fake_support voxhash-fake-info PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
