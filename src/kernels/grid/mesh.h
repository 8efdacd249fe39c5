/* Marching cubes (Lorensen and Cline, 1987) over the blocks.
 *
 * The work is done on rows of eight voxels along x, as bit masks. A vertex belongs to the voxel at
 * the low end of its edge, and a cube to its lowest corner. Vertices are numbered by block, row,
 * axis and x, so a cube finds the numbers of its vertices from its neighbours' masks alone. */
#ifndef VH_KERNELS_GRID_MESH_H
#define VH_KERNELS_GRID_MESH_H

#include <math.h>
#include <voxhash/mesh.h>

#include "blocks.h"
#include "cube_cases.h"

#define VH_BLOCK_ROWS 64

typedef struct vh_mesh_row {
  VH_ALIGNED(8)
  uint32_t masks; /* a byte each: vertices on x, y and z edges; cubes with triangles */
  uint16_t vertices, triangles; /* in the row; once summed, in the block's earlier rows */
} vh_mesh_row;

typedef struct vh_mesher {
  vh_store map;
  const uint64_t *shapes, *tints;
  double voxel_size_m;
  uint32_t min_views, blocks;
  uint32_t lane_bits;       /* threads that share a block's output */
  vh_ordered *order;        /* the blocks, sorted by z, y, x */
  uint32_t *places;         /* for each index, its place in that order */
  const int32_t *neighbors; /* 27 for each index */
  uint16_t *signs;          /* for each row: observed | behind the surface << 8 */
  vh_mesh_row *rows;
  uint64_t *starts; /* by place, vertices and then triangles, and a last entry; counts, then sums */
  vh_mesh mesh;
} vh_mesher;

/* One index: gives it its sort code. Free ones go last. */
VH_INLINE uint64_t vh_pass_mesh_order(const vh_mesher *job, size_t index) {
  vh_ordered entry = {~0ull, index};
  if (vh_bit_test(job->map.occupied, (uint32_t)index)) {
    const int32_t *key = (const int32_t *)job->map.table.keys + 3 * index;
    entry.code = 0;
    for (int a = 0; a < 3; a++) entry.code |= (uint64_t)(key[a] + (1 << 20)) << 21 * a;
  }
  job->order[index] = entry;
  return 0;
}

/* One row: sorts its voxels into unobserved, in front and behind. */
VH_INLINE uint64_t vh_pass_mesh_signs(const vh_mesher *job, size_t row) {
  uint64_t shapes[8];
  uint32_t signs = 0;
  VH_UNROLL
  for (size_t x = 0; x < 8; x += 2) vh_load_pair(job->shapes + 8 * row + x, shapes + x);
  VH_UNROLL
  for (int x = 0; x < 8; x++)
    signs |= ((uint32_t)(vh_weight(shapes[x]) >= job->min_views) |
              (uint32_t)(vh_signed_sum(shapes[x]) < 0) << 8)
             << x;
  job->signs[row] = (uint16_t)signs;
  return 0;
}

/* The block that holds voxel (x, y, z) of block `index`, each from -8 to 15; or -1. */
VH_INLINE int32_t vh_block_at(const vh_mesher *job, size_t index, int x, int y, int z) {
  return (job->neighbors + 27 * index)[13 + (x >> 3) + 3 * (y >> 3) + 9 * (z >> 3)];
}

VH_INLINE size_t vh_row_at(int32_t block, int y, int z) {
  return (size_t)block * VH_BLOCK_ROWS + (size_t)((z & 7) << 3 | (y & 7));
}

VH_INLINE uint32_t vh_signs_at(const vh_mesher *job, size_t index, int x, int y, int z) {
  int32_t block = vh_block_at(job, index, x, y, z);
  return block < 0 ? 0 : job->signs[vh_row_at(block, y, z)];
}

/* Bit x is set if voxel x of the row is behind the surface, for x from 0 to 8. */
VH_INLINE uint32_t vh_behind_at(const vh_mesher *job, size_t index, int y, int z) {
  return vh_signs_at(job, index, 0, y, z) >> 8 | (vh_signs_at(job, index, 8, y, z) & 0x100);
}

