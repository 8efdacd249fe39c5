/* The record of free space: against brute force, and through the calls on whole grids. */
#include "grid/optics.h"
#include "probes.h"
#include "support/device.h"

enum { VIEWS = 3 };

static const vec centre = {0.13, -0.41, 0.27};
static const vh_grid_options keeping = {
    .free_space = true, .capacity = 8, .free_space_capacity = 1};

static void render_views(const sensor *with, vh_frame frames[VIEWS]) {
  static const vec offsets[VIEWS] = {{0, 0, -0.7}, {0.45, 0.1, -0.5}, {-0.3, -0.35, -0.55}};
  const scene s = ball_and_wall(centre);
  for (size_t i = 0; i < VIEWS; i++)
    frames[i] = render(&s, with, looking_at(centre, offsets[i]), i);
}

static void free_views(vh_frame frames[VIEWS]) {
  for (size_t i = 0; i < VIEWS; i++) frame_free(&frames[i]);
}

static vh_grid *fused(vh_context *context, vh_grid_options options, const vh_frame *frames,
                      size_t count) {
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, options);
  OK(vh_grid_fuse_batch(grid, frames, count));
  return grid;
}

typedef enum verdict { NOT_SEEN, MAYBE_SEEN, SEEN } verdict;

/* The reading of a pixel, or 0. */
static double reading_at(const vh_frame *frame, int u, int v) {
  vh_frame endless = *frame;
  endless.max_depth_m = 1e9;
  const bool is_inside = u >= 0 && v >= 0 && u < frame->camera.width && v < frame->camera.height;
  return is_inside ? frame_depth_m(&endless, u, v) : 0;
}

static verdict sees_through(const vh_frame *frame, vec point) {
  const sighting seen = sight(frame, point);
  if (seen.is_unsure) return MAYBE_SEEN;
  const double reading = seen.in_image ? reading_at(frame, seen.u, seen.v) : 0;
  const double spare = fmin(reading - PROBED_BAND_M, frame->max_depth_m) - seen.depth_m;
  return !reading || spare < -1e-5 ? NOT_SEEN : spare > 1e-5 ? SEEN : MAYBE_SEEN;
}

static verdict is_supported(const vh_frame *frame, int u, int v) {
  double least = INFINITY;
  for (int k = 0; k < 9; k++) {
    const double other = k == 4 ? 0 : reading_at(frame, u + k % 3 - 1, v + k / 3 - 1);
    if (other > 0) least = fmin(least, fabs(other - reading_at(frame, u, v)));
  }
  return isinf(least) || least < PROBED_BAND_M - 1e-5 ? SEEN
         : least < PROBED_BAND_M + 1e-5               ? MAYBE_SEEN
                                                      : NOT_SEEN;
}

/* Raises the verdict of the voxel that holds a point, and of those that may after rounding. */
static void mark_point(vec point, verdict own, const probes *box, uint8_t *hits) {
  const vec at = minus(point, vec_at(box->points, 0));
  const double place[3] = {at.x, at.y, at.z};
  for (int k = 0; k < 8; k++) {
    size_t voxel = 0;
    bool is_inside = true, is_sure = true;
    for (int a = 2; a >= 0; a--) {
      const double along = place[a] / PROBED_VOXEL_M + 0.5, step = k >> a & 1 ? 2e-3 : -2e-3;
      is_inside &= along + step >= 0 && along + step < (double)box->side;
      is_sure &= floor(along + step) == floor(along - step);
      voxel = voxel * box->side + (size_t)fmax(along + step, 0);
    }
    const verdict most = is_sure ? SEEN : MAYBE_SEEN;
    if (is_inside) hits[voxel] = VH_MAX(hits[voxel], VH_MIN(own, most));
  }
}

