/* Fusion on the CPU: the shared per-pixel and per-voxel functions, in loops that vectorise. */
#include <stdlib.h>

#include "cpu.h"

#define STRIP 256 /* pixels of a row that are marked together */
#define ROWS_PER_RANGE 16
#define RECENT 1024

#define EACH_PIXEL(statement) _Pragma("omp simd") for (int k = 0; k < count; k++) statement
#define EACH_VOXEL for (int i = 0; i < VH_BLOCK_VOXELS; i++)

/* NOLINTBEGIN(bugprone-branch-clone): it takes any two `omp simd` loops for the same */

/* A frame that is alone, as a shot like those of a group. */
static vh_shot lone_shot(const vh_fusion *job) {
  const bool is_passed_over = job->view_on_device && job->state->pose_fault;
  return (vh_shot){.images = job->images,
                   .view = job->view_on_device ? job->state->view : job->view,
                   .action = is_passed_over ? VH_ACTION_NONE : VH_ACTION_FUSE};
}

/* ---- Mark ---- */

typedef struct marking {
  const vh_fusion *job;
  vh_shot shot;
  uint32_t number;
} marking;

/* Part of a row, as vh_read_pixel would give it. The format is constant in each loop that fills
 * it, so that the loads have a known step. */
typedef struct strip {
  float depths[STRIP];
  uint32_t colors[STRIP];
  float ideal_u[STRIP], ideal_v[STRIP], half_widths[STRIP]; /* not for a plain frame */
} strip;

VH_INLINE void read_strip(const vh_images *images, int first, int count, int v, strip *s) {
  if (images->is_float) {
    EACH_PIXEL(s->depths[k] = vh_read_depth(images, true, first + k, v));
  } else {
    EACH_PIXEL(s->depths[k] = vh_read_depth(images, false, first + k, v));
  }
  if (!images->color || images->color_is_apart) {
    EACH_PIXEL(s->colors[k] = 0);
  } else if (images->color_step == 3) {
    EACH_PIXEL(s->colors[k] = vh_read_color(images, 3, first + k, v));
  } else {
    EACH_PIXEL(s->colors[k] = vh_read_color(images, 4, first + k, v));
  }
  if (images->mask) {
    EACH_PIXEL(s->depths[k] = vh_mask_depth(images, first + k, v, s->depths[k]));
  }
}

VH_INLINE void aim_pixel(const vh_lens *lens, bool distorts, int u, int v, strip *s, int k) {
  const vh_aim aim = vh_aim_of(lens, distorts, u, v);
  s->ideal_u[k] = aim.u, s->ideal_v[k] = aim.v, s->half_widths[k] = aim.half_width;
  s->depths[k] = aim.valid ? s->depths[k] : VH_NO_READING;
}

VH_INLINE void color_strip(const vh_images *images, bool distorts, int count, strip *s) {
  int32_t us[STRIP], vs[STRIP], seen[STRIP];
  for (int k = 0; k < count; k++) {
    vh_landing at = vh_land_in_color(images, distorts, s->ideal_u[k], s->ideal_v[k], s->depths[k]);
    us[k] = at.u, vs[k] = at.v, seen[k] = at.seen;
  }
  for (int k = 0; k < count; k++)
    s->colors[k] = vh_color_at(images, (vh_landing){us[k], vs[k], seen[k]});
}

VH_INLINE void box_pixel(const vh_view *view, float band, vh_aim aim, float depth, uint32_t *from,
                         uint32_t *to) {
  const vh_box box = vh_pixel_box(view, band, aim, depth);
  *from = box.first, *to = box.last;
}

/* Converts a strip into `kept`, if that is not NULL, and gives each pixel's box, if `from` is not.
 */
VH_INLINE void box_strip(const vh_shot *shot, float band, int first, int count, int v,
                         vh_pixel *kept, uint32_t *from, uint32_t *to) {
  const vh_images *images = &shot->images;
  strip s;
  read_strip(images, first, count, v, &s);
  if (images->lens.distorts) {
    EACH_PIXEL(aim_pixel(&images->lens, true, first + k, v, &s, k));
  }
  if (from && images->lens.distorts) {
    EACH_PIXEL(box_pixel(&shot->view, band,
                         (vh_aim){s.ideal_u[k], s.ideal_v[k], s.half_widths[k], true}, s.depths[k],
                         from + k, to + k));
  } else if (from) {
    EACH_PIXEL(box_pixel(&shot->view, band, vh_aim_of(NULL, false, first + k, v), s.depths[k],
                         from + k, to + k));
  }
  if (!kept) return;
  if (images->color_is_apart) {
    if (!images->lens.distorts) {
      EACH_PIXEL(aim_pixel(NULL, false, first + k, v, &s, k));
    }
    if (images->color_camera.lens.distorts)
      color_strip(images, true, count, &s);
    else
      color_strip(images, false, count, &s);
  }
  EACH_PIXEL((kept[k].depth = s.depths[k], kept[k].color = s.colors[k]));
}

