#define _GNU_SOURCE /* NOLINT(*-reserved-identifier,cert-dcl*): for madvise and mremap */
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

static uint64_t read_memory_bytes(void) {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  return GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : UINT64_MAX;
}

static void yield(void) { SwitchToThread(); }
#else
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

void *vh_host_allocate(size_t bytes) {
  /* Random probes miss the TLB far less often in huge pages. */
  bool large = bytes >= 2 * VH_HUGE_PAGE;
  void *memory = NULL;
  if (posix_memalign(&memory, large ? VH_HUGE_PAGE : 256, bytes) != 0) return NULL;
#ifdef MADV_HUGEPAGE
  if (large) madvise(memory, bytes / VH_HUGE_PAGE * VH_HUGE_PAGE, MADV_HUGEPAGE);
#endif
  return memory;
}

void vh_host_release(void *memory) { free(memory); }

/* A control group's file is absent, or says "max", if there is no limit. */
static uint64_t limit_in(const char *path) {
  char line[32];
  FILE *file = fopen(path, "r");
  const uint64_t limit = file && fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : 0;
  if (file) fclose(file);
  return limit ? limit : UINT64_MAX;
}

static uint64_t read_memory_bytes(void) {
  const long pages = sysconf(_SC_PHYS_PAGES);
  const uint64_t machine =
      pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : UINT64_MAX;
  const uint64_t version_2 = limit_in("/sys/fs/cgroup/memory.max");
  const uint64_t version_1 = limit_in("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  return VH_MIN(machine, VH_MIN(version_2, version_1));
}

static void yield(void) { sched_yield(); }
#endif

/* Read once, since that takes as long as making a small map. */
uint64_t vh_host_memory_bytes(void) {
  static uint64_t known;
  if (!vh_atomic_load64(&known)) vh_atomic_store64(&known, read_memory_bytes());
  return vh_atomic_load64(&known);
}

#ifdef __linux__
/* Whole huge pages, which the kernel then aligns; or 0 for what is left to the heap. */
static size_t mapped_bytes(size_t bytes) {
  return bytes < VH_HUGE_PAGE / 2 ? 0 : VH_DIV_UP(bytes, VH_HUGE_PAGE) * VH_HUGE_PAGE;
}

static void *map_pages(void *memory, size_t bytes, size_t new_bytes) {
  void *pages =
      memory ? mremap(memory, bytes, new_bytes, MREMAP_MAYMOVE)
             : mmap(NULL, new_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return NULL;
  madvise(pages, new_bytes, MADV_HUGEPAGE);
  return pages;
}

static void unmap_pages(void *memory, size_t bytes) { munmap(memory, bytes); }
#else
static size_t mapped_bytes(size_t bytes) { return (void)bytes, 0; }
static void *map_pages(void *memory, size_t bytes, size_t new_bytes) {
  return (void)memory, (void)bytes, (void)new_bytes, NULL;
}
static void unmap_pages(void *memory, size_t bytes) { (void)memory, (void)bytes; }
#endif

void *vh_pages_extend(void *memory, size_t bytes, size_t new_bytes) {
  const size_t mapped = mapped_bytes(new_bytes);
  if (new_bytes > PTRDIFF_MAX || bytes > new_bytes) return NULL;
  if (mapped_bytes(bytes)) return map_pages(memory, mapped_bytes(bytes), mapped);
  char *larger = mapped ? map_pages(NULL, 0, mapped) : vh_host_allocate(new_bytes);
  if (!larger) return NULL;
  if (bytes) memcpy(larger, memory, bytes);
  if (!mapped) memset(larger + bytes, 0, new_bytes - bytes);
  vh_host_release(memory);
  return larger;
}

void vh_pages_populate(void *memory, size_t bytes, size_t offset) {
  (void)memory, (void)bytes, (void)offset;
#ifdef MADV_POPULATE_WRITE
  if (offset < mapped_bytes(bytes))
    madvise((char *)memory + offset, VH_HUGE_PAGE, MADV_POPULATE_WRITE);
#endif
}

void vh_pages_release(void *memory, size_t bytes) {
  if (mapped_bytes(bytes))
    unmap_pages(memory, mapped_bytes(bytes));
  else
    vh_host_release(memory);
}

void vh_lock(uint32_t *lock) {
  while (vh_atomic_cas(lock, 0, 1)) yield();
}

void vh_unlock(uint32_t *lock) { vh_atomic_cas(lock, 1, 0); }
