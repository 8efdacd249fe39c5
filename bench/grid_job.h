/* What the rows on a grid share: a scene's frames on the device, and grids fused from them. */
#ifndef BENCH_GRID_JOB_H
#define BENCH_GRID_JOB_H

#include "grid_check.h"
#include "harness.h"

/* In a row's variant. */
enum {
  HOST_IMAGES = 2, /* leave the frames in host memory */
  LENSES = 1024    /* take the images as those of two cameras in one place, with distortion */
};

typedef struct job {
  double voxel_size_m;
  scene input;
  grid_sample *sample;
} job;

/* Points the frames at copies that last until the row ends. */
void move_images_to_device(scene *input);

const scene *scene_of(const row *r);
job start_job(const row *r);
vh_grid *empty_grid(const job *work, size_t capacity, bool fixed);
vh_status fuse_all(vh_grid *grid, const scene *input, bool wait_after_each);
vh_grid *finished_grid(const job *work);
vh_grid_stats grid_stats(const vh_grid *grid);

#endif
