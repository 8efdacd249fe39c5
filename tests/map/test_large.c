/* A GPU chooses its kernels by the sizes of the batch and the table, so these cases pass each
 * threshold. The CPU has no such thresholds, and runs them at a fraction of the size. */
#include "twin.h"

enum { CAPACITY = 4700003, BATCH = 2200001 };

static size_t scaled(const vh_context *context, size_t count) {
  return full_size(context) ? count : count / 16;
}

static twin open_twin(vh_context *context, vh_map_options options) {
  twin t = twin_create(context, options, ON_DEVICE);
  scenario("int%dx%d, %s, capacity %zu", 8 * t.model.shape.width, options.dims,
           options.fixed_capacity ? "fixed" : "growing", options.capacity);
  return t;
}

/* Takes over `keys`. */
static bool run_keys(twin *t, vh_map_operation operation, void *keys, size_t count) {
  bool fits = twin_keys(t, operation, keys, count);
  free(keys);
  return fits;
}

static bool run_draw(twin *t, vh_map_operation operation, key_family family, size_t pool,
                     size_t mean_run, size_t count) {
  return run_keys(t, operation, key_draw(&t->random, t->model.shape, family, pool, mean_run, count),
                  count);
}

static void run_batch_lengths(vh_context *context, vh_map_options options) {
  static const size_t lengths[] = {1000, 100003, 300007};
  for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
    size_t count = i < 2 ? lengths[0] : scaled(context, lengths[i / 2]);
    bool is_fixed = i % 2;
    options.capacity = is_fixed ? count + count / 2 : 16;
    twin t = open_twin(context, is_fixed ? fixed(options, count) : options);
    t.where = is_fixed ? ON_DEVICE : SHIFTED;
    step("%zu new keys", count);
    twin_range(&t, VH_MAP_INSERT, KEYS_NEAR, 0, count);
    step("%zu keys of all kinds", count);
    CHECK_TRUE(run_draw(&t, VH_MAP_ASSIGN, KEYS_ANY, count / 2, 2, count));
    twin_verify(&t);
    step("%zu wide keys, too many for the fixed map", count);
    CHECK_EQUAL(twin_range(&t, VH_MAP_ASSIGN, KEYS_WIDE, count, count), !is_fixed);
    twin_verify(&t);
    step("erasing and refilling with %zu keys", count);
    run_draw(&t, VH_MAP_ERASE, KEYS_NEAR, 2 * count, 1, count);
    run_draw(&t, VH_MAP_FIND, KEYS_ANY, count, 1, count);
    CHECK_TRUE(run_draw(&t, VH_MAP_ACTIVATE, KEYS_NEAR, count, 3, count));
    twin_verify(&t);
    twin_destroy(&t);
  }
}

/* As a depth camera gives them. */
static void run_long_runs(vh_context *context, vh_map_options options) {
  size_t count = scaled(context, 20000003);
  options.capacity = 1000;
  twin t = open_twin(context, options);
  void *keys = key_draw(&t.random, t.model.shape, KEYS_ANY, count / 100, 60, count);
  step("%zu keys in long runs", count);
  twin_keys(&t, VH_MAP_ACTIVATE, keys, count);
  twin_verify(&t);
  step("finding them after erasing some");
  twin_keys(&t, VH_MAP_ERASE, keys, count / 10);
  run_keys(&t, VH_MAP_FIND, keys, count);
  step("all keys equal");
  twin_clear(&t);
  run_draw(&t, VH_MAP_ASSIGN, KEYS_WIDE, 1, 1000, count / 8);
  twin_verify(&t);
  twin_destroy(&t);
}

static void run_lengths(vh_context *context, vh_map_options options) {
  run_batch_lengths(context, options);
  run_long_runs(context, options);
}

/* New keys, of which one in twenty repeats another anywhere in the batch. */
static void *with_repeats(twin *t, key_family family, uint64_t first, size_t count) {
  vh_shape shape = t->model.shape;
  char *keys = key_range(shape, family, first, count);
  for (size_t n = 0; n < count / 20; n++) {
    size_t position = random_below(&t->random, count);
    make_key(shape, family, first + random_below(&t->random, count),
             keys + position * vh_key_bytes(shape));
  }
  return keys;
}

static void start_empty(twin *t, const char *name) {
  step("%s", name);
  twin_clear(t);
}

