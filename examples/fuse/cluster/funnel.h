/* Records from all ranks, flowing through rank 0 in z, y, x order of their blocks.
 *
 * Each rank encodes its own, and rank 0 holds one small buffer for each. So an output needs no
 * shared file system, may be a pipe, and is replaced only once it is complete. */
#ifndef FUSE_CLUSTER_FUNNEL_H
#define FUSE_CLUSTER_FUNNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Records that follow each other in the output: those of a region's blocks in one row along x. */
typedef struct record_run {
  uint64_t code; /**< of the first block */
  size_t count;
} record_run;

typedef struct record_runs {
  record_run *runs;
  size_t count;
} record_runs;

/** Adds a block's records, in order of code. There must be room for one more run. */
void add_records(record_runs *list, uint64_t code, size_t count);

/** A rank's records, numbered through all its runs. */
typedef struct record_source {
  record_runs list;
  size_t most_bytes; /**< of one record */
  /** Writes to memory that is aligned to 8, and returns the end, or NULL to give up. */
  uint8_t *(*encode)(void *argument, size_t first, size_t count, uint8_t *to);
  void *argument;
} record_source;

typedef struct funnel funnel;

/** Together. */
funnel *open_funnel(const record_source *source);

/** For rank 0: the next whole records, valid until the next call; NULL after the last. */
const uint8_t *next_records(funnel *flow, size_t *bytes);

/** Together. The other ranks send here, and rank 0 drops what it has not taken. */
void close_funnel(funnel *flow);

#endif
