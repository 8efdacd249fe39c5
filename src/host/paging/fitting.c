/* Fitting frames, scans and batches into the budget, or saying what they need. */
#include <stdlib.h>

#include "pager.h"

/* A batch goes in at once only if its images and scratch leave most of the budget to the cache. */
#define BATCH_SHARE 4

/* Returns false, with the call as it was, if the budget is too small. */
static bool attempt(vh_call *call, vh_pager *pager, const vh_work *work) {
  if (!vh_call_ok(call)) return true;
  const int earlier = call->temporary_count;
  pager->counted = VH_NONE;
  work->run(call, pager->cache, work->input, false);
  vh_call_drop_inputs(call, earlier);
  if (pager->counted != VH_NONE) vh_call_forgive(call, VH_ERROR_FULL);
  return !vh_call_forgive(call, VH_ERROR_BUDGET);
}

/* Fuses the work into a new grid on the host, which shows its blocks and its scratch. */
static void name_budget(vh_call *call, vh_pager *pager, const vh_work *work) {
  vh_grid *probe = NULL;
  call->status = vh_open_like_whole(pager, pager->whole->context, &probe);
  vh_call host;
  if (vh_host_call_begin(&host, call, pager)) work->run(&host, probe, work->input, true);
  vh_host_call_end(&host, call);
  if (vh_call_ok(call)) {
    const size_t blocks = probe->map->storage.store.state->size;
    const size_t scratch = vh_grid_scratch_bytes(probe) + work->staged_bytes;
    const size_t needed = vh_budget_needed(pager, blocks, vh_budget_other_bytes(pager) + scratch);
    vh_call_fail(call, VH_ERROR_BUDGET,
                 "the memory budget of %zu bytes is too small for this %s, which needs %zu (%zuM) "
                 "for its %zu blocks and scratch; others may need more",
                 pager->limit, work->name, needed, VH_DIV_UP(needed, (size_t)1 << 20), blocks);
  }
  vh_grid_close(probe);
}

static void start_afresh(vh_call *call, vh_pager *pager) {
  vh_cache_size_down(call, pager);
  vh_grid_release_scratch(call, pager->cache);
}

/* A block in the cache would differ from the one that a view of the whole scene shows. */
static bool may_page(vh_call *call, const vh_pager *pager) {
  if (pager->whole->map->pins)
    vh_call_fail(call, VH_ERROR_PINNED,
                 "cannot page blocks that a view of their keys or values has pinned; release every "
                 "view first, since with a memory budget no `reserve` keeps them in place");
  return vh_call_ok(call);
}

static void run_on_host(vh_call *call, vh_pager *pager, const vh_work *work) {
  if (vh_call_ok(call) && !vh_pager_stays_on_host(pager))
    call->status = vh_pager_settle(pager, VH_WRITES);
  vh_call host;
  if (vh_host_call_begin(&host, call, pager)) work->run(&host, pager->whole, work->input, false);
  vh_host_call_end(&host, call);
}

void vh_pager_run(vh_call *call, vh_pager *pager, const vh_work *work) {
  if (!may_page(call, pager)) return;
  if (vh_pager_stays_on_host(pager)) {
    run_on_host(call, pager, work);
    return;
  }
  if (attempt(call, pager, work)) return;
  start_afresh(call, pager); /* earlier calls may have left more scratch than this one needs */
  if (attempt(call, pager, work)) return;
  start_afresh(call, pager);
  if (vh_call_ok(call)) name_budget(call, pager, work);
}

/* ---- Frames ---- */

/* Applying changes the shots, so each try has a copy. */
static void run_batch(vh_call *call, vh_grid *grid, const void *input, bool as_new) {
  const vh_shot_batch *given = input;
  vh_posed_shot few[2];
  vh_posed_shot *shots = given->count <= 2 ? few : malloc(given->count * sizeof *shots);
  if (!shots) {
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for %zu frames", given->count);
    return;
  }
  memcpy(shots, given->shots, given->count * sizeof *shots);
  if (given->count == 1) shots->shot.shares_pixels = false;
  if (as_new) shots->shot.action = VH_ACTION_FUSE;
  given->apply(call, grid, shots, given->count);
  if (shots != few) free(shots);
}

