/* The map's promises one by one, with the ways in which other maps have broken them. */
#include "twin.h"

#include <float.h>

static twin open_valued(vh_context *context, vh_map_options options) {
  options.value_bytes[0] = 4, options.value_bytes[1] = 9;
  return twin_create(context, options, ON_DEVICE);
}

/* Spelled out, so that the model is not the only statement of what is right. */
TEST_BOTH(map, worked_example) {
  vh_map_options options = {.struct_size = sizeof options, .dims = 1, .value_bytes = {1}};
  vh_map *map = NULL;
  OK(vh_map_create(context, &options, &map));
  CHECK_EQUAL(vh_map_capacity(map), 1024);
  int32_t indices[5];
  bool is_new[5];
  char values[4];
  const void *first[] = {"abcde"}, *second[] = {"vwxyz"};

  OK(vh_map_insert(map, (int32_t[]){-1, INT32_MIN, -1, 0, INT32_MAX}, 5, first, indices, is_new));
  CHECK_ROWS("indices", indices, ((int32_t[]){0, 1, 0, 2, 3}), 5, 4);
  CHECK_ROWS("is_new", is_new, ((bool[]){true, true, false, true, true}), 5, 1);
  OK(vh_map_erase(map, (int32_t[]){0, 5, -1, 0}, 4, indices));
  CHECK_ROWS("erased", indices, ((int32_t[]){2, -1, 0, 2}), 4, 4);

  /* A reused index starts from zero, not from what its last key left. */
  OK(vh_map_activate(map, (int32_t[]){9, INT32_MAX, 8}, 3, indices, NULL));
  CHECK_ROWS("reused", indices, ((int32_t[]){0, 3, 2}), 3, 4);
  OK(vh_context_copy(context, values, vh_map_values(map, 0), 4));
  CHECK_ROWS("values", values, "\0b\0e", 4, 1);
  OK(vh_map_assign(map, (int32_t[]){8, INT32_MIN, 8}, 3, second, NULL, NULL));
  OK(vh_map_insert(map, (int32_t[]){9, INT32_MAX}, 2, second, NULL, NULL));
  OK(vh_context_copy(context, values, vh_map_values(map, 0), 4));
  CHECK_ROWS("values", values, "\0wve", 4, 1);

  const float points[] = {-0.01f, 4.75f, NAN, -0x1p30f, 0x1p30f};
  OK(vh_map_voxelize(map, points, 5, 0.5f, indices, is_new));
  CHECK_ROWS("voxels", indices, ((int32_t[]){4, 0, -1, 1, -1}), 5, 4);
  CHECK_ROWS("is_new", is_new, ((bool[]){true, false, false, false, false}), 5, 1);
  OK(vh_map_find(map, (int32_t[]){-1}, 1, indices));
  CHECK_EQUAL(indices[0], 4);
  vh_map_destroy(map);
}

/* Each coordinate in turn, with the others zero. */
static void voxelize_edges(twin *t) {
  float end = (float)largest_coordinate(t->model.shape);
  const float edges[] = {0,
                         -0.0f,
                         -FLT_TRUE_MIN,
                         FLT_TRUE_MIN,
                         -1,
                         end,
                         -end,
                         end + 0.5f,
                         end + 1,
                         nextafterf(end, 0),
                         -end - 1,
                         -end - 1.5f,
                         nextafterf(-end, -INFINITY),
                         0x1p31f,
                         0x1p40f,
                         FLT_MAX,
                         -INFINITY,
                         NAN};
  const float voxel_sizes[] = {1, 0.1f, 1e-30f, 1e30f};
  size_t dims = (size_t)t->model.shape.dims, count = COUNT_OF(edges) * dims;
  float *points = allocate(count * dims, sizeof *points);
  for (size_t i = 0; i < count; i++) points[i * dims + i % dims] = edges[i / dims];
  for (size_t i = 0; i < COUNT_OF(voxel_sizes); i++) {
    step("voxels of %g", voxel_sizes[i]);
    twin_apply(t, VH_MAP_ACTIVATE,
               (vh_batch){.count = count, .points = points, .voxel_size_m = voxel_sizes[i]});
  }
  free(points);
}

