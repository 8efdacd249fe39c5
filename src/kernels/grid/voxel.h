/* What the library does to a voxel's sums, beyond what users' kernels share with it. */
#ifndef VH_KERNELS_GRID_VOXEL_H
#define VH_KERNELS_GRID_VOXEL_H

#include <voxhash/detail/voxel.h>

/* No sum is more than its samples could make it. Fusion relies on that never to wrap. */
VH_INLINE bool vh_voxel_is_possible(vh_voxel voxel) {
  const uint32_t weight = vh_weight(voxel.shape), colors = vh_color_weight(voxel);
  bool possible = colors <= weight;
  possible &= vh_distance_sum(voxel.shape) <= 2 * VH_DISTANCE_LEVELS * weight;
  VH_UNROLL
  for (int c = 0; c < 3; c++) possible &= vh_color_sum(voxel, c) <= 255 * colors;
  return possible;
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
