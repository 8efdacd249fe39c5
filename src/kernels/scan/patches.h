/* Fusing a scan, second part: from centroids to patches of planes.
 *
 * A ray that grazes the ground passes through few of the voxels above and below its point, and its
 * length says little of their distances. So distances are taken from a plane that fits the point's
 * neighbours. A lidar's rings lie far apart there, so the neighbourhood widens until it holds more
 * than a line. It is 2 x 2 x 2 cells, of 2, 4 or 8 voxels a side, whose moments are summed. */
#ifndef VH_KERNELS_SCAN_PATCHES_H
#define VH_KERNELS_SCAN_PATCHES_H

#include "points.h"

#define VH_SCALES 3u   /* cells have sides of 2^1 to 2^this voxels */
#define VH_CELL_BITS 6 /* of a position within a cell, so that 512 products sum in 21 */
#define VH_CELL_SLOTS_EACH (VH_SCALES + 1)

#define VH_LEAST_RADIUS 2.0f
#define VH_MOST_RADIUS 4.0f /* half a block, so that a patch spans two blocks at most */

VH_INLINE uint32_t vh_cell_slots(const vh_scan_state *state) {
  return VH_CELL_SLOTS_EACH * state->centroids;
}

/* A centroid's coordinate in cells, with VH_CELL_BITS of fraction. */
VH_INLINE uint32_t vh_in_cells(uint32_t fine, uint32_t scale) {
  return fine >> (VH_FINE_BITS + scale - VH_CELL_BITS);
}

/* Three fields a word: x, y, z and then the count; xx, yy, zz; xy, yz, zx. */
VH_INLINE void vh_moments_of(const uint32_t *at, uint64_t *sums) {
  sums[0] = 1ull << 48, sums[1] = sums[2] = 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const uint32_t p = at[a] & vh_below(VH_CELL_BITS), q = at[(a + 1) % 3] & vh_below(VH_CELL_BITS);
    sums[0] |= (uint64_t)p << 16 * a;
    sums[1] |= (uint64_t)(p * p) << 21 * a;
    sums[2] |= (uint64_t)(p * q) << 21 * a;
  }
}

VH_INLINE uint32_t vh_members(uint64_t first_sum) { return (uint32_t)(first_sum >> 48); }

/* Gives the slots of the cells that hold a centroid. The first tries are made together. */
VH_INLINE void vh_seat_cells(const vh_scanning *job, const uint32_t *fine, uint32_t *places) {
  const uint32_t slots = vh_cell_slots(job->state);
  uint64_t names[VH_SCALES], seen[VH_SCALES];
  VH_UNROLL
  for (uint32_t k = 0; k < VH_SCALES; k++) {
    const uint32_t shift = VH_FINE_BITS + k + 1;
    names[k] = vh_cube_name(k + 1, fine[0] >> shift, fine[1] >> shift, fine[2] >> shift);
    places[k] = vh_cube_slot(names[k], slots);
    seen[k] = vh_try_seat(&job->cell_names[places[k]], names[k]);
  }
  bool is_new;
  VH_UNROLL
  for (uint32_t k = 0; k < VH_SCALES; k++)
    if (seen[k] && seen[k] != names[k])
      places[k] = vh_seat_cube(job->cell_names, slots, names[k], &is_new);
}

/* Returns how many centroids came before this one. */
VH_INLINE uint32_t vh_join_cell(vh_moments *cell, const uint32_t *fine, uint32_t scale) {
  const uint32_t at[3] = {vh_in_cells(fine[0], scale), vh_in_cells(fine[1], scale),
                          vh_in_cells(fine[2], scale)};
  uint64_t sums[3];
  vh_moments_of(at, sums);
  const uint64_t before = vh_atomic_add64(&cell->sums[0], sums[0]);
  vh_atomic_add64(&cell->sums[1], sums[1]);
  vh_atomic_add64(&cell->sums[2], sums[2]);
  return vh_members(before);
}

