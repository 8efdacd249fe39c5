/* Whole grids and parts of them: saving, loading, merging and erasing. */
#ifndef VOXHASH_SUBMAP_H
#define VOXHASH_SUBMAP_H

#include "grid.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Files ---- */

/** Writes the grid's voxels, free space and channels, its settings and its count of halvings.
 *  Equal contents give equal bytes, whatever the device, capacity, budget or block indices. An
 *  older file at `path` is replaced only once the new one is complete. Waits. */
VH_API vh_status vh_grid_save(const vh_grid *grid, const char *path);

/** Makes a grid from a file, on any device. Fusing on gives the voxels of never having stopped.
 *  A cut, damaged or inconsistent file is VH_ERROR_FORMAT, before memory is taken for it. Waits.
 *
 *  @param options  may be NULL. `capacity` is raised to fit. `truncation_voxels` and `depth_only`
 *                  come from the file, and must agree with it if they are set, as must
 *                  `channels` if it has any. `free_space` and `carve` are on if either has them,
 *                  and a `max_weight` replaces the file's
 */
VH_API vh_status vh_grid_load(vh_context *context, const char *path, const vh_grid_options *options,
                              vh_grid **grid);

/** As vh_grid_save and vh_grid_load, with the file's bytes in host memory. */
VH_API vh_status vh_grid_serialize(const vh_grid *grid, vh_writer *write, void *user);
VH_API vh_status vh_grid_deserialize(vh_context *context, const void *bytes, size_t count,
                                     const vh_grid_options *options, vh_grid **grid);

/* ---- Merging ---- */

/** Adds the samples of `other`, which may be on any context or be `grid` itself.
 *
 *  With the same voxel size and truncation, and a transform that puts voxel centres on voxel
 *  centres (to 1/512 voxel), the sums are added exactly. Otherwise each voxel of `grid` gains the
 *  trilinear mean and count of the voxels of `other` around it, if all of those are observed. A
 *  voxel that would pass 65,535 samples is halved, and counted in `halvings`.
 *
 *  Free space and channels that both grids keep are merged too, from the nearest voxel or cell.
 *  Their channels must be the same, unless one has none. `max_weight` is not applied.
 *
 *  The merge goes in whole or not at all; a fixed capacity that is too small is VH_ERROR_FULL.
 *  It waits and takes scratch memory, also with a fixed capacity.
 *
 *  @param other            its voxel size is within a factor of 4 of the grid's. If it is smaller,
 *                          its truncation is at least two of the grid's voxels
 *  @param grid_from_other  a rigid 4 x 4 matrix on the host, row-major, in metres; NULL for none
 */
VH_API vh_status vh_grid_merge(vh_grid *grid, const vh_grid *other, const double *grid_from_other);

/* ---- Erasing ---- */

/** A block is where its centre is, so the two sides of a region share no block and miss none. */
typedef enum vh_side { VH_SIDE_INSIDE = 0, VH_SIDE_OUTSIDE } vh_side;

/** Removes the blocks on one side of the box min_m <= centre < max_m. Bounds may be infinite.
 *  Free space there goes too. Later blocks reuse the room. Without a memory budget it neither
 *  waits nor allocates, and with a fixed capacity it can be captured. */
VH_API vh_status vh_grid_erase_box(vh_grid *grid, const double min_m[3], const double max_m[3],
                                   vh_side side);

/** The same for the ball of points at most `radius_m` from `center_m`. */
VH_API vh_status vh_grid_erase_ball(vh_grid *grid, const double center_m[3], double radius_m,
                                    vh_side side);

#ifdef __cplusplus
}
#endif
#endif
