/* A synthetic street and a spinning lidar, for tests and benchmarks. The street runs along x
 * without end, between walls, with parked cars and poles. The ground is z = 0, and z is up. */
#ifndef FUSE_STREET_H
#define FUSE_STREET_H

#include <stddef.h>

#define STREET_SENSOR_HEIGHT_M 1.73

/** Its beams fan out from 2 degrees up to 24 down, and reach 80 m. */
typedef struct lidar {
  int beams, columns;
  double noise_m; /**< the most by which a range is off */
} lidar;

/** The lidar's pose at a step of a drive that weaves and rocks a little. */
void street_pose(int step, double world_from_scan[16]);

/** Writes x, y, z and reflectance for each ray that hits, and returns their number. */
size_t street_scan(lidar sensor, const double world_from_scan[16], float (*points)[4]);

/** From a point to the nearest surface, in metres. */
double street_distance(const double point[3]);

#endif
