/* What a frame updates, by brute force in double precision. Where a voxel lies within float
 * rounding of a pixel's edge, the band's edge or a half level, either outcome is allowed. */
#ifndef TESTS_GRID_MODEL_H
#define TESTS_GRID_MODEL_H

#include "map/model.h"
#include "voxels.h"

typedef struct grid_model {
  double voxel_size_m, truncation_m;
  bool depth_only;
  map_model blocks;
} grid_model;

grid_model grid_model_create(double voxel_size_m, vh_grid_options options);
void grid_model_destroy(grid_model *m);
void grid_model_fuse(grid_model *m, const vh_frame *frame);

/* Also fails if the model is empty, or too unsure to show much. */
void grid_model_check(const grid_model *m, const vh_grid *grid);

#endif
