/* Activating a batch, in three steps:
 *
 *   claim   every position claims its key's slot; all but a key's first are marked as lost.
 *   rank    a prefix count numbers the positions that did not lose, the holes are listed, and the
 *           batch is accepted or refused. Rank r takes the r-th free index.
 *   finish  writes indices, keys and occupancy, and makes the provisional values final, or empties
 *           their slots if the batch was refused. */
#ifndef VH_KERNELS_MAP_ACTIVATE_H
#define VH_KERNELS_MAP_ACTIVATE_H

#include "claim.h"

/* For 32 positions: which of them won, and how many before them did. */
typedef struct vh_rank {
  VH_ALIGNED(8) uint32_t won;
  uint32_t before;
} vh_rank;

typedef struct vh_activation {
  vh_store map;
  vh_source source;
  vh_report report;
  uint32_t *indices;   /* out; until then, the values that the claims met */
  bool *is_new;        /* out; may be NULL */
  bool may_have_holes; /* false spares the search for them */
  uint32_t *links;     /* for a position that held a slot and lost it: the value that beat it */
  uint32_t *slots;     /* for a position that held a slot: which. NULL if a sweep will fix them */
  uint32_t *lost;      /* bitset of the positions that add no key; all zero between calls */
  uint32_t *heads;     /* on a GPU, bitset of the positions that start a run of equal keys */
  vh_rank *ranks;
  uint32_t *holes; /* the lowest free indices below `base` */
  uint32_t *parts; /* 2 * VH_MAX_PARTS sums */
  void *sorting;   /* the back end's own scratch; NULL if it asked for none */
} vh_activation;

/* ---- Claim ---- */

VH_INLINE void vh_record_loss(const vh_activation *job, uint32_t position, uint32_t to_value) {
  job->links[position] = to_value;
  vh_bit_set(job->lost, position);
}

VH_INLINE vh_claim vh_claim_position(const vh_activation *job, vh_form form, vh_site site,
                                     vh_probe probe, uint32_t position) {
  uint32_t mine = site.base + position;
  vh_claim claim = vh_claim_slot(&job->map, &job->source, form, site, probe, position, mine);
  if (claim.displaced != VH_NONE) vh_record_loss(job, claim.displaced - site.base, mine);
  if (claim.value == mine && !site.is_region && job->slots) job->slots[position] = claim.slot;
  return claim;
}

/* ---- Rank ---- */

VH_INLINE vh_bits vh_winner_bits(const vh_activation *job) {
  vh_bits bits = {job->lost, job->source.count, ~0u};
  return bits;
}

VH_INLINE vh_listing vh_hole_listing(const vh_activation *job, uint32_t base, uint32_t size) {
  vh_listing listing = {{job->map.occupied, base > size ? base : 0, ~0u},
                        job->holes,
                        job->source.count,
                        NULL,
                        job->parts + VH_MAX_PARTS};
  return listing;
}

VH_INLINE void vh_close_activation(const vh_activation *job, uint32_t winners) {
  const vh_outcome opened = job->map.state->outcome;
  vh_close_batch(&job->map, job->report, opened, winners,
                 vh_judge_batch(&job->map, job->map.state->gave_up, opened.size_before + winners));
}

/* ---- Finish ---- */

VH_INLINE uint32_t vh_index_of_rank(const vh_activation *job, vh_outcome outcome, uint32_t rank) {
  return rank < outcome.base - outcome.size_before ? job->holes[rank] : outcome.size_before + rank;
}

/* If every position won and there are no holes, the provisional values are final already. */
VH_INLINE bool vh_is_identity(const vh_activation *job, vh_outcome outcome) {
  return outcome.added == job->source.count && outcome.base == outcome.size_before;
}

#define VH_RESOLVE_MOST 4

/* Turns `count` values into final indices together, so that their loads overlap. Old indices and
 * VH_NONE stay. Links lead only to lower values, so every chain ends. */
VH_INLINE void vh_resolve(const vh_activation *job, vh_outcome outcome, uint32_t *values,
                          int count) {
  vh_rank ranks[VH_RESOLVE_MOST] = {{0, 0}};
  int32_t positions[VH_RESOLVE_MOST] = {0}; /* negative for a value that is final */
  VH_UNROLL
  for (int k = 0; k < count; k++) positions[k] = (int32_t)(values[k] - outcome.base);
  VH_NO_UNROLL
  for (bool follows = true; follows;) {
    follows = false;
    VH_UNROLL
    for (int k = 0; k < count; k++)
      if (positions[k] >= 0) ranks[k] = job->ranks[(uint32_t)positions[k] / 32];
    VH_UNROLL
    for (int k = 0; k < count; k++) {
      const bool lost = (positions[k] >= 0) & (~ranks[k].won >> (positions[k] & 31) & 1);
      if (lost) positions[k] = (int32_t)(job->links[(uint32_t)positions[k]] - outcome.base);
      follows |= lost;
    }
  }
  VH_UNROLL
  for (int k = 0; k < count; k++) {
    const uint32_t earlier = vh_popcount(ranks[k].won & vh_below(positions[k] & 31));
    values[k] = positions[k] < 0 ? (uint32_t)positions[k] + outcome.base
                                 : vh_index_of_rank(job, outcome, ranks[k].before + earlier);
  }
}

/* Stores a winner's key and, unless a sweep will, its final index. */
VH_INLINE void vh_adopt(const vh_activation *job, vh_form form, uint32_t position, uint32_t index,
                        bool fix_slot) {
  uint32_t slot = fix_slot ? job->slots[position] : 0;
  vh_key_store(form.shape, job->map.table.keys, index, vh_source_key(&job->source, form, position));
  if (fix_slot) vh_store_low(job->map.table.slots + slot, index);
}

/* Takes a winner's claim back. Every slot that a batch took is held by one of its winners. */
VH_INLINE void vh_disown(const vh_activation *job, uint32_t position) {
  job->map.table.slots[job->slots[position]] = VH_EMPTY_SLOT;
}

/* Makes the provisional values among four slots final, or empties them if the batch was refused.
 * Returns whether there were any. */
VH_INLINE bool vh_settle_slots(const vh_activation *job, vh_outcome outcome, uint64_t slots[4]) {
  uint32_t values[4];
  bool any = false;
  VH_UNROLL
  for (int k = 0; k < 4; k++) {
    bool provisional = vh_is_provisional(slots[k], outcome.base);
    if (provisional && outcome.refused) slots[k] = VH_EMPTY_SLOT;
    values[k] = (uint32_t)slots[k];
    any |= provisional;
  }
  vh_resolve(job, outcome, values, 4);
  VH_UNROLL
  for (int k = 0; k < 4; k++) slots[k] = vh_slot(vh_slot_tag(slots[k]), values[k]);
  return any;
}

/* New keys take the lowest free indices, so every index up to the last new one is now in use.
 * Thread `lane` of `lanes` marks its share of them. */
VH_INLINE void vh_mark_occupied(const vh_activation *job, vh_outcome outcome, uint32_t lane,
                                uint32_t lanes) {
  if (!outcome.added) return;
  uint32_t end = vh_index_of_rank(job, outcome, outcome.added - 1) + 1;
  uint32_t word = vh_index_of_rank(job, outcome, 0) / 32 + lane;
  for (; word < end / 32; word += lanes) job->map.occupied[word] = ~0u;
  if (word == end / 32 && end % 32) vh_atomic_or(&job->map.occupied[word], vh_below(end % 32));
}

#endif
