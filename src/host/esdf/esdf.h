/* The distance field on the host. See kernels/esdf/tile.h for how it is kept. */
#ifndef VH_HOST_ESDF_H
#define VH_HOST_ESDF_H

#include <voxhash/esdf.h>

#include "host/paging/paging.h"

/* Each stage has a queue of tiles to compute, and the first one more, of tiles to read. */
#define VH_UNREAD_QUEUE VH_ESDF_STAGES
#define VH_QUEUES (VH_ESDF_STAGES + 1)

/* On the device. */
typedef struct vh_esdf_counts {
  uint32_t queued[VH_QUEUES], wishes;
} vh_esdf_counts;

struct vh_esdf {
  vh_context *context; /* held */
  vh_grid *grid;
  double voxel_size_m, range_m;
  uint32_t min_views;
  uint32_t radius; /* in voxels: the range, and a margin for interpolating */
  vh_map *stages[VH_ESDF_STAGES];
  vh_buffer counts, queues[VH_QUEUES], wishes;
  size_t wish_room;
  /* The earliest stamp that is news. Zero before the first update and after a failed one, which
   * makes the next compute everything. */
  uint64_t fresh_from;
};

static inline vh_tiles vh_tiles_of(const vh_esdf *esdf, int stage) {
  const vh_map *map = esdf->stages[stage];
  return (vh_tiles){map->storage.store, vh_map_values(map, 0), vh_map_values(map, 1)};
}

static inline vh_likeness *vh_likenesses_of(const vh_esdf *esdf) {
  return vh_map_values(esdf->stages[0], 2);
}

static inline uint32_t vh_full_nearness(const vh_esdf *esdf) { return esdf->radius * esdf->radius; }

#endif
