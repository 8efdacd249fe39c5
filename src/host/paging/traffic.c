/* Moving blocks between the cache and their homes.
 *
 * The whole grid is pageable, since pinning memory takes longer than fusing the frames that fill
 * it. So blocks travel in two pinned trays. Outbound, a pass packs them on the device, the bus
 * copies them beside the stream's work, and from the next shipment on the crew takes them home. */
#include <stdlib.h>

#include "pager.h"

#define PIECE_ROWS 16 /* that one of the crew takes at a time */

static size_t tray_bytes(const vh_pager *pager) {
  return vh_tray_blocks(pager, pager->most_blocks) * vh_grid_block_bytes(pager->whole);
}

void vh_traffic_create(vh_call *call, vh_pager *pager) {
  vh_traffic *traffic = &pager->traffic;
  const size_t room = vh_tray_blocks(pager, pager->most_blocks);
  for (vh_tray *tray = traffic->trays; tray < traffic->trays + 2; tray++) {
    tray->rows = vh_pager_share(call, pager, tray_bytes(pager));
    tray->homes = malloc(4 * room * sizeof *tray->homes); /* and then as many keys or indices */
  }
  traffic->crew = vh_crew_create(call->context->threads * 3 / 4);
  if (!traffic->crew || !traffic->trays[0].homes || !traffic->trays[1].homes)
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for paging");
  VH_STEP(call, open_side, &traffic->side);
}

void vh_traffic_destroy(vh_call *call, vh_pager *pager) {
  vh_traffic *traffic = &pager->traffic;
  vh_crew_destroy(traffic->crew);
  call->context->backend->close_side(call, &traffic->side);
  for (vh_tray *tray = traffic->trays; tray < traffic->trays + 2; tray++) {
    vh_pager_unshare(call, pager, tray->rows, tray_bytes(pager));
    free(tray->homes);
  }
  vh_call_release(call, &traffic->rows);
  vh_call_release(call, &traffic->indices);
  vh_call_release(call, &traffic->keys);
}

/* ---- Between a tray and the homes ---- */

/* No field overflows. Those of voxels lie across 32-bit words, and those of channels are signed. */
static void add_row(void *home, const void *row, size_t bytes, bool holds_voxels) {
  if (holds_voxels)
    for (size_t i = 0; i < bytes / 8; i++) ((uint64_t *)home)[i] += ((const uint64_t *)row)[i];
  else
    for (size_t i = 0; i < bytes / 4; i++) ((uint32_t *)home)[i] += ((const uint32_t *)row)[i];
}

static void carry_rows(const vh_tray *tray, size_t first, size_t end) {
  char *rows = tray->rows;
  for (int b = 0; b < VH_MAP_MAX_BUFFERS && tray->row_bytes[b]; b++) {
    const size_t bytes = tray->row_bytes[b];
    for (size_t n = first; n < end; n++) {
      char *home = (char *)tray->buffers[b].data + (tray->homes[n] & ~VH_ADD_TO_HOME) * bytes;
      char *row = rows + n * bytes;
      if (tray->homes[n] & VH_ADD_TO_HOME)
        add_row(home, row, bytes, b < tray->voxel_buffers);
      else
        memcpy(tray->is_outbound ? home : row, tray->is_outbound ? row : home, bytes);
    }
    rows += tray->count * bytes;
  }
}

/* The first pieces are pages, and the rest are rows. */
static void do_piece(const void *job, size_t piece) {
  const vh_tray *tray = job;
  for (int b = 0; b < VH_MAP_MAX_BUFFERS; piece -= tray->pages[b++])
    if (piece < tray->pages[b]) {
      vh_pages_populate(tray->buffers[b].data, tray->buffers[b].bytes,
                        (tray->first_page[b] + piece) * VH_HUGE_PAGE);
      return;
    }
  carry_rows(tray, piece * PIECE_ROWS, VH_MIN((piece + 1) * PIECE_ROWS, tray->count));
}

