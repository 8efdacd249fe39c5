/* A grid with a budget, whose device memory is counted, and an unlimited one on the CPU that gets
 * the same calls. Both are walked through the generated building. */
#ifndef TESTS_DUO_H
#define TESTS_DUO_H

#include "grid/views.h"
#include "support/ledger.h"

#define WALK_VOXEL_M 0.04
#define WALK_BUDGET ((size_t)5 << 20) /* little more than one frame needs */

enum { WALK_ROOMS = 12, WALK_FRAMES = 150 };

typedef struct duo {
  vh_context *context; /* for arrays; the budgeted grid has one of its own */
  ledger *counted;
  size_t budget_bytes;
  vh_grid *paged, *unlimited;
} duo;

/* A budget of zero in the options stands for WALK_BUDGET. */
duo duo_open(vh_context *context, vh_grid_options options);

/* Also checks that the budget was never passed. */
void duo_close(duo *d);

/* A context whose memory is counted with the budgeted grid's. */
vh_context *duo_counted_context(const duo *d);

/* Runs `call` with `grid` standing for each grid in turn. */
#define BOTH(d, call)                                                                              \
  for (int which = 0; which < 2; which++) {                                                        \
    vh_grid *grid = which ? (d)->unlimited : (d)->paged;                                           \
    OK(call);                                                                                      \
  }

/* Frame `number` of WALK_FRAMES, which lasts as long as the process. */
const vh_frame *walk_frame(size_t number);

/* The same frame's readings, as points in the camera's frame. */
vh_scan walk_scan(size_t number);

/* Fuses from frame `first` to `last`, in either direction. */
void duo_walk(duo *d, size_t first, size_t last);

/* Of the grid's file. It allocates nothing in the test. */
uint64_t file_digest(const vh_grid *grid);

/* The two have the same file and counts, and the budget has not been passed. */
void duo_check(const duo *d);

/* The size that the latest failure named. */
size_t named_budget(void);

/* A sanitizer's own allocator aborts at such a limit. */
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define CAN_LIMIT_HOST_MEMORY
#endif

/* Where it can, lets the process map only so much more. SIZE_MAX ends that. */
void limit_host_memory(size_t more_bytes);

#endif
