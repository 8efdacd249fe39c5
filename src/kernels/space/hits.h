/* Setting the bit of each voxel that holds a reading. This follows the sweep, so what a frame still
 * sees stays set even if the line of sight through the voxel's centre passes it.
 *
 * Removing a frame clears none: a bit cannot tell whether another frame saw the same obstacle. */
#ifndef VH_KERNELS_SPACE_HITS_H
#define VH_KERNELS_SPACE_HITS_H

#include "kernels/scan/points.h"
#include "sweep.h"

/* The region of the last reading, which a CPU's next one nearly always shares. */
typedef struct vh_last_region {
  int32_t key[3], index;
} vh_last_region;

/* A voxel's bit in the record. `mask` is 0 if this outlook has nothing to change there. */
typedef struct vh_hit_bit {
  size_t word;
  uint32_t mask;
} vh_hit_bit;

VH_INLINE vh_hit_bit vh_find_hit(const vh_surveying *job, const int32_t *voxel,
                                 vh_last_region *last) {
  const int32_t key[3] = {voxel[0] >> 3, voxel[1] >> 3, voxel[2] >> 3};
  bool is_same = true;
  VH_EACH_AXIS(a) {
    is_same &= last->key[a] == key[a] >> VH_REGION_BITS;
    last->key[a] = key[a] >> VH_REGION_BITS;
  }
  if (!is_same) last->index = vh_region_index(&job->regions, last->key);
  vh_hit_bit hit = {0, 0};
  if (last->index < 0) return hit;
  const uint32_t place = vh_place_in_block(voxel[0], voxel[1], voxel[2]);
  hit.word = vh_first_word((size_t)last->index, vh_place_in_region(key)) + place / 32;
  const uint32_t hits = vh_atomic_load(job->regions.hits + hit.word);
  const uint32_t doubted = job->forgets ? vh_atomic_load(job->regions.bits + hit.word) : 0;
  hit.mask = (~hits | doubted) & 1u << place % 32;
  return hit;
}

VH_INLINE void vh_note_hit(const vh_surveying *job, vh_hit_bit hit) {
  vh_atomic_or(job->regions.hits + hit.word, hit.mask);
  if (job->forgets) vh_atomic_and(job->regions.bits + hit.word, ~hit.mask);
}

/* ---- Frames ---- */

#define VH_HIT_RUN 32u /* pixels of a row */
#define VH_OWN_PIXELS (VH_HIT_RUN / VH_LANES)

VH_INLINE uint32_t vh_runs_in_row(const vh_images *images) {
  return VH_DIV_UP((uint32_t)images->width, VH_HIT_RUN);
}

/* Whether the pixels around this one have readings, but none within the truncation of its own. */
VH_INLINE bool vh_is_stray(const vh_outlook *outlook, int u, int v, float depth) {
  const int width = outlook->images.width, height = outlook->images.height;
  bool has_neighbor = false, has_company = false;
  VH_UNROLL
  for (int k = 0; k < 8; k++) {
    const int around = k + (k >= 4), x = u + around % 3 - 1, y = v + around / 3 - 1;
    const bool is_inside = x >= 0 && y >= 0 && x < width && y < height;
    const float other = is_inside ? outlook->depths[y * width + x] : VH_NO_READING;
    has_neighbor |= other > 0, has_company |= fabsf(other - depth) < outlook->band;
  }
  return has_neighbor && !has_company;
}

/* The voxel at a depth behind a point of the image. Returns false if the lens has no ray there. */
VH_INLINE bool vh_voxel_seen(const vh_view *view, const vh_lens *lens, bool distorts, float u,
                             float v, float depth, int32_t *voxel, size_t stride) {
  vh_point2 ideal = {u, v, true};
  if (distorts) ideal = vh_ideal_pixel(lens, u, v);
  VH_EACH_AXIS(a) {
    const float *by = view->rays[a];
    const float at = fmaf(fmaf(by[0], ideal.x, fmaf(by[1], ideal.y, by[2])), depth, view->eye[a]);
    voxel[(size_t)a * stride] = vh_voxel_at(view, a, ideal.valid ? at : 0);
  }
  return ideal.valid;
}

