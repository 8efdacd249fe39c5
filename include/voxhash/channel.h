/* Channels: a class label or a feature vector for each voxel, fused from images as colour is.
 *
 * A grid's options list its channels, and each frame may bring an image for each. A channel keeps a
 * count and integer sums for each cell, which is one voxel or a small cube of them. A frame gives a
 * cell one sample if any of its voxels is in the band: that of the pixel of the voxel nearest to
 * its reading. So the order of frames does not matter, and removing and merging are exact. A cell
 * with 65,535 samples is halved to take another, and counted in the grid's `halvings`.
 *
 * Carving, decay and `max_weight` apply to channels too.
 */
#ifndef VOXHASH_CHANNEL_H
#define VOXHASH_CHANNEL_H

#include "convert.h"
#include "mesh.h"
#include "raycast.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_MAX_CHANNELS 8
#define VH_MAX_CHANNEL_SIZE 4096
#define VH_FEATURE_LEVELS 32767 /**< a sample of +-max_value is +- this */

typedef enum vh_channel_kind {
  VH_CHANNEL_LABELS = 0, /**< votes for each class: 2 bytes a class in every cell */
  VH_CHANNEL_FEATURES    /**< the mean of vectors: 4 bytes a component in every cell */
} vh_channel_kind;

typedef struct vh_channel {
  vh_channel_kind kind;
  int size; /**< classes or components, 1 to VH_MAX_CHANNEL_SIZE */
  /** A cell's side: 1, 2 or 4 voxels; default 1. The larger take 1/8 and 1/64 of the memory. */
  int cell_voxels;
  /** For features, and needed: components are clamped to +- this, and kept to 1/32767 of it. */
  double max_value;
} vh_channel;

/** An image of any size that spans the same view as the frame's depth image. Each depth pixel takes
 *  the pixel that its centre falls in. There is no sample where a label is not one of the classes,
 *  or a vector's first component is NaN; any other NaN counts as 0. */
typedef struct vh_channel_image {
  const void *data; /**< a label or a vector for each pixel; NULL if the frame has none */
  vh_element_type type;
  int width, height;
  /** Default: packed as [height][width][size]. For [size][height][width], set all three. */
  size_t row_stride_bytes, pixel_stride_bytes, component_stride_bytes;
  bool spans_color; /**< it spans the view of the frame's `color_camera` instead */
} vh_channel_image;

/** The same for the points of a scan. Each voxel that holds points stands for the one nearest to
 * its centre; in a tie, for the lowest label or the first vector. A cell that the scan samples
 * takes the value of the nearest such voxel. */
typedef struct vh_point_values {
  const void *data; /**< a label or a vector for each point; NULL if the scan has none */
  vh_element_type type;
  size_t point_stride_bytes, component_stride_bytes; /**< default: packed as [count][size] */
} vh_point_values;

/** Where to put a channel's values, an entry for each point, pixel or vertex. They are interpolated
 *  among the observed voxels around it whose cells have samples. Where there is none, the label is
 *  -1 and all else is zero. Any array may be NULL. */
typedef struct vh_channel_values {
  size_t struct_size;
  int channel;        /**< its place in the grid's options */
  int32_t *labels;    /**< the class with the most votes, the lowest if tied; not for features */
  float *confidences; /**< that class's share of the votes; not for features */
  float *features;    /**< `size` each: the mean vector, or every class's share */
  float *weights;     /**< the number of samples */
} vh_channel_values;

/* These three wait and allocate only where vh_grid_query and vh_grid_raycast do. */

/** @param points  x, y, z in metres; any value is allowed */
VH_API vh_status vh_grid_query_channel(const vh_grid *grid, const float *points, size_t count,
                                       const vh_channel_values *values);

/** vh_grid_raycast, and the channel at each hit. With a fixed capacity, a view of more than
 *  `max_pixels` needs a `depth_m`. */
VH_API vh_status vh_grid_raycast_channel(vh_grid *grid, const vh_raycast *raycast,
                                         const vh_channel_values *values);

/** The channel at each vertex of a mesh of this grid, or of an update's. */
VH_API vh_status vh_grid_mesh_channel(const vh_grid *grid, const vh_mesh *mesh,
                                      const vh_channel_values *values);

#ifdef __cplusplus
}
#endif
#endif
