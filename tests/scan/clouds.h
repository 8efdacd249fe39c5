/* Clouds of points on surfaces that are known exactly. */
#ifndef TESTS_CLOUDS_H
#define TESTS_CLOUDS_H

#include "grid/mesh.h"
#include "grid/voxels.h"
#include "room/street.h"

#define STREET_VOXEL_M 0.2

/* Owns its arrays, which are in host memory. */
typedef struct cloud {
  size_t count;
  float (*points)[4];
  uint8_t (*colors)[3]; /* random, until a test sets them */
  pose from;
} cloud;

/* Points at the origin, with the identity for a pose. */
cloud cloud_create(size_t count);
void cloud_set(cloud *c, size_t number, vec point);
void cloud_free(cloud *c);

cloud street_cloud(lidar scanner, int number);
/* A short one, for tests of anything but the surface. */
cloud small_cloud(int number);

vh_scan scan_of(const cloud *c);
/* The same with its arrays and its pose where the stage puts them. */
vh_scan scan_placed(stage *s, const cloud *c);
void fuse_cloud(vh_grid *grid, const cloud *c);

/* The grid that the CPU makes of some clouds, in one thread. */
vh_grid *expected_grid(const cloud *clouds, size_t count);
void check_holds(const vh_grid *grid, const cloud *clouds, size_t count);

#endif
