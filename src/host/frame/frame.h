/* Fusing frames, as a step of another call. */
#ifndef VH_HOST_FRAME_H
#define VH_HOST_FRAME_H

#include "host/channel/channel.h"
#include "host/paging/paging.h"
#include "host/space/space.h"

/* ---- frame.c ---- */

/* Fills in the default stride of items that have `item_bytes`. */
vh_status vh_stride_check(size_t *stride, size_t item_bytes, size_t alignment, const char *name);
vh_status vh_color_type_check(vh_color_type type);

/* Checks a caller's frame, and makes it a shot for vh_grid_apply. */
vh_status vh_shot_of(const vh_grid *grid, const vh_frame *frame, vh_action action,
                     vh_posed_shot *posed);

/* Brings the host images of any number of shots to the device, in one temporary. */
void vh_shots_bring(vh_call *call, vh_posed_shot *shots, size_t count);

/* All the temporaries that applying the shots takes. */
size_t vh_shots_staged_bytes(vh_call *call, const vh_grid *grid, const vh_posed_shot *shots,
                             size_t count);

/* ---- fuse.c and extras.c ---- */

/* Integrates the blocks that the job has marked. A growing grid waits for the verdict, and returns
 * false if it had to make room: then attach the job and mark again. */
bool vh_grid_integrate(vh_call *call, vh_grid *grid, vh_fusion *job);

/* Applies checked shots, in order and whole or not at all, within a call that vh_map_begin_batch
 * began. It changes the array. */
void vh_grid_apply(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count);

/* Its later steps, for shots that are on the device: those for the voxels, and those with them for
 * a grid that has extras. */
void vh_grid_apply_shots(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count);
void vh_grid_apply_extras(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count);

#endif
