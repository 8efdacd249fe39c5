/* Fuses by a kernel of its own, which trusts near readings more than far ones, in memory from an
 * allocator of its own. own_weights.c has the rule for a camera at any pose. */
#include <stdio.h>
#include <stdlib.h>
#include <voxhash/grid_device.cuh>
#include <voxhash/voxhash.h>

enum { SIDE = 64, MOST_BLOCKS = 4096 };

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

static void *take(void *, size_t bytes, void *stream) {
  void *memory = NULL;
  return cudaMallocAsync(&memory, bytes, (cudaStream_t)stream) == cudaSuccess ? memory : NULL;
}

static void give_back(void *, void *memory, size_t, void *stream) {
  cudaFreeAsync(memory, (cudaStream_t)stream);
}

static vh_status open_gpu(vh_context **context) {
  vh_context_options options = {};
  options.struct_size = sizeof options;
  options.device = VH_DEVICE_CUDA;
  options.callbacks = {take, give_back, NULL};
  return vh_context_create(&options, context);
}

/* The reading that a voxel's centre projects to, or 0, for a camera at the origin. */
static __device__ float reading_at(const vh_grid_view *view, int64_t voxel, const vh_frame &frame) {
  const double z = vh_voxel_center(view, voxel, 2);
  const double u = round(frame.camera.fx * vh_voxel_center(view, voxel, 0) / z + frame.camera.cx);
  const double v = round(frame.camera.fy * vh_voxel_center(view, voxel, 1) / z + frame.camera.cy);
  if (!(z > 0 && u >= 0 && v >= 0 && u < SIDE && v < SIDE)) return 0;
  return ((const float *)frame.depth)[(int)v * SIDE + (int)u];
}

static __global__ void weigh(vh_grid_view view, const int32_t *blocks, vh_frame frame) {
  if (blocks[blockIdx.x] < 0) return; /* the list ends in -1 */
  const int64_t voxel = (int64_t)blocks[blockIdx.x] * VH_BLOCK_VOXELS + threadIdx.x;
  const float depth_m = reading_at(&view, voxel, frame);
  const float distance_m = depth_m - (float)vh_voxel_center(&view, voxel, 2);
  if (depth_m > 0 && distance_m >= -view.truncation_m)
    vh_voxel_add(&view, voxel, distance_m, (uint32_t)ceilf(90 / (depth_m * depth_m)), NULL);
}

static void fuse_weighted(vh_grid *grid, const vh_frame &frame, int32_t *blocks) {
  vh_grid_view view;
  check(vh_grid_touch(grid, &frame, blocks, MOST_BLOCKS, NULL));
  check(vh_grid_get_view(grid, &view)); /* only now, since the grid may have grown */
  weigh<<<MOST_BLOCKS, VH_BLOCK_VOXELS>>>(view, blocks, frame); /* on the context's stream */
}

int main() {
  vh_device_info device = {};
  device.struct_size = sizeof device;
  if (vh_device_get_info(0, &device) != VH_OK || !device.memory_pools) {
    fprintf(stderr, "This example needs a GPU with memory pools\n");
    return 77;
  }
  vh_context *context;
  vh_grid *grid;
  check(open_gpu(&context));
  check(vh_grid_create(context, 0.02, NULL, &grid));

  static float wall_m[SIDE * SIDE];
  for (float &depth_m : wall_m) depth_m = 2;
  vh_buffer depth, blocks;
  check(vh_buffer_create(context, sizeof wall_m, &depth));
  check(vh_buffer_create(context, MOST_BLOCKS * sizeof(int32_t), &blocks));
  check(vh_context_copy(context, depth.data, wall_m, sizeof wall_m));

  const double pose[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  vh_frame frame = {};
  frame.struct_size = sizeof frame;
  frame.camera.width = frame.camera.height = SIDE;
  frame.camera.fx = frame.camera.fy = 100, frame.camera.cx = frame.camera.cy = 31.5;
  frame.world_from_camera = pose;
  frame.depth = depth.data, frame.depth_type = VH_DEPTH_FLOAT32;
  fuse_weighted(grid, frame, (int32_t *)blocks.data);

  const float point[3] = {0, 0, 1.97f};
  float distance_m = 0, weight = 0;
  vh_query query = {};
  query.struct_size = sizeof query;
  query.points = point, query.count = 1;
  query.distances_m = &distance_m, query.weights = &weight;
  check(vh_grid_query(grid, &query));
  printf("the wall is %.0f mm away, with a weight of %.0f\n", 1000 * distance_m, weight);

  vh_buffer_destroy(context, &depth), vh_buffer_destroy(context, &blocks);
  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return 0;
}
