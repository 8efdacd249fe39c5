/* Sending blocks' sums between ranks, a bounded parcel at a time. */
#ifndef FUSE_CLUSTER_EXCHANGE_H
#define FUSE_CLUSTER_EXCHANGE_H

#include "keys.h"

/** Start it with the grids and `ok` true. After a failure it keeps its peers company, but sends
 *  nothing and drops what it gets. */
typedef struct courier {
  vh_grid *source, *target; /**< may be one grid */
  bool erases;              /**< what it has sent */
  bool ok;
  failure *why;
} courier;

/** Together: sends each rank, this one too, those of the blocks that are in its box, and adds what
 *  comes in. */
void send_blocks(courier *post, block_list blocks, const vh_block_box *boxes);

/** Together: sends each other rank those of the blocks that are in its region, or in the region's
 *  halo. */
void scatter_blocks(courier *post, block_list blocks, const vh_block_box *regions, bool with_halo);

/** Together: how many distinct blocks of this rank's region all the ranks hold. */
size_t count_region_blocks(block_list held, const vh_block_box *regions);

#endif
