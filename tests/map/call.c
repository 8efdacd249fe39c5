/* One batch call, made on a map and on its model. */
#include "twin.h"

const char *const operation_names[] = {"activate",       "insert", "assign",       "find",
                                       "find_neighbors", "erase",  "erase_indices"};

static bool adds_keys(vh_map_operation operation) { return operation <= VH_MAP_ASSIGN; }

static size_t index_count(const call *c) {
  return c->host.count * (c->operation == VH_MAP_FIND_NEIGHBORS ? c->host.offset_count : 1);
}

static bool dropped(twin *t) { return t->drop_arrays && random_below(&t->random, 5) == 0; }

static void place_inputs(call *c) {
  vh_shape shape = c->operation == VH_MAP_ERASE_INDICES ? (vh_shape){1, 4} : c->owner->model.shape;
  const vh_batch *host = &c->host;
  vh_batch *placed = &c->placed;
  stage *s = &c->arrays;
  size_t dims = (size_t)shape.dims;
  placed->keys = stage_in(s, host->keys, host->count * vh_key_bytes(shape), (size_t)shape.width);
  placed->points = stage_in(s, host->points, host->count * dims * 4, 4);
  placed->mask = stage_in(s, host->mask, host->count, 1);
  placed->live_count = stage_in(s, host->live_count, 4, 4);
  placed->offsets = stage_in(s, host->offsets, host->offset_count * dims * 4, 4);
}

static void place_values(call *c) {
  twin *t = c->owner;
  c->host.values = (const void *const *)c->host_values;
  c->placed.values = c->placed_values;
  for (int b = 0; b < t->model.buffers; b++) {
    if (dropped(t)) continue;
    size_t bytes = c->host.count * t->model.value_bytes[b];
    c->host_values[b] = allocate(bytes, 1);
    random_fill(&t->random, c->host_values[b], bytes);
    /* An element may be an array of bytes, which has no alignment. */
    c->placed_values[b] = stage_in(&c->arrays, c->host_values[b], bytes, 1);
  }
}

call *call_prepare(twin *t, vh_map_operation operation, vh_batch batch) {
  call *c = allocate(1, sizeof *c);
  batch.struct_size = sizeof batch;
  *c = (call){.owner = t, .operation = operation, .host = batch, .placed = batch};
  c->arrays = twin_stage(t);
  place_inputs(c);
  if (operation == VH_MAP_INSERT || operation == VH_MAP_ASSIGN) place_values(c);
  c->host.indices = allocate(index_count(c), sizeof(int32_t));
  c->host.is_new = allocate(batch.count, sizeof(bool));
  bool only_finds = operation == VH_MAP_FIND || operation == VH_MAP_FIND_NEIGHBORS;
  if (only_finds || (operation != VH_MAP_ERASE_INDICES && !dropped(t)))
    c->placed.indices = stage_out(&c->arrays, index_count(c) * 4, 4);
  if (adds_keys(operation) && !dropped(t)) c->placed.is_new = stage_out(&c->arrays, batch.count, 1);
  return c;
}

void call_refresh(call *c) {
  twin *t = c->owner;
  for (int b = 0; b < t->model.buffers; b++)
    if (c->host_values[b])
      random_fill(&t->random, c->host_values[b], c->host.count * t->model.value_bytes[b]);
  stage_refresh(&c->arrays);
}

/* Goes through the function named for the operation, where that can say all of the batch. */
vh_status call_run(const call *c) {
  vh_map *map = c->owner->map;
  const vh_batch *b = &c->placed;
  if (b->mask || b->live_count || (b->points && c->operation != VH_MAP_ACTIVATE))
    return vh_map_apply(map, c->operation, b);
  if (b->points)
    return vh_map_voxelize(map, b->points, b->count, b->voxel_size_m, b->indices, b->is_new);
  switch (c->operation) {
  case VH_MAP_ACTIVATE: return vh_map_activate(map, b->keys, b->count, b->indices, b->is_new);
  case VH_MAP_INSERT:
    return vh_map_insert(map, b->keys, b->count, b->values, b->indices, b->is_new);
  case VH_MAP_ASSIGN:
    return vh_map_assign(map, b->keys, b->count, b->values, b->indices, b->is_new);
  case VH_MAP_FIND: return vh_map_find(map, b->keys, b->count, b->indices);
  case VH_MAP_FIND_NEIGHBORS:
    return vh_map_find_neighbors(map, b->keys, b->count, b->offsets, b->offset_count, b->indices);
  case VH_MAP_ERASE: return vh_map_erase(map, b->keys, b->count, b->indices);
  default: return vh_map_erase_indices(map, b->keys, b->count);
  }
}

static void compare_output(call *c, const char *call_text, const char *name, const void *placed,
                           const void *want, size_t count, size_t bytes_each) {
  char what[320];
  (void)snprintf(what, sizeof what, "%s of %s", name, call_text);
  if (placed) CHECK_ROWS(what, stage_read(&c->arrays, placed), want, count, bytes_each);
}

bool call_check(call *c) {
  twin *t = c->owner;
  const vh_batch *b = &c->host;
  size_t size = t->model.size, capacity = t->options.capacity;
  bool fits =
      model_apply(&t->model, c->operation, b, t->options.fixed_capacity ? capacity : SIZE_MAX);
  char text[256];
  (void)snprintf(text, sizeof text,
                 "%s (%zu %s%s, live count %lld, %zu offsets, %s arrays; size %zu to %zu of %zu%s)",
                 operation_names[c->operation], b->count, b->points ? "points" : "keys",
                 b->mask ? ", masked" : "", b->live_count ? *b->live_count : (long long)b->count,
                 b->offset_count, placement_names[c->arrays.where], size, t->model.size, capacity,
                 fits ? "" : ", refused");
  compare_output(c, text, "indices", c->placed.indices, b->indices, index_count(c), 4);
  compare_output(c, text, "is_new", c->placed.is_new, b->is_new, b->count, 1);
  twin_note_growth(t);
  return fits;
}

void call_free(call *c) {
  stage_free(&c->arrays);
  for (int b = 0; b < VH_MAP_MAX_BUFFERS; b++) free(c->host_values[b]);
  free(c->host.indices), free(c->host.is_new), free(c);
}

bool twin_apply(twin *t, vh_map_operation operation, vh_batch batch) {
  call *c = call_prepare(t, operation, batch);
  OK(call_run(c));
  bool fits = call_check(c);
  CHECK_STATUS(vh_context_wait(t->context), fits ? VH_OK : VH_ERROR_FULL);
  call_free(c);
  return fits;
}

bool twin_keys(twin *t, vh_map_operation operation, const void *keys, size_t count) {
  return twin_apply(t, operation, (vh_batch){.keys = keys, .count = count});
}

bool twin_range(twin *t, vh_map_operation operation, key_family family, uint64_t first,
                size_t count) {
  void *keys = key_range(t->model.shape, family, first, count);
  bool fits = twin_keys(t, operation, keys, count);
  free(keys);
  return fits;
}
