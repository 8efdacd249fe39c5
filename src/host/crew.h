/* A few threads that share the pieces of one task at a time, beside the thread that sets it.
 *
 * Not OpenMP: its loops end in a barrier, so on busy cores a copy of 50 us would wait milliseconds
 * for a thread that has no work left. Here the caller waits only for pieces that were begun. */
#ifndef VH_HOST_CREW_H
#define VH_HOST_CREW_H

#include <stddef.h>
#include <stdint.h>

#define VH_MOST_CREW 11

typedef struct vh_crew vh_crew;
typedef void vh_task(const void *job, size_t piece);

/* NULL if there is no memory. The crew is smaller if the system refuses a thread, and empty where
 * the C library has no threads. One thread at a time may make the other calls. */
vh_crew *vh_crew_create(int helpers);
void vh_crew_destroy(vh_crew *crew);

/* Returns at once. The last task must be finished, and `job` must hold until this one is. */
void vh_crew_start(vh_crew *crew, vh_task *task, const void *job, size_t pieces);

/* Does the pieces that no helper has begun, and waits for the others. */
void vh_crew_finish(vh_crew *crew);

#define VH_MOST_CREW_PARTS 8

/* A copy that the caller can pass on in parts, while the later ones are still being made. */
typedef struct vh_crew_copying {
  char *to;
  const char *from;
  size_t bytes, part_bytes;
  uint32_t pieces_left[VH_MOST_CREW_PARTS];
} vh_crew_copying;

/* Starts the task, and cuts it into up to `parts` parts of whole pages. */
void vh_crew_start_copy(vh_crew *crew, vh_crew_copying *job, size_t parts);

/* Joins in until that part has been copied. The task must still be finished. */
void vh_crew_await_part(vh_crew *crew, vh_crew_copying *job, size_t part);

void vh_crew_copy(vh_crew *crew, void *to, const void *from, size_t bytes);

#endif