/* Bit x + 1 is set if voxel x of the row is observed, for x from -1 to 8. */
VH_INLINE uint32_t vh_observed_at(const vh_mesher *job, size_t index, int y, int z) {
  return (vh_signs_at(job, index, -1, y, z) >> 7 & 1) |
         (vh_signs_at(job, index, 0, y, z) & 255) << 1 |
         (vh_signs_at(job, index, 8, y, z) & 1) << 9;
}

/* The four rows that a row's cubes span, by y + 2 z. */
typedef struct vh_cube_rows {
  uint32_t behind[4];
} vh_cube_rows;

VH_INLINE vh_cube_rows vh_cube_rows_at(const vh_mesher *job, size_t index, int y, int z) {
  vh_cube_rows rows;
  VH_UNROLL
  for (int k = 0; k < 4; k++) rows.behind[k] = vh_behind_at(job, index, y + (k & 1), z + (k >> 1));
  return rows;
}

VH_INLINE const uint16_t *vh_cube_case(const vh_cube_rows *rows, uint32_t x) {
  uint32_t corners = 0;
  VH_UNROLL
  for (int k = 0; k < 4; k++) corners |= (rows->behind[k] >> x & 3) << 2 * k;
  return vh_cube_cases[corners];
}

/* One row: finds its vertices and triangles. A vertex exists only if a whole cube uses it. */
VH_INLINE uint64_t vh_pass_mesh_count(const vh_mesher *job, size_t row) {
  const size_t index = row / VH_BLOCK_ROWS;
  const int y = (int)(row & 7), z = (int)(row >> 3 & 7);
  vh_mesh_row result = {0, 0, 0};
  job->rows[row] = result;
  if (!(job->signs[row] & 255)) return 0;
  const vh_cube_rows rows = vh_cube_rows_at(job, index, y, z);
  const uint32_t *behind = rows.behind;
  uint32_t some = behind[0] | behind[1] | behind[2] | behind[3];
  uint32_t all = behind[0] & behind[1] & behind[2] & behind[3];
  uint32_t mixed = (some | some >> 1) & ~(all & all >> 1) & 255;
  if (!mixed) return 0;

  uint32_t observed[3][3], whole[2][2]; /* [z][y], from -1; bit x + 1 */
  VH_UNROLL
  for (int k = 0; k < 9; k++)
    observed[k / 3][k % 3] = vh_observed_at(job, index, y + k % 3 - 1, z + k / 3 - 1);
  VH_UNROLL
  for (int k = 0; k < 4; k++) {
    int j = k & 1, i = k >> 1;
    uint32_t face =
        observed[i][j] & observed[i][j + 1] & observed[i + 1][j] & observed[i + 1][j + 1];
    whole[i][j] = face & face >> 1;
  }
  uint32_t round_x = whole[0][0] | whole[0][1] | whole[1][0] | whole[1][1];
  uint32_t round_y = whole[0][1] | whole[1][1], round_z = whole[1][0] | whole[1][1];
  uint32_t cubes = mixed & whole[1][1] >> 1;
  uint32_t edges = ((behind[0] ^ behind[0] >> 1) & round_x >> 1 & 255) |
                   ((behind[0] ^ behind[1]) & (round_y | round_y >> 1) & 255) << 8 |
                   ((behind[0] ^ behind[2]) & (round_z | round_z >> 1) & 255) << 16;
  result.masks = edges | cubes << 24;
  result.vertices = (uint16_t)vh_popcount(edges);
  for (; cubes; cubes &= cubes - 1)
    result.triangles += vh_cube_case(&rows, vh_lowest_bit(cubes))[0];
  job->rows[row] = result;
  return 0;
}

/* One block, by place: sums its rows' counts. */
VH_INLINE uint64_t vh_pass_mesh_sum(const vh_mesher *job, size_t place) {
  size_t index = job->order[place].index;
  vh_mesh_row *rows = job->rows + index * VH_BLOCK_ROWS;
  uint32_t vertices = 0, triangles = 0;
  for (int first = 0; first < VH_BLOCK_ROWS; first += 8) {
    vh_mesh_row eight[8]; /* loaded together, so that their latencies overlap */
    VH_UNROLL
    for (int k = 0; k < 8; k++) eight[k] = rows[first + k];
    VH_UNROLL
    for (int k = 0; k < 8; k++) {
      vh_mesh_row summed = {eight[k].masks, (uint16_t)vertices, (uint16_t)triangles};
      rows[first + k] = summed;
      vertices += eight[k].vertices, triangles += eight[k].triangles;
    }
  }
  job->places[index] = (uint32_t)place;
  job->starts[place] = vertices;
  job->starts[job->blocks + place] = triangles;
  if (place == 0) job->starts[2 * (size_t)job->blocks] = 0;
  return 0;
}

