/* Getting a frame's blocks into the cache, and making room for them. */
#include <stdlib.h>

#include "pager.h"

#define MOST_SCREENERS 8192

/* A fault costs as much as some hundred blocks, so it also fetches the cube of this many blocks a
 * side around each that is missing. */
#define CUBE_SIDE 4

static uint32_t free_blocks(const vh_pager *pager) {
  return vh_cache_capacity(pager) - vh_cache_size(pager);
}

/* Reads every voxel, so it is done only once screened frames have cost about as much. A channel's
 * cells can have more samples than any voxel, so with those the count is never known again. */
static void weigh(vh_call *call, vh_pager *pager) {
  if (pager->whole->options.channel_count || (pager->weigh_after && pager->weigh_after--)) return;
  vh_roster_take_stock(call, pager);
  vh_traffic_write_back(call, pager);
  vh_traffic_drain(call, pager);
  if (!vh_call_ok(call)) return;
  pager->spare_samples = VH_MAX_WEIGHT;
  const vh_weighing job = {vh_blocks_of(pager->whole), &pager->spare_samples};
  vh_call host;
  vh_host_call_begin(&host, call, pager);
  vh_call_run(&host, VH_PASS_weigh, &job, job.blocks.map.state->end);
  vh_host_call_end(&host, call);
  vh_pager_delay_weighing(pager);
}

/* Whether the shots give the same sums in blocks that start from zero. */
static bool may_add(vh_call *call, vh_pager *pager, bool removes, size_t shots) {
  if (!removes && vh_is_capped(&pager->whole->options)) return false;
  if (!removes && pager->spare_samples < shots) weigh(call, pager);
  const bool has_spare = pager->spare_samples >= shots;
  pager->spare_samples -= has_spare ? (uint32_t)shots : pager->spare_samples;
  return has_spare && !removes;
}

/* Sends off a tray of the oldest blocks that no recent frame has seen. */
static void make_room(vh_call *call, vh_pager *pager) {
  vh_roster_read_changes(call, pager);
  if (!vh_call_ok(call)) return;
  vh_traffic_evict(call, pager, pager->traffic.room, VH_UNCHANGED_BLOCK);
  vh_roster_reserve(call, pager, 0);
  vh_roster_start_review(pager); /* also if there is no room for more, since there is for these */
  if (!vh_call_ok(call)) vh_roster_await(&pager->roster); /* so that the next frame tries again */
}

/* Follows any eviction. */
static void open_frame(vh_call *call, vh_pager *pager) {
  if (!pager->roster.is_in_review) vh_roster_reserve(call, pager, 0);
  pager->phase = pager->opening;
  if (pager->phase == VH_PHASE_CLEARED || pager->phase == VH_PHASE_REHEARSES) return;
  if (vh_stored_blocks(pager))
    vh_roster_renew_filter(call, pager);
  else
    pager->phase = VH_PHASE_CLEARED;
}

void vh_pager_prepare(vh_call *call, vh_pager *pager, bool removes, size_t shots) {
  if (!pager || !vh_call_ok(call)) return;
  vh_cache_size_up(call, pager);
  pager->overflows = 0;
  if (pager->rehearses) {
    pager->opening = VH_PHASE_REHEARSES;
  } else if (may_add(call, pager, removes, shots)) {
    pager->opening = VH_PHASE_CLEARED, pager->has_added = true;
  } else {
    pager->opening = removes ? VH_PHASE_FETCHES : VH_PHASE_SCREENS;
    if (pager->has_added) vh_roster_take_stock(call, pager);
    vh_roster_await(&pager->roster);
    vh_traffic_evict(call, pager, SIZE_MAX, VH_PARTIAL_BLOCK);
    pager->has_added = !vh_call_ok(call);
  }
  if (free_blocks(pager) < pager->traffic.room / 2) make_room(call, pager);
  open_frame(call, pager);
}

bool vh_pager_lists_absent(const vh_pager *pager) {
  return pager && (pager->phase == VH_PHASE_FETCHES || pager->phase == VH_PHASE_REHEARSES);
}

