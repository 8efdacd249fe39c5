/* Creating, clearing and describing a grid, with all of its parts. */
#include "scene.h"

#include "host/scan/scan.h"

#define MOST_DEFAULT_BYTES ((size_t)128 << 20) /* of channels, in a grid that nobody has sized */

vh_status vh_grid_complete_options(double voxel_size_m, vh_grid_options *options) {
  const size_t most_pixels = (size_t)VH_MAX_IMAGE_SIDE * VH_MAX_IMAGE_SIDE;
  if (options->truncation_voxels == 0) options->truncation_voxels = 4;
  VH_TRY(vh_channels_check(options));
  if (!options->capacity)
    options->capacity = VH_MIN(VH_DIV_UP(MOST_DEFAULT_BYTES, vh_channels_bytes(options) + 1), 4096);
  VH_TRY(vh_space_complete_options(options));
  if (!options->max_pixels) options->max_pixels = (size_t)1920 * 1080;
  VH_REQUIRE(voxel_size_m >= 1e-6 && voxel_size_m <= 1e3,
             "`voxel_size_m` is %g; give a length from 1e-6 to 1000 metres", voxel_size_m);
  VH_REQUIRE(options->truncation_voxels >= 1 && options->truncation_voxels <= 32,
             "`truncation_voxels` is %g; give 1 to 32 voxels, not metres",
             options->truncation_voxels);
  VH_REQUIRE(options->max_pixels <= most_pixels, "`max_pixels` is %zu; the most is %zu",
             options->max_pixels, most_pixels);
  VH_REQUIRE(options->max_points <= VH_MAX_SCAN_POINTS, "`max_points` is %zu; the most is %d",
             options->max_points, VH_MAX_SCAN_POINTS);
  return VH_OK;
}

/* Adds what the options ask of the parts: a fixed capacity's scratch, and free space. */
static vh_status equip(vh_grid *grid) {
  const vh_grid_options *options = &grid->options;
  for (size_t c = 0; c < options->channel_count; c++)
    grid->channels[c] = vh_channel_completed(&grid->channels[c]);
  vh_call call;
  vh_call_begin(&call, grid->context);
  if (options->fixed_capacity) {
    grid->pixels = vh_call_allocate(&call, options->max_pixels * sizeof(vh_pixel));
    grid->casting = vh_call_allocate(&call, sizeof(vh_cast_state));
    vh_scan_scratch_create(&call, &grid->scans, options->max_points);
  }
  vh_space_create(&call, grid);
  return vh_call_end(&call);
}

vh_status vh_grid_make(vh_context *context, const vh_grid_options *options, vh_grid_maker *make,
                       const void *recipe, vh_grid **grid) {
  VH_NOT_NULL(grid);
  *grid = NULL;
  VH_NOT_NULL(context);
  vh_grid_options given;
  VH_TRY(VH_READ_STRUCT(vh_grid_options, &given, options));
  if (!given.memory_budget_bytes) return make(context, given, recipe, grid);
  vh_grid_options unlimited = given;
  vh_context *host = NULL;
  vh_grid *whole = NULL;
  VH_TRY(vh_pager_open_host(context, &unlimited, &host));
  const vh_status status = make(host, unlimited, recipe, &whole);
  vh_context_destroy(host);
  return status == VH_OK ? vh_pager_wrap(whole, &given, grid) : status;
}

