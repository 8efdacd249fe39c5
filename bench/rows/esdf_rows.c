/* Keeping a distance field up to date, building one anew, and reading it. */
#include "grid_job.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <voxhash/voxhash.h>

#define RANGE_M 2.0

enum { CHECKED_POINTS = 100000, SEARCHED_POINTS = 300 };

static vh_esdf *new_field(vh_grid *grid) {
  vh_esdf *field = NULL;
  must(vh_esdf_create(grid, RANGE_M, NULL, &field));
  return field;
}

static vh_esdf_stats field_stats(const vh_esdf *field) {
  vh_esdf_stats stats = {.struct_size = sizeof stats};
  must(vh_esdf_get_stats(field, &stats));
  return stats;
}

/* `source` is a vh_esdf_stats. */
static void point_in_box(const void *source, uint64_t ordinal, void *out) {
  const vh_esdf_stats *box = source;
  for (int a = 0; a < 3; a++) {
    const double along = (double)scramble(3 * ordinal + (uint64_t)a, 48) * 0x1p-48;
    ((float *)out)[a] = (float)(box->min_m[a] + along * (box->max_m[a] - box->min_m[a]));
  }
}

/* The mesh leaves out surfaces that are too thin for whole cubes, so it bounds only from above. */
static void expect_near_mesh(vh_grid *grid, const float *points, const float *distances) {
  vh_mesh *mesh = NULL;
  must(vh_grid_extract_mesh(grid, NULL, &mesh));
  const double voxel_m = vh_grid_voxel_size_m(grid);
  size_t close = 0;
  for (size_t i = 0; i < SEARCHED_POINTS; i++) {
    double least = RANGE_M * RANGE_M;
    for (size_t v = 0; v < mesh->vertex_count; v++) {
      const float *p = points + 3 * i, *q = mesh->positions + 3 * v;
      const double x = p[0] - q[0], y = p[1] - q[1], z = p[2] - q[2],
                   square = x * x + y * y + z * z;
      if (square < least) least = square;
    }
    const double excess = fabsf(distances[i]) - sqrt(least);
    if (!(excess < voxel_m)) wrong("a distance is %g m more than that to the mesh", excess);
    close += excess > -voxel_m;
  }
  if (close < SEARCHED_POINTS / 2) wrong("only %zu distances are those to the mesh", close);
  vh_mesh_destroy(mesh);
}

static void expect_rebuilt(const vh_esdf *field, vh_grid *grid) {
  vh_esdf *fresh = new_field(grid);
  must(vh_esdf_update(fresh));
  const vh_esdf_stats box = field_stats(fresh);
  const float *points = on_host(computed(point_in_box, &box, CHECKED_POINTS, sizeof(float[3])));
  float *got = host_allocate(CHECKED_POINTS, 2 * sizeof *got), *wanted = got + CHECKED_POINTS;
  must(vh_esdf_query(field, points, CHECKED_POINTS, got, NULL));
  must(vh_esdf_query(fresh, points, CHECKED_POINTS, wanted, NULL));
  expect("distances", got, array_of(wanted, CHECKED_POINTS, sizeof *got));
  expect_near_mesh(grid, points, got);
  free(got), vh_esdf_destroy(fresh);
}

/* Each run starts a new field, so its time includes all the growth. */
static void update(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  vh_esdf *field = NULL;
  size_t updated = 0;
  report_mean_of(work.input.frame_count);
  while (next_run()) {
    must(vh_grid_clear(grid));
    vh_esdf_destroy(field);
    field = new_field(grid);
    for (size_t i = 0; i < work.input.frame_count; i++) {
      must(vh_grid_fuse(grid, &work.input.frames[i]));
      TIMED(vh_esdf_update(field));
      if (!run_number()) updated += field_stats(field).updated_tiles;
    }
    if (run_is_checked()) expect_rebuilt(field, grid);
  }
  const vh_esdf_stats stats = field_stats(field);
  fprintf(stderr, "%s: %zu tiles in %.0f MB, of which a frame updates %.0f\n", r->name, stats.tiles,
          (double)stats.bytes / 1e6, (double)updated / (double)work.input.frame_count);
  vh_esdf_destroy(field), vh_grid_destroy(grid);
}

