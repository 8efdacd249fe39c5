/* Interpolating the grid at points. */
#ifndef VH_KERNELS_RAYCAST_QUERY_H
#define VH_KERNELS_RAYCAST_QUERY_H

#include "kernels/grid/cell.h"

typedef struct vh_querying {
  vh_field field;
  const float *points;
  double voxels_per_m;
  float metres_per_level, voxels_per_level;
  bool *observed;
  float *distances, *gradients, *weights;
  vh_cell_outputs outputs;
} vh_querying;

/* Loads the cell around a point, or leaves it empty if the point's own voxel is not observed. */
VH_INLINE void vh_cell_around(vh_located_cell *at, const vh_field *field, const float *point,
                              double voxels_per_m) {
  const double exact[3] = {point[0], point[1], point[2]};
  int own = 0;
  if (!vh_place_point(exact, voxels_per_m, &at->place, &own)) return;
  vh_cell_load(at, field);
  if (!vh_cell_has(&at->cell, own)) at->cell.observed = 0;
}

VH_INLINE float vh_cell_weight(const vh_located_cell *at, const vh_field *field) {
  float shares[8], weight = 0;
  vh_cell_shares(&at->cell, at->place.within, shares);
  VH_EACH_CORNER(k)
  weight = fmaf(shares[k], (float)vh_weight(vh_cell_word(at, field->shapes, k)), weight);
  return weight;
}

/* One point. */
VH_INLINE uint64_t vh_pass_query(const vh_querying *job, size_t point) {
  vh_located_cell at = {{{0}, {0}}, {0}, {{0}, 0}};
  vh_cell_around(&at, &job->field, job->points + 3 * point, job->voxels_per_m);
  vh_reading reading = {0, {0, 0, 0}};
  if (at.cell.observed) reading = vh_cell_read(&at.cell, at.place.within);
  if (job->observed) job->observed[point] = at.cell.observed != 0;
  if (job->distances) job->distances[point] = reading.distance * job->metres_per_level;
  if (job->gradients) {
    VH_EACH_AXIS(a)(job->gradients + 3 * point)[a] = reading.gradient[a] * job->voxels_per_level;
  }
  if (job->weights) job->weights[point] = at.cell.observed ? vh_cell_weight(&at, &job->field) : 0;
  vh_cell_write(&at, &job->field, &job->outputs, point);
  return 0;
}

#endif
