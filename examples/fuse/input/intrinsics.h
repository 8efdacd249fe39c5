/* Cameras from files and from the command line. */
#ifndef FUSE_INTRINSICS_H
#define FUSE_INTRINSICS_H

#include "frame.h"

/** Whether `text` is "fx,fy,cx,cy". If so, it replaces `camera`. */
bool parse_intrinsics(const char *text, vh_camera *camera);

/** Reads a camera matrix of 3 x 3, 3 x 4 or 4 x 4, or fx fy cx cy, or the JSON of Open3D or
 *  Replica. It sets the sensor's camera, any depth scale, and its origin, which borrows `path`. A
 * failure changes nothing. */
bool read_intrinsics(const char *path, sensor *into, failure *why);

#endif
