/* The table's layout, its hash function and its probe sequence.
 *
 * A slot is 8 bytes: a tag over an index. Four slots make a bucket and four buckets a 128-byte
 * line. A probe reads one bucket of each successive line, and ends at a bucket with an empty slot.
 *
 * Keys in one box are "compact": tag and place together identify them, so a lookup reads
 * nothing else. Any other match is confirmed in the key buffer. */
#ifndef VOXHASH_DETAIL_TABLE_H
#define VOXHASH_DETAIL_TABLE_H

#include "key.h"

#define VH_NONE 0xffffffffu    /* -1 as an index; also the tag of an empty slot */
#define VH_INEXACT 0x80000000u /* in a tag; bit 30 is then clear, which keeps two tags spare */
#define VH_EMPTY_SLOT 0xffffffffffffffffull
#define VH_TOMBSTONE 0xfffffffeffffffffull

typedef struct vh_table {
  uint64_t *slots;
  void *keys;
  uint32_t lines;
  uint32_t spread_bits; /* bits of each compact coordinate that choose its place, not its tag */
  uint32_t exact_steps; /* a compact key's tag is exact in this many buckets from its home */
  vh_shape shape;
  uint32_t bias[VH_MAP_MAX_DIMS]; /* moves the compact box's lowest corner to zero; even */
} vh_table;

typedef struct vh_probe {
  uint32_t bucket, tag, step;
} vh_probe;

typedef struct vh_bucket {
  uint64_t slots[4];
} vh_bucket;

/* Wellons's "lowbias32", a bijection. */
VH_INLINE uint32_t vh_mix(uint32_t h) {
  h = (h ^ h >> 16) * 0x7feb352du;
  h = (h ^ h >> 15) * 0x846ca68bu;
  return h ^ h >> 16;
}

VH_INLINE uint32_t vh_inexact(uint32_t tag) { return (tag & 0x3fffffffu) | VH_INEXACT; }

/* The low bits of each coordinate that tag and bucket hold verbatim: at most 33 in all. */
VH_INLINE uint32_t vh_verbatim_bits(int dims, int axis) {
  if (dims == 4) return axis == 0 ? 3 : 10;
  return dims == 3 ? 11 : dims == 1 ? 24 : dims == 2 ? 16 : dims == 5 ? 6 : 5;
}

/* A 2 x 2 cell of keys shares a line and a tag, and takes its four buckets. Compact cells with
 * equal tags are spaced evenly round the table by their high bits, `exact_steps` lines apart or
 * more, so they cannot meet while their tags are exact. */
VH_INLINE vh_probe vh_probe_of(const vh_table *table, int dims, int width, vh_key key) {
  const vh_shape shape = {dims, width};
  const int x_axis = shape.dims == 4;
  uint32_t tag = 0, used = 0, corner = 0, spread = 0, outside = 0, rest[VH_MAP_MAX_DIMS] = {0};
  VH_FOR_AXES(a, shape) {
    uint32_t bits = vh_verbatim_bits(shape.dims, a), in_cell = a == x_axis || a == x_axis + 1;
    uint32_t shifted = (uint32_t)key.low[a] + table->bias[a];
    tag |= (shifted & vh_below(bits)) >> in_cell << used;
    used += bits - in_cell;
    if (in_cell) corner |= (shifted & 1) << (a - x_axis);
    rest[a] = shifted >> bits;
    spread = spread << table->spread_bits | rest[a];
    outside |= rest[a] >> table->spread_bits | key.high[a];
  }
  uint32_t offset = spread << 1 << (31 - (uint32_t)shape.dims * table->spread_bits);
  if (outside) {
    offset = 0;
    VH_FOR_AXES(a, shape) {
      if (shape.width == 8) offset = vh_mix(offset + key.high[a]);
      offset = vh_mix(offset + rest[a]);
    }
    tag = vh_inexact(tag ^ offset);
  }
  /* An odd factor keeps that spacing but shuffles the order, and the bucket varies too. Otherwise a
   * lattice of wide stride would fill successive lines, which is just where probes go. */
  const uint32_t h = vh_mix(tag), line = vh_scale(h + offset * (h | 1), table->lines);
  vh_probe probe = {4 * line + ((h + corner + (offset * 0x9e3779b1u >> 30)) & 3), tag, 0};
  return probe;
}

/* The home bucket of key (x + corner % 2, y + corner / 2), from that of an even x and y. */
VH_INLINE uint32_t vh_bucket_of_corner(uint32_t bucket, uint32_t corner) {
  return (bucket & ~3u) | ((bucket + corner) & 3);
}

/* Most of that work is on constants, once the number of coordinates is one. */
VH_INLINE vh_probe vh_probe_start(const vh_table *table, vh_shape shape, vh_key key) {
  if (shape.dims == 3) return vh_probe_of(table, 3, shape.width, key);
  if (shape.dims == 4) return vh_probe_of(table, 4, shape.width, key);
  if (shape.dims == 2) return vh_probe_of(table, 2, shape.width, key);
  return vh_probe_of(table, shape.dims, shape.width, key);
}

