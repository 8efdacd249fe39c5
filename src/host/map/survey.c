/* Calls that read the whole map: its listing, its bounds and its statistics. */
#include "map.h"

vh_status vh_map_active_indices(const vh_map *map, int32_t *indices, size_t max_count,
                                int32_t *count) {
  VH_NOT_NULL(map);
  VH_REQUIRE(indices || !max_count, "`indices` is NULL, but `max_count` is %zu", max_count);
  const vh_store *store = &map->storage.store;
  vh_listing job = {.bits = {store->occupied, store->capacity, 0},
                    .limit = (uint32_t)VH_MIN(max_count, store->capacity),
                    .parts = map->storage.parts};
  vh_call call;
  vh_map_begin_batch(&call, map);
  if (job.limit && !call.capturing && vh_call_is_host(&call, indices)) {
    uint32_t size = vh_map_census(&call, map).size; /* so that only what is written comes back */
    job.limit = VH_MIN(job.limit, size);
  }
  job.positions = vh_call_output(&call, indices, job.limit * sizeof *indices, 4, "indices");
  job.total = vh_call_output(&call, count, sizeof *count, 4, "count");
  VH_STEP(&call, list, &job);
  return vh_call_end(&call);
}

/* Runs a survey over `count` elements. results[0] takes its tally, and the rest its minima. */
static void survey(vh_call *call, const vh_map *map, vh_pass pass, size_t count, uint64_t *results,
                   size_t result_count) {
  size_t bytes = result_count * sizeof *results;
  memset(results, 0xff, bytes);
  results[0] = 0;
  uint64_t *on_device = vh_call_temporary(call, bytes);
  if (!on_device) return;
  vh_call_copy(call, on_device, results, bytes);
  vh_survey job = {map->storage.store, on_device + 1, call->context->backend->lane_bits};
  vh_call_launch(call, pass, &job,
                 (vh_launch){.count = count, .tally = on_device, .wide_tally = true});
  vh_call_copy_and_wait(call, results, on_device, bytes);
}

vh_status vh_map_bounds(const vh_map *map, int64_t *min, int64_t *max) {
  VH_NOT_NULL(map);
  VH_NOT_NULL(min);
  VH_NOT_NULL(max);
  const size_t lanes = (size_t)1 << map->context->backend->lane_bits;
  uint64_t results[1 + 2 * VH_MAP_MAX_DIMS];
  vh_call call;
  vh_call_begin(&call, map->context);
  survey(&call, map, VH_PASS_bounds, VH_DIV_UP(map->options.capacity, 32 * lanes) * lanes, results,
         1 + 2 * VH_MAP_MAX_DIMS);
  VH_TRY(vh_call_end(&call));
  for (int a = 0; a < map->options.dims; a++) {
    min[a] = (int64_t)(results[1 + a] ^ VH_SIGN64);
    max[a] = (int64_t)(~results[1 + VH_MAP_MAX_DIMS + a] ^ VH_SIGN64);
  }
  return VH_OK;
}

uint32_t vh_map_extent(vh_call *call, const vh_map *map) {
  uint64_t results[2];
  survey(call, map, VH_PASS_extent, vh_word_count(map->storage.store.capacity), results, 2);
  return (uint32_t)~results[1];
}

size_t vh_map_estimate_new(vh_call *call, const vh_map *map, const vh_source *source) {
  uint32_t least[VH_SKETCH_BINS];
  vh_sketch job = {map->storage.store, *source, NULL};
  vh_buffer bins = vh_call_allocate(call, sizeof least);
  job.least = bins.data;
  vh_call_fill(call, job.least, 0xff, sizeof least);
  vh_call_run(call, VH_PASS_sketch, &job, source->count);
  bool answered = vh_call_copy_and_wait(call, least, job.least, sizeof least);
  vh_call_release(call, &bins);
  if (!answered) return 0;
  /* A bin's least draw is exponential in its number of keys, cut off at 1. The likeliest rate is
   * the bins that were hit over the sum of the draws. The margin is four standard errors. */
  uint64_t hit = 0, sum = 0;
  for (int bin = 0; bin < VH_SKETCH_BINS; bin++) hit += least[bin] != VH_NONE, sum += least[bin];
  uint64_t estimate = (hit * VH_SKETCH_BINS << 32) / (sum + 1);
  return estimate + estimate / 16 + 16;
}

static void count_bytes(const vh_map *map, vh_map_stats *stats) {
  const vh_storage *storage = &map->storage;
  const vh_scratch *scratch = &map->scratch;
  stats->bytes = storage->slots.bytes + storage->books.bytes + storage->columns[0].bytes;
  for (int c = 1; c < map->column_count; c++) stats->value_bytes += storage->columns[c].bytes;
  stats->scratch_bytes = scratch->batch.bytes + scratch->sorting.bytes + scratch->reducing.bytes;
}

size_t vh_map_bytes(const vh_map *map) {
  vh_map_stats stats = {0};
  count_bytes(map, &stats);
  return stats.bytes + stats.value_bytes + stats.scratch_bytes;
}

vh_status vh_map_get_stats(const vh_map *map, vh_map_stats *stats) {
  VH_NOT_NULL(map);
  uint64_t results[2];
  vh_call call;
  vh_call_begin(&call, map->context);
  const vh_census census = vh_map_census(&call, map);
  survey(&call, map, VH_PASS_probe_lengths, census.end, results, 2);
  VH_TRY(vh_call_end(&call));
  vh_map_stats ours = {.size = census.size,
                       .capacity = map->options.capacity,
                       .tombstones = census.tombstones,
                       .load = (census.size + census.tombstones) /
                               (16.0 * map->storage.store.table.lines),
                       .mean_probe = census.size ? (double)results[0] / census.size : 0,
                       .max_probe = ~results[1]};
  count_bytes(map, &ours);
  return VH_WRITE_STRUCT(vh_map_stats, stats, &ours);
}
