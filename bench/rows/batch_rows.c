/* One batch of made-up keys, into an empty map or against a full one. */
#include "maps.h"
#include "reference.h"

#include <math.h>
#include <stdlib.h>

enum { ORDERED = 1, HOST_ARRAYS = 2, WITH_VALUES = 4, MISSING = 8, GROWN = 16 };

/* Sizes a lattice to the row. */
static key_pattern pattern_of(const row *r) {
  key_pattern pattern = *r->keys;
  if (pattern.lattice_axes)
    pattern.side = (int)ceil(pow((double)r->count, 1.0 / pattern.lattice_axes));
  return pattern;
}

static void *placed(const row *r, sequence elements) {
  return r->variant & HOST_ARRAYS ? on_host(elements) : on_device(elements);
}

static int32_t *output_of(const row *r) {
  return r->variant & HOST_ARRAYS ? on_host(numbers(r->count)) : index_array(r->count);
}

static void activate(const row *r) {
  key_pattern pattern = pattern_of(r);
  sequence keys = keys_of(&pattern, r->count), values = sample_values(r->count);
  if (pattern.lattice_axes && !(r->variant & ORDERED)) keys = shuffled(keys);
  const void *value_array = r->variant & WITH_VALUES ? placed(r, values) : NULL;
  vh_map *map = empty_map(&pattern, r->count, value_array ? values.bytes : 0);
  vh_batch batch = {.keys = placed(r, keys),
                    .values = value_array ? &value_array : NULL,
                    .indices = output_of(r)};
  time_batch(map, batch, numbers(r->count), keys);
  if (value_array) expect("the values", vh_map_values(map, 0), values);
  vh_map_destroy(map);
}

static void activate_drawn(size_t count, size_t pool) {
  sequence keys = drawn(keys_of(&random_keys, count), pool);
  reference distinct = {0};
  int32_t *indices = reference_add_all(&distinct, keys);
  vh_map *map = empty_map(&random_keys, pool < count ? pool : count, 0);
  time_batch(map, (vh_batch){.keys = on_device(keys)}, array_of(indices, count, sizeof *indices),
             reference_keys(&distinct));
  vh_map_destroy(map);
  reference_free(&distinct);
  free(indices);
}

static void activate_repeats5(const row *r) { activate_drawn(r->count, 10 * r->count); }
static void activate_dup100(const row *r) { activate_drawn(r->count, r->count / 100); }
static void activate_equal(const row *r) { activate_drawn(r->count, 1); }

/* The mask keeps one entry of each pair, chosen at random. */
static uint64_t kept_of_pair(uint64_t pair) { return 2 * pair + (scramble(pair, 64) & 1); }

static void mask_entry(const void *source, uint64_t position, void *out) {
  (void)source;
  *(bool *)out = position == kept_of_pair(position / 2);
}

static void masked_index(const void *source, uint64_t position, void *out) {
  bool kept = false;
  mask_entry(source, position, &kept);
  *(int32_t *)out = kept ? (int32_t)(position / 2) : -1;
}

static void kept_key(const void *keys, uint64_t pair, void *out) {
  sequence_get(keys, kept_of_pair(pair), out);
}

static void activate_masked(const row *r) {
  sequence keys = keys_of(r->keys, r->count);
  vh_map *map = empty_map(r->keys, r->count / 2, 0);
  vh_batch batch = {.keys = on_device(keys),
                    .mask = on_device(computed(mask_entry, NULL, r->count, sizeof(bool)))};
  time_batch(map, batch, computed(masked_index, NULL, r->count, sizeof(int32_t)),
             computed(kept_key, &keys, r->count / 2, keys.bytes));
  vh_map_destroy(map);
}

