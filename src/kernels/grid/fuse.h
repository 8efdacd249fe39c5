/* Fusing a frame, in two steps:
 *
 *   mark       each pixel is converted to one common form, and claims the blocks that its band can
 *              reach. A block's position in the view's lattice serves as its position in a batch.
 *   integrate  each listed block projects its voxels into the image and adds their samples. A new
 *              block first takes its index: its rank among the new blocks' scrambled positions. */
#ifndef VH_KERNELS_GRID_FUSE_H
#define VH_KERNELS_GRID_FUSE_H

#include "kernels/map/claim.h"
#include "view.h"
#include "voxel.h"

#define VH_NO_READING (-1e30f)
#define VH_NEW_BLOCK 0x80000000u
#define VH_FRESH_BINS 1024

typedef struct vh_pixel {
  VH_ALIGNED(8) float depth; /* in voxels, or VH_NO_READING */
  uint32_t color;            /* red | green << 8 | blue << 16 | 1 << 24, or 0 for none */
} vh_pixel;

typedef struct vh_visit {
  VH_ALIGNED(8) uint32_t position;
  uint32_t block; /* its index, or VH_NEW_BLOCK | its slot */
} vh_visit;

/* On the device. Zero is an empty grid. */
typedef struct vh_grid_state {
  uint32_t visits, fresh; /* counted while marking, and zero between frames */
  uint32_t arrived;       /* CUDA blocks that have read those counts */
  uint32_t is_binned;     /* `binned` and `bins` are ready */
  uint64_t halvings;
  vh_view view; /* for a pose in device memory, with its fault */
  uint32_t pose_fault;
  uint32_t bins[VH_FRESH_BINS + 1]; /* where each bin of `binned` starts */
} vh_grid_state;

typedef struct vh_images {
  const char *depth;
  const uint8_t *color; /* may be NULL */
  size_t depth_stride, color_stride;
  int width, height;
  bool is_float, is_bgr;
  int color_step;
  float max_reading, voxels_per_unit;
} vh_images;

typedef struct vh_fusion {
  vh_store map;
  uint64_t *shapes, *tints; /* the map's value buffers; `tints` is NULL without colour */
  uint32_t *changed;        /* see vh_blocks */
  vh_grid_state *state;
  vh_report report;
  vh_images images;
  vh_view view;
  bool view_on_device; /* then state->view holds instead */
  float band;          /* the truncation, in voxels */
  float levels_per_voxel;
  vh_pixel *pixels;
  uint32_t *is_listed;      /* for each index; all zero between frames */
  vh_visit *visits;         /* room for every slot of the table, as has `fresh` */
  uint32_t *fresh, *binned; /* new blocks' scrambled positions, as met and sorted into bins */
} vh_fusion;

typedef struct vh_posing {
  vh_optics optics;
  const double *pose;
  vh_grid_state *state;
} vh_posing;

/* One element: reads a pose from device memory. */
VH_INLINE uint64_t vh_pass_pose(const vh_posing *job, size_t only) {
  (void)only;
  double pose[16];
  for (int i = 0; i < 16; i++) pose[i] = job->pose[i];
  job->state->pose_fault = vh_pose_check(pose, job->optics.voxel_size_m);
  if (!job->state->pose_fault) job->state->view = vh_view_of(&job->optics, pose);
  return 0;
}

/* ---- Mark ---- */

VH_INLINE float vh_read_depth(const vh_images *images, bool is_float, int u, int v) {
  const char *row = images->depth + (size_t)v * images->depth_stride;
  float reading = is_float ? ((const float *)row)[u] : (float)((const uint16_t *)row)[u];
  bool valid = (reading > 0) & (reading <= images->max_reading);
  return valid ? reading * images->voxels_per_unit : VH_NO_READING;
}

VH_INLINE uint32_t vh_read_color(const vh_images *images, int step, int u, int v) {
  const uint8_t *color = images->color + (size_t)v * images->color_stride + (ptrdiff_t)u * step;
  uint32_t first = color[0], green = color[1], last = color[2];
  return (images->is_bgr ? last | first << 16 : first | last << 16) | green << 8 | 1u << 24;
}

/* Lattice positions of a box's first and last block. A pixel with no reading has first > last. */
typedef struct vh_box {
  uint32_t first, last;
} vh_box;

