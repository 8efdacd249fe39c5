/* The record of free space: a map from regions of 4 x 4 x 4 blocks to two bits for each voxel. One
 * tells that its centre was seen through. The other, its hit, tells that a reading lay in it, which
 * its samples may not show: they are of its centre, and old ones outweigh new ones. Blocks and
 * their voxels both go x fastest. */
#ifndef VH_KERNELS_SPACE_RECORD_H
#define VH_KERNELS_SPACE_RECORD_H

#include <voxhash/occupancy.h>

#include "kernels/submap/merge.h"

#define VH_REGION_BITS 2 /* of a block's key that give its place in a region */
#define VH_REGION_BLOCKS 64
#define VH_BLOCK_WORDS (VH_BLOCK_VOXELS / 32)
#define VH_REGION_WORDS ((size_t)VH_REGION_BLOCKS * VH_BLOCK_WORDS)

/* A block that a sweep has work in. */
typedef struct vh_chosen {
  uint32_t region;
  int32_t index;        /* in the grid, or -1 if there is nothing to carve */
  uint8_t block, faces; /* its place in the region, and a bit for each face that may see it */
  bool may_fade;        /* it has samples to carve, or hits to forget */
} vh_chosen;

typedef struct vh_regions {
  vh_store map;
  uint32_t *bits, *hits; /* NULL if the grid keeps no free space */
  /* One scratch buffer, in either use. */
  uint32_t *doomed;  /* for each index: itself, or VH_NONE */
  vh_chosen *chosen; /* room for every block */
} vh_regions;

VH_INLINE const int32_t *vh_region_key(const vh_regions *regions, size_t index) {
  return (const int32_t *)regions->map.table.keys + 3 * index;
}

VH_INLINE void vh_block_of_region(const int32_t *region, uint32_t block, int32_t *key) {
  VH_EACH_AXIS(a)
  key[a] = region[a] * (1 << VH_REGION_BITS) + (int32_t)(block >> VH_REGION_BITS * a & 3);
}

VH_INLINE uint32_t vh_place_in_region(const int32_t *key) {
  uint32_t block = 0;
  VH_EACH_AXIS(a) block |= (uint32_t)(key[a] & 3) << VH_REGION_BITS * a;
  return block;
}

/* Or -1. */
VH_INLINE int32_t vh_region_index(const vh_regions *regions, const int32_t *region) {
  return vh_table_find3(&regions->map.table, region[0], region[1], region[2]);
}

/* Of a block, in `bits` and in `hits`. */
VH_INLINE size_t vh_first_word(size_t region, uint32_t block) {
  return (region * VH_REGION_BLOCKS + block) * VH_BLOCK_WORDS;
}

/* The words of the block with this key, or NULL. */
VH_INLINE uint32_t *vh_free_words(const vh_regions *regions, const int32_t *key) {
  if (!regions->bits) return NULL;
  int32_t region[3];
  VH_EACH_AXIS(a) region[a] = key[a] >> VH_REGION_BITS;
  const int32_t index = vh_region_index(regions, region);
  return index < 0 ? NULL : regions->bits + vh_first_word((size_t)index, vh_place_in_region(key));
}

/* The hits of the same voxels. NULL stays NULL. */
VH_INLINE uint32_t *vh_hits_beside(const vh_regions *regions, const uint32_t *words) {
  return words ? regions->hits + (words - regions->bits) : NULL;
}

/* A word of `hits`, or 0 if its index is not in use. If it has any, `key` is its block's. */
VH_INLINE uint32_t vh_hits_in_word(const vh_regions *regions, size_t word, int32_t *key) {
  const size_t index = word / VH_REGION_WORDS;
  if (!vh_bit_test(regions->map.occupied, (uint32_t)index) || !regions->hits[word]) return 0;
  vh_block_of_region(vh_region_key(regions, index),
                     (uint32_t)(word / VH_BLOCK_WORDS % VH_REGION_BLOCKS), key);
  return regions->hits[word];
}

