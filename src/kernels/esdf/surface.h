/* The field's first stage: reading the blocks that changed, and finding their surface voxels. */
#ifndef VH_KERNELS_ESDF_SURFACE_H
#define VH_KERNELS_ESDF_SURFACE_H

#include "kernels/space/record.h"
#include "tile.h"

typedef struct vh_surfacing {
  vh_agenda agenda; /* its queue is of the tiles to read */
  vh_queue due;
  vh_likeness *likenesses;
  vh_blocks blocks;
  vh_regions regions;
  const uint64_t *stamps;
  uint64_t fresh_from; /* the earliest stamp that is news to the field */
  uint32_t min_views, full_nearness;
  uint32_t half_voxel; /* in whole levels */
} vh_surfacing;

/* ---- Reading blocks ---- */

/* Those of a tile's voxels, or NULL. */
VH_INLINE const uint32_t *vh_hits_of_tile(const vh_surfacing *job, size_t tile) {
  return vh_hits_beside(&job->regions,
                        vh_free_words(&job->regions, vh_tile_key(&job->agenda.tiles, tile)));
}

/* One block of the regions, and the same index of the tiles. Hits need no block and have no stamps,
 * so they are compared. */
VH_INLINE void vh_notice_hits(const vh_surfacing *job, size_t index) {
  const vh_agenda *agenda = &job->agenda;
  const vh_regions *regions = &job->regions;
  const size_t region = index / VH_REGION_BLOCKS;
  if (region < regions->map.capacity && vh_bit_test(regions->map.occupied, (uint32_t)region) &&
      vh_any_bit_unlike(regions->hits + index * VH_BLOCK_WORDS, 0)) {
    int32_t key[3];
    vh_block_of_region(vh_region_key(regions, region), index % VH_REGION_BLOCKS, key);
    if (vh_tile_beside(&agenda->tiles, key, 0, 0) < 0) vh_wish_for(&agenda->wishes, key, 0, 0);
  }
  const vh_store *own = &agenda->tiles.map;
  if (index >= own->capacity || !vh_bit_test(own->occupied, (uint32_t)index)) return;
  const uint32_t *hits = vh_hits_of_tile(job, index), *kept = job->likenesses[index].hits;
  uint32_t differ = 0;
  VH_UNROLL
  for (int w = 0; w < VH_BLOCK_WORDS; w++) differ |= kept[w] ^ (hits ? hits[w] : 0);
  if (differ) vh_queue_offer(&agenda->queue, agenda->tiles.notes, (uint32_t)index);
}

/* One index of the grid, and the same of the tiles. A tile whose index changed may have lost its
 * block, which nothing in the grid would lead to. */
VH_INLINE uint64_t vh_pass_esdf_notice(const vh_surfacing *job, size_t index) {
  const vh_agenda *agenda = &job->agenda;
  const vh_store *grid = &job->blocks.map, *own = &agenda->tiles.map;
  if (index < grid->capacity && job->stamps[index] >= job->fresh_from &&
      vh_bit_test(grid->occupied, (uint32_t)index)) {
    const int32_t *key = vh_key_at(&job->blocks, index);
    const int32_t tile = vh_tile_beside(&agenda->tiles, key, 0, 0);
    if (tile >= 0)
      vh_queue_offer(&agenda->queue, agenda->tiles.notes, (uint32_t)tile);
    else
      vh_wish_for(&agenda->wishes, key, 0, 0);
  }
  if (index < own->capacity && vh_bit_test(own->occupied, (uint32_t)index)) {
    const uint32_t block = job->likenesses[index].block;
    if (block != VH_NONE && (block >= grid->capacity || job->stamps[block] >= job->fresh_from))
      vh_queue_offer(&agenda->queue, agenda->tiles.notes, (uint32_t)index);
  }
  if (job->regions.hits) vh_notice_hits(job, index);
  return 0;
}

VH_INLINE uint32_t vh_level_code(uint64_t shape, uint32_t min_views) {
  const uint32_t weight = vh_weight(shape);
  if (weight < min_views) return 0;
  const uint32_t mean = vh_distance_sum(shape) / weight;
  return 1 + VH_MIN(mean, 2u * VH_DISTANCE_LEVELS);
}

