/* Merging, erasing, saving and loading grids. */
#include "grid_job.h"

#include <math.h>
#include <stdio.h>
#include <voxhash/blocks.h>
#include <voxhash/submap.h>

enum { LOAD = 1, ADD = 4 };

static double area_of(vh_grid *grid) {
  vh_mesh *mesh = NULL;
  must(vh_grid_extract_mesh(grid, NULL, &mesh));
  double area = 0;
  for (size_t t = 0; t < mesh->triangle_count; t++) {
    const int32_t *corners = mesh->triangles + 3 * t;
    double sides[2][3], square = 0;
    for (int k = 0; k < 6; k++)
      sides[k / 3][k % 3] = mesh->positions[3 * (size_t)corners[1 + k / 3] + (size_t)k % 3] -
                            mesh->positions[3 * (size_t)corners[0] + (size_t)k % 3];
    for (int a = 0; a < 3; a++)
      square += pow(sides[0][(a + 1) % 3] * sides[1][(a + 2) % 3] -
                        sides[0][(a + 2) % 3] * sides[1][(a + 1) % 3],
                    2);
    area += sqrt(square) / 2;
  }
  vh_mesh_destroy(mesh);
  return area;
}

/* The later half of the frames, into a grid of the earlier half. */
static void merge_halves(const row *r) {
  job work = start_job(r);
  const size_t half = work.input.frame_count / 2;
  vh_grid *grid = finished_grid(&work), *other = empty_grid(&work, 0, false);
  must(fuse_all(other, &(scene){work.input.frame_count - half, work.input.frames + half}, false));
  while (next_run()) {
    must(vh_grid_clear(grid));
    must(fuse_all(grid, &(scene){half, work.input.frames}, false));
    TIMED(vh_grid_merge(grid, other, NULL));
    if (run_is_checked()) expect_voxels(grid, work.sample);
  }
  vh_grid_destroy(grid), vh_grid_destroy(other);
}

/* The finished grid, turned, into an empty one. Resampling trims ragged borders and smooths noise,
 * so some area is lost. */
static void merge_turned(const row *r) {
  static const double turn[16] = {0.36, 0.48, -0.8, 0.123, -0.8, 0.6, 0, -0.456,
                                  0.48, 0.64, 0.6,  0.789, 0,    0,   0, 1};
  job work = start_job(r);
  vh_grid *other = finished_grid(&work);
  vh_grid *grid = empty_grid(&work, 2 * grid_stats(other).blocks, false);
  while (next_run()) {
    must(vh_grid_clear(grid));
    TIMED(vh_grid_merge(grid, other, turn));
    const double kept = run_is_checked() ? area_of(grid) / area_of(other) : 1;
    if (kept < 0.7 || kept > 1.02) wrong("the surface has %.2f times its area", kept);
  }
  vh_grid_destroy(grid), vh_grid_destroy(other);
}

/* The blocks on one side of a plane through the middle one. */
static void erase_half(const row *r) {
  job work = start_job(r);
  vh_grid *whole = finished_grid(&work), *grid = empty_grid(&work, 0, false);
  must(vh_grid_merge(grid, whole, NULL));
  const size_t blocks = grid_stats(grid).blocks;
  const int32_t *keys = downloaded(vh_map_keys(vh_grid_map(grid)), blocks * sizeof(int32_t[3]));
  const int32_t border = keys[3 * (blocks / 2)];
  size_t kept = 0;
  for (size_t i = 0; i < blocks; i++) kept += keys[3 * i] < border;
  const double low[3] = {border * VH_BLOCK_SIDE * work.voxel_size_m, -INFINITY, -INFINITY};
  const double high[3] = {INFINITY, INFINITY, INFINITY};
  while (next_run()) {
    TIMED(vh_grid_erase_box(grid, low, high, VH_SIDE_INSIDE));
    if (grid_stats(grid).blocks != kept) wrong("the wrong number of blocks is left");
    must(vh_grid_clear(grid));
    must(vh_grid_merge(grid, whole, NULL));
  }
  vh_grid_destroy(grid), vh_grid_destroy(whole);
}

/* All of the finished grid, through device memory, into an empty one. */
static void carry_blocks(const row *r) {
  job work = start_job(r);
  vh_grid *whole = finished_grid(&work);
  size_t count = grid_stats(whole).blocks;
  vh_grid *grid = empty_grid(&work, count, false);
  int32_t *keys = device_array(count * sizeof(int32_t[3]));
  void *sums = device_array(count * vh_grid_block_bytes(whole));
  must(vh_grid_list_blocks(whole, VH_BLOCKS_OBSERVED, keys, count, &count));
  while (next_run()) {
    must(vh_grid_clear(grid));
    poison(sums, count * vh_grid_block_bytes(whole));
    TIMED_IF(!(r->variant & ADD), vh_grid_get_blocks(whole, keys, count, sums));
    TIMED_IF(r->variant & ADD, vh_grid_add_blocks(grid, keys, count, sums));
    if (run_is_checked()) expect_voxels(grid, work.sample);
  }
  vh_grid_destroy(grid), vh_grid_destroy(whole);
}

static void save_and_load(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work), *copy = NULL;
  const char *path = temporary_file();
  while (next_run()) {
    TIMED_IF(!(r->variant & LOAD), vh_grid_save(grid, path));
    TIMED_IF(r->variant & LOAD, vh_grid_load(context, path, NULL, &copy));
    remove(path);
    if (run_is_checked()) expect_voxels(copy, work.sample);
    vh_grid_destroy(copy);
  }
  vh_grid_destroy(grid);
}

const row submap_rows[] = {
    {"more.grid.merge.10mm", merge_halves, KITCHEN(10)},
    {"more.grid.merge.turned.10mm", merge_turned, KITCHEN(10)},
    {"more.grid.erase.10mm", erase_half, KITCHEN(10)},
    {"more.grid.get_blocks.10mm", carry_blocks, KITCHEN(10)},
    {"more.grid.add_blocks.10mm", carry_blocks, .variant = ADD, KITCHEN(10)},
    {"more.grid.add_blocks.room.40mm", carry_blocks, .variant = ADD, .voxel_mm = 40},
    {"more.grid.save.10mm", save_and_load, KITCHEN(10)},
    {"more.grid.load.10mm", save_and_load, .variant = LOAD, KITCHEN(10)},
    {"more.grid.merge.room.40mm", merge_halves, .voxel_mm = 40},
    {"more.grid.load.room.40mm", save_and_load, .variant = LOAD, .voxel_mm = 40},
    {0}};
