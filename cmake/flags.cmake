# Flags for every target of this project. None of them reaches a consumer.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CUDA_STANDARD 17)

# Results must not depend on the device, so no compiler may fuse a multiply with an add.
if(MSVC)
  set(c_flags /fp:precise /Zc:preprocessor /experimental:c11atomics /W3)
  set(cuda_flags -fmad=false -Xcompiler=/Zc:preprocessor)
  set(werror_flag /WX)
  set(OpenMP_C_FLAGS -openmp:experimental) # the mode that has `omp simd`
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
  # Dropping errno and traps changes no value, and lets loops with floor and sqrt be vectorised.
  set(c_flags -ffp-contract=off -fno-math-errno -fno-trapping-math
              -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wvla
              -Wno-missing-field-initializers) # fields that are left out mean the default
  if(CMAKE_C_COMPILER_ID MATCHES Clang)
    list(APPEND c_flags -Wno-pass-failed) # an `omp simd` loop that stays scalar is only slower
    list(APPEND c_flags -Wno-bitwise-instead-of-logical) # `&` keeps such loops free of branches
  endif()
  set(cuda_flags -fmad=false -Xcompiler=-Wall,-Wextra)
  set(werror_flag -Werror)
  set(VOXHASH_LIBM m)
  set(VOXHASH_NO_OPENMP_FLAGS -fopenmp-simd -Wno-unknown-pragmas)
endif()
list(APPEND cuda_flags -Wno-deprecated-gpu-targets) # users still have those cards
if(NOT PROJECT_IS_TOP_LEVEL)
  # The other project's fast-math must not change our results, nor its lack of a build type our speed.
  list(APPEND cuda_flags -prec-div=true -prec-sqrt=true -ftz=false)
  if(NOT MSVC)
    list(PREPEND c_flags $<$<CONFIG:>:-O3> -fno-fast-math)
  endif()
  set(CMAKE_CUDA_SEPARABLE_COMPILATION OFF) # the libraries are linked by the C compiler
  set(CMAKE_UNITY_BUILD OFF)                # files reuse the names of static functions
endif()
if(VOXHASH_WERROR)
  list(APPEND c_flags ${werror_flag})
  list(APPEND cuda_flags -Werror=all-warnings)
endif()
if(VOXHASH_SANITIZE)
  list(APPEND c_flags -O2 -g1 -DVH_SANITIZED -fsanitize=${VOXHASH_SANITIZE}
                      -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${VOXHASH_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
add_compile_definitions(_XOPEN_SOURCE=700)
