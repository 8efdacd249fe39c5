/* Marching cubes (Lorensen and Cline, 1987), first half: finding and numbering the vertices.
 *
 * The work is done on rows of voxels along x, as bit masks. A cube belongs to the block of its
 * lowest corner. In a welded mesh a vertex belongs to the voxel at the low end of its edge. A piece
 * instead holds every vertex that its block's cubes use, so it spans 9 voxels on each axis, not 8.
 * Vertices are numbered by block, row, axis and x, so a cube finds their numbers from masks alone.
 *
 * `pieces` is a constant wherever it is a parameter. */
#ifndef VH_KERNELS_MESH_CUBES_H
#define VH_KERNELS_MESH_CUBES_H

#include <voxhash/mesh.h>

#include "cube_cases.h"
#include "kernels/grid/blocks.h"

#define VH_BLOCK_ROWS 64
#define VH_PIECE_ROWS 81
#define VH_MESH_TILE 128 /* blocks whose counts are summed together */

typedef struct vh_mesh_row {
  VH_ALIGNED(8) uint32_t edges;                     /* those with a vertex: bit 9 * axis + x */
  uint32_t cubes : 8;                               /* those with triangles */
  uint32_t vertices_before : 12, cubes_before : 12; /* in the block */
} vh_mesh_row;

typedef struct vh_mesh_size {
  VH_ALIGNED(8) uint32_t vertices;
  uint32_t triangles;
} vh_mesh_size;

/* Meshes a list of indices, of which some may be free. A place is a position in that list. */
typedef struct vh_mesher {
  vh_blocks blocks;
  double voxel_size_m;
  uint32_t min_views, count;
  uint32_t vertex_shares; /* items that share the writing of a block's vertices */
  vh_ordered *order;      /* the list for a welded mesh */
  uint32_t *listed;       /* the list for pieces */
  uint16_t *signs;        /* by index, for each row: observed | behind the surface << 8 */
  uint32_t *places;       /* by index */
  int32_t *neighbors;     /* by place, 27 indices */
  vh_mesh_row *rows;      /* by place */
  vh_mesh_size *starts;   /* by place, and one more; first the sizes, then their sums */
  vh_mesh_size *tiles;    /* the sizes of VH_MESH_TILE places each; starts as zero */
  uint64_t *answer;       /* in the mailbox; see vh_pass_mesh_sum */
  vh_mesh mesh;
} vh_mesher;

VH_INLINE uint32_t vh_tiles_for(uint32_t places) { return VH_DIV_UP(places, VH_MESH_TILE); }
VH_INLINE uint32_t vh_rows_each(bool pieces) { return pieces ? VH_PIECE_ROWS : VH_BLOCK_ROWS; }
VH_INLINE int vh_row_y(bool pieces, uint32_t row) { return (int)(row % (pieces ? 9 : 8)); }
VH_INLINE int vh_row_z(bool pieces, uint32_t row) { return (int)(row / (pieces ? 9 : 8)); }

VH_INLINE uint32_t vh_index_at(const vh_mesher *job, bool pieces, size_t place) {
  return pieces ? job->listed[place] : (uint32_t)job->order[place].index;
}

/* Which of a block's 27 neighbours holds its voxel (x, y, z), each from -8 to 15. */
VH_INLINE int vh_neighbor_at(int x, int y, int z) {
  return 13 + (x >> 3) + 3 * (y >> 3) + 9 * (z >> 3);
}

/* The index of one of those neighbours, or -1. */
VH_INLINE int32_t vh_neighbor_of(const vh_blocks *blocks, const int32_t *key, uint32_t cell) {
  const int32_t moved[3] = {key[0] + (int32_t)(cell % 3) - 1, key[1] + (int32_t)(cell / 3 % 3) - 1,
                            key[2] + (int32_t)(cell / 9) - 1};
  return vh_block_index(blocks, moved);
}

