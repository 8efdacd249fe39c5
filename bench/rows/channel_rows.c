/* Fusing labels and features, and reading them back. Both are functions of the place in the scene,
 * so the right answer is known everywhere. A row's count is the channel's size. */
#include "grid_job.h"

#include <math.h>
#include <stdlib.h>
#include <voxhash/channel.h>

enum { FEATURES = 1, CELLS_OF_2 = 4, CELLS_OF_4 = 8, RAYS = 16, POINTS = 32 };

/* A network's images are this much smaller than the frames. */
enum { LABEL_SHRINK = 4, FEATURE_SHRINK = 16 };

typedef struct painting {
  job work;
  vh_channel channel;
  vh_channel_image *images;
  vh_grid *grid;
} painting;

static int32_t label_at(const double *point, int classes) {
  const double cube = floor(point[0]) + 7 * floor(point[1]) + 49 * floor(point[2]);
  return (int32_t)(scramble((uint64_t)(int64_t)cube & 0xffff, 16) % (uint64_t)classes);
}

static float feature_at(const double *point, size_t k) { return (float)(point[k % 3] / 10); }

static void paint_pixel(const vh_channel *channel, const vh_frame *frame, size_t pixel, void *out) {
  double point[3];
  const bool seen = point_at(frame, pixel, point);
  if (channel->kind == VH_CHANNEL_LABELS)
    *(int32_t *)out = seen ? label_at(point, channel->size) : -1;
  for (size_t k = 0; channel->kind == VH_CHANNEL_FEATURES && k < (size_t)channel->size; k++)
    ((float *)out)[k] = seen ? feature_at(point, k) : NAN;
}

static void paint_frames(painting *p, const scene *on_host) {
  const bool is_labels = p->channel.kind == VH_CHANNEL_LABELS;
  const size_t shrink = is_labels ? LABEL_SHRINK : FEATURE_SHRINK;
  const size_t width = (size_t)on_host->frames->camera.width / shrink;
  const size_t height = (size_t)on_host->frames->camera.height / shrink;
  const size_t each = is_labels ? 4 : 4 * (size_t)p->channel.size, bytes = width * height * each;
  char *image = host_allocate(bytes, 1), *all = device_array(on_host->frame_count * bytes);
  p->images = host_allocate(on_host->frame_count, sizeof *p->images);
  for (size_t f = 0; f < on_host->frame_count; f++) {
    const vh_frame *frame = &on_host->frames[f];
    for (size_t i = 0; i < width * height; i++) {
      const size_t u = i % width * shrink + shrink / 2, v = i / width * shrink + shrink / 2;
      paint_pixel(&p->channel, frame, v * (size_t)frame->camera.width + u, image + i * each);
    }
    must(vh_context_copy(context, all + f * bytes, image, bytes));
    p->images[f] =
        (vh_channel_image){all + f * bytes, is_labels ? VH_ELEMENT_INT32 : VH_ELEMENT_FLOAT32,
                           (int)width, (int)height};
    p->work.input.frames[f].channel_images = &p->images[f];
    p->work.input.frames[f].channel_image_count = 1;
  }
  free(image);
}

static painting start_painting(const row *r) {
  const bool features = r->variant & FEATURES;
  painting p = {start_job(r),
                {features ? VH_CHANNEL_FEATURES : VH_CHANNEL_LABELS, (int)r->count,
                 r->variant & CELLS_OF_4   ? 4
                 : r->variant & CELLS_OF_2 ? 2
                                           : 1,
                 features}};
  vh_grid *plain = finished_grid(&p.work);
  const vh_grid_options options = {sizeof options, .capacity = grid_stats(plain).blocks,
                                   .channels = &p.channel, .channel_count = 1};
  vh_grid_destroy(plain);
  must(vh_grid_create(context, p.work.voxel_size_m, &options, &p.grid));
  paint_frames(&p, scene_of(r));
  return p;
}

static void end_painting(painting *p) {
  vh_grid_destroy(p->grid);
  free(p->images);
}

static size_t bytes_each(const painting *p) {
  return p->channel.kind == VH_CHANNEL_LABELS ? 4 : 4 * (size_t)p->channel.size;
}

static vh_channel_values values_in(const painting *p, void *array) {
  const bool is_labels = p->channel.kind == VH_CHANNEL_LABELS;
  return (vh_channel_values){sizeof(vh_channel_values), .labels = is_labels ? array : NULL,
                             .features = is_labels ? NULL : array};
}

