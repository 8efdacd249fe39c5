/* The order of passes that cast a view, and queries at points. */
#include "raycast.h"

#include <float.h>

#define TILE_PIXELS 12 /* about a block's width in a usual view */
#define MAX_SLANT 1000 /* of a ray: x / z or y / z */

_Static_assert(VH_AIM_ELEMENTS == VH_SLICE_WORDS * VH_MAX_TILES * VH_MAX_TILES,
               "an element of the aiming pass clears one word of the slices");

vh_status vh_query_check(const float *points, size_t count, int min_views) {
  VH_REQUIRE(count <= VH_MAP_MAX_COUNT, "the query's `count` is %zu; the most is %d", count,
             VH_MAP_MAX_COUNT);
  VH_REQUIRE(points || !count, "the query's `points` is NULL");
  return vh_min_views_check(min_views);
}

static vh_status check_colors(const vh_grid *grid, const uint8_t *colors) {
  VH_REQUIRE(!colors || !grid->options.depth_only,
             "this grid is `depth_only` and has no colour; leave `colors` NULL");
  return VH_OK;
}

static vh_field field_of(const vh_grid *grid, int min_views) {
  return (vh_field){grid->map->storage.store.table, vh_map_values(grid->map, 0),
                    vh_tints_in(grid, grid->map), (uint32_t)VH_MAX(min_views, 1)};
}

static float *float_output(vh_call *call, float *array, size_t count, const char *name) {
  return vh_call_output(call, array, count * sizeof *array, sizeof *array, name);
}

static void place_cell_outputs(vh_call *call, size_t count, uint8_t **colors, int64_t **voxels,
                               float **voxel_weights) {
  *colors = vh_call_output(call, *colors, 3 * count, 1, "colors");
  *voxels = vh_call_output(call, *voxels, 8 * count * sizeof **voxels, sizeof **voxels, "voxels");
  *voxel_weights = float_output(call, *voxel_weights, 8 * count, "voxel_weights");
}

/* ---- Ray casts ---- */

vh_status vh_raycast_check(const vh_grid *grid, const vh_raycast *raycast) {
  const vh_camera *camera = &raycast->camera;
  vh_lens lens;
  VH_TRY(vh_camera_check(camera, "camera", &lens));
  VH_REQUIRE(fabs(camera->cx) + camera->width <= MAX_SLANT * fabs(camera->fx) &&
                 fabs(camera->cy) + camera->height <= MAX_SLANT * fabs(camera->fy),
             "the camera looks almost at right angles to its axis; check that fx, fy, cx and cy "
             "are in pixels");
  VH_REQUIRE(raycast->world_from_camera, "the ray cast's `world_from_camera` is NULL");
  VH_REQUIRE(raycast->min_depth_m >= 0 && raycast->min_depth_m <= DBL_MAX &&
                 (raycast->max_depth_m == 0 || raycast->max_depth_m > raycast->min_depth_m),
             "`min_depth_m` and `max_depth_m` are %g and %g; give lengths in rising order, or zero "
             "for no limit",
             raycast->min_depth_m, raycast->max_depth_m);
  VH_TRY(vh_min_views_check(raycast->min_views));
  return check_colors(grid, raycast->colors);
}

static void take_camera(const vh_camera *camera, vh_casting *job) {
  job->width = camera->width, job->height = camera->height;
  vh_camera_check(camera, "camera", &job->lens);
  const float radius = 1.001f * sqrtf(job->lens.radius2); /* every ray of a lens is in its disc */
  vh_point2 from = {-radius, -radius, true}, to = {radius, radius, true};
  if (!job->lens.distorts) {
    from = vh_pixel_across(&job->lens, false, 0, 0);
    to = vh_pixel_across(&job->lens, false, camera->width - 1, camera->height - 1);
  }
  const float first[2] = {from.x, from.y}, last[2] = {to.x, to.y};
  vh_tiling *tiling = &job->tiling;
  for (int a = 0; a < 2; a++) {
    tiling->low[a] = VH_MIN(first[a], last[a]), tiling->high[a] = VH_MAX(first[a], last[a]);
    tiling->count[a] =
        VH_MIN(VH_DIV_UP(a ? camera->height : camera->width, TILE_PIXELS), VH_MAX_TILES);
    tiling->scale[a] = (float)tiling->count[a] / (tiling->high[a] - tiling->low[a] + 1e-9f);
  }
}

static void take_pose(vh_call *call, const double *pose, vh_casting *job) {
  if (vh_call_is_remote(call, pose)) {
    job->pose = vh_call_input(call, pose, 16 * sizeof *pose, 8, "world_from_camera");
    return;
  }
  vh_pose_explain(call, vh_pose_check(pose, job->voxel_size_m), job->voxel_size_m);
  const vh_optics optics = vh_unit_optics(job->voxel_size_m);
  if (vh_call_ok(call)) job->view = vh_view_of(&optics, pose);
}

static float depth_in_voxels(const vh_grid *grid, double depth_m) {
  return (float)VH_MIN(depth_m / grid->voxel_size_m, 2.0 * VH_MAX_RAY_VOXELS);
}

