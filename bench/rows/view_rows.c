/* Reading a finished grid: ray casts, queries and surface points. */
#include "grid_job.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <voxhash/raycast.h>

enum { FULL = 1, LENS = 4, DEVICE_POSE = 8 };

#define ERROR_BINS 10000 /* the last takes all that is larger */
#define BIN_MM 0.02
#define QUERY_STRIDE 27 /* pixels, which leaves a million of the kitchen's */

static void *output_array(const row *r, size_t bytes) {
  return r->variant & HOST_IMAGES ? host_array(bytes) : device_array(bytes);
}

/* ---- Ray casts ---- */

/* Cast images against the frames that were fused, over the pixels with a reading. */
typedef struct quality {
  size_t readings, hits, facing;
  double color_error; /* summed over hits */
  size_t errors[ERROR_BINS];
} quality;

typedef struct images {
  float *depth, *normals;
  uint8_t *colors;
} images;

static void compare_view(const vh_frame *frame, const images *cast, quality *sums) {
  for (size_t pixel = 0; pixel < pixel_count(frame); pixel++) {
    double point[3], toward_eye = 0;
    if (!point_at(frame, pixel, point)) continue;
    sums->readings++;
    if (!(cast->depth[pixel] > 0)) continue;
    sums->hits++;
    double error_mm = 1000 * fabs(cast->depth[pixel] - depth_at(frame, pixel));
    sums->errors[(size_t)fmin(error_mm / BIN_MM, ERROR_BINS - 1)]++;
    for (size_t a = 0; cast->normals && a < 3; a++) {
      toward_eye += cast->normals[3 * pixel + a] * (frame->world_from_camera[4 * a + 3] - point[a]);
      sums->color_error += abs(cast->colors[3 * pixel + a] - frame->color[3 * pixel + a]) / 3.0;
    }
    sums->facing += toward_eye > 0;
  }
}

static double error_quantile_mm(const quality *sums, double share) {
  size_t bin = 0, below = sums->errors[0];
  while ((double)below < share * (double)sums->hits) below += sums->errors[++bin];
  return (double)(bin + 1) * BIN_MM;
}

/* The limits are the project's for the kitchen at 10 mm, and twice as wide for any other. */
static void judge(const row *r, const quality *sums) {
  const double median = error_quantile_mm(sums, 0.5), p90 = error_quantile_mm(sums, 0.9);
  const double hits = (double)sums->hits, hit_percent = 100 * hits / (double)sums->readings;
  const double widening = r->needs_kitchen && !r->scene && r->voxel_mm == 10 ? 1 : 2;
  fprintf(stderr,
          "%s: against the input depth, median %.2f mm, 90th percentile %.1f mm, %.2f%% of "
          "pixels hit\n",
          r->name, median, p90, hit_percent);
  if (median > 8.2 * widening || p90 > 35 * widening || hit_percent < 100 - widening)
    wrong("the cast depth is too far from the input");
  if (r->variant & FULL && ((double)sums->facing < 0.95 * hits || sums->color_error > 30 * hits))
    wrong("%.1f%% of normals face the camera, and colours are off by %.1f",
          100 * (double)sums->facing / hits, sums->color_error / hits);
}

static void raycast(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  const scene *input = scene_of(r);
  const size_t pixels = pixel_count(&input->frames[0]), full = r->variant & FULL ? 3 * pixels : 0;
  vh_raycast view = {.struct_size = sizeof view,
                     .depth_m = output_array(r, pixels * sizeof(float))};
  images cast = {host_allocate(pixels, sizeof(float))};
  if (full) {
    view.normals = output_array(r, full * sizeof(float)), view.colors = output_array(r, full);
    cast.normals = host_allocate(full, sizeof(float)), cast.colors = host_allocate(full, 1);
  }
  double *device_pose = device_array(sizeof(double[16]));
  quality *sums = host_allocate(1, sizeof *sums);
  report_mean_of(input->frame_count);
  while (next_run()) {
    for (size_t i = 0; i < input->frame_count; i++) {
      const vh_frame *frame = &input->frames[i];
      view.camera = frame->camera, view.world_from_camera = frame->world_from_camera;
      if (r->variant & LENS) view.camera.k1 = 1e-3; /* all of the work, for under half a pixel */
      if (r->variant & DEVICE_POSE) {
        must(vh_context_copy(context, device_pose, frame->world_from_camera, sizeof(double[16])));
        view.world_from_camera = device_pose;
      }
      TIMED(vh_grid_raycast(grid, &view));
      if (run_number() > 0) continue; /* copies between the views would cool the caches */
      must(vh_context_copy(context, cast.depth, view.depth_m, pixels * sizeof(float)));
      if (full) must(vh_context_copy(context, cast.normals, view.normals, full * sizeof(float)));
      if (full) must(vh_context_copy(context, cast.colors, view.colors, full));
      compare_view(frame, &cast, sums);
    }
    if (run_number() == 0) judge(r, sums);
  }
  free(sums), free(cast.depth), free(cast.normals), free(cast.colors);
  vh_grid_destroy(grid);
}

