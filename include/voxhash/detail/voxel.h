/* A voxel's sums. The fields are laid out in grid.h; none can carry into the next, so adding a
 * sample is two plain additions. */
#ifndef VOXHASH_DETAIL_VOXEL_H
#define VOXHASH_DETAIL_VOXEL_H

#include <math.h>

#include "../grid.h"
#include "portable.h"

#define VH_MAX_WEIGHT 0xffffu

typedef struct vh_voxel {
  uint64_t shape; /* distance, weight, red */
  uint64_t tint;  /* green, blue, colour weight */
} vh_voxel;

VH_INLINE uint32_t vh_distance_sum(uint64_t shape) { return (uint32_t)shape & 0xffffff; }
VH_INLINE uint32_t vh_weight(uint64_t shape) { return (uint32_t)(shape >> 24) & 0xffff; }
VH_INLINE uint32_t vh_color_weight(vh_voxel voxel) { return (uint32_t)(voxel.tint >> 48); }

VH_INLINE uint32_t vh_color_sum(vh_voxel voxel, int channel) {
  return (uint32_t)(channel ? voxel.tint >> 24 * (channel - 1) : voxel.shape >> 40) & 0xffffff;
}

VH_INLINE vh_voxel vh_voxel_pack(uint32_t distance, uint32_t weight, uint32_t red, uint32_t green,
                                 uint32_t blue, uint32_t color_weight) {
  vh_voxel voxel = {distance | (uint64_t)weight << 24 | (uint64_t)red << 40,
                    green | (uint64_t)blue << 24 | (uint64_t)color_weight << 48};
  return voxel;
}

/* The sum of signed distances, in levels: negative behind a surface. */
VH_INLINE int32_t vh_signed_sum(uint64_t shape) {
  return (int32_t)vh_distance_sum(shape) - VH_DISTANCE_LEVELS * (int32_t)vh_weight(shape);
}

/* The mean distance of an observed voxel, in levels. */
VH_INLINE float vh_mean_distance(uint64_t shape) {
  return (float)vh_signed_sum(shape) / (float)vh_weight(shape);
}

/* An odd count first gains one sample of the mean: a plain shift would move the mean. */
VH_INLINE uint32_t vh_half_sum(uint32_t sum, uint32_t count) {
  return (sum + (count & 1 ? sum / count : 0)) / 2;
}

VH_INLINE vh_voxel vh_voxel_halve(vh_voxel voxel) {
  uint32_t weight = vh_weight(voxel.shape), colors = vh_color_weight(voxel);
  return vh_voxel_pack(vh_half_sum(vh_distance_sum(voxel.shape), weight), (weight + 1) / 2,
                       vh_half_sum(vh_color_sum(voxel, 0), colors),
                       vh_half_sum(vh_color_sum(voxel, 1), colors),
                       vh_half_sum(vh_color_sum(voxel, 2), colors), (colors + 1) / 2);
}

/* A distance as a sample, given the truncation `band` and VH_DISTANCE_LEVELS / band. */
VH_INLINE uint32_t vh_level_of(float band, float levels_per_unit, float distance) {
  const float capped = VH_EITHER(fminf(distance, band), VH_MIN(distance, band));
  const float clamped = VH_EITHER(fmaxf(capped, -band), VH_MAX(capped, -band));
  return (uint32_t)((int32_t)rintf(clamped * levels_per_unit) + VH_DISTANCE_LEVELS);
}

#endif
