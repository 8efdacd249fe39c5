/* The recorded kitchen and the synthetic room. Each part is made at its first use and then kept. */
#ifndef BENCH_SCENES_H
#define BENCH_SCENES_H

#include "reference.h"

#include <voxhash/grid.h>

#define MAX_DEPTH_MM 4000

/* Packed images in host memory: uint16 depth and RGB8. */
typedef struct scene {
  size_t frame_count;
  vh_frame *frames;
} scene;

/* The points of the kitchen at one voxel size. */
typedef struct voxels {
  float size_m;
  const float *points;
  sequence keys, indices; /* of each point */
  reference distinct;
} voxels;

/* The folder that holds the recordings. */
void scenes_set_folder(const char *folder);
const char *scenes_folder(void);

const scene *kitchen(void);
const scene *kitchen_walk(void);
const scene *room(void);
const scene *replica(void);
const scene *tum_desk(void);

/* The same views at 320 x 240, and their first 25 at 1920 x 1080. */
const scene *small_kitchen(void);
const scene *large_kitchen(void);
const scene *small_walk(void);
const scene *large_walk(void);

size_t pixel_count(const vh_frame *frame);

/* The pixel's depth in metres, or 0 if it has no reading within MAX_DEPTH_MM. */
double depth_at(const vh_frame *frame, size_t pixel);

/* False if the pixel has no depth. */
bool point_at(const vh_frame *frame, size_t pixel, double world[3]);

/* Three floats for every pixel with depth, in order of frame and pixel. */
sequence kitchen_points(void);
const voxels *kitchen_voxels(int voxel_mm);

#endif
