/* The order of passes that merge one grid into another. */
#include <voxhash/submap.h>

#include "host/scene/scene.h"

#define MOST_SIZE_RATIO 4

/* Sets the job's transforms, in voxels. The way back is the true inverse, as in fusion. */
static void place_source(const vh_grid *grid, const vh_grid *other, const double *pose,
                         vh_merging *job) {
  const double scale = other->voxel_size_m / grid->voxel_size_m, determinant = vh_determinant(pose);
  const double slack = scale / 64; /* covers the rounding to steps */
  for (int i = 0; i < 3; i++) {
    job->half_extent[i] = slack;
    for (int j = 0; j < 3; j++) {
      job->forward[i][j] = pose[4 * i + j] * scale;
      job->backward[i][j] = vh_adjugate(pose, i, j) / determinant / scale;
      job->half_extent[i] += fabs(job->forward[i][j]) * VH_BLOCK_SIDE / 2;
    }
    job->forward[i][3] = pose[4 * i + 3] / grid->voxel_size_m;
    const uint32_t voxels = (uint32_t)(2 * job->half_extent[i]) + 1;
    job->reach = VH_MAX(job->reach, VH_DIV_UP(voxels - 1, VH_BLOCK_SIDE) + 1);
  }
  const double origin[3] = {job->forward[0][3], job->forward[1][3], job->forward[2][3]};
  for (int i = 0; i < 3; i++) job->backward[i][3] = -vh_transformed(job->backward[i], origin);
  job->level_scale =
      (float)(scale * other->options.truncation_voxels / grid->options.truncation_voxels);
}

/* Finds which of the set's `count` blocks are to be allocated. Returns their number and keys. */
static uint32_t find_fresh(vh_call *call, vh_merging *job, const vh_map *set, uint32_t count,
                           int32_t **keys) {
  const size_t bitset_bytes = vh_word_count(count) * sizeof(uint32_t);
  vh_merge_counts counts = {0};
  uint32_t *places = vh_call_temporary(call, count * sizeof *places);
  job->is_fresh = vh_call_temporary(call, bitset_bytes);
  job->counts = vh_call_temporary(call, sizeof counts);
  if (!vh_call_ok(call)) return 0;
  vh_call_fill(call, job->is_fresh, 0, bitset_bytes);
  vh_call_fill(call, job->counts, 0, sizeof counts);
  vh_call_run_lanes(call, VH_PASS_merge_probe, job, count);
  const vh_listing fresh = {
      {job->is_fresh, count, 0}, places, count, &job->counts->fresh, set->storage.parts};
  VH_STEP(call, list, &fresh);
  vh_call_copy_and_wait(call, &counts, job->counts, sizeof counts);
  if (counts.too_far)
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT,
                 "the merge would put blocks over %d voxels from the origin; shift them less",
                 VH_BLOCK_KEY_LIMIT * VH_BLOCK_SIDE);
  *keys = vh_call_temporary(call, counts.fresh * sizeof(int32_t[3]));
  const vh_gather gather = {vh_rows_of(call, *keys, job->keys, sizeof(int32_t[3])), places, NULL};
  vh_call_run(call, VH_PASS_gather, &gather, (size_t)counts.fresh << gather.rows.group_bits);
  return counts.fresh;
}

/* The map would grow without the grid's lists, so the room is made here. */
static void allocate_blocks(vh_call *call, vh_grid *grid, const int32_t *keys, uint32_t count) {
  const size_t needed = (size_t)vh_map_census(call, grid->map).size + count;
  const size_t capacity = vh_map_capacity(grid->map);
  const size_t most = grid->options.fixed_capacity ? capacity : VH_MAP_MAX_COUNT;
  if (needed > most)
    vh_call_fail(call, VH_ERROR_FULL,
                 "the merged grid needs %zu blocks, and this one can hold %zu; reserve more or "
                 "erase some",
                 needed, most);
  if (!count || !vh_call_ok(call)) return;
  vh_scratch_for_batch(call, grid->map, count, &(vh_activation){0}); /* may fail, so it is first */
  if (needed > capacity && vh_call_ok(call)) {
    size_t larger = vh_map_next_capacity(call, grid->map, needed);
    do vh_grid_resize(call, grid, larger);
    while (vh_map_step_back(call, needed, &larger));
  }
  vh_add_keys(call, grid->map, keys, NULL, count);
}

