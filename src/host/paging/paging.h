/* What the grid's calls do about a byte budget.
 *
 * A grid with a budget has a pager. Its own map is then only a cache, and behind that stands an
 * ordinary grid on the CPU with the whole scene. Frames and scans go into the cache. Every other
 * call begins with VH_USE_WHOLE, and needs to know no more. */
#ifndef VH_HOST_PAGING_H
#define VH_HOST_PAGING_H

#include "host/grid/blocks.h"

/* ---- paging.c ---- */

/* Where a budgeted grid's whole scene is made. Checks the options, and takes the budget out. */
vh_status vh_pager_open_host(vh_context *device, vh_grid_options *options, vh_context **host);

/* Puts a cache in front of a grid on such a context. It takes that grid over, also if it fails. */
vh_status vh_pager_wrap(vh_grid *whole, const vh_grid_options *given, vh_grid **grid);

/* Frees all but the cache. `pager` may be NULL. */
void vh_pager_destroy(vh_pager *pager);

typedef enum vh_access {
  VH_KEYS, /* needs no voxel. Also must come before and after erasing blocks in the cache */
  VH_READS,
  VH_WRITES /* changes voxels or blocks, so the cache is emptied */
} vh_access;

/* Brings the whole scene up to date for such an access. Waits. */
vh_status vh_pager_settle(vh_pager *pager, vh_access access);
vh_grid *vh_pager_whole(const vh_pager *pager);

/* The grid that has all the blocks. It may not be up to date; see VH_USE_WHOLE. */
static inline vh_grid *vh_whole_of(vh_grid *grid) {
  return grid->pager ? vh_pager_whole(grid->pager) : grid;
}

/* In a function that returns a status: makes `grid` the grid that holds the whole scene. That one's
 * calls stage arrays that are on the budgeted grid's device. */
#define VH_USE_WHOLE(grid, access)                                                                 \
  do {                                                                                             \
    if (!(grid) || !(grid)->pager) break;                                                          \
    VH_TRY(vh_pager_settle((grid)->pager, access));                                                \
    (grid) = vh_pager_whole((grid)->pager);                                                        \
  } while (0)

/* Takes the host memory of so many reserved blocks now, not when they first reach it. The pager
 * must be settled. */
void vh_pager_populate(vh_pager *pager, size_t blocks);

/* Adds the whole scene to the cache's own figures. */
vh_status vh_pager_complete_stats(vh_pager *pager, vh_grid_stats *stats);

/* Whether the cache can serve a call that reads: it has every block, a ray cast's scratch if that
 * is wanted, and no array to stage. It fetches the blocks if they fit. Arrays may be NULL. */
bool vh_pager_serves(vh_call *call, vh_pager *pager, const void *const *arrays, size_t count,
                     bool casts);

/* A word on the device that is zero if the scene has no block. */
const uint32_t *vh_pager_any_block(vh_call *call, vh_pager *pager);

/* ---- faults.c ---- */

/* Comes once a frame or scan has its scratch, before it first marks. `pager` may be NULL. */
void vh_pager_prepare(vh_call *call, vh_pager *pager, bool removes, size_t shots);

/* Whether marking must list absent blocks also for a removal. `pager` may be NULL. */
bool vh_pager_lists_absent(const vh_pager *pager);

/* Before and after integrating. The second returns false if the job must mark again. */
void vh_pager_screen(vh_call *call, vh_pager *pager, const vh_fusion *job);
bool vh_pager_heed(vh_call *call, vh_pager *pager, vh_verdict verdict, uint32_t size);

/* ---- fitting.c ---- */

/* A frame or a scan, as a step that can be taken on any grid. */
typedef struct vh_work {
  /* With `as_new`, a removal is to fuse instead. */
  void (*run)(vh_call *call, vh_grid *grid, const void *input, bool as_new);
  const void *input;
  size_t staged_bytes; /* of the temporaries that it takes on the budgeted grid's device */
  const char *name;
} vh_work;

/* Runs it within the budget, or fails with the budget that it needs. */
void vh_pager_run(vh_call *call, vh_pager *pager, const vh_work *work);

/* Frames, and how any grid takes some of them. Applying changes the shots that it is given. */
typedef struct vh_shot_batch {
  const vh_posed_shot *shots;
  size_t count;
  void (*apply)(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count);
  size_t (*staged_bytes)(vh_call *call, const vh_grid *grid, const vh_posed_shot *shots,
                         size_t count);
} vh_shot_batch;

/* Applies them within the budget: at once if they fit, and else in turn. */
void vh_pager_apply(vh_call *call, vh_pager *pager, vh_shot_batch frames);

#endif
