/* Short drives along the synthetic street, written in a test's scratch folder. */
#ifndef TESTS_PROGRAMS_DRIVES_H
#define TESTS_PROGRAMS_DRIVES_H

#include "room/street.h"

#include <stdbool.h>

enum { DRIVE_SCANS = 3 };

#define KITTI_SEQUENCE "in/sequences/07"

void drive_pose(int number, double pose[16]);

/** A scan of the drive, as x, y, z and reflectance. It lasts until the next call. */
const float *drive_scan(lidar scanner, int number, size_t *count);

/** Lines of 3 x 4 matrices: the lidar's poses, or those of KITTI's camera. */
void write_drive_poses(const char *path, bool of_camera, bool inverted);

/** Makes the folder "in", as KITTI odometry. Its world is the street's. */
void write_kitti(lidar scanner);

#endif
