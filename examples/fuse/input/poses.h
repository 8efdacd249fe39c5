/* Poses, which are row-major 4 x 4 matrices, and the files that hold them. */
#ifndef FUSE_POSES_H
#define FUSE_POSES_H

#include "frame.h"

extern const double identity_pose[16];

bool pose_is_finite(const double pose[16]);

/** `product` may be one of the factors. */
void pose_multiply(const double left[16], const double right[16], double product[16]);

/** The true inverse, not the transpose: recorded rotations are not quite orthonormal. */
void pose_invert(double pose[16]);

/** How a file's poses are meant. Zeros: camera to world, in metres, with y down and z forward. */
typedef struct pose_convention {
  bool is_inverted;     /**< world to camera */
  bool has_opengl_axes; /**< the camera has y up and z backward */
  double units_per_m;
} pose_convention;

/** The first option that a convention needs, or NULL for the usual one. */
const char *convention_option(pose_convention convention);

/** From the sensor to the world, if the frame's recorded pose is meant that way. */
void place_frame(const listed_frame *frame, pose_convention convention, double pose[16]);

/** From the sensor of one frame to that of the other. */
void motion_between(const listed_frame *from, const listed_frame *to, pose_convention convention,
                    double motion[16]);

/** Reads a file of one 4 x 4 or 3 x 4 matrix. It may not be finite; an empty file gives NaN. */
bool read_pose(const char *path, double pose[16], failure *why);

typedef struct listed_pose {
  int line;
  double matrix[16];          /**< may not be finite */
  double time, quaternion[4]; /**< if the list has times; x, y, z, w */
  double given_length;        /**< of its quaternion, or 0 */
} listed_pose;

/** Free `poses`. */
typedef struct pose_list {
  listed_pose *poses;
  size_t count, capacity;
  bool has_times;
} pose_list;

/** Reads 4 x 4 or 3 x 4 matrices, each on one line or a row to a line; a Redwood .log; or lines of
 *  "[time] tx ty tz qx qy qz qw". Whether or not it succeeds, free the list. */
bool read_pose_list(const char *path, pose_list *list, failure *why);

/** Sorts a list that has times, and returns the longest step that is not a gap in it. */
double pose_list_sort(pose_list *list);

/** Interpolates a sorted list. Returns the line of the nearest pose, or 0 if `time` is in a gap. */
int pose_list_at(const pose_list *list, double longest_step, double time, double pose[16]);

#endif
