/* Copying blocks' sums, by key, between a grid and a caller's array. */
#ifndef VH_KERNELS_SUBMAP_SUMS_H
#define VH_KERNELS_SUBMAP_SUMS_H

#include "kernels/grid/blocks.h"
#include "kernels/grid/voxel.h"

/* One value buffer of a batch of blocks. */
typedef struct vh_carrying {
  vh_blocks blocks;
  const int32_t *keys;
  uint64_t *buffer, *sums; /* `sums` points at this buffer's part of the first block */
  uint32_t words, stride;  /* of a block: in the buffer, and in `sums` */
  uint32_t *doomed;
} vh_carrying;

/* The lanes of a key: copy its block out. */
VH_INLINE uint64_t vh_pass_sums_get(const vh_carrying *job, size_t thread) {
  const int32_t index = vh_block_index(&job->blocks, job->keys + 3 * vh_item_of(thread));
  const uint64_t *from = job->buffer + (size_t)VH_MAX(index, 0) * job->words;
  uint64_t *to = job->sums + vh_item_of(thread) * job->stride;
  for (size_t i = vh_lane_of(thread), n = job->words; i < n; i += VH_LANES)
    to[i] = index < 0 ? 0 : from[i];
  return 0;
}

/* The lanes of an index: fill it from that place in the array. */
VH_INLINE uint64_t vh_pass_sums_put(const vh_carrying *job, size_t thread) {
  const uint64_t *from = job->sums + vh_item_of(thread) * job->stride;
  uint64_t *to = job->buffer + vh_item_of(thread) * job->words;
  for (size_t i = vh_lane_of(thread), n = job->words; i < n; i += VH_LANES) to[i] = from[i];
  return 0;
}

/* The lanes of an index: tally it if its key or a voxel could not come from fusion. */
VH_INLINE uint64_t vh_pass_sums_check(const vh_carrying *job, size_t thread) {
  const size_t index = vh_item_of(thread);
  uint32_t faults = !vh_key_is_legal(vh_key_at(&job->blocks, index));
  VH_FOR_SHARE(i, vh_lane_of(thread), VH_BLOCK_VOXELS) {
    faults += !vh_voxel_is_possible(vh_voxel_of(&job->blocks, index, i));
  }
  return vh_lanes_any(faults != 0) && !vh_lane_of(thread);
}

/* One key: names its block for erasing. */
VH_INLINE uint64_t vh_pass_doom(const vh_carrying *job, size_t position) {
  const int32_t index = vh_block_index(&job->blocks, job->keys + 3 * position);
  job->doomed[position] = (uint32_t)index;
  if (index >= 0) vh_bit_set(job->blocks.changed, (uint32_t)index);
  return 0;
}

#endif
