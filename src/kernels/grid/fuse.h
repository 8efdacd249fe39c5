/* Fusing a frame, in two steps:
 *
 *   mark       each pixel is converted to one common form, and claims the blocks that its band can
 *              reach. A block's position in the view's lattice serves as its position in a batch.
 *   integrate  each listed block projects its voxels into the image and adds their samples. A new
 *              block first takes its index: its rank among the new blocks' scrambled positions.
 *
 * One plain frame takes just these steps. All else goes through them in groups: see group.h. */
#ifndef VH_KERNELS_GRID_FUSE_H
#define VH_KERNELS_GRID_FUSE_H

#include "image.h"
#include "kernels/map/claim.h"
#include "voxel.h"

#define VH_NEW_BLOCK 0x80000000u
#define VH_FRESH_BINS 512
#define VH_ARRIVAL_SHARDS 16
#define VH_GROUP_SHOTS 8 /* as many as a kernel's arguments can carry */

typedef struct vh_visit {
  VH_ALIGNED(8) uint32_t position; /* later its index; in a group only that, once it has one */
  uint32_t block;                  /* its index, or VH_NEW_BLOCK | its slot */
} vh_visit;

typedef enum vh_action {
  VH_ACTION_FUSE,
  VH_ACTION_REMOVE,
  VH_ACTION_TOUCH, /* allocates, and notes the blocks that fusing would update */
  VH_ACTION_NONE
} vh_action;

/* A frame at a pose, and what to do with it. */
typedef struct vh_shot {
  vh_images images;
  union {
    vh_optics optics; /* until the pose is read */
    vh_view view;
  };
  vh_action action;
  uint32_t first_pixel;
  bool shares_pixels; /* with the shot before it, which has the same images */
} vh_shot;

/* On the device. Zero is an empty grid. */
typedef struct vh_grid_state {
  uint32_t visits, fresh; /* counted while marking, as one 64-bit word; zero between frames */
  uint32_t is_backward;   /* the way that a GPU takes the next frame's blocks */
  uint64_t halvings;
  uint32_t free_listed; /* the length of `free_indices` */
  uint32_t doomed;      /* blocks that carving or decay has emptied */
  vh_view view;         /* for a pose in device memory, with its fault */
  uint32_t pose_fault;
  uint32_t batch_visits; /* for later groups and passes; 0 if the batch was refused */
  uint32_t group_fault;  /* of any shot so far; zero between calls */
  VH_ALIGNED(16) uint32_t bins[VH_FRESH_BINS]; /* the codes in each; zero between frames */
  vh_shot shots[VH_GROUP_SHOTS];
  /* [i][0] counts CUDA blocks that have read marking's counts; a line each, against contention. */
  uint32_t arrived[VH_ARRIVAL_SHARDS][32];
} vh_grid_state;

typedef enum vh_round {
  VH_ROUND_ALONE, /* one plain frame */
  VH_ROUND_AHEAD, /* a later group lists its blocks, and is not integrated yet */
  VH_ROUND_FIRST,
  VH_ROUND_LATER /* that group converts its pixels, and is integrated */
} vh_round;

typedef struct vh_fusion {
  vh_store map;
  uint64_t *shapes, *tints; /* the map's value buffers; `tints` is NULL without colour */
  uint32_t *changed;        /* see vh_blocks */
  vh_grid_state *state;
  vh_report report;
  vh_view view;
  bool view_on_device; /* then state->view holds instead */
  float band;          /* the truncation, in voxels */
  float levels_per_voxel;
  vh_pixel *pixels;
  uint32_t *is_listed; /* for each index; zero between frames */
  vh_visit *visits;    /* vh_visit_room of them */
  uint64_t *fresh;     /* new blocks' codes, as many as the map's capacity */
  uint64_t *binned;    /* on a GPU, the same by their top bits, while their bin has room */
  /* Ascending, as of the last erasure. Blocks take the lowest, so those still free end the list. */
  uint32_t *free_indices;
  vh_round round;
  uint32_t first_shot, shot_count; /* the group's place in its batch */
  uint64_t *waiting;               /* a batch's new blocks; zero between calls */
  uint32_t *reaching; /* a bitset of shots for each index, then each slot of `waiting`; likewise */
  uint32_t *touched;  /* a bitset, for VH_ACTION_TOUCH; zero between calls */
  vh_images images;   /* of a group, only the greatest width and height */
  bool lists_absent;  /* also for a removal: a grid with a budget may have them elsewhere */
  bool is_streamed;   /* calls do not wait, so the last frame is likely to be still running */
} vh_fusion;

