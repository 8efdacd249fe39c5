#include "occupancy.h"

#include "formats/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* As ROS's map server reads them. Darker is worse. */
static const uint8_t greys[] = {
    [VH_OCCUPANCY_OCCUPIED] = 0, [VH_OCCUPANCY_UNKNOWN] = 205, [VH_OCCUPANCY_FREE] = 254};

typedef struct drawing {
  const vh_slice *plane;
  uint8_t *pixels;
} drawing;

/* The same columns, through the centre of each voxel that they touch. Layers on the faces between
 * voxels would round to either side, and pass over some. */
static vh_slice through_centres(vh_slice plane, double voxel_m) {
  const double tolerance = 1e-6; /* in voxels: 0.15 / 0.05 is a little under 3 */
  int a = 0;
  while (plane.column_step_m[a] != 0 || plane.row_step_m[a] != 0) a++;
  const double end_m = plane.origin_m[a] + (plane.layers - 1) * plane.layer_step_m[a];
  const double first = floor(plane.origin_m[a] / voxel_m + tolerance);
  plane.layers = (int)fmax(ceil(end_m / voxel_m - tolerance) - first, 1);
  plane.origin_m[a] = (first + 0.5) * voxel_m, plane.layer_step_m[a] = voxel_m;
  return plane;
}

/* `points` and `states` have room for every layer of the row. */
static vh_status draw_row(const fuse_job *job, const drawing *map, size_t v, float *points,
                          uint8_t *states) {
  const vh_slice *plane = map->plane;
  const size_t width = (size_t)plane->width, count = width * (size_t)plane->layers;
  for (size_t i = 0; i < count; i++) {
    const size_t u = i % width, layer = i / width;
    for (size_t a = 0; a < 3; a++)
      points[3 * i + a] =
          (float)(plane->origin_m[a] + (double)u * plane->column_step_m[a] +
                  (double)v * plane->row_step_m[a] + (double)layer * plane->layer_step_m[a]);
  }
  const vh_occupancy_query query = {sizeof query, points, count, job->options->min_views, states};
  const vh_status status = vh_grid_query_occupancy(job->grid, &query);
  uint8_t *row = map->pixels + v * width;
  memset(row, greys[VH_OCCUPANCY_FREE], width);
  for (size_t i = 0; !status && i < count; i++)
    if (greys[states[i]] < row[i % width]) row[i % width] = greys[states[i]];
  return status;
}

bool save_occupancy(const fuse_job *job, const vh_slice *slice, failure *why) {
  const vh_slice plane = through_centres(*slice, job->summary.voxel_size_m);
  const size_t width = (size_t)plane.width, in_row = width * (size_t)plane.layers;
  const drawing map = {&plane, malloc(width * (size_t)plane.height)};
  float *points = malloc(in_row * sizeof(float[3]));
  uint8_t *states = malloc(in_row);
  bool ok = (map.pixels && points && states) || FAIL(why, "out of memory for --occupancy");
  for (size_t v = 0; ok && v < (size_t)plane.height; v++)
    ok = succeeded(draw_row(job, &map, v, points, states), "draw the occupancy", why);
  ok = ok && save_png(job->options->occupancy, plane.width, plane.height, GREY_8, map.pixels, why);
  free(map.pixels), free(points), free(states);
  return ok;
}