/* With every corner of the type's range present, a sum that wrapped would find one. */
static void neighbors_of_corners(twin *t) {
  vh_shape shape = t->model.shape;
  size_t dims = (size_t)shape.dims, count = (size_t)1 << dims;
  void *corners = allocate(count, vh_key_bytes(shape));
  int64_t largest = largest_coordinate(shape);
  for (size_t i = 0; i < count * dims; i++)
    set_coordinate(shape, corners, i, i / dims >> i % dims & 1 ? largest : -largest - 1);
  step("neighbours of the corners");
  twin_keys(t, VH_MAP_ACTIVATE, corners, count);
  const int32_t steps[] = {1, -1, 65535, -65535, 65536, INT32_MAX, INT32_MIN};
  int32_t offsets[COUNT_OF(steps) * VH_MAP_MAX_DIMS * VH_MAP_MAX_DIMS] = {0};
  vh_batch batch = {.count = count, .keys = corners, .offsets = offsets};
  batch.offset_count = COUNT_OF(steps) * dims;
  for (size_t j = 0; j < batch.offset_count; j++) offsets[j * dims + j % dims] = steps[j / dims];
  twin_apply(t, VH_MAP_FIND_NEIGHBORS, batch);
  batch.offsets = NULL, batch.offset_count = 27;
  if (dims == 3 || dims == 4) twin_apply(t, VH_MAP_FIND_NEIGHBORS, batch);
  free(corners);
}

/* Neighbours are found cell by cell, so the box straddles the places where a tag changes. */
static void neighbors_in_box(twin *t, int64_t centre) {
  enum { SIDE = 6, COUNT = SIDE * SIDE * SIDE };
  vh_shape shape = t->model.shape;
  size_t dims = (size_t)shape.dims;
  void *keys = allocate(COUNT, vh_key_bytes(shape));
  for (size_t i = 0; i < COUNT; i++)
    for (size_t a = dims - 3, cell = i; a < dims; a++, cell /= SIDE)
      set_coordinate(shape, keys, i * dims + a, centre + (int64_t)(cell % SIDE) - SIDE / 2);
  step("neighbours about %lld", (long long)centre);
  bool *mask = random_mask(&t->random, COUNT, 80);
  twin_apply(t, VH_MAP_ACTIVATE, (vh_batch){.count = COUNT, .keys = keys, .mask = mask});
  const size_t stencils[] = {6, 26, 27};
  for (size_t s = 0; s < COUNT_OF(stencils); s++)
    twin_apply(t, VH_MAP_FIND_NEIGHBORS,
               (vh_batch){.count = COUNT, .keys = keys, .offset_count = stencils[s]});
  free(keys), free(mask);
}

TEST_BOTH(map, ends_of_each_key_type) {
  for (int n = 0; n < SHAPE_COUNT; n++) {
    vh_shape shape = shape_number(n);
    scenario("int%dx%d", 8 * shape.width, shape.dims);
    twin t = twin_create(context, options_for(shape, 8), ON_DEVICE);
    voxelize_edges(&t);
    neighbors_of_corners(&t);
    const int64_t centres[] = {0, 1024, -2048, 4096, -8192, INT64_C(1) << 31, -(INT64_C(1) << 32)};
    for (size_t i = 0; i < COUNT_OF(centres) && (shape.dims == 3 || shape.dims == 4); i++)
      neighbors_in_box(&t, centres[i]);
    twin_verify(&t);
    twin_verify_summaries(&t);
    twin_destroy(&t);
  }
}

/* Each round replaces the oldest keys, and presents the others again: they must be found, not
 * stored a second time in a slot that was freed ahead of them. */
static void churn(twin *t, key_family family, size_t replaced, size_t rounds) {
  size_t capacity = t->options.capacity;
  twin_range(t, VH_MAP_INSERT, family, 0, capacity);
  for (size_t round = 0; round < rounds; round++) {
    step("round %zu", round);
    twin_range(t, VH_MAP_ERASE, family, round * replaced, replaced);
    CHECK_TRUE(twin_range(t, VH_MAP_INSERT, family, (round + 1) * replaced, capacity));
    vh_map_stats stats = {.struct_size = sizeof stats};
    OK(vh_map_get_stats(t->map, &stats));
    CHECK_EQUAL(stats.size, capacity);
    CHECK(stats.load < 0.95 && stats.mean_probe < 3, "it decayed to load %g and mean probe %g",
          stats.load, stats.mean_probe);
  }
  twin_range(t, VH_MAP_FIND, family, 0, capacity);
  twin_verify(t);
}