static void build(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  while (next_run()) {
    vh_esdf *field = new_field(grid);
    TIMED(vh_esdf_update(field));
    if (run_is_checked()) expect_rebuilt(field, grid);
    vh_esdf_destroy(field);
  }
  vh_grid_destroy(grid);
}

/* Distances and gradients at random points of the field's box. */
static void query(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  vh_esdf *field = new_field(grid);
  must(vh_esdf_update(field));
  const vh_esdf_stats box = field_stats(field);
  const sequence scattered = computed(point_in_box, &box, r->count, sizeof(float[3]));
  const float *points = on_device(scattered);
  float *distances = device_array(r->count * 4), *gradients = device_array(r->count * 12);
  while (next_run()) {
    poison(distances, r->count * 4);
    TIMED(vh_esdf_query(field, points, r->count, distances, gradients));
    if (run_is_checked())
      expect_near_mesh(grid, on_host(scattered), downloaded(distances, r->count * 4));
  }
  vh_esdf_destroy(field), vh_grid_destroy(grid);
}

/* `source` is a vh_slice along x and z. */
static void point_on_slice(const void *source, uint64_t pixel, void *out) {
  const vh_slice *plane = source;
  const uint64_t u = pixel % (uint64_t)plane->width, v = pixel / (uint64_t)plane->width;
  for (int a = 0; a < 3; a++)
    ((float *)out)[a] = (float)(plane->origin_m[a] + (double)u * plane->column_step_m[a] +
                                (double)v * plane->row_step_m[a]);
}

/* A square of `count` pixels through the middle of the field's box. */
static void slice_field(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  vh_esdf *field = new_field(grid);
  must(vh_esdf_update(field));
  const vh_esdf_stats box = field_stats(field);
  const int side = (int)sqrt((double)r->count);
  const vh_slice plane = {
      sizeof plane,
      side,
      side,
      .origin_m = {box.min_m[0], (box.min_m[1] + box.max_m[1]) / 2, box.min_m[2]},
      .column_step_m[0] = (box.max_m[0] - box.min_m[0]) / side,
      .row_step_m[2] = (box.max_m[2] - box.min_m[2]) / side,
      .distances_m = device_array(r->count * 4)};
  float *wanted = host_array(r->count * 4);
  must(vh_esdf_query(field, on_host(computed(point_on_slice, &plane, r->count, sizeof(float[3]))),
                     r->count, wanted, NULL));
  while (next_run()) {
    poison(plane.distances_m, r->count * 4);
    TIMED(vh_esdf_slice(field, &plane));
    const float *got = run_is_checked() ? downloaded(plane.distances_m, r->count * 4) : NULL;
    for (size_t i = 0; got && i < r->count; i++)
      if (!(fabsf(fabsf(got[i]) - fabsf(wanted[i])) < 1e-3f)) /* on a face, either sign */
        wrong("pixel %zu is not the distance at its place", i);
  }
  vh_esdf_destroy(field), vh_grid_destroy(grid);
}

const row esdf_rows[] = {{"esdf.update.50mm", update, KITCHEN(50)},
                         {"esdf.update.20mm", update, KITCHEN(20)},
                         {"more.esdf.update.10mm", update, KITCHEN(10)},
                         {"more.esdf.update.room.20mm", update, .voxel_mm = 20},
                         {"more.esdf.update.room.100mm", update, .voxel_mm = 100},
                         {"more.esdf.build.20mm", build, KITCHEN(20)},
                         {SIZED("more.esdf.query", query, 1e3), KITCHEN(20)},
                         {SIZED("more.esdf.query", query, 1e6), KITCHEN(20)},
                         {SIZED("more.esdf.slice.room.100mm", slice_field, 1e4), .voxel_mm = 100},
                         {SIZED("more.esdf.slice", slice_field, 1e6), KITCHEN(20)},
                         {0}};
