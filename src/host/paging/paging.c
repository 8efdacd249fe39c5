/* The pager's life, and its part in the calls that see the whole scene. */
#include <stdlib.h>

#include "pager.h"

vh_status vh_pager_open_host(vh_context *device, vh_grid_options *options, vh_context **host) {
  VH_REQUIRE(!options->fixed_capacity,
             "a grid with `memory_budget_bytes` waits and takes host memory as its scene grows, so "
             "it cannot have `fixed_capacity`; set only one of them");
  VH_REQUIRE(options->memory_budget_bytes <= device->total_bytes,
             "the memory budget of %zu bytes is more than all that the device has, %zuM; give less",
             options->memory_budget_bytes, (size_t)(device->total_bytes >> 20));
  options->struct_size = sizeof *options;
  options->memory_budget_bytes = 0;
  return vh_host_context_create(device, host);
}

static size_t suspect_bytes(const vh_pager *pager) {
  return (pager->most_blocks + (size_t)1) * sizeof *pager->suspects;
}

static void equip(vh_call *call, vh_pager *pager) {
  vh_budget_open(call, pager);
  pager->spare_samples = vh_whole_size(pager) ? 0 : VH_MAX_WEIGHT;
  pager->most_blocks =
      vh_pager_stays_on_host(pager) ? 1 : vh_budget_blocks(pager, vh_budget_other_bytes(pager));
  pager->suspects = vh_pager_share(call, pager, suspect_bytes(pager));
  if (!pager->suspects) return;
  pager->suspect_count = (uint32_t *)(pager->suspects + pager->most_blocks);
  pager->wishes = malloc(pager->most_blocks * sizeof *pager->wishes);
  if (!pager->wishes) vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for paging");
  vh_roster_create(call, pager);
  vh_traffic_create(call, pager);

  /* A tracker's step casts after it has fused, when it is too late to fail. */
  vh_call host;
  vh_host_call_begin(&host, call, pager);
  vh_call_provide(&host, &pager->whole->casting, sizeof(vh_cast_state));
  vh_host_call_end(&host, call);
}

vh_status vh_open_like_whole(const vh_pager *pager, vh_context *context, vh_grid **grid) {
  vh_grid_options options = pager->whole->options;
  vh_map_options blocks = pager->whole->map->options;
  options.capacity = blocks.capacity = 1;
  return vh_grid_open(context, pager->whole->voxel_size_m, &options, &blocks, grid);
}

static vh_status create_cache(vh_pager *pager) {
  const size_t least = vh_budget_needed(pager, 1, sizeof(vh_grid_state) + sizeof(vh_desk));
  if (pager->limit < least)
    return vh_fail(
        VH_ERROR_BUDGET,
        "the memory budget of %zu bytes is too small: an empty grid needs %zu, and a frame of "
        "640 x 480 pixels usually 10M or more",
        pager->limit, least);
  VH_TRY(vh_open_like_whole(pager, pager->whole->context->served, &pager->cache));
  pager->cache->options.memory_budget_bytes = pager->limit;
  pager->cache->pager = pager;
  return VH_OK;
}

vh_status vh_pager_wrap(vh_grid *whole, const vh_grid_options *given, vh_grid **grid) {
  vh_pager *pager = malloc(sizeof *pager);
  if (pager) *pager = (vh_pager){.limit = given->memory_budget_bytes, .whole = whole};
  vh_status status =
      pager ? create_cache(pager) : vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for paging");
  if (!pager || !pager->cache) {
    vh_grid_close(whole);
    free(pager);
    return status;
  }
  vh_grid *cache = pager->cache;
  vh_call call;
  if (vh_call_begin(&call, cache->context)) equip(&call, pager);
  status = vh_call_end(&call);
  if (status == VH_OK) {
    vh_traffic_populate(pager, given->capacity);
    *grid = cache;
  } else {
    vh_pager_destroy(pager);
    vh_grid_close(cache);
  }
  return status;
}

void vh_pager_destroy(vh_pager *pager) {
  if (!pager) return;
  vh_call call;
  vh_call_begin(&call, pager->cache->context);
  call.context->backend->wait(&call); /* kernels may still read what is shared */
  vh_roster_destroy(&call, pager);
  vh_traffic_destroy(&call, pager);
  vh_pager_unshare(&call, pager, pager->suspects, suspect_bytes(pager));
  vh_call_release(&call, &pager->desk);
  vh_call_end(&call);
  vh_grid_close(pager->whole);
  free(pager->wishes);
  free(pager);
}

/* ---- The whole scene ---- */

vh_grid *vh_pager_whole(const vh_pager *pager) { return pager->whole; }

