#define _DEFAULT_SOURCE /* NOLINT(*-reserved-identifier,cert-dcl*): for madvise */
#include "platform.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__x86_64__)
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

bool vh_replacement_open(vh_replacement *replacement, const char *path) {
  struct stat old;
  bool exists = stat(path, &old) == 0;
  *replacement = (vh_replacement){0};
  if (exists && !S_ISREG(old.st_mode)) { /* a device or a pipe is written, not replaced */
    replacement->file = fopen(path, "wb");
    return replacement->file;
  }
  if (exists && access(path, W_OK) != 0) return false;
  replacement->path = exists ? realpath(path, NULL) : strdup(path); /* a link stays a link */
  size_t room = replacement->path ? strlen(replacement->path) + 64 : 0;
  replacement->temporary = room ? malloc(room) : NULL;
  for (int attempt = 0; replacement->temporary && attempt < 1000; attempt++) {
    snprintf(replacement->temporary, room, "%s.%ld-%d.part", replacement->path, (long)getpid(),
             attempt);
    replacement->file = fopen(replacement->temporary, "wbx");
    if (replacement->file || errno != EEXIST) break;
  }
  if (!replacement->file) {
    free(replacement->path);
    free(replacement->temporary);
    return false;
  }
  if (exists) fchmod(fileno(replacement->file), old.st_mode & 0777);
  return true;
}

bool vh_replacement_close(vh_replacement *replacement, bool keep) {
  FILE *file = replacement->file;
  bool kept = keep && fflush(file) == 0 && (!replacement->temporary || fsync(fileno(file)) == 0);
  kept = fclose(file) == 0 && kept;
  if (replacement->temporary) {
    kept = kept && rename(replacement->temporary, replacement->path) == 0;
    int cause = errno;
    if (!kept) remove(replacement->temporary);
    errno = cause;
  }
  free(replacement->path);
  free(replacement->temporary);
  return kept;
}

bool vh_file_size(FILE *file, uint64_t *bytes) {
  struct stat status;
  if (fstat(fileno(file), &status) != 0) return false;
  if (!S_ISREG(status.st_mode)) {
    errno = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    return false;
  }
  *bytes = (uint64_t)status.st_size;
  return true;
}
