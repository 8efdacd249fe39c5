# The Python package. pip builds it through pyproject.toml. With -DVOXHASH_PYTHON=ON an ordinary
# build makes it too, in a folder `python` to put on PYTHONPATH.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/voxhash)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE voxhash::voxhash)
find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND AND NOT WIN32) # which has no fork
  target_link_libraries(_core PRIVATE OpenMP::OpenMP_CXX)
endif()
if(NOT MSVC)
  target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                       $<$<BOOL:${VOXHASH_WERROR}>:-Werror>)
endif()
set(origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
set_target_properties(_core PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH ${origin}/lib)
nanobind_add_stub(voxhash-stub MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package}
                  DEPENDS _core)

add_custom_target(voxhash-python DEPENDS voxhash-stub)

if(NOT SKBUILD)
  file(MAKE_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS voxhash/*.py voxhash/py.typed ${PROJECT_SOURCE_DIR}/include)
  foreach(module IN LISTS modules)
    cmake_path(GET module FILENAME name)
    file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
  endforeach()
  return()
endif()

# ---- The wheel. It can hold no links, so the library goes in once, under its soname. ----

install(TARGETS _core DESTINATION voxhash COMPONENT python)
install(FILES ${package}/_core.pyi DESTINATION voxhash COMPONENT python)
install(FILES _voxhash_commands.py DESTINATION . COMPONENT python)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION voxhash COMPONENT python)
if(WIN32)
  install(TARGETS voxhash RUNTIME DESTINATION voxhash COMPONENT python)
else()
  install(PROGRAMS $<TARGET_FILE:voxhash> RENAME $<TARGET_SONAME_FILE_NAME:voxhash>
          DESTINATION voxhash/lib COMPONENT python)
endif()
foreach(program voxhash-fuse voxhash-example-info)
  if(TARGET ${program})
    set_target_properties(${program} PROPERTIES INSTALL_RPATH ${origin}/../lib)
    install(TARGETS ${program} DESTINATION voxhash/bin COMPONENT python)
    add_dependencies(voxhash-python ${program})
  endif()
endforeach()
if(TARGET voxhash-fuse-mpi)
  install(TARGETS voxhash-fuse-mpi DESTINATION voxhash/lib/voxhash COMPONENT python)
endif()
