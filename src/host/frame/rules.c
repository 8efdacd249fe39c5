/* The calls that let users update voxels by rules of their own. */
#include "frame.h"

static vh_grid_view view_of(const vh_grid *grid) {
  vh_grid_view view = {.voxel_size_m = grid->voxel_size_m,
                       .truncation_m =
                           (float)(grid->options.truncation_voxels * grid->voxel_size_m),
                       .changed = vh_blocks_of(grid).changed,
                       .halvings = vh_halvings_of(grid),
                       .tints = vh_blocks_of(grid).tints};
  view.levels_per_m = VH_DISTANCE_LEVELS / view.truncation_m;
  vh_map_get_view(grid->map, &view.map);
  return view;
}

vh_status vh_grid_get_view(vh_grid *grid, vh_grid_view *view) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(view);
  VH_REQUIRE(!grid->pager || grid->map->context->device == VH_DEVICE_CPU,
             "a grid with a memory budget keeps its blocks in host memory, where kernels cannot "
             "reach them; write them from the host through vh_grid_map, or leave the budget out");
  VH_USE_WHOLE(grid, VH_WRITES);
  *view = view_of(grid);
  return VH_OK;
}

static vh_status check_list(const int32_t *indices, size_t count) {
  VH_REQUIRE(indices || !count, "`indices` is NULL, but is to have %zu entries", count);
  VH_REQUIRE(count <= VH_MAP_MAX_COUNT, "a list of %zu blocks is too long; the most is %d", count,
             VH_MAP_MAX_COUNT);
  return VH_OK;
}

vh_status vh_grid_touch(vh_grid *grid, const vh_frame *frame, int32_t *indices, size_t max_count,
                        int32_t *count) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(frame);
  VH_TRY(check_list(indices, max_count));
  VH_USE_WHOLE(grid, VH_WRITES);
  vh_posed_shot posed;
  VH_TRY(vh_shot_of(grid, frame, VH_ACTION_TOUCH, &posed));
  posed.shot.images.color = NULL, posed.shot.images.color_is_apart = false;

  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  vh_listing listing = {.limit = (uint32_t)max_count};
  listing.positions = vh_call_output(&call, indices, max_count * sizeof *indices, 4, "indices");
  listing.total = vh_call_output(&call, count, sizeof *count, 4, "count");
  vh_grid_apply(&call, grid, &posed, 1);
  vh_fusion lists;
  vh_grid_attach(grid, &lists);
  listing.bits = (vh_bits){lists.touched, lists.map.capacity, 0};
  listing.parts = grid->map->storage.parts;
  vh_call_fill(&call, listing.positions, 0xff, max_count * sizeof *indices);
  VH_STEP(&call, list, &listing);
  vh_call_fill(&call, lists.touched, 0, vh_word_count(lists.map.capacity) * sizeof(uint32_t));
  return vh_call_end(&call);
}

vh_status vh_grid_voxel_centers(const vh_grid *grid, const int32_t *indices, size_t count,
                                float *centers_m) {
  VH_NOT_NULL(grid);
  VH_TRY(check_list(indices, count));
  VH_REQUIRE(centers_m || !count, "`centers_m` is NULL, but `count` is %zu", count);
  VH_USE_WHOLE(grid, VH_KEYS);
  const size_t coordinates = count * VH_BLOCK_VOXELS * 3;
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  vh_block_list job = {.view = view_of(grid)};
  job.indices = vh_call_input(&call, indices, count * sizeof *indices, 4, "indices");
  job.centers_m = vh_call_output(&call, centers_m, coordinates * sizeof(float), 4, "centers_m");
  vh_call_run(&call, VH_PASS_voxel_centers, &job, coordinates);
  return vh_call_end(&call);
}
