#define _GNU_SOURCE /* NOLINT: glibc's own switch, for sched_getaffinity */
#include "system.h"

#include "host/replace.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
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

int terminal_columns(int descriptor) {
  struct winsize size = {0};
  if (!isatty(descriptor)) return 0;
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

void set_default_variable(const char *name, const char *value) { setenv(name, value, 0); }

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

/* ---- Output ---- */

static bool cannot_write(const char *path, failure *why) {
  return FAIL(why, "%s: cannot write the output: %s", path, strerror(errno));
}

bool check_output(const char *path, failure *why) {
  return vh_replacement_check(path) || cannot_write(path, why);
}

bool write_output(const char *path, file_writer *writer, const void *contents, failure *why) {
  vh_replacement output;
  if (!vh_replacement_open(&output, path)) return cannot_write(path, why);
  output.is_expendable = !output.replaces; /* another run can make it again */
  return vh_replacement_close(&output, writer(output.file, contents)) || cannot_write(path, why);
}

static bool is_one(const struct stat *one, const struct stat *other) {
  return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* A file that exists is known by itself, with an empty name, and a new one by its folder and name.
 */
static bool identify(const char *path, struct stat *status, char name[PATH_BYTES]) {
  name[0] = '\0';
  if (stat(path, status) == 0) return true;
  char *target = vh_final_path(path), place[PATH_BYTES];
  if (!target) return false;
  snprintf(name, PATH_BYTES, "%s", base_name(target));
  snprintf(place, sizeof place, "%.*s.", (int)(base_name(target) - target), target);
  free(target);
  return stat(place, status) == 0;
}

bool is_same_file(const char *one, const char *other) {
  struct stat places[2];
  char names[2][PATH_BYTES];
  return identify(one, &places[0], names[0]) && identify(other, &places[1], names[1]) &&
         !S_ISCHR(places[0].st_mode) && is_one(&places[0], &places[1]) &&
         strcmp(names[0], names[1]) == 0;
}

/* Open MPI gives each rank a terminal for it, wherever it really goes. */
bool is_standard_output(const char *path) {
  struct stat named, standard;
  return stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
         is_one(&named, &standard) && (!S_ISCHR(named.st_mode) || isatty(STDOUT_FILENO));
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