TEST_BOTH(map, churn_at_full_capacity) {
  static const struct {
    size_t capacity, replaced, rounds;
  } plans[] = {{1, 1, 40}, {33, 33, 60}, {1000, 1000, 40}, {5003, 500, 100}};
  for (size_t i = 0; i < 2 * COUNT_OF(plans); i++) {
    size_t capacity = plans[i / 2].capacity;
    scenario("capacity %zu, %s", capacity, i % 2 ? "fixed" : "growing");
    vh_map_options options = options_for(INT32X3, capacity);
    twin t = open_valued(context, i % 2 ? fixed(options, capacity) : options);
    churn(&t, i % 4 < 2 ? KEYS_NEAR : KEYS_WIDE, plans[i / 2].replaced,
          plans[i / 2].rounds * (is_gpu(context) ? 1 : 4));
    twin_destroy(&t);
  }
}

TEST_BOTH(map, growth_follows_new_keys) {
  enum { COUNT = 60000 };
  twin t = open_valued(context, options_for(INT32X3, 100));
  const void *keys_before = vh_map_keys(t.map);
  void *few = key_draw(&t.random, INT32X3, KEYS_NEAR, 100, 1, COUNT);
  twin_keys(&t, VH_MAP_INSERT, few, COUNT);
  twin_keys(&t, VH_MAP_ASSIGN, few, COUNT);
  CHECK_EQUAL(t.model.size, 100);
  CHECK_TRUE(vh_map_capacity(t.map) == 100 && vh_map_keys(t.map) == keys_before);

  step("a long batch of new keys that are nearly all masked");
  void *many = key_range(INT32X3, KEYS_WIDE, 0, COUNT);
  bool *mask = random_mask(&t.random, COUNT, 1);
  twin_apply(&t, VH_MAP_INSERT, (vh_batch){.count = COUNT, .keys = many, .mask = mask});
  twin_verify(&t);

  /* These overrun the old table, so that their number cannot be counted in it. */
  step("a long batch that repeats more keys than the table has slots");
  void *repeats = key_draw(&t.random, INT32X3, KEYS_WIDE, 9000, 1, 10 * (size_t)COUNT);
  twin_keys(&t, VH_MAP_ACTIVATE, repeats, 10 * (size_t)COUNT);
  step("growth with holes");
  twin_keys(&t, VH_MAP_ERASE, few, 50);
  twin_keys(&t, VH_MAP_INSERT, many, COUNT);
  twin_verify(&t);
  free(few), free(many), free(mask), free(repeats);
  twin_destroy(&t);
}

TEST_BOTH(map, a_refused_batch_changes_nothing_and_latches_once) {
  enum { CAPACITY = 500, MOST = 40000 };
  twin t = open_valued(context, fixed(options_for(INT32X3, CAPACITY), MOST));
  twin_range(&t, VH_MAP_INSERT, KEYS_NEAR, 0, CAPACITY);
  twin_range(&t, VH_MAP_ERASE, KEYS_NEAR, 100, 50);
  const size_t counts[] = {CAPACITY + 1, 3000, MOST};
  for (size_t i = 0; i < 3 * COUNT_OF(counts); i++) {
    t.where = (placement)(i % PLACEMENTS);
    CHECK_TRUE(!twin_range(&t, (vh_map_operation)(i % 3), KEYS_NEAR, 0, counts[i / 3]));
    OK(vh_context_wait(context));
    twin_range(&t, VH_MAP_FIND, KEYS_NEAR, 0, counts[i / 3]);
    twin_verify(&t);
  }

  step("two refusals and a batch that fits, with no wait between");
  void *keys = key_range(INT32X3, KEYS_WIDE, 0, 51);
  t.where = ON_DEVICE;
  call *calls[3];
  for (size_t i = 0; i < 3; i++)
    calls[i] = call_prepare(&t, VH_MAP_INSERT, (vh_batch){.count = i < 2 ? 51 : 50, .keys = keys});
  for (size_t i = 0; i < 3; i++) OK(call_run(calls[i]));
  CHECK_STATUS(vh_context_wait(context), VH_ERROR_FULL);
  CHECK_MESSAGE("capacity");
  OK(vh_context_wait(context));
  for (size_t i = 0; i < 3; i++) {
    CHECK_EQUAL(call_check(calls[i]), i == 2);
    call_free(calls[i]);
  }
  step("after reserving one more");
  twin_reserve(&t, CAPACITY + 1);
  CHECK_TRUE(twin_keys(&t, VH_MAP_INSERT, keys, 51));
  twin_verify(&t);
  free(keys);
  twin_destroy(&t);
}