/* Steps one line on. Returns true if that wrapped round; four laps cover every bucket. */
VH_INLINE bool vh_probe_next(const vh_table *table, uint32_t buckets, vh_probe *probe) {
  if (++probe->step == table->exact_steps) probe->tag = vh_inexact(probe->tag);
  probe->bucket += 4;
  if (probe->bucket < buckets) return false;
  probe->bucket = (probe->bucket + 1) & 3;
  return true;
}

VH_INLINE vh_bucket vh_bucket_load(const uint64_t *slots, uint32_t bucket) {
  vh_bucket loaded;
  vh_load_pair(slots + 4 * (size_t)bucket, loaded.slots);
  vh_load_pair(slots + 4 * (size_t)bucket + 2, loaded.slots + 2);
  return loaded;
}

VH_INLINE uint32_t vh_slot_tag(uint64_t slot) { return (uint32_t)(slot >> 32); }
VH_INLINE uint64_t vh_slot(uint32_t tag, uint32_t value) { return (uint64_t)tag << 32 | value; }

/* One bit for each slot that has the tag. */
VH_INLINE uint32_t vh_bucket_match(const vh_bucket *bucket, uint32_t tag) {
  uint32_t mask = 0;
  VH_UNROLL
  for (int i = 0; i < 4; i++) mask |= (uint32_t)(vh_slot_tag(bucket->slots[i]) == tag) << i;
  return mask;
}

/* Selects, since indexing would put the bucket in a GPU's slow local memory. */
VH_INLINE uint32_t vh_bucket_value(const vh_bucket *bucket, uint32_t i) {
  const uint64_t *s = bucket->slots;
  return (uint32_t)(i & 2 ? (i & 1 ? s[3] : s[2]) : (i & 1 ? s[1] : s[0]));
}

/* The value of the last slot that has the tag, or VH_NONE. */
VH_INLINE uint32_t vh_bucket_last(const vh_bucket *bucket, uint32_t tag) {
  uint32_t value = VH_NONE;
  VH_UNROLL
  for (int i = 0; i < 4; i++)
    value = vh_slot_tag(bucket->slots[i]) == tag ? (uint32_t)bucket->slots[i] : value;
  return value;
}

VH_INLINE bool vh_bucket_has_room(const vh_bucket *bucket) {
  bool room = false;
  VH_UNROLL
  for (int i = 0; i < 4; i++) room |= vh_slot_tag(bucket->slots[i]) == VH_NONE;
  return room;
}

/* Goes on to the first bucket that has the tag and returns a value from it, unconfirmed, or
 * VH_NONE. It ends because keys and tombstones together never fill the table. */
VH_INLINE uint32_t vh_table_candidate(const vh_table *table, vh_probe *probe) {
  for (;; vh_probe_next(table, 4 * table->lines, probe)) {
    vh_bucket bucket = vh_bucket_load(table->slots, probe->bucket);
    uint32_t value = vh_bucket_last(&bucket, probe->tag);
    if (value != VH_NONE || vh_bucket_has_room(&bucket)) return value;
  }
}

VH_INLINE bool vh_table_holds(const vh_table *table, vh_shape shape, uint32_t index, vh_key key) {
  return vh_key_equal(shape, vh_key_load(shape, table->keys, index), key);
}

/* Returns the key's index or VH_NONE, and leaves the probe at the bucket that decided. */
VH_INLINE uint32_t vh_table_search(const vh_table *table, vh_shape shape, vh_key key,
                                   vh_probe *probe) {
  uint32_t value = vh_table_candidate(table, probe);
  if (!(probe->tag & VH_INEXACT) || value == VH_NONE || vh_table_holds(table, shape, value, key))
    return value;
  /* Another key has the same tag, which is rare: check every match from here on. */
  for (;; vh_probe_next(table, 4 * table->lines, probe)) {
    vh_bucket bucket = vh_bucket_load(table->slots, probe->bucket);
    for (uint32_t same = vh_bucket_match(&bucket, probe->tag); same; same &= same - 1) {
      value = vh_bucket_value(&bucket, vh_lowest_bit(same));
      if (vh_table_holds(table, shape, value, key)) return value;
    }
    if (vh_bucket_has_room(&bucket)) return VH_NONE;
  }
}

VH_INLINE int32_t vh_table_find(const vh_table *table, vh_shape shape, vh_key key) {
  vh_probe probe = vh_probe_start(table, shape, key);
  return (int32_t)vh_table_search(table, shape, key, &probe);
}

/* For a table of three int32 coordinates. */
VH_INLINE int32_t vh_table_find3(const vh_table *table, int32_t x, int32_t y, int32_t z) {
  const vh_shape shape = {3, 4};
  const vh_key key = {{x, y, z}, {0}};
  return vh_table_find(table, shape, key);
}

#endif