/* One voxel of the list. */
VH_INLINE uint64_t vh_pass_scan_moments(const vh_scanning *job, size_t number) {
  if (number >= job->state->centroids) return 0;
  uint32_t fine[3], places[VH_SCALES], rank = 0;
  vh_patch patch = {{0, 0, 0}, 0, {0, 0, 0}, vh_take_centroid(job, job->voxel_list[number], fine)};
  VH_UNROLL
  for (int a = 0; a < 3; a++) patch.at[a] = ((float)fine[a] + 0.5f) / (1 << VH_FINE_BITS);
  job->patches[number] = patch;
  vh_seat_cells(job, fine, places);
  vh_lanes_join(); /* or those that probed longer would make their additions apart */
  VH_UNROLL
  for (uint32_t k = 0; k < VH_SCALES; k++) rank = vh_join_cell(&job->cells[places[k]], fine, k + 1);
  const vh_filing filing = {places[VH_SCALES - 1], (uint16_t)rank, 0};
  job->filings[number] = filing;
  return 0;
}

/* ---- A neighbourhood's shape ---- */

/* A symmetric matrix. `across[a]` is the entry for axes a and a + 1. */
typedef struct vh_symmetric {
  float along[3], across[3];
} vh_symmetric;

typedef struct vh_window {
  uint32_t count, sums[3], squares[3], products[3];
} vh_window;

/* Adds the cell that lies at `corner`, a bit for each axis, of the window. */
VH_INLINE void vh_window_add(vh_window *window, const uint64_t *sums, uint32_t corner) {
  const uint32_t count = vh_members(sums[0]);
  window->count += count;
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const int b = (a + 1) % 3;
    const uint32_t by_a = (corner >> a & 1) << VH_CELL_BITS;
    const uint32_t by_b = (corner >> b & 1) << VH_CELL_BITS;
    const uint32_t sum_a = (uint32_t)(sums[0] >> 16 * a) & 0xffff, moved = sum_a + count * by_a;
    const uint32_t sum_b = (uint32_t)(sums[0] >> 16 * b) & 0xffff;
    window->sums[a] += moved;
    window->squares[a] += ((uint32_t)(sums[1] >> 21 * a) & vh_below(21)) + by_a * (sum_a + moved);
    window->products[a] +=
        ((uint32_t)(sums[2] >> 21 * a) & vh_below(21)) + by_a * sum_b + by_b * moved;
  }
}

/* Sums the eight cells nearest to a centroid. Each round of loads is made together. */
VH_INLINE vh_window vh_window_at(const vh_scanning *job, uint32_t slots, const float *at,
                                 uint32_t scale) {
  uint32_t first[3], places[8];
  uint64_t names[8], seen[8];
  VH_UNROLL
  for (int a = 0; a < 3; a++) first[a] = ((uint32_t)at[a] - (1u << scale >> 1)) >> scale;
  VH_UNROLL
  for (uint32_t k = 0; k < 8; k++) {
    names[k] =
        vh_cube_name(scale, first[0] + (k & 1), first[1] + (k >> 1 & 1), first[2] + (k >> 2));
    places[k] = vh_cube_slot(names[k], slots);
    seen[k] = job->cell_names[places[k]];
  }
  VH_UNROLL
  for (uint32_t k = 0; k < 8; k++)
    places[k] = vh_find_cube(job->cell_names, slots, names[k], places[k], seen[k]);
  vh_window window = {0, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}};
  VH_UNROLL
  for (uint32_t k = 0; k < 8; k++) {
    uint64_t sums[3];
    VH_UNROLL
    for (int i = 0; i < 3; i++) sums[i] = places[k] != VH_NONE ? job->cells[places[k]].sums[i] : 0;
    vh_window_add(&window, sums, k);
  }
  return window;
}

/* In square cells. The subtraction, which would cancel, is exact. */
VH_INLINE vh_symmetric vh_covariance(const vh_window *window) {
  const int64_t count = window->count;
  const float unit = 1 / ((float)(count * count) * (1 << 2 * VH_CELL_BITS));
  vh_symmetric c;
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const int64_t sum = window->sums[a];
    c.along[a] = (float)(count * window->squares[a] - sum * sum) * unit;
    c.across[a] = (float)(count * window->products[a] - sum * window->sums[(a + 1) % 3]) * unit;
  }
  return c;
}

