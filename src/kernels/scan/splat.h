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
  if (!worker) job->grid.state->group_fault = scan->state->pose_fault;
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
typedef struct vh_ellipsoid {
  vh_patch patch;
  float excess, peak; /* the narrowness along the plane less that across it; the greatest weight */
} vh_ellipsoid;

VH_INLINE vh_ellipsoid vh_ellipsoid_of(vh_patch patch, float flatness) {
  const float full = VH_LEAST_RADIUS * VH_LEAST_RADIUS * VH_MOST_PATCH_WEIGHT;
  const bool is_guessed = patch.color & VH_GUESSED;
  const vh_ellipsoid ellipsoid = {patch, is_guessed ? 0 : patch.narrowness - flatness,
                                  patch.narrowness * (is_guessed ? full / 4 : full)};
  return ellipsoid;
}

VH_INLINE void vh_octant_add(vh_octant *o, const vh_ellipsoid *ellipsoid, bool colored) {
  const vh_patch patch = ellipsoid->patch;
  const float excess = ellipsoid->excess, peak = ellipsoid->peak;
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

/* The patches of one of the 27 blocks around a block. */
typedef struct vh_patch_run {
  VH_ALIGNED(16) uint32_t first;
  uint32_t end;
  uint32_t lower, upper; /* the block's halves, as vh_reach_of names them from there */
} vh_patch_run;

#define VH_FETCHED 32u /* patches that are looked at together */

/* What the lanes at a block share. */
typedef struct vh_gathering {
  vh_patch_run runs[27];
  vh_ellipsoid fetched[VH_FETCHED];
} vh_gathering;

/* The block that has `block` for its `neighbor`. Both are in the lattice. */
VH_INLINE uint64_t vh_home_of(const uint32_t *block, uint32_t neighbor, vh_patch_run *run) {
  uint32_t home[3];
  VH_UNROLL
  for (int a = 0; a < 3; a++, neighbor /= 3) {
    home[a] = block[a] + 1 - neighbor % 3;
    run->lower |= (1u << 2 * (neighbor % 3) >> 1 & 15) << 4 * a;
    run->upper |= (1u << 2 * (neighbor % 3) & 15) << 4 * a;
  }
  return vh_cube_name(VH_SCALES, home[0], home[1], home[2]);
}

typedef struct vh_vicinity {
  uint32_t block[3]; /* in the lattice */
  uint32_t runs;     /* that reach it */
} vh_vicinity;

/* The lanes at a block of the grid: share the runs that reach it. */
VH_INLINE vh_vicinity vh_look_round_block(const vh_scanning *job, const int32_t *key, uint32_t lane,
                                          vh_gathering *shared) {
  enum { SHARE = VH_DIV_UP(27, VH_LANES) };
  vh_vicinity around = {{0, 0, 0}, 0};
  VH_UNROLL
  for (int a = 0; a < 3; a++) around.block[a] = (uint32_t)(key[a] - job->state->sensor.corner[a]);
  const uint32_t slots = vh_cell_slots(job->state);
  vh_patch_run runs[SHARE];
  uint64_t names[SHARE], seen[SHARE];
  uint32_t starts[SHARE];
  for (uint32_t k = 0; k < SHARE; k++) { /* a CPU's loads overlap here */
    runs[k].lower = runs[k].upper = 0;
    names[k] = vh_home_of(around.block, VH_MIN(lane + k, 26u), &runs[k]);
    starts[k] = vh_cube_slot(names[k], slots);
    seen[k] = job->cell_names[starts[k]];
  }
  vh_lanes_join();
  for (uint32_t k = 0; k < SHARE; k++) {
    const uint32_t slot = vh_find_cube(job->cell_names, slots, names[k], starts[k], seen[k]);
    const vh_moments cell = job->cells[slot == VH_NONE ? 0 : slot];
    const bool reaches = slot != VH_NONE && cell.blocks_reached >> (lane + k) & 1;
    const uint32_t all = vh_lanes_vote(reaches);
    runs[k].first = cell.first_patch, runs[k].end = cell.first_patch + vh_members(cell.sums[0]);
    if (reaches) shared->runs[around.runs + vh_popcount(all & vh_below(lane))] = runs[k];
    around.runs += vh_popcount(all);
  }
  vh_lanes_join();
  return around;
}

/* The octant, as vh_reach_of names it from the run's block; 0 if nothing reaches so far. */
VH_INLINE uint32_t vh_halves_of(vh_patch_run run, uint32_t octant) {
  const uint32_t upper = 15 * (octant * 0x49 & 0x111); /* four bits for each of the octant's */
  const uint32_t halves = (run.lower & ~upper) | (run.upper & upper);
  return vh_popcount(halves) == 3 ? halves : 0;
}

/* Shares those of the patches from `first` on that reach the halves, and counts them. */
VH_INLINE uint32_t vh_fetch_patches(const vh_scanning *job, vh_gathering *shared, uint32_t halves,
                                    uint32_t first, uint32_t end, uint32_t lane) {
  /* A lane of a GPU reads its patch before it knows whether it is wanted, which saves a wait. */
  const vh_patch early = job->filed[VH_MIN(first + lane, end - 1)]; /* NOLINT(*DeadStores) */
  uint32_t own = 0;
  for (uint32_t k = 0; k < VH_FETCHED / VH_LANES; k++) { /* the array is padded for this */
    const uint32_t i = lane + k * VH_LANES;
    own |= (uint32_t)((job->filed_reach[(size_t)first + i] & halves) == halves) << i;
  }
  own &= vh_bits_within(end - first, 0);
  vh_lanes_join();
  const uint32_t all = VH_LANES > 1 ? vh_lanes_vote(own) : own;
  for (; own; own = VH_LANES > 1 ? 0 : own & (own - 1)) {
    const uint32_t i = VH_LANES > 1 ? lane : vh_lowest_bit(own);
    shared->fetched[vh_popcount(all & vh_below(i))] =
        vh_ellipsoid_of(VH_LANES > 1 ? early : job->filed[first + i], job->flatness);
  }
  vh_lanes_join();
  return vh_popcount(all);
}

/* Runs the next statement for each handful of the patches that reach an octant. They are in
 * shared->fetched, and `count` says how many. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declares `count` */
#define VH_FOR_FETCHED(count, job, shared, runs_found, octant, lane)                               \
  for (const vh_patch_run *run_ = (shared)->runs; run_ < (shared)->runs + (runs_found); run_++)    \
    for (uint32_t count, halves_ = vh_halves_of(*run_, octant), at_ = run_->first;                 \
         halves_ && at_ < run_->end; at_ += VH_FETCHED)                                            \
      if ((count = vh_fetch_patches(job, shared, halves_, at_, run_->end, lane)))
/* NOLINTEND(bugprone-macro-parentheses) */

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

VH_INLINE void vh_octant_open(const uint32_t *block, uint32_t octant, uint32_t lane,
                              vh_octant *sums) {
  for (uint32_t k = 0; k < VH_OCTANT_SHARE; k++) {
    const uint32_t voxel = lane + k * VH_LANES;
    sums->x[k] = (float)(int32_t)(8 * block[0] + vh_octant_place(octant, voxel, 0)) + 0.5f;
    sums->y[k] = (float)(int32_t)(8 * block[1] + vh_octant_place(octant, voxel, 1)) + 0.5f;
    sums->z[k] = (float)(int32_t)(8 * block[2] + vh_octant_place(octant, voxel, 2)) + 0.5f;
    sums->weights[k] = sums->distances[k] = 0;
    sums->colors[0][k] = sums->colors[1][k] = sums->colors[2][k] = 0;
  }
}

VH_INLINE void vh_splat_octant(const vh_splatting *job, vh_gathering *shared,
                               const vh_vicinity *around, uint32_t index, uint32_t octant,
                               uint32_t lane) {
  const vh_scanning *scan = &job->scan;
  vh_octant sums;
  vh_octant_open(around->block, octant, lane, &sums);
  bool any = false;
  VH_FOR_FETCHED(count, scan, shared, around->runs, octant, lane) {
    if (scan->colors)
      for (uint32_t i = 0; i < count; i++) vh_octant_add(&sums, &shared->fetched[i], true);
    else
      for (uint32_t i = 0; i < count; i++) vh_octant_add(&sums, &shared->fetched[i], false);
    any = true;
  }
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

/* A block's octants are shared by so many workers: one would keep a GPU waiting for the densest
 * block, and each must find the runs anew. */
#define VH_SPLATTERS VH_EITHER(4u, 1u)

/* The lanes of one worker. A scan that was refused has no visits. */
VH_INLINE uint64_t vh_pass_scan_splat(const vh_splatting *job, size_t thread) {
  VH_LANES_SHARE(vh_gathering, shared);
  const uint32_t lane = vh_lane_of(thread);
  VH_FOR_WORK(n, thread, job->scan.workers, (size_t)job->grid.state->batch_visits * VH_SPLATTERS) {
    const uint32_t index = job->grid.visits[n / VH_SPLATTERS].position, first = n % VH_SPLATTERS;
    const vh_key key = vh_key_load(vh_block_shape(), job->grid.map.table.keys, index);
    const uint64_t *shapes = job->grid.shapes + (size_t)index * VH_BLOCK_VOXELS;
    if (!first && !lane) vh_bit_set(job->grid.changed, index);
    for (uint32_t at = 8 * lane; !first && at < VH_BLOCK_VOXELS; at += 8 * VH_LANES)
      vh_prefetch(shapes + at);
    const vh_vicinity around = vh_look_round_block(&job->scan, key.low, lane, shared);
    VH_NO_UNROLL
    for (uint32_t octant = first; octant < 8; octant += VH_SPLATTERS)
      vh_splat_octant(job, shared, &around, index, octant, lane);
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
