/* What the host code needs beyond C11: compiler attributes and a few system calls. */
#ifndef VH_HOST_PLATFORM_H
#define VH_HOST_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <voxhash/detail/portable.h>

#if defined(VH_MSVC)
#define VH_PRINTF(text, first)
#elif defined(__MINGW32__) && !defined(__clang__) /* `printf` would mean Microsoft's formats */
#define VH_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#else
#define VH_PRINTF(text, first) __attribute__((format(printf, text, first)))
#endif

/* Not on Windows: MSVC has no such attribute, and MinGW's stack is not aligned for AVX. */
#if defined(__x86_64__) && !defined(_WIN32)
#define VH_CHOOSES_VECTORS
#endif

#ifdef VH_MSVC
#define VH_UNROLL_16
#else
#define VH_UNROLL_16 _Pragma("GCC unroll 16")
#endif

/* Defines `name(job, begin, end)` to run `name_body`, an inline function, in the widest vector
 * instructions that the processor has. Every version gives the same bits. */
#ifdef VH_CHOOSES_VECTORS
#define VH_VECTORISED(name)                                                                        \
  __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,fma,bmi,bmi2"))) static uint64_t       \
      name##_avx512(const void *job, size_t begin, size_t end) {                                   \
    return name##_body(job, begin, end);                                                           \
  }                                                                                                \
  __attribute__((target("avx2,fma,bmi,bmi2"))) static uint64_t name##_avx2(                        \
      const void *job, size_t begin, size_t end) {                                                 \
    return name##_body(job, begin, end);                                                           \
  }                                                                                                \
  static uint64_t name(const void *job, size_t begin, size_t end) {                                \
    int level = vh_vector_level();                                                                 \
    if (level == 2) return name##_avx512(job, begin, end);                                         \
    return level ? name##_avx2(job, begin, end) : name##_body(job, begin, end);                    \
  }

/* 0 for plain x86-64, 1 for AVX2 and 2 for AVX-512; at most VH_MAX_VECTOR_LEVEL, if defined. */
int vh_vector_level(void);
#else
#define VH_VECTORISED(name)                                                                        \
  static uint64_t name(const void *job, size_t begin, size_t end) {                                \
    return name##_body(job, begin, end);                                                           \
  }
#endif

/* Counts a holder off and returns how many there were. The last sees all that the others did. */
static inline uint32_t vh_atomic_release_hold(uint32_t *holders) {
#ifdef VH_MSVC
  return vh_atomic_add(holders, UINT32_MAX);
#else
  return __atomic_fetch_sub(holders, 1, __ATOMIC_ACQ_REL);
#endif
}

/* A lock in a word that starts as zero. Waiters yield and spin, so hold it only briefly. */
void vh_lock(uint32_t *lock);
void vh_unlock(uint32_t *lock);

/* Aligned to 256 bytes, as CUDA's memory is. NULL on failure. */
void *vh_host_allocate(size_t bytes);
void vh_host_release(void *memory);

/* The machine's, or its container's limit. */
uint64_t vh_host_memory_bytes(void);

/* Makes memory of `bytes`, which may be none, larger, and adds zeros. On Linux that moves pages and
 * copies nothing, and a page takes memory only once it is touched. NULL on failure. */
void *vh_pages_extend(void *memory, size_t bytes, size_t new_bytes);
void vh_pages_release(void *memory, size_t bytes);

/* A hint to give the huge page at this offset of such memory its frames now. Other threads may be
 * writing to it. */
#define VH_HUGE_PAGE ((size_t)2 << 20)
void vh_pages_populate(void *memory, size_t bytes, size_t offset);

#endif
