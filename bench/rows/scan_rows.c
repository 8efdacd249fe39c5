/* Fusing scans of points: a lidar's, recorded and synthetic, and a depth camera's with colour. */
#include "grid_job.h"
#include "input/cloud.h"
#include "recording/recording.h"
#include "room/street.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <voxhash/raycast.h>
#include <voxhash/scan.h>

enum { FIXED = 1, ON_HOST = 2, AGAIN = 4, CARVE = 8, REMOVE = 16, CHECKED_POINTS = 2000 };

static const double identity[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};

/* The scan's own points must lie on the surface, each with one sample for each time it was fused.
 */
static void expect_surface(vh_grid *grid, const vh_scan *scan, double voxel_size_m, size_t times) {
  static float points[CHECKED_POINTS][3], distances[CHECKED_POINTS], weights[CHECKED_POINTS];
  const double *pose = scan->world_from_scan ? scan->world_from_scan : identity;
  for (size_t i = 0; i < CHECKED_POINTS; i++) {
    double p[3];
    ray_of(scan, i * scan->count / CHECKED_POINTS, p);
    for (size_t a = 0; a < 3; a++)
      points[i][a] = (float)(pose[4 * a] * p[0] + pose[4 * a + 1] * p[1] + pose[4 * a + 2] * p[2] +
                             pose[4 * a + 3]);
  }
  must(vh_grid_query(grid, &(vh_query){sizeof(vh_query), (const float *)points, CHECKED_POINTS,
                                       .distances_m = distances, .weights = weights}));
  size_t good = 0;
  for (size_t i = 0; i < CHECKED_POINTS; i++)
    good += fabsf(weights[i] - (float)times) < 0.01f && fabsf(distances[i]) < voxel_size_m / 2;
  if (good < CHECKED_POINTS * 9 / 10)
    wrong("%zu of %d points are on the surface", good, CHECKED_POINTS);
}

/* Into an empty grid that has the room or, with AGAIN, into one that has the blocks. */
static void time_scan(const row *r, const vh_scan *scan) {
  const double voxel_size_m = r->voxel_mm / 1000.0;
  vh_scan placed = *scan;
  if (!(r->variant & ON_HOST)) {
    placed.points = uploaded(scan->points, scan->count * scan->point_stride_bytes);
    placed.color = scan->color ? uploaded(scan->color, 3 * scan->count) : NULL;
  }
  const vh_grid_options options = {sizeof options,
                                   .depth_only = !scan->color,
                                   .capacity = 40000,
                                   .fixed_capacity = r->variant & FIXED,
                                   .max_pixels = 1,
                                   .max_points = scan->count,
                                   .carve = r->variant & CARVE};
  vh_grid *grid = NULL;
  must(vh_grid_create(context, voxel_size_m, &options, &grid));
  while (next_run()) {
    if (!(r->variant & AGAIN)) must(vh_grid_clear(grid));
    TIMED_IF(!(r->variant & REMOVE), vh_grid_fuse_scan(grid, &placed));
    if (r->variant & REMOVE)
      must(vh_grid_fuse_scan(grid, &placed)), TIMED(vh_grid_remove_scan(grid, &placed));
    if (run_is_checked())
      expect_surface(grid, scan, voxel_size_m, r->variant & AGAIN ? run_number() + 1 : 1);
  }
  vh_grid_destroy(grid);
}

static void fuse_kitti(const row *r) {
  char folder[4096];
  snprintf(folder, sizeof folder, "%s/kitti", scenes_folder());
  failure why;
  decoded_frame decoded = {0};
  recording *source = recording_open(&(recording_options){.folder = folder}, &why);
  if (!source || !recording_decode(source, recording_frame_count(source) - 1, &decoded, &why))
    die("%s", why.text);
  time_scan(r, &decoded.scan);
  decoded_frame_free(&decoded);
  recording_close(source);
}

/* The row's count is that of the beams. */
static void fuse_street(const row *r) {
  const lidar scanner = {(int)r->count, r->count > 16 ? 2048 : 512, 0.03};
  float(*points)[4] = host_allocate(r->count * (size_t)scanner.columns, sizeof *points);
  double pose[16];
  street_pose(3, pose);
  time_scan(r, &(vh_scan){sizeof(vh_scan), points, street_scan(scanner, pose, points),
                          .point_stride_bytes = sizeof *points, .world_from_scan = pose});
  free(points);
}

static void fuse_frame_as_points(const row *r) {
  const vh_frame *frame = kitchen()->frames;
  double(*points)[3] = host_allocate(pixel_count(frame), sizeof *points);
  uint8_t(*colors)[3] = host_allocate(pixel_count(frame), sizeof *colors);
  vh_frame unposed = *frame;
  unposed.world_from_camera = identity;
  vh_scan scan = {sizeof scan,
                  points,
                  0,
                  VH_POINT_FLOAT64,
                  sizeof *points,
                  frame->world_from_camera,
                  .color = (const uint8_t *)colors};
  for (size_t pixel = 0; pixel < pixel_count(frame); pixel++) {
    for (size_t c = 0; c < 3; c++) colors[scan.count][c] = frame->color[3 * pixel + c];
    scan.count += point_at(&unposed, pixel, points[scan.count]);
  }
  time_scan(r, &scan);
  free(points), free(colors);
}

const row scan_rows[] = {
    {"more.scan.kitti.200mm", fuse_kitti, KITCHEN(200)},
    {"more.scan.kitti.100mm", fuse_kitti, KITCHEN(100)},
    {"more.scan.kitti.again.200mm", fuse_kitti, .variant = AGAIN, KITCHEN(200)},
    {"more.scan.kitti.fixed.200mm", fuse_kitti, .variant = FIXED, KITCHEN(200)},
    {"more.scan.kitti.host.200mm", fuse_kitti, .variant = ON_HOST, KITCHEN(200)},
    {"more.scan.kitti.carve.200mm", fuse_kitti, .variant = CARVE, KITCHEN(200)},
    {"more.scan.kitti.carve.100mm", fuse_kitti, .variant = CARVE, KITCHEN(100)},
    {"more.scan.kitti.remove.200mm", fuse_kitti, .variant = REMOVE, KITCHEN(200)},
    {"more.scan.16beams.remove.200mm", fuse_street, 16, REMOVE, .voxel_mm = 200},
    {"more.scan.16beams.200mm", fuse_street, 16, .voxel_mm = 200},
    {"more.scan.128beams.100mm", fuse_street, 128, .voxel_mm = 100},
    {"more.scan.kitchen.10mm", fuse_frame_as_points, KITCHEN(10)},
    {0}};
