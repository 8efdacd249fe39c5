/* An online SLAM loop: each frame is tracked, fused and ray cast, with no pose given. */
#include <voxhash/voxhash.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 160, HEIGHT = 120, FRAMES = 11 };

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

/* Stands in for a sensor that has moved to the right, facing a wall with bumps. */
static void capture(vh_camera camera, double right_m, float depth_m[HEIGHT][WIDTH]) {
  for (int v = 0; v < HEIGHT; v++)
    for (int u = 0; u < WIDTH; u++) {
      const double x = (u - camera.cx) / camera.fx, y = (v - camera.cy) / camera.fy;
      double z = 1;
      for (int i = 0; i < 8; i++) z = 1 + 0.05 * sin(9 * (right_m + x * z)) * sin(11 * y * z);
      depth_m[v][u] = (float)z;
    }
}

int main(void) {
  vh_context *context = NULL;
  vh_grid *grid = NULL;
  vh_tracker *tracker = NULL;
  check(vh_context_create(NULL, &context));
  check(vh_grid_create(context, 0.01, NULL, &grid));
  check(vh_tracker_create(grid, NULL, &tracker)); /* the first frame is at the origin */

  static float depth_m[HEIGHT][WIDTH], normals[HEIGHT][WIDTH][3];
  const vh_camera camera = {WIDTH, HEIGHT, .fx = 140, .fy = 140, .cx = 79.5, .cy = 59.5};
  const vh_frame frame = {.struct_size = sizeof frame,
                          .camera = camera,
                          .depth = depth_m,
                          .depth_type = VH_DEPTH_FLOAT32};
  const vh_raycast view = {
      .struct_size = sizeof view, .camera = camera, .normals = &normals[0][0][0]};
  vh_tracking result = {.struct_size = sizeof result};
  int tracked = 0;
  for (int i = 0; i < FRAMES; i++) {
    capture(camera, 0.03 * i, depth_m);
    check(vh_tracker_step(tracker, &frame, &view, &result)); /* `normals` is ready to display */
    tracked += result.state == VH_TRACKING_GOOD;             /* any other frame was not fused */
  }
  printf("tracked %d of %d frames, and moved %.2f m to the right\n", tracked, FRAMES,
         result.world_from_camera[3]);

  vh_tracker_destroy(tracker);
  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return 0;
}
