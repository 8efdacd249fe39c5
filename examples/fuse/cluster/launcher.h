/* What a rank learns from the launcher that started it, and from its operating system. */
#ifndef FUSE_CLUSTER_LAUNCHER_H
#define FUSE_CLUSTER_LAUNCHER_H

#include "base/failure.h"
#include "transport.h"

/** What the environment says, before MPI has started. Without a launcher it is rank 0 of 1. */
typedef struct launch {
  int rank;
  int count; /**< 0 if a launcher is at work but does not tell */
} launch;

launch read_launch(void);

/** NULL on failure. */
const transport *load_transport(failure *why);

/** The width of the terminal that the launcher passes standard error on to, or 0. A rank itself
 *  sees only a pipe. */
int launcher_terminal_columns(void);

enum { MAX_CORES = 1024 };

/** Where a rank runs. */
typedef struct seat {
  char host[256];
  uint8_t cores[MAX_CORES / 8]; /**< a bit for each one that it may use */
  int machine_cores;
} seat;

seat own_seat(void);

void nap(void);

#endif
