/* Reading the grid between voxel centres. A cell is the eight voxels around a position, numbered
 * x + 2 y + 4 z. Distances are in levels and lengths in voxels. */
#ifndef VH_KERNELS_GRID_CELL_H
#define VH_KERNELS_GRID_CELL_H

#include <voxhash/detail/table.h>

#include "view.h"
#include "voxel.h"

#define VH_EACH_AXIS(a) VH_UNROLL for (int a = 0; (a) < 3; (a)++)   /* NOLINT: declares `a` */
#define VH_EACH_CORNER(k) VH_UNROLL for (int k = 0; (k) < 8; (k)++) /* NOLINT: declares `k` */

/* The grid, for reading. */
typedef struct vh_field {
  vh_table table;
  const uint64_t *shapes, *tints;
  uint32_t min_views;
} vh_field;

/* The block last looked up. */
typedef struct vh_cursor {
  int32_t key[3], index;
} vh_cursor;

VH_INLINE vh_cursor vh_cursor_start(void) {
  vh_cursor cursor = {{INT32_MAX, 0, 0}, -1};
  return cursor;
}

VH_INLINE int32_t vh_field_find(const vh_field *field, int32_t x, int32_t y, int32_t z) {
  const vh_shape shape = {3, 4};
  vh_key key = vh_key_zero();
  key.low[0] = x, key.low[1] = y, key.low[2] = z;
  return vh_table_find(&field->table, shape, key);
}

/* The index of the block that holds a voxel, or -1. */
VH_INLINE int32_t vh_cursor_seek(vh_cursor *cursor, const vh_field *field, const int32_t *voxel) {
  int32_t moved = 0;
  VH_EACH_AXIS(a) moved |= cursor->key[a] ^ voxel[a] >> 3;
  if (moved) {
    VH_EACH_AXIS(a) cursor->key[a] = voxel[a] >> 3;
    cursor->index = vh_field_find(field, cursor->key[0], cursor->key[1], cursor->key[2]);
  }
  return cursor->index;
}

VH_INLINE size_t vh_voxel_number(int32_t block, int32_t x, int32_t y, int32_t z) {
  return (size_t)(uint32_t)block * VH_BLOCK_VOXELS +
         (uint32_t)((z & 7) << 6 | (y & 7) << 3 | (x & 7));
}

/* A voxel's first word, or zero if it is not observed. `block` may be -1. */
VH_INLINE uint64_t vh_field_shape(const vh_field *field, int32_t block, size_t number) {
  uint64_t shape = block < 0 ? 0 : field->shapes[number];
  return vh_weight(shape) >= field->min_views ? shape : 0;
}

/* vh_mean_distance to within an ulp, without a division; zero for a word of zero. */
VH_INLINE float vh_quick_distance(uint64_t shape) {
  return (float)vh_signed_sum(shape) * vh_reciprocal((float)VH_MAX(vh_weight(shape), 1u));
}

typedef struct vh_cell {
  int32_t first[3]; /* voxel 0 */
  float within[3];  /* the position, from 0 at that voxel's centre to 1 at the last one's */
  int32_t blocks[8];
  float distances[8];
  uint32_t observed; /* a bit for each voxel */
} vh_cell;

VH_INLINE size_t vh_cell_voxel(const vh_cell *cell, int k) {
  return vh_voxel_number(cell->blocks[k], cell->first[0] + (k & 1), cell->first[1] + (k >> 1 & 1),
                         cell->first[2] + (k >> 2));
}

VH_INLINE bool vh_cell_has(const vh_cell *cell, int k) { return cell->observed >> k & 1; }

/* Reads the voxels from `first` on, looking each of their blocks up once. */
VH_INLINE void vh_cell_load(vh_cell *cell, const vh_field *field, vh_cursor *cursor) {
  const int32_t home = vh_cursor_seek(cursor, field, cell->first), *key = cursor->key;
  int crossed = 0;
  VH_EACH_AXIS(a) crossed |= ((cell->first[a] & 7) == 7) << a;
  VH_EACH_CORNER(k) cell->blocks[k] = home;
  for (int side = crossed; side; side = (side - 1) & crossed) {
    int32_t block =
        vh_field_find(field, key[0] + (side & 1), key[1] + (side >> 1 & 1), key[2] + (side >> 2));
    VH_EACH_CORNER(k) cell->blocks[k] = (k & crossed) == side ? block : cell->blocks[k];
  }
  uint64_t shapes[8];
  VH_EACH_CORNER(k) shapes[k] = vh_field_shape(field, cell->blocks[k], vh_cell_voxel(cell, k));
  cell->observed = 0;
  VH_EACH_CORNER(k) {
    cell->distances[k] = vh_quick_distance(shapes[k]);
    cell->observed |= (uint32_t)(shapes[k] != 0) << k;
  }
}

/* Voxel k's trilinear factor along an axis. It is never quite zero, so that an observed voxel or
 * edge counts however far off it is, if there is no other. */
VH_INLINE float vh_cell_factor(const vh_cell *cell, int k, int axis) {
  return (k >> axis & 1 ? cell->within[axis] : 1 - cell->within[axis]) + 0x1p-24f;
}

