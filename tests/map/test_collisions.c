/* Keys built from the hash function to share a home bucket, a tag, or both. */
#include "twin.h"

enum { CAPACITY = 2000, WIDE = 600, NEAR = 60, SIBLINGS = 4, COUNT = WIDE + NEAR * SIBLINGS };

static vh_probe probe_of(const vh_table *table, const void *keys, size_t i) {
  return vh_probe_start(table, table->shape, vh_key_load(table->shape, keys, i));
}

/* A state of the hash, before its last round, that leads to the table's last line. */
static uint32_t state_for_last_line(const vh_table *table) {
  for (uint32_t state = 0;; state++) {
    uint32_t offset = vh_mix(state), h = vh_mix(vh_inexact(offset));
    if (vh_scale(h + offset * (h | 1), table->lines) == table->lines - 1) return state;
  }
}

/* Draws the high bits of all axes but the last, and solves for those of the last. Returns false if
 * the solution does not fit in int32. */
static bool try_wide_key(rng *r, const vh_table *table, uint32_t state, void *key) {
  vh_shape shape = table->shape;
  uint32_t hash = 0;
  for (int a = 0; a < shape.dims; a++) {
    uint32_t bits = vh_verbatim_bits(shape.dims, a);
    if (shape.width == 8) hash = vh_mix(hash);
    uint32_t rest = a < shape.dims - 1 ? (uint32_t)random_bits(r) >> bits : state - hash;
    if (rest >> (32 - bits)) return false;
    hash = vh_mix(hash + rest);
    set_coordinate(shape, key, (size_t)a,
                   (int32_t)((rest << bits) - (1u << (bits - 1) << table->spread_bits)));
  }
  return true;
}

/* The wide keys make one long chain that wraps round the table. The near ones start in that chain
 * and are pushed so far along it that they meet keys with their own tag. */
static char *make_colliding_keys(rng *r, const vh_table *table) {
  vh_shape shape = table->shape;
  size_t bytes = vh_key_bytes(shape);
  char *keys = allocate(COUNT, bytes);
  uint32_t state = state_for_last_line(table);
  for (size_t i = 0; i < WIDE; i++) {
    while (!try_wide_key(r, table, state, keys + i * bytes)) continue;
    vh_probe first = probe_of(table, keys, 0), probe = probe_of(table, keys, i);
    CHECK(probe.tag == first.tag && probe.bucket == first.bucket &&
              probe.bucket / 4 == table->lines - 1,
          "key %zu does not collide: bring try_wide_key into line with the hash", i);
  }
  uint64_t number = 0;
  for (size_t i = WIDE; i < COUNT; i += SIBLINGS) {
    char *key = keys + i * bytes;
    do make_key(shape, KEYS_NEAR, number++, key);
    while (probe_of(table, key, 0).bucket != probe_of(table, keys, 0).bucket);
    size_t last = (size_t)shape.dims - 1;
    int64_t stride = INT64_C(1) << vh_verbatim_bits(shape.dims, shape.dims - 1);
    for (size_t s = 1; s < SIBLINGS; s++) {
      int64_t strides = s < 3 ? (int64_t)s : -1;
      memcpy(key + s * bytes, key, bytes);
      set_coordinate(shape, key + s * bytes, last,
                     get_coordinate(shape, key, last) + strides * stride);
    }
  }
  return keys;
}

static void run_collisions(vh_context *context, vh_shape shape) {
  static const vh_map_operation operations[] = {VH_MAP_INSERT, VH_MAP_FIND, VH_MAP_ASSIGN,
                                                VH_MAP_ERASE};
  scenario("int%dx%d", 8 * shape.width, shape.dims);
  vh_map_options options = fixed(options_for(shape, CAPACITY), (size_t)2 * CAPACITY);
  options.value_bytes[0] = 5;
  twin t = twin_create(context, options, ON_DEVICE);
  vh_map_view view;
  OK(vh_map_get_view(t.map, &view));
  size_t bytes = vh_key_bytes(shape);
  char *keys = make_colliding_keys(&t.random, &view.table);

  /* Claims all along the chain, which must then be undone. */
  char *batch = key_range(shape, KEYS_WIDE, 0, COUNT + CAPACITY);
  memcpy(batch, keys, COUNT * bytes);
  CHECK_TRUE(!twin_keys(&t, VH_MAP_ACTIVATE, batch, COUNT + CAPACITY));

  for (size_t round = 0; round < 12; round++) {
    step("round %zu", round);
    for (size_t i = 0; i < COUNT; i++)
      memcpy(batch + i * bytes, keys + random_below(&t.random, round ? COUNT : WIDE) * bytes,
             bytes);
    twin_keys(&t, operations[round % 4], batch, COUNT);
    twin_keys(&t, VH_MAP_FIND, keys, COUNT);
    twin_verify(&t);
  }
  step("with all of them in");
  twin_keys(&t, VH_MAP_ACTIVATE, keys, COUNT);
  vh_map_stats stats = {.struct_size = sizeof stats};
  OK(vh_map_get_stats(t.map, &stats));
  CHECK(stats.max_probe >= WIDE / 4, "the longest probe is only %zu", stats.max_probe);
  const int32_t offsets[2 * VH_MAP_MAX_DIMS] = {1};
  twin_apply(&t, VH_MAP_FIND_NEIGHBORS,
             (vh_batch){.count = COUNT, .keys = keys, .offsets = offsets, .offset_count = 2});
  step("after rebuilding the table");
  twin_keys(&t, VH_MAP_ERASE, keys, WIDE / 3);
  twin_compact(&t);
  twin_verify(&t);
  free(keys), free(batch);
  twin_destroy(&t);
}

