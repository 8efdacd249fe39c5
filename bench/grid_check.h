/* Checks a grid and its mesh against a sample of blocks, fused here in doubles by the rules that
 * grid.h states. The library's floats move a few voxels to another pixel, so nearly all, not all,
 * must agree. One frame left out changes many more. */
#ifndef BENCH_GRID_CHECK_H
#define BENCH_GRID_CHECK_H

#include <voxhash/mesh.h>

#include "scenes.h"

typedef struct grid_sample grid_sample;

/* It lasts until the row ends. */
grid_sample *grid_sample_create(const scene *input, double voxel_size_m);

void expect_voxels(const vh_grid *grid, const grid_sample *sample);
void expect_mesh(const vh_mesh *mesh, const grid_sample *sample);

#endif
