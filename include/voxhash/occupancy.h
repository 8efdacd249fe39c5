/* Free space, and scenes that move.
 *
 * Three of a grid's options, in grid.h, add to what each frame or scan does:
 *
 *  - `free_space` keeps two bits for each voxel. One is set once its centre has been more than the
 *    truncation in front of a reading. A reading past the frame's maximum depth counts, up to that
 *    depth. The other, its hit, is set once a reading in range has lain in it, whatever its samples
 *    say. A lone pixel gives none: one that has readings around it, but none within the truncation
 *    of its own. The order of frames changes no bit. Removing a frame clears the first bit where
 *    it would set it, also if other frames did. It clears no hit, as they may have seen the same.
 *  - `carve` halves the samples of each voxel that a frame sees through with room to spare: all
 *    readings within two voxels of the line of sight are more than the truncation behind it. Means
 *    are kept, and a block that is left empty is freed. An occupied voxel that a frame sees through
 *    with only half a voxel to spare gains a sample of free space.
 *  - `max_weight` scales a voxel that passes so many samples back to them, keeping its means.
 *
 * A scan is seen in pixels of about 0.7 degrees, each as deep as its nearest point, and it carves
 * only where there are points all around the line of sight, at most 3 degrees apart.
 *
 * With either of the last two, a hit goes once two frames have seen past its voxel's centre, with
 * no reading in the voxel since. Results then depend on the order of frames, and removing a frame
 * is not exact. With any of the three, a batch may go in partly: see vh_grid_fuse_batch.
 *
 * A frame, scan or merge that is refused may leave empty regions, which vh_grid_prune frees.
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

/** Free space is kept in cubes of this many voxels a side, 8 KiB each. */
#define VH_REGION_SIDE 32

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

/** Classifies the voxel that holds each point. One with a hit, or whose samples have a mean
 *  distance of at most half a voxel, is occupied; but it is unknown if `min_views` is over 1 and it
 *  has fewer samples. Any other is free if it has samples or was seen through, and else unknown.
 *
 *  Without `free_space`, only the blocks along surfaces are known, and things that are thin or have
 *  just arrived can read as free. A planner's grid should have it. */
VH_API vh_status vh_grid_query_occupancy(const vh_grid *grid, const vh_occupancy_query *query);

/** Multiplies every voxel's samples by `keep`, rounding down and keeping its means, and frees the
 *  blocks that are left empty. What is not seen again fades, and an obstacle that has faded is
 *  unknown, not free. A hit goes if its voxel is left without samples. Each call takes at least one
 *  sample, so make it every few frames.
 *
 *  @param keep  from 0 to below 1
 */
VH_API vh_status vh_grid_decay(vh_grid *grid, double keep);

/** Frees the blocks that hold no sample, as removing frames leaves them, and the regions that hold
 *  no bit. No mesh, query or file changes. */
VH_API vh_status vh_grid_prune(vh_grid *grid);

#ifdef __cplusplus
}
#endif
#endif