void vh_pager_screen(vh_call *call, vh_pager *pager, const vh_fusion *job) {
  if (pager->phase == VH_PHASE_CLEARED) return;
  const vh_screening screening = {
      .map_state = job->map.state,
      .state = job->state,
      .visits = job->visits,
      .waiting = job->round == VH_ROUND_ALONE ? NULL : job->waiting,
      .view = job->view,
      .view_on_device = job->view_on_device,
      .refuses = job->lists_absent,
      .workers = call->context->backend->lane_bits ? VH_MIN(job->map.capacity, MOST_SCREENERS) : 1,
      .filter = pager->phase == VH_PHASE_REHEARSES ? (vh_filter){0} : pager->roster.filter,
      .suspects = pager->suspects,
      .suspect_count = &((vh_desk *)pager->desk.data)->suspect_count,
      .room = pager->most_blocks};
  vh_call_run(call, VH_PASS_screen, &screening, screening.workers);
}

/* ---- Fetching ---- */

/* Stored blocks. Each counts as seated while it is listed, so that none is there twice. */
typedef struct wish_list {
  vh_pager *pager;
  uint32_t *homes, count;
} wish_list;

/* Returns whether the block is newly listed. */
static bool wish_for(wish_list *list, vh_key key) {
  const vh_table *table = &list->pager->whole->map->storage.store.table;
  const uint32_t home = (uint32_t)vh_table_find(table, vh_block_shape(), key);
  if (home == VH_NONE || vh_roster_has(&list->pager->roster, home)) return false;
  vh_roster_flip(&list->pager->roster, home);
  list->homes[list->count++] = home;
  return true;
}

static void wish_for_cube(wish_list *list, uint64_t corner, size_t most) {
  for (int i = 0; i < CUBE_SIDE * CUBE_SIDE * CUBE_SIDE && list->count < most; i++) {
    vh_key key = vh_key_of_name(corner);
    for (int a = 0, rest = i; a < 3; a++, rest /= CUBE_SIDE) key.low[a] += rest % CUBE_SIDE;
    wish_for(list, key);
  }
}

/* `spare` is the cache's room beyond the frame's own blocks. Names are sorted so that every run
 * fetches the same. */
static void fetch_suspects(vh_call *call, vh_pager *pager, uint32_t count, uint32_t spare) {
  const uint64_t within_cube = (CUBE_SIDE - 1) * (1 | 1ull << 21 | 1ull << 42);
  uint64_t *names = pager->suspects;
  wish_list list = {pager, pager->wishes, 0};
  qsort(names, count, sizeof *names, vh_compare_words);
  for (uint32_t n = 0; n < count; n++)
    if (wish_for(&list, vh_key_of_name(names[n]))) names[list.count - 1] = names[n] & ~within_cube;

  const uint32_t missing = list.count;
  const size_t most = (size_t)missing + VH_MIN(spare, pager->traffic.room);
  qsort(names, missing, sizeof *names, vh_compare_words);
  for (uint32_t n = 0; n < missing; n++)
    if (!n || names[n] != names[n - 1]) wish_for_cube(&list, names[n], most);
  for (uint32_t n = 0; n < list.count; n++) vh_roster_flip(&pager->roster, list.homes[n]);
  vh_traffic_fetch(call, pager, list.homes, list.count);
}

/* ---- Verdicts ---- */

/* A refused frame's count may be cut short, so each try evicts twice as much as the last. */
static void relieve(vh_call *call, vh_pager *pager) {
  if (!vh_cache_size(pager)) vh_budget_exceed(call, pager, 0);
  vh_roster_take_stock(call, pager);
  vh_traffic_evict(call, pager, (size_t)pager->traffic.room << pager->overflows++, VH_ANY_BLOCK);
  open_frame(call, pager);
}

bool vh_pager_heed(vh_call *call, vh_pager *pager, vh_verdict verdict, uint32_t size) {
  if (verdict == VH_FITS || !vh_call_ok(call)) return true;
  const bool overflows = size > vh_cache_capacity(pager);
  uint32_t *on_device = &((vh_desk *)pager->desk.data)->suspect_count,
           *count = pager->suspect_count;
  vh_call_copy(call, count, on_device, sizeof *count);
  vh_call_fill(call, on_device, 0, sizeof *count);
  if (verdict == VH_BAD_POSE) return true;
  if (overflows) {
    relieve(call, pager);
  } else if (pager->phase == VH_PHASE_REHEARSES) {
    pager->counted = size - vh_cache_size(pager);
    call->status = VH_ERROR_FULL; /* skips the rest; the rehearsal's caller forgives it */
  } else {
    /* No block is partial, so the cache's blocks that the roster lacks have no home to wish for. */
    vh_roster_await(&pager->roster);
    if (vh_call_wait(call)) fetch_suspects(call, pager, *count, vh_cache_capacity(pager) - size);
    pager->phase = VH_PHASE_CLEARED;
  }
  return !vh_call_ok(call);
}