/* A pixel that is wider than a voxel also has side x side readings all over it. */
static void mark_pixel(const vh_frame *frame, int u, int v, const probes *box, uint8_t *hits) {
  const double depth_m = frame_depth_m(frame, u, v);
  const double width = depth_m / PROBED_VOXEL_M / fabs(frame->camera.fx);
  const int least = (int)ceil(width - 1e-4), most = (int)ceil(width + 1e-4);
  for (int side = 1; side <= most && depth_m > 0; side = VH_MAX(side + 1, least))
    for (int k = 0; k < side * side; k++) {
      const int column = k % side, row = k / side;
      const vec ray =
          lens_ray(&frame->camera, u + (column + 0.5) / side - 0.5, v + (row + 0.5) / side - 0.5);
      const verdict own = is_supported(frame, u, v);
      mark_point(pose_apply(frame->world_from_camera, add_scaled((vec){0, 0, 0}, depth_m, ray)),
                 side > 1 && least < most && own ? MAYBE_SEEN : own, box, hits);
    }
}

static void check_against_model(const vh_grid *grid, const vh_frame frames[VIEWS]) {
  const probes box = probes_around(centre, 80);
  uint8_t *states = states_at(grid, box.points, box.count);
  bool *observed = allocate(box.count, sizeof *observed);
  float *distances = allocate(box.count, sizeof *distances);
  OK(vh_grid_query(grid, SIZED(vh_query, box.points, box.count, 1, observed, distances)));
  uint8_t *hits = memset(allocate(box.count, 1), NOT_SEEN, box.count);
  const int width = frames->camera.width, pixels = width * frames->camera.height;
  for (int i = 0; i < VIEWS * pixels; i++)
    mark_pixel(&frames[i / pixels], i % width, i % pixels / width, &box, hits);
  size_t open = 0, occupied = 0;
  for (size_t i = 0; i < box.count; i++) {
    CHECK(hits[i] != SEEN || states[i] == VH_OCCUPANCY_OCCUPIED, "voxel %zu holds a reading", i);
    if (hits[i] != NOT_SEEN) continue;
    verdict most = NOT_SEEN;
    for (size_t f = 0; f < VIEWS && most != SEEN && !observed[i]; f++) {
      const verdict own = sees_through(&frames[f], vec_at(box.points, i));
      most = VH_MAX(most, own);
    }
    const double clearance = distances[i] - PROBED_VOXEL_M / 2;
    if (observed[i] ? fabs(clearance) < 1e-5 : most == MAYBE_SEEN) continue;
    const vh_occupancy want = observed[i]
                                  ? (clearance > 0 ? VH_OCCUPANCY_FREE : VH_OCCUPANCY_OCCUPIED)
                              : most == SEEN ? VH_OCCUPANCY_FREE
                                             : VH_OCCUPANCY_UNKNOWN;
    CHECK(states[i] == want, "voxel %zu is %d, not %d", i, states[i], want);
    open += most == SEEN, occupied += want == VH_OCCUPANCY_OCCUPIED;
  }
  CHECK(open > 3000 && occupied > 1000, "only %zu are open and %zu occupied", open, occupied);
  free(box.points), free(states), free(observed), free(distances), free(hits);
}

TEST_BOTH(free_space, is_what_brute_force_finds_between_the_cameras_and_the_surfaces) {
  sensor sensors[] = {
      {centred_camera(101, 75, 80), .noise_m = 0.004, .percent_missing = 5, .percent_masked = 5,
       .max_depth_m = 4},
      {centred_camera(64, 48, -45), VH_DEPTH_FLOAT32, .percent_missing = 5, .max_depth_m = 0.62},
      {centred_camera(96, 72, 80), .max_depth_m = 4},
      {centred_camera(530, 390, 420), .no_color = true, .max_depth_m = 4}};
  sensors[2].camera.k1 = 0.2, sensors[2].camera.p2 = 0.01;
  for (size_t n = 0; n < COUNT_OF(sensors); n++) {
    scenario("sensor %zu", n);
    vh_frame frames[VIEWS];
    render_views(&sensors[n], frames);
    vh_grid *grid = open_grid(context, PROBED_VOXEL_M, keeping);
    vh_grid *plain = fused(context, (vh_grid_options){.capacity = 64}, frames, VIEWS);
    for (size_t i = 0; i < VIEWS; i++) fuse_placed(context, grid, &frames[i], (placement)i);
    check_against_model(grid, frames);
    check_same_voxels(grid, plain);
    const vec between = add_scaled(centre, -0.55, (vec){0, 0, 1});
    CHECK_TRUE(state_at(grid, between) == VH_OCCUPANCY_FREE &&
               state_at(plain, between) == VH_OCCUPANCY_UNKNOWN);
    CHECK_EQUAL(state_at(grid, add_scaled(centre, -0.19, (vec){0, 0, 1})), VH_OCCUPANCY_OCCUPIED);
    CHECK_EQUAL(state_at(grid, centre), VH_OCCUPANCY_UNKNOWN);
    CHECK_EQUAL(state_at(grid, (vec){NAN, 0, 0}) | state_at(grid, (vec){0, 1e30, 0}),
                VH_OCCUPANCY_UNKNOWN);
    vh_grid_destroy(grid), vh_grid_destroy(plain), free_views(frames);
  }
}

