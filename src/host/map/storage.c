/* A map's storage: taking it, emptying it, and moving the contents to other storage. */
#include "map.h"

static void lay_out_books(vh_layout *layout, vh_storage *storage) {
  storage->parts = vh_layout_take(layout, 2 * (size_t)VH_MAX_PARTS, sizeof(uint32_t));
  storage->store.state = vh_layout_take(layout, 1, sizeof(vh_map_state));
  storage->store.occupied =
      vh_layout_take(layout, vh_word_count(storage->store.capacity), sizeof(uint32_t));
}

/* The buffers have their sizes, and no memory. */
static vh_storage plan_storage(const vh_map_options *options) {
  vh_storage storage = {.store.capacity = (uint32_t)options->capacity};
  storage.store.table.shape = vh_shape_of(options);
  vh_table_lay_out(&storage.store.table, storage.store.capacity);
  vh_table_center(&storage.store.table, options->center);
  for (int c = 0; c <= VH_MAP_MAX_BUFFERS; c++)
    storage.columns[c].bytes = options->capacity * vh_column_bytes(options, c);
  storage.slots.bytes = 128 * (size_t)storage.store.table.lines;
  vh_layout sizing = {0};
  lay_out_books(&sizing, &storage);
  storage.books.bytes = sizing.bytes;
  return storage;
}

size_t vh_storage_bytes(const vh_map_options *options) {
  const vh_storage plan = plan_storage(options);
  size_t bytes = plan.slots.bytes + plan.books.bytes;
  for (int c = 0; c <= VH_MAP_MAX_BUFFERS; c++) bytes += plan.columns[c].bytes;
  return bytes;
}

void vh_storage_create(vh_call *call, const vh_map_options *options, vh_storage *storage) {
  *storage = plan_storage(options);
  vh_store *store = &storage->store;
  for (int c = 0; c <= VH_MAP_MAX_BUFFERS; c++)
    storage->columns[c] = vh_call_allocate(call, storage->columns[c].bytes);
  storage->slots = vh_call_allocate(call, storage->slots.bytes);
  storage->books = vh_call_allocate(call, storage->books.bytes);
  lay_out_books(&(vh_layout){storage->books.data, 0}, storage);
  store->table.slots = storage->slots.data;
  store->table.keys = storage->columns[0].data;
  vh_storage_clear(call, storage);
}

void vh_storage_destroy(vh_call *call, vh_storage *storage) {
  vh_call_release(call, &storage->slots);
  vh_call_release(call, &storage->books);
  for (int c = 0; c <= VH_MAP_MAX_BUFFERS; c++) vh_call_release(call, &storage->columns[c]);
}

void vh_storage_clear(vh_call *call, const vh_storage *storage) {
  vh_call_fill(call, storage->slots.data, 0xff, storage->slots.bytes);
  vh_call_fill(call, storage->books.data, 0, storage->books.bytes);
}

static void assume_contents(vh_map *map, uint32_t size, uint32_t end) {
  map->most_size = size;
  map->most_tombstones = 0;
  map->may_have_holes = end > size;
}

void vh_map_rebuild(vh_call *call, vh_map *map, uint32_t size, uint32_t end, uint32_t *repeats) {
  const vh_store *store = &map->storage.store;
  const vh_census census = {size, 0, end};
  vh_call_copy_and_wait(call, store->state, &census, sizeof census);
  vh_call_launch(call, VH_PASS_reenter, store, (vh_launch){.count = end, .tally = repeats});
  assume_contents(map, size, end);
}

/* Fills an empty map from another, on any device. The call must be on a GPU if either is. */
static void copy_contents(vh_call *call, const vh_map *to, const vh_map *from, uint32_t end) {
  vh_call_copy(call, to->storage.store.occupied, from->storage.store.occupied,
               vh_word_count(end) * sizeof(uint32_t));
  for (int c = 0; c < to->column_count; c++)
    vh_call_copy(call, to->storage.columns[c].data, from->storage.columns[c].data,
                 end * vh_column_bytes(&from->options, c));
}

void vh_map_swap_storage(vh_map *map, vh_map *other) {
  const vh_map was = *map;
  *map = *other;
  *other = was;
  map->budget = was.budget, other->budget = NULL;
  for (int c = 1; c < map->column_count;
       c++) /* storage that has no values takes over the other's */
    if (!map->storage.columns[c].data)
      map->storage.columns[c] = was.storage.columns[c], other->storage.columns[c] = (vh_buffer){0};
  if (was.options.fixed_capacity) return;
  other->scratch = map->scratch; /* a growing map's does not depend on its capacity */
  map->scratch = was.scratch;
}

