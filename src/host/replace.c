#define _GNU_SOURCE /* NOLINT: glibc's own switch, for O_TMPFILE */
#include "replace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static size_t folder_length(const char *path, const char *separators) {
  size_t length = strlen(path);
  while (length && !strchr(separators, path[length - 1])) length--;
  return length;
}

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <windows.h>

#define SEPARATORS "/\\:"
typedef struct _stat64 file_status;

static long process_id(void) { return (long)GetCurrentProcessId(); }
static bool status_of_path(const char *path, file_status *status) { return !_stat64(path, status); }
static bool status_of(FILE *file, file_status *status) { return !_fstat64(_fileno(file), status); }
static bool is_writable(const char *path) { return !_access(path, 2); }
static bool reach_disk(FILE *file) { return !_commit(_fileno(file)); }
static void flush_folder(const char *folder) { (void)folder; }

static long read_some(FILE *file, uint64_t offset, void *bytes, size_t count) {
  OVERLAPPED place = {0};
  DWORD got = 0;
  place.Offset = (DWORD)offset, place.OffsetHigh = (DWORD)(offset >> 32);
  if (ReadFile((HANDLE)_get_osfhandle(_fileno(file)), bytes, (DWORD)count, &got, &place))
    return (long)got;
  errno = EIO;
  return GetLastError() == ERROR_HANDLE_EOF ? 0 : -1;
}

char *vh_final_path(const char *path) { return _strdup(path); }

/* A new file takes its permissions from its folder. */
static void copy_mode(FILE *file, const file_status *like) { (void)file, (void)like; }

static FILE *create_new(const char *path) {
  int descriptor = _open(path, _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY, _S_IREAD | _S_IWRITE);
  return descriptor < 0 ? NULL : _fdopen(descriptor, "wb");
}

static bool move_over(const char *from, const char *to) {
  if (MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING)) return true;
  errno = EACCES; /* nearly always, another program has the file open */
  return false;
}
#else
#include <unistd.h>

#define SEPARATORS "/"
typedef struct stat file_status;

static long process_id(void) { return (long)getpid(); }
static bool status_of_path(const char *path, file_status *status) { return !stat(path, status); }
static bool status_of(FILE *file, file_status *status) { return !fstat(fileno(file), status); }
static bool is_writable(const char *path) { return !access(path, W_OK); }
static bool reach_disk(FILE *file) { return !fsync(fileno(file)); }
static bool move_over(const char *from, const char *to) { return !rename(from, to); }

/* Until then a power cut can undo a rename. Not every folder allows it, and the file is in place.
 */
static void flush_folder(const char *folder) {
  const int descriptor = open(folder, O_RDONLY | O_CLOEXEC);
  if (descriptor >= 0) fsync(descriptor), close(descriptor);
}

static long read_some(FILE *file, uint64_t offset, void *bytes, size_t count) {
  return (long)pread(fileno(file), bytes, count, (off_t)offset);
}

char *vh_final_path(const char *path) {
  char *end = strdup(path), link[PATH_MAX];
  for (int hops = 0; end && hops < 64; hops++) {
    const ssize_t length = readlink(end, link, sizeof link);
    if (length <= 0) break;
    const size_t kept = link[0] == '/' ? 0 : folder_length(end, SEPARATORS);
    const size_t room = kept + (size_t)length + 1;
    char *next = malloc(room);
    if (next) snprintf(next, room, "%.*s%.*s", (int)kept, end, (int)length, link);
    free(end);
    end = next;
  }
  return end;
}

/* Some file systems have no modes, which is no reason to stop. */
static void copy_mode(FILE *file, const file_status *like) {
  fchmod(fileno(file), like->st_mode & 0777);
}

static FILE *create_new(const char *path) { return fopen(path, "wbx"); }
#endif

/* A file without a name vanishes with a process that is killed. Not every file system has them. */
#ifdef O_TMPFILE
static const char *handle_of(int descriptor, char path[32]) {
  snprintf(path, 32, "/proc/self/fd/%d", descriptor);
  return path;
}

static FILE *create_unnamed(const char *folder) {
  const int descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0) return NULL;
  FILE *file = access(handle_of(descriptor, (char[32]){0}), F_OK) ? NULL : fdopen(descriptor, "wb");
  if (!file) close(descriptor);
  return file;
}

static bool link_unnamed(FILE *file, const char *path) {
  return !linkat(AT_FDCWD, handle_of(fileno(file), (char[32]){0}), AT_FDCWD, path,
                 AT_SYMLINK_FOLLOW);
}
#else
static FILE *create_unnamed(const char *folder) { return (void)folder, NULL; }
static bool link_unnamed(FILE *file, const char *path) { return (void)file, (void)path, false; }
#endif

static bool is_kind(const file_status *status, unsigned kind) {
  return (status->st_mode & S_IFMT) == kind;
}

/* Whether `path` can take a file, and what is there now. */
static bool look(const char *path, file_status *old, bool *exists) {
  *exists = status_of_path(path, old);
  if (!*exists) return errno == ENOENT;
  if (!is_kind(old, S_IFDIR)) return is_writable(path);
  errno = EISDIR;
  return false;
}