VH_INLINE size_t vh_row_at(uint32_t block, int y, int z) {
  return (size_t)block * VH_BLOCK_ROWS + (uint32_t)((z & 7) << 3 | (y & 7));
}

/* Sorts a row's voxels into unobserved, in front and behind. */
VH_INLINE void vh_sign_row(const vh_mesher *job, size_t row) {
  uint64_t shapes[8];
  uint32_t signs = 0;
  VH_UNROLL
  for (size_t x = 0; x < 8; x += 2) vh_load_pair(job->blocks.shapes + 8 * row + x, shapes + x);
  VH_UNROLL
  for (int x = 0; x < 8; x++)
    signs |= ((uint32_t)(vh_weight(shapes[x]) >= job->min_views) |
              (uint32_t)(vh_signed_sum(shapes[x]) < 0) << 8)
             << x;
  job->signs[row] = (uint16_t)signs;
}

/* One row of one index: takes its signs. The first gives the index its sort code. */
VH_INLINE uint64_t vh_pass_mesh_signs(const vh_mesher *job, size_t row) {
  const size_t index = row / VH_BLOCK_ROWS;
  const bool is_free = !vh_bit_test(job->blocks.map.occupied, (uint32_t)index);
  if (!is_free) vh_sign_row(job, row);
  if (row % VH_BLOCK_ROWS == 0) job->order[index] = vh_order_entry(&job->blocks, index, is_free);
  return 0;
}

/* ---- The signs in and around a block ---- */

#define VH_HALO_SIDE 11 /* y and z from -1 to 9 */

typedef struct vh_halo {
  int32_t neighbors[27];
  /* Bit x + 1 is set if voxel x is observed, for x from -1 to 8, and bit x + 16 if it is behind the
   * surface, for x from 0 to 8. */
  uint32_t signs[VH_HALO_SIDE * VH_HALO_SIDE];
} vh_halo;

VH_INLINE uint32_t vh_halo_at(const vh_halo *halo, int y, int z) {
  return halo->signs[y + 1 + VH_HALO_SIDE * (z + 1)];
}

/* Takes the signs, once each lane has written its share of the neighbours. Whatever is before
 * `first` or past 8 counts as unobserved. */
VH_INLINE void vh_halo_fill(vh_halo *halo, const vh_mesher *job, int first, uint32_t lane) {
  vh_lanes_join();
  VH_UNROLL
  VH_FOR_SHARE(i, lane, VH_HALO_SIDE * VH_HALO_SIDE) {
    const int y = (int)(i % VH_HALO_SIDE) - 1, z = (int)(i / VH_HALO_SIDE) - 1;
    const bool counts = y >= first && y <= 8 && z >= first && z <= 8;
    uint32_t signs[3] = {0, 0, 0};
    VH_UNROLL
    for (int side = first; side <= 1; side++) {
      const int32_t block = counts ? halo->neighbors[vh_neighbor_at(8 * side, y, z)] : -1;
      if (block >= 0) signs[side + 1] = job->signs[vh_row_at((uint32_t)block, y, z)];
    }
    halo->signs[i] = (signs[0] >> 7 & 1) | (signs[1] & 255) << 1 | (signs[2] & 1) << 9 |
                     (signs[1] >> 8 | (signs[2] & 256)) << 16;
  }
  vh_lanes_join();
}

/* The four rows that a row's cubes span, by y + 2 z. */
typedef struct vh_cube_rows {
  uint32_t behind[4];
} vh_cube_rows;

VH_INLINE vh_cube_rows vh_cube_rows_at(const vh_halo *halo, int y, int z) {
  vh_cube_rows rows;
  VH_UNROLL
  for (int k = 0; k < 4; k++) rows.behind[k] = vh_halo_at(halo, y + (k & 1), z + (k >> 1)) >> 16;
  return rows;
}

