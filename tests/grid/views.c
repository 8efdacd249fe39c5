#include "views.h"

static const struct {
  const char *name;
  size_t offset, element_bytes, elements;
} images[IMAGES] = {{"depth", offsetof(vh_raycast, depth_m), 4, 1},
                    {"vertices", offsetof(vh_raycast, vertices), 4, 3},
                    {"normals", offsetof(vh_raycast, normals), 4, 3},
                    {"colours", offsetof(vh_raycast, colors), 1, 3},
                    {"voxels", offsetof(vh_raycast, voxels), 8, 8},
                    {"voxel weights", offsetof(vh_raycast, voxel_weights), 4, 8}};

static void *image_of(const vh_raycast *view, int image) {
  void *array = NULL;
  memcpy((void *)&array, (const char *)view + images[image].offset, sizeof array);
  return array;
}

static void set_image(vh_raycast *view, int image, void *array) {
  memcpy((char *)view + images[image].offset, (const void *)&array, sizeof array);
}

static size_t pixel_bytes(int image) {
  return images[image].element_bytes * images[image].elements;
}

size_t pixels_of(const vh_raycast *view) {
  return (size_t)view->camera.width * (size_t)view->camera.height;
}

vh_raycast view_from(const pose *from, vh_camera camera) {
  return (vh_raycast){sizeof(vh_raycast), camera, from->m};
}

vh_raycast view_place(stage *s, vh_raycast view, unsigned wanted) {
  view.world_from_camera = stage_in(s, view.world_from_camera, sizeof(pose), 8);
  for (int i = 0; i < IMAGES; i++) {
    const size_t bytes = pixels_of(&view) * pixel_bytes(i);
    set_image(&view, i, wanted >> i & 1 ? stage_out(s, bytes, images[i].element_bytes) : NULL);
  }
  return view;
}

vh_raycast view_read(stage *s, const vh_raycast *placed) {
  vh_raycast copy = *placed;
  for (int i = 0; i < IMAGES; i++) {
    const size_t bytes = pixels_of(placed) * pixel_bytes(i);
    if (image_of(placed, i))
      set_image(&copy, i, memcpy(allocate(bytes, 1), stage_read(s, image_of(placed, i)), bytes));
  }
  return copy;
}

vh_raycast cast_view(vh_context *context, vh_grid *grid, vh_raycast view, unsigned wanted,
                     placement where) {
  static uint64_t calls;
  stage s = {.context = context, .where = where, .random = {++calls}};
  const vh_raycast placed = view_place(&s, view, wanted);
  OK(vh_grid_raycast(grid, &placed));
  vh_raycast result = view_read(&s, &placed);
  result.world_from_camera = view.world_from_camera;
  stage_free(&s);
  return result;
}

void view_free(vh_raycast *view) {
  for (int i = 0; i < IMAGES; i++) free(image_of(view, i));
}

void check_same_images(vh_raycast got, const vh_raycast *want, unsigned which) {
  for (int i = 0; i < IMAGES; i++)
    if (which >> i & 1)
      CHECK_ROWS(images[i].name, image_of(&got, i), image_of(want, i), pixels_of(want),
                 pixel_bytes(i));
  view_free(&got);
}

size_t count_hits(const vh_raycast *view) {
  size_t hits = 0;
  for (size_t pixel = 0; pixel < pixels_of(view); pixel++) hits += view->depth_m[pixel] > 0;
  return hits;
}

voxel_fields fields_by_rule(const recipe *r, const int32_t *voxel) {
  voxel_fields fields = {{0}};
  for (int a = 0; a < 3; a++)
    if (voxel[a] >> 3 < r->first[a] || voxel[a] >> 3 > r->last[a]) return fields;
  r->rule(r->argument, voxel, fields.of);
  return fields;
}

void voxel_of_number(const snapshot *s, int64_t number, int32_t *voxel) {
  const int32_t *key = (const int32_t *)vh_map_keys(s->map) + 3 * (number / VH_BLOCK_VOXELS);
  for (int a = 0; a < 3; a++) voxel[a] = 8 * key[a] + (int32_t)(number >> 3 * a & 7);
}

size_t hits_of(vh_context *context, vh_grid *grid, vh_raycast view) {
  view = cast_view(context, grid, view, 1 << DEPTH, ON_HOST);
  const size_t hits = count_hits(&view);
  view_free(&view);
  return hits;
}
