/* A map's scratch. A growing map enlarges it on demand; a fixed one has all it can need. */
#include "map.h"

static void lay_out_batch(vh_layout *layout, size_t positions, vh_activation *job) {
  size_t words = vh_word_count((uint32_t)positions);
  job->lost = vh_layout_take(layout, words, sizeof(uint32_t));
  job->heads = vh_layout_take(layout, words, sizeof(uint32_t));
  job->ranks = vh_layout_take(layout, words, sizeof(vh_rank));
  job->links = vh_layout_take(layout, 2 * positions, sizeof(uint32_t)); /* assign needs all of it */
  job->slots = job->links ? job->links + positions : NULL;
  job->holes = vh_layout_take(layout, positions, sizeof(uint32_t));
  job->indices = vh_layout_take(layout, positions, sizeof(uint32_t));
}

size_t vh_scratch_batch_bytes(size_t count) {
  vh_layout sizing = {0};
  lay_out_batch(&sizing, count, &(vh_activation){0});
  return sizing.bytes;
}

static void provide_batch(vh_call *call, vh_scratch *scratch, uint32_t positions) {
  if (!vh_call_ok(call)) return;
  vh_activation job;
  vh_call_provide(call, &scratch->batch, vh_scratch_batch_bytes(positions));
  lay_out_batch(&(vh_layout){scratch->batch.data, 0}, positions, &job);
  /* `lost` must start as zero. The two arrays after it are read ahead, needed or not. */
  vh_call_fill(call, job.lost, 0, (size_t)((char *)job.links - (char *)job.lost));
  scratch->positions = vh_call_ok(call) ? positions : 0;
}

void vh_scratch_for_batch(vh_call *call, vh_map *map, uint32_t count, vh_activation *job) {
  vh_scratch *scratch = &map->scratch;
  if (count > scratch->positions && vh_call_ok(call)) {
    /* A quarter more than before if there is room, for batches that creep upward. */
    const uint32_t ample = scratch->positions + scratch->positions / 4;
    if (ample > count) provide_batch(call, scratch, ample);
    if (ample <= count || vh_call_forgive(call, VH_ERROR_OUT_OF_MEMORY))
      provide_batch(call, scratch, count);
  }
  lay_out_batch(&(vh_layout){scratch->batch.data, 0}, scratch->positions, job);
}

void *vh_scratch_for_sorting(vh_call *call, vh_map *map, uint32_t count) {
  size_t bytes =
      call->context->backend->sorting_bytes(call->context, &map->storage.store.table, count);
  if (!bytes || !vh_call_ok(call)) return NULL;
  vh_call_provide(call, &map->scratch.sorting, bytes);
  vh_call_forgive(call, VH_ERROR_OUT_OF_MEMORY); /* sorting only saves time */
  return map->scratch.sorting.data;
}

/* The sums and counts, which start as zero, come before the extremes. */
static void lay_out_reducing(vh_layout *layout, size_t rows, size_t channels, vh_reducer *job) {
  job->sums = vh_layout_take(layout, rows * channels, sizeof(uint64_t));
  job->counts = vh_layout_take(layout, rows, sizeof(uint32_t));
  job->extremes = vh_layout_take(layout, rows * channels, sizeof(vh_extremes));
}

static void provide_reducing(vh_call *call, vh_scratch *scratch, size_t rows, int channels) {
  vh_reducer unused;
  vh_layout sizing = {0};
  lay_out_reducing(&sizing, rows, (size_t)channels, &unused);
  vh_call_provide(call, &scratch->reducing, sizing.bytes);
}

void vh_scratch_for_reducing(vh_call *call, vh_map *map, vh_reducer *job) {
  size_t rows = job->io.rows, channels = (size_t)job->io.channels;
  provide_reducing(call, &map->scratch, rows, job->io.channels);
  if (!vh_call_ok(call)) return;
  lay_out_reducing(&(vh_layout){map->scratch.reducing.data, 0}, rows, channels, job);
  vh_call_fill(call, job->sums, 0, (size_t)((char *)job->extremes - (char *)job->sums));
  vh_call_fill(call, job->extremes, 0xff, rows * channels * sizeof(vh_extremes));
}

void vh_scratch_create(vh_call *call, const vh_map_options *options, const vh_table *table,
                       vh_scratch *scratch) {
  if (!options->fixed_capacity) return;
  uint32_t count = (uint32_t)options->max_batch;
  provide_batch(call, scratch, count);
  vh_call_provide(call, &scratch->sorting,
                  call->context->backend->sorting_bytes(call->context, table, count));
  if (options->max_channels)
    provide_reducing(call, scratch, options->capacity, options->max_channels);
}

void vh_scratch_destroy(vh_call *call, vh_scratch *scratch) {
  vh_call_release(call, &scratch->batch);
  vh_call_release(call, &scratch->sorting);
  vh_call_release(call, &scratch->reducing);
  scratch->positions = 0;
}
