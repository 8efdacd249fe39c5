/* Fusion on the CPU: the shared per-pixel and per-voxel functions, in loops that vectorise. */
#include <stdlib.h>

#include "cpu.h"

#define STRIP 256 /* pixels of a row that are marked together */
#define ROWS_PER_RANGE 16
#define RECENT 1024

static const vh_view *view_of(const vh_fusion *job) {
  return job->view_on_device ? &job->state->view : &job->view;
}

/* The format is constant in each loop, so that the loads have a known step. */
VH_INLINE void convert_strip(const vh_images *images, int first, int count, int v, float *depths,
                             vh_pixel *pixels) {
  uint32_t colors[STRIP];
#define EACH_PIXEL(statement) _Pragma("omp simd") for (int k = 0; k < count; k++) statement
  if (images->is_float) {
    EACH_PIXEL(depths[k] = vh_read_depth(images, true, first + k, v));
  } else {
    EACH_PIXEL(depths[k] = vh_read_depth(images, false, first + k, v));
  }
  if (!images->color) {
    EACH_PIXEL(colors[k] = 0);
  } else if (images->color_step == 3) {
    EACH_PIXEL(colors[k] = vh_read_color(images, 3, first + k, v));
  } else {
    EACH_PIXEL(colors[k] = vh_read_color(images, 4, first + k, v));
  }
  EACH_PIXEL((pixels[k].depth = depths[k], pixels[k].color = colors[k]));
}

/* Marks rows [begin, end). A box like the one to the left or above is passed over, and a small
 * cache of recent blocks keeps most other repeats from the table. */
VH_INLINE uint64_t mark_rows_body(const vh_fusion *job, size_t begin, size_t end) {
  const vh_images images = job->images;
  const vh_view view = *view_of(job);
  const vh_site site = vh_site_of(&job->map, VH_NONE, (uint32_t)(begin / ROWS_PER_RANGE));
  const float band = job->band;
  uint32_t recent[RECENT];
  memset(recent, 0xff, sizeof recent);
  for (int first = 0; first < images.width; first += STRIP) {
    const int count = VH_MIN(images.width - first, STRIP);
    uint32_t firsts[2][STRIP + 1] = {{0}}, lasts[2][STRIP + 1] = {{0}};
    for (int v = (int)begin; v < (int)end; v++) {
      uint32_t *from = firsts[v & 1] + 1, *to = lasts[v & 1] + 1;
      const uint32_t *from_above = firsts[~v & 1] + 1, *to_above = lasts[~v & 1] + 1;
      float depths[STRIP];
      uint8_t differs[STRIP];
      convert_strip(&images, first, count, v, depths,
                    job->pixels + (size_t)v * images.width + first);
#pragma omp simd
      for (int k = 0; k < count; k++) {
        vh_box box = vh_pixel_box(&view, band, first + k, v, depths[k]);
        from[k] = box.first, to[k] = box.last;
      }
      EACH_PIXEL(differs[k] = (from[k] <= to[k]) &
                              ((from[k] != from[k - 1]) | (to[k] != to[k - 1])) &
                              ((from[k] != from_above[k]) | (to[k] != to_above[k])));
      for (const uint8_t *at = differs; (at = memchr(at, 1, (size_t)(differs + count - at)));
           at++) {
        const vh_box box = {from[at - differs], to[at - differs]};
        for (uint32_t block = box.first; block <= box.last; block = vh_box_next(box, block)) {
          uint32_t *cached = &recent[vh_scale(block * 0x9e3779b1u, RECENT)];
          if (*cached != block && !vh_touch_block(job, &view, site, block)) return 0;
          *cached = block;
        }
      }
    }
  }
  return 0;
}
VH_VECTORISED(mark_rows)

static int compare_words(const void *a, const void *b) {
  uint32_t p = *(const uint32_t *)a, q = *(const uint32_t *)b;
  return (p > q) - (p < q);
}

