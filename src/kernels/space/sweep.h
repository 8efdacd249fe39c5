/* What an outlook does to the space that it sees through, in these steps:
 *
 *   bound  finds the box of regions around the outlook
 *   list   names those of them that may have a free voxel, so that they can be allocated
 *   veto   makes the grid refuse the frame if they did not fit
 *   sweep  once the frame is in, sets their bits and carves their blocks */
#ifndef VH_KERNELS_SPACE_SWEEP_H
#define VH_KERNELS_SPACE_SWEEP_H

#include "fade.h"
#include "kernels/raycast/ray.h"
#include "outlook.h"

#define VH_SOME_ABSENT 0x80000000u

typedef struct vh_surveying {
  vh_outlook outlook;
  vh_regions regions;
  vh_fading fading;
  int32_t *keys; /* of the listed regions */
  uint32_t room, workers, max_weight;
  float levels_per_voxel;
  bool removes, carves, is_fixed;
  uint64_t *latch;
} vh_surveying;

/* One element. */
VH_INLINE uint64_t vh_pass_bound_outlook(const vh_surveying *job, size_t only) {
  (void)only;
  const vh_outlook *outlook = &job->outlook;
  const vh_lens *lens = &outlook->images.lens;
  vh_outlook_state *state = outlook->state;
  const float deepest = vh_float_of_bits(~state->deepest);
  state->listed = *job->fading.doomed_count = 0;
  VH_EACH_AXIS(a) state->sides[a] = 0;
  if (!state->is_open || deepest <= 0) return 0;
  VH_EACH_AXIS(a) {
    float low = 0, high = 0;
    for (uint32_t k = 0; k < 4; k++) {
      const float *by = state->views->rays[a];
      const float u = fmaf(outlook->edges[0][k % 2], lens->fx, lens->cx);
      const float v = fmaf(outlook->edges[1][k / 2], lens->fy, lens->cy);
      const float end = deepest * fmaf(by[0], u, fmaf(by[1], v, by[2]));
      low = VH_MIN(low, end), high = VH_MAX(high, end);
    }
    if (vh_is_sparse(outlook))
      low = -vh_float_of_bits(~state->extents[a][0]),
      high = vh_float_of_bits(~state->extents[a][1]);
    /* The square around a lens's disc may reach farther than any voxel that it sees. */
    const float most = 2 * VH_MAX_VIEW_RADIUS, eye = state->views->eye[a];
    const int32_t first = vh_voxel_at(state->views, a, eye + VH_MAX(low, -most) - 1);
    const int32_t last = vh_voxel_at(state->views, a, eye + VH_MIN(high, most) + 1);
    state->first[a] = first >> (3 + VH_REGION_BITS);
    state->sides[a] = (uint32_t)((last >> (3 + VH_REGION_BITS)) - state->first[a] + 1);
  }
  return 0;
}

/* The lanes of a region. */
VH_INLINE bool vh_may_see_region(const vh_outlook *outlook, const int32_t *region, uint32_t lane) {
  int32_t key[3];
  vh_block_of_region(region, 0, key);
  for (uint32_t faces = vh_faces_seeing(outlook, key, VH_REGION_SIDE, lane); faces;
       faces &= faces - 1) {
    const uint32_t face = vh_lowest_bit(faces);
    for (uint32_t block = lane; block < VH_REGION_BLOCKS; block += VH_LANES) {
      vh_block_of_region(region, block, key);
      if (vh_lanes_any(vh_may_see_cube(outlook, face, key, VH_BLOCK_SIDE))) return true;
    }
  }
  return false;
}

