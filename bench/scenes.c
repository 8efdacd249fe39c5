#include "scenes.h"

#include "harness.h"
#include "recording/recording.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_VOXEL_SIZES 4

static const char *data_folder;

void scenes_set_folder(const char *folder) { data_folder = folder; }
const char *scenes_folder(void) { return data_folder; }

/* ---- Frames ---- */

static void decode(const recording *source, size_t index, decoded_frame *decoded, failure *why) {
  if (!recording_decode(source, index, decoded, why)) return;
  if (!decoded->frame.color || !decoded->frame.world_from_camera)
    describe_failure(why, "%s: this frame has no colour image or no pose",
                     recording_frame(source, index)->path);
}

static scene read_scene(const char *folder) {
  failure why;
  recording *source = recording_open(&(recording_options){.folder = folder}, &why);
  if (!source) die("%s", why.text);
  size_t count = recording_frame_count(source);
  decoded_frame *decoded = host_allocate(count, sizeof *decoded);
  failure *failures = host_allocate(count, sizeof *failures);
#pragma omp parallel for schedule(dynamic)
  for (size_t i = 0; i < count; i++) decode(source, i, &decoded[i], &failures[i]);

  scene result = {count, host_allocate(count, sizeof *result.frames)};
  for (size_t i = 0; i < count; i++) {
    if (*failures[i].text) die("%s", failures[i].text);
    result.frames[i] = decoded[i].frame;
  }
  free(failures);
  recording_close(source);
  return result;
}

static const scene *recorded(const char *name, scene *kept) {
  if (!kept->frames) {
    char folder[4096];
    snprintf(folder, sizeof folder, "%s/%s", data_folder, name);
    *kept = read_scene(folder);
  }
  return kept;
}

const scene *kitchen(void) {
  static scene kept;
  return recorded("kitchen", &kept);
}

const scene *kitchen_walk(void) {
  static scene kept;
  return recorded("kitchen-walk", &kept);
}

const scene *room(void) {
  static scene kept;
  if (!kept.frames) kept = read_scene(NULL);
  return &kept;
}

const scene *replica(void) {
  static scene kept;
  return recorded("replica", &kept);
}

const scene *tum_desk(void) {
  static scene kept;
  return recorded("tum-desk", &kept);
}

/* Each pixel takes the nearest of the original's. */
static vh_frame resized_frame(const vh_frame *original, int width, int height) {
  const vh_camera *old = &original->camera;
  const double scale_x = (double)width / old->width, scale_y = (double)height / old->height;
  vh_frame frame = *original;
  frame.camera = (vh_camera){width,
                             height,
                             old->fx * scale_x,
                             old->fy * scale_y,
                             (old->cx + 0.5) * scale_x - 0.5,
                             (old->cy + 0.5) * scale_y - 0.5};
  uint16_t *depth = host_allocate(pixel_count(&frame), sizeof *depth);
  uint8_t *color = host_allocate(pixel_count(&frame), 3);
  for (size_t v = 0, pixel = 0; v < (size_t)height; v++)
    for (size_t u = 0; u < (size_t)width; u++, pixel++) {
      const size_t from = (size_t)(((double)v + 0.5) / scale_y) * (size_t)old->width +
                          (size_t)(((double)u + 0.5) / scale_x);
      depth[pixel] = ((const uint16_t *)original->depth)[from];
      memcpy(color + 3 * pixel, original->color + 3 * from, 3);
    }
  frame.depth = depth, frame.color = color;
  return frame;
}

static const scene *resized(const scene *original, bool is_large, scene *kept) {
  if (kept->frames) return kept;
  kept->frame_count = is_large && original->frame_count > 25 ? 25 : original->frame_count;
  kept->frames = host_allocate(kept->frame_count, sizeof *kept->frames);
#pragma omp parallel for
  for (size_t i = 0; i < kept->frame_count; i++)
    kept->frames[i] =
        resized_frame(&original->frames[i], is_large ? 1920 : 320, is_large ? 1080 : 240);
  return kept;
}

