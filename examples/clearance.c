/* A robot sees a pillar before a wall, and asks how much room a path past it leaves. */
#include <voxhash/voxhash.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 200, WAYPOINTS = 101 };

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

/* A pillar of radius 0.2 m stands at x = 0, z = 2 m, and a wall at z = 3.8 m. */
static void look_from(double x_m, vh_grid *grid) {
  static float depth_m[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; i++) {
    const double slope = (i % SIDE - 99.5) / 120, square = 1 + slope * slope;
    const double closest = (2 - x_m * slope) / square, miss = x_m + 2 * slope;
    const double half_chord = (0.2 * 0.2 * square - miss * miss) / (square * square);
    depth_m[i] = (float)(half_chord > 0 ? closest - sqrt(half_chord) : 3.8);
  }
  const double pose[16] = {1, 0, 0, x_m, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  check(vh_grid_fuse(grid, &(vh_frame){.struct_size = sizeof(vh_frame),
                                       .camera = {SIDE, SIDE, 120, 120, 99.5, 99.5},
                                       .world_from_camera = pose,
                                       .depth = depth_m,
                                       .depth_type = VH_DEPTH_FLOAT32}));
}

static void report(const vh_esdf *field) {
  float path[WAYPOINTS][3], distances_m[WAYPOINTS], gradients[WAYPOINTS][3];
  for (int i = 0; i < WAYPOINTS; i++) /* from left to right, at z = 1.3 m */
    path[i][0] = -1 + 0.02f * (float)i, path[i][1] = 0, path[i][2] = 1.3f;
  check(vh_esdf_query(field, path[0], WAYPOINTS, distances_m, gradients[0]));

  int tightest = 0;
  for (int i = 1; i < WAYPOINTS; i++)
    if (distances_m[i] < distances_m[tightest]) tightest = i;
  printf("clearance %.1f m, gaining %.1f m for each metre along z\n", distances_m[tightest],
         gradients[tightest][2]);
}

int main(void) {
  vh_context *context = NULL;
  vh_grid *grid = NULL;
  check(vh_context_create(NULL, &context));
  check(vh_grid_create(context, 0.04, NULL, &grid));

  vh_esdf *field = NULL;
  check(vh_esdf_create(grid, 1.5, NULL, &field)); /* distances up to 1.5 m */
  for (int i = -2; i <= 2; i++) {
    look_from(0.3 * i, grid); /* fuses a frame */
    check(vh_esdf_update(field));
  }
  report(field);

  check(vh_grid_erase_box(grid, (double[]){-1, -9, 1}, (double[]){1, 9, 3}, VH_SIDE_INSIDE));
  check(vh_esdf_update(field)); /* the pillar is gone, and the wall is out of range */
  report(field);

  vh_esdf_destroy(field);
  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return 0;
}
