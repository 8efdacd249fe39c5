/* The host's record of which blocks the cache holds, when each was last seen, and its home. */
#include <stdlib.h>

#include "pager.h"

#define SMALL_SCENE_BLOCKS 100000

static size_t changed_bytes(const vh_pager *pager) {
  return vh_word_count(pager->most_blocks) * sizeof(uint32_t);
}

void vh_roster_create(vh_call *call, vh_pager *pager) {
  vh_roster *roster = &pager->roster;
  const uint32_t head = roster->head = pager->most_blocks;
  roster->changed = vh_pager_share(call, pager, changed_bytes(pager));
  roster->names = vh_pager_share(call, pager, head * sizeof *roster->names);
  roster->seats = malloc((head + (size_t)1) * sizeof *roster->seats);
  roster->clerk = vh_crew_create(call->context->threads > 1);
  if (!roster->seats || !roster->clerk) {
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for a record of %u blocks", head);
    return;
  }
  for (uint32_t i = 0; i <= head; i++)
    roster->seats[i] = (vh_seat){VH_NONE, head, head, false, false};

  vh_call host;
  vh_host_call_begin(&host, call, pager);
  vh_scratch_for_batch(&host, pager->whole->map, VH_PAGER_CHUNK, &(vh_activation){0});
  vh_host_call_end(&host, call);
}

void vh_roster_destroy(vh_call *call, vh_pager *pager) {
  vh_roster *roster = &pager->roster;
  vh_crew_destroy(roster->clerk);
  vh_pager_unshare(call, pager, roster->changed, changed_bytes(pager));
  vh_pager_unshare(call, pager, roster->names, roster->head * sizeof *roster->names);
  vh_pager_unshare(call, pager, roster->filter.words, roster->filter.count * sizeof(uint64_t));
  vh_buffer_destroy(pager->whole->context, &roster->is_seated);
  free(roster->seats);
}

/* ---- Seats ---- */

static void leave_ring(vh_seat *seats, uint32_t index) {
  seats[seats[index].older].newer = seats[index].newer;
  seats[seats[index].newer].older = seats[index].older;
}

static void join_ring(vh_roster *roster, uint32_t index) {
  vh_seat *seat = &roster->seats[index], *head = &roster->seats[roster->head];
  seat->older = head->older, seat->newer = roster->head;
  roster->seats[head->older].newer = index;
  head->older = index;
}

void vh_roster_seat(vh_roster *roster, uint32_t index, uint32_t home) {
  roster->seats[index].home = home;
  join_ring(roster, index);
  vh_roster_flip(roster, home);
  roster->seated++;
}

void vh_roster_unseat(vh_roster *roster, uint32_t index) {
  vh_seat *seat = &roster->seats[index];
  leave_ring(roster->seats, index);
  vh_roster_flip(roster, seat->home);
  roster->seated--, roster->dirty -= seat->is_dirty, roster->partial -= seat->is_partial;
  seat->home = VH_NONE, seat->is_dirty = seat->is_partial = false;
}

static void make_dirty(vh_roster *roster, uint32_t index) {
  roster->dirty += !roster->seats[index].is_dirty;
  roster->seats[index].is_dirty = true;
}

/* ---- Homes ---- */

static uint64_t name_of_home(const vh_pager *pager, uint32_t home) {
  return vh_name_of(vh_key_load(vh_block_shape(), vh_map_keys(pager->whole->map), home));
}

static void enter_name(vh_roster *roster, uint64_t name) {
  uint64_t bits;
  uint64_t *word = vh_filter_word(roster->filter, name, &bits);
  *word |= bits;
  roster->filter_names++;
}

/* Names cannot be taken out, so it is also made anew once many have been erased. */
void vh_roster_renew_filter(vh_call *call, vh_pager *pager) {
  vh_roster *roster = &pager->roster;
  const vh_store *homes = &pager->whole->map->storage.store;
  if (!vh_call_ok(call)) return;
  if (roster->filter.count != homes->capacity) {
    uint64_t *words = vh_pager_share(call, pager, homes->capacity * sizeof *words);
    if (!words) return;
    vh_pager_unshare(call, pager, roster->filter.words, roster->filter.count * sizeof *words);
    roster->filter = (vh_filter){words, homes->capacity};
  } else if (!roster->filter_is_stale && roster->filter_names <= homes->capacity * 3ull / 2) {
    return;
  }
  memset(roster->filter.words, 0, roster->filter.count * sizeof(uint64_t));
  roster->filter_names = 0, roster->filter_is_stale = false;
  for (uint32_t home = 0; home < homes->state->end; home++)
    if (vh_bit_test(homes->occupied, home)) enter_name(roster, name_of_home(pager, home));
}

void vh_roster_cover_homes(vh_call *call, vh_pager *pager) {
  const uint32_t words = vh_word_count(pager->whole->map->storage.store.capacity);
  vh_call host;
  vh_host_call_begin(&host, call, pager);
  vh_call_stretch(&host, &pager->roster.is_seated, words * sizeof(uint32_t));
  vh_host_call_end(&host, call);
}

