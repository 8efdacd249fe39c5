/* The distance field's storage, and the queues of what an update must compute again.
 *
 * Squared distances are separable (Saito and Toriwaki, 1994): a minimum along z, then y, then x
 * gives them exactly, in integers. Each stage is kept, as a map of 8 x 8 x 8 tiles, so an update
 * goes on to the next stage only from the tiles that came out differently.
 *
 * A tile holds nearness: the squared radius less the squared distance, and zero past the radius. So
 * a new tile and an absent one both say that nothing is near. The axis of the next sweep is a
 * tile's slowest, which makes the stages' orders z y x, y x z, x z y and z y x again. */
#ifndef VH_KERNELS_ESDF_TILE_H
#define VH_KERNELS_ESDF_TILE_H

#include "kernels/grid/blocks.h"

/* The first holds the surface voxels alone, and the last the field. */
#define VH_ESDF_STAGES 4
#define VH_TILE_ROWS (VH_BLOCK_VOXELS / 8)

/* A tile's state is a set of these. */
enum {
  VH_TILE_DUE = 1,    /* queued, to compute its nearness */
  VH_TILE_UNREAD = 2, /* queued, to read its block */
  VH_TILE_SPARE = 4   /* nothing reaches it, so it may be dropped */
};

typedef struct vh_tile_note {
  VH_ALIGNED(16) uint32_t state;
  uint32_t least, most; /* nearness */
  uint32_t stir;        /* the most that a voxel had or has, of those that last changed */
} vh_tile_note;

typedef struct vh_tiles {
  vh_store map;
  uint16_t *nearness;
  vh_tile_note *notes;
} vh_tiles;

/* What a tile of the first stage keeps of its block, so that no other pass needs the grid. */
typedef struct vh_likeness {
  /* A byte for each voxel: 0 if unobserved, else 1 + the mean sample rounded down. Up to 127 is
   * behind a surface. */
  uint64_t levels[VH_TILE_ROWS];
  uint32_t hits[VH_BLOCK_VOXELS / 32]; /* see space/record.h */
  uint8_t behind[VH_TILE_ROWS];        /* a bit for each voxel, as of the last update that ended */
  uint32_t block;                      /* its index when last read; VH_NONE if it was gone */
  uint32_t has_hits;
  uint32_t padding[2]; /* so that the map moves it in wide words */
} vh_likeness;

/* Tile indices in no order, each at most once. */
typedef struct vh_queue {
  uint32_t *tiles, *count;
  uint32_t flag; /* in the state of those that are in it */
} vh_queue;

/* Keys of the tiles that a stage lacks. The count goes on past the room. */
typedef struct vh_wishes {
  int32_t *keys;
  uint32_t *count, room;
} vh_wishes;

/* A stage's tiles while an update chooses among them. */
typedef struct vh_agenda {
  vh_tiles tiles;
  vh_queue queue;
  vh_wishes wishes;
} vh_agenda;

VH_INLINE const int32_t *vh_tile_key(const vh_tiles *tiles, size_t tile) {
  return (const int32_t *)tiles->map.table.keys + 3 * tile;
}

/* The tile that is `steps` from a key along an axis, or -1. */
VH_INLINE int32_t vh_tile_beside(const vh_tiles *tiles, const int32_t *key, int axis, int steps) {
  int32_t moved[3];
  VH_EACH_AXIS(a) moved[a] = key[a] + (a == axis ? steps : 0);
  return vh_table_find3(&tiles->map.table, moved[0], moved[1], moved[2]);
}

VH_INLINE void vh_queue_append(const vh_queue *queue, uint32_t tile) {
  queue->tiles[vh_atomic_add(queue->count, 1)] = tile;
}

VH_INLINE void vh_queue_offer(const vh_queue *queue, vh_tile_note *notes, uint32_t tile) {
  uint32_t *state = &notes[tile].state;
  if (!(vh_atomic_load(state) & queue->flag) && !(vh_atomic_or(state, queue->flag) & queue->flag))
    vh_queue_append(queue, tile);
}

VH_INLINE void vh_wish_for(const vh_wishes *wishes, const int32_t *key, int axis, int steps) {
  const size_t at = vh_atomic_add(wishes->count, 1);
  if (at >= wishes->room) return;
  VH_EACH_AXIS(a) wishes->keys[3 * at + (size_t)a] = key[a] + (a == axis ? steps : 0);
}

/* ---- Passes over a stage's tiles ---- */

typedef struct vh_tile_list {
  vh_agenda agenda;
  uint32_t *indices;
  bool *is_new;
  uint64_t *answer;
} vh_tile_list;

/* One element: tells the host 1 << 63 | wishes << 32 | queued tiles, and forgets the wishes. */
VH_INLINE uint64_t vh_pass_esdf_tell(const vh_tile_list *job, size_t only) {
  (void)only;
  const uint64_t wishes = *job->agenda.wishes.count;
  *job->agenda.wishes.count = 0;
  vh_atomic_store64(job->answer, 1ull << 63 | wishes << 32 | *job->agenda.queue.count);
  return 0;
}

/* One wish that was granted: queues its tile. */
VH_INLINE uint64_t vh_pass_esdf_enlist(const vh_tile_list *job, size_t wish) {
  if (job->is_new[wish])
    vh_queue_offer(&job->agenda.queue, job->agenda.tiles.notes, job->indices[wish]);
  return 0;
}

/* One index: queues its tile, whatever state a failed update left it in. */
VH_INLINE uint64_t vh_pass_esdf_requeue(const vh_agenda *job, size_t tile) {
  if (!vh_bit_test(job->tiles.map.occupied, (uint32_t)tile)) return 0;
  job->tiles.notes[tile].state = job->queue.flag;
  vh_queue_append(&job->queue, (uint32_t)tile);
  return 0;
}

/* One index: lists itself if its tile can be dropped, and else VH_NONE. */
VH_INLINE uint64_t vh_pass_esdf_cull(const vh_tile_list *job, size_t tile) {
  const vh_tiles *tiles = &job->agenda.tiles;
  const bool spare =
      vh_bit_test(tiles->map.occupied, (uint32_t)tile) && tiles->notes[tile].state == VH_TILE_SPARE;
  job->indices[tile] = spare ? (uint32_t)tile : VH_NONE;
  return 0;
}

#endif