/* The crew first populates the pages of the homes below `to`. */
static void start_crew(vh_pager *pager, vh_tray *tray, bool is_outbound, size_t to) {
  const vh_map *whole = pager->whole->map;
  const size_t from = pager->traffic.populated;
  to = VH_MAX(from, to);
  size_t pieces = VH_DIV_UP(tray->count, PIECE_ROWS);
  for (int b = 0; b < VH_MAP_MAX_BUFFERS; b++) {
    const size_t bytes = tray->row_bytes[b] = whole->options.value_bytes[b];
    tray->buffers[b] = whole->storage.columns[1 + b];
    tray->first_page[b] = VH_DIV_UP(from * bytes, VH_HUGE_PAGE);
    pieces += tray->pages[b] = VH_DIV_UP(to * bytes, VH_HUGE_PAGE) - tray->first_page[b];
  }
  pager->traffic.populated = (uint32_t)to;
  tray->voxel_buffers = pager->whole->options.depth_only ? 1 : 2;
  tray->is_outbound = is_outbound;
  vh_crew_start(pager->traffic.crew, do_piece, tray, pieces);
}

void vh_traffic_populate(vh_pager *pager, size_t homes) {
  vh_tray empty = {0};
  start_crew(pager, &empty, true, homes);
  vh_crew_finish(pager->traffic.crew);
}

/* Hands the bus's tray to the crew, and returns the other, which is then empty. */
static vh_tray *turn_trays(vh_call *call, vh_pager *pager) {
  vh_traffic *traffic = &pager->traffic;
  vh_tray *full = &traffic->trays[traffic->on_bus], *spare = &traffic->trays[!traffic->on_bus];
  vh_crew_finish(traffic->crew);
  spare->count = 0;
  if (!full->count) return full;
  call->context->backend->await_side(call, &traffic->side);
  /* Threads that fault on one huge page would each clear one, so pages are shared out ahead. */
  start_crew(pager, full, true,
             VH_MIN(traffic->populated + 2 * (size_t)full->count,
                    pager->whole->map->storage.store.state->end));
  traffic->on_bus = !traffic->on_bus;
  return spare;
}

void vh_traffic_drain(vh_call *call, vh_pager *pager) {
  turn_trays(call, pager);
  vh_crew_finish(pager->traffic.crew);
}

/* ---- Out ---- */

/* Room for a tray's keys or indices on the host. */
static uint32_t *list_of(const vh_pager *pager, const vh_tray *tray) {
  return tray->homes + pager->traffic.room;
}

static void put_on_tray(vh_pager *pager, vh_tray *tray, uint32_t index) {
  vh_seat *seat = &pager->roster.seats[index];
  uint32_t *changed = pager->whole->changed.data;
  list_of(pager, tray)[tray->count] = index;
  tray->homes[tray->count++] = seat->home | (seat->is_partial ? VH_ADD_TO_HOME : 0);
  changed[seat->home / 32] |= 1u << seat->home % 32;
  seat->is_dirty = false, pager->roster.dirty--;
}

/* Copies `listed` of the list's indices to the device, and sends off the tray's: the first. */
static void ship(vh_call *call, vh_pager *pager, const vh_tray *tray, uint32_t listed) {
  vh_traffic *traffic = &pager->traffic;
  const vh_map *cache = pager->cache->map;
  vh_call_copy(call, traffic->indices.data, list_of(pager, tray), listed * sizeof(uint32_t));
  if (!tray->count) return;
  size_t packed = 0;
  for (int b = 0; b < cache->column_count - 1; b++) {
    const size_t bytes = cache->options.value_bytes[b];
    const vh_gather job = {
        vh_rows_of(call, (char *)traffic->rows.data + packed, vh_map_values(cache, b), bytes),
        traffic->indices.data, NULL};
    vh_call_run(call, VH_PASS_gather, &job, (size_t)tray->count << job.rows.group_bits);
    packed += tray->count * bytes;
  }
  if (vh_call_ok(call))
    call->context->backend->copy_aside(call, &traffic->side, tray->rows, traffic->rows.data,
                                       packed);
}

/* The first such block from `at` on in the ring, or its head. */
static uint32_t next_chosen(const vh_roster *roster, uint32_t at, vh_choice choice) {
  for (; at != roster->head; at = roster->seats[at].newer)
    if (choice == VH_ANY_BLOCK || (choice == VH_PARTIAL_BLOCK ? roster->seats[at].is_partial
                                                              : !vh_bit_test(roster->changed, at)))
      break;
  return at;
}

