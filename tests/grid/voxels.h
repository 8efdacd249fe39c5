/* A grid's voxels, read through its map. */
#ifndef TESTS_VOXELS_H
#define TESTS_VOXELS_H

#include "scene.h"

enum { DISTANCE_SUM, SAMPLES, RED_SUM, GREEN_SUM, BLUE_SUM, COLOR_SAMPLES, FIELDS };
extern const char *const field_names[FIELDS];

/* A copy in host memory. */
typedef struct snapshot {
  vh_map *map;
  size_t blocks;
  int32_t *indices;
  int buffers; /* of voxels; any others are channels */
} snapshot;

/* Either buffer may be NULL, which stands for zeros. */
typedef struct block {
  const uint64_t *words[2];
} block;

snapshot snapshot_take(const vh_grid *grid);
void snapshot_free(snapshot *s);
const int32_t *snapshot_key(const snapshot *s, size_t number);
block snapshot_find(const snapshot *s, const int32_t *key);
uint32_t block_field(block b, int voxel, int field);

/* Counts a block of zeros as absent. */
void check_same_voxels(const vh_grid *got, const vh_grid *want);
/* The same voxels, in the same blocks at the same indices. */
void check_same_blocks(const vh_grid *got, const vh_grid *want);

#endif
