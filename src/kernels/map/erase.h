/* Erasing by index, and rebuilding the table from the key buffer.
 *
 * No probe has ever passed a bucket that has an empty slot, so a key there is simply emptied. Only
 * in a full bucket does it leave a tombstone. Past a limit, the table is wiped and rebuilt. */
#ifndef VH_KERNELS_MAP_ERASE_H
#define VH_KERNELS_MAP_ERASE_H

#include "claim.h"

typedef struct vh_erasure {
  vh_store map;
  vh_source source; /* of int32 indices */
} vh_erasure;

/* Tallies that are added to the size and the tombstones together. */
#define VH_ONE_KEY_LESS (~0ull)
#define VH_ONE_TOMBSTONE (1ull << 32)

/* Keeps the load at or under 5/8. */
VH_INLINE uint32_t vh_tombstone_limit(const vh_store *map) { return 2 * map->table.lines; }

VH_INLINE uint64_t vh_vacated_slot(const vh_bucket *bucket) {
  return vh_bucket_has_room(bucket) ? VH_EMPTY_SLOT : VH_TOMBSTONE;
}

/* Clears the bit of a position's index. Returns the index if it was in use, or else VH_NONE. */
VH_INLINE uint32_t vh_unmark_position(const vh_erasure *job, size_t position) {
  if (position == 0) job->map.state->purging = 0;
  if (!vh_source_admits(&job->source, vh_source_end(&job->source), (uint32_t)position))
    return VH_NONE;
  const uint32_t index = ((const uint32_t *)job->source.data)[position], bit = 1u << index % 32;
  if (index >= job->map.capacity) return VH_NONE;
  return vh_atomic_and(&job->map.occupied[index / 32], ~bit) & bit ? index : VH_NONE;
}

/* One position: frees its index and its slot. */
VH_INLINE uint64_t vh_pass_release(const vh_erasure *job, size_t position) {
  const vh_table *table = &job->map.table;
  const uint32_t index = vh_unmark_position(job, position);
  if (index == VH_NONE) return 0;
  vh_key key = vh_key_load(table->shape, table->keys, index);
  vh_probe probe = vh_probe_start(table, table->shape, key);
  for (;; vh_probe_next(table, 4 * table->lines, &probe)) {
    vh_bucket bucket = vh_bucket_load(table->slots, probe.bucket);
    uint64_t vacated = vh_vacated_slot(&bucket);
    VH_UNROLL
    for (uint32_t i = 0; i < 4; i++) {
      if ((uint32_t)bucket.slots[i] != index) continue;
      vh_atomic_store64(table->slots + 4 * (size_t)probe.bucket + i, vacated);
      return VH_ONE_KEY_LESS + (vacated == VH_TOMBSTONE ? VH_ONE_TOMBSTONE : 0);
    }
  }
}

/* A long batch takes the next three passes instead. Nothing waits for what its atomics return.
 * One position: frees its index. */
VH_INLINE uint64_t vh_pass_unmark(const vh_erasure *job, size_t position) {
  if (position == 0) job->map.state->size = 0;
  vh_unmark_position(job, position);
  return 0;
}

/* One word of the bitset: tallies the new size. */
VH_INLINE uint64_t vh_pass_recount(const vh_store *map, size_t word) {
  return vh_popcount(map->occupied[word]);
}

VH_INLINE void vh_empty_pair(const vh_store *map, size_t pair) {
  const uint64_t empty[2] = {VH_EMPTY_SLOT, VH_EMPTY_SLOT};
  vh_store_pair(map->table.slots + 2 * pair, empty);
}

/* One bucket: vacates the slots whose index is free. A map with no key keeps no tombstone, so its
 * table need not be read. */
VH_INLINE uint64_t vh_pass_sweep(const vh_store *map, size_t number) {
  if (map->state->size == 0) {
    if (number == 0) map->state->tombstones = 0;
    vh_empty_pair(map, number);
    vh_empty_pair(map, number + 4 * (size_t)map->table.lines);
    return 0;
  }
  vh_bucket bucket = vh_bucket_load(map->table.slots, (uint32_t)number);
  const uint64_t vacated = vh_vacated_slot(&bucket);
  uint32_t freed = 0;
  VH_UNROLL
  for (int i = 0; i < 4; i++) {
    const uint32_t index = (uint32_t)bucket.slots[i];
    const bool is_freed = index != VH_NONE && !vh_bit_test(map->occupied, index);
    bucket.slots[i] = is_freed ? vacated : bucket.slots[i];
    freed += is_freed;
  }
  if (freed) {
    vh_store_pair(map->table.slots + 4 * number, bucket.slots);
    vh_store_pair(map->table.slots + 4 * number + 2, bucket.slots + 2);
  }
  return vacated == VH_TOMBSTONE ? freed : 0;
}

/* Two slots: empties them. */
VH_INLINE uint64_t vh_pass_wipe(const vh_store *map, size_t pair) {
  if (pair == 0) map->state->purging = 1;
  vh_empty_pair(map, pair);
  return 0;
}

VH_INLINE bool vh_reenter_as(const vh_store *map, vh_form form, uint32_t index) {
  const vh_source keys = {map->table.keys, NULL, NULL, map->capacity, form, 0, {0, 0, 0}};
  const vh_site site = {map->table.slots, 4 * map->table.lines, false, false, 0, map->capacity};
  /* A CPU thread goes through the indices in order, and has no other way to overlap its misses. */
  const uint32_t ahead = index + 24;
  if (VH_EITHER(false, ahead < map->capacity) && vh_bit_test(map->occupied, ahead)) {
    vh_probe later = vh_probe_start(&map->table, form.shape, vh_source_key(&keys, form, ahead));
    vh_prefetch(site.slots + 4 * (size_t)later.bucket);
  }
  vh_probe probe = vh_probe_start(&map->table, form.shape, vh_source_key(&keys, form, index));
  vh_claim claim = vh_claim_slot(map, &keys, form, site, probe, index, index);
  return claim.value != index || claim.displaced != VH_NONE;
}

/* One index: enters its key in a wiped table. Tallies repeated keys, which only a file can hold. */
VH_INLINE uint64_t vh_pass_reenter(const vh_store *map, size_t index) {
  if (index == 0) map->state->tombstones = 0;
  if (!vh_bit_test(map->occupied, (uint32_t)index)) return 0;
  const vh_form form = {map->table.shape, VH_FROM_KEYS};
  return vh_form_is(form, 3, VH_FROM_KEYS)
             ? vh_reenter_as(map, vh_form_of(3, VH_FROM_KEYS), (uint32_t)index)
             : vh_reenter_as(map, form, (uint32_t)index);
}

#endif
