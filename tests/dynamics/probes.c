#include "probes.h"

#include "grid/optics.h"
#include "support/checksum.h"

probes probes_around(vec centre, size_t side) {
  const double middle[3] = {centre.x, centre.y, centre.z};
  const probes box = {allocate(side * side * side, sizeof(float[3])), side, side * side * side};
  for (size_t a = 0, step = 1; a < 3; a++, step *= side) {
    const double first = 8 * floor((middle[a] / PROBED_VOXEL_M - (double)side / 2) / 8 + 0.5);
    for (size_t i = 0; i < box.count; i++)
      box.points[3 * i + a] = (float)((first + (double)(i / step % side) + 0.5) * PROBED_VOXEL_M);
  }
  return box;
}

uint8_t *states_at(const vh_grid *grid, const float *points, size_t count) {
  uint8_t *states = allocate(count, 1);
  OK(vh_grid_query_occupancy(grid, SIZED(vh_occupancy_query, points, count, .states = states)));
  return states;
}

vh_occupancy state_at(const vh_grid *grid, vec point) {
  uint8_t *states = states_at(grid, (float[]){(float)point.x, (float)point.y, (float)point.z}, 1);
  const vh_occupancy state = *states;
  free(states);
  return state;
}

float weight_at(const vh_grid *grid, vec point) {
  const float at[3] = {(float)point.x, (float)point.y, (float)point.z};
  float weight = -1;
  OK(vh_grid_query(grid, SIZED(vh_query, at, 1, .weights = &weight)));
  return weight;
}

sighting sight(const vh_frame *frame, vec point) {
  const double *m = frame->world_from_camera;
  const vec from = minus(point, (vec){m[3], m[7], m[11]});
  const vec local = {dot(from, (vec){m[0], m[4], m[8]}), dot(from, (vec){m[1], m[5], m[9]}),
                     dot(from, (vec){m[2], m[6], m[10]})};
  sighting seen = {.is_unsure = fabs(local.z) < 1e-3, .depth_m = local.z};
  if (local.z <= 0 || fabs(local.x) + fabs(local.y) > 3 * local.z) return seen;
  const vec pixel = lens_show(&frame->camera, local);
  const double u = floor(pixel.x + 0.5), v = floor(pixel.y + 0.5);
  seen.is_unsure |= fmax(fabs(pixel.x - u), fabs(pixel.y - v)) > 0.4997;
  seen.in_image = u >= 0 && v >= 0 && u < frame->camera.width && v < frame->camera.height;
  if (seen.in_image) seen.u = (int)u, seen.v = (int)v;
  return seen;
}

void check_same_grid(const vh_grid *got, const vh_grid *want) {
  check_saves_as(got, saved_grid(want));
}

vh_grid *reloaded(vh_context *context, const vh_grid *grid, vh_grid_options options) {
  const blob file = saved_grid(grid);
  vh_grid *copy = NULL;
  OK(load_bytes(context, file, options, &copy));
  free(file.data);
  return copy;
}

void check_edit_is_refused(vh_context *context, blob file, size_t at, uint8_t byte,
                           const char *word) {
  step("byte %zu set to %d", at, byte);
  const blob edited = {memcpy(allocate(file.count, 1), file.data, file.count), file.count};
  edited.data[at] = byte;
  repair_checksum(edited.data, edited.count);
  vh_grid *grid = NULL;
  CHECK_STATUS(load_bytes(context, edited, (vh_grid_options){0}, &grid), VH_ERROR_FORMAT);
  CHECK_MESSAGE(word);
  free(edited.data);
}
