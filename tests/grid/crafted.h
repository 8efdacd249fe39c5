/* Grids with any voxels, made by writing the file that docs/formats.md describes. */
#ifndef TESTS_CRAFTED_H
#define TESTS_CRAFTED_H

#include "voxels.h"

enum { FILE_HEADER_BYTES = 48, RECORD_KEY_BYTES = 16 };

typedef struct blob {
  uint8_t *data;
  size_t count;
} blob;

/* Sets the fields, which start as zero, of the voxel with these coordinates. */
typedef void voxel_rule(const void *argument, const int32_t *voxel, uint32_t fields[FIELDS]);

typedef struct recipe {
  double voxel_size_m, truncation_voxels;
  bool depth_only;
  int32_t first[3], last[3]; /* a box of blocks */
  voxel_rule *rule;
  const void *argument;
} recipe;

/* Any possible sums, in about half the blocks. `argument` is a `noise`. */
typedef struct noise {
  uint64_t seed;
  uint32_t most_samples;
} noise;
voxel_rule noise_rule;

/* The data of these two is the caller's to free. */
blob crafted_file(const recipe *r);
blob saved_grid(const vh_grid *grid);

vh_status load_bytes(vh_context *context, blob file, vh_grid_options options, vh_grid **grid);
vh_grid *crafted_grid(vh_context *context, const recipe *r);

/* Frees `want`. */
void check_saves_as(const vh_grid *grid, blob want);

#endif
