/* A few threads that help with one memcpy at a time.
 *
 * Not OpenMP: its loops end in a barrier, so on busy cores a copy of 50 us would wait milliseconds
 * for a thread that has no work left. Here the caller waits only for pieces that were begun. */
#ifndef VH_HOST_CUDA_CREW_H
#define VH_HOST_CUDA_CREW_H

#include <stddef.h>

#define VH_MOST_CREW 7

typedef struct vh_crew vh_crew;

/* NULL if there is no memory. The crew is smaller if the system refuses a thread. */
vh_crew *vh_crew_create(int helpers);
void vh_crew_destroy(vh_crew *crew);

/* One thread at a time may call it. */
void vh_crew_copy(vh_crew *crew, void *to, const void *from, size_t bytes);

#endif
