/* Calls on the whole map, and the comparison of all that it holds with its model. */
#include "twin.h"

twin twin_create(vh_context *context, vh_map_options options, placement where) {
  twin t = {.context = context, .options = options, .where = where, .random = {options.capacity}};
  OK(vh_map_create(context, &options, &t.map));
  t.model = model_create(&options);
  return t;
}

void twin_destroy(twin *t) {
  vh_map_destroy(t->map);
  model_destroy(&t->model);
}

vh_map_options fixed(vh_map_options options, size_t max_batch) {
  options.fixed_capacity = true;
  options.max_batch = max_batch;
  return options;
}

stage twin_stage(twin *t) {
  return (stage){.context = t->context, .where = t->where, .random = {random_bits(&t->random)}};
}

void twin_note_growth(twin *t) {
  size_t size = t->model.size, capacity = vh_map_capacity(t->map);
  if (size <= t->options.capacity) {
    CHECK_EQUAL(capacity, t->options.capacity);
    return;
  }
  CHECK(capacity >= size && capacity <= 4 * size + 1024, "%zu keys took a capacity of %zu", size,
        capacity);
  t->options.capacity = capacity;
}

/* The list is now shorter than the size and now longer, which must leave its end alone. */
static void verify_active(twin *t, const int32_t *active) {
  size_t size = t->model.size;
  size_t length = random_below(&t->random, 4) ? size + 3 : random_below(&t->random, size + 1);
  stage s = twin_stage(t);
  int32_t *list = stage_out(&s, length * 4, 4), *count = stage_out(&s, 4, 4);
  OK(vh_map_active_indices(t->map, list, length, count));
  CHECK_EQUAL(*(const int32_t *)stage_read(&s, count), size);
  const int32_t *got = stage_read(&s, list);
  CHECK_ROWS("active indices", got, active, VH_MIN(size, length), 4);
  for (size_t i = size; i < length; i++) CHECK_EQUAL(got[i], POISON * 0x01010101);
  stage_free(&s);
}

static void verify_buffer(twin *t, const char *what, const void *buffer, const uint8_t *modelled,
                          size_t row_bytes, const int32_t *active) {
  void *got = read_rows(t->context, buffer, row_bytes, active, t->model.size);
  void *want = model_rows(&t->model, modelled, row_bytes);
  CHECK_ROWS(what, got, want, t->model.size, row_bytes);
  free(got), free(want);
}

static void verify_table(twin *t, const int32_t *active) {
  const map_model *m = &t->model;
  size_t key_bytes = vh_key_bytes(m->shape);
  size_t most = t->options.max_batch ? t->options.max_batch : m->size;
  char *keys = model_rows(m, m->keys, key_bytes);
  int32_t *found = allocate(m->size, sizeof *found);
  for (size_t i = 0; i < m->size; i += most)
    OK(vh_map_find(t->map, keys + i * key_bytes, VH_MIN(most, m->size - i), found + i));
  CHECK_ROWS("indices found for all keys held", found, active, m->size, sizeof *found);
  free(keys), free(found);
}

void twin_verify(twin *t) {
  const map_model *m = &t->model;
  size_t size = SIZE_MAX;
  OK(vh_map_size(t->map, &size));
  CHECK_EQUAL(size, m->size);
  CHECK_EQUAL(vh_map_capacity(t->map), t->options.capacity);
  int32_t *active = model_active(m);
  verify_active(t, active);
  verify_buffer(t, "keys in use", vh_map_keys(t->map), m->keys, vh_key_bytes(m->shape), active);
  for (int b = 0; b < m->buffers; b++) {
    char what[64];
    (void)snprintf(what, sizeof what, "values in use of buffer %d (%zu bytes)", b,
                   m->value_bytes[b]);
    verify_buffer(t, what, vh_map_values(t->map, b), m->values[b], m->value_bytes[b], active);
  }
  CHECK_TRUE(!vh_map_values(t->map, m->buffers) && !vh_map_values(t->map, -1));
  verify_table(t, active);
  free(active);
}

static void verify_bounds(const twin *t) {
  const map_model *m = &t->model;
  size_t dims = (size_t)m->shape.dims;
  int64_t *min = allocate(dims, sizeof *min), *max = allocate(dims, sizeof *max);
  OK(vh_map_bounds(t->map, min, max));
  for (size_t a = 0; a < dims; a++) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (size_t i = 0; i < m->room; i++) {
      if (!m->used[i]) continue;
      int64_t coordinate = get_coordinate(m->shape, m->keys, i * dims + a);
      low = VH_MIN(low, coordinate), high = VH_MAX(high, coordinate);
    }
    CHECK_EQUAL(min[a], low);
    CHECK_EQUAL(max[a], high);
  }
  free(min), free(max);
}

