/* Placing the table's box of compact keys over the keys that a map has, or is about to have. */
#include "map.h"

#include <stdlib.h>

/* Smaller maps stay in a cache, where confirming a key costs little. */
#define LEAST_CAPACITY 65536

/* Added to coordinates, so that they and the ends of any box sort as unsigned words. */
#define RAISE (INT64_C(1) << 32)

/* The middle of the stretch that holds the most values, unless the present one holds as many. */
static uint64_t best_center(uint64_t *values, size_t count, uint64_t side, uint64_t center) {
  size_t most = 0;
  for (size_t i = 0; i < count; i++) most += values[i] - (center - side / 2) < side;
  if (most == count) return center;
  qsort(values, count, sizeof *values, vh_compare_words);
  for (size_t low = 0, high = 0; high < count; high++) {
    while (values[high] - values[low] >= side) low++;
    if (high - low + 1 > most) most = high - low + 1, center = (values[low] + values[high]) / 2;
  }
  return center;
}

static void center_on(vh_call *call, vh_map *map, const vh_source *source,
                      const uint32_t *occupied) {
  if (!vh_call_ok(call) || map->options.capacity < LEAST_CAPACITY) return;
  vh_key_sample samples[VH_KEY_SAMPLES];
  _Static_assert(sizeof samples <= sizeof(uint32_t[2 * VH_MAX_PARTS]), "they borrow `parts`");
  const vh_key_sampling job = {*source, occupied, (vh_key_sample *)map->storage.parts};
  vh_call_run(call, VH_PASS_sample_keys, &job, VH_KEY_SAMPLES);
  if (!vh_call_copy_and_wait(call, samples, job.samples, sizeof samples)) return;

  vh_table *table = &map->storage.store.table;
  int32_t *center = map->options.center;
  for (int a = 0; a < table->shape.dims; a++) {
    uint64_t values[VH_KEY_SAMPLES];
    size_t count = 0;
    for (int i = 0; i < VH_KEY_SAMPLES; i++)
      if (samples[i].is_valid) values[count++] = RAISE + samples[i].coordinates[a];
    const uint64_t best = best_center(values, count, vh_box_side(table, a), RAISE + center[a]);
    center[a] = (int32_t)((int64_t)best - RAISE);
  }
  vh_table_center(table, center);
}

void vh_map_center_on_batch(vh_call *call, vh_map *map, const vh_source *source) {
  center_on(call, map, source, NULL);
}

void vh_map_center_on_keys(vh_call *call, vh_map *map, uint32_t end) {
  const vh_store *store = &map->storage.store;
  const vh_source keys = {
      .data = store->table.keys, .count = end, .form = {store->table.shape, VH_FROM_KEYS}};
  center_on(call, map, &keys, store->occupied);
}