/* A pin is no part of the contents, so a const map takes one. */
vh_status vh_map_pin(const vh_map *map) {
  VH_NOT_NULL(map);
  ((vh_map *)map)->pins++;
  return VH_OK;
}

vh_status vh_map_unpin(const vh_map *map) {
  VH_NOT_NULL(map);
  VH_REQUIRE(map->pins, "the map is not pinned; unpin it once for each vh_map_pin");
  ((vh_map *)map)->pins--;
  return VH_OK;
}

bool vh_map_refuse_pinned(vh_call *call, const vh_map *map, const char *verb) {
  if (map->pins)
    vh_call_fail(call, VH_ERROR_PINNED,
                 "cannot %s storage that a view of its keys or values has pinned, with a capacity "
                 "of %zu; release every view first, or `reserve` enough before taking one",
                 verb, map->options.capacity);
  return vh_call_ok(call);
}

/* Stretching cannot be undone, so it first asks for all that it needs at once. It leaves enough
 * memory to save the contents, in case this growth is the last that fits. */
static void stretch_values(vh_call *call, vh_map *map, size_t capacity) {
  vh_buffer *columns = map->storage.columns;
  size_t wanted = ((size_t)8 << 20) + 64 * capacity;
  for (int c = 1; c < map->column_count; c++)
    wanted +=
        VH_MAX(capacity * vh_column_bytes(&map->options, c), columns[c].bytes) - columns[c].bytes;
  vh_buffer trial = vh_call_allocate(call, wanted);
  vh_call_release(call, &trial);
  for (int c = 1; c < map->column_count; c++)
    vh_call_stretch(call, &columns[c], capacity * vh_column_bytes(&map->options, c));
}

vh_map *vh_map_move(vh_call *call, vh_map *map, size_t capacity) {
  if (!vh_map_refuse_pinned(call, map, capacity < map->options.capacity ? "shrink" : "grow"))
    return NULL;
  vh_census census = vh_map_census(call, map);
  uint32_t end = census.size ? (uint32_t)VH_MIN(census.end, capacity) : 0;
  vh_map_options options = map->options;
  if (options.fixed_capacity && options.max_batch == options.capacity)
    options.max_batch = VH_MAX(options.max_batch, capacity);
  options.capacity = capacity;
  const bool stretches = call->context->memory.allocator->extend;
  if (stretches) memset(options.value_bytes, 0, sizeof options.value_bytes);
  vh_map *other = vh_map_new(call, &options);
  if (!other) return NULL;
  if (stretches) stretch_values(call, map, capacity);
  copy_contents(call, other, map, end);
  if (end) vh_map_center_on_keys(call, other, end);
  if (end) vh_map_rebuild(call, other, census.size, end, NULL);
  if (!vh_call_ok(call)) {
    vh_map_delete(call, other);
    return NULL;
  }
  memcpy(other->options.value_bytes, map->options.value_bytes, sizeof options.value_bytes);
  other->column_count = map->column_count;
  vh_map_swap_storage(map, other);
  return other;
}

void vh_map_resize(vh_call *call, vh_map *map, size_t capacity) {
  vh_map_delete(call, vh_map_move(call, map, capacity));
}

size_t vh_map_next_capacity(vh_call *call, const vh_map *map, size_t needed) {
  size_t capacity = map->options.capacity;
  if (capacity == VH_MAP_MAX_COUNT)
    vh_call_fail(call, VH_ERROR_FULL, "the batch would pass the most keys that a map holds, %d",
                 VH_MAP_MAX_COUNT);
  return VH_MIN(VH_MAX(needed, 2 * capacity), VH_MAP_MAX_COUNT);
}

/* The steps are small because this growth is likely the last: the next would need both this storage
 * and a larger one. */
bool vh_map_step_back(vh_call *call, size_t least, size_t *capacity) {
  if (*capacity <= least || !vh_call_forgive(call, VH_ERROR_OUT_OF_MEMORY)) return false;
  *capacity = VH_MAX(least, *capacity - VH_DIV_UP(*capacity, 16));
  return true;
}

vh_status vh_map_clear(vh_map *map) {
  VH_NOT_NULL(map);
  vh_call call;
  vh_map_begin_batch(&call, map);
  vh_storage_clear(&call, &map->storage);
  if (vh_call_ok(&call)) assume_contents(map, 0, 0);
  return vh_call_end(&call);
}

vh_status vh_map_reserve(vh_map *map, size_t capacity) {
  VH_NOT_NULL(map);
  VH_REQUIRE(capacity <= VH_MAP_MAX_COUNT, "cannot reserve %zu keys; the most is %d", capacity,
             VH_MAP_MAX_COUNT);
  if (capacity <= map->options.capacity) return VH_OK;
  vh_call call;
  vh_call_begin(&call, map->context);
  vh_map_resize(&call, map, capacity);
  return vh_call_end(&call);
}

