/* Fuses six depth images of a ball into a grid, meshes it, and measures the mesh. */
#include <voxhash/voxhash.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 256 };
static const double radius_m = 0.5, range_m = 2;

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

/* Stands in for a sensor that looks straight at the ball. Zero means no reading. */
static void render_ball(vh_camera camera, float depth_m[SIDE][SIDE]) {
  for (int v = 0; v < SIDE; v++)
    for (int u = 0; u < SIDE; u++) {
      const double x = (u - camera.cx) / camera.fx, y = (v - camera.cy) / camera.fy;
      const double a = x * x + y * y + 1;
      const double d = range_m * range_m - a * (range_m * range_m - radius_m * radius_m);
      depth_m[v][u] = d > 0 ? (float)((range_m - sqrt(d)) / a) : 0;
    }
}

int main(void) {
  vh_context *context = NULL;
  vh_grid *grid = NULL;
  check(vh_context_create(NULL, &context)); /* a GPU if there is one, else the CPU */
  check(vh_grid_create(context, 0.01, NULL, &grid));

  static float depth_m[SIDE][SIDE];
  const vh_camera camera = {SIDE, SIDE, .fx = 400, .fy = 400, .cx = 127.5, .cy = 127.5};
  render_ball(camera, depth_m);

  for (int view = 0; view < 6; view++) { /* along each axis, from both ends */
    const int axis = view / 2;
    const double sign = view % 2 ? -1 : 1;
    double pose[4][4] = {[3][3] = 1}; /* columns: right, down, forward, position */
    pose[(axis + 1) % 3][0] = sign;
    pose[(axis + 2) % 3][1] = 1;
    pose[axis][2] = sign;
    pose[axis][3] = -sign * range_m;
    const vh_frame frame = {.struct_size = sizeof frame,
                            .camera = camera,
                            .world_from_camera = &pose[0][0],
                            .depth = depth_m,
                            .depth_type = VH_DEPTH_FLOAT32};
    check(vh_grid_fuse(grid, &frame));
  }

  vh_mesh *mesh = NULL;
  check(vh_grid_extract_mesh(grid, NULL, &mesh));
  double sum_m = 0;
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    const float *p = &mesh->positions[3 * i];
    sum_m += sqrtf(p[0] * p[0] + p[1] * p[1] + p[2] * p[2]);
  }
  printf("%zu vertices, %zu triangles, mean radius %.2f m\n", mesh->vertex_count,
         mesh->triangle_count, sum_m / (double)mesh->vertex_count);

  vh_mesh_destroy(mesh);
  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return 0;
}
