/* Erasing the blocks and free space on one side of a box or a ball. */
#include <voxhash/submap.h>

#include "host/scene/scene.h"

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
  vh_remove_blocks(&call, grid, &doomed);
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
