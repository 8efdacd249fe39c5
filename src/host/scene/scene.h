/* A grid with all of its parts. */
#ifndef VH_HOST_SCENE_H
#define VH_HOST_SCENE_H

#include "host/channel/channel.h"
#include "host/paging/paging.h"
#include "host/space/space.h"

/* Checks options and fills in their defaults. */
vh_status vh_grid_complete_options(double voxel_size_m, vh_grid_options *options);

#endif
