/* The pager's parts.
 *
 * Frames mark and integrate in the cache as in any grid. Before one, if the cache is nearly full,
 * the blocks that were seen least recently leave in a tray: the bus and then a crew of threads move
 * them while later frames fuse.
 *
 * Sums add, so a frame that returns to such a block starts it again from zero. The cache's block is
 * then partial, and is added to the stored one when it leaves. That fails where a voxel's own sums
 * matter: for a removal, under a weight cap, and if a voxel may be halved. Such a frame has one
 * more pass, which screens its new blocks. If the whole grid may have one of them, the frame is
 * refused, those blocks are fetched, and it goes again.
 *
 * Now and then the host takes stock of the cache, and gives each new block a home: an index in the
 * whole grid. New blocks take the lowest free indices in both grids, so they get the homes that an
 * unlimited grid would give them. A home's voxels mean nothing while its block is dirty, unless
 * that is partial. */
#ifndef VH_HOST_PAGER_H
#define VH_HOST_PAGER_H

#include <voxhash/blocks.h>

#include "host/crew.h"
#include "paging.h"

/* ---- roster.c: the host's record of the cache, as of the last stocktaking ---- */

typedef struct vh_seat {
  uint32_t home;         /* VH_NONE if the index is free */
  uint32_t older, newer; /* a ring, in the order last seen */
  bool is_dirty;         /* its home does not have its voxels */
  bool is_partial;
} vh_seat;

typedef struct vh_roster {
  vh_seat *seats; /* one for each index that the cache can ever have, then the ring's head */
  uint32_t head;
  uint32_t seated, dirty, partial;
  vh_buffer is_seated; /* a bit for each home; the host context's */
  uint32_t *changed;   /* these two are shared; see vh_stocktaking */
  uint64_t *names;
  vh_filter filter;      /* if it is there and not stale, it passes every block that has a home */
  uint64_t filter_names; /* entered since it was cleared */
  bool filter_is_stale;
  /* While this thread reviews changes, the roster and the whole grid's map are its own. */
  vh_crew *clerk;
  bool is_in_review;
} vh_roster;

/* ---- traffic.c: moving voxels ---- */

#define VH_ADD_TO_HOME 0x80000000u

/* Blocks on their way between the two grids, one value buffer's rows after another's. */
typedef struct vh_tray {
  char *rows;             /* shared */
  uint32_t *homes, count; /* of an outbound tray, with VH_ADD_TO_HOME for a partial block */
  /* For the crew */
  vh_buffer buffers[VH_MAP_MAX_BUFFERS]; /* the whole grid's */
  size_t row_bytes[VH_MAP_MAX_BUFFERS];
  int voxel_buffers;
  size_t first_page[VH_MAP_MAX_BUFFERS], pages[VH_MAP_MAX_BUFFERS]; /* to populate */
  bool is_outbound;
} vh_tray;

typedef struct vh_traffic {
  vh_tray trays[2];
  int on_bus; /* the tray that the bus may be filling. The crew may be emptying the other */
  vh_side_stream side;
  vh_crew *crew;
  vh_buffer rows, indices, keys; /* on the device, for one tray */
  uint32_t room;                 /* blocks in a tray */
  uint32_t populated;            /* homes whose pages the crew has had */
  uint64_t paged_out, paged_in;
} vh_traffic;

/* On the device. */
typedef struct vh_desk {
  uint32_t suspect_count; /* zero between frames */
  uint32_t any_block;
} vh_desk;

typedef enum vh_phase {
  VH_PHASE_SCREENS,  /* the frame goes in unless it has suspects */
  VH_PHASE_FETCHES,  /* it is refused in any case, and its blocks are fetched */
  VH_PHASE_CLEARED,  /* its blocks are all here, or it needs none */
  VH_PHASE_REHEARSES /* it is refused in any case, and the call ends with `counted` */
} vh_phase;

struct vh_pager {
  vh_budget budget; /* first, so that its callback finds the pager */
  size_t limit;
  vh_grid *cache, *whole;
  vh_roster roster;
  vh_traffic traffic;
  vh_buffer desk;
  uint64_t *suspects; /* these two are shared */
  uint32_t *suspect_count;
  uint32_t *wishes;     /* homes to fetch */
  uint32_t most_blocks; /* that the cache can have, with no scratch beside it */
  size_t cache_bytes, shared_bytes;
  bool is_sized;    /* if not, the cache has the least capacity, and waits for a frame's scratch */
  bool is_resizing; /* its own allocations are planned, and not checked */

  bool has_added;         /* since it was last sure that no block is partial */
  uint32_t spare_samples; /* that every voxel is known to take without being halved */
  size_t weigh_after;     /* screened frames until that is worth finding out again */

  /* The frame at hand */
  vh_phase phase, opening; /* it goes back to the second when blocks are evicted */
  uint32_t overflows;
  bool rehearses;
  uint32_t counted;    /* a rehearsal's blocks that are not in the cache */
  size_t failed_batch; /* the shortest that did not fit at once; 0 for none */
};

/* Blocks that get their homes at a time. */
#define VH_PAGER_CHUNK 1024

static inline uint32_t vh_cache_capacity(const vh_pager *pager) {
  return pager->cache->map->storage.store.capacity;
}

/* The host knows it from each verdict. */
static inline uint32_t vh_cache_size(const vh_pager *pager) {
  return (uint32_t)pager->cache->map->most_size;
}

static inline void vh_roster_await(vh_roster *roster) {
  if (roster->is_in_review) vh_crew_finish(roster->clerk);
  roster->is_in_review = false;
}

