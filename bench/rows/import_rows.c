/* Importing blocks as Open3D holds them: 16 voxels a side, with float weights and colours. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <voxhash/import.h>
#include <voxhash/mesh.h>

enum { SIDE = 16, VOXELS = SIDE * SIDE * SIDE, TRUNCATION = 8, ROW_BLOCKS = 50 };
#define VOXEL_M 0.01

/* In voxels. Rolling ground that stays within one layer of blocks. */
static double height_at(double x, double y) { return 8 + 2 * sin(x / 11) + 2 * cos(y / 7); }

static void expect_ground(vh_grid *grid, size_t blocks) {
  vh_mesh *mesh = NULL;
  must(vh_grid_extract_mesh(grid, NULL, &mesh));
  if (mesh->triangle_count < 2 * blocks * SIDE * SIDE) wrong("some of the ground is missing");
  for (size_t v = 0; v < mesh->vertex_count; v++) {
    const float *at = mesh->positions + 3 * v;
    const double error = at[2] / VOXEL_M - height_at(at[0] / VOXEL_M, at[1] / VOXEL_M);
    if (fabs(error) > 0.15) wrong("a vertex is %.2f voxels off the ground", error);
  }
  vh_mesh_destroy(mesh);
}

static void import_ground(const row *r) {
  int32_t *keys = host_allocate(r->count, sizeof(int32_t[3]));
  float *tsdf = host_allocate(r->count * VOXELS, sizeof *tsdf);
  float *weights = host_allocate(r->count * VOXELS, sizeof *weights);
  float *colors = host_allocate(r->count * VOXELS, sizeof(float[3]));
  for (size_t i = 0; i < r->count * VOXELS; i++) {
    const size_t block = i / VOXELS, z = i % VOXELS / SIDE / SIDE;
    int32_t *key = keys + 3 * block;
    key[0] = (int32_t)(block % ROW_BLOCKS), key[1] = (int32_t)(block / ROW_BLOCKS);
    const double height =
        height_at(key[0] * SIDE + (int)(i % SIDE), key[1] * SIDE + (int)(i / SIDE % SIDE));
    tsdf[i] = (float)fmin(((double)z - height) / TRUNCATION, 1);
    weights[i] = tsdf[i] < -1 ? 0 : 20;
    colors[3 * i] = colors[3 * i + 1] = colors[3 * i + 2] = (float)(16 * height);
  }
  const vh_tsdf_blocks blocks = {sizeof blocks,   r->count,     .voxel_size_m = VOXEL_M,
                                 .keys = keys,    .tsdf = tsdf, .weights = weights,
                                 .colors = colors};
  const vh_grid_options options = {sizeof options, .truncation_voxels = TRUNCATION};
  vh_grid *grid = NULL;
  must(vh_grid_create(context, VOXEL_M, &options, &grid));
  while (next_run()) {
    must(vh_grid_clear(grid));
    TIMED(vh_grid_import(grid, &blocks));
    if (run_is_checked()) expect_ground(grid, r->count);
  }
  vh_grid_destroy(grid);
  free(keys), free(tsdf), free(weights), free(colors);
}

const row import_rows[] = {{SIZED("more.grid.import", import_ground, 1e2)},
                           {SIZED("more.grid.import", import_ground, 3e3)},
                           {0}};
