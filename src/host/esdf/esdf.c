/* Creating a distance field, and reading it. */
#include "esdf.h"

#include <stdlib.h>

#define MOST_RADIUS (VH_ESDF_MAX_RANGE_VOXELS + 2)
_Static_assert(MOST_RADIUS <= 8 * VH_MOST_REACH + 1, "a line of tiles spans the radius");
_Static_assert(VH_BIAS + 1 + MOST_RADIUS * MOST_RADIUS <= 0xffff, "a biased nearness fits 16 bits");

static vh_map *new_stage(vh_call *call, int stage) {
  vh_map_options options = {.struct_size = sizeof options,
                            .capacity = 256,
                            .value_bytes = {VH_BLOCK_VOXELS * sizeof(uint16_t),
                                            sizeof(vh_tile_note), stage ? 0 : sizeof(vh_likeness)}};
  vh_map_complete_options(&options);
  return vh_map_new(call, &options);
}

vh_status vh_esdf_create(vh_grid *grid, double range_m, const vh_esdf_options *options,
                         vh_esdf **esdf) {
  VH_NOT_NULL(esdf);
  *esdf = NULL;
  VH_NOT_NULL(grid);
  vh_esdf_options given;
  VH_TRY(VH_READ_STRUCT(vh_esdf_options, &given, options));
  const double size = grid->voxel_size_m, voxels = range_m / size, slack = 1e-6;
  VH_REQUIRE(voxels >= 1 - slack && voxels <= VH_ESDF_MAX_RANGE_VOXELS + slack,
             "`range_m` is %g; with voxels of %g m give %g to %g, or use larger voxels for more",
             range_m, size, size, VH_ESDF_MAX_RANGE_VOXELS * size);
  VH_TRY(vh_min_views_check(given.min_views));

  vh_esdf *made = malloc(sizeof *made);
  if (!made) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a distance field");
  *made = (vh_esdf){.context = vh_context_hold(vh_whole_of(grid)->context),
                    .grid = grid,
                    .voxel_size_m = size,
                    .range_m = range_m,
                    .min_views = (uint32_t)VH_MAX(given.min_views, 1),
                    .radius = (uint32_t)ceil(voxels + VH_RANGE_MARGIN)};
  vh_call call;
  vh_call_begin(&call, made->context);
  for (int s = 0; s < VH_ESDF_STAGES; s++) made->stages[s] = new_stage(&call, s);
  made->counts = vh_call_zeros(&call, sizeof(vh_esdf_counts));
  const vh_status status = vh_call_end(&call);
  if (status == VH_OK)
    *esdf = made;
  else
    vh_esdf_destroy(made);
  return status;
}

void vh_esdf_destroy(vh_esdf *esdf) {
  if (!esdf) return;
  vh_call call;
  vh_call_begin(&call, esdf->context);
  for (int s = 0; s < VH_ESDF_STAGES; s++) vh_map_delete(&call, esdf->stages[s]);
  for (int q = 0; q < VH_QUEUES; q++) vh_call_release(&call, &esdf->queues[q]);
  vh_call_release(&call, &esdf->counts);
  vh_call_release(&call, &esdf->wishes);
  vh_call_end(&call);
  vh_context_destroy(esdf->context);
  free(esdf);
}

/* ---- Reading ---- */

static vh_status probe(const vh_esdf *esdf, vh_pass pass, const float *points, vh_slice slice,
                       size_t count) {
  const vh_tiles tiles = vh_tiles_of(esdf, VH_ESDF_STAGES - 1);
  vh_probing job = {.field = {.tiles = {.table = tiles.map.table},
                              .blocks = {.table = vh_tiles_of(esdf, 0).map.table},
                              .nearness = tiles.nearness,
                              .likenesses = vh_likenesses_of(esdf),
                              .full_nearness = vh_full_nearness(esdf),
                              .voxels_per_m = 1 / esdf->voxel_size_m,
                              .voxel_size_m = (float)esdf->voxel_size_m,
                              .range_m = (float)esdf->range_m},
                    .slice = slice};
  const size_t bytes = count * sizeof(float);
  vh_call call;
  vh_call_begin(&call, esdf->context);
  job.points = vh_call_input(&call, points, 3 * bytes, 4, "points");
  job.slice.distances_m = vh_call_output(&call, slice.distances_m, bytes, 4, "distances_m");
  job.slice.gradients = vh_call_output(&call, slice.gradients, 3 * bytes, 4, "gradients");
  vh_call_run(&call, pass, &job, count);
  return vh_call_end(&call);
}

