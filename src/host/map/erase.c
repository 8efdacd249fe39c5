/* The order of passes that remove keys. */
#include "map.h"

void vh_map_remove(vh_call *call, vh_map *map, const vh_source *indices) {
  const vh_store *store = &map->storage.store;
  vh_map_state *state = store->state;
  const size_t lines = store->table.lines;
  if (!vh_call_ok(call)) return;

  const vh_erasure job = {*store, *indices};
  if (indices->count <= lines) {
    vh_call_launch(call, VH_PASS_release, &job,
                   (vh_launch){.count = indices->count, .tally = &state->size, .wide_tally = true});
  } else { /* a sweep of the table is cheaper than a probe for each key */
    vh_call_run(call, VH_PASS_unmark, &job, indices->count);
    vh_call_launch(call, VH_PASS_recount, store,
                   (vh_launch){.count = vh_word_count(store->capacity), .tally = &state->size});
    vh_call_launch(call, VH_PASS_sweep, store,
                   (vh_launch){.count = 4 * lines, .tally = &state->tombstones});
  }
  map->may_have_holes = true;
  map->most_tombstones += indices->count;

  /* The device decides whether to purge, so that nothing waits. */
  const uint32_t limit = vh_tombstone_limit(store);
  if (!map->options.fixed_capacity && map->most_tombstones <= limit) return;
  vh_call_launch(call, VH_PASS_wipe, store,
                 (vh_launch){.count = 8 * lines, .gate = &state->tombstones, .gate_above = limit});
  vh_call_launch(call, VH_PASS_reenter, store,
                 (vh_launch){.count = store->capacity, .gate = &state->purging});
}
