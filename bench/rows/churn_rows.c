/* Maps with a history: grown, riddled with holes, or worn by rounds of erase and insert. */
#include "maps.h"

/* ---- Growth ---- */

/* Each run has a new map, so the time includes every allocation that its batches cause. */
static void fill_new_map(const row *r, size_t capacity) {
  size_t batches = (size_t)r->variant, batch = r->count / batches;
  sequence keys = keys_of(r->keys, r->count);
  const char *key_array = on_device(keys);
  int32_t *indices = index_array(r->count);
  while (next_run()) {
    vh_map *map = empty_map(r->keys, capacity, 0);
    poison_indices(indices, r->count);
    for (size_t first = 0; first < r->count; first += batch)
      TIMED(vh_map_activate(map, key_array + first * keys.bytes, batch, indices + first, NULL));
    if (run_is_checked()) {
      expect("the indices", indices, numbers(r->count));
      expect_contents(map, keys, indices);
    }
    vh_map_destroy(map);
  }
}

static void grow(const row *r) { fill_new_map(r, 0); }
static void reserved(const row *r) { fill_new_map(r, r->count); }

/* ---- Small batches on a large map ---- */

enum { FIND, ERASE, ACTIVATE, REACTIVATE };
#define LARGE_MAP 10000000
#define LOWER_PART 9000000 /* above it every tenth index stays free */

/* Each run finds and erases other keys, spread over the lower part, and new keys fill their holes.
 * REACTIVATE instead erases and restores the same keys every time. */
static void small_batch(const row *r) {
  size_t count = r->count, step = LOWER_PART / count, holes = (LARGE_MAP - LOWER_PART) / 10;
  sequence keys = keys_of(r->keys, LARGE_MAP);
  vh_map *map = full_map(r->keys, LARGE_MAP, 0);
  must(vh_map_erase_indices(map, on_device(slice(numbers(holes), LOWER_PART, 10, holes)), holes));
  void *batch = device_array(count * keys.bytes);
  int32_t *indices = index_array(count);
  while (next_run()) {
    size_t first = r->variant == REACTIVATE ? 0 : run_number();
    sequence places = slice(numbers(count), first, step, count);
    upload(batch, shuffled(slice(keys, first, step, count)));
    poison_indices(indices, count);
    if (r->variant == FIND)
      TIMED(vh_map_find(map, batch, count, indices));
    else
      TIMED_IF(r->variant == ERASE, vh_map_erase(map, batch, count, indices));
    if (run_is_checked()) expect("the old keys' indices", indices, shuffled(places));
    if (r->variant == FIND) continue;

    upload(batch, slice(keys, r->variant == REACTIVATE ? first : LARGE_MAP + first, step, count));
    poison_indices(indices, count);
    TIMED_IF(r->variant != ERASE, vh_map_activate(map, batch, count, indices, NULL));
    if (!run_is_checked()) continue;
    expect("the new keys' indices", indices, places);
    expect_found(map, batch, indices, places);
    expect_size(map, LARGE_MAP - holes);
  }
  vh_map_destroy(map);
}

/* ---- Rounds of erase and insert at full capacity ---- */

#define PARTS 10 /* a round replaces the keys at every tenth index */
#define WEARING_ROUNDS 100
#define ROUNDS_IN_A_RUN 20 /* several purges' worth, so that their cost is in the mean */

enum { WORN = 1, MISSING = 2 };

typedef struct churn {
  vh_map *map;
  sequence keys; /* index i holds key i, then key i + count, and so on */
  size_t rounds;
  void *erased, *inserted;
  int32_t *indices;
} churn;

static void current_key(const void *source, uint64_t index, void *out) {
  const churn *c = source;
  size_t replacements = (c->rounds + PARTS - 1 - index % PARTS) / PARTS;
  sequence_get(&c->keys, index + replacements * c->keys.count, out);
}

static sequence current_keys(const churn *c) {
  return computed(current_key, c, c->keys.count, c->keys.bytes);
}

static sequence part_of_round(sequence whole, size_t round) {
  return slice(whole, round % PARTS, PARTS, whole.count / PARTS);
}

