/* Reading and writing a grid's voxels from your own kernels. The header also compiles as C, for a
 * grid on the CPU.
 *
 *   vh_grid_touch(grid, &frame, indices, max_count, count);
 *   vh_grid_get_view(grid, &view);
 *   my_rule<<<max_count, VH_BLOCK_VOXELS, 0, stream>>>(view, indices);
 *
 * A view holds as a map's does: see map_device.cuh. A voxel's number is 512 * its block's index +
 * its place in the block, as in ray casts and queries. Functions that take one need a voxel of a
 * block that exists. While one thread writes a voxel, no other may read or write it. Writes
 * ignore `max_weight`, and leave channels and free space as they are. */
#ifndef VOXHASH_GRID_DEVICE_CUH
#define VOXHASH_GRID_DEVICE_CUH

#include "detail/voxel.h"
#include "map_device.cuh"

#define VH_MAX_ADDED_WEIGHT 32767

typedef struct vh_grid_view {
  vh_map_view map;
  double voxel_size_m;
  float truncation_m;
  float levels_per_m; /* private, as is the rest */
  uint32_t *changed;
  uint64_t *halvings, *tints;
} vh_grid_view;

#ifdef __cplusplus
extern "C" {
#endif
/** Refused for a grid with a memory budget on a GPU, whose blocks kernels could not reach. */
VH_API vh_status vh_grid_get_view(vh_grid *grid, vh_grid_view *view);
#ifdef __cplusplus
}
#endif

/** The number of the voxel whose centre is (x + 0.5, y + 0.5, z + 0.5) * voxel_size_m, or -1. */
VH_INLINE int64_t vh_voxel_find(const vh_grid_view *view, int32_t x, int32_t y, int32_t z) {
  const int32_t index = vh_view_find3(&view->map, x >> 3, y >> 3, z >> 3);
  return index < 0 ? -1 : (int64_t)index * VH_BLOCK_VOXELS + (x & 7) + (y & 7) * 8L + (z & 7) * 64L;
}

/** One coordinate of a voxel's centre, in metres. */
VH_INLINE double vh_voxel_center(const vh_grid_view *view, int64_t voxel, int axis) {
  const int32_t *key = (const int32_t *)vh_view_key(&view->map, (int32_t)(voxel / VH_BLOCK_VOXELS));
  return (key[axis] * VH_BLOCK_SIDE + (int32_t)(voxel >> 3 * axis & 7) + 0.5) * view->voxel_size_m;
}

/** Tells mesh updates and distance fields that a block was written. The writes below do so. */
VH_INLINE void vh_view_mark_changed(const vh_grid_view *view, int32_t index) {
  uint32_t *word = &view->changed[index / 32];
  if (!(vh_atomic_load(word) >> index % 32 & 1)) vh_atomic_or(word, 1u << index % 32);
}

/* Private, as is the next. */
VH_INLINE vh_voxel vh_view_load_sums(const vh_grid_view *view, int64_t voxel) {
  vh_voxel sums = {((const uint64_t *)view->map.values[0])[voxel],
                   view->tints ? view->tints[voxel] : 0};
  return sums;
}

VH_INLINE void vh_view_store_sums(const vh_grid_view *view, int64_t voxel, vh_voxel sums) {
  ((uint64_t *)view->map.values[0])[voxel] = sums.shape;
  if (view->tints) view->tints[voxel] = sums.tint;
  vh_view_mark_changed(view, (int32_t)(voxel / VH_BLOCK_VOXELS));
}

/** A mean of no samples is 0. */
typedef struct vh_voxel_means {
  float distance_m, color[3];
  uint32_t weight, color_weight;
} vh_voxel_means;

VH_INLINE vh_voxel_means vh_voxel_read(const vh_grid_view *view, int64_t voxel) {
  const vh_voxel sums = vh_view_load_sums(view, voxel);
  vh_voxel_means means = {0, {0, 0, 0}, vh_weight(sums.shape), vh_color_weight(sums)};
  if (means.weight) means.distance_m = vh_mean_distance(sums.shape) / view->levels_per_m;
  for (int c = 0; c < 3 && means.color_weight; c++)
    means.color[c] = (float)vh_color_sum(sums, c) / (float)means.color_weight;
  return means;
}

/** Adds `weight` equal samples, at most VH_MAX_ADDED_WEIGHT, halving the voxel first if they would
 *  not fit. The distance is clamped to the truncation; NaN adds nothing. `rgb` may be NULL. */
VH_INLINE void vh_voxel_add(const vh_grid_view *view, int64_t voxel, float distance_m,
                            uint32_t weight, const uint8_t *rgb) {
  if (!weight || isnan(distance_m)) return;
  weight = VH_MIN(weight, VH_MAX_ADDED_WEIGHT);
  vh_voxel sums = vh_view_load_sums(view, voxel);
  if (vh_weight(sums.shape) + weight > VH_MAX_WEIGHT) {
    sums = vh_voxel_halve(sums);
    vh_atomic_add64(view->halvings, 1);
  }
  const uint32_t level = vh_level_of(view->truncation_m, view->levels_per_m, distance_m);
  const vh_voxel sample = rgb && view->tints ? vh_voxel_pack(level, 1, rgb[0], rgb[1], rgb[2], 1)
                                             : vh_voxel_pack(level, 1, 0, 0, 0, 0);
  sums.shape += weight * sample.shape, sums.tint += weight * sample.tint;
  vh_view_store_sums(view, voxel, sums);
}

/** Makes the voxel unobserved. With vh_voxel_add, this replaces it. */
VH_INLINE void vh_voxel_clear(const vh_grid_view *view, int64_t voxel) {
  const vh_voxel nothing = {0, 0};
  vh_view_store_sums(view, voxel, nothing);
}

#endif
