/* Steps on whole blocks, and erasing them by region. */
#include "blocks.h"

#include <voxhash/submap.h>

vh_blocks vh_blocks_of(const vh_grid *grid) {
  return (vh_blocks){grid->map->storage.store, vh_map_values(grid->map, 0),
                     vh_tints_in(grid, grid->map), grid->changed.data};
}

void vh_sort_blocks(vh_call *call, vh_ordered *entries, size_t count) {
  if (count && vh_call_ok(call)) call->context->backend->sort(call, entries, count);
}

uint32_t vh_read_word(vh_call *call, const uint32_t *word) {
  if (!vh_call_refuse_capture(call, "a call that waits for the device")) return 0;
  const vh_telling job = {word, vh_call_ask(call)};
  vh_call_run(call, VH_PASS_tell, &job, 1);
  return (uint32_t)vh_call_await(call, job.answer);
}

uint32_t vh_index_bound(vh_call *call, const vh_map *map) {
  if (map->options.fixed_capacity || map->may_have_holes)
    return vh_read_word(call, &map->storage.store.state->end);
  return (uint32_t)VH_MIN(map->most_size, map->options.capacity);
}

uint32_t vh_count_by_pass(vh_call *call, vh_pass pass, const void *job, size_t count) {
  uint32_t sum = 0;
  vh_buffer tally = vh_call_allocate(call, sizeof sum);
  vh_call_fill(call, tally.data, 0, sizeof sum);
  vh_call_launch(call, pass, job, (vh_launch){.count = count, .tally = tally.data});
  vh_call_copy_and_wait(call, &sum, tally.data, sizeof sum);
  vh_call_release(call, &tally);
  return sum;
}

uint32_t vh_order_blocks(vh_call *call, const vh_grid *grid, vh_packing *job) {
  const size_t end = vh_index_bound(call, grid->map);
  job->order = vh_call_temporary(call, end * sizeof *job->order);
  const uint32_t count =
      vh_count_by_pass(call, VH_PASS_order_saved, job, end << call->context->backend->lane_bits);
  vh_sort_blocks(call, job->order, end);
  return count;
}

static vh_status erase(vh_grid *grid, vh_culling *job, vh_side side) {
  VH_REQUIRE((unsigned)side <= VH_SIDE_OUTSIDE,
             "`side` is %d; give VH_SIDE_INSIDE or VH_SIDE_OUTSIDE", side);
  if (grid->pager) VH_TRY(vh_pager_settle(grid->pager, VH_KEYS));
  vh_fusion idle; /* its list of free indices is made anew below */
  vh_grid_attach(grid, &idle);
  job->doomed = idle.free_indices;
  job->blocks = vh_blocks_of(grid);
  job->block_size_m = VH_BLOCK_SIDE * grid->voxel_size_m;
  job->outside = side == VH_SIDE_OUTSIDE;
  const vh_source doomed = {.data = job->doomed, .count = job->blocks.map.capacity};
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  vh_call_run(&call, VH_PASS_cull, job, doomed.count);
  vh_map_remove(&call, grid->map, &doomed);
  vh_grid_list_holes(&call, grid);
  vh_space_erase(&call, grid, job);
  VH_TRY(vh_call_end(&call));
  if (!grid->pager) return VH_OK;
  VH_USE_WHOLE(grid, VH_KEYS);
  return erase(grid, job, side);
}

vh_status vh_grid_erase_box(vh_grid *grid, const double min_m[3], const double max_m[3],
                            vh_side side) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(min_m);
  VH_NOT_NULL(max_m);
  vh_culling job = {.radius_m = INFINITY};
  for (int a = 0; a < 3; a++) {
    VH_REQUIRE(min_m[a] <= max_m[a], "the box runs from %g to %g along %c; give `min_m` <= `max_m`",
               min_m[a], max_m[a], "xyz"[a]);
    job.min_m[a] = min_m[a], job.max_m[a] = max_m[a];
  }
  return erase(grid, &job, side);
}

vh_status vh_grid_erase_ball(vh_grid *grid, const double center_m[3], double radius_m,
                             vh_side side) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(center_m);
  VH_REQUIRE(radius_m >= 0, "`radius_m` is %g; give 0 or more", radius_m);
  vh_culling job = {.radius_m = radius_m};
  for (int a = 0; a < 3; a++) {
    VH_REQUIRE(isfinite(center_m[a]), "`center_m` has %c = %g; give a finite point", "xyz"[a],
               center_m[a]);
    job.center_m[a] = center_m[a], job.min_m[a] = -INFINITY, job.max_m[a] = INFINITY;
  }
  return erase(grid, &job, side);
}