/* The adjugate of the matrix, with `added` on its diagonal. */
VH_INLINE vh_symmetric vh_adjugate_of(const vh_symmetric *m, float added) {
  vh_symmetric adjugate;
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const int b = (a + 1) % 3, c = (a + 2) % 3;
    adjugate.along[a] = (m->along[b] + added) * (m->along[c] + added) - m->across[b] * m->across[b];
    adjugate.across[a] = m->across[b] * m->across[c] - m->across[a] * (m->along[c] + added);
  }
  return adjugate;
}

VH_INLINE float vh_trace(const vh_symmetric *m) { return m->along[0] + m->along[1] + m->along[2]; }

VH_INLINE void vh_transform(const vh_symmetric *m, const float *from, float *to) {
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const int b = (a + 1) % 3, c = (a + 2) % 3;
    to[a] = m->along[a] * from[a] + m->across[a] * from[b] + m->across[c] * from[c];
  }
}

typedef enum vh_spread { VH_SPREAD_LINE, VH_SPREAD_PLANE, VH_SPREAD_LUMP } vh_spread;

/* Variances in square cells. Across a line it is below the first, which range noise alone does not
 * pass. Across a plane it is below the second, as a share of the lesser one along the plane. */
#define VH_LINE_VARIANCE 0.015f
#define VH_PLANE_VARIANCE 0.12f

/* With eigenvalues a >= b >= c, the trace is near a, the adjugate's near a b, and the determinant
 * is a b c. */
VH_INLINE vh_spread vh_spread_of(const vh_symmetric *c) {
  const vh_symmetric adjugate = vh_adjugate_of(c, 0);
  const float length = vh_trace(c), area = vh_trace(&adjugate);
  const float volume = c->along[0] * adjugate.along[0] + c->across[0] * adjugate.across[0] +
                       c->across[2] * adjugate.across[2];
  if (area <= VH_LINE_VARIANCE * length || length <= VH_LINE_VARIANCE) return VH_SPREAD_LINE;
  return volume * length <= VH_PLANE_VARIANCE * area * area ? VH_SPREAD_PLANE : VH_SPREAD_LUMP;
}

/* Turns a vector toward the directions of least variance, by inverse iteration, and gives it unit
 * length. Variances well below `floor` count as equal. It never turns by a right angle, so it stays
 * on its side of a plane, and about a line it keeps its bearing. */
VH_INLINE void vh_turn_to_normal(const vh_symmetric *c, float floor, float *vector) {
  const vh_symmetric adjugate = vh_adjugate_of(c, floor);
  const float gain = 1 / vh_trace(&adjugate);
  float turned[3];
  VH_UNROLL
  for (int round = 0; round < 3; round++) {
    vh_transform(&adjugate, vector, turned);
    VH_UNROLL
    for (int a = 0; a < 3; a++) vector[a] = turned[a] * gain;
  }
  const float length = sqrtf(vh_dot(vector, vector)), inverse = length > 0 ? 1 / length : 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++) vector[a] *= inverse;
}

/* Whether the centroids are level. Were they on a wall, it would show the rings beside them. */
VH_INLINE bool vh_is_level(const vh_symmetric *c, const float *up) {
  float spread[3];
  vh_transform(c, up, spread);
  return vh_dot(up, spread) <= 0.05f * vh_trace(c);
}

/* ---- Fit ---- */

