/* Fuses by a rule of its own, which trusts near readings more than far ones. It runs on the CPU;
 * on a GPU, `weigh_voxel` is the body of a kernel. */
#include <voxhash/grid_device.cuh>
#include <voxhash/voxhash.h>

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 64, MOST_BLOCKS = 4096 };

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

static void weigh_voxel(const vh_grid_view *view, int64_t voxel, const vh_frame *frame) {
  const double *pose = frame->world_from_camera;
  const vh_camera *camera = &frame->camera;
  double p[3] = {0, 0, 0}; /* in the camera's frame */
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++)
      p[j] += pose[4 * i + j] * (vh_voxel_center(view, voxel, i) - pose[4 * i + 3]);
  const double u = round(camera->fx * p[0] / p[2] + camera->cx);
  const double v = round(camera->fy * p[1] / p[2] + camera->cy);
  if (!(p[2] > 0 && u >= 0 && v >= 0 && u < camera->width && v < camera->height)) return;
  const float depth_m = ((const float *)frame->depth)[(int)v * camera->width + (int)u];
  const float distance_m = depth_m - (float)p[2];
  if (depth_m > 0 && distance_m >= -view->truncation_m)
    vh_voxel_add(view, voxel, distance_m, (uint32_t)ceilf(90 / (depth_m * depth_m)), NULL);
}

static void fuse_weighted(vh_grid *grid, const vh_frame *frame) {
  static int32_t blocks[MOST_BLOCKS];
  int32_t count = 0;
  vh_grid_view view;
  check(vh_grid_touch(grid, frame, blocks, MOST_BLOCKS, &count));
  check(vh_grid_get_view(grid, &view)); /* only now, since the grid may have grown */
  for (int i = 0; i < count && i < MOST_BLOCKS; i++)
    for (int place = 0; place < VH_BLOCK_VOXELS; place++)
      weigh_voxel(&view, (int64_t)blocks[i] * VH_BLOCK_VOXELS + place, frame);
}

int main(void) {
  vh_context *context = NULL;
  vh_grid *grid = NULL;
  check(vh_context_create(&(vh_context_options){sizeof(vh_context_options), VH_DEVICE_CPU},
                          &context));
  check(vh_grid_create(context, 0.02, NULL, &grid));

  /* A wall at z = 0, seen truly from 1 m and with an error of 40 mm from 3 m. */
  const float ranges_m[2] = {1, 3}, errors_m[2] = {0, 0.04f};
  for (int i = 0; i < 2; i++) {
    static float depth_m[SIDE * SIDE];
    for (int pixel = 0; pixel < SIDE * SIDE; pixel++) depth_m[pixel] = ranges_m[i] + errors_m[i];
    const double pose[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, -ranges_m[i], 0, 0, 0, 1};
    fuse_weighted(grid, &(vh_frame){.struct_size = sizeof(vh_frame),
                                    .camera = {SIDE, SIDE, 100, 100, .cx = 31.5, .cy = 31.5},
                                    .world_from_camera = pose,
                                    .depth = depth_m,
                                    .depth_type = VH_DEPTH_FLOAT32});
  }

  float error_m = 0;
  const float on_wall[3] = {0, 0, 0};
  check(vh_grid_query(grid, &(vh_query){sizeof(vh_query), on_wall, 1, .distances_m = &error_m}));
  printf("the wall is off by %.0f mm; equal weights would give 20\n", 1000 * error_m);

  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return 0;
}
