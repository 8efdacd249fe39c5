/* The poses at which frames were fused: their error, and their file. */
#ifndef FUSE_TRAJECTORY_H
#define FUSE_TRAJECTORY_H

#include "base/failure.h"

#include <stddef.h>

typedef struct waypoint {
  double time; /**< in seconds, or the frame's number */
  double world_from_camera[16];
  bool has_reference;
  double reference[3]; /**< where the recording says that the camera was */
} waypoint;

/** Start it as zero, and free `points`. */
typedef struct trajectory {
  waypoint *points;
  size_t count, capacity;
} trajectory;

/** @param reference  the recording's own pose; may be NULL */
bool trajectory_add(trajectory *path, double time, const double world_from_camera[16],
                    const double *reference, failure *why);

/** The absolute trajectory error: the root mean square distance from the references after the best
 *  rigid alignment. NaN with fewer than two of them. */
double trajectory_error_m(const trajectory *path);

/** Writes TUM RGB-D's lines of "time tx ty tz qx qy qz qw". */
bool save_trajectory(const char *file, const trajectory *path, failure *why);

#endif