typedef struct vh_posing {
  vh_optics optics;
  const double *pose;
  const uint32_t *gate;
  vh_grid_state *state;
} vh_posing;

/* Makes the view of a pose in device memory. If there is a `gate` and it is zero, or if the pose is
 * bad, it says so instead. */
VH_INLINE vh_pose_fault vh_read_pose(const vh_optics *optics, const double *on_device,
                                     const uint32_t *gate, vh_view *view) {
  double pose[16];
  for (int i = 0; i < 16; i++) pose[i] = on_device[i];
  if (gate && !*gate) return VH_POSE_WITHHELD;
  const vh_pose_fault fault = vh_pose_check(pose, optics->voxel_size_m);
  if (!fault) *view = vh_view_of(optics, pose);
  return fault;
}

/* One element: reads the pose of a frame that is alone. */
VH_INLINE uint64_t vh_pass_pose(const vh_posing *job, size_t only) {
  (void)only;
  job->state->pose_fault = vh_read_pose(&job->optics, job->pose, job->gate, &job->state->view);
  return 0;
}

/* ---- Mark ---- */

/* Lattice positions of a box's first and last block. A pixel with no reading has first > last. */
typedef struct vh_box {
  uint32_t first, last;
} vh_box;

/* The blocks around every voxel centre that can round to this pixel within its band. */
VH_INLINE vh_box vh_pixel_box(const vh_view *view, float band, vh_aim aim, float depth) {
  const float slack = 1.0f / 64; /* covers the rounding here and in vh_project */
  const bool valid = depth > 0;
  vh_box box = {0, 0};
  depth = valid ? depth : 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const float *by = view->rays[a];
    float ray = fmaf(by[0], aim.u, fmaf(by[1], aim.v, by[2]));
    float centre = fmaf(ray, depth, view->eye[a]);
    float footprint = (fabsf(by[0]) + fabsf(by[1])) * aim.half_width * (depth + band);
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

VH_INLINE vh_shape vh_block_shape(void) { return vh_form_of(3, VH_FROM_LATTICE).shape; }

VH_INLINE vh_key vh_lattice_key(const vh_view *view, uint32_t position) {
  const vh_source source = vh_lattice_source(view);
  return vh_source_key(&source, source.form, position);
}

/* Orders new blocks the same way on every run, and spreads them evenly over the bins. */
VH_INLINE uint64_t vh_code_of_position(uint32_t position) {
  return (uint64_t)vh_mix(position) << 32;
}

/* Counts a visit, and a new block, and returns both counts as they were. On a GPU the threads that
 * are here together make one addition. */
VH_INLINE uint64_t vh_count_visit(vh_grid_state *state, bool is_new) {
  uint64_t *counts = (uint64_t *)&state->visits;
#ifdef __CUDA_ARCH__
  const uint32_t here = __activemask(), fresh = __ballot_sync(here, is_new);
  const uint32_t earlier = vh_below(threadIdx.x % 32);
  uint64_t before = 0;
  if (!(here & earlier))
    before = vh_atomic_add64(counts, __popc(here) | (uint64_t)__popc(fresh) << 32);
  return __shfl_sync(here, before, (int)vh_lowest_bit(here)) +
         (__popc(here & earlier) | (uint64_t)__popc(fresh & earlier) << 32);
#else
  return vh_atomic_add64(counts, 1 | (uint64_t)is_new << 32);
#endif
}

/* Twice the mean, were all blocks new. */
VH_INLINE uint32_t vh_bin_room(uint32_t capacity) { return capacity / (VH_FRESH_BINS / 2); }
VH_INLINE uint32_t vh_bin_of(uint64_t code) {
  return vh_scale((uint32_t)(code >> 32), VH_FRESH_BINS);
}

/* `code` is for a new block. */
VH_INLINE void vh_list_block(const vh_fusion *job, uint32_t position, uint32_t block,
                             uint64_t code) {
  const vh_visit visit = {position, block};
  const bool is_new = block & VH_NEW_BLOCK;
  const uint32_t bin = vh_bin_of(code), room = vh_bin_room(job->map.capacity);
  const uint32_t in_bin =
      VH_EITHER(is_new, false) ? vh_atomic_add(&job->state->bins[bin], 1) : room;
  const uint64_t places = vh_count_visit(job->state, is_new);
  job->visits[(uint32_t)places] = visit;
  if (is_new && places >> 32 < job->map.capacity) job->fresh[places >> 32] = code;
  if (in_bin < room) job->binned[(size_t)bin * room + in_bin] = code;
}

/* Finds or claims a block, and lists it once for this frame. Returns false if the frame is lost. */
VH_INLINE bool vh_touch_block(const vh_fusion *job, const vh_view *view, vh_site site,
                              uint32_t position) {
  const vh_source source = vh_lattice_source(view);
  const vh_form form = source.form;
  uint32_t mine = site.base + position;
  vh_probe probe = vh_probe_start(&job->map.table, form.shape, vh_lattice_key(view, position));
  vh_claim claim = vh_claim_slot(&job->map, &source, form, site, probe, position, mine);
  if (claim.value == VH_NO_ROOM) return false;
  const bool is_new = claim.value == mine;
  if (is_new ? claim.slot != VH_NONE : !vh_atomic_exchange(&job->is_listed[claim.value], 1))
    vh_list_block(job, position, is_new ? VH_NEW_BLOCK | claim.slot : claim.value,
                  vh_code_of_position(position));
  return true;
}

/* ---- Integrate ---- */

typedef struct vh_plan {
  uint32_t visits, fresh, size_before;
  uint32_t holes, first_hole; /* free indices below the highest in use; their place in the list */
  vh_verdict verdict;
} vh_plan;

VH_INLINE vh_plan vh_plan_of(const vh_fusion *job, uint32_t fault) {
  const uint32_t size = job->map.state->size;
  vh_plan plan = {job->state->visits,
                  job->state->fresh,
                  size,
                  vh_provisional_base(job->map.state) - size,
                  job->state->free_listed - (job->map.capacity - size),
                  VH_BAD_POSE};
  if (!vh_pose_is_bad(fault))
    plan.verdict = vh_judge_batch(&job->map, job->map.state->gave_up, size + plan.fresh);
  return plan;
}

VH_INLINE vh_plan vh_plan_frame(const vh_fusion *job) {
  return vh_plan_of(job, job->view_on_device ? job->state->pose_fault : (uint32_t)VH_POSE_GOOD);
}

/* The new block that has `rank` lower codes beside it takes the lowest free index but `rank`. */
VH_INLINE uint32_t vh_free_index(const vh_fusion *job, const vh_plan *plan, uint32_t rank) {
  return rank < plan->holes ? job->free_indices[plan->first_hole + rank] : plan->size_before + rank;
}

VH_INLINE void vh_reset_counts(vh_grid_state *state) { state->visits = state->fresh = 0; }

/* Run by one thread, once all have their plan. */
VH_INLINE void vh_close_frame(const vh_fusion *job, vh_plan plan) {
  vh_close_batch(&job->map, job->report, vh_open_batch(job->map.state), plan.fresh, plan.verdict);
  job->state->batch_visits = plan.verdict == VH_FITS ? plan.visits : 0;
  vh_reset_counts(job->state);
}

VH_INLINE void vh_adopt_block(const vh_fusion *job, vh_key key, uint32_t index) {
  vh_key_store(vh_block_shape(), job->map.table.keys, index, key);
  vh_bit_set(job->map.occupied, index);
}

/* Ends a visit: unlists an old block, and gives a new one its index or takes its claim back. */
VH_INLINE void vh_settle_visit(const vh_fusion *job, const vh_view *view, uint32_t number,
                               vh_visit visit, bool refused, uint32_t index) {
  uint64_t *slots = job->map.table.slots;
  job->visits[number].position = index;
  if (!refused) vh_bit_set(job->changed, index);
  if (!(visit.block & VH_NEW_BLOCK)) {
    job->is_listed[visit.block] = 0;
  } else if (refused) {
    slots[visit.block & ~VH_NEW_BLOCK] = VH_EMPTY_SLOT;
  } else {
    vh_adopt_block(job, vh_lattice_key(view, visit.position), index);
    vh_store_low(&slots[visit.block & ~VH_NEW_BLOCK], index);
  }
}

/* The centre of a block's first voxel. */
typedef struct vh_block_origin {
  float x, y, z;
} vh_block_origin;

/* Of the block at (x, y, z) in the lattice. */
VH_INLINE vh_block_origin vh_origin_at(const vh_view *view, int32_t x, int32_t y, int32_t z) {
  vh_block_origin origin = {(float)((x - view->camera_block[0]) * VH_BLOCK_SIDE) + 0.5f,
                            (float)((y - view->camera_block[1]) * VH_BLOCK_SIDE) + 0.5f,
                            (float)((z - view->camera_block[2]) * VH_BLOCK_SIDE) + 0.5f};
  return origin;
}

VH_INLINE vh_block_origin vh_origin_of(const vh_view *view, uint32_t position) {
  return vh_origin_at(view, (int32_t)(position & 1023), (int32_t)(position >> 10 & 1023),
                      (int32_t)(position >> 20));
}

typedef struct vh_sight {
  int32_t pixel;
  float depth; /* of the voxel. Out of view it is so far that no reading is in front of it */
} vh_sight;

VH_INLINE vh_sight vh_project(const vh_view *view, const vh_images *images, bool distorts,
                              vh_block_origin origin, int voxel) {
  float x = origin.x + (float)(voxel & 7), y = origin.y + (float)(voxel >> 3 & 7);
  float z = origin.z + (float)(voxel >> 6);
  float depth = vh_affine(view->projection[2], x, y, z), inverse = vh_reciprocal(depth);
  vh_point2 at = {vh_affine(view->projection[0], x, y, z) * inverse,
                  vh_affine(view->projection[1], x, y, z) * inverse, true};
  if (distorts) {
    at = vh_real_pixel(&images->lens, at.x - 0.5f, at.y - 0.5f);
    at.x += 0.5f, at.y += 0.5f;
  }
  const bool seen = vh_lands(images->width, images->height, at.x, at.y, at.valid & (depth > 0));
  const int32_t pixel = seen ? (int32_t)at.y * images->width + (int32_t)at.x : 0;
  vh_sight sight = {pixel, seen ? depth : -VH_NO_READING};
  return sight;
}

VH_INLINE bool vh_in_band(float band, float distance) { return fabsf(distance) <= band; }
VH_INLINE bool vh_is_sampled(float band, float distance) { return distance >= -band; }

/* What a voxel gains; zero if it is hidden or has no reading. Free space has no colour. */
VH_INLINE vh_voxel vh_sample(float band, float levels_per_voxel, float distance, uint32_t color) {
  const uint32_t one = (uint32_t)vh_voxel_pack(0, 1, 0, 0, 0, 0).shape;
  const uint32_t sighting = vh_level_of(band, levels_per_voxel, distance) + one;
  color = vh_in_band(band, distance) ? color : 0;
  vh_voxel sample =
      vh_voxel_pack(0, 0, vh_byte_of(color, VH_RED_BYTE), vh_byte_of(color, VH_GREEN_BYTE),
                    vh_byte_of(color, VH_BLUE_BYTE), vh_byte_of(color, VH_COUNT_BYTE));
  sample.shape |= vh_is_sampled(band, distance) ? sighting : 0;
  return sample;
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
