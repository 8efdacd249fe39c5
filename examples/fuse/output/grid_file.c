#include "grid_file.h"

#include "cluster/funnel.h"
#include "cluster/keys.h"
#include "cluster/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <voxhash/submap.h>

/* In the funnel, a record is a block's code and then its sums. */
typedef struct saving {
  const vh_grid *grid;
  size_t record_bytes;
  block_list own;
  bool ok, ran_dry;
  failure *why;
  funnel *flow;
  const uint8_t *records; /* those that rank 0 has taken and not yet used */
  size_t bytes;
} saving;

/* The sums arrive end to end, and are spread out from the last to make room for the codes. */
static uint8_t *encode(void *argument, size_t first, size_t count, uint8_t *to) {
  saving *task = argument;
  const size_t sum_bytes = vh_grid_block_bytes(task->grid);
  task->ok = task->ok && get_blocks(task->grid, batch_of(task->own, first, count), to, task->why);
  if (!task->ok) return NULL;
  for (size_t i = count; i--;) {
    uint8_t *record = to + i * task->record_bytes;
    memmove(record + sizeof(uint64_t), to + i * sum_bytes, sum_bytes);
    memcpy(record, &task->own.codes[first + i], sizeof(uint64_t));
  }
  return to + count * task->record_bytes;
}

static const void *next_block(void *argument, int32_t key[3]) {
  saving *task = argument;
  if (!task->bytes) task->records = next_records(task->flow, &task->bytes);
  task->ran_dry = !task->records;
  if (task->ran_dry) return NULL;
  const uint64_t *record = (const uint64_t *)task->records;
  for (int axis = 0; axis < 3; axis++) key[axis] = coordinate_of(*record, axis);
  task->records += task->record_bytes, task->bytes -= task->record_bytes;
  return record + 1;
}

static bool was_saved(vh_status status, failure *why) {
  return status == VH_OK || FAIL(why, "--save: %s", vh_last_error());
}

bool save_grid(const char *path, const vh_grid *grid, uint64_t halvings, failure *why) {
  if (rank_count() == 1) return was_saved(vh_grid_save(grid, path), why);
  saving task = {grid, sizeof(uint64_t) + vh_grid_block_bytes(grid), .why = why};
  task.ok = all_succeeded(list_blocks(grid, VH_BLOCKS_OBSERVED, &task.own, why), why);
  if (!task.ok) {
    free(task.own.codes);
    return false;
  }
  int64_t count = (int64_t)task.own.count;
  sum_over_ranks(&count, 1);
  record_runs runs = {must_allocate(task.own.count, sizeof(record_run)), 0};
  for (size_t i = 0; i < task.own.count; i++) add_records(&runs, task.own.codes[i], 1);

  task.flow = open_funnel(&(record_source){runs, task.record_bytes, encode, &task});
  if (!own_rank()) {
    const vh_block_series series = {sizeof series, (size_t)count, halvings, next_block, &task};
    const vh_status status = vh_grid_save_blocks(grid, &series, path);
    /* Too few blocks come only from a rank that has failed, and has the better message. */
    if (!task.ran_dry) task.ok = task.ok && was_saved(status, why);
  }
  close_funnel(task.flow);
  free(runs.runs), free(task.own.codes);
  return all_succeeded(task.ok, why);
}
