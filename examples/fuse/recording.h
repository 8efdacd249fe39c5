/* A source of RGB-D frames: a folder in a known layout, or the built-in room.
 *
 *   failure why;
 *   recording *source = recording_open(folder, &why);
 *   decoded_frame decoded = {0};
 *   for (size_t i = 0; i < recording_frame_count(source); i++)
 *     if (recording_decode(source, i, &decoded, &why)) vh_grid_fuse(grid, &decoded.frame);
 *   decoded_frame_free(&decoded);
 *   recording_close(source);
 */
#ifndef FUSE_RECORDING_H
#define FUSE_RECORDING_H

#include "failure.h"

#include <voxhash/grid.h>

typedef struct recording recording;

/** Packed rows of pixels in host memory, which grows as needed and is kept between frames. */
typedef struct image {
  int width, height;
  void *pixels;
  size_t capacity_bytes;
} image;

/** Start it as zero and use it for any number of frames. `frame` points into the other fields, so
 *  the struct must stay where it was decoded. */
typedef struct decoded_frame {
  /** uint16 depth, RGB8 colour or none, and a pose or none; `max_depth_m` is left at 0. */
  vh_frame frame;
  double world_from_camera[16];
  image depth, color;
} decoded_frame;

/** Lists the frames of `folder`, or of the room if it is NULL. Returns NULL on failure. */
recording *recording_open(const char *folder, failure *why);

/** The walk of building.h, through 1 to BUILDING_MAX_ROOMS rooms. */
recording *recording_open_building(int rooms, failure *why);
void recording_close(recording *source);

/** At least 1. */
size_t recording_frame_count(const recording *source);

/** Whether any frame has colour. */
bool recording_has_color(const recording *source);

/** What to name in a message about the frame's pose, or about its camera: the file it came from. */
const char *recording_pose_origin(const recording *source, size_t index);
const char *recording_camera_origin(const recording *source, size_t index);

/** The same for the frame itself. */
const char *recording_depth_origin(const recording *source, size_t index);

/** Whether a file was meant to give the frame's pose, be it readable or not. */
bool recording_has_pose_file(const recording *source, size_t index);

/** Whether `path` is one of the files that the frames are read from. */
bool recording_reads(const recording *source, const char *path);

/** A message that says why the frame has no pose, or NULL if it has one. */
const char *recording_pose_fault(const recording *source, size_t index);

/** In seconds or, where the layout has no times, the frame's number. */
double recording_time(const recording *source, size_t index);

/** Reads one frame. Any number of threads may call it at once, each with its own `decoded`. */
bool recording_decode(const recording *source, size_t index, decoded_frame *decoded, failure *why);

void decoded_frame_free(decoded_frame *decoded);

#endif
