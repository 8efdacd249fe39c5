/* The grid on the host: a map of blocks, and the scratch for fusing a frame into it. */
#ifndef VH_HOST_GRID_H
#define VH_HOST_GRID_H

#include <voxhash/grid.h>

#include "host/channel/channel.h"
#include "host/map/map.h"
#include "host/paging/paging.h"
#include "host/scan/scan.h"
#include "host/space/space.h"

/* What mesh updates keep from one to the next; all zero before the first. */
typedef struct vh_piece_record {
  vh_buffer buffer;
  size_t capacity; /* that it is laid out for */
  uint32_t min_views;
} vh_piece_record;

/* The storage that a call began with, kept while the grid grows for it. */
typedef struct vh_former_storage {
  vh_map *map;
  vh_buffer lists, changed;
} vh_former_storage;

/* See kernels/grid/changes.h. All zero until a distance field is updated. */
typedef struct vh_change_log {
  vh_buffer stamps;
  uint64_t now, meshed;
} vh_change_log;

struct vh_grid {
  vh_map *map;
  double voxel_size_m;
  vh_grid_options options; /* complete; the map has the current capacity */
  vh_buffer state;         /* a vh_grid_state */
  vh_buffer lists;         /* laid out for the map's capacity */
  vh_buffer pixels;
  vh_buffer changed; /* see vh_blocks */
  vh_change_log log;
  vh_piece_record pieces;
  vh_scan_scratch scans;
  vh_buffer casting; /* a vh_cast_state */
  vh_former_storage former;
  vh_pager *pager; /* with a budget; `map` is then a cache */
  vh_free_space space;
  vh_channel channels[VH_MAX_CHANNELS]; /* the options point here */
};

/* These two take complete options. */
static inline bool vh_is_capped(const vh_grid_options *options) {
  return options->max_weight < (int)VH_MAX_WEIGHT;
}

static inline bool vh_has_extras(const vh_grid_options *options) {
  return options->free_space || options->channel_count || vh_is_capped(options);
}

/* NULL without colour. `map` is the grid's, or a copy of it. */
static inline uint64_t *vh_tints_in(const vh_grid *grid, const vh_map *map) {
  return grid->options.depth_only ? NULL : vh_map_values(map, 1);
}

static inline float vh_levels_per_voxel(const vh_grid *grid) {
  return VH_DISTANCE_LEVELS / (float)grid->options.truncation_voxels;
}

/* The grid that has all the blocks. It may not be up to date; see VH_USE_WHOLE. */
static inline vh_grid *vh_whole_of(vh_grid *grid) {
  return grid->pager ? vh_pager_whole(grid->pager) : grid;
}

/* Checks options and fills in their defaults. */
vh_status vh_grid_complete_options(double voxel_size_m, vh_grid_options *options);

/* All that it holds; the part of that which a capacity takes; the scratch that calls have left. */
size_t vh_grid_bytes(const vh_grid *grid);
size_t vh_grid_storage_bytes(const vh_grid *grid, size_t capacity);
size_t vh_grid_scratch_bytes(const vh_grid *grid);
void vh_grid_release_scratch(vh_call *call, vh_grid *grid);

/* Points the job at the grid's map, state and lists. */
void vh_grid_attach(const vh_grid *grid, vh_fusion *job);

/* Must follow any step that erases blocks, so that fusion can reuse their indices without a search.
 * It neither waits nor allocates. */
void vh_grid_list_holes(vh_call *call, const vh_grid *grid);

/* Changes the capacity. On failure nothing changes. */
void vh_grid_resize(vh_call *call, vh_grid *grid, size_t capacity);

/* The same for a call that may grow again, and fail then. It must end the growth, which goes back
 * to the first storage if the call has failed. */
void vh_grid_grow(vh_call *call, vh_grid *grid, size_t capacity);
void vh_grid_end_growth(vh_call *call, vh_grid *grid);

/* Fills in the default stride of items that have `item_bytes`. */
vh_status vh_stride_check(size_t *stride, size_t item_bytes, size_t alignment, const char *name);
vh_status vh_color_type_check(vh_color_type type);

/* `name` is for messages: "camera", or which one. */
vh_status vh_camera_check(const vh_camera *camera, const char *name, vh_lens *lens);

/* Checks a frame, fills in its defaults, and derives what the passes need of its camera. */
vh_status vh_frame_check(const vh_grid *grid, vh_frame *frame, vh_optics *optics,
                         vh_images *images);
void vh_pose_explain(vh_call *call, vh_pose_fault fault, double voxel_size_m);

/* Returns where the device can read an image. With no memory in `layout`, that is only sized. */
const void *vh_image_bring(vh_call *call, vh_layout *layout, const void *image, size_t bytes,
                           size_t alignment, const char *name);

/* Checks what all queries at points take. */
vh_status vh_query_check(const float *points, size_t count, int min_views);

/* Brings the host images of any number of shots to the device, in one temporary. */
void vh_shots_bring(vh_call *call, vh_posed_shot *shots, size_t count);

/* All the temporaries that applying the shots takes. */
size_t vh_shots_staged_bytes(vh_call *call, const vh_grid *grid, const vh_posed_shot *shots,
                             size_t count);

/* Turns the latest failure's message into one about a frame of a batch. */
vh_status vh_blame_frame(vh_status status, size_t number);

/* Integrates the blocks that the job has marked. A growing grid waits for the verdict, and returns
 * false if it had to make room: then attach the job and mark again. */
bool vh_grid_integrate(vh_call *call, vh_grid *grid, vh_fusion *job);

/* Applies checked shots, in order and whole or not at all, within a call that vh_map_begin_batch
 * began. It changes the array. */
void vh_grid_apply(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count);

/* The same, in the grid's own map, also if that is a cache. */
void vh_grid_apply_here(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count);

/* Its later steps, for shots that are on the device: those for the voxels, and those with them for
 * a grid that has extras. */
void vh_grid_apply_shots(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count);
void vh_grid_apply_extras(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count);

/* Checks a caller's frame, and makes it a shot for vh_grid_apply. */
vh_status vh_shot_of(const vh_grid *grid, const vh_frame *frame, vh_action action,
                     vh_posed_shot *posed);

#endif