TEST_BOTH(map, sixteen_value_buffers) {
  vh_map_options options = options_for(INT32X3, 5);
  for (size_t b = 0; b < VH_MAP_MAX_BUFFERS; b++) options.value_bytes[b] = b + 1;
  options.value_bytes[4] = 4096, options.value_bytes[9] = 1001;
  twin t = twin_create(context, options, MIXED);
  t.drop_arrays = true;
  for (size_t round = 0; round < 9; round++) {
    step("round %zu", round);
    twin_range(&t, (vh_map_operation)(round % 3), KEYS_ANY, 30 * round, 70);
    twin_range(&t, VH_MAP_ERASE, KEYS_ANY, 25 * round, 20);
    if (round == 5) twin_compact(&t);
    if (round == 7) twin_save_and_load(&t);
    twin_verify(&t);
  }
  twin_destroy(&t);
}

TEST_BOTH(map, view_finds_keys_and_reaches_values) {
  enum { COUNT = 3000 };
  for (int n = 0; n < SHAPE_COUNT; n++) {
    vh_shape shape = shape_number(n);
    scenario("int%dx%d", 8 * shape.width, shape.dims);
    twin t = open_valued(context, options_for(shape, 50));
    twin_range(&t, VH_MAP_INSERT, KEYS_ANY, 0, COUNT);
    size_t count = t.model.size, key_bytes = vh_key_bytes(shape);
    uint8_t *keys = model_rows(&t.model, t.model.keys, key_bytes);
    twin_range(&t, VH_MAP_ERASE, KEYS_ANY, COUNT / 3, COUNT);
    twin_shrink(&t);

    stage s = twin_stage(&t);
    view_job job = {.key_bytes = key_bytes, .value_bytes = t.model.value_bytes[1]};
    OK(vh_map_get_view(t.map, &job.view));
    job.keys = stage_in(&s, keys, count * key_bytes, 8);
    job.answers = stage_out(&s, count * sizeof(view_answer), 4);
    run_view_job(context, &job, count);

    view_answer *want = allocate(count, sizeof *want);
    for (size_t i = 0; i < count; i++) {
      int32_t index = model_find(&t.model, keys + i * key_bytes);
      want[i] = (view_answer){index, shape.dims == 3 && shape.width == 4 ? index : -1,
                              i >= 2 && t.model.used[i - 2], 1};
      if (index >= 0) t.model.values[1][((size_t)index + 1) * job.value_bytes - 1] ^= 0xff;
    }
    CHECK_ROWS("answers", stage_read(&s, job.answers), want, count, sizeof *want);
    twin_verify(&t);
    stage_free(&s);
    free(keys), free(want);
    twin_destroy(&t);
  }
}

TEST_BOTH(map, inputs_may_lie_in_a_map_that_grows) {
  enum { COUNT = 50000 };
  vh_map_options options = {sizeof options, .dims = 1, .capacity = COUNT, .value_bytes = {4}};
  vh_map *map = NULL;
  int32_t *numbers = allocate(2 * (size_t)COUNT, 4), *values = allocate(2 * (size_t)COUNT, 4);
  for (int32_t i = 0; i < 2 * COUNT; i++) numbers[i] = i;
  OK(vh_map_create(context, &options, &map));
  OK(vh_map_insert(map, numbers, COUNT, (const void *[]){numbers + COUNT}, NULL, NULL));
  /* The values become keys, and the keys their values. */
  OK(vh_map_insert(map, vh_map_values(map, 0), COUNT, (const void *[]){vh_map_keys(map)}, NULL,
                   NULL));
  OK(vh_context_copy(context, values, vh_map_keys(map), 8 * (size_t)COUNT));
  CHECK_ROWS("keys", values, numbers, 2 * (size_t)COUNT, 4);
  OK(vh_context_copy(context, values, vh_map_values(map, 0), 8 * (size_t)COUNT));
  CHECK_ROWS("new values", values + COUNT, numbers, COUNT, 4);
  vh_map_destroy(map);
  free(numbers), free(values);
}

TEST_CPU(map, a_default_max_batch_follows_the_capacity) {
  vh_map_options options = {.struct_size = sizeof options};
  twin t = twin_create(context, fixed(options_for(INT32X3, 10), 10), ON_HOST);
  twin_reserve(&t, 500);
  OK(vh_map_get_options(t.map, &options));
  CHECK_EQUAL(options.max_batch, 500);
  CHECK_TRUE(twin_range(&t, VH_MAP_ACTIVATE, KEYS_NEAR, 0, 500));
  twin_destroy(&t);
}
