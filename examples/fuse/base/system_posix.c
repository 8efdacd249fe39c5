#define _GNU_SOURCE /* NOLINT: glibc's own switch, for sched_getaffinity */
#include "system.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool path_exists(const char *path) {
  struct stat status;
  return lstat(path, &status) == 0;
}

bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool list_folder(const char *folder, string_list *names, failure *why) {
  DIR *listing = opendir(folder);
  if (!listing) return FAIL(why, "%s: cannot open the folder: %s", folder, strerror(errno));
  bool ok = true;
  while (ok) {
    errno = 0;
    const struct dirent *entry = readdir(listing);
    if (!entry && !errno) break;
    ok = entry ? string_list_add(names, entry->d_name, why) != NULL
               : FAIL(why, "%s: cannot list the folder: %s", folder, strerror(errno));
  }
  closedir(listing);
  return ok;
}

/* ---- Interrupts ---- */

static atomic_int first_signal;
static atomic_llong first_signal_ms;

/* A wrapper such as timeout(1) passes one interrupt on twice, which is not a user insisting. */
static void on_interrupt(int number) {
  const long long now_ms = (long long)(1000 * seconds_now());
  if (!first_signal) {
    first_signal_ms = now_ms;
    first_signal = number;
  } else if (now_ms - first_signal_ms > 1000) {
    signal(number, SIG_DFL);
    raise(number);
  }
}

static void catch_signal(int number) {
  struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};
  sigemptyset(&action.sa_mask);
  sigaction(number, &action, NULL);
}

void catch_user_interrupt(void) { catch_signal(SIGUSR1); }

void catch_interrupts(void) {
  catch_signal(SIGINT);
  catch_signal(SIGTERM);
  /* A closed pipe or a file size limit should end in a message and a clean-up, not a silent death.
   */
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
}

int caught_signal(void) { return first_signal; }

/* ---- Output. The static functions leave the cause of a failure in errno. ---- */

typedef struct output {
  bool direct; /* a device or a pipe, which a rename would destroy */
  mode_t mode;
  char target[PATH_BYTES], temporary[PATH_BYTES];
} output;

static bool fail_with(int error) {
  errno = error;
  return false;
}

