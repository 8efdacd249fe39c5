/* Creating a grid, and changing or reading its size. */
#include "grid.h"

#include <stdlib.h>
#include <voxhash/submap.h>

#include "blocks.h"

#define MOST_DEFAULT_BYTES ((size_t)128 << 20) /* of channels, in a grid that nobody has sized */

/* At most 260 bytes for each block of capacity. */
static void lay_out_lists(vh_layout *layout, size_t capacity, vh_fusion *job) {
  vh_table table = {.shape = {3, 4}};
  vh_table_lay_out(&table, (uint32_t)capacity);
  const size_t room = vh_visit_room(&table, (uint32_t)capacity);
  const size_t waiting = vh_waiting_slots((uint32_t)capacity);
  job->is_listed = vh_layout_take(layout, capacity, sizeof(uint32_t));
  job->reaching = vh_layout_take(layout, capacity + waiting, sizeof(uint32_t[VH_SHOT_WORDS]));
  job->visits = vh_layout_take(layout, room, sizeof(vh_visit));
  job->fresh = vh_layout_take(layout, room, sizeof(uint64_t));
  job->binned = vh_layout_take(layout, capacity, sizeof(uint64_t));
  job->free_indices = vh_layout_take(layout, capacity, sizeof(uint32_t));
  job->waiting = vh_layout_take(layout, waiting, sizeof(uint64_t));
  job->touched = vh_layout_take(layout, vh_word_count((uint32_t)capacity), sizeof(uint32_t));
}

static size_t list_bytes(size_t capacity) {
  vh_fusion unused;
  vh_layout sizing = {0};
  lay_out_lists(&sizing, capacity, &unused);
  return sizing.bytes;
}

static size_t changed_bytes(size_t capacity) {
  return vh_word_count((uint32_t)capacity) * sizeof(uint32_t);
}

static vh_buffer create_lists(vh_call *call, size_t capacity) {
  vh_buffer lists = vh_call_allocate(call, list_bytes(capacity));
  if (!call->context->memory.allocator->extend) vh_call_fill(call, lists.data, 0, lists.bytes);
  return lists;
}

/* A record of changed blocks that starts as `old` does. */
static vh_buffer create_changed(vh_call *call, size_t capacity, vh_buffer old) {
  vh_buffer changed = vh_call_allocate(call, changed_bytes(capacity));
  vh_call_fill(call, changed.data, 0, changed.bytes);
  vh_call_copy(call, changed.data, old.data, VH_MIN(old.bytes, changed.bytes));
  return changed;
}

size_t vh_grid_storage_bytes(const vh_grid *grid, size_t capacity) {
  vh_map_options options = grid->map->options;
  options.capacity = capacity;
  return vh_storage_bytes(&options) + list_bytes(capacity) + changed_bytes(capacity);
}

size_t vh_grid_scratch_bytes(const vh_grid *grid) {
  return grid->pixels.bytes + grid->casting.bytes + vh_scan_scratch_bytes(&grid->scans);
}

void vh_grid_release_scratch(vh_call *call, vh_grid *grid) {
  vh_call_release(call, &grid->pixels);
  vh_call_release(call, &grid->casting);
  vh_scan_scratch_destroy(call, &grid->scans);
}

size_t vh_grid_bytes(const vh_grid *grid) {
  return vh_map_bytes(grid->map) + grid->state.bytes + grid->lists.bytes + grid->changed.bytes +
         grid->log.stamps.bytes + grid->pieces.buffer.bytes + vh_space_bytes(&grid->space) +
         vh_grid_scratch_bytes(grid);
}

void vh_grid_attach(const vh_grid *grid, vh_fusion *job) {
  job->map = grid->map->storage.store;
  job->shapes = vh_map_values(grid->map, 0);
  job->tints = vh_tints_in(grid, grid->map);
  job->band = (float)grid->options.truncation_voxels;
  job->levels_per_voxel = vh_levels_per_voxel(grid);
  job->state = grid->state.data;
  job->changed = grid->changed.data;
  job->pixels = grid->pixels.data;
  job->lists_absent = vh_pager_lists_absent(grid->pager);
  lay_out_lists(&(vh_layout){grid->lists.data, 0}, job->map.capacity, job);
}

void vh_grid_list_holes(vh_call *call, const vh_grid *grid) {
  vh_fusion job;
  vh_grid_attach(grid, &job);
  const vh_listing free_indices = {{job.map.occupied, job.map.capacity, ~0u},
                                   job.free_indices,
                                   job.map.capacity,
                                   &job.state->free_listed,
                                   grid->map->storage.parts};
  VH_STEP(call, list, &free_indices);
}

static void delete_storage(vh_call *call, vh_former_storage *storage) {
  vh_call_release(call, &storage->lists);
  vh_call_release(call, &storage->changed);
  vh_map_delete(call, storage->map);
  storage->map = NULL;
}

static void swap_lists(vh_grid *grid, vh_former_storage *other) {
  const vh_former_storage was = {other->map, grid->lists, grid->changed};
  grid->lists = other->lists, grid->changed = other->changed;
  *other = was;
}

void vh_grid_grow(vh_call *call, vh_grid *grid, size_t capacity) {
  vh_former_storage other = {.lists = create_lists(call, capacity)};
  other.changed = create_changed(call, capacity, grid->changed);
  other.map = vh_map_move(call, grid->map, capacity);
  if (other.map) swap_lists(grid, &other);
  if (other.map && grid->map->may_have_holes) vh_grid_list_holes(call, grid);
  if (other.map && !grid->former.map)
    grid->former = other;
  else
    delete_storage(call, &other);
}

