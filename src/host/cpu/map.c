/* The map's hot passes on the CPU. They take keys a word of 32 at a time, and prefetch every home
 * bucket before they probe the first, so that the cache misses overlap. */
#include "cpu.h"

#define GRAIN 4096 /* a multiple of 32, so that no two threads share a word of a bitset */

typedef struct group {
  uint32_t live; /* a bit for each key */
  vh_key keys[32];
  vh_probe probes[32];
} group;

VH_INLINE void group_add(group *g, const vh_table *table, vh_shape shape, uint32_t k) {
  g->live |= 1u << k;
  g->probes[k] = vh_probe_start(table, shape, g->keys[k]);
  vh_prefetch(table->slots + 4 * (size_t)g->probes[k].bucket);
}

VH_INLINE uint64_t claim_as(const vh_activation *job, vh_form form, uint32_t begin, uint32_t end) {
  const vh_site site = vh_site_of(&job->map, job->source.count, begin / GRAIN);
  const uint32_t live_end = vh_source_end(&job->source);
  for (uint32_t first = begin; first < end; first += 32) {
    if (vh_atomic_load(&job->map.state->gave_up)) {
      job->lost[first / 32] = ~0u;
      continue;
    }
    const uint32_t count = VH_MIN(end - first, 32);
    uint32_t repeats = 0, won = 0;
    group g;
    g.live = 0;
    for (uint32_t k = 0; k < count; k++) {
      if (!vh_source_fetch(&job->source, form, live_end, first + k, &g.keys[k])) continue;
      if (k && (g.live | repeats) >> (k - 1) & 1 &&
          vh_key_equal(form.shape, g.keys[k], g.keys[k - 1]))
        repeats |= 1u << k;
      else
        group_add(&g, &job->map.table, form.shape, k);
    }
    for (uint32_t k = 0, value = VH_NONE; k < count; k++) {
      if (g.live >> k & 1) {
        value = vh_claim_position(job, form, site, g.probes[k], first + k).value;
        won |= (uint32_t)(value == site.base + first + k) << k;
      } else if (!(repeats >> k & 1)) {
        value = VH_NONE;
      }
      job->indices[first + k] = value;
    }
    if (~won) vh_atomic_or(&job->lost[first / 32], ~won);
  }
  return 0;
}

VH_INLINE uint64_t finish_as(const vh_activation *job, vh_form form, uint32_t begin, uint32_t end) {
  const vh_outcome outcome = job->map.state->outcome;
  const bool fix_slots = !vh_is_identity(job, outcome);
  for (uint32_t position = begin; position < end; position++) {
    uint32_t index = outcome.refused ? VH_NONE : job->indices[position];
    bool won = job->ranks[position / 32].won >> position % 32 & 1;
    if (won && outcome.refused) vh_disown(job, position);
    won &= !outcome.refused;
    if (fix_slots) vh_resolve(job, outcome, &index, 1);
    job->indices[position] = index;
    if (job->is_new) job->is_new[position] = won;
    if (won) vh_adopt(job, form, position, index, fix_slots);
  }
  return 0;
}

/* The keys that confirm inexact tags are prefetched together too. */
VH_INLINE void find_group(const vh_table *table, vh_shape shape, group *g, uint32_t found[32]) {
  uint32_t unsure = 0;
  for (uint32_t left = g->live; left; left &= left - 1) {
    uint32_t k = vh_lowest_bit(left);
    found[k] = vh_table_candidate(table, &g->probes[k]);
    if (found[k] == VH_NONE || !(g->probes[k].tag & VH_INEXACT)) continue;
    unsure |= 1u << k;
    vh_prefetch((const char *)table->keys + found[k] * vh_key_bytes(shape));
  }
  for (; unsure; unsure &= unsure - 1) {
    uint32_t k = vh_lowest_bit(unsure);
    if (!vh_table_holds(table, shape, found[k], g->keys[k]))
      found[k] = vh_table_search(table, shape, g->keys[k], &g->probes[k]);
  }
}

/* Plain finds are those with one offset of zero. */
VH_INLINE uint64_t find_as(const vh_lookup *job, vh_form form, uint32_t begin, uint32_t end) {
  const uint32_t live_end = vh_source_end(&job->source), each = VH_MAX(job->offset_count, 1);
  for (uint32_t first = begin; first < end; first += 32) {
    const uint32_t count = VH_MIN(end - first, 32);
    for (uint32_t offset = 0; offset < each; offset++) {
      vh_step step = job->offset_count ? vh_step_of(job, form.shape, offset) : (vh_step){{0}};
      group g;
      g.live = 0;
      for (uint32_t k = 0; k < count; k++)
        if (vh_source_fetch(&job->source, form, live_end, first + k, &g.keys[k]) &&
            (!job->offset_count || vh_key_step(form.shape, &g.keys[k], step)))
          group_add(&g, &job->table, form.shape, k);
      uint32_t found[32];
      find_group(&job->table, form.shape, &g, found);
      for (uint32_t k = 0; k < count; k++)
        job->indices[(size_t)(first + k) * each + offset] =
            g.live >> k & 1 ? (int32_t)found[k] : -1;
    }
  }
  return 0;
}

VH_INLINE uint64_t claim_range_body(const void *job, size_t begin, size_t end) {
  const vh_activation own = *(const vh_activation *)job;
  return VH_WITH_FORM(own.source.form, claim_as, &own, (uint32_t)begin, (uint32_t)end);
}
VH_VECTORISED(claim_range)

VH_INLINE uint64_t finish_range_body(const void *job, size_t begin, size_t end) {
  const vh_activation own = *(const vh_activation *)job;
  return VH_WITH_FORM(own.source.form, finish_as, &own, (uint32_t)begin, (uint32_t)end);
}
VH_VECTORISED(finish_range)

static uint64_t find_range(const void *job, size_t begin, size_t end) {
  const vh_lookup own = *(const vh_lookup *)job;
  return VH_WITH_FORM(own.source.form, find_as, &own, (uint32_t)begin, (uint32_t)end);
}

void vh_cpu_claim(vh_call *call, const vh_activation *job) {
  job->map.state->outcome = vh_open_batch(job->map.state);
  vh_cpu_for(call, claim_range, job, job->source.count, GRAIN);
}

void vh_cpu_rank(vh_call *call, const vh_activation *job) {
  (void)call;
  const vh_outcome *outcome = &job->map.state->outcome;
  uint32_t winners = 0;
  for (uint32_t word = 0; word < vh_word_count(job->source.count); word++) {
    uint32_t won = vh_bits_word(vh_winner_bits(job), word);
    job->ranks[word] = (vh_rank){won, winners};
    job->lost[word] = 0;
    winners += vh_popcount(won);
  }
  vh_listing holes = vh_hole_listing(job, outcome->base, outcome->size_before);
  holes.limit = VH_MIN(winners, outcome->base - outcome->size_before);
  vh_cpu_list_words(&holes, 0, vh_word_count(holes.bits.count), 0);
  vh_close_activation(job, winners);
}

void vh_cpu_finish(vh_call *call, const vh_activation *job) {
  const vh_outcome outcome = job->map.state->outcome;
  vh_cpu_for(call, finish_range, job, job->source.count, GRAIN);
  vh_mark_occupied(job, outcome, 0, 1);
}

void vh_cpu_find(vh_call *call, const vh_lookup *job) {
  size_t grain = VH_MAX(GRAIN / VH_MAX(job->offset_count, 1), 32);
  vh_cpu_for(call, find_range, job, job->source.count, grain);
}
