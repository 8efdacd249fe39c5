/* A grid with all of its parts. */
#ifndef VH_HOST_SCENE_H
#define VH_HOST_SCENE_H

#include "host/channel/channel.h"
#include "host/paging/paging.h"
#include "host/space/space.h"

/* Checks options and fills in their defaults. */
vh_status vh_grid_complete_options(double voxel_size_m, vh_grid_options *options);

/* Makes a grid without a budget. `grid` is set only on success. */
typedef vh_status vh_grid_maker(vh_context *context, vh_grid_options options, const void *recipe,
                                vh_grid **grid);

/* Checks a caller's arguments, and calls `make`. With a budget, that makes the whole scene. */
vh_status vh_grid_make(vh_context *context, const vh_grid_options *options, vh_grid_maker *make,
                       const void *recipe, vh_grid **grid);

#endif