static void send_halvings(vh_call *call, vh_pager *pager) {
  uint64_t halvings = 0;
  if (!vh_call_copy_and_wait(call, &halvings, vh_halvings_of(pager->cache), sizeof halvings))
    return;
  vh_call_fill(call, vh_halvings_of(pager->cache), 0, halvings ? sizeof halvings : 0);
  *vh_halvings_of(pager->whole) += halvings;
}

vh_status vh_pager_settle(vh_pager *pager, vh_access access) {
  vh_call call;
  vh_map_begin_batch(&call, pager->cache->map);
  vh_roster_take_stock(&call, pager);
  if (access != VH_KEYS) send_halvings(&call, pager);
  if (access == VH_READS) vh_traffic_write_back(&call, pager);
  if (access == VH_WRITES) vh_traffic_evict(&call, pager, SIZE_MAX, VH_ANY_BLOCK);
  if (vh_call_ok(&call)) vh_traffic_drain(&call, pager);
  if (access == VH_WRITES) { /* which may do anything */
    pager->roster.filter_is_stale = true, pager->spare_samples = 0;
    vh_pager_delay_weighing(pager);
  }
  return vh_call_end(&call);
}

void vh_pager_populate(vh_pager *pager, size_t blocks) { vh_traffic_populate(pager, blocks); }

vh_status vh_pager_complete_stats(vh_pager *pager, vh_grid_stats *stats) {
  const vh_grid_stats cached = *stats;
  VH_TRY(vh_pager_settle(pager, VH_KEYS));
  VH_TRY(vh_grid_read_stats(pager->whole, stats));
  stats->resident_blocks = cached.blocks;
  stats->halvings += cached.halvings;
  /* Rows that no block has ever had are only addresses. */
  const size_t unused = stats->capacity - VH_MAX(pager->whole->map->storage.store.state->end,
                                                 pager->traffic.populated);
  stats->host_bytes = stats->bytes - unused * vh_grid_block_bytes(pager->whole) +
                      pager->shared_bytes + pager->roster.is_seated.bytes +
                      pager->most_blocks * (sizeof(vh_seat) + sizeof *pager->wishes);
  stats->bytes = pager->budget.used;
  stats->blocks_paged_out = pager->traffic.paged_out;
  stats->blocks_paged_in = pager->traffic.paged_in;
  return VH_OK;
}

/* ---- Reading on the device ---- */

static void fetch_all(vh_call *call, vh_pager *pager) {
  const vh_store *homes = &pager->whole->map->storage.store;
  uint32_t count = 0;
  for (uint32_t home = 0; home < homes->state->end; home++)
    if (vh_bit_test(homes->occupied, home) && !vh_roster_has(&pager->roster, home))
      pager->wishes[count++] = home;
  vh_traffic_fetch(call, pager, pager->wishes, count);
}

bool vh_pager_serves(vh_call *call, vh_pager *pager, const void *const *arrays, size_t count,
                     bool casts) {
  for (size_t i = 0; i < count; i++)
    if (arrays[i] && vh_call_is_host(call, arrays[i])) return false;
  vh_buffer *casting = &pager->cache->casting;
  const size_t more = casts ? sizeof(vh_cast_state) - casting->bytes : 0;
  if (!vh_call_ok(call) || vh_pager_stays_on_host(pager) || pager->whole->map->pins) return false;
  if (!vh_stored_blocks(pager) && !pager->roster.partial && !more) return true;
  vh_roster_take_stock(call, pager);

  /* Blocks are fetched only if the next frame will not send them away again. */
  const size_t blocks = vh_whole_size(pager);
  size_t capacity = vh_cache_capacity(pager);
  if (more || !pager->is_sized) {
    const size_t most = vh_budget_blocks(pager, vh_budget_other_bytes(pager) + more);
    capacity = pager->is_sized ? VH_MIN(capacity, most) : most;
  }
  if (!capacity || blocks + vh_tray_blocks(pager, capacity) > capacity) return false;
  vh_call_provide(call, casting, casts ? sizeof(vh_cast_state) : 0);
  if (blocks) vh_cache_size_up(call, pager);
  vh_roster_cover_homes(call, pager);
  vh_traffic_evict(call, pager, SIZE_MAX, VH_PARTIAL_BLOCK);
  if (vh_call_ok(call)) fetch_all(call, pager);
  return !vh_call_forgive(call, VH_ERROR_OUT_OF_MEMORY) && vh_call_ok(call); /* the host can */
}

const uint32_t *vh_pager_any_block(vh_call *call, vh_pager *pager) {
  uint32_t *word = &((vh_desk *)pager->desk.data)->any_block;
  vh_call_fill(call, word, vh_stored_blocks(pager) || vh_cache_size(pager), sizeof *word);
  return word;
}
