/* The order of passes that merge one grid's free space into another's. */
#include "space.h"

/* A region reaches the target's as a block of voxels four times as large would, but a hit may land
 * up to half of such a voxel farther out than its centre. */
static vh_map *reached_regions(vh_call *call, const vh_map *source, vh_merging job) {
  const double ratio = 1 << VH_REGION_BITS;
  job.source = (vh_blocks){source->storage.store};
  job.reach += 1;
  for (int a = 0; a < 3; a++) job.forward[a][3] /= ratio, job.half_extent[a] += 0.5;
  const vh_census census = vh_map_census(call, source);
  return census.size ? vh_reached_keys(call, &job, census.end) : NULL;
}

static void allocate_regions(vh_call *call, vh_map *map, const vh_region_merging *job,
                             size_t count) {
  if (map->options.fixed_capacity) {
    const size_t needed = (size_t)vh_map_census(call, map).size +
                          vh_count_by_pass(call, VH_PASS_count_absent, job, count);
    if (needed > map->options.capacity)
      vh_call_fail(call, VH_ERROR_FULL,
                   "the merged grid needs %zu regions of free space, and its "
                   "`free_space_capacity` is %zu; reserve more or erase some",
                   needed, map->options.capacity);
  }
  vh_add_keys(call, map, job->keys, NULL, count);
}

vh_space_merge vh_space_begin_merge(vh_call *call, vh_grid *grid, const vh_grid *other,
                                    const vh_merging *blocks) {
  vh_space_merge merge = {0};
  const vh_map *source = other->space.map;
  if (!grid->space.map || !source || !vh_call_ok(call)) return merge;
  if (other == grid || !vh_context_reaches(call->context, source->context)) {
    call->status = vh_map_copy(source, call->context, true, &merge.copy);
    source = merge.copy;
  }
  if (vh_call_ok(call)) merge.reached = reached_regions(call, source, *blocks);
  if (!merge.reached) return merge;
  merge.count = vh_map_census(call, merge.reached).size;
  merge.job = (vh_region_merging){.target = vh_regions_of(grid->space.map),
                                  .source = vh_regions_of(source),
                                  .keys = vh_map_keys(merge.reached)};
  memcpy(merge.job.forward, blocks->forward, sizeof merge.job.forward);
  memcpy(merge.job.backward, blocks->backward, sizeof merge.job.backward);
  allocate_regions(call, grid->space.map, &merge.job, merge.count);
  return merge;
}

void vh_space_end_merge(vh_call *call, vh_grid *grid, vh_space_merge *merge) {
  merge->job.target = vh_regions_of(grid->space.map);
  vh_call_run(call, VH_PASS_merge_regions, &merge->job, merge->count * VH_REGION_WORDS);
  vh_call_run(call, VH_PASS_merge_hits, &merge->job,
              merge->job.source.map.capacity * VH_REGION_WORDS);
  vh_map_delete(call, merge->reached);
  vh_map_delete(call, merge->copy);
}