/* `grid` holds `source` moved by a quarter turn about z and a shift of whole voxels. */
static void check_turned(vh_context *context, const vh_grid *source) {
  const pose turn = {{0, -1, 0, 0.06, 1, 0, 0, -0.5, 0, 0, 1, 0.22, 0, 0, 0, 1}};
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, keeping);
  OK(vh_grid_merge(grid, source, turn.m));
  const probes box = probes_around(centre, 80);
  uint8_t *want = states_at(source, box.points, box.count);
  for (size_t i = 0; i < box.count; i++) {
    const vec p = pose_apply(turn.m, vec_at(box.points, i));
    memcpy(box.points + 3 * i, (float[]){(float)p.x, (float)p.y, (float)p.z}, sizeof(float[3]));
  }
  uint8_t *got = states_at(grid, box.points, box.count);
  CHECK_ROWS("the turned states", got, want, box.count, 1);
  free(box.points), free(got), free(want), vh_grid_destroy(grid);
}

static void check_erasing(vh_grid *grid) {
  const double low[3] = {-INFINITY, -INFINITY, -INFINITY}, high[3] = {0.16, INFINITY, INFINITY};
  const probes box = probes_around(centre, 80);
  uint8_t *want = states_at(grid, box.points, box.count);
  const size_t regions = stats_of(grid).free_space_regions;
  OK(vh_grid_erase_box(grid, low, high, VH_SIDE_INSIDE));
  for (size_t i = 0; i < box.count; i++)
    if (box.points[3 * i] < high[0]) want[i] = VH_OCCUPANCY_UNKNOWN;
  uint8_t *got = states_at(grid, box.points, box.count);
  CHECK_ROWS("the states that are left", got, want, box.count, 1);
  CHECK_TRUE(stats_of(grid).free_space_regions < regions);
  free(box.points), free(got), free(want);
}

static void check_damage(vh_context *context, const vh_grid *grid) {
  const blob file = saved_grid(grid);
  uint64_t regions;
  memcpy(&regions, file.data + 56, sizeof regions);
  const size_t keys = 192;
  check_edit_is_refused(context, file, 48, 2, "header");
  check_edit_is_refused(context, file, 56, (uint8_t)(regions + 1), "cut short");
  check_edit_is_refused(context, file, keys + 3, 0x40, "region's key");
  check_edit_is_refused(context, file, keys + 12 + 10, 0xfd, "region's key");
  free(file.data);
}