void vh_roster_reserve(vh_call *call, vh_pager *pager, size_t more) {
  vh_map *homes = pager->whole->map;
  const size_t needed = (size_t)vh_stored_blocks(pager) + vh_cache_capacity(pager) + more;
  if (needed > vh_map_capacity(homes)) vh_traffic_drain(call, pager); /* the rows may move */
  vh_call host;
  if (vh_host_call_begin(&host, call, pager) && needed > vh_map_capacity(homes)) {
    /* A small table is quicker to build than to share out, and spare rows cost nothing. */
    host.is_serial = needed < SMALL_SCENE_BLOCKS;
    size_t capacity = vh_map_next_capacity(&host, homes, host.is_serial ? 4 * needed : needed);
    if (capacity < needed)
      vh_call_fail(&host, VH_ERROR_FULL, "the scene would pass the most blocks in a grid, %d",
                   VH_MAP_MAX_COUNT);
    do vh_grid_resize(&host, pager->whole, capacity);
    while (vh_map_step_back(&host, needed, &capacity));
  }
  vh_host_call_end(&host, call);
  vh_roster_cover_homes(call, pager);
}

/* ---- Taking stock ---- */

/* The first changed index from `index` on, or VH_NONE. */
static uint32_t next_changed(const vh_pager *pager, uint32_t index) {
  const uint32_t words = vh_word_count(vh_cache_capacity(pager));
  uint32_t wanted = ~vh_below(index % 32);
  for (uint32_t word = index / 32; word < words; word++, wanted = ~0u)
    if (pager->roster.changed[word] & wanted)
      return 32 * word + vh_lowest_bit(pager->roster.changed[word] & wanted);
  return VH_NONE;
}

#define EACH_CHANGED(index)                                                                        \
  for (uint32_t index = next_changed(pager, 0); (index) != VH_NONE;                                \
       (index) = next_changed(pager, (index) + 1)) /* NOLINT(bugprone-macro-parentheses) */

static void close_home(vh_call *host, vh_pager *pager, uint32_t index) {
  const uint32_t home = pager->roster.seats[index].home;
  vh_roster_unseat(&pager->roster, index);
  vh_bit_set(pager->whole->changed.data, home);
  vh_map_remove(host, pager->whole->map, &(vh_source){.data = &home, .count = 1});
}

static void drop_erased(vh_call *call, vh_pager *pager) {
  vh_roster *roster = &pager->roster;
  const uint32_t seated = roster->seated;
  vh_call host;
  vh_host_call_begin(&host, call, pager);
  EACH_CHANGED(index) {
    if (roster->seats[index].home == VH_NONE || roster->names[index]) continue;
    vh_traffic_drain(call, pager); /* nothing may reach its home after a new block has it */
    close_home(&host, pager, index);
  }
  if (roster->seated != seated) vh_grid_list_holes(&host, pager->whole);
  vh_host_call_end(&host, call);
}

static void open_homes(vh_call *host, vh_pager *pager, const uint32_t *indices, uint32_t count) {
  vh_roster *roster = &pager->roster;
  int32_t keys[VH_PAGER_CHUNK][3] = {{0}};
  uint32_t homes[VH_PAGER_CHUNK];
  bool is_new[VH_PAGER_CHUNK];
  for (uint32_t n = 0; n < count; n++) vh_key_of_code(roster->names[indices[n]], keys[n]);
  vh_map_add_keys_alone(host, pager->whole->map, keys[0], count, homes, is_new);
  for (uint32_t n = 0; n < count && vh_call_ok(host); n++) {
    vh_roster_seat(roster, indices[n], homes[n]);
    make_dirty(roster, indices[n]);
    roster->seats[indices[n]].is_partial = !is_new[n], roster->partial += !is_new[n];
    if (roster->filter.words && is_new[n]) enter_name(roster, roster->names[indices[n]]);
  }
}

/* As a crew's task. Blocks that were seen again move to the ring's new end, and new ones get homes
 * in the order of their indices, in which they were made. That takes no memory, and cannot fail. */
static void review(const void *job, size_t only) {
  (void)only;
  vh_pager *pager = (vh_pager *)job;
  vh_roster *roster = &pager->roster;
  uint32_t indices[VH_PAGER_CHUNK], count = 0;
  vh_call host;
  vh_call_begin(&host, pager->whole->context);
  host.is_serial = true; /* a team of the clerk's own would take memory */
  EACH_CHANGED(index) {
    if (roster->seats[index].home != VH_NONE) {
      leave_ring(roster->seats, index);
      join_ring(roster, index);
      make_dirty(roster, index);
    } else if (roster->names[index]) {
      indices[count++] = index;
    }
    if (count == VH_PAGER_CHUNK) open_homes(&host, pager, indices, count), count = 0;
  }
  open_homes(&host, pager, indices, count);
  vh_call_end(&host);
}

void vh_roster_read_changes(vh_call *call, vh_pager *pager) {
  vh_roster *roster = &pager->roster;
  const vh_stocktaking job = {vh_blocks_of(pager->cache), roster->changed, roster->names};
  vh_roster_await(roster);
  vh_call_refuse_capture(call, "a call on a grid that has a budget");
  vh_call_run_lanes(call, VH_PASS_take_stock, &job, vh_word_count(vh_cache_capacity(pager)));
  vh_call_wait(call);
}

void vh_roster_start_review(vh_pager *pager) {
  pager->roster.is_in_review = true;
  vh_crew_start(pager->roster.clerk, review, pager, 1);
}

void vh_roster_take_stock(vh_call *call, vh_pager *pager) {
  vh_roster_read_changes(call, pager);
  if (!vh_call_ok(call) || next_changed(pager, 0) == VH_NONE) return;
  drop_erased(call, pager);
  review(pager, 0);
  pager->cache->map->most_size = pager->roster.seated;
}