/* Puts `name` in place of the last part of `path`, or of all of it if `name` is absolute. */
static bool replace_name(char path[PATH_BYTES], const char *name) {
  const char *slash = strrchr(path, '/');
  const size_t kept = slash && name[0] != '/' ? (size_t)(slash + 1 - path) : 0;
  const size_t bytes = strlen(name) + 1;
  if (kept + bytes > PATH_BYTES) return fail_with(ENAMETOOLONG);
  memcpy(path + kept, name, bytes);
  return true;
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static bool follow_links(char path[PATH_BYTES]) {
  for (int hops = 0; hops < 64; hops++) {
    char link[PATH_BYTES] = "";
    if (readlink(path, link, sizeof link - 1) < 0) return true;
    if (!replace_name(path, link)) return false;
  }
  return fail_with(ELOOP);
}

static bool plan_output(const char *path, output *out) {
  struct stat status;
  *out = (output){0};
  if (stat(path, &status) == 0) {
    if (S_ISDIR(status.st_mode)) return fail_with(EISDIR);
    if (access(path, W_OK) != 0) return false;
    out->direct = !S_ISREG(status.st_mode);
    out->mode = status.st_mode & 0777;
  } else if (errno == ENOENT) {
    const mode_t mask = umask(0);
    umask(mask);
    out->mode = 0666 & ~mask;
  } else {
    return false;
  }
  if (out->direct) return true;
  if (!replace_name(out->target, path) || !follow_links(out->target)) return false;
  memcpy(out->temporary, out->target, PATH_BYTES);
  return replace_name(out->temporary, ".voxhash-XXXXXX");
}

/* A file that is to replace another must reach the disk first, or a power cut could lose both. */
static bool write_and_close(FILE *file, bool replaces, file_writer *writer, const void *contents) {
  if (!file) return false;
  const bool written =
      writer(file, contents) && (!replaces || (fflush(file) == 0 && fsync(fileno(file)) == 0));
  const int error = errno;
  const bool closed = fclose(file) == 0;
  return written ? closed : fail_with(error);
}

static bool write_and_rename(output *out, file_writer *writer, const void *contents) {
  const int descriptor = mkstemp(out->temporary);
  if (descriptor < 0) return false;
  fchmod(descriptor, out->mode); /* some file systems have no modes, which is no reason to stop */
  if (write_and_close(fdopen(descriptor, "wb"), access(out->target, F_OK) == 0, writer, contents) &&
      rename(out->temporary, out->target) == 0)
    return true;
  const int error = errno;
  unlink(out->temporary);
  return fail_with(error);
}

/* The trial file goes at once, so that a run that is killed during fusion leaves nothing behind. */
static bool try_temporary(output *out) {
  const int descriptor = mkstemp(out->temporary);
  if (descriptor < 0) return false;
  close(descriptor);
  return unlink(out->temporary) == 0;
}

static bool cannot_write(const char *path, failure *why) {
  return FAIL(why, "%s: cannot write the output: %s", path, strerror(errno));
}

bool check_output(const char *path, failure *why) {
  output out;
  return (plan_output(path, &out) && (out.direct || try_temporary(&out))) ||
         cannot_write(path, why);
}

bool write_output(const char *path, file_writer *writer, const void *contents, failure *why) {
  output out;
  const bool ok = plan_output(path, &out) &&
                  (out.direct ? write_and_close(fopen(path, "wb"), false, writer, contents)
                              : write_and_rename(&out, writer, contents));
  return ok || cannot_write(path, why);
}

static bool is_one(const struct stat *one, const struct stat *other) {
  return !S_ISCHR(one->st_mode) && one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* A file that exists is known by itself, with an empty name, and a new one by its folder and name.
 */
static bool identify(const char *path, struct stat *status, char name[PATH_BYTES]) {
  char target[PATH_BYTES] = "";
  name[0] = '\0';
  if (stat(path, status) == 0) return true;
  if (!replace_name(target, path) || !follow_links(target)) return false;
  const char *slash = strrchr(target, '/');
  return replace_name(name, slash ? slash + 1 : target) && replace_name(target, ".") &&
         stat(target, status) == 0;
}

bool is_same_file(const char *one, const char *other) {
  struct stat places[2];
  char names[2][PATH_BYTES];
  return identify(one, &places[0], names[0]) && identify(other, &places[1], names[1]) &&
         is_one(&places[0], &places[1]) && strcmp(names[0], names[1]) == 0;
}

bool is_standard_output(const char *path) {
  struct stat named, standard;
  return stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
         is_one(&named, &standard);
}

/* ---- Threads. C11's own are missing from some C libraries and unknown to the sanitizers. ---- */

struct crew {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  void (*work)(crew *, void *);
  void *argument;
  int size;
  pthread_t threads[];
};

int core_count(void) {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  const long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? (int)online : 1;
}

static void *run_member(void *argument) {
  crew *team = argument;
  team->work(team, team->argument);
  return NULL;
}

crew *crew_start(int size, void (*work)(crew *, void *), void *argument) {
  crew *team = malloc(sizeof *team + size * sizeof(pthread_t));
  if (!team) return NULL;
  *team = (crew){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, work, argument, 0};
  while (team->size < size && !pthread_create(&team->threads[team->size], NULL, run_member, team))
    team->size++;
  if (team->size) return team;
  free(team);
  return NULL;
}

void crew_join(crew *team) {
  for (int i = 0; i < team->size; i++) pthread_join(team->threads[i], NULL);
  pthread_cond_destroy(&team->changed);
  pthread_mutex_destroy(&team->lock);
  free(team);
}

void crew_lock(crew *team) { pthread_mutex_lock(&team->lock); }
void crew_unlock(crew *team) { pthread_mutex_unlock(&team->lock); }
void crew_wait(crew *team) { pthread_cond_wait(&team->changed, &team->lock); }
void crew_notify(crew *team) { pthread_cond_broadcast(&team->changed); }
