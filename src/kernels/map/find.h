/* Finding a batch of keys, or their neighbours. */
#ifndef VH_KERNELS_MAP_FIND_H
#define VH_KERNELS_MAP_FIND_H

#include "source.h"
#include "store.h"

typedef struct vh_lookup {
  vh_table table;
  vh_source source;
  int32_t *indices;
  const int32_t *offsets; /* NULL for the standard 6, 26 or 27 */
  uint32_t offset_count;  /* 0 for the keys themselves */
  void *sorting;          /* the back end's own scratch; NULL if it asked for none */
} vh_lookup;

typedef struct vh_step {
  int32_t by[VH_MAP_MAX_DIMS];
} vh_step;

/* Which of the 3 x 3 x 3 cells, x fastest, the k-th of `count` standard neighbours is. */
VH_INLINE uint32_t vh_standard_cell(uint32_t count, uint32_t k) {
  const uint32_t faces = 4 | 10 << 5 | 12 << 10 | 14 << 15 | 16 << 20 | 22 << 25;
  return count == 6 ? faces >> 5 * k & 31 : k + (count == 26 && k >= 13);
}

VH_INLINE vh_step vh_step_xyz(vh_shape shape, int32_t x, int32_t y, int32_t z) {
  vh_step step = {{0}};
  VH_FOR_AXES(a, shape) {
    int from_end = shape.dims - a;
    step.by[a] = from_end == 3 ? x : from_end == 2 ? y : from_end == 1 ? z : 0;
  }
  return step;
}

VH_INLINE vh_step vh_step_of(const vh_lookup *job, vh_shape shape, uint32_t k) {
  if (!job->offsets) {
    int32_t cell = (int32_t)vh_standard_cell(job->offset_count, k);
    return vh_step_xyz(shape, cell % 3 - 1, cell / 3 % 3 - 1, cell / 9 - 1);
  }
  vh_step step = {{0}};
  VH_FOR_AXES(a, shape) step.by[a] = (job->offsets + (size_t)k * (size_t)shape.dims)[a];
  return step;
}

/* Returns false if the sum is outside the key type. */
VH_INLINE bool vh_key_step(vh_shape shape, vh_key *key, vh_step step) {
  bool outside = false;
  VH_FOR_AXES(a, shape) {
    if (shape.width == 8) {
      int64_t from = vh_key_get(key, a), to = (int64_t)((uint64_t)from + (uint64_t)step.by[a]);
      outside |= ((from ^ to) & (step.by[a] ^ to)) < 0;
      vh_key_set(key, a, to);
    } else {
      int32_t from = key->low[a], to = (int32_t)((uint32_t)from + (uint32_t)step.by[a]);
      outside |= ((from ^ to) & (step.by[a] ^ to)) < 0 || (shape.width == 2 && to != (int16_t)to);
      key->low[a] = to;
    }
  }
  return !outside;
}

VH_INLINE int32_t vh_find_neighbor(const vh_table *table, vh_shape shape, vh_key key,
                                   vh_step step) {
  return vh_key_step(shape, &key, step) ? vh_table_find(table, shape, key) : -1;
}

#endif