/* The lanes of a worker. The order of the list reaches no result. */
VH_INLINE uint64_t vh_pass_list_regions(const vh_surveying *job, size_t thread) {
  vh_outlook_state *state = job->outlook.state;
  const uint32_t row = state->sides[0], layer = row * state->sides[1];
  VH_FOR_WORK(n, thread, job->workers, (size_t)layer * state->sides[2]) {
    const int32_t region[3] = {state->first[0] + (int32_t)((uint32_t)n % row),
                               state->first[1] + (int32_t)((uint32_t)n % layer / row),
                               state->first[2] + (int32_t)((uint32_t)n / layer)};
    if (!vh_may_see_region(&job->outlook, region, vh_lane_of(thread)) || vh_lane_of(thread))
      continue;
    int32_t key[3];
    vh_block_of_region(region, 0, key);
    const bool is_absent = !vh_free_words(&job->regions, key);
    if (is_absent && job->removes) continue;
    if (is_absent && !job->is_fixed) vh_atomic_or(&state->listed, VH_SOME_ABSENT);
    const uint32_t at = vh_atomic_add(&state->listed, 1) & ~VH_SOME_ABSENT;
    if (at < job->room) {
      VH_EACH_AXIS(a)(job->keys + 3 * (size_t)at)[a] = region[a];
    }
  }
  return 0;
}

/* One element. Fusion takes this for a probe that found no room. */
VH_INLINE uint64_t vh_pass_veto_frame(const vh_surveying *job, size_t only) {
  (void)only;
  if (job->regions.map.state->outcome.refused) job->fading.blocks.map.state->gave_up = 1;
  return 0;
}

/* ---- Sweep ---- */

/* The corners of a surface's cubes are within sqrt(3) of it, so a view of it carves none. */
#define VH_CARVING_ROOM 2.0f
#define VH_WEARING_ROOM 0.5f /* no obstacle has this much */

#define VH_OWN_VOXELS (VH_BLOCK_VOXELS / VH_LANES)

typedef struct vh_block_bits {
  uint32_t words[VH_BLOCK_WORDS];
  bool was_fused; /* a frame has a voxel of the block in its band */
} vh_block_bits;

/* The lanes of a block: find the voxels that a face sees as free, which are those in front of the
 * band of fusion. Returns whether there is any. */
VH_INLINE bool vh_see_block(const vh_outlook *outlook, uint32_t face, bool distorts,
                            vh_block_origin origin, uint32_t lane, vh_block_bits *seen) {
  const vh_view view = outlook->state->views[face];
  const vh_images *images = &outlook->images;
  const float *depths = outlook->depths + (size_t)face * (size_t)(images->width * images->height);
  int32_t pixels[VH_OWN_VOXELS];
  float own[VH_OWN_VOXELS], readings[VH_OWN_VOXELS];
  uint8_t is_free[VH_OWN_VOXELS];
  VH_FOR_OWN(k, VH_OWN_VOXELS) {
    const vh_sight sight = vh_project(&view, images, distorts, origin, (int)(k * VH_LANES + lane));
    pixels[k] = sight.pixel, own[k] = sight.depth;
  }
  VH_FOR_OWN(k, VH_OWN_VOXELS) readings[k] = depths[pixels[k]];
  VH_FOR_OWN(k, VH_OWN_VOXELS) is_free[k] = readings[k] - own[k] > outlook->band;
  const float band = outlook->band, farthest = outlook->limit - band;
  uint32_t any = 0, in_band = 0;
  for (uint32_t k = 0; k < VH_OWN_VOXELS; k++)
    in_band |= vh_in_band(band, readings[k] - own[k]) & (readings[k] <= farthest);
  const bool was_fused = vh_lanes_any(in_band);
  vh_lanes_join();
  if (!lane) seen->was_fused = was_fused;
  VH_UNROLL
  for (uint32_t w = 0; w < VH_BLOCK_WORDS; w++) {
    const uint32_t word = vh_lanes_pack(is_free + w * (32 / VH_LANES));
    if (!lane) seen->words[w] = word;
    any |= word;
  }
  vh_lanes_join();
  return any != 0;
}

/* Adds a distance of one voxel. The truncation would dent a surface that is really that near. */
VH_INLINE void vh_wear_voxel(const vh_surveying *job, size_t index, uint32_t place) {
  const vh_blocks *blocks = &job->fading.blocks;
  uint64_t *shape = &blocks->shapes[index * VH_BLOCK_VOXELS + place];
  if (vh_weight(*shape) >= job->max_weight)
    vh_scale_in_place(blocks, index, place, job->max_weight - 1);
  *shape +=
      vh_voxel_pack(vh_level_of(job->outlook.band, job->levels_per_voxel, 1), 1, 0, 0, 0, 0).shape;
}

