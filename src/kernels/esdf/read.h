/* Reading the distance field: at points, on a plane, and as a whole. */
#ifndef VH_KERNELS_ESDF_READ_H
#define VH_KERNELS_ESDF_READ_H

#include <voxhash/esdf.h>

#include "tile.h"

typedef struct vh_distances {
  vh_field tiles, blocks; /* the tables of the last stage and the first */
  const uint16_t *nearness;
  const vh_likeness *likenesses;
  uint32_t full_nearness;
  double voxels_per_m;
  float voxel_size_m, range_m;
} vh_distances;

VH_INLINE bool vh_is_behind(const vh_distances *field, vh_cursor *cursor, const int32_t *voxel) {
  const int32_t tile = vh_cursor_seek(cursor, &field->blocks, voxel);
  const uint32_t place = vh_place_in_block(voxel[0], voxel[1], voxel[2]);
  return tile >= 0 && field->likenesses[tile].behind[place / 8] >> place % 8 & 1;
}

VH_INLINE void vh_corner_voxel(const vh_place_in_grid *place, int k, int32_t *voxel) {
  VH_EACH_AXIS(a) voxel[a] = place->first[a] + (k >> a & 1);
}

/* In voxels. The sign also changes where observed space ends behind a surface, and interpolating
 * across that would make up another surface. So only cells with a surface voxel mix signs. */
VH_INLINE vh_reading vh_distance_in_cell(const vh_distances *field, const vh_place_in_grid *place,
                                         int own) {
  vh_cell cell;
  vh_cursor cursor = vh_cursor_start();
  int32_t voxel[3];
  bool on_surface = false;
  VH_EACH_CORNER(k) {
    vh_corner_voxel(place, k, voxel);
    const int32_t tile = vh_cursor_seek(&cursor, &field->tiles, voxel);
    const uint32_t nearness =
        tile < 0 ? 0 : field->nearness[vh_voxel_number(tile, voxel[0], voxel[1], voxel[2])];
    cell.distances[k] = sqrtf((float)(field->full_nearness - nearness));
    on_surface |= nearness == field->full_nearness;
  }
  cursor = vh_cursor_start();
  VH_EACH_CORNER(k) {
    vh_corner_voxel(place, on_surface ? k : own, voxel);
    if (vh_is_behind(field, &cursor, voxel)) cell.distances[k] = 0 - cell.distances[k];
  }
  return vh_read_whole_cell(&cell, place->within);
}

/* In metres. */
VH_INLINE vh_reading vh_distance_at(const vh_distances *field, const double *point) {
  vh_reading flat = {field->range_m, {0, 0, 0}};
  vh_place_in_grid place;
  int own = 0;
  if (vh_place_point(point, field->voxels_per_m, &place, &own)) {
    vh_reading reading = vh_distance_in_cell(field, &place, own);
    reading.distance *= field->voxel_size_m;
    if (fabsf(reading.distance) < field->range_m) return reading;
    if (reading.distance < 0) flat.distance = -field->range_m;
  } else if (!(point[0] * 0 + point[1] * 0 + point[2] * 0 == 0)) {
    flat.distance = vh_float_of_bits(0x7fc00000);
    VH_EACH_AXIS(a) flat.gradient[a] = flat.distance;
  }
  return flat;
}

typedef struct vh_probing {
  vh_distances field;
  const float *points;
  vh_slice slice; /* for points, only its outputs are set */
} vh_probing;

VH_INLINE void vh_probing_write(const vh_slice *outputs, size_t at, vh_reading reading) {
  if (outputs->distances_m) outputs->distances_m[at] = reading.distance;
  if (!outputs->gradients) return;
  VH_EACH_AXIS(a)(outputs->gradients + 3 * at)[a] = reading.gradient[a];
}

/* One point. */
VH_INLINE uint64_t vh_pass_esdf_query(const vh_probing *job, size_t at) {
  const float *given = job->points + 3 * at;
  const double point[3] = {given[0], given[1], given[2]};
  vh_probing_write(&job->slice, at, vh_distance_at(&job->field, point));
  return 0;
}

/* One pixel. */
VH_INLINE uint64_t vh_pass_esdf_slice(const vh_probing *job, size_t pixel) {
  const vh_slice *slice = &job->slice;
  const uint32_t row = (uint32_t)pixel / (uint32_t)slice->width;
  const double u = (uint32_t)pixel % (uint32_t)slice->width, v = row;
  vh_reading least = {0, {0, 0, 0}};
  for (int layer = 0; layer < slice->layers; layer++) {
    double point[3];
    VH_EACH_AXIS(a) {
      point[a] = slice->origin_m[a] + u * slice->column_step_m[a] + v * slice->row_step_m[a] +
                 layer * slice->layer_step_m[a];
    }
    const vh_reading reading = vh_distance_at(&job->field, point);
    if (!layer || reading.distance < least.distance) least = reading;
  }
  vh_probing_write(slice, pixel, least);
  return 0;
}

typedef struct vh_tile_survey {
  vh_tiles tiles;
  uint32_t *least; /* each axis's lowest key plus 2^31, then the complements of its highest */
} vh_tile_survey;

/* One index: tallies and bounds the tiles that hold anything. */
VH_INLINE uint64_t vh_pass_esdf_survey(const vh_tile_survey *job, size_t tile) {
  if (!vh_bit_test(job->tiles.map.occupied, (uint32_t)tile) || !job->tiles.notes[tile].most)
    return 0;
  VH_EACH_AXIS(a) {
    const uint32_t ordered = (uint32_t)vh_tile_key(&job->tiles, tile)[a] ^ 1u << 31;
    vh_atomic_lower(job->least + a, ordered);
    vh_atomic_lower(job->least + 3 + a, ~ordered);
  }
  return 1;
}

#endif