TEST_BOTH(free_space, has_no_order_and_follows_the_grid_through_merges_files_and_erasing) {
  vh_context *cpu = open_cpu(1);
  vh_frame frames[VIEWS];
  render_views(&(sensor){centred_camera(64, 48, 50), .percent_missing = 3}, frames);
  vh_grid *want = fused(cpu, keeping, frames, VIEWS);
  vh_grid *grid = fused(context, keeping, frames + 2, 1), *rest = fused(cpu, keeping, frames, 2);
  vh_grid *empty = open_grid(cpu, PROBED_VOXEL_M, keeping);
  vh_grid *loaded = reloaded(context, grid, (vh_grid_options){.capacity = 1});
  OK(vh_grid_merge(grid, rest, NULL));
  check_same_grid(grid, want);
  OK(vh_grid_fuse(loaded, &frames[1]));
  OK(vh_grid_fuse(loaded, &frames[0]));
  check_same_grid(loaded, want);
  check_turned(context, grid);
  check_damage(context, grid);
  check_erasing(grid);
  OK(vh_grid_clear(grid));
  check_same_grid(grid, empty);

  step("moving and removing");
  vh_frame misplaced = frames[0];
  misplaced.world_from_camera = frames[1].world_from_camera;
  OK(vh_grid_fuse(grid, &misplaced));
  OK(vh_grid_move_frame(grid, &misplaced, frames[0].world_from_camera));
  OK(vh_grid_fuse_batch(grid, frames + 1, 2));
  OK(vh_grid_fuse(rest, &misplaced));
  OK(vh_grid_remove_frame(rest, &misplaced)); /* which leaves its hits, as the move does */
  OK(vh_grid_remove_frame(rest, &frames[0]));
  OK(vh_grid_remove_frame(rest, &frames[1]));
  OK(vh_grid_merge(want, rest, NULL));
  check_same_grid(grid, want);
  for (size_t i = 0; i < VIEWS; i++) OK(vh_grid_remove_frame(grid, &frames[i]));
  CHECK_TRUE(stats_of(grid).blocks > 0);
  OK(vh_grid_prune(grid));
  CHECK_TRUE(stats_of(grid).blocks == 0 && stats_of(grid).free_space_regions > 0);
  OK(vh_grid_decay(grid, 0.5)); /* takes the hits, which are all that is left */
  check_same_grid(grid, empty);
  OK(vh_grid_prune(grid));
  CHECK_EQUAL(stats_of(grid).blocks + stats_of(grid).free_space_regions, 0);
  vh_grid *all[] = {want, grid, rest, empty, loaded};
  for (size_t i = 0; i < COUNT_OF(all); i++) vh_grid_destroy(all[i]);
  free_views(frames), vh_context_destroy(cpu);
}

TEST_BOTH(free_space, a_frame_that_passes_either_fixed_capacity_changes_nothing) {
  vh_frame frames[VIEWS];
  render_views(&(sensor){centred_camera(64, 48, 50)}, frames);
  vh_grid *want = fused(context, keeping, frames, 1);
  vh_grid *empty = open_grid(context, PROBED_VOXEL_M, keeping);
  for (int lacks_blocks = 0; lacks_blocks < 2; lacks_blocks++) {
    const vh_grid_options options = {.free_space = true,
                                     .capacity = lacks_blocks ? 20 : 200,
                                     .free_space_capacity = lacks_blocks ? 40 : 2,
                                     .fixed_capacity = true,
                                     .max_pixels = 64 * 48};
    vh_grid *grid = fused(context, options, frames, 1);
    CHECK_STATUS(vh_context_wait(context), VH_ERROR_FULL);
    CHECK_MESSAGE(lacks_blocks ? "capacity of 20" : "`free_space_capacity` of 2");
    CHECK_STATUS(vh_grid_merge(grid, want, NULL), VH_ERROR_FULL);
    check_same_grid(grid, empty);
    OK(vh_grid_reserve(grid, 12 * options.capacity));
    OK(vh_grid_fuse(grid, frames));
    check_same_grid(grid, want);
    vh_grid_destroy(grid);
  }
  vh_grid_destroy(want), vh_grid_destroy(empty), free_views(frames);
}

TEST_BOTH(free_space, a_batch_loses_only_the_frames_that_the_header_says) {
  vh_frame frames[VIEWS];
  render_views(&(sensor){centred_camera(64, 48, 50)}, frames);
  vh_frame batch[VIEWS] = {frames[0], frames[1], frames[2]};
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, keeping),
          *want = fused(context, keeping, NULL, 0);
  batch[1].world_from_camera = (double[16]){0};
  INVALID(vh_grid_fuse_batch(grid, batch, VIEWS));
  check_same_grid(grid, want);
  vh_grid_destroy(grid);

  step("the second frame does not fit");
  OK(vh_grid_fuse(want, &frames[0]));
  OK(vh_grid_fuse(want, &frames[0]));
  const vh_grid_options fixed = {.free_space = true,
                                 .capacity = stats_of(want).blocks,
                                 .fixed_capacity = true,
                                 .max_pixels = 64 * 48};
  batch[1] = frames[1], batch[2] = frames[0];
  grid = fused(context, fixed, batch, VIEWS);
  CHECK_STATUS(vh_context_wait(context), VH_ERROR_FULL);
  check_same_grid(grid, want);
  vh_grid_destroy(grid), vh_grid_destroy(want), free_views(frames);
}