static vh_status make_empty(vh_context *context, vh_grid_options given, const void *recipe,
                            vh_grid **grid) {
  const double voxel_size_m = *(const double *)recipe;
  VH_TRY(vh_grid_complete_options(voxel_size_m, &given));
  const size_t block_bytes = VH_BLOCK_VOXELS * sizeof(uint64_t);
  vh_map_options blocks = {.struct_size = sizeof blocks,
                           .capacity = given.capacity,
                           .value_bytes = {block_bytes, given.depth_only ? 0 : block_bytes},
                           .fixed_capacity = given.fixed_capacity};
  for (size_t c = 0; c < given.channel_count; c++)
    blocks.value_bytes[vh_channel_buffer(&given, c)] = vh_cells_shape(&given.channels[c]).row_bytes;
  VH_TRY(vh_map_complete_options(&blocks));

  vh_grid *made = NULL;
  VH_TRY(vh_grid_open(context, voxel_size_m, &given, &blocks, &made));
  const vh_status status = equip(made);
  if (status == VH_OK)
    *grid = made;
  else
    vh_grid_close(made);
  return status;
}

vh_status vh_grid_create(vh_context *context, double voxel_size_m, const vh_grid_options *options,
                         vh_grid **grid) {
  return vh_grid_make(context, options, make_empty, &voxel_size_m, grid);
}

void vh_grid_destroy(vh_grid *grid) {
  if (grid) vh_pager_destroy(grid->pager);
  vh_grid_close(grid);
}

vh_status vh_grid_clear(vh_grid *grid) {
  VH_NOT_NULL(grid);
  VH_TRY(vh_map_clear(grid->map));
  if (grid->space.map) VH_TRY(vh_map_clear(grid->space.map));
  vh_call call;
  vh_call_begin(&call, grid->context);
  vh_call_fill(&call, grid->state.data, 0, grid->state.bytes);
  vh_mark_all_changed(&call, grid);
  VH_TRY(vh_call_end(&call));
  if (!grid->pager) return VH_OK;
  VH_USE_WHOLE(grid, VH_KEYS);
  return vh_grid_clear(grid);
}

vh_status vh_grid_reserve(vh_grid *grid, size_t blocks) {
  VH_NOT_NULL(grid);
  VH_REQUIRE(blocks <= VH_MAP_MAX_COUNT, "cannot reserve %zu blocks; the most is %d", blocks,
             VH_MAP_MAX_COUNT);
  vh_pager *pager = grid->pager;
  VH_USE_WHOLE(grid, VH_KEYS);
  vh_call call;
  vh_call_begin(&call, grid->context);
  const size_t capacity = vh_map_capacity(grid->map);
  if (blocks > capacity) { /* the growth of the blocks comes first, since it can be undone */
    vh_grid_grow(&call, grid, blocks);
    vh_space_reserve(&call, grid, capacity);
    vh_grid_end_growth(&call, grid);
  }
  if (pager && vh_call_ok(&call)) vh_pager_populate(pager, blocks);
  return vh_call_end(&call);
}

vh_status vh_grid_get_stats(const vh_grid *grid, vh_grid_stats *stats) {
  VH_NOT_NULL(grid);
  vh_grid_stats ours;
  VH_TRY(vh_grid_read_stats(grid, &ours));
  if (grid->pager) VH_TRY(vh_pager_complete_stats(grid->pager, &ours));
  return VH_WRITE_STRUCT(vh_grid_stats, stats, &ours);
}

const vh_map *vh_grid_map(const vh_grid *grid) {
  if (!grid || !grid->pager) return grid ? grid->map : NULL;
  return vh_pager_settle(grid->pager, VH_WRITES) == VH_OK ? vh_pager_whole(grid->pager)->map : NULL;
}

double vh_grid_voxel_size_m(const vh_grid *grid) { return grid ? grid->voxel_size_m : 0; }

vh_status vh_grid_get_options(const vh_grid *grid, vh_grid_options *options) {
  VH_NOT_NULL(grid);
  const size_t budget_bytes = grid->options.memory_budget_bytes;
  if (grid->pager) grid = vh_pager_whole(grid->pager);
  vh_grid_options ours = grid->options;
  ours.memory_budget_bytes = budget_bytes;
  ours.capacity = vh_map_capacity(grid->map);
  ours.free_space_capacity = vh_map_capacity(grid->space.map);
  return VH_WRITE_STRUCT(vh_grid_options, options, &ours);
}