/* Blocks that have a home. */
static inline uint32_t vh_whole_size(vh_pager *pager) {
  vh_roster_await(&pager->roster);
  return pager->whole->map->storage.store.state->size;
}

/* Blocks that are not in the cache or, since the last stocktaking, are there in part. */
static inline uint32_t vh_stored_blocks(vh_pager *pager) {
  const uint32_t homes = vh_whole_size(pager);
  return homes - pager->roster.seated;
}

static inline const int32_t *vh_key_of_home(const vh_pager *pager, uint32_t home) {
  return (const int32_t *)vh_map_keys(pager->whole->map) + 3 * (size_t)home;
}

/* A screened frame loses about the time that it takes to weigh this many blocks. */
static inline void vh_pager_delay_weighing(vh_pager *pager) {
  pager->weigh_after = 16 + vh_whole_size(pager) / 256;
}

/* Free space spans a volume, and carving reaches all of it. So it is fused where it is whole. */
static inline bool vh_pager_stays_on_host(const vh_pager *pager) {
  return pager->whole->options.free_space;
}

/* ---- paging.c ---- */

/* A grid like the whole one, but with the least capacity, and no record of free space. */
vh_status vh_open_like_whole(const vh_pager *pager, vh_context *context, vh_grid **grid);

/* ---- host.c ---- */

/* A context on the CPU, outside the device's accounts, whose calls take the device's arrays. */
vh_status vh_host_context_create(vh_context *device, vh_context **host);

/* Begins a call on that context as a step of `call`, and ends it. */
bool vh_host_call_begin(vh_call *host, const vh_call *call, const vh_pager *pager);
void vh_host_call_end(vh_call *host, vh_call *call);

/* Host memory that the device can reach, or NULL and a failure. */
void *vh_pager_share(vh_call *call, vh_pager *pager, size_t bytes);
void vh_pager_unshare(vh_call *call, vh_pager *pager, void *memory, size_t bytes);

/* ---- roster.c ---- */

void vh_roster_create(vh_call *call, vh_pager *pager);
void vh_roster_destroy(vh_call *call, vh_pager *pager);

/* Follows the whole grid's capacity, which any call that writes to it may have raised. */
void vh_roster_cover_homes(vh_call *call, vh_pager *pager);

/* Makes sure of homes for a full cache and `more` blocks, so that neither taking stock nor writing
 * back can run out of memory. */
void vh_roster_reserve(vh_call *call, vh_pager *pager, size_t more);

/* Makes the filter pass every block that has a home. */
void vh_roster_renew_filter(vh_call *call, vh_pager *pager);

/* Waits. */
void vh_roster_take_stock(vh_call *call, vh_pager *pager);

/* The same in two steps, where no block has been erased. The second goes on beside later frames. */
void vh_roster_read_changes(vh_call *call, vh_pager *pager);
void vh_roster_start_review(vh_pager *pager);

static inline bool vh_roster_has(const vh_roster *roster, uint32_t home) {
  return vh_bit_test(roster->is_seated.data, home);
}

static inline void vh_roster_flip(vh_roster *roster, uint32_t home) {
  ((uint32_t *)roster->is_seated.data)[home / 32] ^= 1u << home % 32;
}

void vh_roster_seat(vh_roster *roster, uint32_t index, uint32_t home);
void vh_roster_unseat(vh_roster *roster, uint32_t index);

/* ---- traffic.c. Sending blocks out needs a roster that is up to date. ---- */

void vh_traffic_create(vh_call *call, vh_pager *pager);
void vh_traffic_destroy(vh_call *call, vh_pager *pager);

/* Takes the memory of so many homes now. Nothing may be on its way. */
void vh_traffic_populate(vh_pager *pager, size_t homes);

/* Waits until all that was sent is home. */
void vh_traffic_drain(vh_call *call, vh_pager *pager);

typedef enum vh_choice {
  VH_ANY_BLOCK,
  VH_PARTIAL_BLOCK,
  VH_UNCHANGED_BLOCK /* between vh_roster_read_changes and their review */
} vh_choice;

/* Takes up to `count` such blocks out of the cache, oldest first. */
void vh_traffic_evict(vh_call *call, vh_pager *pager, size_t count, vh_choice choice);

/* Sends every dirty block home. Those that are not partial stay in the cache too. */
void vh_traffic_write_back(vh_call *call, vh_pager *pager);

/* Brings stored blocks into the cache, which has room. Waits. */
void vh_traffic_fetch(vh_call *call, vh_pager *pager, const uint32_t *homes, size_t count);

/* ---- budget.c ---- */

uint32_t vh_tray_blocks(const vh_pager *pager, size_t capacity);

/* The budget for so many blocks beside so much else, and the other way round. */
size_t vh_budget_needed(const vh_pager *pager, size_t blocks, size_t other_bytes);
uint32_t vh_budget_blocks(const vh_pager *pager, size_t other_bytes);

/* What the grid holds on its device beside the cache, temporaries included. */
size_t vh_budget_other_bytes(const vh_pager *pager);

/* Starts the accounts of a new grid. */
void vh_budget_open(vh_call *call, vh_pager *pager);

/* Gives the cache all the room that is left, unless it has it. */
void vh_cache_size_up(vh_call *call, vh_pager *pager);

/* Empties the cache and gives its room back. */
void vh_cache_size_down(vh_call *call, vh_pager *pager);

/* Fails the call with VH_ERROR_BUDGET. */
void vh_budget_exceed(vh_call *call, vh_pager *pager, size_t more_bytes);

#endif
