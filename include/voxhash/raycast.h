/* Reading a grid's surface: as images from a camera, and at given points.
 *
 * Both interpolate trilinearly among those of the eight voxels around a position that are observed,
 * which is to say that they hold at least `min_views` samples. Results depend on the voxels alone,
 * so equal grids give equal bits on every device. With arrays on the device the calls do not wait.
 * On a fixed-capacity grid they do not allocate either, and can be captured.
 */
#ifndef VOXHASH_RAYCAST_H
#define VOXHASH_RAYCAST_H

#include "grid.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_MAX_RAY_VOXELS 32000 /**< how far a ray goes, in voxels */

/** The arrays to fill have packed rows, and any may be NULL. Where a ray hits nothing, `voxels` is
 *  -1 and all else is zero. */
typedef struct vh_raycast {
  size_t struct_size;
  vh_camera camera;
  /** As for a frame. A bad pose in device memory gives images without a hit, and an error from the
   *  context's next wait. */
  const double *world_from_camera;
  double min_depth_m, max_depth_m; /**< only surfaces between them are seen; default: all */
  int min_views;                   /**< up to 65535; default 1 */
  bool in_camera_frame;            /**< for vertices and normals; default: the world's frame */

  float *depth_m;  /**< z, not the length of the ray */
  float *vertices; /**< x, y, z in metres */
  float *normals;  /**< of unit length, toward free space */
  uint8_t *colors; /**< r, g, b, grey where none was seen; refused with `depth_only` */
  /** The eight voxels around each hit, x fastest: 512 * the block's index in vh_grid_map + the
   * place in the block, or -1 if not observed. For interpolating values of the caller's own. */
  int64_t *voxels;
  float *voxel_weights; /**< their eight shares, which sum to 1 */
} vh_raycast;

/** Finds where each pixel's ray first passes from observed free space to behind a surface. Rays go
 *  through unobserved space and through the backs of surfaces. */
VH_API vh_status vh_grid_raycast(vh_grid *grid, const vh_raycast *raycast);

/** Any array to fill may be NULL. At an unobserved point, `voxels` is -1 and all else is zero. */
typedef struct vh_query {
  size_t struct_size;
  const float *points; /**< x, y, z in metres; any value is allowed */
  size_t count;
  int min_views; /**< up to 65535; default 1 */

  bool *observed;     /**< whether the voxel that holds the point is observed */
  float *distances_m; /**< positive in free space, and at most the truncation in size */
  float *gradients;   /**< x, y, z: the distance's change for each metre; not normalised */
  float *weights;     /**< the number of samples */
  uint8_t *colors;    /**< this and the next two as for a ray cast */
  int64_t *voxels;
  float *voxel_weights;
} vh_query;

/** Interpolates the grid at points. Distances are those that were fused: a frame's are along its
 *  camera's z axis. For the distance to the nearest surface, see esdf.h. */
VH_API vh_status vh_grid_query(const vh_grid *grid, const vh_query *query);

#ifdef __cplusplus
}
#endif
#endif
