/* Claiming a slot for a key, from any number of threads at once.
 *
 * A claim stores the provisional value base + position. Equal keys keep the lowest, so the winner
 * is the first appearance whatever the threads' order. Claims take only empty slots, never
 * tombstones: then a key cannot be stored twice, and emptying the slots undoes a batch exactly. */
#ifndef VH_KERNELS_MAP_CLAIM_H
#define VH_KERNELS_MAP_CLAIM_H

#include "source.h"
#include "store.h"

#define VH_NO_ROOM 0xfffffffeu

/* Where a thread claims: the whole table, or a copy of one region of it. */
typedef struct vh_site {
  uint64_t *slots;
  uint32_t buckets;
  bool is_region; /* a probe stops at the end, with VH_NO_ROOM */
  bool counted;   /* the batch might not fit, so count the slots taken and give up in time */
  uint32_t shard; /* any number that differs between threads that run together */
  uint32_t base;
} vh_site;

typedef struct vh_claim {
  uint32_t value; /* the claimer's own if it holds the slot for now; a lower one; or VH_NO_ROOM */
  uint32_t slot;
  uint32_t displaced; /* the higher value of the same key that was there, or VH_NONE */
} vh_claim;

/* A site for a batch that brings at most `most_new` keys. */
VH_INLINE vh_site vh_site_of(const vh_store *map, uint32_t most_new, uint32_t shard) {
  const vh_map_state *state = map->state;
  vh_site site = {map->table.slots,
                  4 * map->table.lines,
                  false,
                  most_new > map->capacity - state->size,
                  shard,
                  vh_provisional_base(state)};
  return site;
}

VH_INLINE bool vh_is_provisional(uint64_t slot, uint32_t base) {
  return (int32_t)slot >= (int32_t)base;
}

VH_INLINE void vh_count_taken(const vh_store *map, vh_site site, uint32_t slots) {
  vh_atomic_add(map->state->filled[site.shard % VH_FILL_SHARDS], slots);
}

/* Long probes ask this, so that a batch that cannot fit stops before it has filled the table. */
VH_INLINE bool vh_give_up(const vh_store *map) {
  vh_map_state *state = map->state;
  if (!vh_atomic_load(&state->gave_up)) {
    uint32_t size = state->size;
    VH_NO_UNROLL
    for (int i = 0; i < VH_FILL_SHARDS; i++) size += vh_atomic_load(state->filled[i]);
    if (size <= map->capacity) return false;
  }
  vh_atomic_store(&state->gave_up, 1);
  return true;
}

VH_INLINE bool vh_same_key(const vh_store *map, const vh_source *source, vh_form form,
                           uint32_t base, uint32_t position, uint32_t value) {
  vh_key key = vh_source_key(source, form, position);
  if (value < base) return vh_table_holds(&map->table, form.shape, value, key);
  return vh_key_equal(form.shape, key, vh_source_key(source, form, value - base));
}

/* Stores `mine` for the key at `position`, unless the key has a lower value already. A stale read
 * is harmless: within a batch a slot is filled once, and after that its value only falls. */
VH_INLINE vh_claim vh_claim_slot(const vh_store *map, const vh_source *source, vh_form form,
                                 vh_site site, vh_probe probe, uint32_t position, uint32_t mine) {
  vh_claim claim = {mine, 0, VH_NONE};
  for (;;) {
    vh_bucket bucket = vh_bucket_load(site.slots, probe.bucket);
    const uint32_t met = vh_bucket_last(&bucket, probe.tag);
    if (met < mine && !(probe.tag & VH_INEXACT)) { /* the usual end for a key that is not new */
      claim.value = met;
      return claim;
    }
    /* Matches come first, since erasing can leave an empty slot in front of a key. */
    uint32_t stops = vh_bucket_match(&bucket, probe.tag) | vh_bucket_match(&bucket, VH_NONE) << 4;
    for (; stops; stops &= stops - 1) {
      uint32_t stop = vh_lowest_bit(stops), value = met;
      claim.slot = 4 * probe.bucket + stop % 4;
      uint64_t *slot = site.slots + claim.slot;
      /* `met` is the last match's. Others are rare, and keeping the bucket would cost registers. */
      if (stops & (stops - 1) & 15) value = (uint32_t)vh_atomic_load64(slot);
      if (stop >= 4) {
        uint64_t seen = vh_atomic_cas64(slot, VH_EMPTY_SLOT, vh_slot(probe.tag, mine));
        if (seen == VH_EMPTY_SLOT) {
          if (site.counted) vh_count_taken(map, site, 1);
          return claim;
        }
        if (vh_slot_tag(seen) != probe.tag) continue;
        value = (uint32_t)seen;
      }
      if (probe.tag & VH_INEXACT && !vh_same_key(map, source, form, site.base, position, value))
        continue;
      if (value > mine) value = vh_atomic_min_low(slot, mine);
      if (value > mine) claim.displaced = value;
      claim.value = VH_MIN(value, mine);
      claim.slot = value == mine ? VH_NONE : claim.slot; /* another thread has this position */
      return claim;
    }
    bool wrapped = vh_probe_next(&map->table, site.buckets, &probe);
    if (site.is_region ? wrapped : site.counted && probe.step % 8 == 0 && vh_give_up(map)) break;
  }
  claim.value = VH_NO_ROOM;
  return claim;
}

#endif