/* Both arrays are on the device. A ray that misses has a point of zeros. */
static void expect_values(const painting *p, const float *points, const void *array, size_t count) {
  const float *at = downloaded(points, count * sizeof(float[3]));
  const char *got = downloaded(array, count * bytes_each(p));
  const size_t last = (size_t)p->channel.size - 1;
  size_t hits = 0, right = 0;
  for (size_t i = 0; i < count; i++, at += 3, got += bytes_each(p)) {
    const double point[3] = {at[0], at[1], at[2]};
    if (point[0] == 0 && point[1] == 0) continue;
    hits++;
    right += p->channel.kind == VH_CHANNEL_LABELS
                 ? *(const int32_t *)got == label_at(point, p->channel.size)
                 : fabsf(((const float *)got)[last] - feature_at(point, last)) < 0.015f;
  }
  if (!hits || right < hits * 8 / 10) wrong("%zu of %zu points have their value", right, hits);
}

static vh_mesh *mesh_of(const painting *p) {
  vh_mesh *mesh = NULL;
  must(vh_grid_extract_mesh(p->grid, &(vh_mesh_options){sizeof(vh_mesh_options), 2, true}, &mesh));
  return mesh;
}

static void fuse(const row *r) {
  painting p = start_painting(r);
  report_mean_of(p.work.input.frame_count);
  while (next_run()) {
    must(vh_grid_clear(p.grid));
    TIMED(fuse_all(p.grid, &p.work.input, true));
    if (!run_is_checked()) continue;
    vh_mesh *mesh = mesh_of(&p);
    void *array = device_array(mesh->vertex_count * bytes_each(&p));
    const vh_channel_values values = values_in(&p, array);
    must(vh_grid_mesh_channel(p.grid, mesh, &values));
    expect_values(&p, mesh->positions, array, mesh->vertex_count);
    vh_mesh_destroy(mesh);
  }
  end_painting(&p);
}

/* At the vertices of the whole mesh or, with RAYS, in the first frame's view. With POINTS,
 * those vertices are plain points. */
static void read_back(const row *r) {
  painting p = start_painting(r);
  must(fuse_all(p.grid, &p.work.input, false));
  vh_mesh *mesh = mesh_of(&p);
  const vh_frame *frame = p.work.input.frames;
  const bool casts = r->variant & RAYS;
  const size_t count = casts ? pixel_count(frame) : mesh->vertex_count;
  const vh_raycast view = {sizeof view, frame->camera, frame->world_from_camera,
                           .vertices = device_array(count * sizeof(float[3]))};
  void *array = device_array(count * bytes_each(&p));
  const vh_channel_values values = values_in(&p, array);
  while (next_run()) {
    poison(array, count * bytes_each(&p));
    TIMED(casts                 ? vh_grid_raycast_channel(p.grid, &view, &values)
          : r->variant & POINTS ? vh_grid_query_channel(p.grid, mesh->positions, count, &values)
                                : vh_grid_mesh_channel(p.grid, mesh, &values));
    if (run_is_checked()) expect_values(&p, casts ? view.vertices : mesh->positions, array, count);
  }
  vh_mesh_destroy(mesh);
  end_painting(&p);
}

const row channel_rows[] = {
    {"more.labels20.20mm", fuse, 20, KITCHEN(20)},
    {"more.labels20.10mm", fuse, 20, KITCHEN(10)},
    {"more.labels200.20mm", fuse, 200, KITCHEN(20)},
    {"more.labels200.cells2.10mm", fuse, 200, CELLS_OF_2, KITCHEN(10)},
    {"more.labels20.room.40mm", fuse, 20, .voxel_mm = 40},
    {"more.features16.10mm", fuse, 16, FEATURES, KITCHEN(10)},
    {"more.features512.20mm", fuse, 512, FEATURES, KITCHEN(20)},
    {"more.features512.cells4.10mm", fuse, 512, FEATURES | CELLS_OF_4, KITCHEN(10)},
    {"more.labels20.mesh.10mm", read_back, 20, KITCHEN(10)},
    {"more.labels20.query.10mm", read_back, 20, POINTS, KITCHEN(10)},
    {"more.labels20.query.room.40mm", read_back, 20, POINTS, .voxel_mm = 40},
    {"more.labels20.raycast.10mm", read_back, 20, RAYS, KITCHEN(10)},
    {"more.labels200.raycast.20mm", read_back, 200, RAYS, KITCHEN(20)},
    {"more.features512.mesh.20mm", read_back, 512, FEATURES | CELLS_OF_2, KITCHEN(20)},
    {"more.features16.raycast.room.40mm", read_back, 16, FEATURES | RAYS, .voxel_mm = 40},
    {0}};
