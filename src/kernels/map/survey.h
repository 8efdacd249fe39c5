/* Reductions over a map's keys, and the estimate of how many keys a batch would add. */
#ifndef VH_KERNELS_MAP_SURVEY_H
#define VH_KERNELS_MAP_SURVEY_H

#include "source.h"
#include "store.h"

/* Every result is a minimum that starts as all ones, so a maximum is kept as its complement. */
typedef struct vh_survey {
  vh_store map;
  uint64_t *least;
  uint32_t lane_bits; /* threads that interleave over a run of indices */
} vh_survey;

/* Flipping this bit orders signed numbers as unsigned ones. */
#define VH_SIGN64 (1ull << 63)

/* 32 indices: least[a] takes the lowest coordinate, least[VH_MAP_MAX_DIMS + a] the highest. */
VH_INLINE uint64_t vh_pass_bounds(const vh_survey *job, size_t thread) {
  const vh_shape shape = job->map.table.shape;
  uint64_t low[VH_MAP_MAX_DIMS], high[VH_MAP_MAX_DIMS];
  VH_UNROLL
  for (int a = 0; a < VH_MAP_MAX_DIMS; a++) low[a] = ~0ull, high[a] = 0;
  uint32_t lane = (uint32_t)thread & vh_below(job->lane_bits);
  for (uint32_t k = 0; k < 32; k++) {
    uint32_t index = ((uint32_t)thread - lane) * 32 + (k << job->lane_bits) + lane;
    if (index >= job->map.capacity || !vh_bit_test(job->map.occupied, index)) continue;
    vh_key key = vh_key_load(shape, job->map.table.keys, index);
    VH_FOR_AXES(a, shape) {
      uint64_t ordered = (uint64_t)vh_key_get(&key, a) ^ VH_SIGN64;
      low[a] = VH_MIN(low[a], ordered), high[a] = VH_MAX(high[a], ordered);
    }
  }
  VH_FOR_AXES(a, shape) {
    vh_atomic_lower64(&job->least[a], low[a]);
    vh_atomic_lower64(&job->least[VH_MAP_MAX_DIMS + a], ~high[a]);
  }
  return 0;
}

/* One word of the bitset, from the top: least[0] takes the highest index in use plus one. */
VH_INLINE uint64_t vh_pass_extent(const vh_survey *job, size_t from_top) {
  size_t word = vh_word_count(job->map.capacity) - 1 - from_top;
  uint32_t used = job->map.occupied[word];
  if (used) vh_atomic_lower64(job->least, ~(uint64_t)(32 * word + vh_highest_bit(used) + 1));
  return 0;
}

/* One index: tallies the buckets read to find its key; least[0] takes the most. */
VH_INLINE uint64_t vh_pass_probe_lengths(const vh_survey *job, size_t index) {
  const vh_table *table = &job->map.table;
  if (!vh_bit_test(job->map.occupied, (uint32_t)index)) return 0;
  vh_key key = vh_key_load(table->shape, table->keys, index);
  vh_probe probe = vh_probe_start(table, table->shape, key);
  vh_table_search(table, table->shape, key, &probe);
  vh_atomic_lower64(job->least, ~(uint64_t)(probe.step + 1));
  return probe.step + 1;
}

#define VH_KEY_SAMPLES 256

typedef struct vh_key_sample {
  int32_t coordinates[VH_MAP_MAX_DIMS];
  uint32_t is_valid;
} vh_key_sample;

typedef struct vh_key_sampling {
  vh_source source;
  const uint32_t *occupied; /* if not NULL, the positions that hold a key */
  vh_key_sample *samples;
} vh_key_sampling;

/* One sample: a key from its own stretch of the source, if int32 can hold it. */
VH_INLINE uint64_t vh_pass_sample_keys(const vh_key_sampling *job, size_t number) {
  const vh_source *source = &job->source;
  const uint32_t end = vh_source_end(source), seed = (uint32_t)number;
  const uint32_t position = vh_scale(seed << 24 | vh_mix(seed) >> 8, end);
  vh_key key = vh_key_zero();
  vh_key_sample *sample = &job->samples[number];
  sample->is_valid = (!job->occupied || vh_bit_test(job->occupied, position)) &&
                     vh_source_fetch(source, source->form, end, position, &key);
  VH_UNROLL
  for (int a = 0; a < VH_MAP_MAX_DIMS; a++) {
    sample->coordinates[a] = key.low[a];
    sample->is_valid &= !key.high[a];
  }
  return 0;
}

/* Absent keys are hashed into bins, each of which keeps the least of a second hash. The more
 * distinct keys, the lower those are; the estimate's standard error is 1 / sqrt(bins), 1.6%. */
#define VH_SKETCH_BINS 4096

typedef struct vh_sketch {
  vh_store map;
  vh_source source;
  uint32_t *least;
} vh_sketch;

VH_INLINE uint64_t vh_sketch_as(const vh_sketch *job, vh_form form, size_t position) {
  vh_key key;
  if (!vh_source_fetch(&job->source, form, vh_source_end(&job->source), (uint32_t)position, &key))
    return 0;
  const uint64_t hash = vh_key_hash(form.shape, key);
  const uint32_t draw = (uint32_t)(hash >> 32);
  uint32_t *least = &job->least[hash % VH_SKETCH_BINS];
  if (draw < vh_atomic_load(least) &&
      (!job->map.state->size || vh_table_find(&job->map.table, form.shape, key) < 0))
    vh_atomic_lower(least, draw);
  return 0;
}

VH_INLINE uint64_t vh_pass_sketch(const vh_sketch *job, size_t position) {
  return VH_WITH_FORM(job->source.form, vh_sketch_as, job, position);
}

#endif