/* The row that holds a block's n-th vertex or triangle. */
VH_INLINE int vh_row_of(const vh_mesh_row *rows, bool triangle, uint32_t n) {
  int row = 0;
  VH_UNROLL
  for (int step = VH_BLOCK_ROWS / 2; step; step /= 2)
    row += (triangle ? rows[row + step].triangles : rows[row + step].vertices) <= n ? step : 0;
  return row;
}

/* ---- Vertices ---- */

/* A voxel by its place in a block, each from -8 to 15. */
typedef struct vh_spot {
  int x, y, z;
} vh_spot;

VH_INLINE vh_spot vh_spot_step(vh_spot spot, int axis, int by) {
  vh_spot moved = {spot.x + (axis == 0 ? by : 0), spot.y + (axis == 1 ? by : 0),
                   spot.z + (axis == 2 ? by : 0)};
  return moved;
}

VH_INLINE uint64_t vh_word_at(const vh_mesher *job, const uint64_t *words, size_t index,
                              vh_spot spot) {
  int32_t block = vh_block_at(job, index, spot.x, spot.y, spot.z);
  return block < 0 ? 0 : words[8 * vh_row_at(block, spot.y, spot.z) + (size_t)(spot.x & 7)];
}

/* The distance's slope along an axis, from whichever of the two neighbours are observed. */
VH_INLINE float vh_slope(const vh_mesher *job, size_t index, vh_spot spot, int axis, float here) {
  uint64_t before = vh_word_at(job, job->shapes, index, vh_spot_step(spot, axis, -1));
  uint64_t after = vh_word_at(job, job->shapes, index, vh_spot_step(spot, axis, 1));
  bool has_before = vh_weight(before) >= job->min_views;
  bool has_after = vh_weight(after) >= job->min_views;
  float rise =
      (has_after ? vh_mean_distance(after) : here) - (has_before ? vh_mean_distance(before) : here);
  return has_before && has_after ? 0.5f * rise : rise;
}

VH_INLINE void vh_write_color(uint8_t *color, vh_voxel from, vh_voxel to, float along) {
  uint32_t from_count = vh_color_weight(from), to_count = vh_color_weight(to);
  along = !from_count ? 1 : !to_count ? 0 : along;
  float from_share = (1 - along) / (float)VH_MAX(from_count, 1u);
  float to_share = along / (float)VH_MAX(to_count, 1u);
  VH_UNROLL
  for (int c = 0; c < 3; c++) {
    float mean = from_share * (float)vh_color_sum(from, c) + to_share * (float)vh_color_sum(to, c);
    color[c] = from_count || to_count ? (uint8_t)VH_MIN(mean + 0.5f, 255.0f) : 128;
  }
}

