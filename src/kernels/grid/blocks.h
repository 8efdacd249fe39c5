/* Whole blocks: their order, the record of which have changed, and the passes that save, load and
 * erase them. */
#ifndef VH_KERNELS_GRID_BLOCKS_H
#define VH_KERNELS_GRID_BLOCKS_H

#include "cell.h"
#include "kernels/lanes.h"
#include "kernels/map/store.h"

/* Each coordinate of a key is from minus this to one below it, so a key fits a 63-bit code. */
#define VH_BLOCK_KEY_LIMIT (1 << 20)

VH_INLINE bool vh_key_is_legal(const int32_t *key) {
  bool legal = true;
  for (int a = 0; a < 3; a++) legal &= key[a] >= -VH_BLOCK_KEY_LIMIT && key[a] < VH_BLOCK_KEY_LIMIT;
  return legal;
}

typedef struct vh_blocks {
  vh_store map;
  uint64_t *shapes, *tints; /* `tints` is NULL without colour */
  uint32_t *changed;        /* a bit for each index whose voxels or key changed since meshing */
} vh_blocks;

VH_INLINE const int32_t *vh_key_at(const vh_blocks *blocks, size_t index) {
  return (const int32_t *)blocks->map.table.keys + 3 * index;
}

VH_INLINE vh_field vh_field_of_blocks(const vh_blocks *blocks) {
  vh_field field = {blocks->map.table, blocks->shapes, blocks->tints, 1};
  return field;
}

/* The block's index, or -1. */
VH_INLINE int32_t vh_block_index(const vh_blocks *blocks, const int32_t *key) {
  return vh_table_find3(&blocks->map.table, key[0], key[1], key[2]);
}

VH_INLINE vh_voxel vh_voxel_of(const vh_blocks *blocks, size_t index, uint32_t voxel) {
  const size_t at = index * VH_BLOCK_VOXELS + voxel;
  vh_voxel found = {blocks->shapes[at], blocks->tints ? blocks->tints[at] : 0};
  return found;
}

typedef struct vh_telling {
  const uint32_t *word;
  uint64_t *answer;
} vh_telling;

/* One element: answers the host with a word, and a bit above it since no answer may be zero. */
VH_INLINE uint64_t vh_pass_tell(const vh_telling *job, size_t only) {
  (void)only;
  vh_atomic_store64(job->answer, 1ull << 32 | *job->word);
  return 0;
}

/* ---- Order ---- */

typedef struct vh_ordered {
  VH_ALIGNED(16) uint64_t code;
  uint64_t index;
} vh_ordered;

/* Ascends with z, then y, then x. */
VH_INLINE uint64_t vh_block_code(const int32_t *key) {
  uint64_t code = 0;
  for (int a = 0; a < 3; a++) code |= (uint64_t)(key[a] + VH_BLOCK_KEY_LIMIT) << 21 * a;
  return code;
}

VH_INLINE void vh_key_of_code(uint64_t code, int32_t *key) {
  for (int a = 0; a < 3; a++) key[a] = (int32_t)(code >> 21 * a & 0x1fffff) - VH_BLOCK_KEY_LIMIT;
}

/* Blocks that are left out sort after all others. */
VH_INLINE vh_ordered vh_order_entry(const vh_blocks *blocks, size_t index, bool left_out) {
  vh_ordered entry = {left_out ? 1ull << 63 : vh_block_code(vh_key_at(blocks, index)), index};
  return entry;
}

/* ---- Files ---- */

/* A block's record in a file: its key and a zero in two words, then its one or two buffers. */
#define VH_RECORD_KEY_WORDS 2

VH_INLINE size_t vh_record_words(bool colored) {
  return VH_RECORD_KEY_WORDS + (colored ? 2 : 1) * VH_BLOCK_VOXELS;
}

typedef struct vh_packing {
  vh_blocks blocks;
  vh_ordered *order;
  uint64_t *records;
  size_t record_words; /* with the channels */
  uint32_t first;      /* the place in the file of the first record */
  bool keeps_empty;    /* blocks of zeros are listed too */
  int32_t *keys;
} vh_packing;

/* The lanes of an index: give it its sort code, and tally it if it holds anything. */
VH_INLINE uint64_t vh_pass_order_saved(const vh_packing *job, size_t thread) {
  const size_t index = vh_item_of(thread);
  const bool present = vh_bit_test(job->blocks.map.occupied, (uint32_t)index);
  uint64_t bits = present && job->keeps_empty;
  if (present)
    for (uint32_t i = vh_lane_of(thread); i < VH_BLOCK_VOXELS && !bits; i += VH_LANES) {
      const vh_voxel voxel = vh_voxel_of(&job->blocks, index, i);
      bits = voxel.shape | voxel.tint;
    }
  const bool saved = vh_lanes_any(bits != 0);
  if (vh_lane_of(thread)) return 0;
  job->order[index] = vh_order_entry(&job->blocks, index, !saved);
  return saved;
}

