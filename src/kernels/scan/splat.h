/* Fusing a scan, third part: from patches to the grid's voxels.
 *
 * Blocks are listed and allocated as for a group that has no shots (grid/group.h). Then each eighth
 * of a block gathers the patches that reach it, so a voxel's sums stay in registers. */
#ifndef VH_KERNELS_SCAN_SPLAT_H
#define VH_KERNELS_SCAN_SPLAT_H

#include "patches.h"

#define VH_OCTANT_VOXELS 64u

/* A voxel is within reach of under 9^3 patches, so weights up to 2^12 times values up to 2^8 sum in
 * an int32. */
#define VH_MOST_PATCH_WEIGHT 4096
#define VH_STEPS_PER_VOXEL 64

typedef struct vh_splatting {
  vh_scanning scan;
  vh_fusion grid;
} vh_splatting;

/* ---- Mark ---- */

/* Lists one of the 27 blocks around one that holds patches, if they reach it. */
VH_INLINE void vh_mark_neighbor(const vh_splatting *job, uint32_t home, uint32_t neighbor) {
  const vh_scanning *scan = &job->scan;
  const uint64_t name = scan->cell_names[home];
  if (!(scan->cells[home].blocks_reached >> neighbor & 1)) return;
  vh_key key = vh_key_zero();
  VH_UNROLL
  for (int a = 0; a < 3; a++, neighbor /= 3)
    key.low[a] =
        scan->state->sensor.corner[a] + (int32_t)(vh_cube_coordinate(name, a) + neighbor % 3) - 1;
  vh_list_key(&job->grid, key, !scan->removes || job->grid.lists_absent);
}

/* One worker. The pass can be repeated, after the grid has grown. */
VH_INLINE uint64_t vh_pass_scan_mark(const vh_splatting *job, size_t worker) {
  const vh_scanning *scan = &job->scan;
  const uint32_t centroids = scan->state->centroids, homes = (uint32_t)(scan->state->filed >> 32);
  if (!worker) {
    job->grid.state->group_fault = scan->state->pose_fault;
    job->grid.state->is_binned = 0;
  }
  for (uint32_t i = (uint32_t)worker; i < centroids; i += scan->workers) {
    const vh_filing filing = scan->filings[i];
    const uint32_t place = scan->cells[filing.home].first_patch + filing.rank;
    scan->filed[place] = scan->patches[i];
    scan->filed_reach[place] = filing.reach;
  }
  for (uint32_t i = scan->workers - 1 - (uint32_t)worker; i < 27 * homes; i += scan->workers)
    vh_mark_neighbor(job, scan->home_list[i / 27], i % 27);
  return 0;
}

/* ---- Splat ---- */

#define VH_OCTANT_SHARE (VH_OCTANT_VOXELS / VH_LANES)

/* A lane's share of an octant. */
typedef struct vh_octant {
  float x[VH_OCTANT_SHARE], y[VH_OCTANT_SHARE], z[VH_OCTANT_SHARE];
  int32_t weights[VH_OCTANT_SHARE], distances[VH_OCTANT_SHARE], colors[3][VH_OCTANT_SHARE];
} vh_octant;

/* The nearest integer to a b, below 2^22. A conversion would be slower on either kind of device. */
VH_INLINE int32_t vh_round_product(float a, float b) {
  return (int32_t)(vh_bits_of_float(fmaf(a, b, 0x1.8p23f)) - vh_bits_of_float(0x1.8p23f));
}

/* A patch is an ellipsoid. Its weight falls to zero at the rim, and is less for a wider one. */
VH_INLINE void vh_octant_add(vh_octant *o, vh_patch patch, float flatness, bool colored) {
  const float full = VH_LEAST_RADIUS * VH_LEAST_RADIUS * VH_MOST_PATCH_WEIGHT;
  const bool is_guessed = patch.color & VH_GUESSED;
  const float excess = is_guessed ? 0 : patch.narrowness - flatness;
  const float peak = patch.narrowness * (is_guessed ? full / 4 : full);
  for (uint32_t k = 0; k < VH_OCTANT_SHARE; k++) {
    const float x = o->x[k] - patch.at[0], y = o->y[k] - patch.at[1], z = o->z[k] - patch.at[2];
    const float distance = fmaf(x, patch.normal[0], fmaf(y, patch.normal[1], z * patch.normal[2]));
    const float square = fmaf(x, x, fmaf(y, y, z * z));
    const float left = fmaf(distance * distance, excess, fmaf(-square, patch.narrowness, 1));
    const float inside = left > 0 ? left : 0;
    const int32_t weight = vh_round_product(inside * inside, inside * peak);
    o->weights[k] += weight;
    o->distances[k] += weight * vh_round_product(distance, VH_STEPS_PER_VOXEL);
    if (!colored) continue;
    VH_UNROLL
    for (int c = 0; c < 3; c++) o->colors[c][k] += weight * (int32_t)(patch.color >> 8 * c & 255);
  }
}

