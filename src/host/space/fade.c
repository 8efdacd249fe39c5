/* Decay, pruning and the weight cap. */
#include "host/channel/channel.h"
#include "host/paging/paging.h"
#include "space.h"

vh_fading vh_fading_of(const vh_grid *grid) {
  vh_fusion idle; /* its list of free indices is made anew by vh_free_faded */
  vh_grid_attach(grid, &idle);
  vh_fading job = {.blocks = vh_blocks_of(grid),
                   .channels.count = (uint32_t)grid->options.channel_count,
                   .doomed = idle.free_indices,
                   .doomed_count = &idle.state->doomed};
  for (uint32_t c = 0; c < job.channels.count; c++) job.channels.each[c] = vh_cells_of(grid, c);
  return job;
}

void vh_free_faded(vh_call *call, vh_grid *grid, const vh_fading *job) {
  vh_remove_blocks(call, grid,
                   &(vh_source){.data = job->doomed,
                                .live_count = (const int32_t *)job->doomed_count,
                                .count = job->blocks.map.capacity});
}

void vh_cap_weights(vh_call *call, const vh_grid *grid) {
  const vh_capping job = {vh_blocks_of(grid), vh_visited_of(grid),
                          (uint32_t)grid->options.max_weight};
  if (job.most < VH_MAX_WEIGHT) vh_call_run_lanes(call, VH_PASS_cap_weights, &job, VH_WORKERS);
}

static vh_status decay(vh_grid *grid, double keep) {
  VH_USE_WHOLE(grid, VH_WRITES);
  const vh_decaying job = {vh_fading_of(grid), vh_regions_of(grid->space.map), keep,
                           vh_levels_per_voxel(grid)};
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  vh_call_fill(&call, job.fading.doomed_count, 0, sizeof(uint32_t));
  vh_call_run_lanes(&call, VH_PASS_decay, &job, vh_map_capacity(grid->map));
  if (keep < 1 && grid->space.map)
    vh_call_run(&call, VH_PASS_decay_hits, &job, job.regions.map.capacity * VH_REGION_WORDS);
  vh_free_faded(&call, grid, &job.fading);
  if (keep == 1) vh_space_erase(&call, grid, NULL);
  return vh_call_end(&call);
}

vh_status vh_grid_decay(vh_grid *grid, double keep) {
  VH_NOT_NULL(grid);
  VH_REQUIRE(keep >= 0 && keep < 1, "`keep` is %g; give a share from 0 to below 1, such as 0.5",
             keep);
  return decay(grid, keep);
}

vh_status vh_grid_prune(vh_grid *grid) {
  VH_NOT_NULL(grid);
  return decay(grid, 1);
}
