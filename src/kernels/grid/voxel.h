/* A voxel's sums. The fields are laid out in grid.h; none can carry into the next, so adding a
 * sample is two plain additions. */
#ifndef VH_KERNELS_GRID_VOXEL_H
#define VH_KERNELS_GRID_VOXEL_H

#include <voxhash/detail/portable.h>
#include <voxhash/grid.h>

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

VH_INLINE uint32_t vh_sum_less(uint32_t sum, uint32_t part, uint32_t most) {
  return VH_MIN(sum - VH_MIN(part, sum), most);
}

/* Exact if the voxel holds the sample. If not, each field stops at zero, and at the most that the
 * samples which are left could sum to, so that later ones cannot carry. */
VH_INLINE vh_voxel vh_voxel_subtract(vh_voxel voxel, vh_voxel sample) {
  uint32_t weight = vh_sum_less(vh_weight(voxel.shape), vh_weight(sample.shape), VH_MAX_WEIGHT);
  uint32_t colors = vh_sum_less(vh_color_weight(voxel), vh_color_weight(sample), weight);
  vh_voxel rest = vh_voxel_pack(
      vh_sum_less(vh_distance_sum(voxel.shape), vh_distance_sum(sample.shape),
                  2 * VH_DISTANCE_LEVELS * weight),
      weight, vh_sum_less(vh_color_sum(voxel, 0), vh_color_sum(sample, 0), 255 * colors),
      vh_sum_less(vh_color_sum(voxel, 1), vh_color_sum(sample, 1), 255 * colors),
      vh_sum_less(vh_color_sum(voxel, 2), vh_color_sum(sample, 2), 255 * colors), colors);
  rest.shape = sample.shape ? rest.shape : voxel.shape;
  rest.tint = sample.shape ? rest.tint : voxel.tint;
  return rest;
}

#endif
