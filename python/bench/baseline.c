/* The calls that overhead.py times, made from C on the same objects and arrays. */
#include <string.h>
#include <voxhash/voxhash.h>

typedef struct subject {
  vh_map *map;
  vh_grid *grid;
  vh_esdf *esdf;
  const int32_t *keys;
  const float *points;
  const int32_t *indices;
  const uint16_t *depth;
  const uint8_t *color;
  const double *pose;
  void *first, *second; /* for results */
  size_t count;
  vh_camera camera;
} subject;

static vh_status call_once(const subject *s, const char *name) {
  size_t size;
  if (!strcmp(name, "find")) return vh_map_find(s->map, s->keys, s->count, s->first);
  if (!strcmp(name, "activate"))
    return vh_map_activate(s->map, s->keys, s->count, s->first, s->second);
  if (!strcmp(name, "insert"))
    return vh_map_insert(s->map, s->keys, s->count, (const void *[]){s->points}, s->first,
                         s->second);
  if (!strcmp(name, "voxelize"))
    return vh_map_voxelize(s->map, s->points, s->count, 1, s->first, s->second);
  if (!strcmp(name, "reduce"))
    return vh_map_reduce(s->map, &(vh_reduction){sizeof(vh_reduction), s->count, s->indices,
                                                 s->points, .channels = 3, .rows = s->count,
                                                 .counts = s->first, .means = s->second});
  if (!strcmp(name, "len")) return vh_map_size(s->map, &size);
  if (!strcmp(name, "fuse"))
    return vh_grid_fuse(
        s->grid, &(vh_frame){sizeof(vh_frame), s->camera, s->pose, s->depth, .color = s->color});
  if (!strcmp(name, "raycast"))
    return vh_grid_raycast(s->grid, &(vh_raycast){sizeof(vh_raycast), s->camera, s->pose,
                                                  .depth_m = s->first, .normals = s->second});
  if (!strcmp(name, "raycast x 4"))
    return vh_grid_raycast(s->grid, &(vh_raycast){sizeof(vh_raycast), s->camera, s->pose,
                                                  .depth_m = s->first, .normals = s->second,
                                                  .vertices = (float *)s->first + 512,
                                                  .colors = (uint8_t *)s->second + 2048});
  if (!strcmp(name, "query"))
    return vh_grid_query(s->grid, &(vh_query){sizeof(vh_query), s->points, s->count,
                                              .observed = s->first, .distances_m = s->second});
  if (!strcmp(name, "esdf query"))
    return vh_esdf_query(s->esdf, s->points, s->count, s->first, s->second);
  return VH_ERROR_INVALID_ARGUMENT;
}

vh_status repeat(const subject *s, const char *name, int times) {
  vh_status status = VH_OK;
  while (times-- && status == VH_OK) status = call_once(s, name);
  return status;
}