static void run_into_empty_table(vh_context *context, vh_map_options options) {
  size_t count = scaled(context, BATCH);
  options.capacity = scaled(context, CAPACITY);
  twin t = open_twin(context, options);
  step("all new");
  twin_range(&t, VH_MAP_ACTIVATE, KEYS_NEAR, 0, count);
  twin_verify(&t);
  step("finding hits and misses");
  run_draw(&t, VH_MAP_FIND, KEYS_NEAR, 2 * count, 1, count);

  start_empty(&t, "5% repeats");
  t.where = SHIFTED;
  run_keys(&t, VH_MAP_INSERT, with_repeats(&t, KEYS_NEAR, 0, count), count);
  twin_verify(&t);

  start_empty(&t, "wide keys");
  run_keys(&t, VH_MAP_ASSIGN, with_repeats(&t, KEYS_WIDE, 0, count), count);
  twin_verify(&t);
  run_draw(&t, VH_MAP_FIND, KEYS_WIDE, 2 * count, 1, count);

  start_empty(&t, "masked, with a live count");
  t.where = ON_DEVICE;
  void *keys = with_repeats(&t, KEYS_NEAR, 0, count);
  bool *mask = random_mask(&t.random, count, 90);
  int32_t live_count = (int32_t)(count - count / 16);
  vh_batch batch = {.count = count, .keys = keys, .mask = mask, .live_count = &live_count};
  twin_apply(&t, VH_MAP_INSERT, batch);
  twin_verify(&t);
  twin_apply(&t, VH_MAP_FIND, batch);

  start_empty(&t, "from points");
  float *points = points_in(&t.random, t.model.shape, keys, count, 0.02f);
  batch = (vh_batch){.count = count, .points = points, .voxel_size_m = 0.02f};
  twin_apply(&t, VH_MAP_ACTIVATE, batch);
  twin_verify(&t);
  twin_apply(&t, VH_MAP_FIND, batch);

  /* A sample misses the first; with the second, one region of the table gets far too many. */
  const size_t strides[] = {count, 600, 10}, key_bytes = vh_key_bytes(t.model.shape);
  for (size_t k = 0; k < COUNT_OF(strides); k++) {
    start_empty(&t, "one key repeating through a batch of new ones");
    free(keys);
    keys = key_range(t.model.shape, KEYS_NEAR, 0, count);
    for (size_t i = 7; i < count; i += strides[k])
      make_key(t.model.shape, KEYS_NEAR, 0, (char *)keys + i * key_bytes);
    twin_keys(&t, VH_MAP_ACTIVATE, keys, count);
    twin_verify(&t);
  }
  twin_keys(&t, VH_MAP_FIND, keys, count);
  free(keys), free(mask), free(points);
  twin_destroy(&t);
}

static void run_into_used_table(vh_context *context, vh_map_options options) {
  size_t count = scaled(context, BATCH), capacity = options.capacity = scaled(context, CAPACITY);
  twin t = open_twin(context, fixed(options, capacity));
  step("into a map that holds a tenth of the batch");
  twin_range(&t, VH_MAP_INSERT, KEYS_NEAR, 0, count / 2);
  run_keys(&t, VH_MAP_ASSIGN, with_repeats(&t, KEYS_NEAR, count * 2 / 5, count), count);
  twin_verify(&t);

  step("not fitting");
  CHECK_TRUE(!twin_range(&t, VH_MAP_ASSIGN, KEYS_NEAR, count * 13 / 10, count));
  twin_verify(&t);
  step("a whole capacity of new keys");
  CHECK_TRUE(!twin_range(&t, VH_MAP_ACTIVATE, KEYS_WIDE, 0, capacity));

  step("into holes and past tombstones");
  run_draw(&t, VH_MAP_ERASE, KEYS_NEAR, count, 1, capacity / 9);
  CHECK_TRUE(run_keys(&t, VH_MAP_INSERT, with_repeats(&t, KEYS_WIDE, 0, count), count));
  twin_verify(&t);

  step("erasing over an eighth of the capacity");
  twin_range(&t, VH_MAP_ERASE, KEYS_WIDE, count / 4, count);
  run_draw(&t, VH_MAP_ERASE, KEYS_NEAR, count, 1, count / 2);
  twin_verify(&t);
  step("one key too many, then exactly full");
  size_t room = capacity - t.model.size;
  CHECK_TRUE(!twin_range(&t, VH_MAP_ACTIVATE, KEYS_NEAR, 4 * count, room + 1));
  CHECK_TRUE(twin_range(&t, VH_MAP_ACTIVATE, KEYS_NEAR, 4 * count, room));
  twin_verify(&t);
  twin_verify_summaries(&t);

  step("erasing all");
  run_keys(&t, VH_MAP_ERASE, model_rows(&t.model, t.model.keys, vh_key_bytes(t.model.shape)),
           capacity);
  twin_verify(&t);
  step("refilling");
  twin_range(&t, VH_MAP_ACTIVATE, KEYS_NEAR, 4 * count, count);
  twin_verify(&t);
  twin_destroy(&t);
}

/* A wavy sheet two keys thick across the origin, in z, y, x order. The surplus leading axes of a
 * longer key are zero. */
static void *make_surface(vh_shape shape, int side, size_t *count) {
  void *keys = allocate(2 * (size_t)side * (size_t)side, vh_key_bytes(shape));
  *count = 0;
  for (int z = -side / 2; z < side / 2; z++)
    for (int y = -8; y <= 8; y++)
      for (int x = -side / 2; x < side / 2; x++) {
        int height = abs((abs(x) / 9 + abs(z) / 5) % 24 - 12) - 6;
        if (y != height && y != height + 1) continue;
        size_t end = ++*count * (size_t)shape.dims;
        set_coordinate(shape, keys, end - 3, x);
        set_coordinate(shape, keys, end - 2, y);
        set_coordinate(shape, keys, end - 1, z);
      }
  return keys;
}