TEST_BOTH(map, colliding_keys_never_alias) {
  static const vh_shape shapes[] = {{3, 4}, {4, 4}, {3, 8}, {6, 4}};
  for (size_t i = 0; i < COUNT_OF(shapes); i++) run_collisions(context, shapes[i]);
}

/* A GPU confirms the candidates of such a batch in a pass of their own, if the keys are short. */
static void run_long_batch(vh_context *context, vh_shape shape) {
  const size_t scale = full_size(context) ? 1 : 64, count = 3000001 / scale;
  const size_t dims = (size_t)shape.dims, bytes = vh_key_bytes(shape);
  scenario("int%dx%d", 8 * shape.width, shape.dims);
  twin t = twin_create(context, options_for(shape, 7500000 / scale), ON_DEVICE);
  vh_map_view view;
  OK(vh_map_get_view(t.map, &view));
  char *keys = key_range(shape, KEYS_WIDE, 0, count);
  for (size_t i = 0; i < count / 4; i++) /* stretches with few wide keys */
    if (i % 8) make_key(shape, KEYS_NEAR, i, keys + i * bytes);
  twin_keys(&t, VH_MAP_ACTIVATE, keys, count);

  /* The last axis's highest verbatim bit is the one that an inexact tag has no room for. */
  const int64_t bit = INT64_C(1) << (vh_verbatim_bits(shape.dims, shape.dims - 1) - 1);
  const vh_probe before = probe_of(&view.table, keys, 0);
  for (size_t last = dims - 1; last < count * dims; last += 3 * dims)
    set_coordinate(shape, keys, last, get_coordinate(shape, keys, last) ^ bit);
  const vh_probe after = probe_of(&view.table, keys, 0);
  CHECK(dims != 3 || (after.tag == before.tag && after.bucket == before.bucket),
        "the changed key does not collide: bring this case into line with the hash");
  step("a third are absent");
  twin_keys(&t, VH_MAP_FIND, keys, count);
  step("half of those are present too");
  twin_keys(&t, VH_MAP_ACTIVATE, keys, count / 2);
  bool *mask = random_mask(&t.random, count, 90);
  twin_apply(&t, VH_MAP_FIND, (vh_batch){.count = count, .keys = keys, .mask = mask});
  free(keys), free(mask);
  twin_destroy(&t);
}

TEST_BOTH(large_map, colliding_keys_int32x3) { run_long_batch(context, INT32X3); }
TEST_BOTH(large_map, wide_keys_int64x1) { run_long_batch(context, (vh_shape){1, 8}); }

/* Strided convolutions make such keys: few distinct low bits, in a box around the origin. */
TEST_CPU(map, strided_lattices_keep_probes_short) {
  static const struct {
    int dims, sides[4], stride;
  } lattices[] = {{4, {16, 32, 32, 32}, 512}, {4, {2, 64, 64, 64}, 256}, {3, {1, 512, 512}, 128}};
  for (size_t n = 0; n < COUNT_OF(lattices); n++) {
    const size_t dims = (size_t)lattices[n].dims;
    const int *sides = lattices[n].sides;
    size_t count = 1;
    for (size_t a = 0; a < dims; a++) count *= (size_t)sides[a];
    int32_t *keys = allocate(count * dims, sizeof *keys);
    for (size_t i = 0; i < count; i++)
      for (int a = 0, rest = (int)i; a < (int)dims; rest /= sides[a++])
        keys[i * dims + a] =
            a ? (rest % sides[a] - sides[a] / 2) * lattices[n].stride : rest % sides[a];
    vh_map *map = NULL;
    vh_map_options options = options_for((vh_shape){(int)dims, 4}, count);
    vh_map_stats stats = {.struct_size = sizeof stats};
    OK(vh_map_create(context, &options, &map));
    OK(vh_map_activate(map, keys, count, NULL, NULL));
    OK(vh_map_get_stats(map, &stats));
    CHECK_EQUAL(stats.size, count);
    CHECK(stats.mean_probe < 1.2 && stats.max_probe < 50,
          "lattice %zu probes %g on average, and %zu at most", n, stats.mean_probe,
          stats.max_probe);
    vh_map_destroy(map);
    free(keys);
  }
}