VH_INLINE const uint16_t *vh_cube_case(const vh_cube_rows *rows, uint32_t x) {
  uint32_t corners = 0;
  VH_UNROLL
  for (int k = 0; k < 4; k++) corners |= (rows->behind[k] >> x & 3) << 2 * k;
  return vh_cube_cases[corners];
}

/* ---- Counting ---- */

/* Finds a row's vertices and cubes, and adds its triangles to a count. A vertex exists only if a
 * whole cube uses it. */
VH_INLINE vh_mesh_row vh_survey_row(const vh_halo *halo, bool pieces, int y, int z,
                                    uint32_t *triangles) {
  vh_mesh_row row = {0, 0, 0, 0};
  const vh_cube_rows rows = vh_cube_rows_at(halo, y, z);
  const uint32_t *behind = rows.behind, span = pieces ? 511 : 255;
  const uint32_t some = behind[0] | behind[1] | behind[2] | behind[3];
  const uint32_t all = behind[0] & behind[1] & behind[2] & behind[3];
  const uint32_t mixed = (some | some >> 1) & ~(all & all >> 1) & 255;
  if (!mixed) return row;

  uint32_t whole[2][2]; /* [z][y], from -1; bit x + 1 is a cube of eight observed voxels */
  VH_UNROLL
  for (int k = 0; k < 4; k++) {
    const int j = y + (k & 1), i = z + (k >> 1);
    const uint32_t face = vh_halo_at(halo, j - 1, i - 1) & vh_halo_at(halo, j, i - 1) &
                          vh_halo_at(halo, j - 1, i) & vh_halo_at(halo, j, i) & 1023;
    whole[k >> 1][k & 1] = face & face >> 1;
  }
  const uint32_t round_x = whole[0][0] | whole[0][1] | whole[1][0] | whole[1][1];
  const uint32_t round_y = whole[0][1] | whole[1][1], round_z = whole[1][0] | whole[1][1];
  row.edges = ((behind[0] ^ behind[0] >> 1) & round_x >> 1) |
              ((behind[0] ^ behind[1]) & (round_y | round_y >> 1) & span) << 9 |
              ((behind[0] ^ behind[2]) & (round_z | round_z >> 1) & span) << 18;
  row.cubes = mixed & whole[1][1] >> 1 & 255;
  for (uint32_t cubes = row.cubes; cubes; cubes &= cubes - 1)
    *triangles += vh_cube_case(&rows, vh_lowest_bit(cubes))[0];
  return row;
}

/* Writes the rows and neighbours of a block that is there, and returns its size. */
VH_INLINE vh_mesh_size vh_survey_block(const vh_mesher *job, bool pieces, size_t place,
                                       uint32_t index, uint32_t lane) {
  VH_LANES_SHARE(vh_halo, halo);
  const int32_t *key = vh_key_at(&job->blocks, index);
  VH_FOR_SHARE(cell, lane, 27) {
    job->neighbors[27 * place + cell] = halo->neighbors[cell] =
        vh_neighbor_of(&job->blocks, key, cell);
  }
  vh_halo_fill(halo, job, pieces ? 0 : -1, lane);
  uint32_t sums = 0, triangles = 0; /* the first is vertices | cubes << 16 */
  for (uint32_t r = lane; r - lane < vh_rows_each(pieces); r += VH_LANES) {
    const bool real = r < vh_rows_each(pieces);
    vh_mesh_row row = {0, 0, 0, 0};
    if (real)
      row = vh_survey_row(halo, pieces, vh_row_y(pieces, r), vh_row_z(pieces, r), &triangles);
    const uint32_t before =
        vh_lanes_prefix(vh_popcount(row.edges) | vh_popcount(row.cubes) << 16, &sums);
    row.vertices_before = before & 4095, row.cubes_before = before >> 16 & 4095;
    if (real) job->rows[place * vh_rows_each(pieces) + r] = row;
  }
  const vh_mesh_size size = {sums & 0xffff, (uint32_t)vh_lanes_sum(triangles)};
  return size;
}

