/* A grid's memory: taking it, growing it, counting it and giving it back. */
#include "grid.h"

#include <stdlib.h>

#include "blocks.h"

/* At most 210 bytes for each block of capacity. */
static void lay_out_lists(vh_layout *layout, size_t capacity, vh_fusion *job) {
  vh_table table = {.shape = {3, 4}};
  vh_table_lay_out(&table, (uint32_t)capacity);
  const size_t room = vh_visit_room(&table, (uint32_t)capacity);
  const size_t waiting = vh_waiting_slots((uint32_t)capacity);
  job->is_listed = vh_layout_take(layout, capacity, sizeof(uint32_t));
  job->reaching = vh_layout_take(layout, capacity + waiting, sizeof(uint32_t[VH_SHOT_WORDS]));
  job->visits = vh_layout_take(layout, room, sizeof(vh_visit));
  job->fresh = vh_layout_take(layout, capacity, sizeof(uint64_t));
  job->binned = vh_layout_take(layout, (size_t)VH_FRESH_BINS * vh_bin_room((uint32_t)capacity),
                               sizeof(uint64_t));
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

size_t vh_grid_storage_bytes(const vh_grid *grid, size_t capacity) {
  vh_map_options options = grid->map->options;
  options.capacity = capacity;
  return vh_storage_bytes(&options) + list_bytes(capacity) + changed_bytes(capacity);
}

size_t vh_grid_scratch_bytes(const vh_grid *grid) {
  return grid->pixels.bytes + grid->casting.bytes + grid->scans.points.buffer.bytes +
         grid->scans.centroids.buffer.bytes;
}

void vh_scan_scratch_destroy(vh_call *call, vh_scan_scratch *scratch) {
  vh_call_release(call, &scratch->points.buffer);
  vh_call_release(call, &scratch->centroids.buffer);
  scratch->points.count = scratch->centroids.count = 0;
}

void vh_grid_release_scratch(vh_call *call, vh_grid *grid) {
  vh_call_release(call, &grid->pixels);
  vh_call_release(call, &grid->casting);
  vh_scan_scratch_destroy(call, &grid->scans);
}

static size_t space_bytes(const vh_free_space *space) {
  return space->map ? vh_map_bytes(space->map) + space->outlook.bytes + space->keys.bytes : 0;
}

size_t vh_grid_bytes(const vh_grid *grid) {
  return vh_map_bytes(grid->map) + grid->state.bytes + grid->lists.bytes + grid->changed.bytes +
         grid->log.stamps.bytes + grid->pieces.buffer.bytes + space_bytes(&grid->space) +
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
  vh_former_storage other = {.lists = vh_call_zeros(call, list_bytes(capacity))};
  other.changed = vh_call_copy_of(call, grid->changed, changed_bytes(capacity));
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

vh_status vh_grid_open(vh_context *context, double voxel_size_m, const vh_grid_options *options,
                       const vh_map_options *blocks, vh_grid **grid) {
  vh_grid *made = malloc(sizeof *made);
  if (!made) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a grid");
  *made = (vh_grid){
      .context = vh_context_hold(context), .voxel_size_m = voxel_size_m, .options = *options};
  for (size_t c = 0; c < options->channel_count; c++) made->channels[c] = options->channels[c];
  if (options->channel_count) made->options.channels = made->channels;
  vh_call call;
  vh_call_begin(&call, context);
  made->map = vh_map_new(&call, blocks);
  made->lists = vh_call_zeros(&call, list_bytes(blocks->capacity));
  made->changed = vh_call_zeros(&call, changed_bytes(blocks->capacity));
  made->state = vh_call_zeros(&call, sizeof(vh_grid_state));
  const vh_status status = vh_call_end(&call);
  if (status == VH_OK)
    *grid = made;
  else
    vh_grid_close(made);
  return status;
}

void vh_grid_close(vh_grid *grid) {
  if (!grid) return;
  vh_call call;
  vh_call_begin(&call, grid->context);
  vh_call_release(&call, &grid->state);
  vh_call_release(&call, &grid->lists);
  vh_grid_release_scratch(&call, grid);
  vh_call_release(&call, &grid->changed);
  vh_call_release(&call, &grid->log.stamps);
  vh_call_release(&call, &grid->pieces.buffer);
  vh_map_delete(&call, grid->space.map);
  vh_call_release(&call, &grid->space.outlook);
  vh_call_release(&call, &grid->space.keys);
  vh_map_delete(&call, grid->map);
  vh_call_end(&call);
  vh_context_destroy(grid->context);
  free(grid);
}

vh_status vh_grid_read_stats(const vh_grid *grid, vh_grid_stats *stats) {
  *stats = (vh_grid_stats){.capacity = vh_map_capacity(grid->map), .bytes = vh_grid_bytes(grid)};
  vh_call call;
  vh_call_begin(&call, grid->context);
  if (grid->space.map) stats->free_space_regions = vh_map_census(&call, grid->space.map).size;
  stats->blocks = stats->resident_blocks = vh_map_census(&call, grid->map).size;
  vh_call_copy_and_wait(&call, &stats->halvings, vh_halvings_of(grid), sizeof stats->halvings);
  return vh_call_end(&call);
}