/* Evicts up to `most` blocks, starting with `*at`, and returns their number. */
static uint32_t evict_tray(vh_call *call, vh_pager *pager, uint32_t *at, uint32_t most,
                           vh_choice choice) {
  vh_roster *roster = &pager->roster;
  vh_tray *tray = turn_trays(call, pager);
  uint32_t *list = list_of(pager, tray), *clean = list + most, count = 0;
  for (; count < most && *at != roster->head; count++) {
    const uint32_t index = *at;
    *at = next_chosen(roster, roster->seats[index].newer, choice);
    if (roster->seats[index].is_dirty)
      put_on_tray(pager, tray, index);
    else
      clean[count - tray->count] = index;
    vh_roster_unseat(roster, index);
  }
  memmove(list + tray->count, clean, (count - tray->count) * sizeof *list);
  ship(call, pager, tray, count);
  vh_map *cache = pager->cache->map;
  vh_map_remove(call, cache, &(vh_source){.data = pager->traffic.indices.data, .count = count});
  cache->most_size -= count;
  pager->traffic.paged_out += count;
  return count;
}

void vh_traffic_evict(vh_call *call, vh_pager *pager, size_t count, vh_choice choice) {
  const vh_roster *roster = &pager->roster;
  if (!vh_call_ok(call) || (choice == VH_PARTIAL_BLOCK && !roster->partial)) return;
  uint32_t at = next_chosen(roster, roster->seats[roster->head].newer, choice);
  if (at == roster->head) return;
  while (count && at != roster->head && vh_call_ok(call))
    count -= evict_tray(call, pager, &at, (uint32_t)VH_MIN(count, pager->traffic.room), choice);
  vh_grid_list_holes(call, pager->cache);
}

void vh_traffic_write_back(vh_call *call, vh_pager *pager) {
  vh_roster *roster = &pager->roster;
  vh_traffic_evict(call, pager, SIZE_MAX, VH_PARTIAL_BLOCK);
  for (uint32_t at = roster->seats[roster->head].older; roster->dirty && vh_call_ok(call);) {
    vh_tray *tray = turn_trays(call, pager);
    for (; roster->dirty && tray->count < pager->traffic.room; at = roster->seats[at].older)
      if (roster->seats[at].is_dirty) put_on_tray(pager, tray, at);
    ship(call, pager, tray, tray->count);
  }
}

/* ---- In ---- */

static void admit_keys(vh_call *call, vh_pager *pager, const vh_tray *tray) {
  vh_traffic *traffic = &pager->traffic;
  int32_t *keys = (int32_t *)list_of(pager, tray);
  for (size_t n = 0; n < tray->count; n++)
    memcpy(keys + 3 * n, vh_key_of_home(pager, tray->homes[n]), sizeof(int32_t[3]));
  vh_call_copy(call, traffic->keys.data, keys, tray->count * sizeof(int32_t[3]));
  vh_map_add_keys_alone(call, pager->cache->map, traffic->keys.data, tray->count,
                        traffic->indices.data, NULL);
}

static void unload(vh_call *call, const vh_pager *pager, const vh_tray *tray) {
  const vh_map *cache = pager->cache->map;
  const char *rows = tray->rows;
  for (int b = 0; b < cache->column_count - 1; b++) {
    const size_t bytes = cache->options.value_bytes[b];
    const vh_unloading job = {vh_rows_of(call, vh_map_values(cache, b), rows, bytes),
                              pager->traffic.indices.data};
    vh_call_run(call, VH_PASS_unload, &job, (size_t)tray->count << job.rows.group_bits);
    rows += tray->count * bytes;
  }
}

void vh_traffic_fetch(vh_call *call, vh_pager *pager, const uint32_t *homes, size_t count) {
  vh_traffic *traffic = &pager->traffic;
  if (count) vh_traffic_drain(call, pager);
  vh_tray *tray = &traffic->trays[!traffic->on_bus];
  for (size_t done = 0; done < count && vh_call_ok(call); done += tray->count) {
    tray->count = (uint32_t)VH_MIN(count - done, traffic->room);
    memcpy(tray->homes, homes + done, tray->count * sizeof *homes);
    start_crew(pager, tray, false, 0);
    admit_keys(call, pager, tray);
    vh_crew_finish(traffic->crew);
    unload(call, pager, tray);
    uint32_t *indices = list_of(pager, tray);
    if (!vh_call_copy_and_wait(call, indices, traffic->indices.data, tray->count * sizeof *indices))
      return;
    for (uint32_t n = 0; n < tray->count; n++)
      vh_roster_seat(&pager->roster, indices[n], tray->homes[n]);
    traffic->paged_in += tray->count;
  }
}
