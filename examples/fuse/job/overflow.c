#include "overflow.h"

#include "base/console.h"
#include "cluster/exchange.h"
#include "cluster/ranks.h"

#include <stdlib.h>

static bool count_halvings(const vh_grid *grid, uint64_t *total, failure *why) {
  vh_grid_stats stats = {.struct_size = sizeof stats};
  const bool ok = succeeded(vh_grid_get_stats(grid, &stats), "query the grid", why);
  int64_t sum = (int64_t)stats.halvings;
  sum_over_ranks(&sum, 1);
  *total = (uint64_t)sum;
  return all_succeeded(ok, why);
}

/* A voxel that was ever halved has kept at least half the most samples: the top bit of its count.
 */
static bool may_be_halved(const uint64_t *sums) {
  uint64_t bits = 0;
  for (int i = 0; i < VH_BLOCK_VOXELS; i++) bits |= sums[i];
  return bits >> 39 & 1;
}

/* Together: the blocks of all ranks that may have a halved voxel. */
static bool find_full_blocks(const vh_grid *grid, block_list *full, failure *why) {
  const size_t most = blocks_in_batch(grid, 1 << 21);
  const size_t words = vh_grid_block_bytes(grid) / sizeof(uint64_t);
  uint64_t *sums = must_allocate(most * words, sizeof *sums);
  block_list own = {0};
  bool ok = list_blocks(grid, VH_BLOCKS_OBSERVED, &own, why);
  size_t found = 0;
  for (size_t first = 0; ok && first < own.count; first += most) {
    const block_list batch = batch_of(own, first, most);
    ok = get_blocks(grid, batch, sums, why);
    for (size_t i = 0; i < batch.count; i++)
      if (may_be_halved(sums + i * words)) own.codes[found++] = batch.codes[i];
  }
  full->codes = gather_from_ranks(own.codes, found, sizeof *own.codes, &full->count);
  sort_blocks(full);
  free(own.codes), free(sums);
  return all_succeeded(ok, why);
}

/* Erases all but the full blocks, and lists those that are left. */
static block_list keep_only(courier *post, block_list full) {
  block_list all = {0};
  post->ok = post->ok && list_blocks(post->source, VH_BLOCKS_ALLOCATED, &all, post->why);
  const block_list others = compare_blocks(all, full, false),
                   kept = compare_blocks(all, full, true);
  post->ok = post->ok && erase_blocks(post->source, others, post->why);
  free(all.codes), free(others.codes);
  return kept;
}

/* Together: the ranks that are `giving` move their full blocks to one rank. */
static void hand_over(courier *post, block_list full, bool giving, int to) {
  const block_list kept = giving ? keep_only(post, full) : (block_list){0};
  vh_block_box *boxes = must_allocate(rank_count(), sizeof *boxes);
  boxes[to] = all_of_space();
  send_blocks(post, kept, boxes);
  free(boxes), free(kept.codes);
}

/* `relay` starts as this rank's grid did. The full blocks begin on rank 0, as they were loaded. */
static bool fuse_in_turn(fuse_job *job, vh_grid *relay, block_list full, block_list held,
                         failure *why) {
  courier post = {relay, relay, .erases = true, .ok = true, why};
  hand_over(&post, full, own_rank() != 0, 0);
  const block_list seen = compare_blocks(held, full, true);
  for (int rank = 0; rank < rank_count(); rank++) {
    if (rank == own_rank() && seen.count) post.ok = post.ok && fuse_again(job, relay, why);
    if (rank + 1 < rank_count()) hand_over(&post, full, rank == own_rank(), rank + 1);
  }
  free(seen.codes);

  const block_list mended = keep_only(&post, full); /* empty but on the last rank */
  post.target = job->grid;
  post.ok = post.ok && erase_blocks(job->grid, full, why);
  send_blocks(&post, mended, job->regions);
  free(mended.codes);
  return all_succeeded(post.ok, why);
}

bool mend_overflow(fuse_job *job, block_list held, failure *why) {
  int64_t loaded = (int64_t)job->halvings;
  sum_over_ranks(&loaded, 1);
  if (!count_halvings(job->grid, &job->halvings, why)) return false;
  if (job->halvings == (uint64_t)loaded) return true;
  console_warn("some voxels have over 65,535 samples, so the order of frames matters; the ranks "
               "now fuse those again, in turn");
  block_list full = {0};
  vh_grid *relay = NULL;
  const bool ok =
      find_full_blocks(job->grid, &full, why) && all_succeeded(open_grid(job, &relay, why), why) &&
      fuse_in_turn(job, relay, full, held, why) && count_halvings(relay, &job->halvings, why);
  vh_grid_destroy(relay);
  free(full.codes);
  return ok;
}
