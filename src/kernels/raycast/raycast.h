/* Casting rays, in three steps:
 *
 *   aim    clears the slices and the directory, and reads a pose in device memory.
 *   splat  each block in view enters the directory, and marks the tiles and slices it may reach.
 *   cast   each ray marches through the marked slices to a surface. */
#ifndef VH_KERNELS_RAYCAST_RAYCAST_H
#define VH_KERNELS_RAYCAST_RAYCAST_H

#include "directory.h"
#include "kernels/grid/fuse.h"
#include "kernels/lanes.h"
#include "kernels/map/store.h"
#include "ray.h"

/* Round a block, in voxels. Samples need slack for rounding at the longest range. Refining moves
 * a hit up to 1.5 voxels, and reads the voxels around that. */
#define VH_SAMPLE_MARGIN 0.125f
#define VH_CELL_MARGIN 3.0f

#define VH_AIM_ELEMENTS (VH_DIRECTORY_LINES / 2)

/* On the device. */
typedef struct vh_cast_state {
  uint64_t nothing; /* zero: the voxel of every absent block */
  vh_view view;     /* for a pose in device memory, with its fault */
  uint32_t pose_fault;
  uint32_t slices[VH_SLICE_WORDS * VH_MAX_TILES * VH_MAX_TILES];
  VH_ALIGNED(16) uint64_t directory[VH_DIRECTORY_LINES];
} vh_cast_state;

typedef struct vh_casting {
  vh_field field;
  const uint32_t *occupied;
  const vh_map_state *map_state;
  vh_cast_state *state;
  vh_tiling tiling;
  uint32_t splatters; /* threads; a multiple of the lanes */

  vh_view view;       /* of a camera with focal lengths of 1 */
  const double *pose; /* if in device memory; then state->view holds instead */
  uint64_t *latch;
  double voxel_size_m;
  int32_t width, height;
  vh_lens lens;
  vh_depth_limits limits;
  int32_t levels_per_stride; /* of distance, for each voxel that a ray may advance */

  int32_t in_camera_frame; /* a bool would keep a CPU's loop from vectorising */
  float *depth, *vertices, *normals;
  vh_cell_outputs outputs;
} vh_casting;

VH_INLINE vh_optics vh_unit_optics(double voxel_size_m) {
  vh_optics optics;
  memset(&optics, 0, sizeof optics);
  optics.camera.fx = optics.camera.fy = 1;
  optics.voxel_size_m = voxel_size_m;
  return optics;
}

/* One of VH_AIM_ELEMENTS. */
VH_INLINE uint64_t vh_pass_aim(const vh_casting *job, size_t element) {
  const uint64_t empty[2] = {VH_EMPTY_SLOT, VH_EMPTY_SLOT};
  vh_store_pair(job->state->directory + 2 * element, empty);
  job->state->slices[element] = 0;
  if (element) return 0;
  job->state->nothing = 0;
  if (!job->pose) return 0;
  const vh_optics optics = vh_unit_optics(job->voxel_size_m);
  job->state->pose_fault = vh_read_pose(&optics, job->pose, NULL, &job->state->view);
  if (job->state->pose_fault) vh_atomic_store64(job->latch, (uint64_t)VH_BAD_POSE << 32);
  return 0;
}

/* One thread's share of the blocks, whose number only the device knows. */
VH_INLINE uint64_t vh_pass_splat(const vh_casting *job, size_t thread) {
  if (job->pose && job->state->pose_fault) return 0;
  const vh_view view = job->pose ? job->state->view : job->view;
  const uint32_t end = job->map_state->end;
  /* The fewer the blocks, the more tiles each covers, and the more threads it can have. */
  const uint32_t each = VH_MIN(VH_MAX(job->splatters / VH_MAX(end, 1u), 2u), VH_LANES);
  const uint32_t lane_bits = vh_highest_bit(each);
  const uint32_t lane = (uint32_t)thread & vh_below(lane_bits);
  for (uint32_t index = (uint32_t)(thread >> lane_bits); index < end;
       index += job->splatters >> lane_bits) {
    const int32_t *stored = (const int32_t *)job->field.table.keys + 3 * (size_t)index;
    const int32_t key[3] = {stored[0], stored[1], stored[2]};
    vh_footprint footprint;
    if (!vh_bit_test(job->occupied, index) ||
        !vh_footprint_of(&job->tiling, &view, key, VH_CELL_MARGIN, &footprint))
      continue;
    if (vh_footprint_of(&job->tiling, &view, key, VH_SAMPLE_MARGIN, &footprint))
      vh_mark_footprint(&job->tiling, &footprint, (int32_t)lane, 1 << lane_bits);
    int32_t voxel[3];
    VH_EACH_AXIS(a) voxel[a] = key[a] * VH_BLOCK_SIDE + vh_local_excess(&view, a);
    if (!lane)
      vh_directory_enter(job->state->directory, vh_address_of(voxel[0], voxel[1], voxel[2]), index);
  }
  return 0;
}