VH_INLINE bool touch(const marking *m, vh_site site, uint32_t block) {
  if (m->job->round == VH_ROUND_ALONE) return vh_touch_block(m->job, &m->shot.view, site, block);
  return vh_gather_block(m->job, &m->shot, m->number, block);
}

/* Marks rows [begin, end). A box like the one to the left or above is passed over, and a small
 * cache of recent blocks keeps most other repeats from the table. */
VH_INLINE uint64_t mark_rows_body(const marking *m, size_t begin, size_t end) {
  const vh_fusion *job = m->job;
  const vh_shot shot = m->shot;
  const int width = shot.images.width;
  const bool only_converts = job->round == VH_ROUND_LATER;
  vh_pixel *kept = vh_shot_keeps_pixels(job, &shot) ? job->pixels + shot.first_pixel : NULL;
  const vh_site site = vh_site_of(&job->map, VH_NONE, (uint32_t)(begin / ROWS_PER_RANGE));
  const float band = job->band;
  uint32_t recent[RECENT];
  memset(recent, 0xff, sizeof recent);
  for (int first = 0; first < width; first += STRIP) {
    const int count = VH_MIN(width - first, STRIP);
    uint32_t firsts[2][STRIP + 1] = {{0}}, lasts[2][STRIP + 1] = {{0}};
    for (int v = (int)begin; v < (int)end; v++) {
      uint32_t *from = firsts[v & 1] + 1, *to = lasts[v & 1] + 1;
      const uint32_t *from_above = firsts[~v & 1] + 1, *to_above = lasts[~v & 1] + 1;
      uint8_t differs[STRIP];
      box_strip(&shot, band, first, count, v, kept ? kept + (size_t)v * width + first : NULL,
                only_converts ? NULL : from, to);
      if (only_converts) continue;
      EACH_PIXEL(differs[k] = (from[k] <= to[k]) &
                              ((from[k] != from[k - 1]) | (to[k] != to[k - 1])) &
                              ((from[k] != from_above[k]) | (to[k] != to_above[k])));
      for (const uint8_t *at = differs; (at = memchr(at, 1, (size_t)(differs + count - at)));
           at++) {
        const vh_box box = {from[at - differs], to[at - differs]};
        for (uint32_t block = box.first; block <= box.last; block = vh_box_next(box, block)) {
          uint32_t *cached = &recent[vh_scale(block * 0x9e3779b1u, RECENT)];
          if (*cached != block && !touch(m, site, block)) return 0;
          *cached = block;
        }
      }
    }
  }
  return 0;
}
VH_VECTORISED(mark_rows)

void vh_cpu_mark(vh_call *call, const vh_fusion *job) {
  for (uint32_t number = 0; number < job->shot_count; number++) {
    const marking m = {
        job, job->round == VH_ROUND_ALONE ? lone_shot(job) : job->state->shots[number], number};
    if (m.shot.action != VH_ACTION_NONE)
      vh_cpu_for(call, mark_rows, &m, (size_t)m.shot.images.height, ROWS_PER_RANGE);
  }
}

/* ---- Integrate ---- */

typedef struct integration {
  const vh_fusion *job;
  vh_plan plan;
  const vh_shot *shots;
} integration;

/* What one frame sees of a block. */
typedef struct sights {
  float distances[VH_BLOCK_VOXELS];
  vh_pixel pixels[VH_BLOCK_VOXELS];
} sights;

VH_INLINE void project_voxel(const vh_shot *shot, bool distorts, vh_block_origin origin, int i,
                             int32_t *seen_at, sights *s) {
  const vh_sight sight = vh_project(&shot->view, &shot->images, distorts, origin, i);
  seen_at[i] = sight.pixel, s->distances[i] = sight.depth;
}

/* Returns whether any voxel is in the band. */
VH_INLINE bool look(const vh_fusion *job, const vh_shot *shot, vh_key key, sights *s) {
  const vh_block_origin origin = vh_origin_in_view(&shot->view, key.low);
  const vh_pixel *converted = job->pixels + shot->first_pixel;
  const float band = job->band;
  int32_t seen_at[VH_BLOCK_VOXELS];
  if (shot->images.lens.distorts) {
#pragma omp simd
    EACH_VOXEL project_voxel(shot, true, origin, i, seen_at, s);
  } else {
#pragma omp simd
    EACH_VOXEL project_voxel(shot, false, origin, i, seen_at, s);
  }
  EACH_VOXEL s->pixels[i] = converted[seen_at[i]];
  int in_band = 0;
#pragma omp simd reduction(| : in_band)
  EACH_VOXEL {
    s->distances[i] = s->pixels[i].depth - s->distances[i];
    in_band |= vh_in_band(band, s->distances[i]);
  }
  return in_band;
}

