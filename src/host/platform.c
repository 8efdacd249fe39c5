#define _DEFAULT_SOURCE /* NOLINT(*-reserved-identifier,cert-dcl*): for madvise */
#include "platform.h"

#include <stdlib.h>

#ifdef VH_CHOOSES_VECTORS
#ifndef VH_MAX_VECTOR_LEVEL
#define VH_MAX_VECTOR_LEVEL 2
#endif

int vh_vector_level(void) {
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
              __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  int level = avx2 + avx512;
  return level < VH_MAX_VECTOR_LEVEL ? level : VH_MAX_VECTOR_LEVEL;
}
#endif

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <windows.h>

void *vh_host_allocate(size_t bytes) { return _aligned_malloc(bytes, 256); }
void vh_host_release(void *memory) { _aligned_free(memory); }

static void yield(void) { SwitchToThread(); }
#else
#include <sched.h>
#include <sys/mman.h>

void *vh_host_allocate(size_t bytes) {
  /* Random probes miss the TLB far less often in huge pages. */
  const size_t huge_page = (size_t)2 << 20;
  bool large = bytes >= 2 * huge_page;
  void *memory = NULL;
  if (posix_memalign(&memory, large ? huge_page : 256, bytes) != 0) return NULL;
#ifdef MADV_HUGEPAGE
  if (large) madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return memory;
}

void vh_host_release(void *memory) { free(memory); }

static void yield(void) { sched_yield(); }
#endif

void vh_lock(uint32_t *lock) {
  while (vh_atomic_cas(lock, 0, 1)) yield();
}

void vh_unlock(uint32_t *lock) { vh_atomic_cas(lock, 1, 0); }
