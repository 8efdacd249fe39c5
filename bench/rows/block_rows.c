/* Calls that name a grid's blocks: those for rules of one's own, and those that ranks use. */
#include "grid_job.h"
#include "maps.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <voxhash/voxhash.h>

/* A finished grid, and its observed blocks' keys in order. */
typedef struct listing {
  job work;
  vh_grid *grid;
  size_t count;
  int32_t (*keys)[3];
} listing;

static void destroy_grid(void *grid) { vh_grid_destroy(grid); }

/* All of it lasts until the row ends. */
static listing start_listing(const row *r) {
  listing all = {start_job(r)};
  all.grid = finished_grid(&all.work);
  at_row_end(destroy_grid, all.grid);
  const size_t blocks = grid_stats(all.grid).blocks;
  all.keys = host_array(blocks * sizeof *all.keys);
  must(vh_grid_list_blocks(all.grid, VH_BLOCKS_OBSERVED, all.keys[0], blocks, &all.count));
  return all;
}

static sequence keys_in(const listing *all) {
  return array_of(all->keys, all->count, sizeof *all->keys);
}

static int32_t *indices_of(const listing *all) {
  int32_t *indices = index_array(all->count);
  must(vh_map_find(vh_grid_map(all->grid), all->keys, all->count, indices));
  return indices;
}

static void expect_blocks(const vh_grid *grid, size_t wanted) {
  if (grid_stats(grid).blocks != wanted)
    wrong("%zu blocks are held, not %zu", grid_stats(grid).blocks, wanted);
}

/* ---- Rules of one's own ---- */

/* The mean for each frame. A frame that is fused alone observes just the blocks that it touches. */
static void touch(const row *r) {
  const listing all = start_listing(r);
  const scene *input = &all.work.input;
  const size_t blocks = grid_stats(all.grid).blocks;
  size_t last = 0;
  must(vh_grid_clear(all.grid));
  must(vh_grid_fuse(all.grid, &input->frames[input->frame_count - 1]));
  must(vh_grid_list_blocks(all.grid, VH_BLOCKS_OBSERVED, all.keys[0], blocks, &last));
  int32_t *indices = index_array(blocks), *count = index_array(1);
  report_mean_of(input->frame_count);
  while (next_run()) {
    must(vh_grid_clear(all.grid));
    for (size_t i = 0; i < input->frame_count; i++)
      TIMED(vh_grid_touch(all.grid, &input->frames[i], indices, blocks, count));
    expect("the last frame's count", count, constant((int32_t)last, 1));
    expect_blocks(all.grid, blocks);
  }
}

static void voxel_centers(const row *r) {
  const listing all = start_listing(r);
  const int32_t *indices = indices_of(&all);
  const size_t bytes = all.count * sizeof(float[VH_BLOCK_VOXELS][3]);
  float *centers = device_array(bytes);
  while (next_run()) {
    poison(centers, bytes);
    TIMED(vh_grid_voxel_centers(all.grid, indices, all.count, centers));
    const float *got = run_is_checked() ? downloaded(centers, bytes) : NULL;
    for (size_t i = 0; got && i < 3 * all.count * VH_BLOCK_VOXELS; i++) {
      const size_t voxel = i / 3, axis = i % 3;
      const int32_t key = all.keys[voxel / VH_BLOCK_VOXELS][axis];
      const double wanted = VH_BLOCK_SIDE * key + (int)(voxel >> 3 * axis & 7) + 0.5;
      if (!(fabs(got[i] / all.work.voxel_size_m - wanted) < 0.01))
        wrong("voxel %zu is misplaced", voxel);
    }
  }
}

static size_t triangles_in_update(vh_grid *grid) {
  vh_mesh_update *update = NULL;
  must(vh_grid_update_mesh(grid, NULL, &update));
  const size_t count = update->mesh.triangle_count;
  vh_mesh_update_destroy(update);
  return count;
}

static void mark_changed(const row *r) {
  const listing all = start_listing(r);
  const int32_t *indices = indices_of(&all);
  const size_t triangles = triangles_in_update(all.grid);
  while (next_run()) {
    TIMED(vh_grid_mark_changed(all.grid, indices, all.count));
    if (run_is_checked() && triangles_in_update(all.grid) != triangles)
      wrong("the update lacks triangles");
  }
}

/* The earlier half of the frames stays, and the later half leaves emptied blocks. */
static void prune(const row *r) {
  const listing all = start_listing(r);
  const size_t half = all.work.input.frame_count / 2;
  const scene later = {all.work.input.frame_count - half, all.work.input.frames + half};
  while (next_run()) {
    size_t observed = 0;
    for (size_t i = 0; i < later.frame_count; i++)
      must(vh_grid_remove_frame(all.grid, &later.frames[i]));
    must(vh_grid_list_blocks(all.grid, VH_BLOCKS_OBSERVED, all.keys[0], all.count, &observed));
    TIMED(vh_grid_prune(all.grid));
    expect_blocks(all.grid, observed);
    must(fuse_all(all.grid, &later, false));
    if (run_is_checked()) expect_voxels(all.grid, all.work.sample);
  }
}

