/* Fusing a channel's image, after its frame, in two steps:
 *
 *   aim  each depth pixel finds its sample: a label, or where its vector is
 *   add  each cell of the frame's blocks takes the sample of the voxel nearest to its reading
 *
 * An item of the second step is an eighth of a block, which holds whole cells of any size. */
#ifndef VH_KERNELS_CHANNEL_FUSE_H
#define VH_KERNELS_CHANNEL_FUSE_H

#include "cells.h"
#include "kernels/convert.h"
#include "kernels/scan/splat.h"

/* Where samples come from, and what becomes of them. */
typedef struct vh_sampling {
  vh_cells cells;
  vh_channel_image image; /* complete, and on the device */
  float levels_per_unit;
  uint32_t most; /* samples in a cell */
  bool removes;
  uint64_t *halvings; /* the grid's count */
} vh_sampling;

VH_INLINE int64_t vh_read_integer(const char *at, vh_element_type type) {
  return type == VH_ELEMENT_UINT8    ? *(const uint8_t *)at
         : type == VH_ELEMENT_UINT16 ? *(const uint16_t *)at
         : type == VH_ELEMENT_INT32  ? *(const int32_t *)at
                                     : *(const int64_t *)at;
}

VH_INLINE float vh_read_component(const char *at, vh_element_type type) {
  return type == VH_ELEMENT_FLOAT32   ? *(const float *)at
         : type == VH_ELEMENT_FLOAT16 ? vh_float_of_half(*(const uint16_t *)at)
                                      : (float)vh_read_integer(at, type);
}

/* `pixel` is row * width + column. */
VH_INLINE const char *vh_channel_pixel(const vh_channel_image *image, uint32_t pixel) {
  return (const char *)image->data + pixel / (uint32_t)image->width * image->row_stride_bytes +
         pixel % (uint32_t)image->width * image->pixel_stride_bytes;
}

/* A pixel's label, or the pixel itself for features, or VH_NONE. */
VH_INLINE uint32_t vh_sample_at(const vh_sampling *sampling, uint32_t pixel) {
  const char *at = vh_channel_pixel(&sampling->image, pixel);
  if (!sampling->cells.is_labels)
    return isnan(vh_read_component(at, sampling->image.type)) ? VH_NONE : pixel;
  const uint64_t label = (uint64_t)vh_read_integer(at, sampling->image.type);
  return label < sampling->cells.size ? (uint32_t)label : VH_NONE;
}

/* ---- Adding samples to cells ---- */

/* A vector that a cell is to take. */
typedef struct vh_feature_errand {
  const char *vector;
  uint32_t cell, had; /* its count before */
} vh_feature_errand;

/* The samples that a cell keeps, of those that it had, to take one more. */
VH_INLINE uint32_t vh_make_room(uint32_t had, uint32_t most) {
  return had < most ? had : most == VH_MAX_WEIGHT ? (had + 1) / 2 : most - 1;
}

/* Counts a sample, and adds or removes it if it is a label. Returns the count that the cell had. */
VH_INLINE uint32_t vh_count_sample(const vh_sampling *sampling, size_t index, uint32_t cell,
                                   uint32_t sample) {
  const vh_cells *cells = &sampling->cells;
  uint16_t *count = vh_cell_samples(cells, index, cell);
  uint16_t *votes = cells->is_labels ? (uint16_t *)vh_cell_sums(cells, index, cell) : NULL;
  const uint32_t had = *count;
  uint32_t alike = votes ? votes[sample] : had; /* read early, so that the two loads overlap */
  if (sampling->removes) {
    if (alike) *count = (uint16_t)(had - 1);
    if (votes && alike) votes[sample] = (uint16_t)(alike - 1);
    return had;
  }
  uint32_t kept = vh_make_room(had, sampling->most);
  if (kept != had && sampling->most == VH_MAX_WEIGHT) vh_atomic_add64(sampling->halvings, 1);
  if (votes && kept != had) {
    kept = vh_scale_sums(cells, votes, NULL, had, kept);
    alike = votes[sample];
  }
  if (votes) votes[sample] = (uint16_t)(alike + 1);
  *count = (uint16_t)(kept + 1);
  return had;
}

VH_INLINE int32_t vh_feature_level(float value, float levels_per_unit) {
  const float most = VH_FEATURE_LEVELS, level = value * levels_per_unit;
  return (int32_t)rintf(level > most ? most : level >= -most ? level : level < 0 ? -most : 0);
}

/* The components that a thread takes in a row. Four are one load on a GPU, if they are aligned. */
VH_INLINE uint32_t vh_component_run(const vh_cells *cells) {
  return VH_LANES > 1 && cells->size % 4 == 0 ? 4 : 1;
}