VH_INLINE float vh_cell_share(const vh_cell *cell, int k) {
  return vh_cell_factor(cell, k, 0) * vh_cell_factor(cell, k, 1) * vh_cell_factor(cell, k, 2);
}

/* The observed voxels' shares, which sum to 1 if there is any. */
VH_INLINE void vh_cell_shares(const vh_cell *cell, float *shares) {
  float total = 0;
  VH_EACH_CORNER(k) total += shares[k] = vh_cell_has(cell, k) ? vh_cell_share(cell, k) : 0;
  const float scale = total > 0 ? vh_reciprocal(total) : 0;
  VH_EACH_CORNER(k) shares[k] *= scale;
}

typedef struct vh_reading {
  float distance, gradient[3];
} vh_reading;

VH_INLINE float vh_blend(float from, float to, float along) { return fmaf(along, to - from, from); }

/* Each slope comes from the edges along its axis that have both ends observed, or is zero. */
VH_INLINE vh_reading vh_read_partial_cell(const vh_cell *cell) {
  vh_reading reading = {0, {0, 0, 0}};
  float shares[8];
  vh_cell_shares(cell, shares);
  VH_EACH_CORNER(k) reading.distance = fmaf(shares[k], cell->distances[k], reading.distance);
  VH_EACH_AXIS(a) {
    float rise = 0, total = 0;
    VH_EACH_CORNER(k) {
      const int end = k | 1 << a;
      if (end == k || !vh_cell_has(cell, k) || !vh_cell_has(cell, end)) continue;
      float share = vh_cell_factor(cell, k, (a + 1) % 3) * vh_cell_factor(cell, k, (a + 2) % 3);
      rise = fmaf(share, cell->distances[end] - cell->distances[k], rise);
      total += share;
    }
    reading.gradient[a] = total > 0 ? rise * vh_reciprocal(total) : 0;
  }
  return reading;
}

VH_INLINE vh_reading vh_cell_read(const vh_cell *cell) {
  if (cell->observed != 255) return vh_read_partial_cell(cell);
  const float *d = cell->distances, x = cell->within[0], y = cell->within[1], z = cell->within[2];
  const float rows[4] = {vh_blend(d[0], d[1], x), vh_blend(d[2], d[3], x), vh_blend(d[4], d[5], x),
                         vh_blend(d[6], d[7], x)};
  const float low = vh_blend(rows[0], rows[1], y), high = vh_blend(rows[2], rows[3], y);
  vh_reading reading = {
      vh_blend(low, high, z),
      {vh_blend(vh_blend(d[1] - d[0], d[3] - d[2], y), vh_blend(d[5] - d[4], d[7] - d[6], y), z),
       vh_blend(rows[1] - rows[0], rows[3] - rows[2], z), high - low}};
  return reading;
}

/* Interpolates the mean colours of the voxels that have one. */
VH_INLINE void vh_cell_color(const vh_cell *cell, const vh_field *field, uint8_t *color) {
  vh_voxel voxels[8];
  VH_EACH_CORNER(k) {
    const size_t number = vh_cell_voxel(cell, k);
    voxels[k].shape = vh_cell_has(cell, k) ? field->shapes[number] : 0;
    voxels[k].tint = vh_cell_has(cell, k) ? field->tints[number] : 0;
  }
  float sums[3] = {0, 0, 0}, total = 0;
  VH_EACH_CORNER(k) {
    const uint32_t count = vh_color_weight(voxels[k]);
    const float share = count ? vh_cell_share(cell, k) : 0;
    const float each = share * vh_reciprocal((float)VH_MAX(count, 1u));
    VH_EACH_AXIS(c) sums[c] = fmaf(each, (float)vh_color_sum(voxels[k], c), sums[c]);
    total += share;
  }
  const float scale = total > 0 ? vh_reciprocal(total) : 0, offset = total > 0 ? 0.5f : 128;
  VH_EACH_AXIS(c) {
    const float mean = fmaf(sums[c], scale, offset);
    color[c] = (uint8_t)VH_MIN(mean, 255.0f);
  }
}

/* The outputs that ray casts and queries have in common. Any may be NULL. */
typedef struct vh_cell_outputs {
  uint8_t *colors;
  int64_t *voxels;
  float *shares;
} vh_cell_outputs;

/* A cell with no observed voxel stands for no result. */
VH_INLINE void vh_cell_write(const vh_cell *cell, const vh_field *field,
                             const vh_cell_outputs *outputs, size_t element) {
  if (outputs->colors) {
    uint8_t color[3] = {0, 0, 0};
    if (cell->observed) vh_cell_color(cell, field, color);
    VH_EACH_AXIS(c)(outputs->colors + 3 * element)[c] = color[c];
  }
  if (outputs->voxels) {
    int64_t *voxels = outputs->voxels + 8 * element;
    VH_EACH_CORNER(k) voxels[k] = vh_cell_has(cell, k) ? (int64_t)vh_cell_voxel(cell, k) : -1;
  }
  if (outputs->shares) {
    float shares[8];
    vh_cell_shares(cell, shares);
    VH_EACH_CORNER(k)(outputs->shares + 8 * element)[k] = shares[k];
  }
}

#endif
