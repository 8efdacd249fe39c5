/* Checking a scan, and the order of the passes that fuse or remove it. */
#include "scan.h"

#include <float.h>

#include "host/frame/frame.h"

/* Up to this many points, room for as many centroids costs less than waiting for their count.
 * Under a memory budget it does not. */
#define MOST_UNCOUNTED ((size_t)1 << 18)
#define MOST_WORKERS ((size_t)1 << 16)

/* ---- Scratch ---- */

typedef void lay_out_function(vh_layout *layout, size_t count, vh_scanning *job);

static size_t voxel_slots(size_t points) { return points + points / 2 + 1; }

static void lay_out_points(vh_layout *layout, size_t count, vh_scanning *job) {
  job->state = vh_layout_take(layout, 1, sizeof *job->state);
  job->voxel_names = vh_layout_take(layout, voxel_slots(count), sizeof(uint64_t));
  job->voxel_sums = vh_layout_take(layout, voxel_slots(count), sizeof(uint64_t[2]));
  job->voxel_tints = vh_layout_take(layout, voxel_slots(count), sizeof(uint64_t[2]));
  job->voxel_list = vh_layout_take(layout, count, sizeof(uint32_t));
}

static void lay_out_centroids(vh_layout *layout, size_t count, vh_scanning *job) {
  job->cell_names = vh_layout_take(layout, VH_CELL_SLOTS_EACH * count, sizeof(uint64_t));
  job->cells = vh_layout_take(layout, VH_CELL_SLOTS_EACH * count, sizeof(vh_moments));
  job->home_list = vh_layout_take(layout, count, sizeof(uint32_t));
  job->patches = vh_layout_take(layout, count, sizeof(vh_patch));
  job->filed = vh_layout_take(layout, count, sizeof(vh_patch));
  job->filings = vh_layout_take(layout, count, sizeof(vh_filing));
  job->filed_reach = vh_layout_take(layout, count + VH_FETCHED, sizeof(uint16_t));
}

/* Points the job at room for `count`. If there is too little, it takes room for `ample`. */
static void provide(vh_call *call, vh_scan_store *store, lay_out_function *lay_out, size_t count,
                    size_t ample, vh_scanning *job) {
  if (count > store->count && vh_call_ok(call)) {
    vh_layout sizing = {0};
    lay_out(&sizing, ample, job);
    vh_call_release(call, &store->buffer);
    store->buffer = vh_call_allocate(call, sizing.bytes);
    vh_call_fill(call, store->buffer.data, 0, store->buffer.bytes);
    store->count = vh_call_ok(call) ? ample : 0;
  }
  lay_out(&(vh_layout){store->buffer.data, 0}, store->count, job);
}

void vh_scan_scratch_create(vh_call *call, vh_scan_scratch *scratch, size_t max_points) {
  vh_scanning unused;
  provide(call, &scratch->points, lay_out_points, max_points, max_points, &unused);
  provide(call, &scratch->centroids, lay_out_centroids, max_points, max_points, &unused);
}

/* ---- Checks ---- */

static size_t coordinate_bytes(const vh_scan *scan) {
  return scan->point_type == VH_POINT_FLOAT64 ? sizeof(double) : sizeof(float);
}

static size_t color_bytes(const vh_scan *scan) { return scan->color_type < VH_COLOR_RGBA8 ? 3 : 4; }