vh_status vh_esdf_query(const vh_esdf *esdf, const float *points, size_t count, float *distances_m,
                        float *gradients) {
  VH_NOT_NULL(esdf);
  VH_REQUIRE(points || !count, "`points` is NULL, but `count` is %zu", count);
  VH_REQUIRE(count <= VH_MAP_MAX_COUNT, "a batch of %zu is too long; the most is %d", count,
             VH_MAP_MAX_COUNT);
  return probe(esdf, VH_PASS_esdf_query, points,
               (vh_slice){.distances_m = distances_m, .gradients = gradients}, count);
}

static vh_status check_vector(const double *vector, const char *name, bool may_be_zero) {
  VH_REQUIRE(isfinite(vector[0]) && isfinite(vector[1]) && isfinite(vector[2]),
             "the slice's `%s` is (%g, %g, %g); give finite metres", name, vector[0], vector[1],
             vector[2]);
  VH_REQUIRE(may_be_zero || vector[0] != 0 || vector[1] != 0 || vector[2] != 0,
             "the slice's `%s` is zero; give the way from one sample to the next, in metres", name);
  return VH_OK;
}

vh_status vh_esdf_slice(const vh_esdf *esdf, const vh_slice *slice) {
  VH_NOT_NULL(esdf);
  VH_NOT_NULL(slice);
  vh_slice given;
  VH_TRY(VH_READ_STRUCT(vh_slice, &given, slice));
  VH_REQUIRE(VH_MIN(given.width, given.height) >= 1 &&
                 VH_MAX(given.width, given.height) <= VH_MAX_IMAGE_SIDE,
             "the slice's `width` and `height` are %d and %d; give 1 to %d", given.width,
             given.height, VH_MAX_IMAGE_SIDE);
  VH_REQUIRE(given.layers >= 0 && given.layers <= VH_ESDF_MAX_LAYERS,
             "the slice's `layers` is %d; give 0 to %d", given.layers, VH_ESDF_MAX_LAYERS);
  given.layers = VH_MAX(given.layers, 1);
  VH_TRY(check_vector(given.origin_m, "origin_m", true));
  VH_TRY(check_vector(given.column_step_m, "column_step_m", given.width == 1));
  VH_TRY(check_vector(given.row_step_m, "row_step_m", given.height == 1));
  VH_TRY(check_vector(given.layer_step_m, "layer_step_m", given.layers == 1));
  return probe(esdf, VH_PASS_esdf_slice, NULL, given, (size_t)given.width * (size_t)given.height);
}

static size_t bytes_held(const vh_esdf *esdf) {
  size_t bytes = esdf->counts.bytes + esdf->wishes.bytes;
  for (int s = 0; s < VH_ESDF_STAGES; s++) bytes += vh_map_bytes(esdf->stages[s]);
  for (int q = 0; q < VH_QUEUES; q++) bytes += esdf->queues[q].bytes;
  return bytes;
}

vh_status vh_esdf_get_stats(const vh_esdf *esdf, vh_esdf_stats *stats) {
  VH_NOT_NULL(esdf);
  const vh_esdf_counts *counts = esdf->counts.data;
  struct {
    uint32_t least[6], tiles;
  } found = {{~0u, ~0u, ~0u, ~0u, ~0u, ~0u}, 0};
  uint32_t updated = 0;
  vh_call call;
  vh_call_begin(&call, esdf->context);
  const vh_tile_survey job = {vh_tiles_of(esdf, VH_ESDF_STAGES - 1),
                              vh_call_temporary(&call, sizeof found)};
  if (vh_call_copy_and_wait(&call, job.least, &found, sizeof found))
    vh_call_launch(&call, VH_PASS_esdf_survey, &job,
                   (vh_launch){.count = job.tiles.map.capacity, .tally = job.least + 6});
  vh_call_copy(&call, &updated, &counts->queued[VH_ESDF_STAGES - 1], sizeof updated);
  vh_call_copy_and_wait(&call, &found, job.least, sizeof found);
  VH_TRY(vh_call_end(&call));

  vh_esdf_stats ours = {.voxel_size_m = esdf->voxel_size_m,
                        .range_m = esdf->range_m,
                        .tiles = found.tiles,
                        .updated_tiles = updated,
                        .bytes = bytes_held(esdf)};
  const double tile_m = VH_BLOCK_SIDE * esdf->voxel_size_m;
  for (int a = 0; a < 3 && found.tiles; a++) {
    ours.min_m[a] = (found.least[a] - 0x1p31) * tile_m;
    ours.max_m[a] = (~found.least[3 + a] - 0x1p31 + 1) * tile_m;
  }
  return VH_WRITE_STRUCT(vh_esdf_stats, stats, &ours);
}