VH_INLINE void subtract_sample(uint64_t *shape, uint64_t *tint, vh_voxel sample) {
  const vh_voxel rest = vh_voxel_subtract((vh_voxel){*shape, *tint}, sample);
  *shape = rest.shape, *tint = rest.tint;
}

VH_INLINE void update_block(const vh_fusion *job, const sights *s, bool removes, size_t first) {
  const float band = job->band, levels = job->levels_per_voxel;
  uint64_t spare[VH_BLOCK_VOXELS]; /* takes the colour, all zero, of a grid that keeps none */
  uint64_t *shapes = job->shapes + first, *tints = job->tints ? job->tints + first : spare;
  if (!job->tints) memset(spare, 0, sizeof spare);
  if (removes) {
#pragma omp simd
    EACH_VOXEL subtract_sample(shapes + i, tints + i,
                               vh_sample(band, levels, s->distances[i], s->pixels[i].color));
    return;
  }
  int saturated = 0;
#pragma omp simd reduction(| : saturated)
  EACH_VOXEL saturated |= vh_is_saturated(band, s->distances[i], shapes[i]);
  for (int i = 0; saturated && i < VH_BLOCK_VOXELS; i++)
    if (vh_is_saturated(band, s->distances[i], shapes[i]))
      vh_halve_in_place(job->shapes, job->tints, first + (size_t)i, job->state);
#pragma omp simd
  EACH_VOXEL {
    vh_voxel sample = vh_sample(band, levels, s->distances[i], s->pixels[i].color);
    shapes[i] += sample.shape, tints[i] += sample.tint;
  }
}

/* Returns a new block's index, with its voxels cleared. */
static uint32_t open_block(const vh_fusion *job, const vh_plan *plan, uint64_t code) {
  const uint64_t *found = bsearch(&code, job->fresh, plan->fresh, sizeof code, vh_compare_words);
  const uint32_t index = vh_free_index(job, plan, (uint32_t)(found - job->fresh));
  const size_t first = (size_t)index * VH_BLOCK_VOXELS, bytes = VH_BLOCK_VOXELS * sizeof(uint64_t);
  memset(job->shapes + first, 0, bytes);
  if (job->tints) memset(job->tints + first, 0, bytes);
  return index;
}

VH_INLINE void take_shots(const integration *work, vh_key key, uint32_t index, uint32_t pending) {
  for (; pending; pending &= pending - 1) {
    const vh_shot shot = work->shots[vh_lowest_bit(pending)];
    sights s;
    if (!look(work->job, &shot, key, &s)) continue;
    if (shot.action == VH_ACTION_TOUCH)
      vh_bit_set(work->job->touched, index);
    else
      update_block(work->job, &s, shot.action == VH_ACTION_REMOVE, (size_t)index * VH_BLOCK_VOXELS);
  }
}

VH_INLINE uint64_t integrate_visits_body(const integration *work, size_t begin, size_t end) {
  const vh_fusion *job = work->job;
  const bool refused = work->plan.verdict != VH_FITS;
  for (uint32_t number = (uint32_t)begin; number < end; number++) {
    const vh_visit visit = job->visits[number];
    uint32_t index = visit.block, pending = !refused;
    vh_key key;
    if (job->round == VH_ROUND_ALONE) {
      key = vh_lattice_key(&work->shots->view, visit.position);
      if (index & VH_NEW_BLOCK && !refused)
        index = open_block(job, &work->plan, vh_code_of_position(visit.position));
      vh_settle_visit(job, &work->shots->view, number, visit, refused, index);
    } else {
      const vh_errand errand = vh_take_errand(job, number, refused);
      if (!errand.name) continue;
      key = vh_key_of_name(errand.name), index = errand.index, pending = errand.shots;
      if (index == VH_NONE) index = open_block(job, &work->plan, vh_code_of_name(errand.name));
      vh_finish_errand(job, number, errand, index);
    }
    take_shots(work, key, index, pending);
  }
  return 0;
}
VH_VECTORISED(integrate_visits)

void vh_cpu_integrate(vh_call *call, const vh_fusion *job) {
  const bool alone = job->round == VH_ROUND_ALONE;
  const vh_shot lone = lone_shot(job);
  const integration work = {job, alone ? vh_plan_frame(job) : vh_plan_group(job),
                            alone ? &lone : job->state->shots};
  if (alone)
    vh_close_frame(job, work.plan);
  else
    vh_close_group(job, work.plan);
  if (work.plan.verdict == VH_FITS)
    qsort(job->fresh, work.plan.fresh, sizeof *job->fresh, vh_compare_words);
  vh_cpu_for(call, integrate_visits, &work, work.plan.visits, 16);
}

/* NOLINTEND(bugprone-branch-clone) */