VH_INLINE void vh_write_vertex(const vh_mesher *job, size_t index, vh_spot spot, int axis,
                               size_t vertex) {
  const vh_spot next = vh_spot_step(spot, axis, 1);
  vh_voxel from = {vh_word_at(job, job->shapes, index, spot), 0};
  vh_voxel to = {vh_word_at(job, job->shapes, index, next), 0};
  if (job->tints) {
    from.tint = vh_word_at(job, job->tints, index, spot);
    to.tint = vh_word_at(job, job->tints, index, next);
  }
  float here = vh_mean_distance(from.shape), there = vh_mean_distance(to.shape);
  /* Kept off the edge's ends, where several vertices would fall together. */
  float along = VH_MIN(VH_MAX(here / (here - there), 1.0f / 256), 255.0f / 256);

  /* The edge's own rise is never zero, so neither is the normal. */
  float across[2], rise = there - here;
  VH_UNROLL
  for (int k = 0; k < 2; k++) {
    int other = (axis + 1 + k) % 3;
    across[k] = (1 - along) * vh_slope(job, index, spot, other, here) +
                along * vh_slope(job, index, next, other, there);
  }
  float length = sqrtf(rise * rise + across[0] * across[0] + across[1] * across[1]);
  const int32_t *key = (const int32_t *)job->map.table.keys + 3 * index;
  const int within[3] = {spot.x, spot.y, spot.z};
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    double voxels = key[a] * VH_BLOCK_SIDE + within[a] + 0.5 + (a == axis ? (double)along : 0);
    float slope = a == axis ? rise : a == (axis + 1) % 3 ? across[0] : across[1];
    (job->mesh.positions + 3 * vertex)[a] = (float)(voxels * job->voxel_size_m);
    (job->mesh.normals + 3 * vertex)[a] = slope / length;
  }
  if (job->tints) vh_write_color(job->mesh.colors + 3 * vertex, from, to, along);
}

/* One thread's share of a block: writes its vertices. */
VH_INLINE uint64_t vh_pass_mesh_vertices(const vh_mesher *job, size_t thread) {
  const size_t place = thread >> job->lane_bits, index = job->order[place].index;
  const vh_mesh_row *rows = job->rows + index * VH_BLOCK_ROWS;
  const uint64_t first = job->starts[place], count = job->starts[place + 1] - first;
  for (uint32_t n = thread & vh_below(job->lane_bits); n < count; n += 1u << job->lane_bits) {
    int row = vh_row_of(rows, false, n);
    int edge = (int)vh_nth_bit(rows[row].masks, n - rows[row].vertices);
    vh_spot spot = {edge & 7, row & 7, row >> 3};
    vh_write_vertex(job, index, spot, edge >> 3, first + n);
  }
  return 0;
}

/* ---- Triangles ---- */

/* `edge` is the cube's corner at its low end, x | y << 1 | z << 2, and its axis << 3. */
VH_INLINE int32_t vh_vertex_number(const vh_mesher *job, size_t index, vh_spot cube, int edge) {
  int x = cube.x + (edge & 1), y = cube.y + (edge >> 1 & 1), z = cube.z + (edge >> 2 & 1);
  int32_t block = vh_block_at(job, index, x, y, z);
  vh_mesh_row row = job->rows[vh_row_at(block, y, z)];
  uint32_t earlier = vh_popcount(row.masks & vh_below((uint32_t)((edge & 24) | (x & 7))));
  return (int32_t)(job->starts[job->places[block]] + row.vertices + earlier);
}

/* One thread's share of a block: writes its triangles. */
VH_INLINE uint64_t vh_pass_mesh_triangles(const vh_mesher *job, size_t thread) {
  const size_t place = thread >> job->lane_bits, index = job->order[place].index;
  const vh_mesh_row *rows = job->rows + index * VH_BLOCK_ROWS;
  const uint64_t *starts = job->starts + job->blocks;
  const uint64_t first = starts[place] - starts[0], count = starts[place + 1] - starts[place];
  for (uint32_t n = thread & vh_below(job->lane_bits); n < count; n += 1u << job->lane_bits) {
    int row = vh_row_of(rows, true, n);
    const vh_cube_rows signs = vh_cube_rows_at(job, index, row & 7, row >> 3);
    uint32_t cubes = rows[row].masks >> 24, skip = n - rows[row].triangles;
    const uint16_t *found = vh_cube_case(&signs, vh_lowest_bit(cubes));
    while (skip >= found[0]) {
      skip -= found[0], cubes &= cubes - 1;
      found = vh_cube_case(&signs, vh_lowest_bit(cubes));
    }
    vh_spot cube = {(int)vh_lowest_bit(cubes), row & 7, row >> 3};
    int32_t corners[3], edges = found[1 + skip];
    VH_UNROLL
    for (int k = 0; k < 3; k++)
      corners[k] = vh_vertex_number(job, index, cube, edges >> 5 * k & 31);
    VH_UNROLL
    for (int k = 0; k < 3; k++) (job->mesh.triangles + 3 * (first + n))[k] = corners[k];
  }
  return 0;
}

#endif
