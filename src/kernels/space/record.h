/* The record of free space: a map from regions of 4 x 4 x 4 blocks to a bit for each voxel. Blocks
 * and their voxels both go x fastest. */
#ifndef VH_KERNELS_SPACE_RECORD_H
#define VH_KERNELS_SPACE_RECORD_H

#include <voxhash/occupancy.h>

#include "kernels/submap/merge.h"

#define VH_REGION_BITS 2 /* of a block's key that give its place in a region */
#define VH_REGION_BLOCKS 64
#define VH_BLOCK_WORDS (VH_BLOCK_VOXELS / 32)
#define VH_REGION_WORDS (VH_REGION_BLOCKS * VH_BLOCK_WORDS)

typedef struct vh_regions {
  vh_store map;
  uint32_t *bits;   /* NULL if the grid keeps no free space */
  uint32_t *doomed; /* scratch, for each index: itself, or VH_NONE */
} vh_regions;

VH_INLINE const int32_t *vh_region_key(const vh_regions *regions, size_t index) {
  return (const int32_t *)regions->map.table.keys + 3 * index;
}

VH_INLINE void vh_block_of_region(const int32_t *region, uint32_t block, int32_t *key) {
  VH_EACH_AXIS(a)
  key[a] = region[a] * (1 << VH_REGION_BITS) + (int32_t)(block >> VH_REGION_BITS * a & 3);
}

/* The words of the block with this key, or NULL. */
VH_INLINE uint32_t *vh_free_words(const vh_regions *regions, const int32_t *key) {
  if (!regions->bits) return NULL;
  const vh_shape shape = {3, 4};
  vh_key region = vh_key_zero();
  uint32_t block = 0;
  VH_EACH_AXIS(a) {
    region.low[a] = key[a] >> VH_REGION_BITS;
    block |= (uint32_t)(key[a] & 3) << VH_REGION_BITS * a;
  }
  const int32_t index = vh_table_find(&regions->map.table, shape, region);
  return index < 0 ? NULL
                   : regions->bits + ((size_t)index * VH_REGION_BLOCKS + block) * VH_BLOCK_WORDS;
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
    const uint32_t *words = shape ? NULL : vh_free_words(&job->regions, key);
    if (shape ? !vh_is_obstacle(shape, job->levels_per_voxel) : words && vh_bit_test(words, place))
      state = VH_OCCUPANCY_FREE;
    else if (vh_weight(shape) >= job->min_views)
      state = VH_OCCUPANCY_OCCUPIED;
  }
  job->states[point] = (uint8_t)state;
  return 0;
}

/* ---- Erasing and saving ---- */

typedef struct vh_region_culling {
  vh_regions regions;
  vh_culling part; /* to erase, if `erases` */
  bool erases;
  vh_ordered *order; /* if not NULL, it is filled instead of `doomed` */
} vh_region_culling;

/* The lanes of an index: clear the blocks that go, and doom the region if that leaves nothing.
 * Tallies those that stay. */
VH_INLINE uint64_t vh_pass_cull_regions(const vh_region_culling *job, size_t thread) {
  const vh_regions *regions = &job->regions;
  const size_t index = vh_item_of(thread);
  const bool is_used = vh_bit_test(regions->map.occupied, (uint32_t)index);
  uint32_t left = 0;
  for (uint32_t b = vh_lane_of(thread); is_used && b < VH_REGION_BLOCKS; b += VH_LANES) {
    uint32_t *words = regions->bits + (index * VH_REGION_BLOCKS + b) * VH_BLOCK_WORDS;
    int32_t key[3];
    vh_block_of_region(vh_region_key(regions, index), b, key);
    if (job->erases && vh_is_culled(&job->part, key))
      for (int w = 0; w < VH_BLOCK_WORDS; w++) words[w] = 0;
    else
      for (int w = 0; w < VH_BLOCK_WORDS && !left; w++) left = words[w];
  }
  const bool stays = vh_lanes_any(left != 0);
  if (vh_lane_of(thread)) return 0;
  if (job->order) {
    const vh_ordered entry = {stays ? vh_block_code(vh_region_key(regions, index)) : 1ull << 63,
                              index};
    job->order[index] = entry;
  } else {
    regions->doomed[index] = is_used && !stays ? (uint32_t)index : VH_NONE;
  }
  return stays;
}

/* ---- Merging ---- */

typedef struct vh_region_merging {
  vh_regions target, source;
  double backward[3][4]; /* from the target's voxels to the source's */
  const int32_t *keys;   /* of the target's regions that may gain */
} vh_region_merging;

/* One key: tallies it if the target lacks it. */
VH_INLINE uint64_t vh_pass_count_absent(const vh_region_merging *job, size_t number) {
  int32_t key[3];
  vh_block_of_region(job->keys + 3 * number, 0, key);
  return !vh_free_words(&job->target, key);
}

/* One word of a region: a voxel becomes free if the source's that holds its centre is. */
VH_INLINE uint64_t vh_pass_merge_regions(const vh_region_merging *job, size_t word) {
  int32_t key[3], last[3] = {INT32_MAX, 0, 0};
  vh_block_of_region(job->keys + 3 * (word / VH_REGION_WORDS),
                     (uint32_t)(word / VH_BLOCK_WORDS % VH_REGION_BLOCKS), key);
  const uint32_t *from = NULL;
  uint32_t gained = 0;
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
    gained |= (uint32_t)(from && vh_bit_test(from, place)) << bit;
  }
  /* Such a key could not be saved. */
  if (gained && vh_key_is_legal(key))
    vh_free_words(&job->target, key)[word % VH_BLOCK_WORDS] |= gained;
  return 0;
}

#endif
