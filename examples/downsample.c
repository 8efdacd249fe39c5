/* Voxel down-sampling: replaces the points in each voxel by their mean. */
#include <stdio.h>
#include <stdlib.h>
#include <voxhash/voxhash.h>

enum { SIDE = 200, COUNT = SIDE * SIDE };
static float points[COUNT][3], means[COUNT][3];
static int32_t indices[COUNT], counts[COUNT];

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

int main(void) {
  for (int i = 0; i < COUNT; i++) { /* a floor 2 m square, with a point every centimetre */
    int column = i % SIDE, row = i / SIDE;
    points[i][0] = 0.01f * (float)column - 0.995f;
    points[i][1] = 0.01f * (float)row - 0.995f;
    points[i][2] = 0.02f;
  }

  vh_context *context;
  vh_map *map;
  size_t voxels;
  check(vh_context_create(NULL, &context));
  check(vh_map_create(context, NULL, &map));
  check(vh_map_voxelize(map, points[0], COUNT, 0.1f, indices, NULL));
  check(vh_map_size(map, &voxels));
  vh_reduction mean = {.struct_size = sizeof mean,
                       .count = COUNT,
                       .indices = indices,
                       .values = points,
                       .channels = 3,
                       .rows = voxels,
                       .counts = counts,
                       .means = means[0]};
  check(vh_map_reduce(map, &mean));

  printf("%d points became %zu\n", COUNT, voxels);
  printf("the first is the mean of %d: %.3f %.3f %.3f\n", counts[0], means[0][0], means[0][1],
         means[0][2]);
  vh_map_destroy(map);
  vh_context_destroy(context);
  return 0;
}