/* The lanes of a place: count its vertices and triangles. */
VH_INLINE uint64_t vh_count_block(const vh_mesher *job, bool pieces, size_t thread) {
  const size_t place = vh_item_of(thread);
  const uint32_t index = vh_index_at(job, pieces, place), lane = vh_lane_of(thread);
  vh_mesh_size size = {0, 0};
  if (vh_bit_test(job->blocks.map.occupied, index))
    size = vh_survey_block(job, pieces, place, index, lane);
  if (lane) return 0;
  job->places[index] = (uint32_t)place;
  job->starts[place] = size;
  if (size.vertices) vh_atomic_add(&job->tiles[place / VH_MESH_TILE].vertices, size.vertices);
  if (size.triangles) vh_atomic_add(&job->tiles[place / VH_MESH_TILE].triangles, size.triangles);
  return 0;
}

VH_INLINE uint64_t vh_pass_mesh_count(const vh_mesher *job, size_t thread) {
  return vh_count_block(job, false, thread);
}

VH_INLINE uint64_t vh_pass_piece_count(const vh_mesher *job, size_t thread) {
  return vh_count_block(job, true, thread);
}

/* Sums stop here, so that they fit in 32 bits and a mesh that is too large shows as such. */
#define VH_MESH_TOO_LARGE ((uint32_t)INT32_MAX)

/* The lanes of a tile: turn its sizes into starts. The last tile answers with
 * 1 << 63 | triangles << 32 | vertices. */
VH_INLINE uint64_t vh_pass_mesh_sum(const vh_mesher *job, size_t thread) {
  const uint32_t tile = (uint32_t)vh_item_of(thread), lane = vh_lane_of(thread);
  const uint32_t first = tile * VH_MESH_TILE + lane;
  vh_mesh_size sizes[VH_MESH_TILE / VH_LANES]; /* loaded together, so their latencies overlap */
  VH_UNROLL
  for (uint32_t k = 0; k < VH_MESH_TILE / VH_LANES; k++) {
    const vh_mesh_size none = {0, 0};
    sizes[k] = first + k * VH_LANES < job->count ? job->starts[first + k * VH_LANES] : none;
  }
  uint64_t vertices = 0, triangles = 0;
  VH_FOR_SHARE(t, lane, tile) {
    vertices += job->tiles[t].vertices, triangles += job->tiles[t].triangles;
  }
  vertices = vh_lanes_sum(vertices), triangles = vh_lanes_sum(triangles);
  vh_mesh_size sum = {(uint32_t)VH_MIN(vertices, VH_MESH_TOO_LARGE),
                      (uint32_t)VH_MIN(triangles, VH_MESH_TOO_LARGE)};
  VH_UNROLL
  for (uint32_t k = 0; k < VH_MESH_TILE / VH_LANES; k++) {
    const vh_mesh_size start = {vh_lanes_prefix(sizes[k].vertices, &sum.vertices),
                                vh_lanes_prefix(sizes[k].triangles, &sum.triangles)};
    if (first + k * VH_LANES < job->count) job->starts[first + k * VH_LANES] = start;
  }
  if (lane || first + VH_MESH_TILE < job->count) return 0;
  job->starts[job->count] = sum;
  vh_atomic_store64(job->answer, 1ull << 63 |
                                     (uint64_t)VH_MIN(sum.triangles, VH_MESH_TOO_LARGE) << 32 |
                                     VH_MIN(sum.vertices, VH_MESH_TOO_LARGE));
  return 0;
}

/* Once summed. */
VH_INLINE vh_mesh_size vh_size_at(const vh_mesher *job, size_t place) {
  const vh_mesh_size start = job->starts[place], end = job->starts[place + 1];
  const vh_mesh_size size = {end.vertices - start.vertices, end.triangles - start.triangles};
  return size;
}

#endif
