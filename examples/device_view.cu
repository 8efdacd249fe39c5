/* A kernel of your own over a map: each voxel of a cube counts its open faces into its value. */
#include <stdio.h>
#include <stdlib.h>
#include <voxhash/map_device.cuh>

static __global__ void count_open_faces(vh_map_view view) {
  int32_t index = (int32_t)(blockIdx.x * blockDim.x + threadIdx.x);
  if (!vh_view_is_active(&view, index)) return;
  const int32_t *key = (const int32_t *)vh_view_key(&view, index);
  int32_t open = 0;
  for (int step = -1; step <= 1; step += 2)
    open += (vh_view_find3(&view, key[0] + step, key[1], key[2]) < 0) +
            (vh_view_find3(&view, key[0], key[1] + step, key[2]) < 0) +
            (vh_view_find3(&view, key[0], key[1], key[2] + step) < 0);
  *(int32_t *)vh_view_value(&view, 0, index) = open;
}

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

int main() {
  vh_context *context;
  vh_context_options on_gpu = {};
  on_gpu.struct_size = sizeof on_gpu;
  on_gpu.device = VH_DEVICE_CUDA;
  if (vh_context_create(&on_gpu, &context) != VH_OK) {
    fprintf(stderr, "This example needs a GPU: %s\n", vh_last_error());
    return 77;
  }
  vh_map *map;
  vh_map_options options = {};
  options.struct_size = sizeof options;
  options.value_bytes[0] = sizeof(int32_t);
  check(vh_map_create(context, &options, &map));

  static int3 keys[1000];
  for (int i = 0; i < 1000; i++) keys[i] = make_int3(i % 10 - 5, i / 10 % 10 - 5, i / 100 - 5);
  check(vh_map_activate(map, keys, 1000, NULL, NULL));

  vh_map_view view;
  check(vh_map_get_view(map, &view));
  /* The context is on the default stream, and so is this. */
  count_open_faces<<<view.capacity / 256 + 1, 256>>>(view);

  int32_t open[1000], total = 0;
  check(vh_context_copy(context, open, vh_map_values(map, 0), sizeof open));
  for (int32_t faces : open) total += faces;
  printf("1000 voxels have %d open faces\n", total);
  vh_map_destroy(map);
  vh_context_destroy(context);
  return 0;
}