vh_status vh_map_shrink(vh_map *map) {
  VH_NOT_NULL(map);
  vh_call call;
  vh_call_begin(&call, map->context);
  uint32_t extent = vh_map_extent(&call, map);
  if (vh_call_ok(&call) && !map->options.fixed_capacity) vh_scratch_destroy(&call, &map->scratch);
  if (VH_MAX(extent, 1) < map->options.capacity) vh_map_resize(&call, map, VH_MAX(extent, 1));
  return vh_call_end(&call);
}

vh_rows vh_rows_of(const vh_call *call, void *to, const void *from, size_t bytes) {
  uintptr_t bits = (uintptr_t)to | (uintptr_t)from | bytes;
  vh_rows rows = {to, from, (uint32_t)bytes, bits % 16 == 0 ? 16 : bits % 4 == 0 ? 4 : 1, 0};
  /* On a GPU: up to a warp for an element, and up to a block of threads for a long one. */
  uint32_t lane_bits = call->context->backend->lane_bits;
  uint32_t wanted = vh_highest_bit(rows.bytes / rows.unit);
  rows.group_bits = lane_bits && wanted >= 10 ? 8 : VH_MIN(wanted, lane_bits);
  return rows;
}

/* Compacts in place, by way of one spare column, so that pointers and captured graphs hold. */
vh_status vh_map_compact(vh_map *map, int32_t *new_from_old) {
  VH_NOT_NULL(map);
  const vh_store *store = &map->storage.store;
  vh_call call;
  vh_call_begin(&call, map->context);
  if (!vh_map_refuse_pinned(&call, map, "renumber")) return vh_call_end(&call);
  const uint32_t size = vh_map_census(&call, map).size;
  size_t widest = 0, mapping_bytes = store->capacity * sizeof(int32_t);
  for (int c = 0; c < map->column_count; c++)
    widest = VH_MAX(widest, vh_column_bytes(&map->options, c));
  void *spare = vh_call_temporary(&call, size * widest);
  uint32_t *old_from_new = vh_call_temporary(&call, size * sizeof(uint32_t));
  uint32_t *mapping = vh_call_output(&call, new_from_old, mapping_bytes, 4, "new_from_old");
  if (mapping) vh_call_fill(&call, mapping, 0xff, mapping_bytes);

  vh_listing active = {
      {store->occupied, store->capacity, 0}, old_from_new, size, NULL, map->storage.parts};
  VH_STEP(&call, list, &active);
  for (int c = 0; c < map->column_count; c++) {
    void *column = map->storage.columns[c].data;
    size_t bytes = vh_column_bytes(&map->options, c);
    vh_gather job = {vh_rows_of(&call, spare, column, bytes), old_from_new, c ? NULL : mapping};
    vh_call_run(&call, VH_PASS_gather, &job, (size_t)size << job.rows.group_bits);
    vh_call_copy(&call, column, spare, size * bytes);
  }
  vh_storage_clear(&call, &map->storage);
  vh_call_fill(&call, store->occupied, 0xff, size / 8);
  vh_call_fill(&call, (char *)store->occupied + size / 8, (int)vh_below(size % 8), size % 8 != 0);
  if (vh_call_ok(&call)) vh_map_rebuild(&call, map, size, size, NULL);
  return vh_call_end(&call);
}

vh_status vh_map_copy(const vh_map *map, vh_context *context, bool tight, vh_map **clone) {
  vh_call call;
  vh_call_begin(&call, map->context);
  const vh_census census = vh_map_census(&call, map);
  const uint32_t end = census.size ? census.end : 0;
  VH_TRY(vh_call_end(&call));

  vh_map_options options = map->options;
  if (tight) options.capacity = VH_MAX(end, 1), options.fixed_capacity = false;
  vh_call_begin(&call, context);
  vh_map *made = vh_map_new(&call, &options);
  if (made && context->device == VH_DEVICE_CPU) {
    vh_call download;
    vh_call_begin(&download, map->context);
    copy_contents(&download, made, map, end);
    vh_call_wait(&download);
    call.status = vh_call_end(&download);
  } else if (made) {
    copy_contents(&call, made, map, end);
  }
  if (made) vh_map_center_on_keys(&call, made, end);
  if (made) vh_map_rebuild(&call, made, census.size, end, NULL);
  if (vh_call_ok(&call))
    *clone = made;
  else
    vh_map_delete(&call, made);
  return vh_call_end(&call);
}

vh_status vh_map_clone(const vh_map *map, vh_context *context, vh_map **clone) {
  VH_NOT_NULL(clone);
  *clone = NULL;
  VH_NOT_NULL(map);
  VH_NOT_NULL(context);
  return vh_map_copy(map, context, false, clone);
}