static void verify_stats(const twin *t) {
  const map_model *m = &t->model;
  vh_map_stats stats = {.struct_size = sizeof stats};
  OK(vh_map_get_stats(t->map, &stats));
  CHECK_EQUAL(stats.size, m->size);
  CHECK_EQUAL(stats.capacity, t->options.capacity);
  size_t value_bytes = 0;
  for (int b = 0; b < m->buffers; b++) value_bytes += stats.capacity * m->value_bytes[b];
  CHECK_TRUE(stats.value_bytes >= value_bytes && (m->buffers || !stats.value_bytes));
  CHECK_TRUE(stats.bytes > stats.capacity * (vh_key_bytes(m->shape) + 8));
  CHECK_TRUE(stats.bytes + stats.value_bytes + stats.scratch_bytes <=
             info_of(t->context).bytes_in_use);
  vh_map_view view;
  OK(vh_map_get_view(t->map, &view));
  double load = (double)(stats.size + stats.tombstones) / (16.0 * view.table.lines);
  CHECK(fabs(stats.load - load) < 1e-9 && load < 1, "load is %g, not %g", stats.load, load);
  CHECK(m->size ? stats.mean_probe >= 1 && stats.mean_probe <= (double)stats.max_probe
                : stats.mean_probe == 0 && stats.max_probe == 0,
        "%zu keys have probes of mean %g, at most %zu", m->size, stats.mean_probe, stats.max_probe);
}

static void verify_options(const twin *t) {
  vh_map_options got = {.struct_size = sizeof got};
  OK(vh_map_get_options(t->map, &got));
  CHECK_EQUAL(got.dims, t->options.dims);
  CHECK_EQUAL(got.key_type, t->options.key_type);
  CHECK_EQUAL(got.capacity, t->options.capacity);
  CHECK_EQUAL(got.fixed_capacity, t->options.fixed_capacity);
  CHECK_ROWS("value_bytes", got.value_bytes, t->options.value_bytes, VH_MAP_MAX_BUFFERS,
             sizeof(size_t));
  if (!got.fixed_capacity) return;
  CHECK_EQUAL(got.max_batch, t->options.max_batch);
  CHECK_EQUAL(got.max_channels, t->options.max_channels);
}

void twin_verify_summaries(twin *t) {
  verify_bounds(t);
  verify_stats(t);
  verify_options(t);
}

void twin_clear(twin *t) {
  OK(vh_map_clear(t->map));
  model_clear(&t->model);
}

void twin_reserve(twin *t, size_t capacity) {
  OK(vh_map_reserve(t->map, capacity));
  if (t->options.fixed_capacity && t->options.max_batch == t->options.capacity)
    t->options.max_batch = VH_MAX(t->options.max_batch, capacity);
  t->options.capacity = VH_MAX(t->options.capacity, capacity);
}

void twin_compact(twin *t) {
  size_t capacity = t->options.capacity;
  stage s = twin_stage(t);
  bool dropped = t->drop_arrays && random_below(&t->random, 4) == 0;
  int32_t *got = dropped ? NULL : stage_out(&s, capacity * 4, 4), *want = allocate(capacity, 4);
  OK(vh_map_compact(t->map, got));
  model_compact(&t->model, want, capacity);
  if (got) CHECK_ROWS("new_from_old", stage_read(&s, got), want, capacity, 4);
  stage_free(&s);
  free(want);
}

void twin_shrink(twin *t) {
  OK(vh_map_shrink(t->map));
  t->options.capacity = VH_MAX(model_extent(&t->model), (size_t)1);
}

void twin_clone(twin *t, vh_context *context) {
  vh_map *clone = NULL;
  OK(vh_map_clone(t->map, context, &clone));
  vh_map_destroy(t->map);
  t->map = clone;
  t->context = context;
}

void twin_save_and_load(twin *t) {
  path file = temporary_path("twin.vhm");
  OK(vh_map_save(t->map, file.text));
  vh_map_destroy(t->map);
  OK(vh_map_load(t->context, file.text, &t->options, &t->map));
  CHECK_EQUAL(remove(file.text), 0);
}
