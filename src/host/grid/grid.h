/* The grid on the host: a map of blocks, and all that its parts keep beside that. */
#ifndef VH_HOST_GRID_H
#define VH_HOST_GRID_H

#include <voxhash/channel.h>

#include "host/map/map.h"

typedef struct vh_pager vh_pager;

typedef struct vh_scan_store {
  vh_buffer buffer;
  size_t count; /* that it is laid out for */
} vh_scan_store;

/* Reused from scan to scan. All zero before the first, unless the capacity is fixed. */
typedef struct vh_scan_scratch {
  vh_scan_store points, centroids;
} vh_scan_scratch;

typedef struct vh_free_space {
  vh_map *map;       /* see kernels/space/record.h; NULL if there is none */
  vh_buffer outlook; /* a vh_outlook_state, depths and tiles */
  vh_buffer keys;    /* of the regions in sight */
} vh_free_space;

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
  vh_context *context; /* held */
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

/* ---- grid.c ---- */

/* An empty grid with no scratch and no record of free space. Both options are complete. */
vh_status vh_grid_open(vh_context *context, double voxel_size_m, const vh_grid_options *options,
                       const vh_map_options *blocks, vh_grid **grid);

/* Frees all but the pager. `grid` may be NULL. */
void vh_grid_close(vh_grid *grid);

/* The figures of the grid's own map, also if that is a cache. Waits. */
vh_status vh_grid_read_stats(const vh_grid *grid, vh_grid_stats *stats);

/* All that it holds; the part of that which a capacity takes; the scratch that calls have left. */
size_t vh_grid_bytes(const vh_grid *grid);
size_t vh_grid_storage_bytes(const vh_grid *grid, size_t capacity);
size_t vh_grid_scratch_bytes(const vh_grid *grid);
void vh_grid_release_scratch(vh_call *call, vh_grid *grid);
void vh_scan_scratch_destroy(vh_call *call, vh_scan_scratch *scratch);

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

/* ---- camera.c ---- */

extern const double vh_identity_pose[16];

/* `name` is for messages: "camera", or which one. */
vh_status vh_camera_check(const vh_camera *camera, const char *name, vh_lens *lens);

const char *vh_why_not_rigid(vh_pose_fault fault);
void vh_pose_explain(vh_call *call, vh_pose_fault fault, double voxel_size_m);

/* Fails the call unless the pose is in host memory and good. */
bool vh_host_pose_check(vh_call *call, const double *pose, double voxel_size_m, const char *name);

/* Returns where the device can read an image. With no memory in `layout`, that is only sized. */
const void *vh_image_bring(vh_call *call, vh_layout *layout, const void *image, size_t bytes,
                           size_t alignment, const char *name);

/* Turns the latest failure's message into one about a frame of a batch. */
vh_status vh_blame_frame(vh_status status, size_t number);

#endif