enum { NAME_BYTES = 64, LONG_WRITE_BYTES = 1 << 20, MOST_READ_BYTES = 1 << 30 };

/* Names the unnamed file, or creates one if there is none. The name does not hold the final one,
 * which may already be as long as names can be. */
static bool take_name(vh_replacement *replacement) {
  char *name = replacement->temporary + folder_length(replacement->path, SEPARATORS);
  const bool links = replacement->file != NULL;
  for (int attempt = 0; attempt < 1000; attempt++) {
    snprintf(name, NAME_BYTES, ".voxhash-%ld-%d.part", process_id(), attempt);
    if (!links) replacement->file = create_new(replacement->temporary);
    replacement->is_named =
        links ? link_unnamed(replacement->file, replacement->temporary) : replacement->file != NULL;
    if (replacement->is_named || errno != EEXIST) break;
  }
  return replacement->is_named;
}

/* Overwrites `temporary`. */
static const char *folder_of(const vh_replacement *replacement) {
  const size_t kept = folder_length(replacement->path, SEPARATORS);
  snprintf(replacement->temporary, kept + NAME_BYTES, "%.*s.", (int)kept, replacement->path);
  return replacement->temporary;
}

static bool open_unnamed(vh_replacement *replacement) {
  replacement->file = create_unnamed(folder_of(replacement));
  return replacement->file;
}

/* Some systems make unnamed files but forbid links, which must not come out after the writing. */
static bool can_name_later(vh_replacement trial) {
  if (!open_unnamed(&trial)) return false;
  if (take_name(&trial)) remove(trial.temporary);
  fclose(trial.file);
  return trial.is_named;
}

static bool open_temporary(vh_replacement *replacement, const char *path, const file_status *old) {
  char *final = vh_final_path(path);
  const size_t kept = final ? folder_length(final, SEPARATORS) : 0, room = kept + NAME_BYTES;
  *replacement = (vh_replacement){NULL, final, final ? malloc(room) : NULL, old != NULL};
  if (replacement->temporary &&
      ((can_name_later(*replacement) && open_unnamed(replacement)) || take_name(replacement))) {
    if (old) copy_mode(replacement->file, old);
    return true;
  }
  free(replacement->path);
  free(replacement->temporary);
  return false;
}

bool vh_replacement_open(vh_replacement *replacement, const char *path) {
  file_status old;
  bool exists = false;
  *replacement = (vh_replacement){0};
  if (!look(path, &old, &exists)) return false;
  if (!exists || is_kind(&old, S_IFREG))
    return open_temporary(replacement, path, exists ? &old : NULL);
  replacement->file = fopen(path, "wb");
  return replacement->file;
}

bool vh_replacement_write(vh_replacement *replacement, const void *bytes, size_t count) {
  if (fwrite(bytes, 1, count, replacement->file) != count) return false;
#ifdef SYNC_FILE_RANGE_WRITE /* only a hint: closing flushes, and learns of any error */
  if (count >= LONG_WRITE_BYTES && replacement->temporary && !replacement->is_expendable)
    sync_file_range(fileno(replacement->file), 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
  return true;
}

bool vh_replacement_close(vh_replacement *replacement, bool keep) {
  FILE *file = replacement->file;
  const bool needs_disk = replacement->temporary && !replacement->is_expendable;
  bool kept = keep && fflush(file) == 0 && (!needs_disk || reach_disk(file));
  if (kept && replacement->temporary && !replacement->is_named) kept = take_name(replacement);
  int cause = errno;
  if (fclose(file) != 0 && kept) kept = false, cause = errno;
  if (replacement->temporary && kept && !move_over(replacement->temporary, replacement->path))
    kept = false, cause = errno;
  if (replacement->is_named && !kept) remove(replacement->temporary);
  if (needs_disk && kept) flush_folder(folder_of(replacement));
  free(replacement->path);
  free(replacement->temporary);
  errno = cause;
  return kept;
}

bool vh_replacement_check(const char *path) {
  file_status old;
  bool exists = false;
  if (!look(path, &old, &exists)) return false;
  if (exists && !is_kind(&old, S_IFREG)) return true;
  vh_replacement trial;
  if (!open_temporary(&trial, path, NULL)) return false;
  vh_replacement_close(&trial, false);
  return true;
}

bool vh_file_size(FILE *file, uint64_t *bytes) {
  file_status status;
  if (!status_of(file, &status)) return false;
  if (!is_kind(&status, S_IFREG)) {
    errno = is_kind(&status, S_IFDIR) ? EISDIR : ESPIPE;
    return false;
  }
  *bytes = (uint64_t)status.st_size;
  return true;
}

int vh_file_read(FILE *file, uint64_t offset, void *bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    const size_t wanted = count - done < MOST_READ_BYTES ? count - done : MOST_READ_BYTES;
    const long got = read_some(file, offset + done, (char *)bytes + done, wanted);
    if (!got) return -1;
    if (got < 0 && errno != EINTR) return errno;
    if (got > 0) done += (size_t)got;
  }
  return 0;
}
