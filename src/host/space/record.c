/* Keeping the record of free space, and reading it. */
#include "host/raycast/raycast.h"
#include "space.h"

#define LEAST_REGIONS 1024
#define CARVING_WEIGHT 32 /* about a second of a camera */

vh_status vh_space_complete_options(vh_grid_options *options) {
  options->free_space |= options->carve;
  if (!options->max_weight) options->max_weight = options->carve ? CARVING_WEIGHT : VH_MAX_WEIGHT;
  if (!options->free_space_capacity && options->free_space)
    options->free_space_capacity =
        VH_MAX(VH_MIN(options->capacity, VH_MAP_MAX_COUNT) / 4, LEAST_REGIONS);
  VH_REQUIRE(options->max_weight >= 2 && options->max_weight <= (int)VH_MAX_WEIGHT,
             "`max_weight` is %d; give 2 to %u samples", options->max_weight, VH_MAX_WEIGHT);
  VH_REQUIRE(options->free_space_capacity < VH_MAP_MAX_COUNT,
             "`free_space_capacity` is %zu; give fewer than %d regions",
             options->free_space_capacity, VH_MAP_MAX_COUNT);
  return VH_OK;
}

/* One more than fits, so that the map refuses a list that was cut short. */
static vh_buffer create_keys(vh_call *call, size_t capacity) {
  return vh_call_allocate(call, (capacity + 1) * sizeof(int32_t[3]));
}

void vh_space_create(vh_call *call, vh_grid *grid) {
  const vh_grid_options *given = &grid->options;
  if (!given->free_space) return;
  const vh_map_options options = {
      .struct_size = sizeof options,
      .dims = 3,
      .capacity = given->free_space_capacity,
      .value_bytes = {VH_REGION_WORDS * sizeof(uint32_t), VH_REGION_WORDS * sizeof(uint32_t),
                      VH_REGION_BLOCKS * sizeof(vh_chosen)},
      .fixed_capacity = given->fixed_capacity,
      .max_batch = given->fixed_capacity ? given->free_space_capacity + 1 : 0};
  grid->space.map = vh_map_new(call, &options);
  if (!given->fixed_capacity) return;
  grid->space.keys = create_keys(call, options.capacity);
  grid->space.outlook = vh_call_allocate(call, vh_outlook_most_bytes(given));
}

void vh_space_reserve(vh_call *call, vh_grid *grid, size_t former_blocks) {
  vh_map *map = grid->space.map;
  if (!map || !map->options.fixed_capacity) return;
  const vh_map_options was = map->options;
  const size_t capacity =
      VH_MIN(VH_DIV_UP(was.capacity * (uint64_t)vh_map_capacity(grid->map), former_blocks),
             VH_MAP_MAX_COUNT - 1);
  vh_buffer keys = create_keys(call, capacity);
  map->options.max_batch = capacity + 1;
  vh_map_resize(call, map, capacity);
  if (vh_call_ok(call)) {
    vh_call_release(call, &grid->space.keys);
    grid->space.keys = keys;
  } else {
    vh_call_release(call, &keys);
    map->options = was;
  }
}

vh_regions vh_regions_of(const vh_map *map) {
  if (!map) return (vh_regions){.bits = NULL};
  return (vh_regions){map->storage.store, vh_map_values(map, 0), vh_map_values(map, 1),
                      vh_map_values(map, 2), vh_map_values(map, 2)};
}

void vh_space_erase(vh_call *call, vh_grid *grid, const vh_culling *part) {
  if (!grid->space.map) return;
  vh_region_culling job = {.regions = vh_regions_of(grid->space.map), .erases = part != NULL};
  if (part) job.part = *part;
  const vh_source doomed = {.data = job.regions.doomed, .count = job.regions.map.capacity};
  vh_call_run_lanes(call, VH_PASS_cull_regions, &job, doomed.count);
  vh_map_remove(call, grid->space.map, &doomed);
}

void vh_space_erase_hits(vh_call *call, vh_grid *grid, const int32_t *keys, size_t count) {
  if (!grid->space.map) return;
  vh_call_run(call, VH_PASS_forget_hits, &(vh_forgetting){vh_regions_of(grid->space.map), keys},
              count);
}

vh_status vh_grid_query_occupancy(const vh_grid *grid, const vh_occupancy_query *query) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(query);
  vh_occupancy_query given;
  VH_TRY(VH_READ_STRUCT(vh_occupancy_query, &given, query));
  VH_TRY(vh_query_check(given.points, given.count, given.min_views));
  VH_REQUIRE(given.states || !given.count, "the query's `states` is NULL");
  VH_USE_WHOLE(grid, VH_READS);
  vh_classifying job = {.blocks = vh_blocks_of(grid),
                        .regions = vh_regions_of(grid->space.map),
                        .voxels_per_m = 1 / grid->voxel_size_m,
                        .levels_per_voxel = vh_levels_per_voxel(grid),
                        .min_views = (uint32_t)VH_MAX(given.min_views, 1)};
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  job.points = vh_call_input(&call, given.points, given.count * sizeof(float[3]), 4, "points");
  job.states = vh_call_output(&call, given.states, given.count, 1, "states");
  vh_call_run(&call, VH_PASS_classify, &job, given.count);
  return vh_call_end(&call);
}