vh_casting vh_grid_cast_here(vh_call *call, vh_grid *grid, const vh_raycast *raycast) {
  const vh_store *map = &grid->map->storage.store;
  const uint32_t lane_bits = call->context->backend->lane_bits;
  vh_casting job = {
      .field = field_of(grid, raycast->min_views),
      .occupied = map->occupied,
      .map_state = map->state,
      .splatters = VH_MIN(map->capacity, 4096u) << lane_bits,
      .latch = &call->context->mailbox->latch,
      .voxel_size_m = grid->voxel_size_m,
      .limits = {depth_in_voxels(grid, raycast->min_depth_m),
                 depth_in_voxels(grid, raycast->max_depth_m ? raycast->max_depth_m : INFINITY)},
      /* Fused distances overstate how far a slanted surface is, so a ray trusts only 4/5. */
      .levels_per_stride =
          (int32_t)ceil(1.25 * VH_DISTANCE_LEVELS / grid->options.truncation_voxels),
      .in_camera_frame = raycast->in_camera_frame,
      .depth = raycast->depth_m,
      .vertices = raycast->vertices,
      .normals = raycast->normals,
      .outputs = {raycast->colors, raycast->voxels, raycast->voxel_weights}};
  take_camera(&raycast->camera, &job);
  take_pose(call, raycast->world_from_camera, &job);
  vh_call_provide(call, &grid->casting, sizeof(vh_cast_state));
  if (!vh_call_ok(call)) return job;
  job.state = grid->casting.data;
  job.tiling.slices = job.state->slices;
  vh_call_run(call, VH_PASS_aim, &job, VH_AIM_ELEMENTS);
  vh_call_run(call, VH_PASS_splat, &job, job.splatters);
  VH_STEP(call, cast, &job);
  return job;
}

void vh_raycast_place_outputs(vh_call *call, const vh_grid *grid, vh_raycast *raycast) {
  if (grid->pager) return; /* it may cast on the host */
  const size_t pixels = (size_t)raycast->camera.width * (size_t)raycast->camera.height;
  raycast->depth_m = float_output(call, raycast->depth_m, pixels, "depth_m");
  raycast->vertices = float_output(call, raycast->vertices, 3 * pixels, "vertices");
  raycast->normals = float_output(call, raycast->normals, 3 * pixels, "normals");
  place_cell_outputs(call, pixels, &raycast->colors, &raycast->voxels, &raycast->voxel_weights);
}

static vh_status cast_whole(vh_grid *grid, vh_raycast raycast) {
  VH_USE_WHOLE(grid, VH_READS);
  raycast.struct_size = sizeof raycast;
  return vh_grid_raycast(grid, &raycast);
}

void vh_grid_cast(vh_call *call, vh_grid *grid, const vh_raycast *raycast) {
  const void *const arrays[] = {raycast->depth_m, raycast->vertices, raycast->normals,
                                raycast->colors, raycast->voxel_weights};
  if (!grid->pager || (!raycast->voxels && vh_pager_serves(call, grid->pager, arrays,
                                                           sizeof arrays / sizeof *arrays, true)))
    vh_grid_cast_here(call, grid, raycast);
  else if (vh_call_ok(call))
    call->status = cast_whole(grid, *raycast);
}

vh_status vh_grid_raycast(vh_grid *grid, const vh_raycast *raycast) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(raycast);
  vh_raycast given;
  VH_TRY(VH_READ_STRUCT(vh_raycast, &given, raycast));
  VH_TRY(vh_raycast_check(grid, &given));
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  vh_raycast_place_outputs(&call, grid, &given);
  vh_grid_cast(&call, grid, &given);
  return vh_call_end(&call);
}

/* ---- Queries ---- */

/* Whether a grid with a budget can answer on its device. */
static vh_status can_query_here(const vh_grid *grid, const vh_query *query, bool *can) {
  const void *const arrays[] = {query->points,       query->observed, query->distances_m,
                                query->gradients,    query->weights,  query->colors,
                                query->voxel_weights};
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  *can = !query->voxels &&
         vh_pager_serves(&call, grid->pager, arrays, sizeof arrays / sizeof *arrays, false);
  return vh_call_end(&call);
}

vh_status vh_grid_query(const vh_grid *grid, const vh_query *query) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(query);
  vh_query given;
  VH_TRY(VH_READ_STRUCT(vh_query, &given, query));
  const size_t count = given.count;
  VH_TRY(vh_query_check(given.points, count, given.min_views));
  VH_TRY(check_colors(grid, given.colors));
  bool is_here = !grid->pager;
  if (!is_here) VH_TRY(can_query_here(grid, &given, &is_here));
  if (!is_here) VH_USE_WHOLE(grid, VH_READS);
  const double voxels_per_level = grid->options.truncation_voxels / VH_DISTANCE_LEVELS;
  vh_querying job = {.field = field_of(grid, given.min_views),
                     .voxels_per_m = 1 / grid->voxel_size_m,
                     .metres_per_level = (float)(voxels_per_level * grid->voxel_size_m),
                     .voxels_per_level = (float)voxels_per_level,
                     .outputs = {given.colors, given.voxels, given.voxel_weights}};
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  job.points =
      vh_call_input(&call, given.points, 3 * count * sizeof(float), sizeof(float), "points");
  job.observed = vh_call_output(&call, given.observed, count * sizeof(bool), 1, "observed");
  job.distances = float_output(&call, given.distances_m, count, "distances_m");
  job.gradients = float_output(&call, given.gradients, 3 * count, "gradients");
  job.weights = float_output(&call, given.weights, count, "weights");
  place_cell_outputs(&call, count, &job.outputs.colors, &job.outputs.voxels, &job.outputs.shares);
  vh_call_run(&call, VH_PASS_query, &job, count);
  return vh_call_end(&call);
}
