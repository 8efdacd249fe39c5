/* From one stage of the field to the next: choosing the tiles that a change can reach along an
 * axis, and computing them.
 *
 * A voxel's nearness is the most, over its line in the earlier stage, of the nearness there less
 * the squared offset. Between two tiles that is 8 x 8 additions and maxima for each of 64 lines. */
#ifndef VH_KERNELS_ESDF_SWEEP_H
#define VH_KERNELS_ESDF_SWEEP_H

#include <voxhash/esdf.h>

#include "tile.h"

/* The corners of a cell can be this many voxels farther from a surface than a point in it. */
#define VH_RANGE_MARGIN 1.75
#define VH_MOST_REACH 31 /* tiles */
#define VH_LINE_TILES (2 * VH_MOST_REACH + 2)

typedef struct vh_sweeping {
  vh_tiles from;
  vh_queue computed; /* of those, in this update */
  vh_agenda to;
  int axis, reach;
  bool thorough; /* a tile that came out as before may still lack tiles that it reaches */
} vh_sweeping;

/* What is left of a nearness at the closest voxel of a tile that is `steps` away. */
VH_INLINE int32_t vh_nearness_across(uint32_t nearness, int steps) {
  const int32_t gap = steps ? 8 * (steps < 0 ? -steps : steps) - 7 : 0;
  return (int32_t)nearness - gap * gap;
}

/* ---- Choosing ---- */

/* A tile is there for as long as one of the earlier stage reaches it. So if the next in line
 * reaches a missing tile too, that one has changed as well, and can do the asking. */
VH_INLINE bool vh_is_last_to_reach(const vh_sweeping *job, const int32_t *key, int steps) {
  if (!steps) return true;
  const int toward = steps < 0 ? -1 : 1;
  const int32_t next = vh_tile_beside(&job->from, key, job->axis, toward);
  return next < 0 || vh_nearness_across(job->from.notes[next].most, steps - toward) <= 0;
}

/* The lanes of a computed tile: queue the tiles in line with it, but for those whose every voxel is
 * nearer to something else than to what changed, and ask for those that are missing. */
VH_INLINE uint64_t vh_pass_esdf_spread(const vh_sweeping *job, size_t thread) {
  if (vh_item_of(thread) >= *job->computed.count) return 0;
  const uint32_t source = job->computed.tiles[vh_item_of(thread)];
  const vh_tile_note note = job->from.notes[source];
  const uint32_t stir = job->thorough ? note.most : note.stir;
  if (!stir) return 0;
  const int32_t *key = vh_tile_key(&job->from, source);
  const vh_agenda *to = &job->to;
  for (int steps = (int)vh_lane_of(thread) - job->reach; steps <= job->reach; steps += VH_LANES) {
    const int32_t felt = vh_nearness_across(stir, steps);
    if (felt <= 0) continue;
    const int32_t tile = vh_tile_beside(&to->tiles, key, job->axis, steps);
    if (tile >= 0) {
      if ((uint32_t)felt >= to->tiles.notes[tile].least)
        vh_queue_offer(&to->queue, to->tiles.notes, (uint32_t)tile);
    } else if (vh_nearness_across(note.most, steps) > 0 && vh_is_last_to_reach(job, key, steps)) {
      vh_wish_for(&to->wishes, key, job->axis, steps);
    }
  }
  return 0;
}

/* ---- Packs: two lines in a GPU's register, or one line in a loop that a CPU vectorises ---- */

#ifdef __CUDA_ARCH__
typedef uint32_t vh_pack;
#else
typedef uint16_t vh_pack;
#endif

#define VH_PACK_LINES ((int)sizeof(vh_pack) / 2)
#define VH_SLAB_PACKS (64 / VH_PACK_LINES)
#define VH_LANE_PACKS (VH_SLAB_PACKS / (int)VH_LANES)

VH_INLINE vh_pack vh_pack_of(uint32_t each) { return (vh_pack)(each * 0x10001u); }

/* max(a + b, c) for each line, where the sum wraps. Recent GPUs do it in one instruction. */
VH_INLINE vh_pack vh_pack_add_max(vh_pack a, vh_pack b, vh_pack c) {
  return VH_EITHER(__viaddmax_u16x2(a, b, c), VH_MAX((vh_pack)(a + b), c));
}

VH_INLINE vh_pack vh_pack_min(vh_pack a, vh_pack b) {
  return VH_EITHER(__vminu2(a, b), VH_MIN(a, b));
}

VH_INLINE uint32_t vh_pack_line(vh_pack pack, int line) {
  return (uint16_t)((uint32_t)pack >> 16 * line);
}

/* ---- Computing ---- */

/* There is no subtraction that stops at zero, so an input is first raised to the largest square
 * that it can lose. What that makes of it is at most the span of one tile's squares, and so stays
 * under this bias, which every true nearness carries. */
#define VH_BIAS (28u * 8 * VH_MOST_REACH)

/* A lane's share of a tile: for each place along the axis, its lines' biased nearness. */
typedef struct vh_slabs {
  vh_pack at[8][VH_LANE_PACKS];
} vh_slabs;

