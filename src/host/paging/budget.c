/* Keeping all that a grid holds on its device within the budget.
 *
 * Scratch depends on the frames, so the cache takes what the first frame leaves. Every allocation
 * of the grid's calls is checked, and one that would not fit has the cache give its room back
 * first. */
#include "pager.h"

/* The cache passes through this capacity, since it must never hold two large ones. */
#define LEAST_BLOCKS 1

/* A shipment costs about as much as three frames, whatever its length, and takes room. */
#define TRAYS_IN_CACHE 8
#define MOST_TRAY_BYTES ((size_t)32 << 20)

uint32_t vh_tray_blocks(const vh_pager *pager, size_t capacity) {
  const size_t most = VH_DIV_UP(MOST_TRAY_BYTES, vh_grid_block_bytes(pager->whole));
  return (uint32_t)VH_MIN(VH_DIV_UP(capacity, TRAYS_IN_CACHE), most);
}

/* All on the device that depends on the cache's capacity. */
static size_t cache_bytes(const vh_pager *pager, size_t capacity) {
  const size_t tray = vh_tray_blocks(pager, capacity);
  return vh_grid_storage_bytes(pager->whole, capacity) + vh_scratch_batch_bytes(tray) +
         tray * (vh_grid_block_bytes(pager->whole) + sizeof(uint32_t) + sizeof(int32_t[3]));
}

size_t vh_budget_needed(const vh_pager *pager, size_t blocks, size_t other_bytes) {
  return cache_bytes(pager, VH_MAX(blocks, LEAST_BLOCKS)) + cache_bytes(pager, LEAST_BLOCKS) +
         other_bytes;
}

uint32_t vh_budget_blocks(const vh_pager *pager, size_t other_bytes) {
  size_t fits = 0, too_many = VH_MAP_MAX_COUNT / 2;
  while (fits + 1 < too_many) {
    const size_t middle = (fits + too_many) / 2;
    *(vh_budget_needed(pager, middle, other_bytes) <= pager->limit ? &fits : &too_many) = middle;
  }
  return (uint32_t)fits;
}

size_t vh_budget_other_bytes(const vh_pager *pager) {
  return pager->budget.used - pager->cache_bytes;
}

void vh_budget_exceed(vh_call *call, vh_pager *pager, size_t more_bytes) {
  vh_call_fail(
      call, VH_ERROR_BUDGET,
      "the memory budget of %zu bytes is too small for this call, which needs %zu and room "
      "for its blocks",
      pager->limit, vh_budget_needed(pager, 0, vh_budget_other_bytes(pager) + more_bytes));
}

/* ---- The cache's capacity ---- */

static void release_tray(vh_call *call, vh_pager *pager) {
  vh_call_release(call, &pager->traffic.rows);
  vh_call_release(call, &pager->traffic.indices);
  vh_call_release(call, &pager->traffic.keys);
  vh_scratch_destroy(call, &pager->cache->map->scratch);
  pager->traffic.room = 0;
}

static void take_tray(vh_call *call, vh_pager *pager, uint32_t room) {
  vh_traffic *traffic = &pager->traffic;
  traffic->rows = vh_call_allocate(call, room * vh_grid_block_bytes(pager->whole));
  traffic->indices = vh_call_allocate(call, room * sizeof(uint32_t));
  traffic->keys = vh_call_allocate(call, room * sizeof(int32_t[3]));
  vh_scratch_for_batch(call, pager->cache->map, room, &(vh_activation){0});
  traffic->room = room;
}

/* The cache is empty. Only a sized one has a tray, and only that ever holds a block. */
static void resize(vh_call *call, vh_pager *pager, uint32_t capacity, bool is_sized) {
  if (!vh_call_ok(call)) return;
  const size_t other_bytes = vh_budget_other_bytes(pager);
  pager->is_resizing = true;
  release_tray(call, pager);
  if (is_sized) take_tray(call, pager, vh_tray_blocks(pager, capacity));
  vh_grid_resize(call, pager->cache, capacity);
  if (!vh_call_ok(call)) release_tray(call, pager);
  pager->is_resizing = false;
  pager->is_sized = is_sized && vh_call_ok(call);
  pager->cache_bytes = pager->budget.used - other_bytes;
}

void vh_cache_size_down(vh_call *call, vh_pager *pager) {
  if (vh_cache_capacity(pager) == LEAST_BLOCKS && !pager->is_sized) return;
  vh_roster_take_stock(call, pager);
  vh_traffic_evict(call, pager, SIZE_MAX, VH_ANY_BLOCK);
  vh_traffic_drain(call, pager);
  resize(call, pager, LEAST_BLOCKS, false);
  /* A pool would keep the old cache beside the next, which has another size. */
  const vh_allocator *allocator = call->context->memory.allocator;
  if (allocator->trim && vh_call_ok(call)) allocator->trim(call);
}

void vh_cache_size_up(vh_call *call, vh_pager *pager) {
  if (pager->is_sized) return;
  vh_cache_size_down(call, pager); /* in case it failed before */
  resize(call, pager, VH_MAX(vh_budget_blocks(pager, vh_budget_other_bytes(pager)), 1), true);
}

/* ---- The accounts ---- */

static bool has_room(const vh_pager *pager, size_t bytes) {
  const size_t needed =
      vh_budget_needed(pager, vh_cache_capacity(pager), vh_budget_other_bytes(pager));
  return needed <= pager->limit && bytes <= pager->limit - needed;
}

static void make_room(vh_call *call, size_t bytes) {
  vh_pager *pager = (vh_pager *)call->budget;
  if (pager->is_resizing || has_room(pager, bytes)) return;
  vh_cache_size_down(call, pager);
  if (!has_room(pager, bytes)) vh_budget_exceed(call, pager, bytes);
}

void vh_budget_open(vh_call *call, vh_pager *pager) {
  pager->budget = (vh_budget){vh_grid_bytes(pager->cache), make_room};
  pager->cache_bytes = vh_grid_storage_bytes(pager->whole, LEAST_BLOCKS);
  call->budget = pager->cache->map->budget = &pager->budget;
  pager->desk = vh_call_zeros(call, sizeof(vh_desk));
}
