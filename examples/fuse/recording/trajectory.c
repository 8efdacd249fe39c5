#include "trajectory.h"

#include "base/system.h"

#include <math.h>
#include <string.h>

bool trajectory_add(trajectory *path, double time, const double world_from_camera[16],
                    const double *reference, failure *why) {
  waypoint *points = make_room(path->points, path->count, &path->capacity, sizeof *points);
  if (!points) return FAIL(why, "out of memory for the trajectory");
  path->points = points;
  waypoint *added = &points[path->count++];
  *added = (waypoint){.time = time, .has_reference = reference != NULL};
  memcpy(added->world_from_camera, world_from_camera, sizeof added->world_from_camera);
  for (int i = 0; reference && i < 3; i++) added->reference[i] = reference[4 * i + 3];
  return true;
}

/* ---- The rotation R that makes the sum of R[i][j] * m[i][j] greatest. See Horn, "Closed-form
 * solution of absolute orientation using unit quaternions", 1987. ---- */

/* Leaves a unit eigenvector of the largest eigenvalue, if none is negative, by squaring. */
static void dominant_vector(double a[4][4], double vector[4]) {
  for (int round = 0; round < 60; round++) {
    double square[4][4] = {{0}};
    const double trace = a[0][0] + a[1][1] + a[2][2] + a[3][3];
    for (int i = 0; i < 4; i++)
      for (int j = 0; j < 4; j++)
        for (int k = 0; k < 4; k++) square[i][j] += a[i][k] / trace * (a[k][j] / trace);
    memcpy(a, square, sizeof square);
  }
  int row = 0;
  for (int i = 1; i < 4; i++)
    if (a[i][i] > a[row][row]) row = i;
  double length2 = 0;
  for (int i = 0; i < 4; i++) length2 += a[row][i] * a[row][i];
  for (int i = 0; i < 4; i++) vector[i] = a[row][i] / copysign(sqrt(length2), a[row][3]);
}

/* `m` has the rows of a 4 x 4 pose. Gives R as x, y, z, w with w >= 0, and returns the sum. */
static double best_rotation(const double m[12], double quaternion[4]) {
  const double xx = m[0], xy = m[1], xz = m[2], yx = m[4], yy = m[5], yz = m[6];
  const double zx = m[8], zy = m[9], zz = m[10];
  const double form[4][4] = {{xx - yy - zz, xy + yx, xz + zx, zy - yz},
                             {xy + yx, yy - xx - zz, yz + zy, xz - zx},
                             {xz + zx, yz + zy, zz - xx - yy, yx - xy},
                             {zy - yz, xz - zx, yx - xy, xx + yy + zz}};
  double shifted[4][4], shift = 1e-30, sum = 0;
  memcpy(shifted, form, sizeof form);
  for (int i = 0; i < 16; i++) shift += fabs(form[i / 4][i % 4]);
  for (int i = 0; i < 4; i++) shifted[i][i] += shift;
  dominant_vector(shifted, quaternion);
  for (int i = 0; i < 16; i++) sum += quaternion[i / 4] * form[i / 4][i % 4] * quaternion[i % 4];
  return sum;
}

double trajectory_error_m(const trajectory *path) {
  double count = 0, mean[3] = {0}, mean_reference[3] = {0};
  for (size_t n = 0; n < path->count; n++) {
    const waypoint *point = &path->points[n];
    if (!point->has_reference) continue;
    count++;
    for (int i = 0; i < 3; i++) {
      mean[i] += (point->world_from_camera[4 * i + 3] - mean[i]) / count;
      mean_reference[i] += (point->reference[i] - mean_reference[i]) / count;
    }
  }
  if (count < 2) return NAN;

  double products[12] = {0}, squares = 0, unused[4];
  for (size_t n = 0; n < path->count; n++) {
    const waypoint *point = &path->points[n];
    for (int j = 0; point->has_reference && j < 3; j++) {
      const double ours = point->world_from_camera[4 * j + 3] - mean[j];
      const double theirs = point->reference[j] - mean_reference[j];
      squares += ours * ours + theirs * theirs;
      for (int i = 0; i < 3; i++)
        products[4 * i + j] += (point->reference[i] - mean_reference[i]) * ours;
    }
  }
  return sqrt(fabs(squares - 2 * best_rotation(products, unused)) / count);
}

static bool write_lines(FILE *file, const void *contents) {
  const trajectory *path = contents;
  for (size_t n = 0; n < path->count; n++) {
    const double time = path->points[n].time, *pose = path->points[n].world_from_camera;
    double q[4];
    best_rotation(pose, q);
    if (fprintf(file, "%.*f %.9f %.9f %.9f %.9f %.9f %.9f %.9f\n", time == floor(time) ? 0 : 6,
                time, pose[3], pose[7], pose[11], q[0], q[1], q[2], q[3]) < 0)
      return false;
  }
  return true;
}

bool save_trajectory(const char *file, const trajectory *path, failure *why) {
  return write_output(file, write_lines, path, why);
}
