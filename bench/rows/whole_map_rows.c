/* Calls on a full map as a whole. */
#include "maps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void list(const row *r) {
  vh_map *map = full_map(r->keys, r->count, 0);
  int32_t *indices = index_array(r->count), *count = index_array(1);
  while (next_run()) {
    poison_indices(indices, r->count);
    poison_indices(count, 1);
    TIMED(vh_map_active_indices(map, indices, r->count, count));
    if (!run_is_checked()) continue;
    expect("the indices", indices, numbers(r->count));
    expect("the counts", count, constant((int32_t)r->count, 1));
  }
  vh_map_destroy(map);
}

static void clear(const row *r) {
  vh_map *map = empty_map(r->keys, r->count, 0);
  const void *keys = on_device(keys_of(r->keys, r->count));
  int32_t *indices = index_array(r->count);
  while (next_run()) {
    must(vh_map_activate(map, keys, r->count, NULL, NULL));
    TIMED(vh_map_clear(map));
    if (!run_is_checked()) continue;
    expect_size(map, 0);
    expect_found(map, keys, indices, constant(-1, r->count));
  }
  vh_map_destroy(map);
}

/* Over all of int32 each end belongs to one key, so a call that skips keys may miss it. */
static void bounds(const row *r) {
  vh_map *map = full_map(&wide_keys, r->count, 0);
  const int32_t *coordinates = on_host(keys_of(&wide_keys, r->count));
  int64_t wanted[6] = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MIN, INT64_MIN, INT64_MIN};
  for (size_t i = 0; i < 3 * r->count; i++) {
    if (coordinates[i] < wanted[i % 3]) wanted[i % 3] = coordinates[i];
    if (coordinates[i] > wanted[3 + i % 3]) wanted[3 + i % 3] = coordinates[i];
  }
  while (next_run()) {
    int64_t box[6] = {0};
    TIMED(vh_map_bounds(map, box, box + 3));
    if (run_is_checked()) expect("the bounds", box, array_of(wanted, 6, sizeof *wanted));
  }
  vh_map_destroy(map);
}

/* ---- Calls that move keys and values ---- */

static vh_map *map_with_values(const row *r) {
  vh_map *map = full_map(r->keys, r->count, sizeof(int32_t));
  upload(vh_map_values(map, 0), sample_values(r->count));
  return map;
}

/* The map must hold every `step`th of the row's keys and values. */
static void expect_entries(const row *r, vh_map *map, size_t step) {
  size_t count = r->count / step;
  expect_contents(map, slice(keys_of(r->keys, count), 0, step, count), index_array(count));
  expect("the values", vh_map_values(map, 0), slice(sample_values(count), 0, step, count));
}

static void index_after_compaction(const void *source, uint64_t old, void *out) {
  (void)source;
  *(int32_t *)out = old % 2 ? -1 : (int32_t)(old / 2);
}

/* Every other index is free. */
static void compact(const row *r) {
  size_t count = r->count;
  vh_map *map = empty_map(r->keys, count, sizeof(int32_t));
  const void *keys = on_device(keys_of(r->keys, count)), *values = on_device(sample_values(count));
  const int32_t *odd = on_device(slice(numbers(count), 1, 2, count / 2));
  int32_t *new_from_old = index_array(count);
  while (next_run()) {
    must(vh_map_clear(map));
    must(vh_map_insert(map, keys, count, &values, NULL, NULL));
    must(vh_map_erase_indices(map, odd, count / 2));
    poison_indices(new_from_old, count);
    TIMED(vh_map_compact(map, new_from_old));
    if (!run_is_checked()) continue;
    expect("the new indices", new_from_old,
           computed(index_after_compaction, NULL, count, sizeof(int32_t)));
    expect_entries(r, map, 2);
  }
  vh_map_destroy(map);
}

static void finish_with_copy(const row *r, vh_map *copy) {
  if (run_is_checked()) expect_entries(r, copy, 1);
  poison(vh_map_values(copy, 0), r->count * sizeof(int32_t)); /* the next may get this memory */
  vh_map_destroy(copy);
}

static void clone_map(const row *r) {
  vh_map *map = map_with_values(r), *copy = NULL;
  while (next_run()) {
    TIMED(vh_map_clone(map, context, &copy));
    finish_with_copy(r, copy);
  }
  vh_map_destroy(map);
}

enum { SAVE, LOAD };

static void save_and_load(const row *r) {
  const char *path = temporary_file();
  vh_map *map = map_with_values(r), *copy = NULL;
  while (next_run()) {
    TIMED_IF(r->variant == SAVE, vh_map_save(map, path));
    TIMED_IF(r->variant == LOAD, vh_map_load(context, path, NULL, &copy));
    remove(path);
    finish_with_copy(r, copy);
  }
  vh_map_destroy(map);
}

const row whole_map_rows[] = {{SIZED("list", list, 1e7)},
                              {SIZED("clear", clear, 1e7)},
                              {SIZED("more.bounds", bounds, 1e6)},
                              {SIZED("more.bounds", bounds, 1e7)},
                              {SIZED("more.compact", compact, 1e6)},
                              {SIZED("more.compact", compact, 1e7)},
                              {SIZED("more.clone", clone_map, 1e6)},
                              {SIZED("more.clone", clone_map, 1e7)},
                              {SIZED("more.save", save_and_load, 1e6), .variant = SAVE},
                              {SIZED("more.load", save_and_load, 1e6), .variant = LOAD},
                              {0}};
