/* Merging one grid into another. Each target voxel gathers from the source, so no two threads write
 * the same voxel and the sums are repeatable:
 *
 *   reach  each source block names the target blocks that it can touch
 *   probe  each of those that the target lacks finds whether it would gain anything
 *   add    once they are allocated, each adds what its voxels gain */
#ifndef VH_KERNELS_SUBMAP_MERGE_H
#define VH_KERNELS_SUBMAP_MERGE_H

#include <math.h>

#include "kernels/grid/blocks.h"

/* Positions are rounded to this many steps in a voxel. A transform that keeps the lattice then hits
 * voxel centres exactly, in spite of its own rounding. */
#define VH_MERGE_STEP_BITS 8
#define VH_MERGE_STEPS (1 << VH_MERGE_STEP_BITS)

typedef struct vh_merge_counts {
  uint32_t fresh;   /* target blocks to allocate */
  uint32_t too_far; /* set if one has no legal key */
} vh_merge_counts;

typedef struct vh_merging {
  vh_blocks target, source;
  double forward[3][4], backward[3][4]; /* from source voxels to the target's, and back */
  double half_extent[3];                /* of a source block, in target voxels */
  uint32_t reach;                       /* target blocks that it can span along an axis */
  float level_scale;                    /* the source's truncation over the target's */
  bool in_place;      /* each target voxel gains just the same voxel of the source */
  int32_t *keys;      /* reach^3 for each source index; later, the distinct ones */
  bool *mask;         /* which of those are real */
  uint32_t *is_fresh; /* a bit for each distinct key */
  vh_merge_counts *counts;
} vh_merging;

VH_INLINE double vh_transformed(const double *row, const double *point) {
  return row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3];
}

VH_INLINE void vh_centre_of_voxel(const int32_t *key, uint32_t voxel, double *centre) {
  VH_EACH_AXIS(a) centre[a] = key[a] * VH_BLOCK_SIDE + (int32_t)(voxel >> 3 * a & 7) + 0.5;
}

/* One of a source block's reach^3 cells. A target voxel gains nothing unless the source voxel that
 * holds its centre is observed, so only centres within the source block count. */
VH_INLINE uint64_t vh_pass_merge_reach(const vh_merging *job, size_t position) {
  const uint32_t reach = job->reach, cells = reach * reach * reach;
  const uint32_t index = (uint32_t)position / cells;
  uint32_t cell = (uint32_t)position % cells;
  bool real = vh_bit_test(job->source.map.occupied, index);
  double centre[3];
  VH_UNROLL
  for (int a = 0; a < 3; a++)
    centre[a] = real ? (vh_key_at(&job->source, index)[a] + 0.5) * VH_BLOCK_SIDE : 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++, cell /= reach) {
    const double at = vh_transformed(job->forward[a], centre) - 0.5;
    const double key = floor(ceil(at - job->half_extent[a]) / VH_BLOCK_SIDE) + cell % reach;
    real &= key * VH_BLOCK_SIDE <= at + job->half_extent[a];
    job->keys[3 * position + (size_t)a] = (int32_t)key;
  }
  job->mask[position] = real;
  return 0;
}

VH_INLINE vh_voxel vh_source_voxel(const vh_blocks *source, vh_cursor *cursor, const int32_t *at) {
  const vh_field field = vh_field_of_blocks(source);
  const int32_t index = vh_cursor_seek(cursor, &field, at);
  const vh_voxel nothing = {0, 0};
  if (index < 0) return nothing;
  return vh_voxel_of(source, (size_t)index, (uint32_t)vh_voxel_number(0, at[0], at[1], at[2]));
}

/* Sums over the corners of a cube, each weighted by its share. */
typedef struct vh_mixture {
  float distance, weight;
  float color[3], color_weight, color_share;
} vh_mixture;

VH_INLINE void vh_mixture_add(vh_mixture *mixture, vh_voxel voxel, float share) {
  const uint32_t colors = vh_color_weight(voxel);
  mixture->distance += share * vh_mean_distance(voxel.shape);
  mixture->weight += share * (float)vh_weight(voxel.shape);
  if (!colors) return;
  const float each = share / (float)colors;
  VH_UNROLL
  for (int c = 0; c < 3; c++) mixture->color[c] += each * (float)vh_color_sum(voxel, c);
  mixture->color_weight += share * (float)colors;
  mixture->color_share += share;
}

VH_INLINE uint32_t vh_round_within(float x, uint32_t least, uint32_t most) {
  return (uint32_t)rintf(VH_MIN(VH_MAX(x, (float)least), (float)most));
}

/* As in fusion, what lies more than the truncation behind a surface is unobserved. */
VH_INLINE vh_voxel vh_voxel_of_mixture(const vh_mixture *mixture, float level_scale) {
  const vh_voxel nothing = {0, 0};
  const float level = mixture->distance * level_scale + VH_DISTANCE_LEVELS;
  if (level < -0.5f) return nothing;
  const uint32_t weight = vh_round_within(mixture->weight, 1, VH_MAX_WEIGHT);
  const uint32_t colors =
      mixture->color_share > 0 ? vh_round_within(mixture->color_weight, 1, weight) : 0;
  const float times = colors ? (float)colors / mixture->color_share : 0;
  return vh_voxel_pack(vh_round_within(level * (float)weight, 0, 2 * VH_DISTANCE_LEVELS * weight),
                       weight, vh_round_within(mixture->color[0] * times, 0, 255 * colors),
                       vh_round_within(mixture->color[1] * times, 0, 255 * colors),
                       vh_round_within(mixture->color[2] * times, 0, 255 * colors), colors);
}

