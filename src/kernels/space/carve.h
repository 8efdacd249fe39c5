/* The sweep of one block: its bits of free space, and what a frame takes from it. */
#ifndef VH_KERNELS_SPACE_CARVE_H
#define VH_KERNELS_SPACE_CARVE_H

#include "sweep.h"

/* The corners of a surface's cubes are within sqrt(3) of it, so a view of it carves none. */
#define VH_CARVING_ROOM 2.0f
#define VH_WEARING_ROOM 0.5f /* no obstacle has this much */

#define VH_OWN_VOXELS (VH_BLOCK_VOXELS / VH_LANES)

/* What may become of a voxel. These lie above its place in a chore. */
enum {
  VH_MAY_CARVE = VH_BLOCK_VOXELS,    /* it has samples, and is seen through */
  VH_MAY_DOUBT = 2 * VH_BLOCK_VOXELS /* it has a hit, and its centre is seen past */
};

/* What the lanes of a block share. */
typedef struct vh_block_work {
  uint32_t were_free[VH_BLOCK_WORDS]; /* its bits before any face */
  uint16_t chores[VH_BLOCK_VOXELS + 1];
} vh_block_work;

/* A block, as one face sees it. */
typedef struct vh_block_sight {
  uint32_t face, *words, *hits;
  int32_t index; /* as in a vh_chosen */
  vh_block_origin origin;
  bool was_fused; /* a frame has a voxel of it in its band */
} vh_block_sight;

/* From the centre of each of a lane's voxels to its reading, or far below zero without one. A
 * reading out of range only counts where it frees the voxel. */
VH_INLINE void vh_measure_gaps(const vh_outlook *outlook, const vh_block_sight *block,
                               bool distorts, uint32_t lane, float *gaps) {
  const vh_view view = outlook->state->views[block->face];
  const vh_images *images = &outlook->images;
  const float *depths =
      outlook->depths + (size_t)block->face * (size_t)(images->width * images->height);
  const vh_block_origin origin = block->origin;
  const float band = outlook->band, range = outlook->range;
  int32_t pixels[VH_OWN_VOXELS];
  float own[VH_OWN_VOXELS];
  VH_FOR_OWN(k, VH_OWN_VOXELS) {
    const vh_sight sight = vh_project(&view, images, distorts, origin, (int)(k * VH_LANES + lane));
    pixels[k] = sight.pixel, own[k] = sight.depth;
  }
  VH_FOR_OWN(k, VH_OWN_VOXELS) gaps[k] = depths[pixels[k]];
  VH_FOR_OWN(k, VH_OWN_VOXELS) {
    const float gap = gaps[k] - own[k];
    gaps[k] = ((gap > band) | (gaps[k] <= range)) ? gap : VH_NO_READING;
  }
}

/* The lanes of a block: the free voxels are those in front of the band of fusion. */
VH_INLINE void vh_record_free(const vh_surveying *job, vh_block_sight *block, uint32_t lane,
                              const float *gaps) {
  const float band = job->outlook.band;
  uint8_t is_free[VH_OWN_VOXELS];
  uint32_t in_band = 0, seen[VH_DIV_UP(VH_BLOCK_WORDS, VH_LANES)] = {0};
  VH_FOR_OWN(k, VH_OWN_VOXELS) is_free[k] = gaps[k] > band;
  for (uint32_t k = 0; k < VH_OWN_VOXELS; k++) in_band |= vh_in_band(band, gaps[k]);
  block->was_fused = vh_lanes_any(in_band);
  VH_UNROLL
  for (uint32_t w = 0; w < VH_BLOCK_WORDS; w++) {
    const uint32_t word = vh_lanes_pack(is_free + w * (32 / VH_LANES));
    if (w % VH_LANES == lane) seen[w / VH_LANES] = word;
  }
  VH_FOR_SHARE(w, lane, VH_BLOCK_WORDS) {
    const uint32_t was = block->words[w];
    const uint32_t word =
        seen[w_round] & ~(job->forgets ? block->hits[w] : 0); /* see vh_doubt_hit */
    block->words[w] = job->removes ? was & ~word : was | word;
  }
}

/* The lanes of a block: list the voxels that need a closer look, so that all lanes share them. A
 * scan's gaps may end short of a surface, so they spare no voxel. */
