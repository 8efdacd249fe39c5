/* A camera passes a wall twice, and its pose has drifted by the second time. Once a loop closure
 * gives the true poses, moving those frames repairs the wall, with no need to start again. */
#include <voxhash/voxhash.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 64, FRAMES = 8 };

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

static void report(const char *when, vh_grid *grid) {
  vh_mesh *mesh = NULL;
  check(vh_grid_extract_mesh(grid, NULL, &mesh));
  float worst_m = 0;
  for (size_t i = 0; i < mesh->vertex_count; i++)
    worst_m = fmaxf(worst_m, fabsf(mesh->positions[3 * i + 2] - 2));
  printf("%s: the wall is off by up to %.0f mm\n", when, 1000 * worst_m);
  vh_mesh_destroy(mesh);
}

int main(void) {
  vh_context *context = NULL;
  vh_grid *grid = NULL;
  check(vh_context_create(NULL, &context));
  check(vh_grid_create(context, 0.02, NULL, &grid));

  static uint16_t wall_mm[SIDE * SIDE]; /* every frame sees the wall at z = 2 m */
  for (int i = 0; i < SIDE * SIDE; i++) wall_mm[i] = 2000;

  /* Keep each frame with the pose it was fused at: removing it takes both. */
  vh_frame frames[FRAMES];
  double poses[FRAMES][16] = {{0}};
  for (int i = 0; i < FRAMES; i++) {
    poses[i][0] = poses[i][5] = poses[i][10] = poses[i][15] = 1;
    poses[i][3] = 0.2 * (i % 4);
    poses[i][11] = i < 4 ? 0 : 0.06; /* the drift */
    frames[i] = (vh_frame){.struct_size = sizeof(vh_frame),
                           .camera = {SIDE, SIDE, .fx = 100, .fy = 100, .cx = 31.5, .cy = 31.5},
                           .world_from_camera = poses[i],
                           .depth = wall_mm};
  }
  check(vh_grid_fuse_batch(grid, frames, FRAMES));
  report("before", grid);

  for (int i = 4; i < FRAMES; i++) { /* frame i was really where frame i - 4 was */
    check(vh_grid_move_frame(grid, &frames[i], poses[i - 4]));
    frames[i].world_from_camera = poses[i - 4];
  }
  report("after", grid);

  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return 0;
}