/* Whether any bit of a block differs from `usual`, which is 0 or ~0. */
VH_INLINE bool vh_any_bit_unlike(const uint32_t *words, uint32_t usual) {
  uint32_t differ = 0;
#ifdef __CUDA_ARCH__
  VH_UNROLL
  for (int w = 0; w < VH_BLOCK_WORDS; w += 4) {
    const uint4 four = *(const uint4 *)(words + w);
    differ |= (four.x ^ usual) | (four.y ^ usual) | (four.z ^ usual) | (four.w ^ usual);
  }
#else
  for (int w = 0; w < VH_BLOCK_WORDS; w++) differ |= words[w] ^ usual;
#endif
  return differ != 0;
}

/* The voxel that holds a position, given in voxels. Returns false if it is too far, or NaN. */
VH_INLINE bool vh_voxel_holding(const double *position, int32_t *key, uint32_t *place) {
  int32_t voxel[3];
  VH_EACH_AXIS(a) {
    if (!(fabs(position[a]) < 0x1p30)) return false;
    voxel[a] = (int32_t)floor(position[a]), key[a] = voxel[a] >> 3;
  }
  *place = vh_place_in_block(voxel[0], voxel[1], voxel[2]);
  return true;
}

/* ---- Queries ---- */

/* Whether an observed voxel's mean distance is at most half a voxel. */
VH_INLINE bool vh_is_obstacle(uint64_t shape, float levels_per_voxel) {
  return (float)vh_signed_sum(shape) <= 0.5f * levels_per_voxel * (float)vh_weight(shape);
}

typedef struct vh_classifying {
  vh_blocks blocks;
  vh_regions regions;
  const float *points;
  uint8_t *states;
  double voxels_per_m;
  float levels_per_voxel;
  uint32_t min_views;
} vh_classifying;

/* One point. */
VH_INLINE uint64_t vh_pass_classify(const vh_classifying *job, size_t point) {
  double position[3];
  int32_t key[3];
  uint32_t place;
  vh_occupancy state = VH_OCCUPANCY_UNKNOWN;
  VH_EACH_AXIS(a) position[a] = (job->points + 3 * point)[a] * job->voxels_per_m;
  if (vh_voxel_holding(position, key, &place)) {
    const uint64_t shape = vh_word_of(job->blocks.shapes, vh_block_index(&job->blocks, key), place);
    const uint32_t *words = vh_free_words(&job->regions, key);
    if ((shape && vh_is_obstacle(shape, job->levels_per_voxel)) ||
        (words && vh_bit_test(vh_hits_beside(&job->regions, words), place)))
      state = VH_MAX(vh_weight(shape), 1u) >= job->min_views ? VH_OCCUPANCY_OCCUPIED : state;
    else if (shape || (words && vh_bit_test(words, place)))
      state = VH_OCCUPANCY_FREE;
  }
  job->states[point] = (uint8_t)state;
  return 0;
}

/* ---- Erasing and saving ---- */

typedef struct vh_region_culling {
  vh_regions regions;
  vh_culling part; /* to erase, if `erases` */
  bool erases, counts_hits;
  vh_ordered *order; /* if not NULL, it is filled instead of `doomed` */
} vh_region_culling;

VH_INLINE void vh_forget_block(const vh_regions *regions, uint32_t *words) {
  for (int w = 0; w < VH_BLOCK_WORDS; w++) words[w] = vh_hits_beside(regions, words)[w] = 0;
}

/* The lanes of an index: clear the blocks that go, and doom the region if that leaves nothing.
 * Tallies those that stay or, if it `counts_hits`, those that have any. */
VH_INLINE uint64_t vh_pass_cull_regions(const vh_region_culling *job, size_t thread) {
  const vh_regions *regions = &job->regions;
  const size_t index = vh_item_of(thread);
  const bool is_used = vh_bit_test(regions->map.occupied, (uint32_t)index);
  bool is_open = false, is_hit = false;
  for (uint32_t b = vh_lane_of(thread); is_used && b < VH_REGION_BLOCKS; b += VH_LANES) {
    uint32_t *words = regions->bits + vh_first_word(index, b);
    int32_t key[3];
    vh_block_of_region(vh_region_key(regions, index), b, key);
    if (job->erases && vh_is_culled(&job->part, key)) vh_forget_block(regions, words);
    is_open = is_open || vh_any_bit_unlike(words, 0);
    is_hit = is_hit || vh_any_bit_unlike(vh_hits_beside(regions, words), 0);
  }
  is_hit = vh_lanes_any(is_hit);
  const bool stays = vh_lanes_any(is_open) || is_hit;
  if (vh_lane_of(thread)) return 0;
  if (job->order) {
    const vh_ordered entry = {stays ? vh_block_code(vh_region_key(regions, index)) : 1ull << 63,
                              index};
    job->order[index] = entry;
  } else {
    regions->doomed[index] = is_used && !stays ? (uint32_t)index : VH_NONE;
  }
  return job->counts_hits ? is_hit : stays;
}