VH_INLINE uint32_t vh_list_chores(const vh_surveying *job, const vh_block_sight *block,
                                  uint32_t lane, const float *gaps, uint16_t *chores) {
  const bool is_sparse = vh_is_sparse(&job->outlook);
  const float band = job->outlook.band;
  uint32_t kinds[VH_OWN_VOXELS], count = 0, total = 0;
  VH_FOR_OWN(k, VH_OWN_VOXELS) {
    const uint32_t i = k * VH_LANES + lane;
    kinds[k] = (block->hits[i / 32] >> i % 32 & (gaps[k] > 1)) * VH_MAY_DOUBT;
  }
  if (block->index >= 0) {
    const uint64_t *shapes = job->fading.blocks.shapes + (size_t)block->index * VH_BLOCK_VOXELS;
    VH_FOR_OWN(k, VH_OWN_VOXELS) {
      const bool has_samples = vh_weight(shapes[k * VH_LANES + lane]);
      kinds[k] |= (has_samples & (is_sparse | (gaps[k] > band))) * VH_MAY_CARVE;
    }
  }
  for (uint32_t k = 0; k < VH_OWN_VOXELS; k++) count += kinds[k] != 0;
  uint32_t at = vh_lanes_prefix(count, &total);
  if (!total) return 0;
  VH_UNROLL
  for (uint32_t k = 0; k < VH_OWN_VOXELS; k++) {
    /* A CPU writes regardless, which is faster than guessing. */
    if (VH_LANES == 1 || kinds[k]) chores[at] = (uint16_t)(kinds[k] | (k * VH_LANES + lane));
    at += kinds[k] != 0;
  }
  return total;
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
 * Returns whether the voxel changed. */
VH_INLINE bool vh_carve_voxel(const vh_surveying *job, const vh_block_sight *block,
                              uint32_t place) {
  const vh_outlook *outlook = &job->outlook;
  const size_t index = (size_t)block->index;
  const uint64_t shape = job->fading.blocks.shapes[index * VH_BLOCK_VOXELS + place];
  if (vh_sees_clearly(outlook, block->face, block->origin, place, VH_CARVING_ROOM,
                      VH_MAX(outlook->band, VH_CARVING_ROOM))) {
    vh_scale_in_place(&job->fading.blocks, index, place, vh_weight(shape) / 2);
    return true;
  }
  const bool wears =
      !block->was_fused && !vh_is_sparse(outlook) && vh_is_obstacle(shape, job->levels_per_voxel) &&
      vh_sees_clearly(outlook, block->face, block->origin, place, VH_WEARING_ROOM, VH_WEARING_ROOM);
  if (wears) vh_wear_voxel(job, index, place);
  return wears;
}

/* A hit goes in the second frame that sees past its voxel's centre and has no reading in the voxel;
 * the first sets the other bit. It stays if that reading may just be missing, or hidden. */
VH_INLINE void vh_doubt_hit(const vh_outlook *outlook, const vh_block_sight *block, uint32_t place,
                            const uint32_t *were_free) {
  if (!vh_sees_clearly(outlook, block->face, block->origin, place, VH_WEARING_ROOM, -outlook->band))
    return;
  if (vh_bit_test(were_free, place))
    vh_atomic_and(block->hits + place / 32, ~(1u << place % 32));
  else
    vh_bit_set(block->words, place);
}

VH_INLINE void vh_sweep_block(const vh_surveying *job, vh_chosen chosen, uint32_t lane) {
  VH_LANES_SHARE(vh_block_work, work);
  const vh_outlook *outlook = &job->outlook;
  const size_t first = vh_first_word(chosen.region, chosen.block);
  vh_block_sight block = {
      0, job->regions.bits + first, job->regions.hits + first, chosen.index, {0, 0, 0}, false};
  int32_t key[3];
  vh_block_of_region(vh_region_key(&job->regions, chosen.region), chosen.block, key);
  VH_FOR_SHARE(w, lane, VH_BLOCK_WORDS) work->were_free[w] = block.words[w];
  bool changed = false;
  for (uint32_t faces = chosen.faces; faces; faces &= faces - 1) {
    float gaps[VH_OWN_VOXELS];
    block.face = vh_lowest_bit(faces);
    block.origin = vh_origin_in_view(&outlook->state->views[block.face], key);
    if (outlook->images.lens.distorts)
      vh_measure_gaps(outlook, &block, true, lane, gaps);
    else
      vh_measure_gaps(outlook, &block, false, lane, gaps);
    vh_record_free(job, &block, lane, gaps);
    if (!chosen.may_fade) continue;
    const uint32_t count = vh_list_chores(job, &block, lane, gaps, work->chores);
    vh_lanes_join();
    VH_NO_UNROLL
    for (uint32_t n = lane; n < count; n += VH_LANES) {
      const uint32_t chore = work->chores[n], place = chore % VH_BLOCK_VOXELS;
      if (chore & VH_MAY_DOUBT) vh_doubt_hit(outlook, &block, place, work->were_free);
      if (chore & VH_MAY_CARVE) changed |= vh_carve_voxel(job, &block, place);
    }
    vh_lanes_join();
  }
  if (block.index >= 0) vh_settle_faded(&job->fading, (uint32_t)block.index, lane, changed);
}

/* The lanes of a worker. */
VH_INLINE uint64_t vh_pass_sweep_space(const vh_surveying *job, size_t thread) {
  VH_FOR_WORK(n, thread, job->workers, job->outlook.state->chosen) {
    vh_sweep_block(job, job->regions.chosen[n], vh_lane_of(thread));
  }
  return 0;
}

#endif