/* Also fills in the defaults. */
static vh_status check_scan(const vh_grid *grid, vh_scan *scan) {
  VH_REQUIRE(scan->count <= VH_MAX_SCAN_POINTS,
             "a scan of %zu points is too long; the most is %d, so fuse it in parts", scan->count,
             VH_MAX_SCAN_POINTS);
  VH_REQUIRE(!grid->options.fixed_capacity || scan->count <= grid->options.max_points,
             "a scan of %zu points is longer than this fixed-capacity grid's `max_points`, %zu",
             scan->count, grid->options.max_points);
  VH_REQUIRE(scan->points || !scan->count, "the scan's `points` is NULL, but `count` is %zu",
             scan->count);
  VH_REQUIRE((unsigned)scan->point_type <= VH_POINT_FLOAT64,
             "`point_type` is %d, which is no vh_point_type", scan->point_type);
  VH_TRY(vh_color_type_check(scan->color_type));
  VH_TRY(vh_stride_check(&scan->point_stride_bytes, 3 * coordinate_bytes(scan),
                         coordinate_bytes(scan), "point_stride_bytes"));
  if (grid->options.depth_only) scan->color = NULL;
  if (scan->color)
    VH_TRY(vh_stride_check(&scan->color_stride_bytes, color_bytes(scan), 1, "color_stride_bytes"));
  for (int a = 0; a < 3; a++)
    VH_REQUIRE(isfinite(scan->origin_m[a]), "`origin_m` has %c = %g; give a finite point", "xyz"[a],
               scan -> origin_m[a]);

  const double farthest_m = VH_MAX_SCAN_RANGE_VOXELS * grid->voxel_size_m;
  if (scan->max_range_m == 0) scan->max_range_m = farthest_m;
  VH_REQUIRE(scan->max_range_m > 0 && scan->max_range_m <= farthest_m * (1 + 1e-9),
             "`max_range_m` is %g; give a positive length up to %g m, which is %d voxels, or use "
             "larger voxels",
             scan->max_range_m, farthest_m, VH_MAX_SCAN_RANGE_VOXELS);
  VH_REQUIRE(scan->min_range_m >= 0 && scan->min_range_m <= scan->max_range_m,
             "`min_range_m` is %g; give a length from 0 to the maximum range, %g m",
             scan->min_range_m, scan->max_range_m);
  return VH_OK;
}

/* ---- The passes ---- */

static vh_scan_opening take_pose(vh_call *call, const vh_grid *grid, const vh_scan *scan) {
  const double *pose = scan->world_from_scan;
  vh_scan_opening job = {.voxel_size_m = grid->voxel_size_m};
  memcpy(job.origin_m, scan->origin_m, sizeof job.origin_m);
  if (pose && vh_call_is_remote(call, pose))
    job.pose = vh_call_input(call, pose, sizeof vh_identity_pose, 8, "world_from_scan");
  else
    vh_pose_explain(call, vh_place_sensor(&job, pose ? pose : vh_identity_pose, &job.sensor),
                    grid->voxel_size_m);
  return job;
}

/* The bytes of the arrays of a scan that has points. */
static size_t point_span(const vh_scan *scan) {
  return (scan->count - 1) * scan->point_stride_bytes + 3 * coordinate_bytes(scan);
}

static size_t color_span(const vh_scan *scan) {
  return (scan->count - 1) * scan->color_stride_bytes + 3;
}

static size_t staged_bytes(const vh_call *call, const vh_grid *grid, const vh_scan *scan) {
  return vh_point_value_bytes(call, grid, scan) +
         (vh_call_is_host(call, scan->points) ? point_span(scan) : 0) +
         (scan->color && vh_call_is_host(call, scan->color) ? color_span(scan) : 0);
}

static vh_scanning take_points(vh_call *call, const vh_grid *grid, const vh_scan *scan) {
  const float band = (float)grid->options.truncation_voxels;
  vh_scanning job = {
      .count = scan->count,
      .point_stride = scan->point_stride_bytes,
      .color_stride = scan->color_stride_bytes,
      .is_double = scan->point_type == VH_POINT_FLOAT64,
      .is_bgr = scan->color_type == VH_COLOR_BGR8 || scan->color_type == VH_COLOR_BGRA8,
      .least_square = VH_MAX((float)(scan->min_range_m * scan->min_range_m), FLT_MIN),
      .most_square = (float)(scan->max_range_m * scan->max_range_m),
      .depth = VH_MIN(VH_MAX(band, VH_LEAST_RADIUS), VH_MOST_RADIUS),
      .workers = (uint32_t)VH_MIN(VH_MAX(scan->count, 1024), MOST_WORKERS),
      .voxel_slots = (uint32_t)voxel_slots(scan->count)};
  job.flatness = 1 / (job.depth * job.depth);
  memcpy(job.origin_m, scan->origin_m, sizeof job.origin_m);
  job.points =
      vh_call_input(call, scan->points, point_span(scan), coordinate_bytes(scan), "points");
  job.colors = vh_call_input(call, scan->color, color_span(scan), 1, "color");
  return job;
}

