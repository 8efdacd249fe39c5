/* Which recording is wanted, and how it is to be read. */
#ifndef FUSE_REQUEST_H
#define FUSE_REQUEST_H

#include "input/frame.h"
#include "input/poses.h"

/** Positions among the frames that are listed, from 0. A `step` of 0 means all of them. */
typedef struct frame_range {
  size_t first, last, step;
} frame_range;

/** What is not zero overrides what the layout says. With no folder at all, the room is read. */
typedef struct recording_options {
  const char *folder, *depth_folder, *color_folder;
  const char *value_folders[CHANNEL_KINDS];
  const char *poses;      /**< a file, or a folder with a file for each frame */
  const char *intrinsics; /**< "fx,fy,cx,cy" or a file */
  double depth_units_per_m;
  pose_convention convention;
  bool world_clouds; /**< points are in the world's frame, and poses only place the sensor */
  frame_range frames;
  int rooms;        /**< in place of a folder, the walk through a building of so many rooms */
  bool skip_checks; /**< take the calibration and the poses on trust */
  bool track;       /**< frames need no pose */
} recording_options;

#endif