typedef struct vh_forgetting {
  vh_regions regions;
  const int32_t *keys;
} vh_forgetting;

/* One key of a block that is erased. Keys may repeat. */
VH_INLINE uint64_t vh_pass_forget_hits(const vh_forgetting *job, size_t number) {
  uint32_t *words = vh_free_words(&job->regions, job->keys + 3 * number);
  for (int w = 0; words && w < VH_BLOCK_WORDS; w++)
    vh_atomic_and(words + w, ~vh_atomic_exchange(vh_hits_beside(&job->regions, words) + w, 0));
  return 0;
}

/* ---- Merging ---- */

typedef struct vh_region_merging {
  vh_regions target, source;
  double forward[3][4], backward[3][4]; /* from the source's voxels to the target's, and back */
  const int32_t *keys;                  /* of the target's regions that may gain */
} vh_region_merging;

/* One key: tallies it if the target lacks it. */
VH_INLINE uint64_t vh_pass_count_absent(const vh_region_merging *job, size_t number) {
  int32_t key[3];
  vh_block_of_region(job->keys + 3 * number, 0, key);
  return !vh_free_words(&job->target, key);
}

/* One word of a region: a voxel gains the bits of the source's that holds its centre. */
VH_INLINE uint64_t vh_pass_merge_regions(const vh_region_merging *job, size_t word) {
  int32_t key[3], last[3] = {INT32_MAX, 0, 0};
  vh_block_of_region(job->keys + 3 * (word / VH_REGION_WORDS),
                     (uint32_t)(word / VH_BLOCK_WORDS % VH_REGION_BLOCKS), key);
  const uint32_t *from = NULL;
  uint32_t gained = 0, hits = 0;
  VH_NO_UNROLL
  for (uint32_t bit = 0; bit < 32; bit++) {
    double centre[3], position[3];
    int32_t source[3];
    uint32_t place;
    vh_centre_of_voxel(key, (uint32_t)(word % VH_BLOCK_WORDS) * 32 + bit, centre);
    VH_EACH_AXIS(a) position[a] = vh_transformed(job->backward[a], centre);
    if (!vh_voxel_holding(position, source, &place)) continue;
    if (source[0] != last[0] || source[1] != last[1] || source[2] != last[2])
      from = vh_free_words(&job->source, source);
    VH_EACH_AXIS(a) last[a] = source[a];
    if (!from) continue;
    gained |= (uint32_t)vh_bit_test(from, place) << bit;
    hits |= (uint32_t)vh_bit_test(vh_hits_beside(&job->source, from), place) << bit;
  }
  if (!(gained | hits) || !vh_key_is_legal(key)) return 0; /* such a key could not be saved */
  uint32_t *to = vh_free_words(&job->target, key) + word % VH_BLOCK_WORDS;
  *to |= gained, *vh_hits_beside(&job->target, to) |= hits;
  return 0;
}

/* One word of the source. A voxel of it may hold no centre of the target's, so each hit also goes
 * to the voxel that holds its own. */
VH_INLINE uint64_t vh_pass_merge_hits(const vh_region_merging *job, size_t word) {
  int32_t key[3], target[3];
  for (uint32_t hits = vh_hits_in_word(&job->source, word, key); hits; hits &= hits - 1) {
    double centre[3], position[3];
    uint32_t place;
    vh_centre_of_voxel(key, (uint32_t)(word % VH_BLOCK_WORDS) * 32 + vh_lowest_bit(hits), centre);
    VH_EACH_AXIS(a) position[a] = vh_transformed(job->forward[a], centre);
    if (!vh_voxel_holding(position, target, &place) || !vh_key_is_legal(target)) continue;
    uint32_t *to = vh_hits_beside(&job->target, vh_free_words(&job->target, target));
    if (to) vh_bit_set(to, place);
  }
  return 0;
}

#endif
