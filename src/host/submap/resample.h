/* Turning another library's running means into our voxels, a block at a time, on the host. */
#ifndef VH_HOST_SUBMAP_RESAMPLE_H
#define VH_HOST_SUBMAP_RESAMPLE_H

#include <voxhash/import.h>

#include "host/grid/blocks.h"

typedef struct vh_foreign {
  vh_tsdf_blocks arrays; /* complete, and in host memory */
  const vh_map *places;  /* a CPU map whose index of a key is that block's place in the arrays */
} vh_foreign;

static inline float vh_attribute_at(const void *array, vh_attribute_type type, size_t at) {
  return type == VH_ATTRIBUTE_UINT16 ? (float)((const uint16_t *)array)[at]
                                     : ((const float *)array)[at];
}

static inline int32_t vh_divide_down(int32_t a, int32_t b) { return a / b - (a % b < 0); }

/* Writes the voxels of our block `key`. `tints` is NULL if the source has no colour. */
void vh_resample_block(const vh_foreign *source, const int32_t *key, uint64_t *shapes,
                       uint64_t *tints);

#endif
