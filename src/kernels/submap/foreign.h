/* Another library's blocks of running means: checking them, and naming our blocks that they reach.
 */
#ifndef VH_KERNELS_SUBMAP_FOREIGN_H
#define VH_KERNELS_SUBMAP_FOREIGN_H

#include <float.h>
#include <voxhash/import.h>

#include "merge.h"

/* Running means in float drift a little past the range of their samples. */
#define VH_DRIFT 1.01f

typedef enum vh_flaw {
  VH_NO_FLAW,
  VH_FLAW_TOO_FAR,
  VH_FLAW_WEIGHT,
  VH_FLAW_TSDF,
  VH_FLAW_COLOR,
  VH_FLAW_REPEAT
} vh_flaw;

/* The first thing that is wrong with the arrays. It starts as all ones. */
typedef struct vh_finding {
  uint64_t place; /* a block's flaws as a whole count as its first voxel's */
  int32_t key[3];
  uint32_t flaw;
  float value;
} vh_finding;

typedef struct vh_foreign {
  vh_tsdf_blocks arrays; /* complete, and on the device */
  vh_blocks places;      /* a map whose index of a key is that block's place in the arrays */
  vh_finding *finding;
  uint32_t reach; /* our blocks that one of theirs can span along an axis */
  int32_t *keys;  /* reach^3 for each of theirs */
  bool *mask;     /* which of those are real */
} vh_foreign;

VH_INLINE float vh_attribute_at(const void *array, vh_attribute_type type, size_t at) {
  return type == VH_ATTRIBUTE_UINT16 ? (float)((const uint16_t *)array)[at]
                                     : ((const float *)array)[at];
}

VH_INLINE uint32_t vh_foreign_voxels(const vh_tsdf_blocks *arrays) {
  return (uint32_t)(arrays->block_side * arrays->block_side * arrays->block_side);
}

VH_INLINE vh_flaw vh_flaw_of_block(const vh_foreign *job, size_t block) {
  const int32_t *key = job->arrays.keys + 3 * block;
  const int64_t side = job->arrays.block_side, limit = (int64_t)VH_BLOCK_KEY_LIMIT * VH_BLOCK_SIDE;
  VH_EACH_AXIS(a) {
    if (key[a] * side <= -limit || key[a] * side + side > limit) return VH_FLAW_TOO_FAR;
  }
  return vh_block_index(&job->places, key) == (int32_t)block ? VH_NO_FLAW : VH_FLAW_REPEAT;
}

/* Of an observed voxel. `value` is its weight, and then what is wrong. A NaN fails each test. */
VH_INLINE vh_flaw vh_flaw_of_voxel(const vh_tsdf_blocks *arrays, size_t place, float *value) {
  if (!(*value > 0 && *value <= FLT_MAX)) return VH_FLAW_WEIGHT;
  *value = arrays->tsdf[place];
  if (!(fabsf(*value) <= VH_DRIFT)) return VH_FLAW_TSDF;
  for (size_t c = 0; arrays->colors && c < 3; c++) {
    *value = vh_attribute_at(arrays->colors, arrays->color_type, 3 * place + c);
    if (!(*value >= 0 && *value <= 255 * VH_DRIFT)) return VH_FLAW_COLOR;
  }
  return VH_NO_FLAW;
}

/* The lanes of a block: name ours that can gain from the voxels from `low` to before `end`. */
VH_INLINE void vh_name_reached(const vh_foreign *job, size_t block, uint32_t lane,
                               const int32_t *low, const int32_t *end) {
  const vh_tsdf_blocks *arrays = &job->arrays;
  const uint32_t cells = job->reach * job->reach * job->reach;
  for (uint32_t cell = lane; cell < cells; cell += VH_LANES) {
    const size_t position = block * cells + cell;
    uint32_t left = cell;
    bool real = end[0] > 0;
    VH_EACH_AXIS(a) {
      const int32_t first = end[0] ? (arrays->keys + 3 * block)[a] * arrays->block_side : 0;
      const int32_t key = ((first + low[a] - (arrays->lattice == VH_LATTICE_CORNERS)) >> 3) +
                          (int32_t)(left % job->reach);
      real &= key <= (first + end[a] - 1) >> 3;
      (job->keys + 3 * position)[a] = key, left /= job->reach;
    }
    job->mask[position] = real;
  }
}

/* The lanes of a block. */
VH_INLINE uint64_t vh_pass_import_check(const vh_foreign *job, size_t thread) {
  const vh_tsdf_blocks *arrays = &job->arrays;
  const size_t block = vh_item_of(thread), first = block * vh_foreign_voxels(arrays);
  const uint32_t lane = vh_lane_of(thread), side = (uint32_t)arrays->block_side;
  uint32_t flawed = vh_flaw_of_block(job, block) ? 0 : VH_NONE;
  uint32_t at[3] = {lane, 0, 0}, from_end[3] = {0, 0, 0}, past[3] = {0, 0, 0};
  for (uint32_t i = lane; i < VH_MIN(flawed, vh_foreign_voxels(arrays));
       i += VH_LANES, at[0] += VH_LANES) {
    for (; at[0] >= side; at[0] -= side)
      if (++at[1] == side) at[1] = 0, at[2]++;
    float value = vh_attribute_at(arrays->weights, arrays->weight_type, first + i);
    if (value == 0) continue;
    if (vh_flaw_of_voxel(arrays, first + i, &value)) flawed = i;
    VH_EACH_AXIS(a) {
      from_end[a] = VH_MAX(from_end[a], side - at[a]), past[a] = VH_MAX(past[a], at[a] + 1);
    }
  }
  if (flawed != VH_NONE) vh_atomic_lower64(&job->finding->place, first + flawed);
  int32_t low[3], end[3];
  VH_EACH_AXIS(a) {
    low[a] = (int32_t)(side - vh_lanes_max(from_end[a])), end[a] = (int32_t)vh_lanes_max(past[a]);
  }
  vh_name_reached(job, block, lane, low, end);
  return 0;
}

/* One element: completes the finding. */
VH_INLINE uint64_t vh_pass_import_explain(const vh_foreign *job, size_t only) {
  (void)only;
  const vh_tsdf_blocks *arrays = &job->arrays;
  vh_finding *finding = job->finding;
  finding->flaw = VH_NO_FLAW;
  if (finding->place == UINT64_MAX) return 0;
  const size_t place = (size_t)finding->place, block = place / vh_foreign_voxels(arrays);
  VH_EACH_AXIS(a) finding->key[a] = (arrays->keys + 3 * block)[a];
  finding->value = vh_attribute_at(arrays->weights, arrays->weight_type, place);
  finding->flaw = vh_flaw_of_block(job, block);
  if (!finding->flaw) finding->flaw = vh_flaw_of_voxel(arrays, place, &finding->value);
  return 0;
}

#endif
