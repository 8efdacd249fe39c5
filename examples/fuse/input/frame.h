/* A frame as a layout lists it, and as the readers of its files fill it in. */
#ifndef FUSE_FRAME_H
#define FUSE_FRAME_H

#include "bytes.h"

#include <voxhash/channel.h>
#include <voxhash/scan.h>

/** Arrays of this length go by vh_channel_kind. */
#define CHANNEL_KINDS 2

/* ---- Decoded frames ---- */

/** Packed rows of pixels in host memory, which grows as needed and is kept between frames. */
typedef struct image {
  int width, height;
  void *pixels;
  size_t capacity_bytes;
} image;

/** A label or a vector for each pixel or point. */
typedef struct value_array {
  const void *data;
  vh_element_type type;
  size_t element_bytes; /**< from one to the next */
  int dims;
  size_t shape[3];
  double largest;  /**< the greatest size among floats */
  byte_array file; /**< this or the next holds `data` */
  image picture;
} value_array;

/** Start it as zero and use it for any number of frames. `frame` points into the other fields, so
 *  the struct must stay where it was decoded. */
typedef struct decoded_frame {
  /** uint16 depth, RGB8 colour or none, and a pose or none; `max_depth_m` is left at 0. Of a point
   *  cloud, it has only the pose. */
  vh_frame frame;
  double world_from_camera[16];
  image depth, color;
  vh_scan scan; /**< of a point cloud, with its strides stated; `max_range_m` is left at 0 */
  byte_array points, file;
  value_array values[CHANNEL_KINDS]; /**< those that it is listed with */
} decoded_frame;

size_t decoded_frame_bytes(const decoded_frame *decoded);
void decoded_frame_free(decoded_frame *decoded);

/* ---- Listed frames ---- */

typedef struct listed_frame listed_frame;

/** Fills in all of `decoded` but the pose. Any number of threads may call it at once. */
typedef bool frame_reader(const listed_frame *listed, decoded_frame *decoded, failure *why);

/** What a run of frames has in common. */
typedef struct sensor {
  int rooms;                        /**< of the built-in building, if it is that */
  frame_reader *read;               /**< default: a depth image and any colour image */
  bool gives_points;                /**< its frames are point clouds, and it has no camera */
  bool moves;                       /**< its clouds cannot be fused without poses */
  double min_range_m;               /**< of its points */
  double voxel_size_m, max_depth_m; /**< that suit it, or 0 for those of a room */
  /** Takes the sensor's coordinates to those that the poses move; zeros for the identity. */
  double posed_from_sensor[16];
  const char *origin; /**< the file that its calibration came from, or other words for messages */
  vh_camera camera;   /**< with a size of 0 if only the images tell it */
  bool is_trusted;    /**< its cameras need not seem to fit the images */
  double depth_units_per_m;
  vh_camera color_camera; /**< as in vh_frame, but the images tell the size */
  double color_from_depth[16];
} sensor;

typedef enum pose_state {
  POSE_MISSING = 0, /**< or not finite: the frame is skipped, unless it is tracked */
  POSE_DAMAGED,     /**< its file cannot be understood, which is an error if it is needed */
  POSE_KNOWN
} pose_state;

struct listed_frame {
  const sensor *sensor;
  const char *path;                       /**< of the depth image or the point cloud */
  const char *color_path;                 /**< NULL if there is none */
  const char *value_paths[CHANNEL_KINDS]; /**< likewise */
  const char *absent; /**< a file that it is listed with but lacks, so that it is skipped */
  double time;        /**< in seconds, or the number in the file's name */
  pose_state pose;
  int pose_line;                /**< in its file, if that has many poses; else 0 */
  const char *pose_origin;      /**< the file that was to give the pose; NULL if there is none */
  const char *pose_damage;      /**< the message for POSE_DAMAGED */
  double recorded_pose[16];     /**< as its file has it */
  double world_from_camera[16]; /**< what that means, once the frame is chosen */
};

#endif