void vh_cpu_mark(vh_call *call, const vh_fusion *job) {
  if (!job->view_on_device || !job->state->pose_fault)
    vh_cpu_for(call, mark_rows, job, (size_t)job->images.height, ROWS_PER_RANGE);
}

#define EACH_VOXEL for (int i = 0; i < VH_BLOCK_VOXELS; i++)

VH_INLINE void integrate_block(const vh_fusion *job, const vh_view *view, uint32_t position,
                               size_t first) {
  const vh_block_origin origin = vh_origin_of(view, position);
  const int width = job->images.width, height = job->images.height;
  const float band = job->band, levels = job->levels_per_voxel;
  int32_t seen_at[VH_BLOCK_VOXELS];
  float distances[VH_BLOCK_VOXELS];
  vh_pixel pixels[VH_BLOCK_VOXELS];
#pragma omp simd
  EACH_VOXEL {
    vh_sight sight = vh_project(view, width, height, origin, i);
    seen_at[i] = sight.pixel, distances[i] = sight.depth;
  }
  EACH_VOXEL pixels[i] = job->pixels[seen_at[i]];
  int in_band = 0, saturated = 0;
#pragma omp simd reduction(| : in_band)
  EACH_VOXEL {
    distances[i] = pixels[i].depth - distances[i];
    in_band |= vh_in_band(band, distances[i]);
  }
  if (!in_band) return;

  uint64_t spare[VH_BLOCK_VOXELS]; /* takes the colour, all zero, of a grid that keeps none */
  uint64_t *shapes = job->shapes + first, *tints = job->tints ? job->tints + first : spare;
  if (!job->tints) memset(spare, 0, sizeof spare);
#pragma omp simd reduction(| : saturated)
  EACH_VOXEL saturated |= vh_is_saturated(band, distances[i], shapes[i]);
  for (int i = 0; saturated && i < VH_BLOCK_VOXELS; i++)
    if (vh_is_saturated(band, distances[i], shapes[i]))
      vh_halve_in_place(job->shapes, job->tints, first + (size_t)i, job->state);
#pragma omp simd
  EACH_VOXEL {
    vh_voxel sample = vh_sample(band, levels, distances[i], pixels[i].color);
    shapes[i] += sample.shape, tints[i] += sample.tint;
  }
}

VH_INLINE uint64_t integrate_visits_body(const vh_fusion *job, size_t begin, size_t end) {
  const vh_view view = *view_of(job);
  const vh_outcome outcome = job->map.state->outcome;
  for (size_t number = begin; number < end; number++) {
    const vh_visit visit = job->visits[number];
    uint32_t index = visit.block;
    if (visit.block & VH_NEW_BLOCK && !outcome.refused) {
      const uint32_t code = vh_mix(visit.position);
      const uint32_t *found = bsearch(&code, job->fresh, outcome.added, sizeof code, compare_words);
      index = outcome.size_before + (uint32_t)(found - job->fresh);
      memset(job->shapes + (size_t)index * VH_BLOCK_VOXELS, 0, 8 * (size_t)VH_BLOCK_VOXELS);
      if (job->tints)
        memset(job->tints + (size_t)index * VH_BLOCK_VOXELS, 0, 8 * (size_t)VH_BLOCK_VOXELS);
    }
    vh_settle_visit(job, &view, visit, outcome.refused, index);
    if (!outcome.refused)
      integrate_block(job, &view, visit.position, (size_t)index * VH_BLOCK_VOXELS);
  }
  return 0;
}
VH_VECTORISED(integrate_visits)

void vh_cpu_integrate(vh_call *call, const vh_fusion *job) {
  const vh_plan plan = vh_plan_frame(job);
  vh_close_frame(job, plan);
  qsort(job->fresh, plan.fresh, sizeof *job->fresh, compare_words);
  vh_cpu_for(call, integrate_visits, job, plan.visits, 16);
}