/* ---- Cast ---- */

/* What a pixel shows; all zero without a hit. */
typedef struct vh_hit {
  float depth_m, vertex[3], normal[3];
} vh_hit;

VH_INLINE float vh_hit_depth(const vh_casting *job, const vh_ray *ray, float range) {
  return range * ray->depth_per_range * (float)job->voxel_size_m;
}

VH_INLINE float vh_hit_vertex(const vh_casting *job, const vh_view *view, const vh_ray *ray,
                              float range, int axis) {
  const float local = vh_hit_depth(job, ray, range) * (axis < 2 ? ray->across[axis % 2] : 1);
  const double voxels =
      (double)vh_ray_at(view, ray, axis, range) + vh_home_block(view, axis) * VH_BLOCK_SIDE;
  return job->in_camera_frame ? local : (float)(voxels * job->voxel_size_m);
}

/* Where the voxels give no direction, the surface is taken to face the ray. */
VH_INLINE void vh_hit_normal(const vh_casting *job, const vh_view *view, const vh_ray *ray,
                             const float *gradient, float *normal) {
  const bool is_flat = vh_dot(gradient, gradient) < 0x1p-20f;
  float world[3], turned[3];
  VH_EACH_AXIS(a) world[a] = is_flat ? -ray->direction[a] : gradient[a];
  VH_EACH_AXIS(a) {
    const float axis[3] = {view->rays[0][a], view->rays[1][a], view->rays[2][a]};
    turned[a] = job->in_camera_frame ? vh_dot(axis, world) : world[a];
  }
  const float scale = vh_reciprocal(sqrtf(vh_dot(turned, turned)));
  VH_EACH_AXIS(a) normal[a] = turned[a] * scale;
}

VH_INLINE void vh_hit_write(const vh_casting *job, const vh_hit *hit, size_t pixel) {
  if (job->depth) job->depth[pixel] = hit->depth_m;
  if (job->vertices) {
    VH_EACH_AXIS(a)(job->vertices + 3 * pixel)[a] = hit->vertex[a];
  }
  if (job->normals) {
    VH_EACH_AXIS(a)(job->normals + 3 * pixel)[a] = hit->normal[a];
  }
}

/* The index of the block that holds a local voxel, or -1. */
VH_INLINE int32_t vh_block_in_view(const vh_casting *job, const vh_view *view,
                                   const int32_t *voxel) {
  const vh_address address = vh_address_of(voxel[0], voxel[1], voxel[2]);
  const uint64_t line = job->state->directory[address.line];
  if (!vh_line_is_contested(line)) return vh_line_block(line, address.tag);
  int32_t key[3];
  VH_EACH_AXIS(a) key[a] = (voxel[a] - vh_local_excess(view, a)) >> 3;
  return vh_table_find3(&job->field.table, key[0], key[1], key[2]);
}

/* Reading the directory for every corner costs less than finding out which share a block. */
VH_INLINE void vh_load_cell_in_view(const vh_casting *job, const vh_view *view,
                                    vh_located_cell *at) {
  const int32_t *first = at->place.first;
  bool is_contested = false;
  VH_EACH_CORNER(k) {
    const vh_address address =
        vh_address_of(first[0] + (k & 1), first[1] + (k >> 1 & 1), first[2] + (k >> 2));
    const uint64_t line = job->state->directory[address.line];
    at->blocks[k] = vh_line_block(line, address.tag);
    is_contested = vh_either(is_contested, vh_line_is_contested(line));
  }
  if (is_contested) {
    int32_t in_grid[3];
    VH_EACH_AXIS(a) in_grid[a] = first[a] - vh_local_excess(view, a);
    vh_find_cell_blocks(&job->field, in_grid, at->blocks);
  }
  vh_cell_fetch(at, &job->field);
}

/* From a sample in an absent block, the next even range that may be in another. `marked` is the
 * stretch that the ray last entered. */
VH_INLINE int32_t vh_leap(const vh_view *view, const vh_ray *ray, const uint32_t *slices,
                          uint32_t tiles, vh_stretch *marked, int32_t range) {
  const int32_t past = vh_range_past_block(view, ray, range);
  if (past >= marked->end) *marked = vh_next_stretch(slices, tiles, past);
  return VH_MAX(past, marked->start);
}

/* Returns whether the ray crosses a surface, and about where. One flat loop keeps a warp together:
 * an inner one for unobserved space, even looking four samples ahead, took twice as long. */
