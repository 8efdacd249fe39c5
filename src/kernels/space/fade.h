/* Taking samples from voxels while keeping their means: the weight cap, decay, and what carving
 * shares with them. */
#ifndef VH_KERNELS_SPACE_FADE_H
#define VH_KERNELS_SPACE_FADE_H

#include "kernels/channel/cells.h"
#include "record.h"

typedef struct vh_fading {
  vh_blocks blocks;
  vh_channel_list channels;
  uint32_t *doomed, *doomed_count; /* the indices to free, in any order */
} vh_fading;

/* `weight` is below the voxel's. */
VH_INLINE vh_voxel vh_voxel_scale(vh_voxel voxel, uint32_t weight) {
  const float share = (float)weight * vh_reciprocal((float)vh_weight(voxel.shape));
  const uint32_t had = vh_color_weight(voxel);
  const uint32_t colors = vh_round_within((float)had * share, had && weight, weight);
  const float color_share = (float)colors * vh_reciprocal((float)VH_MAX(had, 1u));
  uint32_t color[3];
  VH_EACH_AXIS(c)
  color[c] = vh_round_within((float)vh_color_sum(voxel, c) * color_share, 0, 255 * colors);
  return vh_voxel_pack(vh_round_within((float)vh_distance_sum(voxel.shape) * share, 0,
                                       2 * VH_DISTANCE_LEVELS * weight),
                       weight, color[0], color[1], color[2], colors);
}

VH_INLINE void vh_scale_in_place(const vh_blocks *blocks, size_t index, uint32_t place,
                                 uint32_t weight) {
  const vh_voxel scaled = vh_voxel_scale(vh_voxel_of(blocks, index, place), weight);
  blocks->shapes[index * VH_BLOCK_VOXELS + place] = scaled.shape;
  if (blocks->tints) blocks->tints[index * VH_BLOCK_VOXELS + place] = scaled.tint;
}

/* The lanes of a block that may have faded: free it if it is empty, and else let its channels
 * follow. */
VH_INLINE void vh_settle_faded(const vh_fading *job, uint32_t index, uint32_t lane, bool changed) {
  const uint64_t *shapes = job->blocks.shapes + (size_t)index * VH_BLOCK_VOXELS;
  uint64_t left = 0;
  vh_lanes_join();
  VH_FOR_SHARE(i, lane, VH_BLOCK_VOXELS) left |= shapes[i];
  const bool is_empty = !vh_lanes_any(left != 0);
  changed = vh_lanes_any(changed);
  if (!lane && (changed || is_empty)) vh_bit_set(job->blocks.changed, index);
  if (!lane && is_empty) job->doomed[vh_atomic_add(job->doomed_count, 1)] = index;
  for (uint32_t c = 0; changed && !is_empty && c < job->channels.count; c++)
    vh_fade_cells(&job->channels.each[c], index, shapes, lane);
}

/* ---- Decay ---- */

typedef struct vh_decaying {
  vh_fading fading;
  vh_regions regions;
  double keep; /* 1 only frees the empty blocks */
  float levels_per_voxel;
} vh_decaying;

/* The lanes of an index. */
VH_INLINE uint64_t vh_pass_decay(const vh_decaying *job, size_t thread) {
  const vh_blocks *blocks = &job->fading.blocks;
  const uint32_t index = (uint32_t)vh_item_of(thread), lane = vh_lane_of(thread);
  if (!vh_bit_test(blocks->map.occupied, index)) return 0;
  uint32_t *words = vh_free_words(&job->regions, vh_key_at(blocks, index));
  bool changed = false;
  for (uint32_t i = lane; job->keep < 1 && i < VH_BLOCK_VOXELS; i += VH_LANES) {
    const uint64_t shape = blocks->shapes[(size_t)index * VH_BLOCK_VOXELS + i];
    if (!vh_weight(shape)) continue;
    const uint32_t weight = (uint32_t)(vh_weight(shape) * job->keep);
    /* The bit is from before the obstacle came. */
    if (!weight && words && vh_is_obstacle(shape, job->levels_per_voxel))
      vh_atomic_and(&words[i / 32], ~(1u << i % 32));
    vh_scale_in_place(blocks, index, i, weight);
    changed = true;
  }
  vh_settle_faded(&job->fading, index, lane, changed);
  return 0;
}

/* One word of the regions, after that pass: a hit lasts as long as its voxel's samples. */
VH_INLINE uint64_t vh_pass_decay_hits(const vh_decaying *job, size_t word) {
  const vh_blocks *blocks = &job->fading.blocks;
  int32_t key[3];
  uint32_t hits = vh_hits_in_word(&job->regions, word, key), faded = 0;
  if (!hits) return 0;
  const int32_t index = vh_block_index(blocks, key);
  for (; hits; hits &= hits - 1) {
    const uint32_t bit = vh_lowest_bit(hits), first = (uint32_t)(word % VH_BLOCK_WORDS) * 32;
    faded |= (uint32_t)!vh_word_of(blocks->shapes, index, first + bit) << bit;
  }
  job->regions.hits[word] &= ~faded, job->regions.bits[word] &= ~faded;
  return 0;
}

/* ---- The weight cap ---- */

typedef struct vh_capping {
  vh_blocks blocks;
  vh_visited visited;
  uint32_t most;
} vh_capping;

#define VH_CAPPED_PARTS 4 /* of a block, which hides more of a GPU's latency */

/* The lanes of a worker. Fusion has marked the blocks as changed. */
VH_INLINE uint64_t vh_pass_cap_weights(const vh_capping *job, size_t thread) {
  const uint32_t each = VH_BLOCK_VOXELS / VH_CAPPED_PARTS;
  VH_FOR_WORK(n, thread, job->visited.workers, (size_t)*job->visited.count * VH_CAPPED_PARTS) {
    const size_t index = job->visited.visits[n / VH_CAPPED_PARTS].position;
    VH_FOR_SHARE(i, vh_lane_of(thread), each) {
      const uint32_t place = (uint32_t)(n % VH_CAPPED_PARTS) * each + i;
      if (vh_weight(job->blocks.shapes[index * VH_BLOCK_VOXELS + place]) > job->most)
        vh_scale_in_place(&job->blocks, index, place, job->most);
    }
  }
  return 0;
}

#endif