static void find(const row *r) {
  size_t count = r->count;
  key_pattern pattern = pattern_of(r);
  sequence keys = keys_of(&pattern, count);
  bool missing = r->variant & MISSING;
  vh_map *map = empty_map(&pattern, r->variant & GROWN ? 0 : count, 0);
  must(vh_map_activate(map, on_device(keys), count, NULL, NULL));
  const void *queries = placed(r, missing ? slice(keys, count, 1, count) : shuffled(keys));
  int32_t *indices = output_of(r);
  while (next_run()) {
    poison_indices(indices, count);
    TIMED(vh_map_find(map, queries, count, indices));
    if (run_is_checked())
      expect("the indices", indices, missing ? constant(-1, count) : shuffled(numbers(count)));
  }
  vh_map_destroy(map);
}

/* Erases the first keys: all of them, or one in `variant`. */
static void erase(const row *r) {
  size_t count = r->variant ? r->count / (size_t)r->variant : r->count;
  sequence keys = keys_of(r->keys, count);
  vh_map *map = empty_map(r->keys, r->count, 0);
  const void *inserted = on_device(keys_of(r->keys, r->count)), *erased = on_device(shuffled(keys));
  int32_t *indices = index_array(count);
  while (next_run()) {
    must(vh_map_clear(map));
    must(vh_map_activate(map, inserted, r->count, NULL, NULL));
    poison_indices(indices, count);
    TIMED(vh_map_erase(map, erased, count, indices));
    if (!run_is_checked()) continue;
    expect("the indices", indices, shuffled(numbers(count)));
    expect_size(map, r->count - count);
    expect_found(map, inserted, indices, constant(-1, count));
  }
  vh_map_destroy(map);
}

static void assign(const row *r) {
  size_t count = r->count;
  sequence values = sample_values(count);
  vh_map *map = full_map(r->keys, count, values.bytes);
  const void *keys = on_device(shuffled(keys_of(r->keys, count)));
  const void *value_array = on_device(shuffled(values));
  int32_t *indices = index_array(count);
  while (next_run()) {
    poison(vh_map_values(map, 0), count * values.bytes);
    poison_indices(indices, count);
    TIMED(vh_map_assign(map, keys, count, &value_array, indices, NULL));
    if (!run_is_checked()) continue;
    expect("the indices", indices, shuffled(numbers(count)));
    expect("the values", vh_map_values(map, 0), values);
  }
  vh_map_destroy(map);
}

/* With 12-byte values the buffer passes 4 GiB. The last keys then go in again as their own values,
 * so a byte offset that wrapped would leave the end unwritten. */
static void activate_huge(const row *r) {
  size_t tail = r->count / 500, head = r->count - tail;
  sequence keys = keys_of(r->keys, r->count);
  vh_map *map = empty_map(r->keys, r->count, keys.bytes);
  const char *key_array = on_device(keys);
  time_batch(map, (vh_batch){.keys = key_array}, numbers(r->count), keys);

  const void *last_keys = key_array + head * keys.bytes;
  must(vh_map_erase(map, last_keys, tail, NULL));
  must(vh_map_insert(map, last_keys, tail, &last_keys, NULL, NULL));
  const char *values = vh_map_values(map, 0);
  expect("the last values", values + head * keys.bytes, slice(keys, head, 1, tail));
  expect("the zeros before them", values + (head - tail) * keys.bytes, constant(0, 3 * tail));
  vh_map_destroy(map);
}

static const key_pattern far = {.dims = 3, .bits = 16, .origin = 1 << 30};
static const key_pattern line = {.dims = 3, .lattice_axes = 1, .stride = 1};
static const key_pattern plane = {.dims = 3, .lattice_axes = 2, .stride = 1};
static const key_pattern cube = {.dims = 3, .lattice_axes = 3, .stride = 1};
static const key_pattern stride16 = {.dims = 3, .lattice_axes = 3, .stride = 1 << 4};
static const key_pattern stride2048 = {.dims = 3, .lattice_axes = 3, .stride = 1 << 11};
static const key_pattern stride65536 = {.dims = 3, .lattice_axes = 3, .stride = 1 << 16};
static const key_pattern int32x1 = {.dims = 1, .bits = 32};
static const key_pattern int32x2 = {.dims = 2, .bits = 16};
static const key_pattern int32x4 = {.dims = 4, .bits = 13, .batch_bits = 3};
static const key_pattern int32x6 = {.dims = 6, .bits = 16};
static const key_pattern int16x3 = {.dims = 3, .type = VH_KEY_INT16, .bits = 16};
static const key_pattern int64x1 = {.dims = 1, .type = VH_KEY_INT64, .bits = 63};
static const key_pattern int64x3 = {.dims = 3, .type = VH_KEY_INT64, .bits = 16};
static const key_pattern int64x6 = {.dims = 6, .type = VH_KEY_INT64, .bits = 16};