/* Face 2 * axis is toward the lower coordinate. */
VH_INLINE int32_t vh_tile_at_face(const vh_tiles *tiles, uint32_t tile, uint32_t face) {
  return vh_tile_beside(tiles, vh_tile_key(tiles, tile), (int)face / 2, face % 2 ? 1 : -1);
}

/* The lanes of a tile to read: copy its block, and queue the tiles whose surface that can move. */
VH_INLINE uint64_t vh_pass_esdf_read(const vh_surfacing *job, size_t thread) {
  const vh_tiles *tiles = &job->agenda.tiles;
  if (vh_item_of(thread) >= *job->agenda.queue.count) return 0;
  const uint32_t tile = job->agenda.queue.tiles[vh_item_of(thread)], lane = vh_lane_of(thread);
  const int32_t block = vh_block_index(&job->blocks, vh_tile_key(tiles, tile));
  vh_likeness *likeness = &job->likenesses[tile];
  uint32_t differ = 0;
  VH_FOR_SHARE(row, lane, VH_TILE_ROWS) {
    uint64_t shapes[8] = {0}, *kept = likeness->levels + row, levels = 0;
    if (block >= 0) {
      const uint64_t *from = job->blocks.shapes + (size_t)block * VH_BLOCK_VOXELS + 8 * (size_t)row;
      VH_UNROLL
      for (int x = 0; x < 8; x += 2) vh_load_pair(from + x, shapes + x);
    }
    VH_UNROLL
    for (int x = 0; x < 8; x++)
      levels |= (uint64_t)vh_level_code(shapes[x], job->min_views) << 8 * x;
    differ |= levels != *kept;
    *kept = levels;
  }
  const uint32_t *hits = vh_hits_of_tile(job, tile);
  uint32_t any = 0;
  VH_FOR_SHARE(w, lane, job->regions.hits ? VH_BLOCK_WORDS : 0u) {
    any |= likeness->hits[w] = hits ? hits[w] : 0;
  }
  const bool changed = vh_lanes_any(differ), has_hits = vh_lanes_any(any);
  VH_FOR_SHARE(face, lane, 7) {
    const int32_t near = face == 6 ? (int32_t)tile
                         : changed ? vh_tile_at_face(tiles, tile, face)
                                   : -1;
    if (near >= 0) vh_queue_offer(&job->due, tiles->notes, (uint32_t)near);
  }
  if (!lane) likeness->block = (uint32_t)block, likeness->has_hits = has_hits;
  return 0;
}

/* ---- Surface voxels ---- */

VH_INLINE uint64_t vh_levels_row(const vh_surfacing *job, int32_t tile, uint32_t row) {
  return tile < 0 ? 0 : job->likenesses[tile].levels[row];
}

/* The top bit of each byte tells whether it is not zero. */
VH_INLINE uint64_t vh_observed_bytes(uint64_t codes) {
  const uint64_t low = 0x7f7f7f7f7f7f7f7full;
  return ((codes & low) + low) | codes;
}

/* Takes a row's codes and those of its six neighbours, and returns a bit for each surface voxel.
 * Two codes on either side of a surface sum to 255 if they are equally near it, and then the one
 * behind is chosen.
 *
 * At a grazing angle the band is thinner than a voxel, and only one side of a surface may have
 * samples. So a voxel also counts if it is near by itself, or in a lone sheet behind. */
VH_INLINE uint32_t vh_surface_bits(uint64_t own, const uint64_t *around, uint32_t half_voxel) {
  const uint64_t flanked = vh_observed_bytes(around[0] | around[1]) &
                           vh_observed_bytes(around[2] | around[3]) &
                           vh_observed_bytes(around[4] | around[5]);
  uint32_t bits = 0;
  VH_UNROLL
  for (int x = 0; x < 8; x++) {
    const int32_t code = (uint8_t)(own >> 8 * x);
    int32_t highest = 0, lowest = 255; /* `lowest` is one less, which puts unobserved last */
    VH_UNROLL
    for (int face = 0; face < 6; face++) {
      const int32_t other = (uint8_t)(around[face] >> 8 * x), less = (other - 1) & 255;
      highest = VH_MAX(highest, other), lowest = VH_MIN(lowest, less);
    }
    const bool is_near = (uint32_t)code - (127 - half_voxel) <= 2 * half_voxel + 1;
    const bool is_lone = !(flanked >> (8 * x + 7) & 1);
    const bool is_chosen =
        code < 128 ? code && (is_lone || code + highest >= 255) : code + lowest < 254;
    bits |= (uint32_t)(is_near || is_chosen) << x;
  }
  return bits;
}

