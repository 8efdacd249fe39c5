/* Frames with known poses, of the synthetic room and of a flat wall, and a tracker to give them to.
 */
#ifndef TESTS_WALK_H
#define TESTS_WALK_H

#include "grid/voxels.h"

/* Each frame has its true pose, which a tracker ignores. Free it with frame_free. */
vh_frame room_frame(int width, double phase);

/* A wall at z = 1.5 m, seen squarely from (x, y, 0). `contrast` is in levels of brightness. */
vh_frame wall_frame(double x, double y, double contrast);

/* A Kinect's noise in depth, after Nguyen, Izadi and Lovell (2012), and a little in colour. */
vh_frame noisy(vh_frame frame, uint64_t seed);

typedef struct rig {
  vh_grid *grid;
  vh_tracker *tracker;
} rig;

/* `start` may be NULL. */
rig open_rig(vh_context *context, double voxel_size_m, vh_grid_options options,
             const double *start);
void close_rig(rig *r);

/* Takes a step of SLAM, with no view. */
vh_tracking take_step(const rig *r, const vh_frame *frame);

/* The same for a frame that must be tracked to within `most_m`. It frees the frame, and returns the
 * error. */
double follow(const rig *r, vh_frame frame, double most_m);

/* The farthest that the poses put a corner of a metre's cube around the camera from each other. */
double pose_error_m(const double *got, const double *want);

void check_same_result(const vh_tracking *got, const vh_tracking *want);

#endif
