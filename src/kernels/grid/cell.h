/* Reading the grid between voxel centres. A cell is the eight voxels around a position, numbered
 * x + 2 y + 4 z. Distances are in levels and lengths in voxels. */
#ifndef VH_KERNELS_GRID_CELL_H
#define VH_KERNELS_GRID_CELL_H

#include <voxhash/detail/table.h>

#include "view.h"
#include "voxel.h"

#define VH_EACH_AXIS(a) VH_UNROLL for (int a = 0; (a) < 3; (a)++)   /* NOLINT: declares `a` */
#define VH_EACH_CORNER(k) VH_UNROLL for (int k = 0; (k) < 8; (k)++) /* NOLINT: declares `k` */

/* `when` is 0 or 1. GCC turns chains of ?: into branches, which it then cannot vectorise. */
VH_INLINE int32_t vh_pick(int32_t when, int32_t then, int32_t otherwise) {
  return VH_EITHER(when ? then : otherwise, otherwise ^ ((then ^ otherwise) & -when));
}

/* The same holds for &&, while & would take a GPU's conditions out of its predicate registers. */
VH_INLINE bool vh_both(bool p, bool q) { return VH_EITHER(p && q, p & q); }
VH_INLINE bool vh_either(bool p, bool q) { return VH_EITHER(p || q, p | q); }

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

/* The index of the block that holds a voxel, or -1. */
VH_INLINE int32_t vh_cursor_seek(vh_cursor *cursor, const vh_field *field, const int32_t *voxel) {
  int32_t moved = 0;
  VH_EACH_AXIS(a) moved |= cursor->key[a] ^ voxel[a] >> 3;
  if (moved) {
    VH_EACH_AXIS(a) cursor->key[a] = voxel[a] >> 3;
    cursor->index = vh_table_find3(&field->table, cursor->key[0], cursor->key[1], cursor->key[2]);
  }
  return cursor->index;
}

VH_INLINE uint32_t vh_place_in_block(int32_t x, int32_t y, int32_t z) {
  return (uint32_t)((z & 7) << 6 | (y & 7) << 3 | (x & 7));
}

VH_INLINE size_t vh_voxel_number(int32_t block, int32_t x, int32_t y, int32_t z) {
  return (size_t)(uint32_t)block * VH_BLOCK_VOXELS + vh_place_in_block(x, y, z);
}

/* Zero for a block of -1. */
VH_INLINE uint64_t vh_word_of(const uint64_t *words, int32_t block, uint32_t place) {
  return block < 0 ? 0 : words[vh_voxel_number(block, 0, 0, 0) + place];
}

/* A voxel's signed sum and its weight. */
typedef struct vh_sums {
  int32_t distance, weight;
} vh_sums;

VH_INLINE vh_sums vh_sums_of(uint64_t shape) {
  vh_sums sums = {vh_signed_sum(shape), (int32_t)vh_weight(shape)};
  return sums;
}

VH_INLINE bool vh_is_observed(const vh_field *field, uint64_t shape) {
  return vh_weight(shape) >= field->min_views;
}

/* To within an ulp, without a division. It is finite but means nothing for a weight of 0,
 * which is the only one that the addition changes. */
VH_INLINE float vh_mean_of(vh_sums sums) {
  return (float)sums.distance * vh_reciprocal((float)sums.weight + 0x1p-30f);
}

/* ---- Interpolating. `within` is a position, from 0 at voxel 0's centre to 1 at voxel 7's. ---- */

typedef struct vh_cell {
  float distances[8];
  uint32_t observed; /* a bit for each voxel */
} vh_cell;

VH_INLINE vh_cell vh_cell_of(const vh_field *field, const uint64_t *shapes) {
  vh_cell cell;
  cell.observed = 0;
  VH_EACH_CORNER(k) {
    cell.distances[k] = vh_mean_of(vh_sums_of(shapes[k]));
    cell.observed |= vh_is_observed(field, shapes[k]) ? 1u << k : 0;
  }
  return cell;
}

VH_INLINE bool vh_cell_has(const vh_cell *cell, int k) { return (cell->observed & 1u << k) != 0; }
VH_INLINE bool vh_cell_is_whole(const vh_cell *cell) { return cell->observed == 255; }

/* Voxel k's trilinear factor along an axis. It is never quite zero, so that an observed voxel or
 * edge counts however far off it is, if there is no other. */
VH_INLINE float vh_factor(const float *within, int k, int axis) {
  return (k >> axis & 1 ? within[axis] : 1 - within[axis]) + 0x1p-24f;
}

