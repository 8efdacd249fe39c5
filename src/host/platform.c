#define _DEFAULT_SOURCE /* NOLINT(*-reserved-identifier,cert-dcl*): for madvise */
#include "platform.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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
#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <windows.h>

typedef struct _stat64 file_status;

void *vh_host_allocate(size_t bytes) { return _aligned_malloc(bytes, 256); }
void vh_host_release(void *memory) { _aligned_free(memory); }

static void yield(void) { SwitchToThread(); }
static long process_id(void) { return (long)GetCurrentProcessId(); }
static bool status_of_path(const char *path, file_status *status) { return !_stat64(path, status); }
static bool status_of(FILE *file, file_status *status) { return !_fstat64(_fileno(file), status); }
static bool is_writable(const char *path) { return !_access(path, 2); }
static char *final_path(const char *path, bool exists) { return (void)exists, _strdup(path); }
static bool reach_disk(FILE *file) { return !_commit(_fileno(file)); }

/* A new file takes its permissions from its folder. */
static FILE *create_new(const char *path, const file_status *like) {
  (void)like;
  int descriptor = _open(path, _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY, _S_IREAD | _S_IWRITE);
  return descriptor < 0 ? NULL : _fdopen(descriptor, "wb");
}

static bool move_over(const char *from, const char *to) {
  if (MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING)) return true;
  errno = EACCES; /* nearly always, another program has the file open */
  return false;
}
#else
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct stat file_status;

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
static long process_id(void) { return (long)getpid(); }
static bool status_of_path(const char *path, file_status *status) { return !stat(path, status); }
static bool status_of(FILE *file, file_status *status) { return !fstat(fileno(file), status); }
static bool is_writable(const char *path) { return !access(path, W_OK); }
static bool reach_disk(FILE *file) { return !fsync(fileno(file)); }
static bool move_over(const char *from, const char *to) { return !rename(from, to); }

/* A link stays a link, also one to a file that does not exist yet. */
static char *final_path(const char *path, bool exists) {
  if (exists) return realpath(path, NULL);
  char *end = strdup(path), link[PATH_MAX];
  for (int hops = 0; end && hops < 64; hops++) {
    const ssize_t length = readlink(end, link, sizeof link);
    if (length <= 0) break;
    const char *slash = strrchr(end, '/');
    const size_t kept = slash && link[0] != '/' ? (size_t)(slash + 1 - end) : 0;
    const size_t room = kept + (size_t)length + 1;
    char *next = malloc(room);
    if (next) snprintf(next, room, "%.*s%.*s", (int)kept, end, (int)length, link);
    free(end);
    end = next;
  }
  return end;
}

static FILE *create_new(const char *path, const file_status *like) {
  FILE *file = fopen(path, "wbx");
  if (file && like) fchmod(fileno(file), like->st_mode & 0777);
  return file;
}
#endif

void vh_lock(uint32_t *lock) {
  while (vh_atomic_cas(lock, 0, 1)) yield();
}

void vh_unlock(uint32_t *lock) { vh_atomic_cas(lock, 1, 0); }

static bool is_regular(const file_status *status) { return (status->st_mode & S_IFMT) == S_IFREG; }

bool vh_replacement_open(vh_replacement *replacement, const char *path) {
  file_status old;
  bool exists = status_of_path(path, &old);
  *replacement = (vh_replacement){0};
  if (exists && !is_regular(&old)) { /* a device or a pipe is written, not replaced */
    replacement->file = fopen(path, "wb");
    return replacement->file;
  }
  if (exists && !is_writable(path)) return false;
  replacement->path = final_path(path, exists);
  size_t room = replacement->path ? strlen(replacement->path) + 64 : 0;
  replacement->temporary = room ? malloc(room) : NULL;
  for (int attempt = 0; replacement->temporary && attempt < 1000; attempt++) {
    snprintf(replacement->temporary, room, "%s.%ld-%d.part", replacement->path, process_id(),
             attempt);
    replacement->file = create_new(replacement->temporary, exists ? &old : NULL);
    if (replacement->file || errno != EEXIST) break;
  }
  if (!replacement->file) {
    free(replacement->path);
    free(replacement->temporary);
    return false;
  }
  return true;
}

bool vh_replacement_close(vh_replacement *replacement, bool keep) {
  FILE *file = replacement->file;
  bool kept = keep && fflush(file) == 0 && (!replacement->temporary || reach_disk(file));
  kept = fclose(file) == 0 && kept;
  if (replacement->temporary) {
    kept = kept && move_over(replacement->temporary, replacement->path);
    int cause = errno;
    if (!kept) remove(replacement->temporary);
    errno = cause;
  }
  free(replacement->path);
  free(replacement->temporary);
  return kept;
}

bool vh_file_size(FILE *file, uint64_t *bytes) {
  file_status status;
  if (!status_of(file, &status)) return false;
  if (!is_regular(&status)) {
    errno = (status.st_mode & S_IFMT) == S_IFDIR ? EISDIR : ESPIPE;
    return false;
  }
  *bytes = (uint64_t)status.st_size;
  return true;
}