static void merge_channels(vh_call *call, const vh_grid *grid, const vh_grid *other,
                           const vh_map *source, const vh_merging *blocks, size_t count) {
  for (size_t c = 0; c < VH_MIN(grid->options.channel_count, other->options.channel_count); c++) {
    vh_cell_merging job = {*blocks, vh_cells_of(grid, c), vh_cells_of(grid, c)};
    job.source.rows = vh_map_values(source, vh_channel_buffer(&other->options, c));
    vh_run_halving(call, grid, VH_PASS_merge_cells, &job, count * vh_cell_count(&job.target));
  }
}

/* `source` is the other grid's map or a copy: where the grid's context can read it, and not the
 * grid's own. */
static void merge_map(vh_call *call, vh_grid *grid, const vh_grid *other, const vh_map *source,
                      vh_merging *job) {
  const vh_census census = vh_map_census(call, source);
  if (!census.size) return;
  job->source = (vh_blocks){source->storage.store, vh_map_values(source, 0),
                            vh_tints_in(other, source), NULL};
  job->target = vh_blocks_of(grid);
  vh_map *set = vh_reached_keys(call, job, census.end);
  if (!set) return;
  const uint32_t count = vh_map_census(call, set).size;
  job->keys = set->storage.store.table.keys;
  int32_t *keys = NULL;
  const uint32_t fresh = find_fresh(call, job, set, count, &keys);
  allocate_blocks(call, grid, keys, fresh);
  job->target = vh_blocks_of(grid);
  vh_run_halving(call, grid, VH_PASS_merge_add, job,
                 (size_t)count << call->context->backend->lane_bits);
  merge_channels(call, grid, other, source, job, count);
  vh_map_delete(call, set);
}

static void add_halvings(vh_call *call, vh_grid *grid, uint64_t more) {
  uint64_t halvings = 0;
  if (!more) return;
  vh_call_copy_and_wait(call, &halvings, vh_halvings_of(grid), sizeof halvings);
  halvings += more;
  vh_call_copy_and_wait(call, vh_halvings_of(grid), &halvings, sizeof halvings);
}

vh_status vh_grid_merge(vh_grid *grid, const vh_grid *other, const double *grid_from_other) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(other);
  VH_REQUIRE(other->voxel_size_m <= MOST_SIZE_RATIO * grid->voxel_size_m &&
                 grid->voxel_size_m <= MOST_SIZE_RATIO * other->voxel_size_m,
             "voxels of %g m cannot be merged into voxels of %g m; the sizes must be within a "
             "factor of %d",
             other->voxel_size_m, grid->voxel_size_m, MOST_SIZE_RATIO);
  /* A cube of the larger voxels must fit in the band behind a surface, or the surface is lost. */
  const double largest_m = other->voxel_size_m * VH_MAX(other->options.truncation_voxels / 2, 1);
  VH_REQUIRE(grid->voxel_size_m <= largest_m * (1 + 1e-9),
             "a grid with a truncation of %g m cannot be merged into voxels of %g m, which would "
             "lose its surfaces; use voxels of at most %g m",
             other->voxel_size_m * other->options.truncation_voxels, grid->voxel_size_m, largest_m);
  VH_REQUIRE(!grid->options.channel_count || !other->options.channel_count ||
                 vh_channels_are_alike(&grid->options, &other->options),
             "the two grids have different channels; create both with the same `channels`");
  VH_USE_WHOLE(other, VH_READS);
  VH_USE_WHOLE(grid, VH_WRITES);
  const double *pose = grid_from_other ? grid_from_other : vh_identity_pose;
  vh_context *context = grid->context;
  vh_grid_stats stats = {.struct_size = sizeof stats};
  vh_map *copy = NULL;
  vh_call call;
  vh_call_begin(&call, context);
  vh_call_refuse_capture(&call, "a merge");
  if (vh_host_pose_check(&call, pose, grid->voxel_size_m, "grid_from_other"))
    call.status = vh_grid_get_stats(other, &stats);
  if (vh_call_ok(&call) && (other == grid || !vh_context_reaches(context, other->context)))
    call.status = vh_map_copy(other->map, context, true, &copy);
  if (!vh_call_ok(&call)) return vh_call_end(&call);

  vh_merging job = {0};
  place_source(grid, other, pose, &job);
  job.in_place =
      !grid_from_other && other->voxel_size_m == grid->voxel_size_m && job.level_scale == 1;
  vh_space_merge space = vh_space_begin_merge(&call, grid, other, &job);
  merge_map(&call, grid, other, copy ? copy : other->map, &job);
  vh_space_end_merge(&call, grid, &space);
  add_halvings(&call, grid, stats.halvings);
  vh_map_delete(&call, copy);
  return vh_call_end(&call);
}