/* ---- Queries ---- */

/* Points that the frames saw, in their order. */
static sequence seen_points(const scene *input) {
  const size_t pixels = pixel_count(&input->frames[0]), all = input->frame_count * pixels;
  float(*points)[3] = host_allocate(all / QUERY_STRIDE + 1, sizeof *points);
  size_t count = 0;
  for (size_t at = 0; at < all; at += QUERY_STRIDE) {
    double point[3];
    if (!point_at(&input->frames[at / pixels], at % pixels, point)) continue;
    for (int a = 0; a < 3; a++) points[count][a] = (float)point[a];
    count++;
  }
  return array_of(points, count, sizeof *points);
}

/* Nearly all that was seen lies in observed space, and most of it close to the surface. */
static void expect_near_surface(const vh_query *asked, double voxel_size_m) {
  const bool *observed = downloaded(asked->observed, asked->count);
  const float *distances = downloaded(asked->distances_m, asked->count * sizeof(float));
  size_t seen = 0, near = 0;
  for (size_t i = 0; i < asked->count; i++) {
    seen += observed[i];
    near += observed[i] && fabsf(distances[i]) < 2 * voxel_size_m;
  }
  if (seen < asked->count / 100 * 98 || near < asked->count / 3 * 2)
    wrong("of %zu points, %zu are observed and %zu near the surface", asked->count, seen, near);
}

static void query(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  const sequence points = seen_points(scene_of(r));
  vh_query asked = {.struct_size = sizeof asked,
                    .points = on_device(points),
                    .count = points.count,
                    .observed = device_array(points.count),
                    .distances_m = device_array(points.count * sizeof(float))};
  if (r->variant & FULL) {
    asked.gradients = device_array(points.count * sizeof(float[3]));
    asked.weights = device_array(points.count * sizeof(float));
    asked.colors = device_array(points.count * 3);
  }
  while (next_run()) {
    poison(asked.distances_m, points.count * sizeof(float));
    TIMED(vh_grid_query(grid, &asked));
    if (run_is_checked()) expect_near_surface(&asked, work.voxel_size_m);
  }
  free((void *)points.source);
  vh_grid_destroy(grid);
}

/* ---- Surface points ---- */

static void surface_points(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  vh_mesh *mesh = NULL;
  must(vh_grid_extract_mesh(grid, NULL, &mesh));
  const size_t count = mesh->vertex_count;
  vh_mesh_options options = {.struct_size = sizeof options, .on_device = true, .points_only = true};
  while (next_run()) {
    vh_mesh *points = NULL;
    TIMED(vh_grid_extract_mesh(grid, &options, &points));
    if (points->vertex_count != count) wrong("%zu points, not %zu", points->vertex_count, count);
    if (run_is_checked())
      expect("positions", points->positions, array_of(mesh->positions, count, sizeof(float[3])));
    poison(points->positions, points->vertex_count * sizeof(float[3]));
    vh_mesh_destroy(points);
  }
  vh_mesh_destroy(mesh);
  vh_grid_destroy(grid);
}

const row view_rows[] = {
    {"raycast.depth.10mm", raycast, KITCHEN(10)},
    {"raycast.full.20mm", raycast, .variant = FULL, KITCHEN(20)},
    {"raycast.full.10mm", raycast, .variant = FULL, KITCHEN(10)},
    {"raycast.full.5mm", raycast, .variant = FULL, KITCHEN(5)},
    {"more.raycast.lens.10mm", raycast, .variant = FULL | LENS, KITCHEN(10)},
    {"more.raycast.device_pose.10mm", raycast, .variant = FULL | DEVICE_POSE, KITCHEN(10)},
    {"more.raycast.host.10mm", raycast, .variant = FULL | HOST_IMAGES, KITCHEN(10)},
    {"more.raycast.320x240.10mm", raycast, .variant = FULL, RECORDED(small_kitchen, 10)},
    {"more.raycast.1920x1080.10mm", raycast, .variant = FULL, RECORDED(large_kitchen, 10)},
    {"more.raycast.replica.10mm", raycast, .variant = FULL, RECORDED(replica, 10)},
    {"more.raycast.tum.10mm", raycast, .variant = FULL, RECORDED(tum_desk, 10)},
    {"more.raycast.room.40mm", raycast, .variant = FULL, .voxel_mm = 40},
    {"more.query.distance.10mm", query, KITCHEN(10)},
    {"more.query.full.10mm", query, .variant = FULL, KITCHEN(10)},
    {"more.points.10mm", surface_points, KITCHEN(10)},
    {0}};
