/* A sparse grid of truncated signed distances, fused from depth and colour images or from scans.
 *
 * The grid is a map from block coordinates to blocks of 8 x 8 x 8 voxels. Voxel i of an axis has
 * its centre at (i + 0.5) * voxel_size_m and lies in block floor(i / 8). A voxel holds integer
 * sums, so neither the order of frames nor the device changes a bit of the result. Only
 * carving, decay and a weight cap, which are off by default, make the order matter.
 */
#ifndef VOXHASH_GRID_H
#define VOXHASH_GRID_H

#include "map.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_BLOCK_SIDE 8
#define VH_BLOCK_VOXELS 512
#define VH_DISTANCE_LEVELS 127 /**< a sample of +-truncation is 127 +- this */
#define VH_MAX_IMAGE_SIDE 16384
#define VH_MAX_BATCH_FRAMES 256

typedef struct vh_grid vh_grid;

typedef struct vh_grid_options {
  size_t struct_size;
  double truncation_voxels; /**< half the width of the band around a surface, 1 to 32; default 4 */
  bool depth_only;          /**< 8 bytes a voxel, not 16; frames' colour is ignored */
  size_t capacity;          /**< blocks that fit without growth; default 4096 */
  /** As for a map: vh_grid_clear and the calls that take frames or scans never wait or allocate and
   *  can be captured, and one that does not fit changes nothing and latches VH_ERROR_FULL. */
  bool fixed_capacity;
  /** With a fixed capacity, the largest depth image; default 1920 * 1080. A batch takes as many
   *  frames at a time as have this many pixels together, up to 8. */
  size_t max_pixels;
  /** With a fixed capacity, the longest scan (see scan.h), at 310 bytes a point; default 0. */
  size_t max_points;
  /* For planners and for scenes that move; see occupancy.h. */
  bool free_space; /**< record the open space that frames see through, 2 bits a voxel */
  bool carve;      /**< fade what frames see through; implies `free_space` */
  int max_weight;  /**< most samples in a voxel, 2 to 65535; default 32 with `carve`, else 65535 */
  /** Regions of free space that fit without growth; default: a quarter of `capacity`, or 1024 if
   *  that is more. With `fixed_capacity` it is fixed too. */
  size_t free_space_capacity;
  /** Labels and features; see channel.h. They are copied, and large ones lower the default
   *  `capacity`. */
  const struct vh_channel *channels;
  size_t channel_count;
  /** The most that the grid holds on its device, scratch included; default: no limit. Blocks out of
   *  view then move to host memory, and every call gives the bytes that it would without a budget.
   *  A frame that does not fit alone is VH_ERROR_BUDGET. `capacity` is then of the host memory, and
   *  `fixed_capacity` is refused. See docs/scale.md. */
  size_t memory_budget_bytes;
} vh_grid_options;

/** @param voxel_size_m  from 1e-6 to 1e3 */
VH_API vh_status vh_grid_create(vh_context *context, double voxel_size_m,
                                const vh_grid_options *options, vh_grid **grid);
VH_API void vh_grid_destroy(vh_grid *grid);

/** 0 for NULL. */
VH_API double vh_grid_voxel_size_m(const vh_grid *grid);

/** The options with their defaults filled in, and the current capacity. */
VH_API vh_status vh_grid_get_options(const vh_grid *grid, vh_grid_options *options);

/* ---- Fusion ---- */

/** A camera: x right, y down, z forward, pixel centres at integer coordinates. A focal length may
 *  be negative. */
typedef struct vh_camera {
  int width, height;
  double fx, fy, cx, cy;
  /** Brown-Conrady distortion, as in OpenCV; all zero for a pinhole. Past the radius where the
   *  model nears a fold, points are not seen and pixels have no reading. */
  double k1, k2, p1, p2, k3;
} vh_camera;

typedef enum vh_depth_type {
  VH_DEPTH_UINT16 = 0, /**< 0 and 65535 mean no reading */
  VH_DEPTH_FLOAT32     /**< anything but a positive finite number means no reading */
} vh_depth_type;

typedef enum vh_color_type {
  VH_COLOR_RGB8 = 0,
  VH_COLOR_BGR8,
  VH_COLOR_RGBA8,
  VH_COLOR_BGRA8
} vh_color_type;

typedef struct vh_frame {
  size_t struct_size;
  vh_camera camera;
  /** A rigid 4 x 4 matrix, row-major, in metres. On the host it is read during the call. On the
   *  device it is read in stream order, so that a graph can be replayed with new poses. */
  const double *world_from_camera;
  const void *depth; /**< z, not the length of the ray */
  vh_depth_type depth_type;
  size_t depth_stride_bytes; /**< between rows; default: packed */
  double depth_units_per_m;  /**< default 1000 for uint16 and 1 for float */
  double max_depth_m;        /**< farther pixels have no reading; default 4 */
  const uint8_t *color;      /**< may be NULL */
  vh_color_type color_type;
  size_t color_stride_bytes;
  /** With both of these zero, colour is registered to the depth image and of its size. Else each
   *  depth pixel takes the colour pixel nearest to where its point projects, or none. */
  vh_camera color_camera;      /**< default: as `camera` */
  double color_from_depth[16]; /**< a rigid matrix like the pose; default: the identity */
  const uint8_t *mask;         /**< a byte for each depth pixel, 0 for no reading; may be NULL */
  size_t mask_stride_bytes;
  /** A host list of images for the grid's first channels, in their order; see channel.h. */
  const struct vh_channel_image *channel_images;
  size_t channel_image_count;
} vh_frame;