/* ---- Blocks by key ---- */

static void list_blocks(const row *r) {
  const listing all = start_listing(r);
  int32_t *keys = index_array(3 * all.count);
  reference distinct = {0};
  for (size_t i = 0; i < all.count; i++) reference_add(&distinct, all.keys[i]);
  reference_sort(&distinct, all.keys);
  while (next_run()) {
    size_t count = 0;
    poison_indices(keys, 3 * all.count);
    TIMED(vh_grid_list_blocks(all.grid, VH_BLOCKS_OBSERVED, keys, all.count, &count));
    if (count != distinct.size) wrong("%zu blocks are listed, not %zu", count, distinct.size);
    if (run_is_checked()) expect("the keys", keys, keys_in(&all));
  }
  reference_free(&distinct);
}

static void erase_blocks(const row *r) {
  const listing all = start_listing(r);
  const size_t erased = all.count / 2;
  const int32_t *keys = on_device(slice(keys_in(&all), 0, 2, erased));
  vh_grid *grid = empty_grid(&all.work, all.count, false);
  while (next_run()) {
    must(vh_grid_clear(grid));
    must(vh_grid_merge(grid, all.grid, NULL));
    TIMED(vh_grid_erase_blocks(grid, keys, erased));
    expect_blocks(grid, all.count - erased);
  }
  vh_grid_destroy(grid);
}

/* All of space as one part, which borrows nothing, and so is the whole mesh. */
static void extract_part(const row *r) {
  const listing all = start_listing(r);
  const vh_block_box space = {{INT32_MIN, INT32_MIN, INT32_MIN}, {INT32_MAX, INT32_MAX, INT32_MAX}};
  int32_t *firsts = host_array(grid_stats(all.grid).blocks * sizeof *firsts);
  while (next_run()) {
    vh_mesh_part *part = NULL;
    TIMED(vh_grid_extract_part(all.grid, NULL, &space, &part));
    for (size_t i = 0; i < part->piece_count; i++)
      firsts[i] = (int32_t)part->pieces[i].first_vertex;
    TIMED(vh_mesh_part_renumber(part, firsts));
    if (run_is_checked()) expect_mesh(&part->mesh, all.work.sample);
    vh_mesh_part_destroy(part);
  }
}

/* ---- One file for many grids ---- */

typedef struct block_source {
  const listing *all;
  char *sums;
  size_t next;
} block_source;

static const void *next_block(void *user, int32_t key[3]) {
  block_source *from = user;
  memcpy(key, from->all->keys[from->next], sizeof *from->all->keys);
  return from->sums + from->next++ * vh_grid_block_bytes(from->all->grid);
}

static void save_blocks(const row *r) {
  const listing all = start_listing(r);
  const char *path = temporary_file();
  block_source from = {&all, host_array(all.count * vh_grid_block_bytes(all.grid))};
  must(vh_grid_get_blocks(all.grid, all.keys[0], all.count, from.sums));
  const vh_block_series series = {sizeof series, all.count, 0, next_block, &from};
  while (next_run()) {
    vh_grid *copy = NULL;
    from.next = 0;
    TIMED(vh_grid_save_blocks(all.grid, &series, path));
    if (run_is_checked()) must(vh_grid_load(context, path, NULL, &copy));
    if (copy) expect_voxels(copy, all.work.sample);
    vh_grid_destroy(copy);
    remove(path);
  }
}

/* The mean for each of four shares. */
static void load_part(const row *r) {
  enum { SHARES = 4 };
  const listing all = start_listing(r);
  const char *path = temporary_file();
  must(vh_grid_save(all.grid, path));
  report_mean_of(SHARES);
  while (next_run()) {
    must(vh_grid_clear(all.grid));
    for (int share = 0; share < SHARES; share++) {
      vh_grid *part = NULL;
      TIMED(vh_grid_load_part(context, path, share, SHARES, NULL, &part));
      must(vh_grid_merge(all.grid, part, NULL));
      vh_grid_destroy(part);
    }
    if (run_is_checked()) expect_voxels(all.grid, all.work.sample);
  }
  remove(path);
}

const row block_rows[] = {ON_BOTH_SCENES("more.grid.touch", touch, 0),
                          ON_BOTH_SCENES("more.grid.voxel_centers", voxel_centers, 0),
                          ON_BOTH_SCENES("more.grid.mark_changed", mark_changed, 0),
                          ON_BOTH_SCENES("more.grid.prune", prune, 0),
                          ON_BOTH_SCENES("more.grid.list_blocks", list_blocks, 0),
                          ON_BOTH_SCENES("more.grid.erase_blocks", erase_blocks, 0),
                          ON_BOTH_SCENES("more.grid.extract_part", extract_part, 0),
                          ON_BOTH_SCENES("more.grid.save_blocks", save_blocks, 0),
                          ON_BOTH_SCENES("more.grid.load_part", load_part, 0),
                          {0}};
