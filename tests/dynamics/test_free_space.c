/* The record of free space: against brute force, and through the calls on whole grids. */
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

static verdict sees_through(const vh_frame *frame, vec point) {
  const sighting seen = sight(frame, point);
  if (seen.is_unsure) return MAYBE_SEEN;
  vh_frame endless = *frame;
  endless.max_depth_m = 1e9;
  const double reading = seen.in_image ? frame_depth_m(&endless, seen.u, seen.v) : 0;
  const double spare = fmin(reading - PROBED_BAND_M, frame->max_depth_m) - seen.depth_m;
  return !reading || spare < -1e-5 ? NOT_SEEN : spare > 1e-5 ? SEEN : MAYBE_SEEN;
}

static void check_against_model(const vh_grid *grid, const vh_frame frames[VIEWS]) {
  const probes box = probes_around(centre, 80);
  uint8_t *states = states_at(grid, box.points, box.count);
  bool *observed = allocate(box.count, sizeof *observed);
  float *distances = allocate(box.count, sizeof *distances);
  OK(vh_grid_query(grid, SIZED(vh_query, box.points, box.count, 1, observed, distances)));
  size_t open = 0, occupied = 0;
  for (size_t i = 0; i < box.count; i++) {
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
  free(box.points), free(states), free(observed), free(distances);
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
  check_same_grid(grid, want);
  for (size_t i = 0; i < VIEWS; i++) OK(vh_grid_remove_frame(grid, &frames[i]));
  check_same_grid(grid, empty);
  CHECK_TRUE(stats_of(grid).blocks > 0 && stats_of(grid).free_space_regions > 0);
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