/* Raises `best` by the tile `steps` away, and returns the least biased nearness that is left. */
VH_INLINE uint32_t vh_slabs_raise(vh_slabs *best, const vh_pack *source, int steps) {
  const int32_t offset = 8 * steps, farthest = (offset < 0 ? -offset : offset) + 7;
  const vh_pack bias = vh_pack_of(VH_BIAS + 1),
                lowest = vh_pack_of((uint32_t)(farthest * farthest) + 1);
  vh_pack loss[15], least = vh_pack_of(0xffff); /* each loss is minus a square, less that 1 */
  for (int t = 0; t < 15; t++)
    loss[t] = (vh_pack)~vh_pack_of((uint32_t)((offset + t - 7) * (offset + t - 7)));
  for (int p = 0; p < VH_LANE_PACKS; p++) {
    vh_pack in[8];
    VH_UNROLL
    for (int j = 0; j < 8; j++)
      in[j] = vh_pack_add_max(source[j * VH_SLAB_PACKS + p], bias, lowest);
    VH_UNROLL
    for (int i = 0; i < 8; i++) {
      vh_pack most = best->at[i][p];
      VH_UNROLL
      for (int j = 0; j < 8; j++) most = vh_pack_add_max(in[j], loss[7 + j - i], most);
      best->at[i][p] = most;
      least = vh_pack_min(least, most);
    }
  }
  return VH_MIN(vh_pack_line(least, 0), vh_pack_line(least, VH_PACK_LINES - 1));
}

#define VH_LANE_VOXELS (VH_BLOCK_VOXELS / (int)VH_LANES)

typedef struct vh_lane_voxels {
  VH_ALIGNED(16) uint16_t at[VH_LANE_VOXELS];
} vh_lane_voxels;

/* Stores a tile with its swept axis as the fastest, and notes how it differs from before. */
VH_INLINE void vh_slabs_store(const vh_slabs *best, const vh_tiles *tiles, size_t tile,
                              uint32_t lane, vh_tile_note note) {
  vh_lane_voxels *kept = (vh_lane_voxels *)(tiles->nearness + tile * VH_BLOCK_VOXELS) + lane, fresh;
  for (int p = 0; p < VH_LANE_PACKS; p++) {
    VH_UNROLL
    for (int line = 0; line < VH_PACK_LINES; line++) {
      VH_UNROLL
      for (int i = 0; i < 8; i++)
        fresh.at[8 * (VH_PACK_LINES * p + line) + i] =
            (uint16_t)vh_pack_line((vh_pack)(best->at[i][p] - vh_pack_of(VH_BIAS)), line);
    }
  }
  const vh_lane_voxels old = *kept;
  uint16_t most = 0, stir = 0;
  for (int v = 0; v < VH_LANE_VOXELS; v++) {
    const uint16_t is = fresh.at[v], was = old.at[v], moved = is == was ? 0 : VH_MAX(is, was);
    most = VH_MAX(most, is), stir = VH_MAX(stir, moved);
  }
  if (stir) *kept = fresh;
  note.most = vh_lanes_max(most), note.stir = vh_lanes_max(stir);
  if (!lane) tiles->notes[tile] = note;
}

typedef struct vh_line_up {
  int32_t tiles[VH_LINE_TILES];
} vh_line_up;

/* The lanes of a due tile. The tiles in line bid the most that they could give any voxel, and are
 * taken from the highest bid down, until no voxel could gain. */
VH_INLINE void vh_sweep_tile(const vh_sweeping *job, size_t tile, uint32_t lane) {
  const int32_t *key = vh_tile_key(&job->to.tiles, tile);
  VH_LANES_SHARE(vh_line_up, line);
  uint32_t bids[VH_LINE_TILES / VH_LANES]; /* each with its place in the line below it */
  vh_lanes_join();
  VH_FOR_SHARE(place, lane, VH_LINE_TILES) {
    const int steps = (int)place - job->reach;
    const int32_t source =
        steps <= job->reach ? vh_tile_beside(&job->from, key, job->axis, steps) : -1;
    const int32_t bid = source < 0 ? 0 : vh_nearness_across(job->from.notes[source].most, steps);
    line->tiles[place] = source;
    bids[place_round] = (uint32_t)VH_MAX(bid, 0) * VH_LINE_TILES + place;
  }
  vh_lanes_join();

  vh_slabs best;
  VH_UNROLL
  for (int i = 0; i < 8; i++)
    for (int p = 0; p < VH_LANE_PACKS; p++) best.at[i][p] = vh_pack_of(VH_BIAS);
  vh_tile_note note = {VH_TILE_SPARE, 0, 0, 0};
  for (uint32_t taken = ~0u;;) {
    uint32_t next = 0;
    for (uint32_t b = 0; b < VH_LINE_TILES / VH_LANES; b++) {
      const uint32_t open = bids[b] < taken ? bids[b] : 0;
      next = VH_MAX(next, open);
    }
    taken = vh_lanes_max(next);
    if (taken / VH_LINE_TILES <= note.least) break;
    const uint32_t place = taken % VH_LINE_TILES;
    const uint16_t *source = job->from.nearness + (size_t)line->tiles[place] * VH_BLOCK_VOXELS;
    const uint32_t least =
        vh_slabs_raise(&best, (const vh_pack *)source + lane, (int)place - job->reach);
    note.least = ~vh_lanes_max(~least) - VH_BIAS;
    note.state = 0;
  }
  vh_slabs_store(&best, &job->to.tiles, tile, lane, note);
}

#endif
