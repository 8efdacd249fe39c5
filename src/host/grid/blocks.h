/* What the calls on whole blocks share. */
#ifndef VH_HOST_GRID_BLOCKS_H
#define VH_HOST_GRID_BLOCKS_H

#include "grid.h"

/* Items of a pass that share a list whose length only the device knows. */
#define VH_WORKERS 16384

vh_blocks vh_blocks_of(const vh_grid *grid);

/* The blocks that the latest group or scan reached. */
vh_visited vh_visited_of(const vh_grid *grid);

/* On the device. */
static inline uint64_t *vh_halvings_of(const vh_grid *grid) {
  return &((vh_grid_state *)grid->state.data)->halvings;
}

static inline void vh_mark_all_changed(vh_call *call, const vh_grid *grid) {
  vh_call_fill(call, grid->changed.data, 0xff, grid->changed.bytes);
}

/* Moves the bits of changed blocks into the log, under a new moment. May allocate. */
void vh_grid_stamp_changes(vh_call *call, vh_grid *grid);

/* For the mesher, which reads the bits and clears them: logs them, and sets again those that it has
 * missed. It does nothing on a grid that has never had a distance field. */
void vh_grid_recall_changes(vh_call *call, vh_grid *grid);

/* Runs a pass whose items each have lanes; see kernels/lanes.h. */
static inline void vh_call_run_lanes(vh_call *call, vh_pass pass, const void *job, size_t items) {
  vh_call_run(call, pass, job, items << call->context->backend->lane_bits);
}

/* Runs a pass that tallies the voxels or cells that it halves. */
static inline void vh_run_halving(vh_call *call, const vh_grid *grid, vh_pass pass, const void *job,
                                  size_t count) {
  vh_call_launch(call, pass, job,
                 (vh_launch){.count = count, .tally = vh_halvings_of(grid), .wide_tally = true});
}

/* Reads a word of the device through the mailbox, which is faster than a copy. Waits. */
uint32_t vh_read_word(vh_call *call, const uint32_t *word);

/* Above every index in use. Waits only if the host cannot know. */
uint32_t vh_index_bound(vh_call *call, const vh_map *map);

/* Runs a pass, and returns its tally. Waits. */
uint32_t vh_count_by_pass(vh_call *call, vh_pass pass, const void *job, size_t count);

/* Activates keys that are on the device. `mask` may be NULL. */
void vh_add_keys(vh_call *call, vh_map *map, const int32_t *keys, const bool *mask, size_t count);

/* A set of the target's keys that the source's first `end` indices can touch, or NULL. */
vh_map *vh_reached_keys(vh_call *call, vh_merging *job, size_t end);

/* Erases the blocks at these indices. It neither waits nor allocates. */
void vh_remove_blocks(vh_call *call, vh_grid *grid, const vh_source *indices);

vh_status vh_min_views_check(int min_views);

/* Sorts entries by their codes. */
void vh_sort_blocks(vh_call *call, vh_ordered *entries, size_t count);

/* Sorts the blocks that hold anything to the front of job->order, and counts them. */
uint32_t vh_order_blocks(vh_call *call, const vh_grid *grid, vh_packing *job);

#endif
