/* The order of passes that add keys and write their values. */
#include "map.h"

static void run_steps(vh_call *call, const vh_activation *job) {
  if (!vh_call_ok(call) || call->context->backend->activate_at_once(call, job)) return;
  VH_STEP(call, claim, job);
  VH_STEP(call, rank, job);
  VH_STEP(call, finish, job);
}

/* Returns false if the batch did not fit and the map may grow. */
static bool try_activate(vh_call *call, vh_map *map, vh_activation *job) {
  const bool fixed = map->options.fixed_capacity;
  const uint32_t count = job->source.count;
  job->map = map->storage.store;
  job->parts = map->storage.parts;
  job->may_have_holes = fixed || map->may_have_holes;
  job->sorting = vh_scratch_for_sorting(call, map, count);
  if (!vh_call_ok(call)) return true;
  if (fixed || map->most_size + count <= map->options.capacity) {
    job->report = (vh_report){NULL, fixed ? &call->context->mailbox->latch : NULL};
    run_steps(call, job);
    map->most_size += count;
    return true;
  }
  job->report = (vh_report){vh_call_ask(call), NULL};
  run_steps(call, job);
  uint64_t answer = vh_call_await(call, job->report.answer);
  if (answer >> 32 == VH_FITS) map->most_size = (uint32_t)answer;
  return answer >> 32 != VH_DOES_NOT_FIT;
}

/* The storage that the call began with is kept in `original` until the call ends: its inputs may
 * lie there, and if it fails the map goes back to it. */
static void grow_to(vh_call *call, vh_map *map, const vh_source *source, size_t capacity,
                    vh_map **original) {
  if (*original)
    vh_map_resize(call, map, capacity);
  else
    *original = vh_map_move(call, map, capacity);
  if (!map->most_size) vh_map_center_on_batch(call, map, source);
}

/* The count of a refused batch may be cut short, so growth goes by an estimate that is the same on
 * every run. Should that fall short, the next round doubles. */
static void grow_for(vh_call *call, vh_map *map, const vh_source *source, vh_map **original) {
  const size_t old = map->options.capacity;
  /* Where doubling is sure to do, it spares the estimate. */
  if (map->most_size + source->count <= 2 * old) {
    grow_to(call, map, source, vh_map_next_capacity(call, map, 0), original);
    if (!vh_call_forgive(call, VH_ERROR_OUT_OF_MEMORY)) return;
  }
  const size_t size = vh_map_census(call, map).size;
  const size_t estimate = vh_map_estimate_new(call, map, source);
  const size_t needed = VH_MAX(size + VH_MIN(estimate, source->count), old + 1);
  if (!vh_call_ok(call)) return;
  size_t capacity = vh_map_next_capacity(call, map, needed);
  do grow_to(call, map, source, capacity, original);
  while (vh_map_step_back(call, needed, &capacity));
}

/* A long first batch for a map that nobody has sized is unlikely to fit, and a try is slow when all
 * of a GPU's threads fight over a tiny table. */
static void size_for_first_batch(vh_call *call, vh_map *map, const vh_source *source,
                                 vh_map **original) {
  const size_t capacity = map->options.capacity;
  if (map->options.fixed_capacity || map->most_size || capacity > VH_DEFAULT_CAPACITY ||
      source->count <= 16 * VH_DEFAULT_CAPACITY)
    return;
  size_t estimate = vh_map_estimate_new(call, map, source);
  if (estimate > 2 * capacity)
    grow_to(call, map, source, VH_MIN(estimate, source->count), original);
}

/* A short batch would leave most of a GPU idle, so its positions get up to a group each. */
static uint32_t scatter_lane_bits(const vh_call *call, const vh_rows *rows, size_t words) {
  const uint32_t lane_bits = call->context->backend->lane_bits;
  uint32_t bits = VH_MAX(rows->group_bits, lane_bits);
  while (bits < rows->group_bits + lane_bits && words << bits < (size_t)1 << 18) bits++;
  return bits;
}

static void write_values(vh_call *call, const vh_map *map, vh_map_operation operation,
                         const vh_activation *job, const void *const *values) {
  if (operation == VH_MAP_ASSIGN && map->column_count > 1)
    vh_map_assign_values(call, map, job, values);
  const size_t words = vh_word_count(job->source.count);
  for (int c = 1; c < map->column_count; c++) {
    const void *from = values ? values[c - 1] : NULL;
    if (from && operation == VH_MAP_ASSIGN) continue;
    vh_rows rows =
        vh_rows_of(call, map->storage.columns[c].data, from, vh_column_bytes(&map->options, c));
    vh_scatter scatter = {rows, (const int32_t *)job->indices, job->ranks,
                          scatter_lane_bits(call, &rows, words)};
    if (vh_rows_are_words(&rows))
      vh_call_run(call, VH_PASS_scatter_words, &scatter, words * (32 / VH_WORDS_AT_ONCE));
    else
      vh_call_run(call, VH_PASS_scatter, &scatter, words << scatter.lane_bits);
  }
}

void vh_map_add(vh_call *call, vh_map *map, vh_map_operation operation, const vh_source *source,
                const vh_batch *batch) {
  vh_activation job = {.source = *source, .is_new = batch->is_new};
  vh_scratch_for_batch(call, map, source->count, &job);
  if (batch->indices) job.indices = (uint32_t *)batch->indices;
  vh_map *original = NULL;
  size_for_first_batch(call, map, source, &original);
  while (!try_activate(call, map, &job)) grow_for(call, map, source, &original);
  write_values(call, map, operation, &job, batch->values);
  if (original && !vh_call_ok(call)) vh_map_swap_storage(map, original);
  vh_map_delete(call, original);
}

void vh_map_add_keys_alone(vh_call *call, vh_map *map, const void *keys, uint32_t count,
                           uint32_t *indices, bool *is_new) {
  if (!count) return;
  vh_activation job = {.source = {.data = keys,
                                  .count = count,
                                  .form = {map->storage.store.table.shape, VH_FROM_KEYS}},
                       .is_new = is_new};
  vh_scratch_for_batch(call, map, count, &job);
  job.indices = indices;
  try_activate(call, map, &job);
}