/* The patches of one of the eight blocks that are nearest to an octant. */
typedef struct vh_patch_run {
  uint32_t first, end;
  uint32_t halves; /* the octant, as vh_reach_of names it from that block */
} vh_patch_run;

/* `block` is in the lattice. `octant` and `which` have a bit for each axis. */
VH_INLINE vh_patch_run vh_run_near(const vh_scanning *job, const uint32_t *block, uint32_t octant,
                                   uint32_t which) {
  vh_patch_run run = {0, 0, 0};
  uint32_t home[3], neighbor = 0;
  VH_UNROLL
  for (uint32_t a = 0, step = 1; a < 3; a++, step *= 3) {
    const uint32_t is_upper = octant >> a & 1, side = which >> a & 1 ? 2 * is_upper : 1;
    home[a] = block[a] + side - 1;
    neighbor += (2 - side) * step;
    run.halves |= 1u << (4 * a + 3 - 2 * side + is_upper);
  }
  const uint64_t name = vh_cube_name(VH_SCALES, home[0], home[1], home[2]);
  const uint32_t slots = vh_cell_slots(job->state), start = vh_cube_slot(name, slots);
  const uint32_t slot = vh_find_cube(job->cell_names, slots, name, start, job->cell_names[start]);
  if (slot == VH_NONE) return run;
  const vh_moments cell = job->cells[slot];
  run.first = cell.first_patch;
  run.end = run.first + (cell.blocks_reached >> neighbor & 1 ? vh_members(cell.sums[0]) : 0);
  return run;
}

#define VH_FETCHED 32u /* patches that are looked at together */

/* What the lanes of an octant share. */
typedef struct vh_gathering {
  vh_patch_run runs[8];
  vh_patch patches[VH_FETCHED];
} vh_gathering;

/* Shares those of a run's next patches that reach the octant, and counts them. */
VH_INLINE uint32_t vh_fetch_patches(const vh_scanning *job, vh_gathering *shared, vh_patch_run run,
                                    uint32_t first, uint32_t lane) {
  uint32_t own = 0;
  for (uint32_t k = 0; k < VH_FETCHED / VH_LANES; k++) { /* the array is padded for this */
    const uint32_t i = lane + k * VH_LANES;
    own |= (uint32_t)((job->filed_reach[(size_t)first + i] & run.halves) == run.halves) << i;
  }
  own &= vh_bits_within(run.end - first, 0);
  const uint32_t all = VH_LANES > 1 ? vh_lanes_vote(own) : own, count = vh_popcount(all);
  for (; own; own = VH_LANES > 1 ? 0 : own & (own - 1)) {
    const uint32_t i = VH_LANES > 1 ? lane : vh_lowest_bit(own);
    shared->patches[vh_popcount(all & vh_below(i))] = job->filed[first + i];
  }
  vh_lanes_join();
  return count;
}

/* Returns whether any patch came near. */
VH_INLINE bool vh_gather_run(const vh_scanning *job, vh_gathering *shared, vh_patch_run run,
                             uint32_t lane, vh_octant *sums) {
  const float flatness = 1 / (job->depth * job->depth);
  bool any = false;
  for (uint32_t first = run.first; first < run.end; first += VH_FETCHED) {
    const uint32_t count = vh_fetch_patches(job, shared, run, first, lane);
    if (job->colors)
      for (uint32_t i = 0; i < count; i++) vh_octant_add(sums, shared->patches[i], flatness, true);
    else
      for (uint32_t i = 0; i < count; i++) vh_octant_add(sums, shared->patches[i], flatness, false);
    vh_lanes_join();
    any |= count != 0;
  }
  return any;
}

/* A voxel's place in its block, on one axis. */
VH_INLINE uint32_t vh_octant_place(uint32_t octant, uint32_t voxel, int axis) {
  return (octant >> axis & 1) * 4 + (voxel >> 2 * axis & 3);
}

/* What a lane's voxels gain: zero where no patch reaches. */
VH_INLINE void vh_octant_samples(const vh_fusion *grid, const vh_octant *sums, bool colored,
                                 uint64_t *shapes, uint64_t *tints) {
  const float band = grid->band, levels_per_voxel = grid->levels_per_voxel;
  for (uint32_t k = 0; k < VH_OCTANT_SHARE; k++) {
    const uint32_t weight = sums->weights[k] != 0;
    const float share = vh_reciprocal((float)VH_MAX(sums->weights[k], 1));
    const float distance = (float)sums->distances[k] * share * (1.0f / VH_STEPS_PER_VOXEL);
    uint32_t color[3] = {0, 0, 0};
    VH_UNROLL
    for (int c = 0; c < 3; c++)
      if (colored) color[c] = (uint32_t)vh_round_product((float)sums->colors[c][k], share);
    const vh_voxel sample =
        vh_voxel_pack(weight * vh_level_of(band, levels_per_voxel, distance), weight, color[0],
                      color[1], color[2], colored ? weight : 0);
    shapes[k] = sample.shape, tints[k] = sample.tint;
  }
}

/* A lane's voxels come in runs along x. */
#define VH_OCTANT_RUN VH_EITHER(1u, 4u)