void vh_grid_end_growth(vh_call *call, vh_grid *grid) {
  if (!grid->former.map) return;
  if (!vh_call_ok(call)) {
    vh_map_swap_storage(grid->map, grid->former.map);
    swap_lists(grid, &grid->former);
    vh_call mending; /* the length of the list of holes is not part of the storage */
    vh_call_begin(&mending, call->context);
    vh_grid_list_holes(&mending, grid);
    vh_call_end(&mending);
  }
  delete_storage(call, &grid->former);
}

void vh_grid_resize(vh_call *call, vh_grid *grid, size_t capacity) {
  vh_grid_grow(call, grid, capacity);
  vh_grid_end_growth(call, grid);
}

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

static void delete_grid(vh_call *call, vh_grid *grid) {
  vh_pager_destroy(call, grid->pager);
  vh_call_release(call, &grid->state);
  vh_call_release(call, &grid->lists);
  vh_grid_release_scratch(call, grid);
  vh_call_release(call, &grid->changed);
  vh_call_release(call, &grid->log.stamps);
  vh_call_release(call, &grid->pieces.buffer);
  vh_space_destroy(call, &grid->space);
  vh_map_delete(call, grid->map);
  free(grid);
}

static vh_status create_with_budget(vh_context *context, double voxel_size_m,
                                    vh_grid_options options, vh_grid **grid) {
  const vh_grid_options given = options;
  vh_context *host = NULL;
  vh_grid *whole = NULL;
  VH_TRY(vh_pager_open_host(context, &options, &host));
  const vh_status status = vh_grid_create(host, voxel_size_m, &options, &whole);
  vh_context_destroy(host);
  return status == VH_OK ? vh_pager_wrap(whole, &given, grid) : status;
}

vh_status vh_grid_create(vh_context *context, double voxel_size_m, const vh_grid_options *options,
                         vh_grid **grid) {
  VH_NOT_NULL(grid);
  *grid = NULL;
  VH_NOT_NULL(context);
  vh_grid_options given;
  VH_TRY(VH_READ_STRUCT(vh_grid_options, &given, options));
  if (given.memory_budget_bytes) return create_with_budget(context, voxel_size_m, given, grid);
  VH_TRY(vh_grid_complete_options(voxel_size_m, &given));
  const size_t block_bytes = VH_BLOCK_VOXELS * sizeof(uint64_t);
  vh_map_options blocks = {.struct_size = sizeof blocks,
                           .capacity = given.capacity,
                           .value_bytes = {block_bytes, given.depth_only ? 0 : block_bytes},
                           .fixed_capacity = given.fixed_capacity};
  for (size_t c = 0; c < given.channel_count; c++)
    blocks.value_bytes[vh_channel_buffer(&given, c)] = vh_cells_shape(&given.channels[c]).row_bytes;
  VH_TRY(vh_map_complete_options(&blocks));

  vh_grid *made = calloc(1, sizeof *made);
  if (!made) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a grid");
  made->voxel_size_m = voxel_size_m;
  made->options = given;
  for (size_t c = 0; c < given.channel_count; c++)
    made->channels[c] = vh_channel_completed(&given.channels[c]);
  if (given.channel_count) made->options.channels = made->channels;
  vh_call call;
  vh_call_begin(&call, context);
  made->map = vh_map_new(&call, &blocks);
  made->lists = create_lists(&call, given.capacity);
  made->changed = create_changed(&call, given.capacity, (vh_buffer){0});
  made->state = vh_call_allocate(&call, sizeof(vh_grid_state));
  vh_call_fill(&call, made->state.data, 0, made->state.bytes);
  if (given.fixed_capacity)
    made->pixels = vh_call_allocate(&call, given.max_pixels * sizeof(vh_pixel));
  if (given.fixed_capacity) made->casting = vh_call_allocate(&call, sizeof(vh_cast_state));
  if (given.fixed_capacity) vh_scan_scratch_create(&call, &made->scans, given.max_points);
  vh_space_create(&call, made);
  if (vh_call_ok(&call))
    *grid = made;
  else
    delete_grid(&call, made);
  return vh_call_end(&call);
}

void vh_grid_destroy(vh_grid *grid) {
  if (!grid) return;
  vh_context *context = vh_context_hold(grid->map->context);
  vh_call call;
  vh_call_begin(&call, context);
  delete_grid(&call, grid);
  vh_call_end(&call);
  vh_context_destroy(context);
}

vh_status vh_grid_clear(vh_grid *grid) {
  VH_NOT_NULL(grid);
  VH_TRY(vh_map_clear(grid->map));
  if (grid->space.map) VH_TRY(vh_map_clear(grid->space.map));
  vh_call call;
  vh_call_begin(&call, grid->map->context);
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
  if (grid->pager) return vh_pager_reserve(grid->pager, blocks);
  if (blocks <= vh_map_capacity(grid->map)) return VH_OK;
  vh_call call;
  vh_call_begin(&call, grid->map->context);
  vh_space_reserve(&call, grid, blocks);
  vh_grid_resize(&call, grid, blocks);
  return vh_call_end(&call);
}

vh_status vh_grid_get_stats(const vh_grid *grid, vh_grid_stats *stats) {
  VH_NOT_NULL(grid);
  const vh_grid_state *state = grid->state.data;
  vh_grid_stats ours = {.capacity = vh_map_capacity(grid->map), .bytes = vh_grid_bytes(grid)};
  vh_call call;
  vh_call_begin(&call, grid->map->context);
  if (grid->space.map) ours.free_space_regions = vh_map_census(&call, grid->space.map).size;
  ours.blocks = ours.resident_blocks = vh_map_census(&call, grid->map).size;
  vh_call_copy_and_wait(&call, &ours.halvings, &state->halvings, sizeof ours.halvings);
  VH_TRY(vh_call_end(&call));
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