/* The blocks around every voxel centre that can round to this pixel within its band. */
VH_INLINE vh_box vh_pixel_box(const vh_view *view, float band, int u, int v, float depth) {
  const float slack = 1.0f / 64; /* covers the rounding here and in vh_project */
  const bool valid = depth > 0;
  vh_box box = {0, 0};
  depth = valid ? depth : 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const float *by = view->rays[a];
    float ray = fmaf(by[0], (float)u, fmaf(by[1], (float)v, by[2]));
    float centre = fmaf(ray, depth, view->eye[a]);
    float footprint = (fabsf(by[0]) + fabsf(by[1])) * 0.5f * (depth + band);
    /* Voxel centres lie half a voxel inside their block. */
    float reach = fmaf(fabsf(ray), band, footprint) + (slack - 0.5f);
    reach = reach > 0 ? reach : 0;
    int32_t first = (int32_t)floorf((centre - reach) * 0.125f) + view->camera_block[a];
    int32_t last = (int32_t)floorf((centre + reach) * 0.125f) + view->camera_block[a];
    box.first += (uint32_t)first << 10 * a;
    box.last += (uint32_t)last << 10 * a;
  }
  box.first = valid ? box.first : 1;
  box.last = valid ? box.last : 0;
  return box;
}

VH_INLINE bool vh_box_equal(vh_box p, vh_box q) { return p.first == q.first && p.last == q.last; }

/* The position after `position` in the box; past the end it is above box.last. */
VH_INLINE uint32_t vh_box_next(vh_box box, uint32_t position) {
  const uint32_t x = 1023, xy = (1 << 20) - 1;
  if ((position ^ box.last) & x) return position + 1;
  if ((position ^ box.last) & xy) return (position & ~x) + (1 << 10) + (box.first & x);
  return (position & ~xy) + (1 << 20) + (box.first & xy);
}

VH_INLINE vh_source vh_lattice_source(const vh_view *view) {
  vh_source source = {NULL,
                      NULL,
                      NULL,
                      0,
                      {{3, 4}, VH_FROM_LATTICE},
                      0,
                      {view->corner[0], view->corner[1], view->corner[2]}};
  return source;
}

/* Finds or claims a block, and lists it once for this frame. Returns false if the frame is lost. */
VH_INLINE bool vh_touch_block(const vh_fusion *job, const vh_view *view, vh_site site,
                              uint32_t position) {
  const vh_source source = vh_lattice_source(view);
  const vh_form form = source.form;
  uint32_t mine = site.base + position;
  vh_probe probe =
      vh_probe_start(&job->map.table, form.shape, vh_source_key(&source, form, position));
  vh_claim claim = vh_claim_slot(&job->map, &source, form, site, probe, position, mine);
  if (claim.value == VH_NO_ROOM) return false;
  vh_visit visit = {position, claim.value};
  if (claim.value == mine) {
    if (claim.slot == VH_NONE) return true;
    visit.block = VH_NEW_BLOCK | claim.slot;
    job->fresh[vh_atomic_add(&job->state->fresh, 1)] = vh_mix(position);
  } else if (vh_atomic_exchange(&job->is_listed[claim.value], 1)) {
    return true;
  }
  job->visits[vh_atomic_add(&job->state->visits, 1)] = visit;
  return true;
}

/* ---- Integrate ---- */

typedef struct vh_plan {
  uint32_t visits, fresh, size_before;
  vh_verdict verdict;
} vh_plan;

VH_INLINE vh_plan vh_plan_frame(const vh_fusion *job) {
  vh_plan plan = {job->state->visits, job->state->fresh, job->map.state->size, VH_BAD_POSE};
  if (!job->view_on_device || !job->state->pose_fault)
    plan.verdict =
        vh_judge_batch(&job->map, job->map.state->gave_up, plan.size_before + plan.fresh);
  return plan;
}

/* Run by one thread, once all have their plan. */
VH_INLINE void vh_close_frame(const vh_fusion *job, vh_plan plan) {
  vh_close_batch(&job->map, job->report, vh_open_batch(job->map.state), plan.fresh, plan.verdict);
  job->state->visits = job->state->fresh = job->state->arrived = 0;
}