VH_INLINE void vh_apply_run(const vh_splatting *job, size_t first, const uint64_t *shapes,
                            const uint64_t *tints) {
  const vh_fusion *grid = &job->grid;
  uint64_t any = 0;
  for (uint32_t i = 0; i < VH_OCTANT_RUN; i++) any |= shapes[i];
  if (!any) return;
  if (job->scan.removes) {
    for (size_t i = 0, at = first; i < VH_OCTANT_RUN; i++, at++) {
      const vh_voxel voxel = {grid->shapes[at], grid->tints ? grid->tints[at] : 0};
      const vh_voxel sample = {shapes[i], tints[i]}, rest = vh_voxel_subtract(voxel, sample);
      grid->shapes[at] = rest.shape;
      if (grid->tints) grid->tints[at] = rest.tint;
    }
    return;
  }
  for (size_t i = 0, at = first; i < VH_OCTANT_RUN; i++, at++) {
    if (vh_weight(grid->shapes[at]) + vh_weight(shapes[i]) > VH_MAX_WEIGHT)
      vh_halve_in_place(grid->shapes, grid->tints, at, grid->state);
    grid->shapes[at] += shapes[i];
    if (job->scan.colors) grid->tints[at] += tints[i];
  }
}

/* The lanes of an octant: find the runs near it, and start its sums. */
VH_INLINE void vh_octant_open(const vh_scanning *scan, const int32_t *key, uint32_t octant,
                              uint32_t lane, vh_gathering *shared, vh_octant *sums) {
  uint32_t block[3];
  VH_UNROLL
  for (int a = 0; a < 3; a++) block[a] = (uint32_t)(key[a] - scan->state->sensor.corner[a]);
  vh_lanes_join();
  VH_FOR_SHARE(which, lane, 8) { shared->runs[which] = vh_run_near(scan, block, octant, which); }
  vh_lanes_join();

  for (uint32_t k = 0; k < VH_OCTANT_SHARE; k++) {
    const uint32_t voxel = lane + k * VH_LANES;
    sums->x[k] = (float)(int32_t)(8 * block[0] + vh_octant_place(octant, voxel, 0)) + 0.5f;
    sums->y[k] = (float)(int32_t)(8 * block[1] + vh_octant_place(octant, voxel, 1)) + 0.5f;
    sums->z[k] = (float)(int32_t)(8 * block[2] + vh_octant_place(octant, voxel, 2)) + 0.5f;
    sums->weights[k] = sums->distances[k] = 0;
    sums->colors[0][k] = sums->colors[1][k] = sums->colors[2][k] = 0;
  }
}

VH_INLINE void vh_splat_octant(const vh_splatting *job, vh_gathering *shared, uint32_t index,
                               uint32_t octant, uint32_t lane) {
  const vh_scanning *scan = &job->scan;
  const vh_key key = vh_key_load(vh_block_shape(), job->grid.map.table.keys, index);
  vh_octant sums;
  vh_octant_open(scan, key.low, octant, lane, shared, &sums);
  bool any = false;
  VH_NO_UNROLL
  for (int which = 0; which < 8; which++)
    any |= vh_gather_run(scan, shared, shared->runs[which], lane, &sums);
  if (!any) return;

  uint64_t shapes[VH_OCTANT_SHARE], tints[VH_OCTANT_SHARE];
  if (scan->colors)
    vh_octant_samples(&job->grid, &sums, true, shapes, tints);
  else
    vh_octant_samples(&job->grid, &sums, false, shapes, tints);
  for (uint32_t k = 0; k < VH_OCTANT_SHARE; k += VH_OCTANT_RUN) {
    size_t at = (size_t)index * VH_BLOCK_VOXELS;
    VH_UNROLL
    for (int a = 0; a < 3; a++) at += vh_octant_place(octant, lane + k * VH_LANES, a) << 3 * a;
    vh_apply_run(job, at, shapes + k, tints + k);
  }
}

/* The lanes of one worker. A scan that was refused has no visits. */
VH_INLINE uint64_t vh_pass_scan_splat(const vh_splatting *job, size_t thread) {
  VH_LANES_SHARE(vh_gathering, shared);
  const size_t octants = 8 * (size_t)job->grid.state->batch_visits;
  for (size_t i = vh_item_of(thread); i < octants; i += job->scan.workers) {
    const uint32_t index = job->grid.visits[i / 8].position;
    if (i % 8 == 0 && !vh_lane_of(thread)) vh_bit_set(job->grid.changed, index);
    vh_splat_octant(job, shared, index, i % 8, vh_lane_of(thread));
  }
  return 0;
}

/* ---- Tidy ---- */

/* One worker. */
VH_INLINE uint64_t vh_pass_scan_tidy(const vh_scanning *job, size_t worker) {
  const vh_moments empty = {{0, 0, 0}, 0, 0};
  for (size_t slot = worker; slot < vh_cell_slots(job->state); slot += job->workers) {
    if (!job->cell_names[slot]) continue;
    job->cell_names[slot] = 0;
    job->cells[slot] = empty;
  }
  return 0;
}

#endif
