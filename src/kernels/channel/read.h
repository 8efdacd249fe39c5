/* Interpolating a channel at points, or where a ray cast's pixels hit. */
#ifndef VH_KERNELS_CHANNEL_READ_H
#define VH_KERNELS_CHANNEL_READ_H

#include "cells.h"
#include "kernels/raycast/raycast.h"

typedef struct vh_channel_reading {
  vh_field field;
  vh_cells cells;
  double voxels_per_m;
  float units_per_level; /* 1 for votes */
  uint32_t group_bits;   /* 2^this threads share a point's vector */
  vh_channel_values values;
  const float *points;
  /* Without points, a ray cast's depths and camera. */
  const float *depths_m;
  const vh_view *view_on_device; /* if not NULL, it holds instead of `view` */
  vh_view view;
  vh_lens lens;
  uint32_t width;
} vh_channel_reading;

/* In voxels. Returns false for a pixel without a hit. */
VH_INLINE bool vh_position_to_read(const vh_channel_reading *job, size_t point, double *position) {
  if (job->points) {
    VH_EACH_AXIS(a) position[a] = (job->points + 3 * point)[a] * job->voxels_per_m;
    return true;
  }
  const float depth = job->depths_m[point] * (float)job->voxels_per_m;
  if (depth <= 0) return false;
  const vh_view view = job->view_on_device ? *job->view_on_device : job->view;
  const vh_point2 across =
      vh_pixel_across(&job->lens, job->lens.distorts, (int)((uint32_t)point % job->width),
                      (int)((uint32_t)point / job->width));
  VH_EACH_AXIS(a) {
    const float *by = view.rays[a];
    position[a] =
        (double)fmaf(fmaf(by[0], across.x, fmaf(by[1], across.y, by[2])), depth, view.eye[a]) +
        vh_home_block(&view, a) * VH_BLOCK_SIDE;
  }
  return true;
}

/* The cells around a position. */
typedef struct vh_blend_of_cells {
  const char *sums[8];
  float factors[8]; /* a corner's share over its count; 0 if it has no samples */
  float weight;
} vh_blend_of_cells;

VH_INLINE vh_blend_of_cells vh_cells_around(const vh_channel_reading *job, size_t point) {
  vh_located_cell at = {{{0}, {0}}, {0}, {{0}, 0}};
  vh_blend_of_cells blend;
  double position[3];
  int own;
  if (vh_position_to_read(job, point, position) && vh_place_point(position, 1, &at.place, &own))
    vh_cell_load(&at, &job->field);
  uint32_t counts[8];
  VH_EACH_CORNER(k) {
    blend.sums[k] = NULL, counts[k] = 0;
    if (!vh_cell_has(&at.cell, k)) continue;
    const uint32_t cell =
        vh_cell_holding(&job->cells, (uint32_t)(vh_cell_voxel(&at, k) % VH_BLOCK_VOXELS));
    blend.sums[k] = (const char *)vh_cell_sums(&job->cells, (size_t)at.blocks[k], cell);
    counts[k] = *vh_cell_samples(&job->cells, (size_t)at.blocks[k], cell);
  }
  VH_EACH_CORNER(k) at.cell.observed &= ~((uint32_t)!counts[k] << k);
  vh_cell_shares(&at.cell, at.place.within, blend.factors);
  blend.weight = 0;
  VH_EACH_CORNER(k) {
    blend.weight = fmaf(blend.factors[k], (float)counts[k], blend.weight);
    blend.factors[k] *= vh_reciprocal((float)VH_MAX(counts[k], 1u));
  }
  return blend;
}

VH_INLINE float vh_blended(const vh_blend_of_cells *blend, bool is_labels, uint32_t i) {
  float mean = 0;
  VH_EACH_CORNER(k) {
    if (blend->factors[k] == 0) continue;
    const int32_t sum =
        is_labels ? ((const uint16_t *)blend->sums[k])[i] : ((const int32_t *)blend->sums[k])[i];
    mean = fmaf(blend->factors[k], (float)sum, mean);
  }
  return mean;
}

/* Few classes have votes at any place, so words of them are passed over. */
VH_INLINE int32_t vh_leading_class(const vh_cells *cells, const vh_blend_of_cells *blend,
                                   float *share) {
  int32_t leader = -1;
  *share = 0;
  for (uint32_t word = 0; blend->weight > 0 && word < cells->sums_bytes / 8; word++) {
    uint64_t any = 0;
    VH_EACH_CORNER(k) {
      if (blend->factors[k] != 0) any |= vh_word_of_votes(blend->sums[k], word);
    }
    for (uint32_t i = VH_VOTES_IN_WORD * word; any; i++, any >>= 16) {
      const float own = any & 0xffff ? vh_blended(blend, true, i) : 0;
      if (own > *share) *share = own, leader = (int32_t)i;
    }
  }
  return leader;
}

/* One thread's share of a point. */
VH_INLINE uint64_t vh_pass_read_channel(const vh_channel_reading *job, size_t thread) {
  const vh_channel_values *values = &job->values;
  const size_t point = thread >> job->group_bits;
  const uint32_t lane = (uint32_t)thread & vh_below(job->group_bits), size = job->cells.size;
  const vh_blend_of_cells blend = vh_cells_around(job, point);
  const float scale = job->units_per_level;
  const uint32_t step = VH_EITHER(1u << job->group_bits, 1u);
  for (uint32_t i = lane; values->features && i < size; i += step)
    values->features[point * size + i] = vh_blended(&blend, job->cells.is_labels, i) * scale;
  if (lane) return 0;
  if (values->weights) values->weights[point] = blend.weight;
  if (!values->labels && !values->confidences) return 0;
  float share;
  const int32_t leader = vh_leading_class(&job->cells, &blend, &share);
  if (values->labels) values->labels[point] = leader;
  if (values->confidences) values->confidences[point] = VH_MIN(share, 1.0f);
  return 0;
}

#endif
