/* A key of any shape, held in registers. */
#ifndef VOXHASH_DETAIL_KEY_H
#define VOXHASH_DETAIL_KEY_H

#include "../map.h"
#include "portable.h"

typedef struct vh_shape {
  int dims, width; /* coordinates, and bytes in each */
} vh_shape;

/* Coordinate a is low[a] + high[a] * 2^32, so `high` is zero for all that int32 can hold. */
typedef struct vh_key {
  int32_t low[VH_MAP_MAX_DIMS];
  uint32_t high[VH_MAP_MAX_DIMS];
} vh_key;

/* The trip count is constant, so that a key stays in registers also when `dims` is not. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `axis` is declared here */
#define VH_FOR_AXES(axis, shape)                                                                   \
  VH_UNROLL for (int axis = 0; (axis) < VH_MAP_MAX_DIMS; (axis)++) if ((axis) < (shape).dims)
/* NOLINTEND(bugprone-macro-parentheses) */

VH_INLINE size_t vh_key_bytes(vh_shape shape) { return (size_t)shape.dims * (size_t)shape.width; }

VH_INLINE vh_key vh_key_zero(void) {
  vh_key key = {{0}, {0}};
  return key;
}

VH_INLINE int64_t vh_key_get(const vh_key *key, int axis) {
  return (int64_t)((uint64_t)(int64_t)key->low[axis] + ((uint64_t)key->high[axis] << 32));
}

VH_INLINE void vh_key_set(vh_key *key, int axis, int64_t coordinate) {
  key->low[axis] = (int32_t)coordinate;
  key->high[axis] = (uint32_t)(((uint64_t)coordinate - (uint64_t)(int64_t)key->low[axis]) >> 32);
}

VH_INLINE vh_key vh_key_load(vh_shape shape, const void *keys, size_t index) {
  vh_key key = vh_key_zero();
  size_t first = index * (size_t)shape.dims;
  if (shape.width == 4) {
    VH_FOR_AXES(a, shape) key.low[a] = ((const int32_t *)keys + first)[a];
  } else if (shape.width == 2) {
    VH_FOR_AXES(a, shape) key.low[a] = ((const int16_t *)keys + first)[a];
  } else {
    VH_FOR_AXES(a, shape) vh_key_set(&key, a, ((const int64_t *)keys + first)[a]);
  }
  return key;
}

VH_INLINE void vh_key_store(vh_shape shape, void *keys, size_t index, vh_key key) {
  size_t first = index * (size_t)shape.dims;
  if (shape.width == 4) {
    VH_FOR_AXES(a, shape)((int32_t *)keys + first)[a] = key.low[a];
  } else if (shape.width == 2) {
    VH_FOR_AXES(a, shape)((int16_t *)keys + first)[a] = (int16_t)key.low[a];
  } else {
    VH_FOR_AXES(a, shape)((int64_t *)keys + first)[a] = vh_key_get(&key, a);
  }
}

VH_INLINE bool vh_key_equal(vh_shape shape, vh_key p, vh_key q) {
  uint32_t differ = 0;
  VH_FOR_AXES(a, shape) differ |= (uint32_t)(p.low[a] ^ q.low[a]) | (p.high[a] ^ q.high[a]);
  return differ == 0;
}

#endif