/* One of `step` threads' share of the usual case. */
VH_INLINE void vh_add_components(const vh_sampling *sampling, vh_element_type type, size_t stride,
                                 const char *vector, int32_t *sums, uint32_t lane, uint32_t step) {
  const size_t size = sampling->cells.size;
  const float levels_per_unit = sampling->levels_per_unit;
#ifdef __CUDA_ARCH__
  if (vh_component_run(&sampling->cells) == 4) {
    auto level = [&](size_t i) {
      return vh_feature_level(vh_read_component(vector + i * stride, type), levels_per_unit);
    };
    VH_NO_UNROLL
    for (uint32_t i = 4 * lane; i < size; i += 4 * step) {
      int4 *four = (int4 *)(sums + i), had = *four;
      *four = {had.x + level(i), had.y + level(i + 1), had.z + level(i + 2), had.w + level(i + 3)};
    }
    return;
  }
#endif
  for (size_t i = lane; i < size; i += step)
    sums[i] += vh_feature_level(vh_read_component(vector + i * stride, type), levels_per_unit);
}

/* The same for any. Removing what was not added stops at the most that the samples which are left
 * could sum to, so that later ones cannot wrap. */
VH_INLINE void vh_take_vector(const vh_sampling *sampling, size_t index, vh_feature_errand errand,
                              uint32_t lane, uint32_t step) {
  const char *vector = errand.vector;
  const size_t stride = sampling->image.component_stride_bytes;
  const vh_element_type type = sampling->image.type;
  const uint32_t had = errand.had, kept = vh_make_room(had, sampling->most);
  int32_t *sums = (int32_t *)vh_cell_sums(&sampling->cells, index, errand.cell);
  if (sampling->removes) {
    const int32_t most = VH_FEATURE_LEVELS * ((int32_t)had - 1);
    for (uint32_t i = lane; had && i < sampling->cells.size; i += step) {
      const int32_t rest = sums[i] - vh_feature_level(vh_read_component(vector + i * stride, type),
                                                      sampling->levels_per_unit);
      sums[i] = VH_MAX(VH_MIN(rest, most), -most);
    }
    return;
  }
  if (kept != had) {
    const double share = (double)kept / had;
    const uint32_t run = vh_component_run(&sampling->cells); /* each thread scales its own */
    for (uint32_t first = run * lane; first < sampling->cells.size; first += run * step)
      for (uint32_t i = first; i < first + run; i++) sums[i] = vh_scaled_sum(sums[i], share);
  }
  if (type == VH_ELEMENT_FLOAT32 && stride == 4)
    vh_add_components(sampling, VH_ELEMENT_FLOAT32, 4, vector, sums, lane, step);
  else if (type == VH_ELEMENT_FLOAT16 && stride == 2)
    vh_add_components(sampling, VH_ELEMENT_FLOAT16, 2, vector, sums, lane, step);
  else
    vh_add_components(sampling, type, stride, vector, sums, lane, step);
}

/* What the lanes of an octant share. */
typedef struct vh_candidates {
  uint32_t ranks[VH_OCTANT_VOXELS]; /* the lowest of a cell's wins; VH_NONE outside the band */
  uint32_t samples[VH_OCTANT_VOXELS];
  vh_feature_errand errands[VH_OCTANT_VOXELS];
} vh_candidates;

/* The place in its block of an octant's k-th voxel. Each cell's voxels are a run. */
VH_INLINE uint32_t vh_voxel_in_octant(uint32_t octant, uint32_t k) {
  uint32_t place = 0;
  VH_EACH_AXIS(a)
  place |= ((octant >> a & 1) << 2 | (k >> (3 + a) & 1) << 1 | (k >> a & 1)) << 3 * a;
  return place;
}

/* The lanes of an octant whose ranks and samples are written. */
VH_INLINE void vh_update_octant(const vh_sampling *sampling, size_t index, uint32_t octant,
                                vh_candidates *shared, uint32_t lane) {
  const vh_cells *cells = &sampling->cells;
  const uint32_t run = 1u << 3 * cells->side_bits;
  uint32_t errands = 0;
  vh_lanes_join();
  for (uint32_t base = 0; base < VH_OCTANT_VOXELS; base += VH_LANES * run) {
    const uint32_t first = base + lane * run;
    uint32_t best = VH_NONE, sample = VH_NONE;
    for (uint32_t k = first; k < VH_MIN(first + run, VH_OCTANT_VOXELS); k++)
      if (shared->ranks[k] < best) best = shared->ranks[k], sample = shared->samples[k];
    const uint32_t at = cells->is_labels ? 0 : vh_lanes_prefix(sample != VH_NONE, &errands);
    if (sample == VH_NONE) continue;
    const uint32_t cell = vh_cell_holding(cells, vh_voxel_in_octant(octant, first));
    const uint32_t had = vh_count_sample(sampling, index, cell, sample);
    if (cells->is_labels) continue;
    const vh_feature_errand errand = {vh_channel_pixel(&sampling->image, sample), cell, had};
    shared->errands[at] = errand;
    vh_prefetch(vh_cell_sums(cells, index, cell));
  }
  vh_lanes_join();
  /* Short vectors are taken several at a time. */
  const uint32_t bits = vh_highest_bit(VH_MIN(cells->size / vh_component_run(cells), VH_LANES));
  for (uint32_t e = lane >> bits; e < errands; e += VH_LANES >> bits)
    vh_take_vector(sampling, index, shared->errands[e], lane & vh_below(bits), 1u << bits);
  vh_lanes_join();
}