VH_INLINE bool vh_find_crossing(const vh_casting *job, const vh_view *view, const vh_ray *ray,
                                float *crossing) {
  const uint32_t *slices = job->tiling.slices + vh_tile_at(&job->tiling, ray->across);
  const uint32_t tiles = vh_tile_count(&job->tiling);
  vh_march march = vh_march_start(ray);
  vh_ray_sample here = {{0, 0}, false, false};
  vh_stretch marked = vh_next_stretch(slices, tiles, march.range);
  /* Up to its first block a ray only leaps, and a warp's rays then start to march together. */
  for (march.range = marked.start; march.range <= ray->end;
       march.range = vh_leap(view, ray, slices, tiles, &marked, march.range)) {
    int32_t voxel[3];
    vh_ray_voxel(view, ray, march.range, voxel);
    const vh_address address = vh_address_of(voxel[0], voxel[1], voxel[2]);
    const uint64_t line = job->state->directory[address.line];
    if (vh_line_is_contested(line) || vh_line_block(line, address.tag) >= 0) break;
  }
  while (march.range <= ray->end) {
    int32_t voxel[3];
    vh_ray_voxel(view, ray, march.range, voxel);
    const int32_t block = vh_block_in_view(job, view, voxel);
    const uint64_t shape =
        *(block < 0 ? &job->state->nothing
                    : job->field.shapes + vh_voxel_number(block, voxel[0], voxel[1], voxel[2]));
    /* A leap is worked out before it is known to be allowed, while the load is under way. */
    const int32_t landing = block < 0 ? vh_leap(view, ray, slices, tiles, &marked, march.range) : 0;
    here = vh_ray_sample_of(&job->field, shape);
    if (vh_march_crosses(&march, here)) break;
    march = vh_march_step(march, here, job->levels_per_stride);
    if (vh_both(block < 0, vh_march_may_leap(&march))) march.range = landing;
  }
  *crossing = vh_crossing_range(&march, here.sums);
  return march.range <= ray->end;
}

/* Without these outputs, all that matters of a hit's own cell is that it has an observed voxel. The
 * last step is at most half a voxel, so it has one if the cell before it is whole. */
VH_INLINE bool vh_needs_last_cell(const vh_casting *job) {
  return job->normals || job->outputs.colors || job->outputs.voxels || job->outputs.shares;
}

/* Returns the hit's range, and leaves the cell and its reading there if they are needed. */
VH_INLINE float vh_refine(const vh_casting *job, const vh_view *view, const vh_ray *ray,
                          float range, vh_located_cell *at, vh_reading *reading) {
  VH_NO_UNROLL
  for (int step = 0;; step++) {
    const vh_place_in_grid place = vh_place_on_ray(view, ray, range);
    const bool is_loaded = step > 0 && vh_is_same_cell(&place, &at->place);
    at->place = place;
    if (!is_loaded) vh_load_cell_in_view(job, view, at);
    *reading = vh_cell_read(&at->cell, place.within);
    if (step == VH_NEWTON_STEPS) return range;
    range += vh_newton_step(ray, reading, step);
    if (step == VH_NEWTON_STEPS - 1 && !vh_needs_last_cell(job) && vh_cell_is_whole(&at->cell))
      return range;
  }
}

/* One pixel. `view` is NULL for a bad pose. On a GPU, a warp's threads all call it or have left. */
VH_INLINE void vh_cast_pixel(const vh_casting *job, const vh_view *view, int u, int v) {
  vh_located_cell at = {{{0}, {0}}, {0}, {{0}, 0}};
  vh_hit hit = {0, {0}, {0}};
  if (view) {
    const vh_ray ray =
        vh_ray_of(view, job->limits, vh_pixel_across(&job->lens, job->lens.distorts, u, v));
    vh_reading reading = {0, {0}};
    float range = 0;
    const bool crosses = vh_find_crossing(job, view, &ray, &range);
    vh_lanes_join(); /* else a warp may refine once for each time that some of its rays finish */
    if (crosses) range = vh_refine(job, view, &ray, range, &at, &reading);
    if (!vh_is_within(job->limits, &ray, range)) at.cell.observed = 0;
    if (at.cell.observed) {
      hit.depth_m = vh_hit_depth(job, &ray, range);
      if (job->vertices) {
        VH_EACH_AXIS(a) hit.vertex[a] = vh_hit_vertex(job, view, &ray, range, a);
      }
      if (job->normals) vh_hit_normal(job, view, &ray, reading.gradient, hit.normal);
    }
  }
  const size_t pixel = (size_t)v * (size_t)job->width + (size_t)u;
  vh_hit_write(job, &hit, pixel);
  vh_cell_write(&at, &job->field, &job->outputs, pixel);
}

#endif
