/* The steps that a grid's calls take for its free space. Each does nothing on a
 * grid without `free_space`. */
#ifndef VH_HOST_SPACE_H
#define VH_HOST_SPACE_H

#include "host/grid/blocks.h"

/* ---- record.c ---- */

/* Checks the options of occupancy.h, and fills in their defaults. */
vh_status vh_space_complete_options(vh_grid_options *options);

void vh_space_create(vh_call *call, vh_grid *grid);

/* Raises a fixed capacity by the factor that the grid's has just risen by. */
void vh_space_reserve(vh_call *call, vh_grid *grid, size_t former_blocks);

/* `map` may be NULL. */
vh_regions vh_regions_of(const vh_map *map);

/* Clears a part of space, if it is not NULL, and frees the regions that hold nothing. */
void vh_space_erase(vh_call *call, vh_grid *grid, const vh_culling *part);

/* Makes unknown the voxels that hold a reading in these blocks. The keys are on the device. */
void vh_space_erase_hits(vh_call *call, vh_grid *grid, const int32_t *keys, size_t count);

/* ---- sweep.c. A frame or scan looks, makes room, is fused, and sweeps. ---- */

/* The most that a fixed-capacity grid's outlooks can take. */
size_t vh_outlook_most_bytes(const vh_grid_options *options);

/* Builds the outlook of a shot whose images are on the device. */
vh_surveying vh_space_look(vh_call *call, vh_grid *grid, const vh_posed_shot *posed);

/* The same for a scan of `count` points, once its pose is read. */
vh_surveying vh_space_look_around(vh_call *call, vh_grid *grid, const vh_scanning *scan,
                                  size_t count);

/* Allocates the regions in sight. If a fixed capacity is too small, the fusion that must follow is
 * refused. A growing grid waits. */
void vh_space_make_room(vh_call *call, vh_grid *grid, vh_surveying *job);

/* Records the free space and carves, unless the fusion was refused. Never waits or allocates. */
void vh_space_sweep(vh_call *call, vh_grid *grid, vh_surveying *job);

/* The same for a scan. */
void vh_space_sweep_around(vh_call *call, vh_grid *grid, vh_surveying *job, const vh_scanning *scan,
                           size_t count);

/* ---- merge.c. The first step makes room and may fail; the second follows the blocks' merge. ----
 */

typedef struct vh_space_merge {
  vh_region_merging job;
  vh_map *reached, *copy;
  size_t count;
} vh_space_merge;

vh_space_merge vh_space_begin_merge(vh_call *call, vh_grid *grid, const vh_grid *other,
                                    const vh_merging *blocks);
void vh_space_end_merge(vh_call *call, vh_grid *grid, vh_space_merge *merge);

/* ---- fade.c ---- */

vh_fading vh_fading_of(const vh_grid *grid);

/* Erases the blocks that a pass has doomed. */
void vh_free_faded(vh_call *call, vh_grid *grid, const vh_fading *job);

/* Applies `max_weight` to the blocks of vh_visited_of. */
void vh_cap_weights(vh_call *call, const vh_grid *grid);

#endif