/* ---- Frames ---- */

typedef struct vh_painting {
  vh_sampling sampling;
  vh_posed_shot posed;
  vh_visited visited;
  const int32_t *keys; /* of the grid's blocks */
  vh_view *view;       /* scratch, as is the next */
  vh_pixel *pixels;    /* with the sample for a colour */
  float band;
} vh_painting;

/* The pixel of an image `size` long that a pixel's centre falls in. */
VH_INLINE uint32_t vh_rescale(int32_t pixel, int from, int size) {
  return (uint32_t)(2 * pixel + 1) * (uint32_t)size / (2 * (uint32_t)from);
}

/* One depth pixel. */
VH_INLINE uint64_t vh_pass_aim_samples(const vh_painting *job, size_t number) {
  const vh_images *images = &job->posed.shot.images;
  const vh_channel_image *image = &job->sampling.image;
  if (!number) vh_view_of_shot(&job->posed, job->view);
  vh_landing at = {(int32_t)number % images->width, (int32_t)number / images->width, true};
  int width = images->width, height = images->height;
  vh_aim aim;
  vh_pixel pixel = vh_read_pixel(images, at.u, at.v, &aim);
  if (image->spans_color) {
    at = vh_land_in_color(images, images->color_camera.lens.distorts, aim.u, aim.v, pixel.depth);
    width = images->color_camera.width, height = images->color_camera.height;
  }
  const uint32_t source = vh_rescale(at.v, height, image->height) * (uint32_t)image->width +
                          vh_rescale(at.u, width, image->width);
  pixel.color = at.seen && pixel.depth > 0 ? vh_sample_at(&job->sampling, source) : VH_NONE;
  job->pixels[number] = pixel;
  return 0;
}

/* The lanes of an octant: write its ranks and samples. Returns whether any voxel is in the band. */
VH_INLINE bool vh_see_octant(const vh_painting *job, const vh_view *view, bool distorts,
                             vh_block_origin origin, uint32_t octant, vh_candidates *shared,
                             uint32_t lane) {
  int32_t seen_at[VH_OCTANT_SHARE];
  float depths[VH_OCTANT_SHARE];
  vh_pixel pixels[VH_OCTANT_SHARE];
  VH_FOR_OWN(k, VH_OCTANT_SHARE) {
    const vh_sight sight = vh_project(view, &job->posed.shot.images, distorts, origin,
                                      (int)vh_voxel_in_octant(octant, k * VH_LANES + lane));
    seen_at[k] = sight.pixel, depths[k] = sight.depth;
  }
  for (uint32_t k = 0; k < VH_OCTANT_SHARE; k++) pixels[k] = job->pixels[seen_at[k]];
  uint32_t all = VH_NONE;
  for (uint32_t k = 0; k < VH_OCTANT_SHARE; k++) {
    const float distance = pixels[k].depth - depths[k];
    const uint32_t rank =
        vh_in_band(job->band, distance) ? vh_bits_of_float(fabsf(distance)) : VH_NONE;
    shared->ranks[k * VH_LANES + lane] = rank, all &= rank;
    shared->samples[k * VH_LANES + lane] = pixels[k].color;
  }
  return vh_lanes_any(all != VH_NONE);
}

/* The lanes of a worker. */
VH_INLINE uint64_t vh_pass_add_samples(const vh_painting *job, size_t thread) {
  VH_LANES_SHARE(vh_candidates, shared);
  const uint32_t lane = vh_lane_of(thread);
  VH_FOR_WORK(n, thread, job->visited.workers, (size_t)*job->visited.count * 8) {
    const vh_view view = *job->view;
    const size_t index = job->visited.visits[n / 8].position;
    const uint32_t octant = (uint32_t)(n % 8);
    const vh_block_origin origin = vh_origin_in_view(&view, job->keys + 3 * index);
    if (job->posed.shot.images.lens.distorts
            ? vh_see_octant(job, &view, true, origin, octant, shared, lane)
            : vh_see_octant(job, &view, false, origin, octant, shared, lane))
      vh_update_octant(&job->sampling, index, octant, shared, lane);
  }
  return 0;
}

#endif