/* An obstacle that is seen through with less room, such as the foot of something that stood
 * on a floor, wears away by samples of free space. Fusion gives those only in blocks of the band.
 * Returns whether the lane's share of the block changed. */
VH_INLINE bool vh_carve_block(const vh_surveying *job, uint32_t face, vh_block_origin origin,
                              uint32_t index, uint32_t lane, const vh_block_bits *seen) {
  const vh_blocks *blocks = &job->fading.blocks;
  const bool wears = !seen->was_fused && !vh_is_sparse(&job->outlook);
  bool changed = false;
  VH_NO_UNROLL
  for (uint32_t i = lane; i < VH_BLOCK_VOXELS; i += VH_LANES) {
    if (!vh_bit_test(seen->words, i) && !vh_is_sparse(&job->outlook)) continue;
    const uint64_t shape = blocks->shapes[(size_t)index * VH_BLOCK_VOXELS + i];
    if (!vh_weight(shape)) continue;
    if (vh_sees_clearly(&job->outlook, face, origin, i, VH_CARVING_ROOM,
                        VH_MAX(job->outlook.band, VH_CARVING_ROOM)))
      vh_scale_in_place(blocks, index, i, vh_weight(shape) / 2);
    else if (wears && vh_is_obstacle(shape, job->levels_per_voxel) &&
             vh_sees_clearly(&job->outlook, face, origin, i, VH_WEARING_ROOM, VH_WEARING_ROOM))
      vh_wear_voxel(job, index, i);
    else
      continue;
    changed = true;
  }
  return changed;
}

VH_INLINE void vh_sweep_block(const vh_surveying *job, const int32_t *key, uint32_t lane) {
  VH_LANES_SHARE(vh_block_bits, seen);
  const vh_outlook *outlook = &job->outlook;
  uint32_t *words = vh_free_words(&job->regions, key), open = 0;
  const int32_t index = job->carves ? vh_block_index(&job->fading.blocks, key) : -1;
  VH_FOR_SHARE(w, lane, VH_BLOCK_WORDS) open |= job->removes ? words[w] : ~words[w];
  if (!vh_lanes_any(open != 0) && index < 0) return; /* most of the space, after a few frames */
  bool is_seen = false, changed = false;
  for (uint32_t faces = vh_faces_seeing(outlook, key, VH_BLOCK_SIDE, lane); faces;
       faces &= faces - 1) {
    const uint32_t face = vh_lowest_bit(faces);
    const vh_block_origin origin = vh_origin_in_view(&outlook->state->views[face], key);
    const bool any = outlook->images.lens.distorts
                         ? vh_see_block(outlook, face, true, origin, lane, seen)
                         : vh_see_block(outlook, face, false, origin, lane, seen);
    if (!any && !vh_is_sparse(outlook)) continue;
    is_seen = true;
    VH_FOR_SHARE(w, lane, VH_BLOCK_WORDS)
    words[w] = job->removes ? words[w] & ~seen->words[w] : words[w] | seen->words[w];
    if (index >= 0) changed |= vh_carve_block(job, face, origin, (uint32_t)index, lane, seen);
  }
  if (is_seen && index >= 0) vh_settle_faded(&job->fading, (uint32_t)index, lane, changed);
}

/* The lanes of a worker. */
VH_INLINE uint64_t vh_pass_sweep_space(const vh_surveying *job, size_t thread) {
  if (job->fading.blocks.map.state->outcome.refused) {
    const vh_store *regions = &job->regions.map;
    if (!thread && job->is_fixed && !job->removes && regions->state->outcome.refused)
      vh_atomic_store64(job->latch, (uint64_t)VH_FREE_SPACE_DOES_NOT_FIT << 32 | regions->capacity);
    return 0;
  }
  const size_t listed = job->outlook.state->listed & ~VH_SOME_ABSENT;
  VH_FOR_WORK(n, thread, job->workers, listed * VH_REGION_BLOCKS) {
    int32_t key[3];
    vh_block_of_region(job->keys + 3 * (n / VH_REGION_BLOCKS), (uint32_t)(n % VH_REGION_BLOCKS),
                       key);
    vh_sweep_block(job, key, vh_lane_of(thread));
  }
  return 0;
}

#endif
