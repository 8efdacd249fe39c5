#include "drives.h"

#include "files.h"
#include "input/poses.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_POINTS = 64 * 1024, STEPS_APART = 2 };

static const double camera_from_lidar[16] = {0, -1, 0, 0.25,  0, 0, -1, -0.5,
                                             1, 0,  0, -0.75, 0, 0, 0,  1};

void drive_pose(int number, double pose[16]) { street_pose(STEPS_APART * number, pose); }

const float *drive_scan(lidar scanner, int number, size_t *count) {
  static float points[MOST_POINTS][4];
  cr_assert_leq(scanner.beams * scanner.columns, MOST_POINTS);
  double pose[16];
  drive_pose(number, pose);
  *count = street_scan(scanner, pose, points);
  /* So that an offset can be added exactly. */
  for (size_t i = 0; i < 4 * *count; i++)
    points[i / 4][i % 4] = roundf(points[i / 4][i % 4] * 4096) / 4096;
  return (const float *)points;
}

void write_drive_poses(const char *path, bool of_camera, bool inverted) {
  FILE *file = fopen(path, "w");
  cr_assert(file);
  for (int number = 0; number < DRIVE_SCANS; number++) {
    double pose[16], lidar_from_camera[16];
    drive_pose(number, pose);
    memcpy(lidar_from_camera, camera_from_lidar, sizeof lidar_from_camera);
    pose_invert(lidar_from_camera);
    if (of_camera) pose_multiply(pose, lidar_from_camera, pose);
    if (inverted) pose_invert(pose);
    for (int i = 0; i < 12; i++) fprintf(file, "%.17g%c", pose[i], i < 11 ? ' ' : '\n');
  }
  cr_assert_eq(fclose(file), 0);
}

void write_kitti(lidar scanner) {
  const char *const folders[] = {"in", "in/poses", "in/sequences", KITTI_SEQUENCE,
                                 (KITTI_SEQUENCE "/velodyne")};
  for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) make_folder(folders[i]);
  for (int number = 0; number < DRIVE_SCANS; number++) {
    size_t count = 0;
    const float *points = drive_scan(scanner, number, &count);
    write_file(format(KITTI_SEQUENCE "/velodyne/%06d.bin", number), points, 16 * count);
  }
  write_text(KITTI_SEQUENCE "/calib.txt", "P0: 718 0 607 0 0 718 185 0 0 0 1 0\n"
                                          "Tr: 0 -1 0 0.25 0 0 -1 -0.5 1 0 0 -0.75\n");
  write_text(KITTI_SEQUENCE "/times.txt", "0.000000e+00\n1.250000e-01\n2.500000e-01\n");
  write_text("in/poses/00.txt", "of another sequence\n");
  write_drive_poses("in/poses/07.txt", true, false);
}
