/* The public batch calls: checking their arguments and bringing their arrays to the device. */
#include <float.h>

#include "map.h"

static bool adds_keys(vh_map_operation operation) { return operation <= VH_MAP_ASSIGN; }

static vh_status check_offsets(const vh_map *map, const vh_batch *batch) {
  size_t count = batch->offset_count;
  VH_REQUIRE(count >= 1 && count <= VH_MAP_MAX_OFFSETS, "`offset_count` is %zu; give 1 to %d",
             count, VH_MAP_MAX_OFFSETS);
  if (batch->offsets) return VH_OK;
  VH_REQUIRE(count == 6 || count == 26 || count == 27,
             "without `offsets`, `offset_count` must be 6, 26 or 27, not %zu", count);
  VH_REQUIRE(map->options.dims == 3 || map->options.dims == 4,
             "the standard neighbours need keys of 3 or 4 coordinates, not %d; give `offsets`",
             map->options.dims);
  return VH_OK;
}

static vh_status check_fields(const vh_map *map, vh_map_operation operation,
                              const vh_batch *batch) {
  const bool takes_values = operation == VH_MAP_INSERT || operation == VH_MAP_ASSIGN;
  const bool by_index = operation == VH_MAP_ERASE_INDICES;
  VH_REQUIRE((unsigned)operation <= VH_MAP_ERASE_INDICES, "%d is no vh_map_operation", operation);
  VH_REQUIRE(batch->count <= VH_MAP_MAX_COUNT, "a batch of %zu is too long; the most is %d",
             batch->count, VH_MAP_MAX_COUNT);
  VH_REQUIRE(!map->options.fixed_capacity || batch->count <= map->options.max_batch,
             "a batch of %zu is longer than this fixed-capacity map's `max_batch`, %zu",
             batch->count, map->options.max_batch);
  VH_REQUIRE(!batch->keys || !batch->points, "give `keys` or `points`, not both");
  VH_REQUIRE(!batch->keys || batch->voxel_size_m == 0, "`voxel_size_m` goes with `points` only");
  VH_REQUIRE(!batch->points || (batch->voxel_size_m > 0 && batch->voxel_size_m <= FLT_MAX),
             "`voxel_size_m` is %g; give a positive, finite length", batch->voxel_size_m);
  VH_REQUIRE(takes_values || !batch->values, "only insert and assign take `values`");
  VH_REQUIRE(adds_keys(operation) || !batch->is_new, "only calls that add keys write `is_new`");
  VH_REQUIRE(!by_index || (!batch->points && !batch->indices),
             "erasing by index takes the indices in `keys`, and no `points` or `indices`");
  if (operation == VH_MAP_FIND_NEIGHBORS)
    VH_TRY(check_offsets(map, batch));
  else
    VH_REQUIRE(!batch->offsets && !batch->offset_count, "only finding neighbours takes offsets");
  if (!batch->count) return VH_OK;
  VH_REQUIRE(batch->keys || batch->points, "the batch's %s are NULL",
             by_index                   ? "indices"
             : batch->voxel_size_m != 0 ? "points"
                                        : "keys");
  VH_REQUIRE(!takes_values || batch->values || map->column_count == 1,
             "`values` is NULL; give a list with an array for each value buffer");
  VH_REQUIRE(batch->indices || (operation != VH_MAP_FIND && operation != VH_MAP_FIND_NEIGHBORS),
             "`indices` is NULL, so the results have nowhere to go");
  return VH_OK;
}

/* Returns the batch's source, and points its other arrays at the device. */
static vh_source bring_to_device(vh_call *call, const vh_map *map, vh_shape shape, vh_batch *batch,
                                 const void *values[VH_MAP_MAX_BUFFERS]) {
  const size_t count = batch->count, dims = (size_t)shape.dims;
  vh_source source = {.count = (uint32_t)count,
                      .form = {shape, batch->points ? VH_FROM_POINTS : VH_FROM_KEYS},
                      .voxel_size = batch->voxel_size_m};
  source.data = batch->points ? vh_call_input(call, batch->points, count * dims * 4, 4, "points")
                              : vh_call_input(call, batch->keys, count * vh_key_bytes(shape),
                                              (size_t)shape.width, "keys");
  source.mask = vh_call_input(call, batch->mask, count, 1, "mask");
  source.live_count = vh_call_input(call, batch->live_count, 4, 4, "live_count");
  for (int c = 1; batch->values && c < map->column_count; c++)
    values[c - 1] = vh_call_input(call, batch->values[c - 1],
                                  count * vh_column_bytes(&map->options, c), 1, "values");
  if (batch->values) batch->values = values;
  batch->offsets =
      vh_call_input(call, batch->offsets, batch->offset_count * dims * 4, 4, "offsets");
  batch->indices = vh_call_output(call, batch->indices, count * VH_MAX(batch->offset_count, 1) * 4,
                                  4, "indices");
  batch->is_new = vh_call_output(call, batch->is_new, count, 1, "is_new");
  return source;
}