/* One place in that order: writes its key. */
VH_INLINE uint64_t vh_pass_list_keys(const vh_packing *job, size_t place) {
  vh_key_of_code(job->order[place].code, job->keys + 3 * place);
  return 0;
}

/* The lanes of a record: fill it from its block. */
VH_INLINE uint64_t vh_pass_pack(const vh_packing *job, size_t thread) {
  const size_t index = job->order[job->first + vh_item_of(thread)].index;
  uint64_t *record = job->records + vh_item_of(thread) * job->record_words;
  if (!vh_lane_of(thread)) {
    const int32_t *key = vh_key_at(&job->blocks, index);
    record[0] = (uint32_t)key[0] | (uint64_t)(uint32_t)key[1] << 32;
    record[1] = (uint32_t)key[2];
  }
  record += VH_RECORD_KEY_WORDS;
  VH_FOR_SHARE(i, vh_lane_of(thread), VH_BLOCK_VOXELS) {
    const vh_voxel voxel = vh_voxel_of(&job->blocks, index, i);
    record[i] = voxel.shape;
    if (job->blocks.tints) record[VH_BLOCK_VOXELS + i] = voxel.tint;
  }
  return 0;
}

/* The lanes of a record: make it the block whose index is its place in the file. */
VH_INLINE uint64_t vh_pass_unpack(const vh_packing *job, size_t thread) {
  const vh_blocks *blocks = &job->blocks;
  const size_t index = job->first + vh_item_of(thread);
  const uint64_t *record = job->records + vh_item_of(thread) * job->record_words;
  uint32_t *key = (uint32_t *)blocks->map.table.keys + 3 * index;
  VH_FOR_SHARE(a, vh_lane_of(thread), 3) { key[a] = (uint32_t)(record[a / 2] >> a % 2 * 32); }
  if (!vh_lane_of(thread)) vh_bit_set(blocks->map.occupied, (uint32_t)index);
  record += VH_RECORD_KEY_WORDS;
  VH_FOR_SHARE(i, vh_lane_of(thread), VH_BLOCK_VOXELS) {
    blocks->shapes[index * VH_BLOCK_VOXELS + i] = record[i];
    if (blocks->tints) blocks->tints[index * VH_BLOCK_VOXELS + i] = record[VH_BLOCK_VOXELS + i];
  }
  return 0;
}

/* Any other column of a map. */
typedef struct vh_row_packing {
  uint32_t *column, *packed;
  size_t words, stride;    /* of a row: in the column, and where it is packed */
  const vh_ordered *order; /* NULL to unpack */
  size_t first;
} vh_row_packing;

/* The lanes of a row, as for the two passes above. */
VH_INLINE uint64_t vh_pass_pack_rows(const vh_row_packing *job, size_t thread) {
  const size_t place = job->first + vh_item_of(thread), words = job->words;
  uint32_t *row = job->column + (job->order ? job->order[place].index : place) * words;
  uint32_t *packed = job->packed + vh_item_of(thread) * job->stride;
  uint32_t *to = job->order ? packed : row, *from = job->order ? row : packed;
  for (size_t i = vh_lane_of(thread); i < words; i += VH_LANES) to[i] = from[i];
  return 0;
}

/* ---- Erasing ---- */

/* The part of a box that is in a ball. Either may be all of space. */
typedef struct vh_culling {
  vh_blocks blocks;
  double block_size_m, min_m[3], max_m[3], center_m[3], radius_m;
  bool outside;
  uint32_t *doomed; /* for each index: itself, or VH_NONE */
} vh_culling;

VH_INLINE bool vh_is_culled(const vh_culling *job, const int32_t *key) {
  bool inside = true;
  double square = 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const double at = (key[a] + 0.5) * job->block_size_m;
    inside &= at >= job->min_m[a] && at < job->max_m[a];
    square += (at - job->center_m[a]) * (at - job->center_m[a]);
  }
  inside &= square <= job->radius_m * job->radius_m;
  return inside != job->outside;
}

/* One index: decides whether its block goes. */
VH_INLINE uint64_t vh_pass_cull(const vh_culling *job, size_t index) {
  job->doomed[index] = VH_NONE;
  if (!vh_bit_test(job->blocks.map.occupied, (uint32_t)index) ||
      !vh_is_culled(job, vh_key_at(&job->blocks, index)))
    return 0;
  job->doomed[index] = (uint32_t)index;
  vh_bit_set(job->blocks.changed, (uint32_t)index);
  return 0;
}

#endif