VH_INLINE uint32_t vh_surface_row(const vh_surfacing *job, int32_t tile, const int32_t *faces,
                                  uint32_t row) {
  const uint32_t y = row % 8, z = row / 8;
  const uint64_t own = vh_levels_row(job, tile, row);
  uint32_t hits = job->regions.hits ? job->likenesses[tile].hits[row / 4] >> row % 4 * 8 & 255 : 0;
  if (job->min_views > 1) /* gathers the top bit of each byte */
    hits &= (uint32_t)((vh_observed_bytes(own) & 0x8080808080808080ull) * 0x2040810204081ull >> 56);
  if (!own) return hits;
  const uint64_t around[6] = {own << 8 | vh_levels_row(job, faces[0], row) >> 56,
                              own >> 8 | vh_levels_row(job, faces[1], row) << 56,
                              vh_levels_row(job, y ? tile : faces[2], 8 * z + (y + 7) % 8),
                              vh_levels_row(job, y < 7 ? tile : faces[3], 8 * z + (y + 1) % 8),
                              vh_levels_row(job, z ? tile : faces[4], (row + 56) % 64),
                              vh_levels_row(job, z < 7 ? tile : faces[5], (row + 8) % 64)};
  return hits | vh_surface_bits(own, around, job->half_voxel);
}

typedef struct vh_nearness_row {
  VH_ALIGNED(16) uint16_t voxels[8];
} vh_nearness_row;

typedef struct vh_faces {
  int32_t tiles[6];
} vh_faces;

/* The lanes of a due tile: give its surface voxels full nearness, and the others none. */
VH_INLINE uint64_t vh_pass_esdf_surface(const vh_surfacing *job, size_t thread) {
  const vh_tiles *tiles = &job->agenda.tiles;
  if (vh_item_of(thread) >= *job->due.count) return 0;
  const uint32_t tile = job->due.tiles[vh_item_of(thread)], lane = vh_lane_of(thread);
  VH_LANES_SHARE(vh_faces, faces);
  vh_lanes_join();
  VH_FOR_SHARE(face, lane, 6) { faces->tiles[face] = vh_tile_at_face(tiles, tile, face); }
  vh_lanes_join();
  vh_nearness_row *rows = (vh_nearness_row *)tiles->nearness + (size_t)tile * VH_TILE_ROWS;
  uint32_t any = 0, differ = 0;
  VH_FOR_SHARE(row, lane, VH_TILE_ROWS) {
    const uint32_t bits = vh_surface_row(job, (int32_t)tile, faces->tiles, row);
    vh_nearness_row fresh = rows[row];
    VH_UNROLL
    for (int x = 0; x < 8; x++) {
      const uint32_t nearness = (bits >> x & 1) * job->full_nearness;
      differ |= nearness ^ fresh.voxels[x];
      fresh.voxels[x] = (uint16_t)nearness;
    }
    rows[row] = fresh;
    any |= bits;
  }
  const bool is_spare = job->likenesses[tile].block == VH_NONE && !job->likenesses[tile].has_hits;
  const vh_tile_note note = {is_spare ? (uint32_t)VH_TILE_SPARE : 0, 0,
                             vh_lanes_any(any) ? job->full_nearness : 0,
                             vh_lanes_any(differ) ? job->full_nearness : 0};
  if (!lane) tiles->notes[tile] = note;
  return 0;
}

/* One row of a due tile: lets queries see its signs. This waits until no step can fail. */
VH_INLINE uint64_t vh_pass_esdf_sign(const vh_surfacing *job, size_t element) {
  if (element / VH_TILE_ROWS >= *job->due.count) return 0;
  const uint32_t tile = job->due.tiles[element / VH_TILE_ROWS], row = element % VH_TILE_ROWS;
  const uint64_t levels = vh_levels_row(job, (int32_t)tile, row);
  uint32_t behind = 0;
  VH_UNROLL
  for (int x = 0; x < 8; x++) behind |= (uint32_t)((uint8_t)((levels >> 8 * x) - 1) < 127) << x;
  job->likenesses[tile].behind[row] = (uint8_t)behind;
  return 0;
}

#endif
