/* The grid on the host: a map of blocks, and the scratch for fusing a frame into it. */
#ifndef VH_HOST_GRID_H
#define VH_HOST_GRID_H

#include <voxhash/grid.h>

#include "host/map/map.h"

struct vh_grid {
  vh_map *map;
  double voxel_size_m;
  vh_grid_options options; /* complete; the map has the current capacity */
  vh_buffer state;         /* a vh_grid_state */
  vh_buffer lists;         /* laid out for the map's capacity */
  vh_buffer pixels;
  vh_buffer changed; /* see vh_blocks */
  vh_buffer casting; /* a vh_cast_state */
};

/* Checks options and fills in their defaults. */
vh_status vh_grid_complete_options(double voxel_size_m, vh_grid_options *options);

/* Points the job at the grid's map, state and lists. */
void vh_grid_attach(const vh_grid *grid, vh_fusion *job);

/* Changes the capacity. On failure nothing changes. */
void vh_grid_resize(vh_call *call, vh_grid *grid, size_t capacity);

/* `name` is for messages: "camera", or which one. */
vh_status vh_camera_check(const vh_camera *camera, const char *name, vh_lens *lens);

/* Checks a frame, fills in its defaults, and derives what the passes need of its camera. */
vh_status vh_frame_check(const vh_grid *grid, vh_frame *frame, vh_optics *optics,
                         vh_images *images);
void vh_pose_explain(vh_call *call, vh_pose_fault fault, double voxel_size_m);

#endif
