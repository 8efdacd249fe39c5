/* What an outlook does to the space that it sees through, in these steps:
 *
 *   bound   finds the box of regions around the outlook
 *   list    names those that may have a free voxel or a reading, so that they can be allocated
 *   veto    makes the grid refuse the frame if they did not fit
 *   choose  once the frame is in, lists their blocks in which it can change anything
 *   sweep   sets the bits of those, and carves them (carve.h)
 *   note    sets the hits (hits.h) */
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
  bool forgets; /* hits go once they are seen through */
  uint64_t *latch;
} vh_surveying;

/* One element. */
VH_INLINE uint64_t vh_pass_bound_outlook(const vh_surveying *job, size_t only) {
  (void)only;
  const vh_outlook *outlook = &job->outlook;
  const vh_lens *lens = &outlook->images.lens;
  vh_outlook_state *state = outlook->state;
  const float deepest = vh_float_of_bits(~state->deepest);
  state->listed = state->chosen = *job->fading.doomed_count = 0;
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
  uint32_t faces = 0;
  for (uint32_t first = 0, face = lane; first < outlook->faces; first += VH_LANES, face += VH_LANES)
    faces |= vh_lanes_vote(face < outlook->faces &&
                           vh_may_see_cube(outlook, face, key, VH_REGION_SIDE, VH_OR_WITHIN))
             << first;
  for (; faces; faces &= faces - 1) {
    const uint32_t face = vh_lowest_bit(faces);
    for (uint32_t block = lane; block < VH_REGION_BLOCKS; block += VH_LANES) {
      vh_block_of_region(region, block, key);
      if (vh_lanes_any(vh_may_see_cube(outlook, face, key, VH_BLOCK_SIDE, VH_OR_WITHIN)))
        return true;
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
    const bool is_absent = vh_region_index(&job->regions, region) < 0;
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

/* ---- Choose ---- */

VH_INLINE bool vh_was_refused(const vh_surveying *job) {
  return job->fading.blocks.map.state->outcome.refused;
}

/* After a few frames, most blocks have every bit set and hold nothing that could go. */
VH_INLINE void vh_choose_block(const vh_surveying *job, uint32_t region, uint32_t block) {
  const vh_regions *regions = &job->regions;
  const size_t first = vh_first_word(region, block);
  int32_t key[3];
  vh_block_of_region(vh_region_key(regions, region), block, key);
  const int32_t index = job->carves ? vh_block_index(&job->fading.blocks, key) : -1;
  const bool may_fade = index >= 0 || (job->forgets && vh_any_bit_unlike(regions->hits + first, 0));
  if (!may_fade && !vh_any_bit_unlike(regions->bits + first, job->removes ? 0 : ~0u)) return;
  const float behind = may_fade ? VH_OR_WITHIN : job->outlook.band;
  uint32_t faces = 0;
  for (uint32_t face = 0; face < job->outlook.faces; face++)
    faces |= (uint32_t)vh_may_see_cube(&job->outlook, face, key, VH_BLOCK_SIDE, behind) << face;
  const vh_chosen chosen = {region, index, (uint8_t)block, (uint8_t)faces, may_fade};
  if (faces) regions->chosen[vh_atomic_add(&job->outlook.state->chosen, 1)] = chosen;
}

/* The lanes of a worker. The order of the list reaches no result. */
VH_INLINE uint64_t vh_pass_choose_blocks(const vh_surveying *job, size_t thread) {
  if (vh_was_refused(job)) {
    const vh_store *regions = &job->regions.map;
    if (!thread && job->is_fixed && !job->removes && regions->state->outcome.refused)
      vh_atomic_store64(job->latch, (uint64_t)VH_FREE_SPACE_DOES_NOT_FIT << 32 | regions->capacity);
    return 0;
  }
  const size_t listed = job->outlook.state->listed & ~VH_SOME_ABSENT;
  VH_FOR_WORK(half, thread, job->workers, 2 * listed) {
    const uint32_t region = (uint32_t)vh_region_index(&job->regions, job->keys + 3 * (half / 2));
    VH_FOR_SHARE(i, vh_lane_of(thread), VH_REGION_BLOCKS / 2) {
      vh_choose_block(job, region, (uint32_t)(half % 2) * (VH_REGION_BLOCKS / 2) + i);
    }
  }
  return 0;
}

#endif