static scene resized_scenes[4];
const scene *small_kitchen(void) { return resized(kitchen(), false, &resized_scenes[0]); }
const scene *large_kitchen(void) { return resized(kitchen(), true, &resized_scenes[1]); }
const scene *small_walk(void) { return resized(kitchen_walk(), false, &resized_scenes[2]); }
const scene *large_walk(void) { return resized(kitchen_walk(), true, &resized_scenes[3]); }

size_t pixel_count(const vh_frame *frame) {
  return (size_t)frame->camera.width * (size_t)frame->camera.height;
}

double depth_at(const vh_frame *frame, size_t pixel) {
  const double depth_m = ((const uint16_t *)frame->depth)[pixel] / frame->depth_units_per_m;
  return depth_m <= MAX_DEPTH_MM / 1000.0 ? depth_m : 0;
}

bool point_at(const vh_frame *frame, size_t pixel, double world[3]) {
  const vh_camera *camera = &frame->camera;
  size_t u = pixel % (size_t)camera->width, v = pixel / (size_t)camera->width;
  double z = depth_at(frame, pixel);
  double x = ((double)u - camera->cx) * z / camera->fx;
  double y = ((double)v - camera->cy) * z / camera->fy;
  for (size_t axis = 0; axis < 3; axis++) {
    const double *pose = &frame->world_from_camera[4 * axis];
    world[axis] = pose[0] * x + pose[1] * y + pose[2] * z + pose[3];
  }
  return z > 0;
}

/* ---- Points and their voxels ---- */

/* Returns their number. `points` may be NULL. */
static size_t write_points(const vh_frame *frame, float (*points)[3]) {
  size_t count = 0;
  for (size_t pixel = 0; pixel < pixel_count(frame); pixel++) {
    double world[3];
    if (points && point_at(frame, pixel, world))
      for (int axis = 0; axis < 3; axis++) points[count][axis] = (float)world[axis];
    count += depth_at(frame, pixel) > 0;
  }
  return count;
}

sequence kitchen_points(void) {
  static sequence kept;
  if (kept.source) return kept;
  const scene *input = kitchen();
  size_t *starts = host_allocate(input->frame_count + 1, sizeof *starts);
  for (size_t i = 0; i < input->frame_count; i++)
    starts[i + 1] = starts[i] + write_points(&input->frames[i], NULL);
  float(*points)[3] = host_allocate(starts[input->frame_count], sizeof *points);
#pragma omp parallel for
  for (size_t i = 0; i < input->frame_count; i++)
    write_points(&input->frames[i], points + starts[i]);
  kept = array_of(points, starts[input->frame_count], sizeof *points);
  free(starts);
  return kept;
}

static void voxel_of_point(const void *source, uint64_t ordinal, void *out) {
  const voxels *cloud = source;
  const float *point = cloud->points + 3 * ordinal;
  for (int axis = 0; axis < 3; axis++)
    ((int32_t *)out)[axis] = (int32_t)floorf(point[axis] / cloud->size_m);
}

const voxels *kitchen_voxels(int voxel_mm) {
  static voxels kept[MAX_VOXEL_SIZES];
  float size_m = (float)(voxel_mm / 1000.0);
  voxels *cloud = kept;
  for (; cloud->points; cloud++) {
    if (cloud->size_m == size_m) return cloud;
    if (cloud == &kept[MAX_VOXEL_SIZES - 1]) die("rows may use %d voxel sizes", MAX_VOXEL_SIZES);
  }
  sequence points = kitchen_points();
  *cloud = (voxels){.size_m = size_m, .points = points.source};
  cloud->keys = computed(voxel_of_point, cloud, points.count, sizeof(int32_t[3]));
  int32_t *indices = reference_add_all(&cloud->distinct, cloud->keys);
  cloud->indices = array_of(indices, points.count, sizeof *indices);
  return cloud;
}