VH_INLINE float vh_share(const float *within, int k) {
  return vh_factor(within, k, 0) * vh_factor(within, k, 1) * vh_factor(within, k, 2);
}

VH_INLINE float vh_inverse_or_zero(float total) { return total > 0 ? vh_reciprocal(total) : 0; }

/* The observed voxels' shares, which sum to 1 if there is any. */
VH_INLINE void vh_cell_shares(const vh_cell *cell, const float *within, float *shares) {
  float total = 0;
  VH_EACH_CORNER(k) total += shares[k] = vh_cell_has(cell, k) ? vh_share(within, k) : 0;
  const float scale = vh_inverse_or_zero(total);
  VH_EACH_CORNER(k) shares[k] *= scale;
}

typedef struct vh_reading {
  float distance, gradient[3];
} vh_reading;

/* Each slope comes from the edges along its axis that have both ends observed, or is zero. */
VH_INLINE vh_reading vh_read_partial_cell(const vh_cell *cell, const float *within) {
  vh_reading reading = {0, {0, 0, 0}};
  float shares[8];
  vh_cell_shares(cell, within, shares);
  VH_EACH_CORNER(k) reading.distance = fmaf(shares[k], cell->distances[k], reading.distance);
  VH_EACH_AXIS(a) {
    float rise = 0, total = 0;
    VH_EACH_CORNER(k) {
      const int end = k | 1 << a;
      if (end == k) continue;
      const float across = vh_factor(within, k, (a + 1) % 3) * vh_factor(within, k, (a + 2) % 3);
      const float share = ~cell->observed & (1u << k | 1u << end) ? 0 : across;
      rise = fmaf(share, cell->distances[end] - cell->distances[k], rise);
      total += share;
    }
    reading.gradient[a] = rise * vh_inverse_or_zero(total);
  }
  return reading;
}

VH_INLINE float vh_blend(float from, float to, float along) { return fmaf(along, to - from, from); }

VH_INLINE vh_reading vh_read_whole_cell(const vh_cell *cell, const float *within) {
  const float *d = cell->distances, x = within[0], y = within[1], z = within[2];
  const float rows[4] = {vh_blend(d[0], d[1], x), vh_blend(d[2], d[3], x), vh_blend(d[4], d[5], x),
                         vh_blend(d[6], d[7], x)};
  const float low = vh_blend(rows[0], rows[1], y), high = vh_blend(rows[2], rows[3], y);
  vh_reading reading = {
      vh_blend(low, high, z),
      {vh_blend(vh_blend(d[1] - d[0], d[3] - d[2], y), vh_blend(d[5] - d[4], d[7] - d[6], y), z),
       vh_blend(rows[1] - rows[0], rows[3] - rows[2], z), high - low}};
  return reading;
}

VH_INLINE vh_reading vh_cell_read(const vh_cell *cell, const float *within) {
  return vh_cell_is_whole(cell) ? vh_read_whole_cell(cell, within)
                                : vh_read_partial_cell(cell, within);
}

/* Interpolates the mean colours of the observed voxels that have one, as red | green << 8 |
 * blue << 16. */
VH_INLINE uint32_t vh_cell_color(const vh_cell *cell, const float *within, const vh_voxel *voxels) {
  float sums[3] = {0, 0, 0}, total = 0;
  VH_EACH_CORNER(k) {
    const int32_t count = vh_cell_has(cell, k) ? (int32_t)vh_color_weight(voxels[k]) : 0;
    const float share = count ? vh_share(within, k) : 0;
    const float each = share * vh_reciprocal((float)VH_MAX(count, 1));
    VH_EACH_AXIS(c) sums[c] = fmaf(each, (float)(int32_t)vh_color_sum(voxels[k], c), sums[c]);
    total += share;
  }
  const float scale = vh_inverse_or_zero(total), offset = total > 0 ? 0.5f : 128;
  uint32_t color = 0;
  VH_EACH_AXIS(c) {
    const float mean = fmaf(sums[c], scale, offset);
    color |= (uint32_t)(int32_t)VH_MIN(mean, 255.0f) << 8 * c;
  }
  return color;
}

/* ---- Cells in the grid ---- */

typedef struct vh_place_in_grid {
  int32_t first[3]; /* voxel 0 */
  float within[3];
} vh_place_in_grid;

/* Finds the cell around a point in metres, and which of its voxels holds the point. Returns false
 * for one that is not finite or is far beyond every block. */