static void play_round(churn *c, bool timed) {
  size_t count = c->keys.count / PARTS;
  sequence part = part_of_round(current_keys(c), c->rounds);
  upload(c->erased, shuffled(part));
  c->rounds++;
  upload(c->inserted, part);
  poison_indices(c->indices, count);
  if (timed) start_clock();
  must(vh_map_erase(c->map, c->erased, count, NULL));
  must(vh_map_activate(c->map, c->inserted, count, c->indices, NULL));
  if (timed) stop_clock();
}

static churn start_churn(const row *r) {
  churn c = {.map = full_map(r->keys, r->count, 0), .keys = keys_of(r->keys, r->count)};
  c.erased = device_array(r->count / PARTS * c.keys.bytes);
  c.inserted = device_array(r->count / PARTS * c.keys.bytes);
  c.indices = index_array(r->count);
  while (r->variant & WORN && c.rounds < WEARING_ROUNDS) play_round(&c, false);
  return c;
}

static void end_churn(churn *c) {
  if (vh_map_capacity(c->map) != c->keys.count) wrong("the map grew");
  vh_map_destroy(c->map);
}

static void churn_round(const row *r) {
  churn c = start_churn(r);
  const void *first_keys = r->variant & WORN ? NULL : on_device(c.keys);
  size_t rounds = first_keys ? 1 : ROUNDS_IN_A_RUN;
  report_mean_of(rounds);
  while (next_run()) {
    if (first_keys) {
      must(vh_map_clear(c.map));
      must(vh_map_activate(c.map, first_keys, r->count, NULL, NULL));
      c.rounds = 0;
    }
    for (size_t i = 0; i < rounds; i++) play_round(&c, true);
    if (!run_is_checked()) continue;
    expect("the indices", c.indices, part_of_round(numbers(r->count), c.rounds - 1));
    expect_contents(c.map, current_keys(&c), c.indices);
  }
  end_churn(&c);
}

/* A worn map plays one more round before each run, so that the figures span the whole way from one
 * purge to the next. */
static void churn_find(const row *r) {
  size_t count = r->count;
  bool worn = r->variant & WORN, missing = r->variant & MISSING;
  churn c = start_churn(r);
  sequence never_added = slice(c.keys, (size_t)1 << 40, 1, count);
  sequence queries = missing ? never_added : shuffled(current_keys(&c));
  void *query_array = on_device(queries);
  while (next_run()) {
    if (worn) play_round(&c, false);
    if (worn && !missing) upload(query_array, queries);
    /* Leaves the caches alike for a worn map and a fresh one. */
    must(vh_map_find(c.map, query_array, count, c.indices));
    poison_indices(c.indices, count);
    TIMED(vh_map_find(c.map, query_array, count, c.indices));
    if (run_is_checked())
      expect("the indices", c.indices, missing ? constant(-1, count) : shuffled(numbers(count)));
  }
  end_churn(&c);
}

/* clang-format off */
#define GROWTH(n)                                                                                  \
  {SIZED("more.grow", grow, n), .variant = 1},                                                     \
  {SIZED("more.grow.batches100", grow, n), .variant = 100},                                        \
  {SIZED("more.reserved.batches100", reserved, n), .variant = 100}
#define FRESH_AND_WORN(name, function, n, flags)                                                   \
  {SIZED("more.fresh." name, function, n), .variant = (flags)},                                    \
  {SIZED("more.churned." name, function, n), .variant = (flags) | WORN}
#define CHURN(n)                                                                                   \
  FRESH_AND_WORN("hit", churn_find, n, 0), FRESH_AND_WORN("miss", churn_find, n, MISSING),         \
  FRESH_AND_WORN("round", churn_round, n, 0)

const row churn_rows[] = {
    GROWTH(1e6), GROWTH(1e7),
    {SIZED("more.holes.activate", small_batch, 1e4), .variant = ACTIVATE},
    {SIZED("more.holes.reactivate", small_batch, 1e4), .variant = REACTIVATE},
    {SIZED("more.holes.find", small_batch, 1e4), .variant = FIND},
    {SIZED("more.holes.erase", small_batch, 1e4), .variant = ERASE},
    CHURN(1e6), CHURN(1e7),
    {0}};
/* clang-format on */
