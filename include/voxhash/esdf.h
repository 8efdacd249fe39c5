/* A Euclidean signed distance field: how far each point of space is from a grid's nearest surface.
 *
 * Surface. Where two observed voxels share a face and only one is behind a surface, the one that is
 *   nearer to it is a surface voxel. So is one within half a voxel of a surface, and one behind a
 *   surface with unobserved voxels on two opposite sides, as a grazing view leaves it. On a grid
 *   with `free_space`, so is each with a hit that occupancy.h would call occupied. The field holds
 *   the exact distance from each voxel's centre to the nearest surface voxel's, also where the grid
 *   has no block, and interpolates between them.
 * Sign. A distance is negative in a voxel that was observed behind a surface, and positive in all
 *   others. So unknown space is positive, and that includes the inside of an object past the
 *   truncation. The field knows only of surfaces that were seen; occupancy.h tells what was not.
 * Range. Farther from every surface, the distance is +-`range_m` and the gradient is zero.
 *
 * A field depends on the grid's voxels and hits alone: any history of updates gives the bits of a
 * new field, on every device. It takes memory of its own, 3 to 6 bytes for each voxel in range.
 */
#ifndef VOXHASH_ESDF_H
#define VOXHASH_ESDF_H

#include "grid.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_ESDF_MAX_RANGE_VOXELS 240
#define VH_ESDF_MAX_LAYERS 4096

typedef struct vh_esdf vh_esdf;

typedef struct vh_esdf_options {
  size_t struct_size;
  int min_views; /**< samples that a voxel needs to count as observed, up to 65535; default 1 */
} vh_esdf_options;

/** Makes an empty field on the grid's device. A grid may have any number of them. That of a grid
 *  with a memory budget is in host memory, and its calls run on the CPU and wait.
 *
 *  @param grid     must be alive for each update; the field's other calls do not use it
 *  @param range_m  from 1 to VH_ESDF_MAX_RANGE_VOXELS voxels
 */
VH_API vh_status vh_esdf_create(vh_grid *grid, double range_m, const vh_esdf_options *options,
                                vh_esdf **esdf);
VH_API void vh_esdf_destroy(vh_esdf *esdf);

/** Brings the field up to date with the grid, whatever has changed it, and works only where
 *  distances can differ. It counts as a call on the grid too. Tell it of your own writes to voxels
 *  with vh_grid_mark_changed.
 *
 *  Waits and may allocate, also if the grid has a fixed capacity. After a failure, queries give
 *  what they gave before, and the next update makes up for it. */
VH_API vh_status vh_esdf_update(vh_esdf *esdf);

/* ---- Reading. With arrays on the device these neither wait nor allocate. They can be captured,
 * and such a graph holds until the next update. ---- */

/** The field as of its last update, at points. One that is not finite gives NaN.
 *
 *  @param points       x, y, z in metres
 *  @param distances_m  out, `count` entries; may be NULL
 *  @param gradients    out, x, y, z for each point: the distance's change for each metre, which
 *                      points away from obstacles and is not normalised; may be NULL
 */
VH_API vh_status vh_esdf_query(const vh_esdf *esdf, const float *points, size_t count,
                               float *distances_m, float *gradients);

/** Pixel (u, v) is at origin_m + u * column_step_m + v * row_step_m. */
typedef struct vh_slice {
  size_t struct_size;
  int width, height; /**< 1 to VH_MAX_IMAGE_SIDE */
  double origin_m[3], column_step_m[3], row_step_m[3];
  /** For a robot with a height: each pixel takes the least distance of this many points, which are
   *  `layer_step_m` apart and start on the plane. Up to VH_ESDF_MAX_LAYERS; default 1. */
  int layers;
  double layer_step_m[3];

  float *distances_m; /**< out, in packed rows; may be NULL */
  float *gradients;   /**< out, x, y, z for each pixel, in the world's frame; may be NULL */
} vh_slice;

/** The field on a plane of any direction. */
VH_API vh_status vh_esdf_slice(const vh_esdf *esdf, const vh_slice *slice);

typedef struct vh_esdf_stats {
  size_t struct_size;
  double voxel_size_m, range_m;
  size_t tiles;         /**< of 8 x 8 x 8 distances */
  size_t updated_tiles; /**< those that the last update computed again */
  size_t bytes;         /**< everything held. The room of tiles that go is kept for later ones */
  double min_m[3], max_m[3]; /**< a box around all that is in range; zero if nothing is */
} vh_esdf_stats;

/** Waits. */
VH_API vh_status vh_esdf_get_stats(const vh_esdf *esdf, vh_esdf_stats *stats);

#ifdef __cplusplus
}
#endif
#endif
