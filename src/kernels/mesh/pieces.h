/* Choosing the blocks whose pieces must be made again, and keeping track of the viewer's.
 *
 * A piece reads voxels of all 27 blocks around it, for its cubes or its normals. So a change
 * selects the blocks around what its index holds now, and around what it held when last shown. */
#ifndef VH_KERNELS_MESH_PIECES_H
#define VH_KERNELS_MESH_PIECES_H

#include "cubes.h"

typedef enum vh_showing { VH_NO_BLOCK, VH_BLOCK_ONLY, VH_BLOCK_AND_PIECE } vh_showing;

/* An index as of the last update. */
typedef struct vh_shown {
  VH_ALIGNED(16) int32_t key[3];
  uint32_t showing;
} vh_shown;

/* What the host needs to know of a place. */
typedef struct vh_piece_note {
  VH_ALIGNED(16) int32_t key[3];
  uint16_t vertices, triangles;
} vh_piece_note;

typedef struct vh_updating {
  vh_mesher mesher; /* its list is of the selected indices */
  vh_shown *shown;
  uint32_t *selected, *is_selected; /* a bit and a word for each index; zero after an update */
  uint32_t *selected_count, *removed_count;
  uint32_t spreaders;   /* items that share the indices */
  vh_piece_note *notes; /* by place. These two may be in the host's memory */
  int32_t *removed;     /* keys, in no order */
} vh_updating;

/* Many threads select each block, and the words keep them from all meeting in the bitset. */
VH_INLINE void vh_select(const vh_updating *job, uint32_t index) {
  if (!vh_atomic_exchange(&job->is_selected[index], 1)) vh_bit_set(job->selected, index);
}

VH_INLINE void vh_select_around(const vh_updating *job, const int32_t *key, uint32_t lane) {
  VH_FOR_SHARE(cell, lane, 27) {
    const int32_t index = vh_neighbor_of(&job->mesher.blocks, key, cell);
    if (index >= 0) vh_select(job, (uint32_t)index);
  }
}

/* The lanes of a changed index: renew its signs, and select what it affects. */
VH_INLINE void vh_spread_change(const vh_updating *job, uint32_t index, uint32_t lane) {
  const vh_blocks *blocks = &job->mesher.blocks;
  const vh_shown was = job->shown[index];
  bool stayed = vh_bit_test(blocks->map.occupied, index);
  if (stayed) {
    const int32_t *key = vh_key_at(blocks, index);
    VH_UNROLL
    VH_FOR_SHARE(r, lane, VH_BLOCK_ROWS) {
      vh_sign_row(&job->mesher, (size_t)index * VH_BLOCK_ROWS + r);
    }
    vh_select_around(job, key, lane);
    stayed = key[0] == was.key[0] && key[1] == was.key[1] && key[2] == was.key[2];
  }
  if (stayed || was.showing == VH_NO_BLOCK) return;
  vh_select_around(job, was.key, lane);
  if (!lane) vh_select(job, index);
}

/* The lanes of a spreader. Changes come in runs of indices, so its own lie far apart. It also
 * clears the sums that the later passes add to. */
VH_INLINE uint64_t vh_pass_spread_changes(const vh_updating *job, size_t thread) {
  const vh_blocks *blocks = &job->mesher.blocks;
  const uint32_t lane = vh_lane_of(thread), capacity = blocks->map.capacity;
  const uint32_t threads = job->spreaders * VH_LANES;
  const vh_mesh_size none = {0, 0};
  for (size_t tile = thread; tile < vh_tiles_for(capacity); tile += threads)
    job->mesher.tiles[tile] = none;
  if (!thread) *job->removed_count = 0;
  for (uint32_t first = (uint32_t)vh_item_of(thread); first < capacity; first += threads) {
    const uint32_t own = first + lane * job->spreaders;
    uint32_t changed = vh_lanes_vote(own < capacity && vh_bit_test(blocks->changed, own));
    for (; changed; changed &= changed - 1)
      vh_spread_change(job, first + vh_lowest_bit(changed) * job->spreaders, lane);
  }
  return 0;
}

/* Whether the piece that an index had is gone. Its block may have been erased and have come back at
 * another index, which is then selected too. */
VH_INLINE bool vh_piece_is_gone(const vh_mesher *mesher, const vh_shown *was) {
  if (was->showing != VH_BLOCK_AND_PIECE) return false;
  const int32_t now = vh_block_index(&mesher->blocks, was->key);
  return now < 0 || !vh_size_at(mesher, mesher->places[now]).triangles;
}

/* One place: describes its piece, and names the one that its index had if that is gone. */
VH_INLINE uint64_t vh_pass_describe_pieces(const vh_updating *job, size_t place) {
  const vh_mesher *mesher = &job->mesher;
  const uint32_t index = mesher->listed[place];
  const vh_mesh_size size = vh_size_at(mesher, place);
  vh_piece_note note = {{0, 0, 0}, (uint16_t)size.vertices, (uint16_t)size.triangles};
  for (int a = 0; a < 3 && size.triangles; a++) note.key[a] = vh_key_at(&mesher->blocks, index)[a];
  uint64_t words[2]; /* one store, since each may be a message on the bus */
  memcpy(words, &note, sizeof note);
  vh_store_pair((uint64_t *)&job->notes[place], words);

  const vh_shown was = job->shown[index];
  if (vh_piece_is_gone(mesher, &was)) {
    int32_t *key = job->removed + 3 * (size_t)vh_atomic_add(job->removed_count, 1);
    for (int a = 0; a < 3; a++) key[a] = was.key[a];
  }
  VH_EITHER(__threadfence_system(),
            (void)0); /* the host reads these without a wait on the stream */
  return 0;
}

/* One place, and one word of the bitsets: records that the update has been handed over. */
VH_INLINE uint64_t vh_pass_settle_pieces(const vh_updating *job, size_t n) {
  const vh_mesher *mesher = &job->mesher;
  if (n < vh_word_count(mesher->blocks.map.capacity))
    mesher->blocks.changed[n] = job->selected[n] = 0;
  if (n >= mesher->count) return 0;
  const uint32_t index = mesher->listed[n];
  vh_shown now = {{0, 0, 0}, VH_NO_BLOCK};
  if (vh_bit_test(mesher->blocks.map.occupied, index)) {
    for (int a = 0; a < 3; a++) now.key[a] = vh_key_at(&mesher->blocks, index)[a];
    now.showing = vh_size_at(mesher, n).triangles ? VH_BLOCK_AND_PIECE : VH_BLOCK_ONLY;
  }
  job->shown[index] = now;
  job->is_selected[index] = 0;
  return 0;
}

typedef struct vh_marking {
  vh_blocks blocks;
  const int32_t *indices;
} vh_marking;

/* One of a user's indices: records its block as changed. */
VH_INLINE uint64_t vh_pass_mark_changed(const vh_marking *job, size_t position) {
  const uint32_t index = (uint32_t)job->indices[position];
  if (index < job->blocks.map.capacity) vh_bit_set(job->blocks.changed, index);
  return 0;
}

#endif
