/* Steps on whole blocks. */
#include "blocks.h"

#include <voxhash/blocks.h>

vh_blocks vh_blocks_of(const vh_grid *grid) {
  return (vh_blocks){grid->map->storage.store, vh_map_values(grid->map, 0),
                     vh_tints_in(grid, grid->map), grid->changed.data};
}

vh_visited vh_visited_of(const vh_grid *grid) {
  vh_fusion lists;
  vh_grid_attach(grid, &lists);
  return (vh_visited){lists.visits, &lists.state->batch_visits, VH_WORKERS};
}

size_t vh_grid_block_bytes(const vh_grid *grid) {
  size_t bytes = 0;
  for (int b = 0; grid && b < VH_MAP_MAX_BUFFERS; b++) bytes += grid->map->options.value_bytes[b];
  return bytes;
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
  vh_buffer tally = vh_call_zeros(call, sizeof sum);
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

void vh_add_keys(vh_call *call, vh_map *map, const int32_t *keys, const bool *mask, size_t count) {
  const vh_source source = {
      .data = keys, .mask = mask, .count = (uint32_t)count, .form = vh_form_of(3, VH_FROM_KEYS)};
  if (count && vh_call_ok(call)) vh_map_add(call, map, VH_MAP_ACTIVATE, &source, &(vh_batch){0});
}

void vh_remove_blocks(vh_call *call, vh_grid *grid, const vh_source *indices) {
  vh_map_remove(call, grid->map, indices);
  vh_grid_list_holes(call, grid);
}

vh_status vh_min_views_check(int min_views) {
  VH_REQUIRE(min_views >= 0 && min_views <= (int)VH_MAX_WEIGHT, "`min_views` is %d; give 1 to %u",
             min_views, VH_MAX_WEIGHT);
  return VH_OK;
}

vh_map *vh_reached_keys(vh_call *call, vh_merging *job, size_t end) {
  const size_t count = end * job->reach * job->reach * job->reach;
  vh_map_options options = {.struct_size = sizeof options, .capacity = end};
  if (count > VH_MAP_MAX_COUNT || vh_map_complete_options(&options) != VH_OK)
    vh_call_fail(call, VH_ERROR_FULL, "%zu blocks are too many for one merge; merge them in parts",
                 end);
  job->keys = vh_call_temporary(call, count * 3 * sizeof *job->keys);
  job->mask = vh_call_temporary(call, count);
  vh_call_run(call, VH_PASS_merge_reach, job, count);
  vh_map *set = vh_call_ok(call) ? vh_map_new(call, &options) : NULL;
  vh_add_keys(call, set, job->keys, job->mask, count);
  return set;
}
