/* All that the program needs of the operating system beyond standard C. */
#ifndef FUSE_SYSTEM_H
#define FUSE_SYSTEM_H

#include "text.h"

#include <stdio.h>

/** Seconds on a clock that never goes back. */
double seconds_now(void);

bool path_exists(const char *path);
bool is_folder(const char *path);

/** Adds the names in the folder, in no particular order. */
bool list_folder(const char *folder, string_list *names, failure *why);

/** The width of the terminal behind a file descriptor, or 0 if that is a pipe or a file. */
int terminal_columns(int descriptor);

/** Sets a variable of the environment, unless the user has. */
void set_default_variable(const char *name, const char *value);

/* ---- Interrupts ---- */

/** From now on SIGINT and SIGTERM are only noted. One that comes over a second after the first ends
 *  the program at once. A write that a signal would have ended fails instead. */
void catch_interrupts(void);

/** Treats SIGUSR1 alike: a launcher passes it on, but soon kills what it has sent the others. */
void catch_user_interrupt(void);

/** The number of the first such signal, or 0. */
int caught_signal(void);

/* ---- Output that appears whole or not at all ---- */

/** Writes the contents. On failure it returns false and leaves the cause in errno. */
typedef bool file_writer(FILE *file, const void *contents);

/** Finds out, changing nothing, whether write_output is likely to succeed. */
bool check_output(const char *path, failure *why);

/** Writes a temporary file and renames it to `path`, or to the file that a link there leads to.
 *  A device or a pipe is written directly. */
bool write_output(const char *path, file_writer *writer, const void *contents, failure *why);

/** Whether two paths lead to one file, or would once it is written. Devices may be shared. */
bool is_same_file(const char *one, const char *other);

/** Whether `path` is the file or pipe that standard output goes to. */
bool is_standard_output(const char *path);

/* ---- Threads ---- */

/** Threads that all run one function, with a lock and a condition to share. */
typedef struct crew crew;

/** The cores that this process may use. */
int core_count(void);

/** Starts up to `size` threads. Returns NULL if not even one started. */
crew *crew_start(int size, void (*work)(crew *, void *), void *argument);

/** Waits for the threads to return, and frees the crew. */
void crew_join(crew *team);

void crew_lock(crew *team);
void crew_unlock(crew *team);

/** Gives up the lock until the next crew_notify, or for less. */
void crew_wait(crew *team);
void crew_notify(crew *team);

/** Whether `holds` is true of every index below `count`, tried on several threads. The first false
 *  or an interrupt ends it. */
bool holds_for_all(size_t count, int threads, bool (*holds)(void *argument, size_t index),
                   void *argument);

#endif
