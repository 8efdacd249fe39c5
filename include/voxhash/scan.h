/* Fusing unordered points, such as a lidar's scan, into a grid. */
#ifndef VOXHASH_SCAN_H
#define VOXHASH_SCAN_H

#include "grid.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_MAX_SCAN_POINTS (1 << 24)
#define VH_MAX_SCAN_RANGE_VOXELS 4000

typedef enum vh_point_type { VH_POINT_FLOAT32 = 0, VH_POINT_FLOAT64 } vh_point_type;

/** Points that a sensor saw from one place, in any order. */
typedef struct vh_scan {
  size_t struct_size;
  const void *points; /**< x, y, z in metres, in the scan's frame; may be NULL if there are none */
  size_t count;       /**< up to VH_MAX_SCAN_POINTS, or a fixed-capacity grid's `max_points` */
  vh_point_type point_type;
  size_t point_stride_bytes; /**< such as 16 for x, y, z, reflectance; default: packed */
  /** A rigid 4 x 4 matrix, on the host or the device as a frame's pose is; default: identity. */
  const double *world_from_scan;
  double origin_m[3]; /**< where the sensor is, in the scan's frame */
  /** Points nearer to the sensor or farther from it are ignored, as are those at the sensor and
   *  those that are not finite. The default and the limit of the second is
   *  VH_MAX_SCAN_RANGE_VOXELS voxels. */
  double min_range_m, max_range_m;
  const uint8_t *color; /**< one for each point; may be NULL */
  vh_color_type color_type;
  size_t color_stride_bytes; /**< between points; default: packed */
  /** A host list of per-point values for the grid's first channels; see channel.h. */
  const struct vh_point_values *channel_values;
  size_t channel_value_count;
} vh_scan;

/** Allocates the blocks around a scan's points, and gives each voxel near them one sample.
 *
 *  A scan is one observation, as a frame is, however many of its points are near a voxel:
 *   1. The points in each voxel are averaged into one.
 *   2. That becomes a patch of the plane that fits its neighbours, turned toward the sensor. It
 *      reaches 2 to 4 voxels along the plane, the more the sparser the points are, and the
 *      truncation, but 2 to 4 voxels, to either side. Where no plane fits, points that lie level
 *      below the sensor are taken for ground, with the scan's z as up. Others, such as a wire's or
 *      a bush's, give a patch of 2 voxels that faces the sensor.
 *   3. A voxel that patches reach gains one sample: the mean of its distances from their planes,
 *      and of their colours, in which nearer patches weigh more.
 *
 *  All sums are integers, so neither the order of the points nor that of scans and frames changes a
 *  bit. The scan goes in whole or not at all. A growing grid waits until it knows that the blocks
 *  fit. To replay a graph on shorter scans, pad the points with NaN. */
VH_API vh_status vh_grid_fuse_scan(vh_grid *grid, const vh_scan *scan);

/** Takes back the samples that vh_grid_fuse_scan adds, as vh_grid_remove_frame does a frame's. */
VH_API vh_status vh_grid_remove_scan(vh_grid *grid, const vh_scan *scan);

#ifdef __cplusplus
}
#endif
#endif