static void find(vh_call *call, vh_map *map, const vh_source *source, int32_t *indices) {
  vh_lookup job = {map->storage.store.table,
                   *source,
                   indices,
                   NULL,
                   0,
                   vh_scratch_for_sorting(call, map, source->count)};
  VH_STEP(call, find, &job);
}

/* Every key is found before any is erased, so that repeats all report the index. */
static void erase_keys(vh_call *call, vh_map *map, const vh_source *source, int32_t *indices) {
  if (!indices) {
    vh_activation scratch;
    vh_scratch_for_batch(call, map, source->count, &scratch);
    indices = (int32_t *)scratch.indices;
  }
  find(call, map, source, indices);
  vh_map_remove(call, map, &(vh_source){.data = indices, .count = source->count});
}

vh_status vh_map_apply(vh_map *map, vh_map_operation operation, const vh_batch *batch) {
  VH_REQUIRE(map, "`map` is NULL");
  VH_NOT_NULL(batch);
  vh_batch given;
  VH_TRY(VH_READ_STRUCT(vh_batch, &given, batch));
  VH_TRY(check_fields(map, operation, &given));
  if (!given.count) return VH_OK;

  const vh_table *table = &map->storage.store.table;
  const vh_shape shape = operation == VH_MAP_ERASE_INDICES ? (vh_shape){1, 4} : table->shape;
  const void *values[VH_MAP_MAX_BUFFERS];
  vh_call call;
  vh_map_begin_batch(&call, map);
  const vh_source source = bring_to_device(&call, map, shape, &given, values);
  if (adds_keys(operation)) {
    vh_map_add(&call, map, operation, &source, &given);
  } else if (operation == VH_MAP_FIND) {
    find(&call, map, &source, given.indices);
  } else if (operation == VH_MAP_FIND_NEIGHBORS) {
    vh_lookup job = {*table, source, given.indices, given.offsets, (uint32_t)given.offset_count,
                     NULL};
    VH_STEP(&call, find_neighbors, &job);
  } else if (operation == VH_MAP_ERASE) {
    erase_keys(&call, map, &source, given.indices);
  } else {
    vh_map_remove(&call, map, &source);
  }
  return vh_call_end(&call);
}

#define APPLY(operation, ...)                                                                      \
  vh_map_apply(map, operation, &(vh_batch){sizeof(vh_batch), .count = count, __VA_ARGS__})

/* A lookup changes nothing but the map's scratch. */
#define LOOK_UP(operation, ...)                                                                    \
  vh_map_apply((vh_map *)map, operation, &(vh_batch){sizeof(vh_batch), .count = count, __VA_ARGS__})

vh_status vh_map_activate(vh_map *map, const void *keys, size_t count, int32_t *indices,
                          bool *is_new) {
  return APPLY(VH_MAP_ACTIVATE, .keys = keys, .indices = indices, .is_new = is_new);
}

vh_status vh_map_insert(vh_map *map, const void *keys, size_t count, const void *const *values,
                        int32_t *indices, bool *is_new) {
  return APPLY(VH_MAP_INSERT, .keys = keys, .values = values, .indices = indices, .is_new = is_new);
}

vh_status vh_map_assign(vh_map *map, const void *keys, size_t count, const void *const *values,
                        int32_t *indices, bool *is_new) {
  return APPLY(VH_MAP_ASSIGN, .keys = keys, .values = values, .indices = indices, .is_new = is_new);
}

vh_status vh_map_voxelize(vh_map *map, const float *points, size_t count, float voxel_size_m,
                          int32_t *indices, bool *is_new) {
  return APPLY(VH_MAP_ACTIVATE, .points = points, .voxel_size_m = voxel_size_m, .indices = indices,
               .is_new = is_new);
}

vh_status vh_map_find(const vh_map *map, const void *keys, size_t count, int32_t *indices) {
  return LOOK_UP(VH_MAP_FIND, .keys = keys, .indices = indices);
}

vh_status vh_map_find_neighbors(const vh_map *map, const void *keys, size_t count,
                                const int32_t *offsets, size_t offset_count, int32_t *indices) {
  return LOOK_UP(VH_MAP_FIND_NEIGHBORS, .keys = keys, .offsets = offsets,
                 .offset_count = offset_count, .indices = indices);
}

vh_status vh_map_erase(vh_map *map, const void *keys, size_t count, int32_t *indices) {
  return APPLY(VH_MAP_ERASE, .keys = keys, .indices = indices);
}

vh_status vh_map_erase_indices(vh_map *map, const int32_t *indices, size_t count) {
  return APPLY(VH_MAP_ERASE_INDICES, .keys = indices);
}