static vh_work work_of(vh_call *call, const vh_pager *pager, const vh_shot_batch *frames) {
  return (vh_work){run_batch, frames,
                   frames->staged_bytes(call, pager->cache, frames->shots, frames->count), "frame"};
}

static bool is_move(const vh_shot_batch *frames) {
  return frames->shots[frames->count - 1].shot.shares_pixels;
}

static size_t most_pixel_bytes(const vh_shot_batch *frames) {
  size_t pixels = 0;
  for (size_t i = 0; i < frames->count; i++) {
    const vh_images *images = &frames->shots[i].shot.images;
    pixels = VH_MAX(pixels, (size_t)images->width * (size_t)images->height);
  }
  return pixels * sizeof(vh_pixel);
}

/* Returns false if the batch is still to do. */
static bool apply_at_once(vh_call *call, vh_pager *pager, const vh_shot_batch *frames) {
  /* With a weight cap the frames go in one at a time anyway, so a failure could come halfway. */
  if ((vh_is_capped(&pager->whole->options) && !is_move(frames)) ||
      (pager->failed_batch && frames->count >= pager->failed_batch))
    return false;
  const vh_work work = work_of(call, pager, frames);
  const size_t scratch = VH_MIN(frames->count, VH_GROUP_SHOTS) * most_pixel_bytes(frames);
  if (work.staged_bytes + scratch > pager->limit / BATCH_SHARE) return false;
  if (attempt(call, pager, &work)) return true;
  pager->failed_batch = frames->count;
  start_afresh(call, pager);
  return false;
}

/* Returns how many blocks rehearsals found new to the cache. */
static size_t apply_in_turn(vh_call *call, vh_pager *pager, const vh_shot_batch *frames,
                            bool rehearses) {
  size_t counted = 0;
  pager->rehearses = rehearses;
  for (size_t i = 0; i < frames->count && vh_call_ok(call); i++) {
    const vh_shot_batch one = {frames->shots + i, 1, frames->apply, frames->staged_bytes};
    const vh_work work = work_of(call, pager, &one);
    vh_pager_run(call, pager, &work);
    counted += pager->counted;
    /* It is too late to fail, and the host has set aside what it takes to go on. */
    if (i && !rehearses && vh_call_forgive(call, VH_ERROR_OUT_OF_MEMORY))
      run_on_host(call, pager, &work);
    if (!vh_call_ok(call) && frames->count > 1 && !is_move(frames)) vh_blame_frame(call->status, i);
  }
  pager->rehearses = false;
  return counted;
}

/* All that can fail comes first, so that the batch goes in whole or not at all. */
static void rehearse(vh_call *call, vh_pager *pager, const vh_shot_batch *frames) {
  vh_roster_reserve(call, pager, apply_in_turn(call, pager, frames, true));
  vh_call host;
  vh_host_call_begin(&host, call, pager);
  vh_call_provide(&host, &pager->whole->pixels, most_pixel_bytes(frames));
  vh_host_call_end(&host, call);
}

void vh_pager_apply(vh_call *call, vh_pager *pager, vh_shot_batch frames) {
  if (!may_page(call, pager)) return;
  const bool is_on_host = vh_pager_stays_on_host(pager);
  if (frames.count > 1 && !is_on_host && apply_at_once(call, pager, &frames)) return;
  /* A cap applies once, after both halves of a move, so those cannot go in turn. */
  if (is_move(&frames) && (is_on_host || vh_is_capped(&pager->whole->options))) {
    run_on_host(call, pager, &(vh_work){run_batch, &frames});
    return;
  }
  if (frames.count > 1 && !is_on_host) rehearse(call, pager, &frames);
  apply_in_turn(call, pager, &frames, false);
}
