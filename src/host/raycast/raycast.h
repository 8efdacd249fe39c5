/* Ray casting as a step of another call. */
#ifndef VH_HOST_RAYCAST_H
#define VH_HOST_RAYCAST_H

#include <voxhash/raycast.h>

#include "host/paging/paging.h"

/* Checks what all queries at points take. */
vh_status vh_query_check(const float *points, size_t count, int min_views);

/* Checks all but the pose's numbers and the arrays' places. */
vh_status vh_raycast_check(const vh_grid *grid, const vh_raycast *raycast);

/* Swaps the arrays that are in host memory for temporaries on the device. A grid with a budget
 * leaves that to the cast. */
void vh_raycast_place_outputs(vh_call *call, const vh_grid *grid, vh_raycast *raycast);

/* Casts a view that would pass that check into arrays on the device. The pose may be in either
 * memory. Without a budget it never waits, and allocates only the first time, if the grid can grow.
 */
void vh_grid_cast(vh_call *call, vh_grid *grid, const vh_raycast *raycast);

/* The same in the grid's own map. Returns the job, for passes that follow its rays. */
vh_casting vh_grid_cast_here(vh_call *call, vh_grid *grid, const vh_raycast *raycast);

#endif