/* Ends a visit: unlists an old block, and gives a new one its index or takes its claim back. */
VH_INLINE void vh_settle_visit(const vh_fusion *job, const vh_view *view, vh_visit visit,
                               bool refused, uint32_t index) {
  uint64_t *slots = job->map.table.slots;
  if (!refused) vh_bit_set(job->changed, index);
  if (!(visit.block & VH_NEW_BLOCK)) {
    job->is_listed[visit.block] = 0;
  } else if (refused) {
    slots[visit.block & ~VH_NEW_BLOCK] = VH_EMPTY_SLOT;
  } else {
    const vh_source source = vh_lattice_source(view);
    vh_key key = vh_source_key(&source, source.form, visit.position);
    vh_key_store(source.form.shape, job->map.table.keys, index, key);
    vh_store_low(&slots[visit.block & ~VH_NEW_BLOCK], index);
    vh_bit_set(job->map.occupied, index);
  }
}

/* The centre of a block's first voxel. */
typedef struct vh_block_origin {
  float x, y, z;
} vh_block_origin;

VH_INLINE vh_block_origin vh_origin_of(const vh_view *view, uint32_t position) {
  vh_block_origin origin = {
      (float)(((int32_t)(position & 1023) - view->camera_block[0]) * VH_BLOCK_SIDE) + 0.5f,
      (float)(((int32_t)(position >> 10 & 1023) - view->camera_block[1]) * VH_BLOCK_SIDE) + 0.5f,
      (float)(((int32_t)(position >> 20) - view->camera_block[2]) * VH_BLOCK_SIDE) + 0.5f};
  return origin;
}

typedef struct vh_sight {
  int32_t pixel;
  float depth; /* of the voxel. Out of view it is so far that no reading is in front of it */
} vh_sight;

VH_INLINE vh_sight vh_project(const vh_view *view, int width, int height, vh_block_origin origin,
                              int voxel) {
  float x = origin.x + (float)(voxel & 7), y = origin.y + (float)(voxel >> 3 & 7);
  float z = origin.z + (float)(voxel >> 6);
  float depth = vh_affine(view->projection[2], x, y, z), inverse = vh_reciprocal(depth);
  float u = vh_affine(view->projection[0], x, y, z) * inverse;
  float v = vh_affine(view->projection[1], x, y, z) * inverse;
  bool seen = (depth > 0) & (u >= 0) & (v >= 0) & (u < (float)width) & (v < (float)height);
  vh_sight sight = {(int32_t)(seen ? v : 0) * width + (int32_t)(seen ? u : 0),
                    seen ? depth : -VH_NO_READING};
  return sight;
}

VH_INLINE bool vh_in_band(float band, float distance) { return fabsf(distance) <= band; }
VH_INLINE bool vh_is_sampled(float band, float distance) { return distance >= -band; }

/* What a voxel gains; zero if it is hidden or has no reading. Free space has no colour. */
VH_INLINE vh_voxel vh_sample(float band, float levels_per_voxel, float distance, uint32_t color) {
  uint32_t weight = vh_is_sampled(band, distance);
  float clamped = distance > band ? band : distance < -band ? -band : distance;
  uint32_t level = (uint32_t)((int32_t)rintf(clamped * levels_per_voxel) + VH_DISTANCE_LEVELS);
  color = vh_in_band(band, distance) ? color : 0;
  return vh_voxel_pack(weight ? level : 0, weight, color & 255, color >> 8 & 255, color >> 16 & 255,
                       color >> 24);
}

/* Whether the voxel must be halved before it takes this distance. */
VH_INLINE bool vh_is_saturated(float band, float distance, uint64_t shape) {
  const bool is_full = vh_weight(shape) == VH_MAX_WEIGHT;
  return vh_is_sampled(band, distance) & is_full;
}

/* `tints` may be NULL. */
VH_INLINE void vh_halve_in_place(uint64_t *shapes, uint64_t *tints, size_t at,
                                 vh_grid_state *state) {
  vh_voxel voxel = {shapes[at], tints ? tints[at] : 0};
  voxel = vh_voxel_halve(voxel);
  shapes[at] = voxel.shape;
  if (tints) tints[at] = voxel.tint;
  vh_atomic_add64(&state->halvings, 1);
}

#endif