/* Sets the patch's normal, and returns its radius. */
VH_INLINE float vh_fit_patch(const vh_scanning *job, vh_patch *patch) {
  const vh_sensor *sensor = &job->state->sensor;
  const uint32_t slots = vh_cell_slots(job->state);
  vh_symmetric shape = {{0, 0, 0}, {0, 0, 0}};
  vh_spread spread = VH_SPREAD_LINE;
  uint32_t scale = 0;
  VH_NO_UNROLL
  while (spread == VH_SPREAD_LINE && scale < VH_SCALES) {
    const vh_window window = vh_window_at(job, slots, patch->at, scale + 1);
    const vh_symmetric wider = vh_covariance(&window);
    const vh_spread found = vh_spread_of(&wider);
    if (found == VH_SPREAD_LUMP && scale) break; /* a line near some other thing */
    shape = wider, spread = found, scale++;
  }
  float *normal = patch->normal;
  VH_UNROLL
  for (int a = 0; a < 3; a++) normal[a] = sensor->eye[a] - (patch->at[a] - VH_SCAN_MIDDLE);
  const float range = sqrtf(vh_dot(normal, normal));
  const bool is_below = vh_dot(normal, sensor->up) > 0.01f * range;
  const bool is_plane = spread == VH_SPREAD_PLANE;
  const bool is_ground = is_below && vh_is_level(&shape, sensor->up);
  /* Where rays graze the ground, a small error in its slope must not turn it over. */
  const float lift = is_ground ? 0.1f * range : 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++)
    normal[a] = is_ground && !is_plane ? sensor->up[a] : normal[a] + lift * sensor->up[a];
  vh_turn_to_normal(&shape, is_plane ? 0.0005f : 0.03f, normal);
  if (is_plane || is_ground) return VH_LEAST_RADIUS + (float)(scale - 1);
  patch->color |= VH_GUESSED;
  return VH_LEAST_RADIUS;
}

/* The box around a patch. On each axis it has a bit for each half block, from the one before the
 * patch's own block to the one after it. */
VH_INLINE uint32_t vh_reach_of(const vh_patch *patch, float radius, float depth) {
  uint32_t reach = 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const float share = patch->normal[a] * patch->normal[a];
    const float extent = sqrtf(radius * radius + share * (depth * depth - radius * radius));
    /* From half a block before its own. Voxel centres lie half a voxel inside a half block. */
    const float at = patch->at[a] - (float)((uint32_t)patch->at[a] & ~7u) + 4;
    const uint32_t first = (uint32_t)(at - extent + 0.5f) / 4;
    const uint32_t last = (uint32_t)(at + extent - 0.5f) / 4;
    reach |= ((2u << last) - (1u << first)) << 4 * a;
  }
  return reach;
}

/* The same box, as a bit for each of the 27 blocks around the patch's own. */
VH_INLINE uint32_t vh_blocks_within(uint32_t reach) {
  uint32_t blocks = 1;
  VH_UNROLL
  for (uint32_t a = 0, step = 1; a < 3; a++, step *= 3) {
    const uint32_t halves = reach >> 4 * a;
    blocks = (halves & 1 ? blocks : 0) | blocks << step | (halves & 8 ? blocks << 2 * step : 0);
  }
  return blocks;
}

/* One centroid. The first of each block also sets aside the room for its patches. */
VH_INLINE uint64_t vh_pass_scan_fit(const vh_scanning *job, size_t number) {
  if (number >= job->state->centroids) return 0;
  vh_patch patch = job->patches[number];
  const vh_filing filing = job->filings[number];
  vh_moments *home = &job->cells[filing.home];
  const uint64_t room =
      filing.rank ? 0 : vh_atomic_add64(&job->state->filed, 1ull << 32 | vh_members(home->sums[0]));
  const float radius = vh_fit_patch(job, &patch);
  const uint32_t reach =
      vh_reach_of(&patch, radius, patch.color & VH_GUESSED ? radius : job->depth);
  patch.narrowness = 1 / (radius * radius);
  job->patches[number] = patch;
  job->filings[number].reach = (uint16_t)reach;
  const uint32_t blocks = vh_blocks_within(reach);
  if (VH_EITHER(true, blocks & ~vh_atomic_load(&home->blocks_reached))) /* keeps the line shared */
    vh_atomic_or(&home->blocks_reached, blocks);
  if (filing.rank) return 0;
  home->first_patch = (uint32_t)room;
  job->home_list[room >> 32] = filing.home;
  return 0;
}

#endif
