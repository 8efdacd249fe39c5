/* Fuses the scans of a lidar that drives over level ground, and takes back one with a wrong pose.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <voxhash/voxhash.h>

enum { BEAMS = 32, COLUMNS = 720, COUNT = BEAMS * COLUMNS };

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(EXIT_FAILURE);
}

static void read_lidar(float points[COUNT][4]) {
  for (int i = 0; i < COUNT; i++) {
    const int beam = i / COLUMNS;
    const double out = 1.7 / tan(0.1 + 0.01 * beam), turn = 6.2832 * (i % COLUMNS) / COLUMNS;
    points[i][0] = (float)(out * cos(turn)), points[i][1] = (float)(out * sin(turn));
    points[i][2] = -1.7f, points[i][3] = 0.5f;
  }
}

int main(void) {
  vh_context *context = NULL;
  vh_grid *grid = NULL;
  check(vh_context_create(NULL, &context));
  check(vh_grid_create(context, 0.2, NULL, &grid));

  static float points[COUNT][4]; /* x, y, z and reflectance, in the lidar's frame */
  double pose[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1.7, 0, 0, 0, 1};
  const vh_scan scan = {.struct_size = sizeof scan,
                        .points = points,
                        .count = COUNT,
                        .point_stride_bytes = sizeof points[0],
                        .world_from_scan = pose,
                        .max_range_m = 50};
  for (int step = 0; step < 5; step++) {
    read_lidar(points);
    pose[3] = step;
    check(vh_grid_fuse_scan(grid, &scan));
  }

  pose[11] = 2;
  check(vh_grid_fuse_scan(grid, &scan));
  check(vh_grid_remove_scan(grid, &scan));

  vh_mesh *mesh = NULL;
  check(vh_grid_extract_mesh(grid, NULL, &mesh));
  double worst = 0;
  for (size_t i = 0; i < mesh->vertex_count; i++)
    worst = fmax(worst, fabsf(mesh->positions[3 * i + 2]));
  printf("%zu triangles, level to %.2f m\n", mesh->triangle_count, worst);
  vh_mesh_destroy(mesh);
  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return EXIT_SUCCESS;
}
