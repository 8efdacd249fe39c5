/* What the reader of a layout provides. A reader only lists frames; recording.c decodes them. */
#ifndef FUSE_LAYOUT_H
#define FUSE_LAYOUT_H

#include "recording.h"

typedef struct listed_frame {
  const char *depth_path;
  const char *color_path; /**< NULL if there is none */
  const char *pose_origin, *camera_origin;
  const char *pose_fault; /**< why the frame has no pose, naming the file; else NULL */
  double time;            /**< in seconds, or the number in the file's name */
  double world_from_camera[16];
  vh_camera camera; /**< the depth image gives the size */
  double depth_units_per_m;
} listed_frame;

/** Appends a frame, with copies of its strings. */
bool recording_add_frame(recording *source, const listed_frame *frame, failure *why);

/** Adds the frames of `folder` in order. For a folder of another layout, it adds none and succeeds.
 */
typedef bool layout_reader(const char *folder, recording *source, failure *why);

layout_reader read_seven_scenes;

#endif