/* clang-format off */
#define PATTERN(pattern, n)                                                                        \
  {SIZED("more.activate." #pattern, activate, n), .keys = &(pattern)},                             \
  {SIZED("more.find." #pattern, find, n), .keys = &(pattern)}
#define BOTH_SIZES(pattern) PATTERN(pattern, 1e6), PATTERN(pattern, 1e7)
#define BATCH_OF(n)                                                                                \
  {SIZED("more.activate.unique", activate, n)}, {SIZED("more.find.hit", find, n)}

const row batch_rows[] = {
    {SIZED("activate.unique", activate, 1e4)},
    {SIZED("activate.unique", activate, 1e6)},
    {SIZED("activate.unique", activate, 1e7)},
    {SIZED("activate.unique", activate, 5e7)},
    {SIZED("insert.unique", activate, 1e6), .variant = WITH_VALUES},
    {SIZED("insert.unique", activate, 1e7), .variant = WITH_VALUES},
    {SIZED("activate.repeats5", activate_repeats5, 1e7)},
    {SIZED("activate.dup100", activate_dup100, 1e7)},
    {SIZED("find.hit", find, 1e4)},
    {SIZED("find.hit", find, 1e6)},
    {SIZED("find.hit", find, 1e7)},
    {SIZED("find.hit", find, 5e7)},
    {"find.hit.1e7.wide", find, .count = 10000000, .keys = &wide_keys},
    {SIZED("find.miss", find, 1e7), .variant = MISSING},
    {SIZED("erase", erase, 1e7)},

    BOTH_SIZES(line), BOTH_SIZES(plane), BOTH_SIZES(cube), BOTH_SIZES(far),
    BOTH_SIZES(stride16), BOTH_SIZES(stride2048), BOTH_SIZES(stride65536),
    {SIZED("more.find.far.grown", find, 1e7), .variant = GROWN, .keys = &far},
    {SIZED("more.activate.wide", activate, 1e7), .keys = &wide_keys},
    {SIZED("more.activate.line.ordered", activate, 1e7), .variant = ORDERED, .keys = &line},
    {SIZED("more.activate.cube.ordered", activate, 1e7), .variant = ORDERED, .keys = &cube},
    {SIZED("more.activate.equal", activate_equal, 1e6)},
    {SIZED("more.activate.equal", activate_equal, 1e7)},
    BATCH_OF(1), BATCH_OF(100), BATCH_OF(1e3), BATCH_OF(1e5), BATCH_OF(3e5), BATCH_OF(3e6),
    BATCH_OF(4e6), BATCH_OF(1e8),
    PATTERN(int32x4, 1e7), PATTERN(int16x3, 1e7), PATTERN(int64x3, 1e7), PATTERN(int32x1, 1e7),
    PATTERN(int32x2, 1e7), PATTERN(int32x6, 1e7), PATTERN(int64x6, 1e7), PATTERN(int64x1, 1e7),
    {SIZED("more.erase.half", erase, 1e7), .variant = 2},
    {SIZED("more.erase.tenth", erase, 1e7), .variant = 10},
    {SIZED("more.assign", assign, 1e6)},
    {SIZED("more.assign", assign, 1e7)},
    {SIZED("more.activate.masked", activate_masked, 1e6)},
    {SIZED("more.activate.masked", activate_masked, 1e7)},
    {SIZED("more.activate.host", activate, 1e6), .variant = HOST_ARRAYS},
    {SIZED("more.find.host", find, 1e6), .variant = HOST_ARRAYS},

    {SIZED("huge.activate", activate_huge, 5e8)},
    {SIZED("huge.find", find, 5e8)},
    {0}};
/* clang-format on */