/** Allocates the blocks that the frame sees and adds its samples to their voxels.
 *
 *  A voxel is in the band if its centre rounds to a pixel with a reading and |depth - z| is at most
 *  the truncation. In each block that holds such a voxel, and in no other, every voxel that rounds
 *  to a reading with depth - z >= -truncation gains one sample of that distance, clamped, and one
 *  of colour if it is in the band. The frame goes in whole or not at all. A growing grid waits
 *  until it knows that the blocks fit.
 *
 *  Limits: the view out to `max_depth_m` fits in a ball of 4000 voxels' radius, a pixel there is at
 *  most 256 voxels wide, and the camera is within 8,000,000 voxels of the origin on each axis.
 */
VH_API vh_status vh_grid_fuse(vh_grid *grid, const vh_frame *frame);

/** Whether the grid's calls would take this pose, in host memory. If not, the message says why. */
VH_API vh_status vh_grid_check_pose(const vh_grid *grid, const double *world_from_camera);

/** Gives the voxels of fusing up to VH_MAX_BATCH_FRAMES frames in turn. They may be of any
 *  cameras, formats and places, and go in all together or not at all. Up to 8 at a time cost the
 *  least for each frame. Host images are all copied to the device first.
 *
 *  With `free_space`, `carve` or `max_weight`, only each frame is whole or nothing. Bad arguments
 *  and bad poses on the host are found before any goes in. After that, a growing grid stops at the
 *  first frame that fails, which the message names, and keeps those before it. A fixed-capacity one
 *  leaves out each frame that it refuses, latches the error, and goes on with the next. */
VH_API vh_status vh_grid_fuse_batch(vh_grid *grid, const vh_frame *frames, size_t count);

/** Takes back the samples that vh_grid_fuse adds for this frame. If it was fused with the same
 *  images, pose and settings, the voxels are exactly as if it never was, but for halved ones and
 *  those that carving, decay or `max_weight` changed. If not, each sum and count stops at the ends
 *  of its range. No block is allocated or freed; vh_grid_prune frees those that are left empty.
 *  With `free_space`, the frame's hits stay; see occupancy.h. */
VH_API vh_status vh_grid_remove_frame(vh_grid *grid, const vh_frame *frame);

/** Removes the frame at its pose and fuses it at another: both, or neither. */
VH_API vh_status vh_grid_move_frame(vh_grid *grid, const vh_frame *frame,
                                    const double *new_world_from_camera);

/* ---- Contents ---- */

/** Removes every block and all free space, keeping the capacity. */
VH_API vh_status vh_grid_clear(vh_grid *grid);

/** Raises the capacity to `blocks` if it is lower, and a fixed `free_space_capacity` in proportion.
 *  Waits. Graphs and views made before it no longer hold. */
VH_API vh_status vh_grid_reserve(vh_grid *grid, size_t blocks);

typedef struct vh_grid_stats {
  size_t struct_size;
  size_t blocks, capacity;
  size_t bytes; /**< everything held, scratch included */
  /** Times that a voxel with 65,535 samples was halved, keeping its means, to take another. The
   *  order of frames matters for those voxels. */
  uint64_t halvings;
  size_t free_space_regions; /**< see occupancy.h */
  /* With a budget, `blocks` and `capacity` are of the whole scene, and `bytes` of the device. */
  size_t resident_blocks;                     /**< those on the device; without a budget, all */
  size_t host_bytes;                          /**< what a budget keeps in host memory */
  uint64_t blocks_paged_out, blocks_paged_in; /**< times that a block left the device, came back */
} vh_grid_stats;

/** Waits. */
VH_API vh_status vh_grid_get_stats(const vh_grid *grid, vh_grid_stats *stats);

/** The grid's own map, for the calls that take a const one: to find blocks, list them, reach their
 *  voxels or clone it. Keys are int32 x, y, z of a block. Each value is 512 uint64_t, x fastest
 *  and z slowest, with these fields from the lowest bit up:
 *
 *    buffer 0  distance sum (24 bits), sample count (16), red sum (24)
 *    buffer 1  green sum (24), blue sum (24), colour count (16); absent with `depth_only`
 *
 *  A distance sample is 127 + round(127 * distance / truncation), positive in front of a surface.
 *  Each channel has a buffer after these, laid out as in docs/formats.md.
 *  A block of zeros stands for the same as an absent one.
 *
 *  With a memory budget it is the whole scene's, in host memory, and its calls take arrays in
 *  either memory. This call then waits and sends every block there, or gives NULL if it cannot.
 *  The pointer stays the same, but call again after each frame or scan before reading or writing
 *  through it. */
VH_API const vh_map *vh_grid_map(const vh_grid *grid);

/* ---- Rules of your own. For kernels, see grid_device.cuh. ---- */

/** Allocates blocks as vh_grid_fuse would, but adds no sample, and lists the blocks that it would
 *  update. They count as changed for mesh updates and distance fields. With a fixed capacity that
 *  is too small, none is listed.
 *
 *  @param indices  out, `max_count` entries: the blocks' indices, ascending, and then -1
 *  @param count    out, the number of blocks, which may pass `max_count`; host, device or NULL
 */
VH_API vh_status vh_grid_touch(vh_grid *grid, const vh_frame *frame, int32_t *indices,
                               size_t max_count, int32_t *count);

/** @param centers_m  out, x, y, z of 512 voxels for each index; NaN if it holds no block */
VH_API vh_status vh_grid_voxel_centers(const vh_grid *grid, const int32_t *indices, size_t count,
                                       float *centers_m);

#ifdef __cplusplus
}
#endif
#endif