/* What a target voxel gains. Every corner with a share must be observed: a mean over only some of
 * them would belong to another place. */
VH_INLINE vh_voxel vh_merge_gain(const vh_merging *job, vh_cursor *cursor, const int32_t *key,
                                 uint32_t voxel) {
  const vh_voxel nothing = {0, 0};
  double centre[3];
  int32_t low[3], steps[3];
  vh_centre_of_voxel(key, voxel, centre);
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const int64_t at =
        (int64_t)floor((vh_transformed(job->backward[a], centre) - 0.5) * VH_MERGE_STEPS + 0.5);
    low[a] = (int32_t)(at >> VH_MERGE_STEP_BITS), steps[a] = (int32_t)(at & (VH_MERGE_STEPS - 1));
  }
  if (!(steps[0] | steps[1] | steps[2]) && job->level_scale == 1)
    return vh_source_voxel(&job->source, cursor, low);

  vh_mixture mixture = {0, 0, {0, 0, 0}, 0, 0};
  VH_NO_UNROLL
  for (int k = 0; k < 8; k++) {
    int32_t share = 1;
    VH_UNROLL
    for (int a = 0; a < 3; a++) share *= k >> a & 1 ? steps[a] : VH_MERGE_STEPS - steps[a];
    if (!share) continue;
    const int32_t at[3] = {low[0] + (k & 1), low[1] + (k >> 1 & 1), low[2] + (k >> 2)};
    const vh_voxel corner = vh_source_voxel(&job->source, cursor, at);
    if (!vh_weight(corner.shape)) return nothing;
    vh_mixture_add(&mixture, corner, (float)share / (1 << 3 * VH_MERGE_STEP_BITS));
  }
  return vh_voxel_of_mixture(&mixture, job->level_scale);
}

/* The source's block that a target block gains whole, or -1 if its gains must be looked up. */
VH_INLINE int32_t vh_twin_block(const vh_merging *job, const int32_t *key) {
  return job->in_place ? vh_block_index(&job->source, key) : -1;
}

VH_INLINE vh_voxel vh_gain_of(const vh_merging *job, vh_cursor *cursor, const int32_t *key,
                              int32_t twin, uint32_t voxel) {
  return twin < 0 ? vh_merge_gain(job, cursor, key, voxel)
                  : vh_voxel_of(&job->source, (size_t)twin, voxel);
}

/* The lanes of a distinct key: mark it if it is absent and would gain something. */
VH_INLINE uint64_t vh_pass_merge_probe(const vh_merging *job, size_t thread) {
  const int32_t *key = job->keys + 3 * vh_item_of(thread);
  if (vh_block_index(&job->target, key) >= 0) return 0;
  vh_cursor cursor = vh_cursor_start();
  const int32_t twin = vh_twin_block(job, key);
  bool gains = false;
  for (uint32_t i = vh_lane_of(thread); i < VH_BLOCK_VOXELS && !gains; i += VH_LANES)
    gains = vh_lanes_any(vh_gain_of(job, &cursor, key, twin, i).shape != 0);
  if (!gains || vh_lane_of(thread)) return 0;
  vh_bit_set(job->is_fresh, (uint32_t)vh_item_of(thread));
  if (!vh_key_is_legal(key)) vh_atomic_store(&job->counts->too_far, 1);
  return 0;
}

/* The sum of two voxels whose counts together are too many, halved. */
VH_INLINE vh_voxel vh_half_of_both(vh_voxel p, vh_voxel q) {
  const uint32_t weight = vh_weight(p.shape) + vh_weight(q.shape);
  const uint32_t colors = vh_color_weight(p) + vh_color_weight(q);
  uint32_t color[3];
  VH_UNROLL
  for (int c = 0; c < 3; c++)
    color[c] = vh_half_sum(vh_color_sum(p, c) + vh_color_sum(q, c), colors);
  return vh_voxel_pack(vh_half_sum(vh_distance_sum(p.shape) + vh_distance_sum(q.shape), weight),
                       (weight + 1) / 2, color[0], color[1], color[2], (colors + 1) / 2);
}

/* The lanes of a distinct key: add to its block, if it has one. Tallies the halvings. */
VH_INLINE uint64_t vh_pass_merge_add(const vh_merging *job, size_t thread) {
  const vh_blocks *target = &job->target;
  const int32_t *key = job->keys + 3 * vh_item_of(thread);
  const int32_t index = vh_block_index(target, key);
  if (index < 0) return 0;
  vh_cursor cursor = vh_cursor_start();
  const int32_t twin = vh_twin_block(job, key);
  uint64_t halvings = 0;
  bool changed = false;
  VH_FOR_SHARE(i, vh_lane_of(thread), VH_BLOCK_VOXELS) {
    vh_voxel gain = vh_gain_of(job, &cursor, key, twin, i);
    if (!gain.shape) continue;
    if (!target->tints)
      gain = vh_voxel_pack(vh_distance_sum(gain.shape), vh_weight(gain.shape), 0, 0, 0, 0);
    const vh_voxel old = vh_voxel_of(target, (size_t)index, i);
    vh_voxel sum = {old.shape + gain.shape, old.tint + gain.tint};
    if (vh_weight(old.shape) + vh_weight(gain.shape) > VH_MAX_WEIGHT)
      sum = vh_half_of_both(old, gain), halvings++;
    target->shapes[(size_t)index * VH_BLOCK_VOXELS + i] = sum.shape;
    if (target->tints) target->tints[(size_t)index * VH_BLOCK_VOXELS + i] = sum.tint;
    changed = true;
  }
  if (vh_lanes_any(changed) && !vh_lane_of(thread)) vh_bit_set(target->changed, (uint32_t)index);
  return halvings;
}

#endif
