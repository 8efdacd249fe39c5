/* What the calls on whole blocks share. */
#ifndef VH_HOST_GRID_BLOCKS_H
#define VH_HOST_GRID_BLOCKS_H

#include "grid.h"

vh_blocks vh_blocks_of(const vh_grid *grid);

/* On the device. */
static inline uint64_t *vh_halvings_of(const vh_grid *grid) {
  return &((vh_grid_state *)grid->state.data)->halvings;
}

/* Sorts entries by their codes, with scratch that lasts until the call ends. */
void vh_sort_blocks(vh_call *call, vh_ordered *entries, size_t count);

#endif
