/* Creating a map, and reading what it is. */
#include "map.h"

#include <stdlib.h>
#include <voxhash/map_device.cuh>

vh_status vh_map_complete_options(vh_map_options *options) {
  if (!options->dims) options->dims = 3;
  if (!options->capacity) options->capacity = VH_DEFAULT_CAPACITY;
  VH_REQUIRE(options->dims >= 1 && options->dims <= VH_MAP_MAX_DIMS, "`dims` is %d; give 1 to %d",
             options->dims, VH_MAP_MAX_DIMS);
  VH_REQUIRE((unsigned)options->key_type <= VH_KEY_INT64,
             "`key_type` is %d, which is no vh_key_type", options->key_type);
  VH_REQUIRE(options->capacity <= VH_MAP_MAX_COUNT, "`capacity` is %zu; the most is %d",
             options->capacity, VH_MAP_MAX_COUNT);
  VH_REQUIRE(options->max_batch <= VH_MAP_MAX_COUNT, "`max_batch` is %zu; the most is %d",
             options->max_batch, VH_MAP_MAX_COUNT);
  VH_REQUIRE(options->max_channels >= 0 && options->max_channels <= VH_MAP_MAX_CHANNELS,
             "`max_channels` is %d; give 0 to %d", options->max_channels, VH_MAP_MAX_CHANNELS);
  for (int b = 0; b < VH_MAP_MAX_BUFFERS; b++) {
    size_t bytes = options->value_bytes[b];
    VH_REQUIRE(bytes <= VH_MAP_MAX_VALUE_BYTES, "`value_bytes[%d]` is %zu; the most is %d", b,
               bytes, VH_MAP_MAX_VALUE_BYTES);
    VH_REQUIRE(!bytes || !b || options->value_bytes[b - 1],
               "`value_bytes[%d]` follows a 0, which ends the list; leave no gap", b);
  }
  if (options->fixed_capacity && !options->max_batch) options->max_batch = options->capacity;
  return VH_OK;
}

vh_map *vh_map_new(vh_call *call, const vh_map_options *options) {
  vh_map *map = calloc(1, sizeof *map);
  if (!map) {
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for a map");
    return NULL;
  }
  map->context = vh_context_hold(call->context);
  map->options = *options;
  for (map->column_count = 1; map->column_count <= VH_MAP_MAX_BUFFERS; map->column_count++)
    if (!options->value_bytes[map->column_count - 1]) break;
  vh_storage_create(call, options, &map->storage);
  vh_scratch_create(call, options, &map->storage.store.table, &map->scratch);
  if (vh_call_ok(call)) return map;
  vh_map_delete(call, map);
  return NULL;
}

/* The call's own caller holds the context, so this is never the last hold. */
void vh_map_delete(vh_call *call, vh_map *map) {
  if (!map) return;
  vh_storage_destroy(call, &map->storage);
  vh_scratch_destroy(call, &map->scratch);
  vh_context_destroy(map->context);
  free(map);
}

vh_status vh_map_create(vh_context *context, const vh_map_options *options, vh_map **map) {
  VH_NOT_NULL(map);
  *map = NULL;
  VH_NOT_NULL(context);
  vh_map_options given;
  VH_TRY(VH_READ_STRUCT(vh_map_options, &given, options));
  VH_TRY(vh_map_complete_options(&given));
  vh_call call;
  vh_call_begin(&call, context);
  *map = vh_map_new(&call, &given);
  return vh_call_end(&call);
}

void vh_map_destroy(vh_map *map) {
  if (!map) return;
  vh_context *context = vh_context_hold(map->context);
  vh_call call;
  vh_call_begin(&call, context);
  vh_map_delete(&call, map);
  vh_call_end(&call);
  vh_context_destroy(context);
}

bool vh_map_begin_batch(vh_call *call, const vh_map *map) {
  vh_call_begin(call, map->context);
  call->budget = map->budget;
  if (!map->options.fixed_capacity)
    vh_call_refuse_capture(call, "a map or grid that can grow; create it with `fixed_capacity`");
  return vh_call_ok(call);
}

vh_census vh_map_census(vh_call *call, const vh_map *map) {
  _Static_assert(offsetof(vh_map_state, end) == offsetof(vh_census, end), "the state's head");
  vh_census census = {0};
  if (!vh_call_copy_and_wait(call, &census, map->storage.store.state, sizeof census))
    return (vh_census){0};
  return census;
}

vh_status vh_map_get_options(const vh_map *map, vh_map_options *options) {
  VH_NOT_NULL(map);
  return VH_WRITE_STRUCT(vh_map_options, options, &map->options);
}

vh_status vh_map_size(const vh_map *map, size_t *size) {
  VH_NOT_NULL(map);
  VH_NOT_NULL(size);
  vh_call call;
  vh_call_begin(&call, map->context);
  *size = vh_map_census(&call, map).size;
  return vh_call_end(&call);
}

vh_status vh_map_rows(const vh_map *map, size_t *rows) {
  VH_NOT_NULL(map);
  VH_NOT_NULL(rows);
  vh_call call;
  vh_call_begin(&call, map->context);
  const vh_census census = vh_map_census(&call, map);
  *rows = census.size == census.end ? census.size : vh_map_extent(&call, map);
  return vh_call_end(&call);
}

size_t vh_map_capacity(const vh_map *map) { return map ? map->options.capacity : 0; }

const void *vh_map_keys(const vh_map *map) { return map ? map->storage.columns[0].data : NULL; }

void *vh_map_values(const vh_map *map, int buffer) {
  return map && buffer >= 0 && buffer < VH_MAP_MAX_BUFFERS ? map->storage.columns[1 + buffer].data
                                                           : NULL;
}

vh_status vh_map_get_view(const vh_map *map, vh_map_view *view) {
  VH_NOT_NULL(map);
  VH_NOT_NULL(view);
  const vh_store *store = &map->storage.store;
  *view = (vh_map_view){store->table, store->occupied, store->capacity, {0}, {0}};
  for (int b = 0; b < VH_MAP_MAX_BUFFERS; b++) {
    view->value_bytes[b] = (uint32_t)map->options.value_bytes[b];
    view->values[b] = vh_map_values(map, b);
  }
  return VH_OK;
}