/* Finds the voxels of a lane's pixels. A depth is 0 where there is no reading of a surface. */
VH_INLINE void vh_locate_pixels(const vh_outlook *outlook, bool distorts, int first, int v,
                                int32_t *voxels, float *depths) {
  const vh_view view = outlook->state->views[0];
  const vh_lens lens = outlook->images.lens;
  const int width = outlook->images.width;
  const float *row = outlook->depths + (size_t)v * (size_t)width, range = outlook->range;
  VH_FOR_OWN(k, VH_OWN_PIXELS) {
    const int u = first + (int)k;
    const float reading = row[VH_MIN(u, width - 1)];
    const float depth = ((u < width) & (reading > 0) & (reading <= range)) ? reading : 0;
    const bool has_ray =
        vh_voxel_seen(&view, &lens, distorts, (float)u, (float)v, depth, voxels + k, VH_OWN_PIXELS);
    depths[k] = has_ray ? depth : 0;
  }
}

/* A pixel that is `width` voxels wide stands for readings all over it, at most a voxel apart. */
VH_INLINE void vh_note_wide_pixel(const vh_surveying *job, int u, int v, float depth, float width,
                                  vh_last_region *last) {
  const vh_lens *lens = &job->outlook.images.lens;
  const int side = (int)ceilf(width);
  const float step = vh_reciprocal((float)side), first = fmaf(0.5f, step, -0.5f);
  VH_NO_UNROLL
  for (int k = 0; k < side * side; k++) {
    const int column = k % side, row = k / side;
    int32_t voxel[3];
    if (!vh_voxel_seen(job->outlook.state->views, lens, lens->distorts,
                       (float)u + fmaf((float)column, step, first),
                       (float)v + fmaf((float)row, step, first), depth, voxel, 1))
      continue;
    const vh_hit_bit hit = vh_find_hit(job, voxel, last);
    if (hit.mask) vh_note_hit(job, hit);
  }
}

/* The lanes of a run of pixels. */
VH_INLINE uint64_t vh_pass_note_pixels(const vh_surveying *job, size_t thread) {
  const vh_outlook *outlook = &job->outlook;
  const vh_lens *lens = &outlook->images.lens;
  if (vh_was_refused(job) || !outlook->state->is_open) return 0;
  const uint32_t run = (uint32_t)vh_item_of(thread), across = vh_runs_in_row(&outlook->images);
  const int first = (int)(run % across * VH_HIT_RUN + vh_lane_of(thread)), v = (int)(run / across);
  int32_t voxels[3][VH_OWN_PIXELS];
  float depths[VH_OWN_PIXELS];
  if (lens->distorts)
    vh_locate_pixels(outlook, true, first, v, (int32_t *)voxels, depths);
  else
    vh_locate_pixels(outlook, false, first, v, (int32_t *)voxels, depths);
  const float spread = VH_MAX(fabsf(lens->inverse_fx), fabsf(lens->inverse_fy));
  vh_last_region last = {{INT32_MAX, 0, 0}, -1};
  for (uint32_t k = 0; k < VH_OWN_PIXELS; k++) {
    if (depths[k] == 0) continue;
    const int32_t voxel[3] = {voxels[0][k], voxels[1][k], voxels[2][k]}, u = first + (int)k;
    const vh_hit_bit hit = vh_find_hit(job, voxel, &last);
    const float width = depths[k] * spread;
    if ((!hit.mask && width <= 1) || vh_is_stray(outlook, u, v, depths[k])) continue;
    if (hit.mask) vh_note_hit(job, hit);
    if (width > 1) vh_note_wide_pixel(job, u, v, depths[k], width, &last);
  }
  return 0;
}

/* ---- Scans ---- */

typedef struct vh_point_noting {
  vh_surveying survey;
  vh_scanning scan;
} vh_point_noting;

/* One point. */
VH_INLINE uint64_t vh_pass_note_points(const vh_point_noting *job, size_t point) {
  uint32_t in_lattice[3], within[3];
  if (vh_was_refused(&job->survey) || !vh_locate_point(&job->scan, point, in_lattice, within))
    return 0;
  int32_t voxel[3];
  VH_EACH_AXIS(a)
  voxel[a] = job->scan.state->sensor.corner[a] * VH_BLOCK_SIDE + (int32_t)in_lattice[a];
  vh_last_region last = {{INT32_MAX, 0, 0}, -1};
  const vh_hit_bit hit = vh_find_hit(&job->survey, voxel, &last);
  if (hit.mask) vh_note_hit(&job->survey, hit);
  return 0;
}

#endif
