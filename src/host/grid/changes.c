/* Sharing the record of changed blocks; see kernels/grid/changes.h. */
#include "blocks.h"

static void stamp(vh_call *call, vh_grid *grid, uint64_t recall_after) {
  vh_change_log *log = &grid->log;
  const uint32_t capacity = grid->map->storage.store.capacity, words = vh_word_count(capacity);
  vh_call_extend(call, &log->stamps, (size_t)words * 32 * sizeof(uint64_t));
  const vh_stamping job = {{grid->changed.data, capacity, 0},
                           grid->changed.data,
                           log->stamps.data,
                           ++log->now,
                           recall_after};
  vh_call_run(call, VH_PASS_stamp_changes, &job, words);
}

void vh_grid_stamp_changes(vh_call *call, vh_grid *grid) { stamp(call, grid, UINT64_MAX); }

void vh_grid_recall_changes(vh_call *call, vh_grid *grid) {
  if (!grid->log.stamps.data) return;
  stamp(call, grid, grid->log.meshed);
  if (vh_call_ok(call)) grid->log.meshed = grid->log.now;
}
