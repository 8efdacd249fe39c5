/* Free space, and scenes that move.
 *
 * Three of a grid's options, in grid.h, add to what each frame or scan does:
 *
 *  - `free_space` keeps a bit for each voxel, set once its centre has been more than the truncation
 *    in front of a reading. A reading past the frame's maximum depth counts, up to that depth. The
 *    order of frames changes no bit. Removing a frame clears the bits that it would set, so that
 *    space is unknown until it is seen again.
 *  - `carve` halves the samples of each voxel that a frame sees through with room to spare: all
 *    readings within two voxels of the line of sight are more than the truncation behind it. Means
 *    are kept, and a block that is left empty is freed. An occupied voxel that a frame sees through
 *    with only half a voxel to spare gains a sample of free space.
 *  - `max_weight` scales a voxel that passes so many samples back to them, keeping its means.
 *
 * A scan is seen in pixels of about 0.7 degrees, each as deep as its nearest point, and it carves
 * only where there are points all around the line of sight, at most 3 degrees apart.
 *
 * With the last two, results depend on the order of frames, and removing a frame is not exact. With
 * any of the three, the frames of a batch go in one at a time, each whole or not at all.
 *
 * With arrays on the device, the calls here neither wait nor allocate, and on a fixed-capacity grid
 * they can be captured.
 */
#ifndef VOXHASH_OCCUPANCY_H
#define VOXHASH_OCCUPANCY_H

#include "grid.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_REGION_SIDE                                                                             \
  32 /**< free space is kept in cubes of this many voxels a side, 4 KiB each                       \
      */

typedef enum vh_occupancy {
  VH_OCCUPANCY_UNKNOWN = 0,
  VH_OCCUPANCY_FREE,
  VH_OCCUPANCY_OCCUPIED
} vh_occupancy;

typedef struct vh_occupancy_query {
  size_t struct_size;
  const float *points; /**< x, y, z in metres; any value is allowed */
  size_t count;
  int min_views;   /**< samples that make a voxel occupied, up to 65535; default 1 */
  uint8_t *states; /**< out, a vh_occupancy for each point */
} vh_occupancy_query;

/** Classifies the voxel that holds each point. One with samples is free if their mean distance is
 *  over half a voxel; if not, it is occupied, or unknown while it has fewer than `min_views`. One
 *  without samples is free if its bit is set, and else unknown. So without `free_space`, only the
 *  blocks along surfaces are known. */
VH_API vh_status vh_grid_query_occupancy(const vh_grid *grid, const vh_occupancy_query *query);

/** Multiplies every voxel's samples by `keep`, rounding down and keeping its means, and frees the
 *  blocks that are left empty. What is not seen again fades, and an obstacle that has faded is
 *  unknown, not free. Each call takes at least one sample, so make it every few frames.
 *
 *  @param keep  from 0 to below 1
 */
VH_API vh_status vh_grid_decay(vh_grid *grid, double keep);

/** Frees the blocks that hold no sample, as removing frames leaves them, and the regions that hold
 *  no free space. No mesh, query or file changes. */
VH_API vh_status vh_grid_prune(vh_grid *grid);

#ifdef __cplusplus
}
#endif
#endif
