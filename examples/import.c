/* Takes in one block of a floor at z = 0.123 m, laid out as in Open3D, and meshes it. */
#include <stdio.h>
#include <voxhash/voxhash.h>

enum { SIDE = 16, VOXELS = SIDE * SIDE * SIDE };

static vh_status take_in(vh_context *context, size_t count, const int32_t *keys, const float *tsdf,
                         const uint16_t *weights, vh_grid **grid) {
  const vh_grid_options options = {.struct_size = sizeof options, .truncation_voxels = 8};
  const vh_tsdf_blocks blocks = {.struct_size = sizeof blocks,
                                 .count = count,
                                 .block_side = 16,
                                 .voxel_size_m = 0.01,
                                 .truncation_voxels = 8,
                                 .keys = keys,
                                 .tsdf = tsdf,
                                 .weights = weights,
                                 .weight_type = VH_ATTRIBUTE_UINT16};
  vh_status status = vh_grid_create(context, 0.01, &options, grid);
  if (status == VH_OK) status = vh_grid_import(*grid, &blocks);
  return status;
}

int main(void) {
  static float tsdf[VOXELS];
  static uint16_t weights[VOXELS];
  for (int i = 0; i < VOXELS; i++) {
    const int z = i / (SIDE * SIDE);
    tsdf[i] = ((float)z - 12.3f) / 8;
    weights[i] = tsdf[i] >= -1 ? 50 : 0;
  }

  vh_context *context = NULL;
  vh_grid *grid = NULL;
  vh_mesh *mesh = NULL;
  vh_status status = vh_context_create(NULL, &context);
  if (status == VH_OK) status = take_in(context, 1, (int32_t[]){0, 0, 0}, tsdf, weights, &grid);
  if (status == VH_OK) status = vh_grid_extract_mesh(grid, NULL, &mesh);
  if (status == VH_OK)
    printf("%zu triangles at z = %.4f m\n", mesh->triangle_count, mesh->positions[2]);
  else
    fprintf(stderr, "%s\n", vh_last_error());
  vh_mesh_destroy(mesh);
  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return status != VH_OK;
}
