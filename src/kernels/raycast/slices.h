/* Where a view's rays can meet a block at all.
 *
 * The plane at depth 1 is cut into tiles, and the distance from the eye into 256 slices. A tile has
 * a bit for each slice that some block reaches. Slices start 4 voxels thick and double every 32, as
 * a float's steps do, so one layout serves a desk and a street. */
#ifndef VH_KERNELS_RAYCAST_SLICES_H
#define VH_KERNELS_RAYCAST_SLICES_H

#include <voxhash/raycast.h>

#include "kernels/grid/cell.h"

#define VH_MAX_TILES 64 /* on a side */
#define VH_SLICE_WORDS 8
#define VH_SLICE_OFFSET 128

typedef struct vh_tiling {
  float low[2], high[2]; /* x / z and y / z of every ray lie between these */
  float scale[2];        /* tiles for each unit */
  int32_t count[2];
  uint32_t *slices; /* by word, row and column */
} vh_tiling;

/* Monotonic, so the tiles of a range's ends enclose the tile of all that is in it. */
VH_INLINE int32_t vh_tile_of(const vh_tiling *tiling, int axis, float at) {
  const float tile = (at - tiling->low[axis]) * tiling->scale[axis];
  const float last = (float)(tiling->count[axis] - 1);
  return (int32_t)(tile > 0 ? VH_MIN(tile, last) : 0);
}

VH_INLINE int32_t vh_tile_at(const vh_tiling *tiling, const float *across) {
  return vh_tile_of(tiling, 1, across[1]) * tiling->count[0] + vh_tile_of(tiling, 0, across[0]);
}

VH_INLINE uint32_t vh_tile_count(const vh_tiling *tiling) {
  return (uint32_t)(tiling->count[0] * tiling->count[1]);
}

VH_INLINE uint32_t vh_slice_of(int32_t range) {
  return (vh_bits_of_float((float)(range + VH_SLICE_OFFSET)) - vh_bits_of_float(VH_SLICE_OFFSET)) >>
         18;
}

/* Always even. */
VH_INLINE int32_t vh_slice_start(uint32_t slice) {
  return (int32_t)vh_float_of_bits((slice << 18) + vh_bits_of_float(VH_SLICE_OFFSET)) -
         VH_SLICE_OFFSET;
}

/* Ranges from `start` and before `end`, all in marked slices. */
typedef struct vh_stretch {
  int32_t start, end;
} vh_stretch;

/* The first such from `range` on, or one that starts past any ray's end. A tile's words are
 * `stride` apart. */
VH_INLINE vh_stretch vh_next_stretch(const uint32_t *slices, uint32_t stride, int32_t range) {
  const uint32_t slice = vh_slice_of(range);
  uint32_t wanted = ~vh_below(slice % 32);
  vh_stretch stretch = {vh_slice_start(32 * VH_SLICE_WORDS), 0};
  for (uint32_t word = slice / 32; word < VH_SLICE_WORDS; word++, wanted = ~0u) {
    const uint32_t marked = slices[word * stride] & wanted, lowest = marked & (0 - marked);
    if (!marked) continue;
    const uint32_t first = 32 * word + vh_highest_bit(lowest);
    stretch.start = VH_MAX(range, vh_slice_start(first));
    stretch.end = vh_slice_start(first + vh_popcount(marked & ~(marked + lowest)));
    break;
  }
  return stretch;
}

/* The key of the block that the view's floats are relative to. */
VH_INLINE int32_t vh_home_block(const vh_view *view, int axis) {
  return view->corner[axis] + view->camera_block[axis];
}

/* The tiles and slices that a block may reach, both ends included. */
typedef struct vh_footprint {
  int32_t first[2], last[2];
  uint32_t near, far;
} vh_footprint;

/* `view` is of a camera with focal lengths of 1. Returns false if no ray comes within `margin` of
 * the block on every axis. */
VH_INLINE bool vh_footprint_of(const vh_tiling *tiling, const vh_view *view, const int32_t *key,
                               float margin, vh_footprint *footprint) {
  const float half = 0.5f * VH_BLOCK_SIDE + margin;
  float centre[3], nearest = 0, farthest = 0;
  VH_EACH_AXIS(a) {
    centre[a] = ((float)(key[a] - vh_home_block(view, a)) + 0.5f) * VH_BLOCK_SIDE;
    const float apart = fabsf(centre[a] - view->eye[a]), gap = VH_MAX(apart - half, 0.0f);
    nearest += gap * gap, farthest += (apart + half) * (apart + half);
  }
  if (nearest > (float)VH_MAX_RAY_VOXELS * VH_MAX_RAY_VOXELS) return false;

  float low[3], high[3]; /* a box round the block, in the camera's frame */
  VH_EACH_AXIS(a) {
    float row[4]; /* the projection adds 1/2, for rounding to a pixel */
    VH_UNROLL
    for (int j = 0; j < 4; j++)
      row[j] = view->projection[a][j] - (a < 2 ? 0.5f * view->projection[2][j] : 0);
    const float middle = vh_affine(row, centre[0], centre[1], centre[2]);
    const float reach = half * (fabsf(row[0]) + fabsf(row[1]) + fabsf(row[2]));
    low[a] = middle - reach, high[a] = middle + reach;
  }
  const float least_depth = 0x1p-20f;
  if (high[2] < least_depth) return false;
  const float most = vh_reciprocal(VH_MAX(low[2], least_depth)), least = vh_reciprocal(high[2]);
  VH_UNROLL
  for (int a = 0; a < 2; a++) {
    const float from = low[a] * (low[a] < 0 ? most : least);
    const float to = high[a] * (high[a] > 0 ? most : least);
    if (to < tiling->low[a] || from > tiling->high[a]) return false;
    footprint->first[a] = vh_tile_of(tiling, a, from);
    footprint->last[a] = vh_tile_of(tiling, a, to);
  }
  footprint->near = vh_slice_of((int32_t)sqrtf(nearest));
  footprint->far = vh_slice_of((int32_t)sqrtf(farthest));
  return true;
}

/* Marks every `lanes`-th column of the footprint, from column `lane` on. */
VH_INLINE void vh_mark_footprint(const vh_tiling *tiling, const vh_footprint *footprint,
                                 int32_t lane, int32_t lanes) {
  for (uint32_t word = footprint->near / 32; word <= footprint->far / 32; word++) {
    const uint32_t from = VH_MAX(footprint->near, 32 * word) % 32;
    const uint32_t to = VH_MIN(footprint->far, 32 * word + 31) % 32;
    const uint32_t bits = ~vh_below(from) & ~0u >> (31 - to);
    uint32_t *slices = tiling->slices + (size_t)word * vh_tile_count(tiling);
    for (int32_t x = footprint->first[0] + lane; x <= footprint->last[0]; x += lanes)
      for (int32_t y = footprint->first[1]; y <= footprint->last[1]; y++) {
        uint32_t *marked = &slices[y * tiling->count[0] + x];
        /* A GPU does not wait for the atomic, but would for the load. */
        if (VH_EITHER(true, bits & ~vh_atomic_load(marked))) vh_atomic_or(marked, bits);
      }
  }
}

#endif