/* A growing grid takes an eighth more than it needs, since scans vary in length. */
static void make_patches(vh_call *call, vh_grid *grid, vh_scan_opening *opening, size_t count,
                         vh_scanning *job) {
  provide(call, &grid->scans.points, lay_out_points, count, count + count / 8, job);
  opening->state = job->state;
  vh_call_run(call, VH_PASS_scan_open, opening, 1);
  vh_call_run(call, VH_PASS_scan_bin, job, VH_DIV_UP(count, VH_CROWD) * VH_CROWD);
  if (count > VH_MAX(grid->scans.centroids.count, grid->pager ? 0 : MOST_UNCOUNTED) &&
      vh_call_ok(call))
    count = vh_read_word(call, &job->state->centroids);
  provide(call, &grid->scans.centroids, lay_out_centroids, count, count + count / 8, job);
  vh_call_run(call, VH_PASS_scan_moments, job, count);
  vh_call_run(call, VH_PASS_scan_fit, job, count);
}

/* Returns false if the blocks did not fit and the grid has grown. */
static bool try_splat(vh_call *call, vh_grid *grid, const vh_scanning *scan) {
  vh_splatting job = {*scan, {.round = VH_ROUND_FIRST}};
  vh_grid_attach(grid, &job.grid);
  job.grid.lists_absent = vh_pager_lists_absent(grid->pager);
  vh_call_run(call, VH_PASS_scan_mark, &job, scan->workers);
  if (!vh_grid_integrate(call, grid, &job.grid)) return false;
  vh_call_run_lanes(call, VH_PASS_scan_splat, &job, scan->workers);
  return true;
}

typedef struct request {
  vh_scan scan;
  bool removes;
} request;

/* As a vh_work runs. */
static void take_scan(vh_call *call, vh_grid *grid, const void *input, bool as_new) {
  const vh_scan *scan = &((const request *)input)->scan;
  vh_scan_opening opening = take_pose(call, grid, scan);
  if (!scan->count) return;
  vh_scanning job = take_points(call, grid, scan);
  const vh_scan_values values = vh_point_values_bring(call, grid, scan);
  if (!vh_call_ok(call)) return;
  job.removes = ((const request *)input)->removes && !as_new;
  make_patches(call, grid, &opening, scan->count, &job);
  vh_pager_prepare(call, grid->pager, job.removes, 1);
  vh_surveying space = vh_space_look_around(call, grid, &job, scan->count);
  vh_space_make_room(call, grid, &space);
  while (vh_call_ok(call) && !try_splat(call, grid, &job)) continue;
  vh_channels_clear_new(call, grid);
  vh_channels_take_scan(call, grid, &job, &values);
  vh_cap_weights(call, grid);
  vh_space_sweep_around(call, grid, &space, &job, scan->count);
  vh_call_run(call, VH_PASS_scan_tidy, &job, job.workers);
  /* A failed call has left sums in the tables. With a fixed capacity, only CUDA can have failed. */
  if (!vh_call_ok(call) && !grid->options.fixed_capacity)
    vh_scan_scratch_destroy(call, &grid->scans);
}

static vh_status apply(vh_grid *grid, const vh_scan *given, bool removes) {
  request asked = {.removes = removes};
  VH_TRY(VH_READ_STRUCT(vh_scan, &asked.scan, given));
  VH_TRY(check_scan(grid, &asked.scan));
  VH_TRY(vh_point_values_check(grid, &asked.scan));
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  if (grid->pager && asked.scan.count)
    vh_pager_run(&call, grid->pager,
                 &(vh_work){take_scan, &asked, staged_bytes(&call, grid, &asked.scan), "scan"});
  else
    take_scan(&call, grid, &asked, false);
  return vh_call_end(&call);
}

vh_status vh_grid_fuse_scan(vh_grid *grid, const vh_scan *scan) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(scan);
  return apply(grid, scan, false);
}

vh_status vh_grid_remove_scan(vh_grid *grid, const vh_scan *scan) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(scan);
  return apply(grid, scan, true);
}
