/* A grid under test, and one on the CPU that gets only the frames that should have gone in. */
#ifndef TESTS_PAIR_H
#define TESTS_PAIR_H

#include "mesh.h"
#include "voxels.h"

#define VOXEL_M 0.02

enum { WIDTH = 48, HEIGHT = 36, PIXELS = WIDTH * HEIGHT };

typedef struct pair {
  vh_context *context;
  vh_grid *grid, *expected;
  vh_frame frames[2]; /* of two places that share no block */
  vh_frame blank;
} pair;

pair pair_open(vh_context *context, vh_grid_options options);
void pair_close(pair *p);
/* Compares the two grids of a pair. */
void pair_check(void *subject);
/* Fuses the frame into both, and compares them. */
void pair_fuse(pair *p, const vh_frame *frame);

#endif
