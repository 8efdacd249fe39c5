# What `cmake --install` and CPack give, in the components runtime, programs, development and manual.
# No installed file names the prefix, so the prefix can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS voxhash voxhash_static EXPORT voxhash
        RUNTIME COMPONENT runtime
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        ARCHIVE COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/voxhash TYPE INCLUDE COMPONENT development)
# With the sources that its pages link to.
install(DIRECTORY docs include TYPE DOC COMPONENT manual)
file(GLOB examples CONFIGURE_DEPENDS examples/*.c examples/*.cu)
install(FILES ${examples} DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT manual)
install(DIRECTORY python/examples python/bench DESTINATION ${CMAKE_INSTALL_DOCDIR}/python
        COMPONENT manual PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md TYPE DOC COMPONENT manual)

# ---- The programs, which find the library from where they are ----

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(origin $ORIGIN)
if(APPLE)
  set(origin @loader_path)
endif()
foreach(program voxhash-fuse voxhash-example-info voxhash-bench)
  if(TARGET ${program})
    set_property(TARGET ${program} APPEND PROPERTY INSTALL_RPATH ${origin}/${lib_from_bin})
    install(TARGETS ${program} COMPONENT programs)
  endif()
endforeach()

if(TARGET voxhash-fuse-mpi)
  install(TARGETS voxhash-fuse-mpi DESTINATION ${CMAKE_INSTALL_LIBDIR}/voxhash COMPONENT programs)
endif()

# ---- What the static library needs, in a form that holds on another machine ----

set(needed ${VOXHASH_LIBM})
foreach(name IN LISTS OpenMP_C_LIB_NAMES)
  cmake_path(GET OpenMP_${name}_LIBRARY PARENT_PATH folder)
  if(folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    list(APPEND needed ${name})
  else()
    list(APPEND needed ${OpenMP_${name}_LIBRARY})
  endif()
endforeach()

set(private_libs "")
if(VOXHASH_HAS_CUDA)
  # The runtime that the kernels were compiled for goes along, so a consumer needs no toolkit.
  get_target_property(runtime CUDA::cudart_static IMPORTED_LOCATION)
  cmake_path(GET runtime FILENAME name)
  file(REAL_PATH ${runtime} runtime)
  install(FILES ${runtime} DESTINATION ${CMAKE_INSTALL_LIBDIR}/voxhash RENAME ${name}
          COMPONENT development)
  set(installed ${CMAKE_INSTALL_LIBDIR}/voxhash/${name})
  if(NOT IS_ABSOLUTE ${installed})
    set(installed $<INSTALL_PREFIX>/${installed})
  endif()
  target_link_libraries(voxhash_static INTERFACE $<INSTALL_INTERFACE:${installed}>)
  set(private_libs "\${libdir}/voxhash/${name}")
  if(UNIX)
    list(APPEND needed ${CMAKE_DL_LIBS} rt pthread)
  endif()
endif()
list(REMOVE_DUPLICATES needed)
foreach(library IN LISTS needed)
  target_link_libraries(voxhash_static INTERFACE $<INSTALL_INTERFACE:${library}>)
endforeach()
list(TRANSFORM needed PREPEND -l REGEX "^[^/]*$")
list(APPEND private_libs ${needed})
list(JOIN private_libs " " private_libs)

# ---- The CMake package and the pkg-config file ----

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/voxhash)
set(generated ${PROJECT_BINARY_DIR}/package)
install(EXPORT voxhash NAMESPACE voxhash:: FILE voxhash-targets.cmake DESTINATION ${package}
        COMPONENT development)
configure_file(cmake/voxhash-config.cmake.in ${generated}/voxhash-config.cmake @ONLY)
# As for the soname: before 1.0, each minor version may break the one before.
write_basic_package_version_file(${generated}/voxhash-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${generated}/voxhash-config.cmake ${generated}/voxhash-config-version.cmake
        DESTINATION ${package} COMPONENT development)

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/voxhash.pc.in ${generated}/voxhash.pc @ONLY)
install(FILES ${generated}/voxhash.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)

# ---- The tarball ----

if(PROJECT_IS_TOP_LEVEL)
  set(flavour cpu)
  if(VOXHASH_HAS_CUDA)
    set(flavour cuda${CUDAToolkit_VERSION_MAJOR})
  endif()
  string(TOLOWER ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}-${flavour} CPACK_SYSTEM_NAME)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "^${PROJECT_SOURCE_DIR}/build" "^${PROJECT_BINARY_DIR}/")
  include(CPack)
endif()