static void run_neighbors(twin *t, const void *keys, size_t count) {
  size_t dims = (size_t)t->model.shape.dims;
  int32_t offsets[27 * VH_MAP_MAX_DIMS] = {0};
  for (size_t j = 0; j < 27; j++)
    for (size_t a = dims - 3, cell = j; a < dims; a++, cell /= 3)
      offsets[j * dims + a] = (int32_t)(cell % 3) - 1;
  vh_batch batch = {.count = count, .keys = keys, .offset_count = 27};
  if (dims > 4) batch.offsets = offsets;
  twin_apply(t, VH_MAP_FIND_NEIGHBORS, batch);
}

static void run_whole_map(vh_context *context, vh_map_options options) {
  options.capacity = scaled(context, CAPACITY);
  twin t = open_twin(context, options);
  size_t count, key_bytes = vh_key_bytes(t.model.shape);
  char *sorted = make_surface(t.model.shape, full_size(context) ? 400 : 80, &count);
  step("neighbours of a surface in order");
  twin_keys(&t, VH_MAP_INSERT, sorted, count);
  run_neighbors(&t, sorted, count);
  step("neighbours of unsorted keys, some erased");
  char *shuffled = allocate(count, key_bytes);
  size_t *order = random_order(&t.random, count);
  for (size_t i = 0; i < count; i++)
    memcpy(shuffled + i * key_bytes, sorted + order[i] * key_bytes, key_bytes);
  twin_keys(&t, VH_MAP_ERASE, shuffled, count / 10);
  run_neighbors(&t, shuffled, count / 2 + 1);
  step("neighbours of the surface outside the compact box");
  for (size_t i = 0; i < count * (size_t)t.model.shape.dims; i++)
    set_coordinate(t.model.shape, sorted, i,
                   get_coordinate(t.model.shape, sorted, i) +
                       (t.model.shape.width == 2 ? 20001 : 2000001));
  twin_keys(&t, VH_MAP_INSERT, sorted, count / 4);
  run_neighbors(&t, sorted, count / 3);
  free(sorted), free(shuffled), free(order);

  step("growing past the capacity");
  count = options.capacity;
  twin_range(&t, VH_MAP_INSERT, KEYS_NEAR, 0, count);
  twin_verify(&t);
  step("erasing by index, then saving and loading");
  int32_t *indices = allocate(count / 2, sizeof *indices);
  for (size_t i = 0; i < count / 2; i++) indices[i] = (int32_t)random_below(&t.random, count);
  run_keys(&t, VH_MAP_ERASE_INDICES, indices, count / 2);
  twin_save_and_load(&t);
  twin_verify(&t);
  step("compacting, shrinking and cloning");
  twin_compact(&t);
  twin_shrink(&t);
  twin_clone(&t, context);
  twin_verify(&t);
  twin_destroy(&t);
}

/* A case for each shape, so that their models can run side by side. */
#define FOR_THREE_SHAPES(name)                                                                     \
  TEST_BOTH(large_map, name##_int32x3) {                                                           \
    run_##name(context, (vh_map_options){sizeof(vh_map_options), .dims = 3, .value_bytes = {4}});  \
  }                                                                                                \
  TEST_BOTH(large_map, name##_int32x4) { run_##name(context, options_for(INT32X4, 0)); }           \
  TEST_BOTH(large_map, name##_int16x5) {                                                           \
    run_##name(context, (vh_map_options){sizeof(vh_map_options), .dims = 5,                        \
                                         .key_type = VH_KEY_INT16, .value_bytes = {3, 8}});        \
  }

FOR_THREE_SHAPES(lengths)
FOR_THREE_SHAPES(into_empty_table)
FOR_THREE_SHAPES(into_used_table)
FOR_THREE_SHAPES(whole_map)

TEST_BOTH(large_map, a_key_takes_at_most_36_bytes) {
  static const size_t capacities[] = {1000000, 1048577, 1500001, 2097153, 3333333};
  for (size_t i = 0; i < COUNT_OF(capacities); i++) {
    scenario("capacity %zu", capacities[i]);
    size_t before = info_of(context).bytes_in_use;
    vh_map_options options = options_for(INT32X3, capacities[i]);
    vh_map *map = NULL;
    OK(vh_map_create(context, &options, &map));
    if (i == 0) {
      void *keys = key_range(INT32X3, KEYS_NEAR, 0, capacities[i]);
      OK(vh_map_activate(map, keys, capacities[i], NULL, NULL));
      free(keys);
    }
    vh_map_stats stats = {.struct_size = sizeof stats};
    OK(vh_map_get_stats(map, &stats));
    CHECK_EQUAL(stats.capacity, capacities[i]);
    size_t held = info_of(context).bytes_in_use - before - stats.scratch_bytes;
    CHECK(stats.bytes <= held && held <= 36 * capacities[i], "it holds %zu bytes and reports %zu",
          held, stats.bytes);
    vh_map_destroy(map);
  }
}