VH_INLINE bool vh_place_point(const double *point, double voxels_per_m, vh_place_in_grid *place,
                              int *own) {
  *own = 0;
  VH_EACH_AXIS(a) {
    const double position = point[a] * voxels_per_m - 0.5, first = floor(position);
    if (!(fabs(position) < 0x1p30)) return false;
    place->first[a] = (int32_t)first;
    place->within[a] = (float)(position - first);
    *own |= (position - first >= 0.5) << a;
  }
  return true;
}

VH_INLINE bool vh_is_same_cell(const vh_place_in_grid *p, const vh_place_in_grid *q) {
  return !((p->first[0] ^ q->first[0]) | (p->first[1] ^ q->first[1]) | (p->first[2] ^ q->first[2]));
}

typedef struct vh_located_cell {
  vh_place_in_grid place;
  int32_t blocks[8];
  vh_cell cell;
} vh_located_cell;

VH_INLINE uint32_t vh_corner_place(const vh_located_cell *at, int k) {
  const int32_t *first = at->place.first;
  return vh_place_in_block(first[0] + (k & 1), first[1] + (k >> 1 & 1), first[2] + (k >> 2));
}

VH_INLINE size_t vh_cell_voxel(const vh_located_cell *at, int k) {
  return vh_voxel_number(at->blocks[k], 0, 0, 0) + vh_corner_place(at, k);
}

VH_INLINE uint64_t vh_cell_word(const vh_located_cell *at, const uint64_t *words, int k) {
  return vh_word_of(words, at->blocks[k], vh_corner_place(at, k));
}

/* The blocks of the cell that begins at a voxel, each looked up once. */
VH_INLINE void vh_find_cell_blocks(const vh_field *field, const int32_t *first, int32_t *blocks) {
  int32_t crossed = 0, side = 0;
  VH_EACH_AXIS(a) crossed |= ((first[a] & 7) == 7) << a;
  do {
    const int32_t block =
        vh_table_find3(&field->table, (first[0] >> 3) + (side & 1),
                       (first[1] >> 3) + (side >> 1 & 1), (first[2] >> 3) + (side >> 2));
    VH_EACH_CORNER(k) blocks[k] = !side || (k & crossed) == side ? block : blocks[k];
    side = (side - 1) & crossed;
  } while (side);
}

/* Reads the voxels of a cell whose blocks are known. */
VH_INLINE void vh_cell_fetch(vh_located_cell *at, const vh_field *field) {
  uint64_t shapes[8];
  VH_EACH_CORNER(k) shapes[k] = vh_cell_word(at, field->shapes, k);
  at->cell = vh_cell_of(field, shapes);
}

/* Reads the voxels at `at->place`. */
VH_INLINE void vh_cell_load(vh_located_cell *at, const vh_field *field) {
  vh_find_cell_blocks(field, at->place.first, at->blocks);
  vh_cell_fetch(at, field);
}

/* The outputs that ray casts and queries have in common. Any may be NULL. */
typedef struct vh_cell_outputs {
  uint8_t *colors;
  int64_t *voxels;
  float *shares;
} vh_cell_outputs;

VH_INLINE void vh_color_write(uint8_t *colors, size_t element, uint32_t color) {
  VH_EACH_AXIS(c)(colors + 3 * element)[c] = (uint8_t)(color >> 8 * c);
}

VH_INLINE uint32_t vh_cell_fetch_color(const vh_located_cell *at, const vh_field *field) {
  vh_voxel voxels[8];
  VH_EACH_CORNER(k) {
    voxels[k].shape = vh_cell_word(at, field->shapes, k);
    voxels[k].tint = vh_cell_word(at, field->tints, k);
  }
  return vh_cell_color(&at->cell, at->place.within, voxels);
}

/* A cell with no observed voxel stands for no result. */
VH_INLINE void vh_cell_write(const vh_located_cell *at, const vh_field *field,
                             const vh_cell_outputs *outputs, size_t element) {
  const vh_cell *cell = &at->cell;
  if (outputs->colors)
    vh_color_write(outputs->colors, element, cell->observed ? vh_cell_fetch_color(at, field) : 0);
  if (outputs->voxels) {
    int64_t *voxels = outputs->voxels + 8 * element;
    VH_EACH_CORNER(k) voxels[k] = vh_cell_has(cell, k) ? (int64_t)vh_cell_voxel(at, k) : -1;
  }
  if (outputs->shares) {
    float shares[8];
    vh_cell_shares(cell, at->place.within, shares);
    VH_EACH_CORNER(k)(outputs->shares + 8 * element)[k] = shares[k];
  }
}

#endif
