/* Which rank owns which part of space. */
#ifndef FUSE_CLUSTER_REGIONS_H
#define FUSE_CLUSTER_REGIONS_H

#include "keys.h"

/** Together: cuts space into a box for each rank, with about as many distinct blocks in each, and
 *  gives each rank a box that it already holds much of. The caller frees the array. */
vh_block_box *choose_regions(block_list held);

#endif
