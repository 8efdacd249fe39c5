/* Finding a camera's pose by aligning each frame to a grid: dense RGB-D SLAM.
 *
 * A frame is aligned to a ray cast of the grid from the last tracked pose, coarse to fine, by its
 * distance from the surface and by its brightness. Poses have the same bits on every device.
 */
#ifndef VOXHASH_TRACK_H
#define VOXHASH_TRACK_H

#include "raycast.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_MIN_TRACKED_SIDE 16 /**< of a frame, in pixels */

typedef struct vh_tracker vh_tracker;

typedef struct vh_tracker_options {
  size_t struct_size;
  /** The first frame's pose, as for vh_tracker_set_pose; default: the identity. */
  const double *world_from_camera;
  bool ignore_color; /**< align by depth alone; colour is still fused */
  /** A frame with a lower `inliers` is lost, and an unexpected pose needs more; up to 1, default
   *  0.6. */
  double min_inliers;
  /** A frame with a lower `overlap` is lost, unless it covers most of a far sparser view of the
   *  grid; up to 1, default 0.2. */
  double min_overlap;
  double min_constraint; /**< one with a lower `constraint` is degenerate; default 0.025 */
} vh_tracker_options;

/** Takes all the memory that the tracker will need, about 10 MB for frames of any size. A call on
 *  the tracker is also a call on `grid`, which must outlive it. */
VH_API vh_status vh_tracker_create(vh_grid *grid, const vh_tracker_options *options,
                                   vh_tracker **tracker);
VH_API void vh_tracker_destroy(vh_tracker *tracker);

/** Puts the camera at rest at a rigid row-major 4 x 4 pose in host memory: after a loop closure, or
 *  to start from another sensor's estimate. */
VH_API vh_status vh_tracker_set_pose(vh_tracker *tracker, const double *world_from_camera);

typedef enum vh_tracking_state {
  VH_TRACKING_LOST = 0,   /**< the frame is blank, or does not match the grid near the last pose */
  VH_TRACKING_DEGENERATE, /**< it has too little shape or texture to fix a pose: a bare wall */
  VH_TRACKING_GOOD        /**< also the first frame that is neither while the grid has no block */
} vh_tracking_state;

typedef struct vh_tracking {
  size_t struct_size;
  vh_tracking_state state;
  double world_from_camera[16]; /**< of this frame if it is good, else of the last one that was */
  double overlap;               /**< the share of the frame's readings that the grid covers */
  double inliers;               /**< the share of those that lie on the grid's surface */
  double residual_m;            /**< their root mean square distance from it */
  /** About how much of the least visible motion shows in the residuals: 0 for a bare wall, and 0.1
   *  for a furnished room. */
  double constraint;
  int iterations; /**< Gauss-Newton steps that led to the pose */
} vh_tracking;

/** Finds the pose of a frame, whose own `world_from_camera` is ignored. The grid does not change.
 *  Only a good frame moves the tracker, so tracking resumes when the camera returns.
 *
 *  It waits only to fill `result`. Without one, and with the images on the device, it does not
 * wait. If the grid's capacity is fixed, it then does not allocate either, and can be captured.
 *
 *  @param result  out, in host memory; may be NULL
 */
VH_API vh_status vh_tracker_track(vh_tracker *tracker, const vh_frame *frame, vh_tracking *result);

/** One step of SLAM: tracks the frame, fuses it if it is good, and ray casts the grid from the
 *  tracker's pose. It gives the bits of the three calls made in turn, but the pose stays on the
 *  device. It waits where any of them would.
 *
 *  @param view    its `world_from_camera` is ignored; NULL for no ray cast
 *  @param result  out, in host memory; may be NULL
 */
VH_API vh_status vh_tracker_step(vh_tracker *tracker, const vh_frame *frame, const vh_raycast *view,
                                 vh_tracking *result);

/** The latest frame's result, for calls that were given none. Waits. */
VH_API vh_status vh_tracker_get_result(const vh_tracker *tracker, vh_tracking *result);

#ifdef __cplusplus
}
#endif
#endif
