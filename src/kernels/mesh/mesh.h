/* Marching cubes, second half: writing the vertices and triangles that cubes.h has numbered. */
#ifndef VH_KERNELS_MESH_MESH_H
#define VH_KERNELS_MESH_MESH_H

#include <math.h>

#include "cubes.h"

/* A row's vertices, and the number of the first. */
typedef struct vh_numbering {
  VH_ALIGNED(8) uint32_t edges;
  uint32_t first;
} vh_numbering;

/* What the lanes of a block keep at hand. */
typedef struct vh_workbench {
  vh_mesh_row rows[VH_PIECE_ROWS];
  vh_numbering
      numbers[2 * VH_PIECE_ROWS]; /* by y + 9 z; then the same rows of the next block in x */
  uint32_t places[8], firsts[8];  /* of this block and those after it, by x + 2 y + 4 z */
  vh_halo halo;
} vh_workbench;

/* The row that holds a block's n-th vertex or cube. */
VH_INLINE uint32_t vh_row_of(const vh_workbench *bench, bool pieces, bool cube, uint32_t n) {
  uint32_t row = 0;
  VH_UNROLL
  for (uint32_t step = pieces ? 64 : 32; step; step /= 2) {
    const uint32_t next = VH_MIN(row + step, vh_rows_each(pieces) - 1);
    const uint32_t before =
        cube ? bench->rows[next].cubes_before : bench->rows[next].vertices_before;
    row = before <= n ? next : row;
  }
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

VH_INLINE uint64_t vh_word_at(const vh_halo *halo, const uint64_t *words, vh_spot spot) {
  const int32_t block = halo->neighbors[vh_neighbor_at(spot.x, spot.y, spot.z)];
  return block < 0 ? 0 : words[vh_voxel_number(block, spot.x, spot.y, spot.z)];
}

/* The distance's slope through a voxel, from whichever of its two neighbours are observed. */
VH_INLINE float vh_slope(uint32_t min_views, const uint64_t *around, float here) {
  const bool has_before = vh_weight(around[0]) >= min_views;
  const bool has_after = vh_weight(around[1]) >= min_views;
  const float rise = (has_after ? vh_mean_distance(around[1]) : here) -
                     (has_before ? vh_mean_distance(around[0]) : here);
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

VH_INLINE void vh_write_vertex(const vh_mesher *job, const vh_halo *halo, vh_spot spot, int axis,
                               size_t vertex) {
  /* Every load comes before the first division, whose branch would keep them from overlapping. */
  const vh_blocks *blocks = &job->blocks;
  const int32_t *key = vh_key_at(blocks, (size_t)halo->neighbors[vh_neighbor_at(0, 0, 0)]);
  const int32_t voxel[3] = {key[0] * VH_BLOCK_SIDE + spot.x, key[1] * VH_BLOCK_SIDE + spot.y,
                            key[2] * VH_BLOCK_SIDE + spot.z};
  vh_voxel ends[2];
  uint64_t around[2][2][2]; /* [end][axis across the edge][before, after] */
  VH_UNROLL
  for (int end = 0; end < 2; end++) {
    const vh_spot at = vh_spot_step(spot, axis, end);
    ends[end].shape = vh_word_at(halo, blocks->shapes, at);
    ends[end].tint = blocks->tints ? vh_word_at(halo, blocks->tints, at) : 0;
    VH_UNROLL
    for (int k = 0; k < 4; k++)
      around[end][k / 2][k % 2] =
          vh_word_at(halo, blocks->shapes, vh_spot_step(at, (axis + 1 + k / 2) % 3, k % 2 * 2 - 1));
  }
  const float here = vh_mean_distance(ends[0].shape), there = vh_mean_distance(ends[1].shape);
  /* Kept off the edge's ends, where several vertices would fall together. */
  const float along = VH_MIN(VH_MAX(here / (here - there), 1.0f / 256), 255.0f / 256);

  /* The edge's own rise is never zero, so neither is the normal. */
  float across[2], rise = there - here;
  VH_UNROLL
  for (int k = 0; k < 2; k++)
    across[k] = (1 - along) * vh_slope(job->min_views, around[0][k], here) +
                along * vh_slope(job->min_views, around[1][k], there);
  const float length = sqrtf(rise * rise + across[0] * across[0] + across[1] * across[1]);
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const double voxels = voxel[a] + 0.5 + (a == axis ? (double)along : 0);
    const float slope = a == axis ? rise : a == (axis + 1) % 3 ? across[0] : across[1];
    (job->mesh.positions + 3 * vertex)[a] = (float)(voxels * job->voxel_size_m);
    (job->mesh.normals + 3 * vertex)[a] = slope / length;
  }
  if (blocks->tints) vh_write_color(job->mesh.colors + 3 * vertex, ends[0], ends[1], along);
}

VH_INLINE void vh_write_vertices(const vh_mesher *job, const vh_workbench *bench, bool pieces,
                                 size_t place, uint32_t own_first) {
  const uint32_t first = job->starts[place].vertices, count = vh_size_at(job, place).vertices;
  for (uint32_t n = own_first; n < count; n += job->vertex_shares * VH_LANES) {
    const uint32_t r = vh_row_of(bench, pieces, false, n);
    const uint32_t edge = vh_nth_bit(bench->rows[r].edges, n - bench->rows[r].vertices_before);
    const vh_spot spot = {(int)(edge % 9), vh_row_y(pieces, r), vh_row_z(pieces, r)};
    vh_write_vertex(job, &bench->halo, spot, (int)(edge / 9), first + n);
  }
}

/* ---- Triangles ---- */

/* In a welded mesh, the vertices on a block's far faces have their numbers from other blocks. */
VH_INLINE void vh_borrow_numbers(const vh_mesher *job, vh_workbench *bench, uint32_t lane) {
  VH_FOR_SHARE(k, lane, 8) {
    const int32_t block =
        bench->halo.neighbors[vh_neighbor_at(k & 1 ? 8 : 0, k & 2 ? 8 : 0, k & 4 ? 8 : 0)];
    bench->places[k] = block < 0 ? VH_NONE : job->places[block];
    bench->firsts[k] = block < 0 ? 0 : job->starts[bench->places[k]].vertices;
  }
  vh_lanes_join();
  VH_UNROLL
  VH_FOR_SHARE(i, lane, 2 * VH_PIECE_ROWS) {
    const int y = vh_row_y(true, i % VH_PIECE_ROWS), z = vh_row_z(true, i % VH_PIECE_ROWS);
    const int k = (i >= VH_PIECE_ROWS) + 2 * (y >> 3) + 4 * (z >> 3);
    vh_mesh_row row = {0, 0, 0, 0};
    if (bench->places[k] != VH_NONE) row = job->rows[vh_row_at(bench->places[k], y, z)];
    const vh_numbering numbering = {row.edges, bench->firsts[k] + row.vertices_before};
    bench->numbers[i] = numbering;
  }
}

/* `edge` is the cube's corner at its low end, x | y << 1 | z << 2, and its axis << 3. */
VH_INLINE int32_t vh_vertex_number(const vh_workbench *bench, bool pieces, vh_spot cube, int edge) {
  const int x = cube.x + (edge & 1), r = cube.y + (edge >> 1 & 1) + 9 * (cube.z + (edge >> 2 & 1));
  vh_numbering row = {bench->rows[r].edges, bench->rows[r].vertices_before};
  if (!pieces) row = bench->numbers[r + (x >> 3) * VH_PIECE_ROWS];
  const int bit = 9 * (edge >> 3) + (pieces ? x : x & 7);
  return (int32_t)(row.first + vh_popcount(row.edges & vh_below((uint32_t)bit)));
}

/* A lane takes a cube at a time. */
VH_INLINE void vh_write_triangles(const vh_mesher *job, vh_workbench *bench, bool pieces,
                                  size_t place, uint32_t lane) {
  if (!pieces) vh_borrow_numbers(job, bench, lane);
  vh_halo_fill(&bench->halo, job, 0, lane);
  const vh_mesh_row last = bench->rows[vh_rows_each(pieces) - 1];
  const uint32_t cubes = last.cubes_before + vh_popcount(last.cubes);
  uint32_t written = job->starts[place].triangles;
  for (uint32_t n = lane; n - lane < cubes; n += VH_LANES) {
    const uint32_t own = VH_MIN(n, cubes - 1), r = vh_row_of(bench, pieces, true, own);
    const uint32_t x = vh_nth_bit(bench->rows[r].cubes, own - bench->rows[r].cubes_before);
    const vh_spot cube = {(int)x, vh_row_y(pieces, r), vh_row_z(pieces, r)};
    const vh_cube_rows signs = vh_cube_rows_at(&bench->halo, cube.y, cube.z);
    const uint16_t *found = vh_cube_case(&signs, x);
    const uint32_t count = n < cubes ? found[0] : 0;
    int32_t *corners = job->mesh.triangles + 3 * (size_t)vh_lanes_prefix(count, &written);
    VH_NO_UNROLL
    for (uint32_t t = 0; t < count; t++, corners += 3) {
      const int edges = found[1 + t];
      VH_UNROLL
      for (int k = 0; k < 3; k++)
        corners[k] = vh_vertex_number(bench, pieces, cube, edges >> 5 * k & 31);
    }
  }
}

/* The lanes of an item. Each place has one for its triangles, if they are wanted, and then
 * `vertex_shares` for its vertices; all run side by side. */
VH_INLINE uint64_t vh_write_block(const vh_mesher *job, bool pieces, size_t thread) {
  VH_LANES_SHARE(vh_workbench, bench);
  const uint32_t item = (uint32_t)vh_item_of(thread), lane = vh_lane_of(thread);
  const uint32_t place = item % job->count,
                 share = item / job->count - (job->mesh.triangles != NULL);
  const bool triangles = share == VH_NONE;
  const vh_mesh_size size = vh_size_at(job, place);
  if (triangles ? !size.triangles : size.vertices <= share * VH_LANES) return 0;
  VH_UNROLL
  VH_FOR_SHARE(r, lane, vh_rows_each(pieces)) {
    bench->rows[r] = job->rows[(size_t)place * vh_rows_each(pieces) + r];
  }
  VH_FOR_SHARE(cell, lane, 27) {
    bench->halo.neighbors[cell] = job->neighbors[27 * (size_t)place + cell];
  }
  vh_lanes_join();
  if (triangles)
    vh_write_triangles(job, bench, pieces, place, lane);
  else
    vh_write_vertices(job, bench, pieces, place, share * VH_LANES + lane);
  vh_lanes_join(); /* the bench goes on to the next item */
  return 0;
}

VH_INLINE uint64_t vh_pass_mesh_write(const vh_mesher *job, size_t thread) {
  return vh_write_block(job, false, thread);
}

VH_INLINE uint64_t vh_pass_piece_write(const vh_mesher *job, size_t thread) {
  return vh_write_block(job, true, thread);
}

#endif
