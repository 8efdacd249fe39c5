/* Listing blocks, and taking them out, adding them in and erasing them by key. */
#include <voxhash/blocks.h>
#include <voxhash/submap.h>

#include "host/scene/scene.h"

/* NOLINTNEXTLINE(misc-redundant-expression): the two are written apart */
_Static_assert(VH_MAX_BLOCK_KEY == VH_BLOCK_KEY_LIMIT - 1, "the header states the limit");

vh_status vh_grid_list_blocks(const vh_grid *grid, vh_block_choice choice, int32_t *keys,
                              size_t max_count, size_t *count) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(count);
  VH_REQUIRE(keys || !max_count, "`keys` is NULL, but `max_count` is %zu", max_count);
  VH_REQUIRE((unsigned)choice <= VH_BLOCKS_OBSERVED, "%d is no vh_block_choice", choice);
  VH_USE_WHOLE(grid, VH_READS);
  vh_call call;
  vh_call_begin(&call, grid->context);
  vh_call_refuse_capture(&call, "listing blocks");
  vh_packing job = {.blocks = vh_blocks_of(grid), .keeps_empty = choice == VH_BLOCKS_ALLOCATED};
  const size_t found = vh_order_blocks(&call, grid, &job), listed = VH_MIN(found, max_count);
  if (listed) job.keys = vh_call_output(&call, keys, listed * sizeof(int32_t[3]), 4, "keys");
  vh_call_run(&call, VH_PASS_list_keys, &job, listed);
  vh_call_wait(&call);
  VH_TRY(vh_call_end(&call));
  *count = found;
  return VH_OK;
}

static vh_status check_batch(const vh_grid *grid, const int32_t *keys, size_t count) {
  VH_REQUIRE(grid, "`grid` is NULL");
  VH_REQUIRE(keys || !count, "`keys` is NULL, but `count` is %zu", count);
  VH_REQUIRE(count <= VH_MAP_MAX_COUNT, "%zu blocks are too many for one call; the most is %d",
             count, VH_MAP_MAX_COUNT);
  return VH_OK;
}

static vh_carrying begin_batch(vh_call *call, const vh_grid *grid, const int32_t *keys,
                               size_t count) {
  vh_call_begin(call, grid->context);
  vh_call_refuse_capture(call, "a call on blocks by key");
  return (vh_carrying){.blocks = vh_blocks_of(grid),
                       .keys = vh_call_input(call, keys, count * sizeof(int32_t[3]), 4, "keys"),
                       .stride = (uint32_t)(vh_grid_block_bytes(grid) / 8)};
}

static void carry_buffers(vh_call *call, vh_pass pass, const vh_map *map, vh_carrying job,
                          size_t count) {
  for (int b = 0; vh_call_ok(call) && b < map->column_count - 1; b++, job.sums += job.words) {
    job.buffer = vh_map_values(map, b);
    job.words = (uint32_t)(map->options.value_bytes[b] / 8);
    vh_call_run_lanes(call, pass, &job, count);
  }
}

vh_status vh_grid_get_blocks(const vh_grid *grid, const int32_t *keys, size_t count, void *sums) {
  VH_TRY(check_batch(grid, keys, count));
  if (!count) return VH_OK;
  VH_NOT_NULL(sums);
  VH_USE_WHOLE(grid, VH_READS);
  vh_call call;
  vh_carrying job = begin_batch(&call, grid, keys, count);
  job.sums = vh_call_output(&call, sums, count * vh_grid_block_bytes(grid), 8, "sums");
  carry_buffers(&call, VH_PASS_sums_get, grid->map, job, count);
  vh_call_wait(&call);
  return vh_call_end(&call);
}

/* Distinct keys take the indices 0, 1, ... of an empty grid. */
static vh_status fill_grid(vh_grid *empty, const int32_t *keys, size_t count, const void *sums) {
  size_t distinct = 0;
  VH_TRY(vh_map_activate(empty->map, keys, count, NULL, NULL));
  VH_TRY(vh_map_size(empty->map, &distinct));
  VH_REQUIRE(distinct == count, "%zu of the keys are repeats; add each block once in a call",
             count - distinct);
  vh_call call;
  vh_carrying job = begin_batch(&call, empty, NULL, 0);
  job.sums = (void *)vh_call_input(&call, sums, count * vh_grid_block_bytes(empty), 8, "sums");
  carry_buffers(&call, VH_PASS_sums_put, empty->map, job, count);
  const size_t lanes = count << call.context->backend->lane_bits;
  uint32_t faults = vh_count_by_pass(&call, VH_PASS_sums_check, &job, lanes);
  for (size_t c = 0; c < empty->options.channel_count && !faults; c++) {
    const vh_cells cells = vh_cells_of(empty, c);
    faults = vh_count_by_pass(&call, VH_PASS_check_cells, &cells, lanes);
  }
  if (faults)
    vh_call_fail(&call, VH_ERROR_INVALID_ARGUMENT,
                 "%u of the blocks have a key beyond +-%d or impossible sums; give what "
                 "vh_grid_get_blocks took from a grid with the same options",
                 faults, VH_MAX_BLOCK_KEY);
  return vh_call_end(&call);
}

vh_status vh_grid_add_blocks(vh_grid *grid, const int32_t *keys, size_t count, const void *sums) {
  VH_TRY(check_batch(grid, keys, count));
  if (!count) return VH_OK;
  VH_NOT_NULL(sums);
  VH_USE_WHOLE(grid, VH_WRITES);
  vh_grid_options options = grid->options;
  options.struct_size = sizeof options;
  options.capacity = count;
  options.fixed_capacity = options.free_space = options.carve = false;
  vh_grid *added = NULL;
  VH_TRY(vh_grid_create(grid->context, grid->voxel_size_m, &options, &added));
  vh_status status = fill_grid(added, keys, count, sums);
  if (status == VH_OK) status = vh_grid_merge(grid, added, NULL);
  vh_grid_destroy(added);
  return status;
}

vh_status vh_grid_erase_blocks(vh_grid *grid, const int32_t *keys, size_t count) {
  VH_TRY(check_batch(grid, keys, count));
  if (!count) return VH_OK;
  VH_USE_WHOLE(grid, VH_WRITES);
  vh_call call;
  vh_carrying job = begin_batch(&call, grid, keys, count);
  job.doomed = vh_call_temporary(&call, count * sizeof *job.doomed);
  vh_call_run(&call, VH_PASS_doom, &job, count);
  vh_space_erase_hits(&call, grid, job.keys, count);
  vh_remove_blocks(&call, grid, &(vh_source){.data = job.doomed, .count = (uint32_t)count});
  vh_call_wait(&call);
  return vh_call_end(&call);
}
