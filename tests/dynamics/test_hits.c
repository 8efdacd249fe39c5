/* No place where a sensor measured a surface reads as free, whatever the voxel's samples say. */
#include <voxhash/blocks.h>
#include <voxhash/esdf.h>
#include <voxhash/scan.h>

#include "probes.h"

static const vec centre = {0.32, -0.16, 0.48}; /* a corner of eight voxels */
static const vec eye = {0.05, 0.02, -0.8};

static scene before_a_wall(double radius_m, double wall_behind_m) {
  return (scene){centre, radius_m, .wall_normal = unit((vec){0.1, -0.2, -1}),
                 .wall_behind_m = wall_behind_m};
}

static void fuse_times(vh_grid *grid, const vh_frame *frame, int times) {
  for (int i = 0; i < times; i++) OK(vh_grid_fuse(grid, frame));
}

enum { SPOTS = 400 };

typedef struct spots {
  float at[SPOTS][3];
} spots;

/* Places on the side of the ball or rod that faces the camera. */
static spots spots_on(const scene *s) {
  spots on;
  for (int i = 0; i < SPOTS; i++) {
    const int column = i % 20, row = i / 20;
    const vec toward = {0.05 * (column - 9.5), 0.05 * (row - 9.5), -1};
    const vec base = add_scaled(s->centre, 0.01 * (row - 9.5), s->rod_axis);
    const vec p = add_scaled(base, s->radius_m, unit(across_rod(s, toward)));
    on.at[i][0] = (float)p.x, on.at[i][1] = (float)p.y, on.at[i][2] = (float)p.z;
  }
  return on;
}

static size_t count_state(const vh_grid *grid, const float *points, size_t count,
                          vh_occupancy state) {
  uint8_t *states = states_at(grid, points, count);
  size_t found = 0;
  for (size_t i = 0; i < count; i++) found += states[i] == state;
  free(states);
  return found;
}

/* In voxels: the least and the most that the field gives there, once it is updated. */
typedef struct span {
  double least, most;
} span;

static span clearances(vh_esdf *field, const spots *on) {
  float distances_m[SPOTS];
  OK(vh_esdf_update(field));
  OK(vh_esdf_query(field, on->at[0], SPOTS, distances_m, NULL));
  span all = {INFINITY, -INFINITY};
  for (int i = 0; i < SPOTS; i++)
    all = (span){fmin(all.least, distances_m[i] / PROBED_VOXEL_M),
                 fmax(all.most, distances_m[i] / PROBED_VOXEL_M)};
  return all;
}

/* A spot may lie in the corner of a voxel that no pixel's ray ends in. */
static void check_blocked(const vh_grid *grid, vh_esdf *field, const spots *on) {
  const size_t open = count_state(grid, on->at[0], SPOTS, VH_OCCUPANCY_FREE);
  CHECK(open < SPOTS / 20, "%zu of %d spots on the surface are free", open, SPOTS);
  const double most = clearances(field, on).most;
  CHECK(most < 0.75, "a spot on the surface has a clearance of %g voxels", most);
}

static vh_esdf *field_of(vh_grid *grid, int min_views) {
  vh_esdf *field = NULL;
  OK(vh_esdf_create(grid, 0.16, SIZED(vh_esdf_options, min_views), &field));
  return field;
}

static void watch_a_ball_arrive(vh_context *context, vh_grid_options options, const sensor *with) {
  const scene ball = before_a_wall(0.05, 0.02), bare = before_a_wall(0, 0.02);
  vh_frame empty = render(&bare, with, looking_at(centre, eye), 1);
  vh_frame there = render(&ball, with, looking_at(centre, eye), 1);
  const spots on = spots_on(&ball);
  options.capacity = 64, options.free_space_capacity = 4;
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, options);
  vh_esdf *field = field_of(grid, 3);
  fuse_times(grid, &empty, 40);
  CHECK_EQUAL(count_state(grid, on.at[0], SPOTS, VH_OCCUPANCY_FREE), SPOTS);
  CHECK_TRUE(clearances(field, &on).least > 1.5);
  fuse_times(grid, &there, 1);
  check_blocked(grid, field, &on);
  for (int i = 0; i < 8; i++) { /* while its samples slowly outweigh the old ones */
    fuse_times(grid, &there, 5);
    check_blocked(grid, field, &on);
  }
  step("it leaves");
  fuse_times(grid, &empty, 70);
  const size_t open = count_state(grid, on.at[0], SPOTS, VH_OCCUPANCY_FREE);
  CHECK(options.carve || options.max_weight ? open == SPOTS : open < SPOTS / 20, "%zu free", open);
  vh_esdf_destroy(field), vh_grid_destroy(grid), frame_free(&empty), frame_free(&there);
}

TEST_BOTH(hits, what_arrives_before_a_wall_is_an_obstacle_from_its_first_frame) {
  sensor with = {centred_camera(80, 60, 200), .noise_m = 0.002, .no_color = true};
  watch_a_ball_arrive(context, (vh_grid_options){.carve = true}, &with);
  scenario("only a cap, and a lens");
  with.camera.k1 = 0.15;
  watch_a_ball_arrive(context, (vh_grid_options){.free_space = true, .max_weight = 8}, &with);
  scenario("only free space");
  watch_a_ball_arrive(context, (vh_grid_options){.free_space = true}, &with);
}

TEST_BOTH(hits, pixels_wider_than_a_voxel_leave_no_gaps) {
  scene s = {centre, .wall_normal = {0, 0, -1}, .wall_behind_m = 0.05};
  const sensor with = {centred_camera(12, 12, 12), .no_color = true};
  const pose from = looking_at(centre, (vec){0, 0, -0.8});
  vh_frame far = render(&s, &with, from, 1);
  s.wall_behind_m = -0.01;
  vh_frame near = render(&s, &with, from, 1);
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.free_space = true});
  fuse_times(grid, &far, 20), fuse_times(grid, &near, 1);
  const probes box = probes_around(centre, 16);
  const float *layer = box.points + 3 * 7 * box.side * box.side; /* the one before the centre */
  CHECK_EQUAL(count_state(grid, layer, box.side * box.side, VH_OCCUPANCY_FREE), 0);
  free(box.points), vh_grid_destroy(grid), frame_free(&far), frame_free(&near);
}

/* It runs between the voxels' centres, so none of them has a sample of it. */
static scene wire(void) {
  scene s = before_a_wall(0.003, 0.4);
  s.rod_axis = (vec){0, 1, 0};
  return s;
}

static vh_frame view_of(const scene *s) {
  const sensor with = {centred_camera(64, 140, 400), .no_color = true};
  const pose from = {{1, 0, 0, centre.x, 0, 1, 0, centre.y, 0, 0, 1, centre.z - 0.8, 0, 0, 0, 1}};
  return render(s, &with, from, 1);
}

static void check_blocked_anew(vh_grid *grid, const spots *on) {
  vh_esdf *field = field_of(grid, 1);
  check_blocked(grid, field, on);
  vh_esdf_destroy(field), vh_grid_destroy(grid);
}

TEST_BOTH(hits, a_wire_is_an_obstacle_through_files_and_merges_until_it_is_taken_out) {
  const scene s = wire();
  const spots on = spots_on(&s);
  vh_frame frame = view_of(&s);
  const vh_grid_options options = {.free_space = true, .capacity = 64, .free_space_capacity = 4};
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, options);
  vh_esdf *field = field_of(grid, 1), *strict = field_of(grid, 2);
  fuse_times(grid, &frame, 1);
  OK(vh_grid_prune(grid));
  CHECK_TRUE(weight_at(grid, centre) == 0 && clearances(strict, &on).least > 7);
  check_blocked(grid, field, &on);
  check_blocked_anew(reloaded(context, grid, options), &on);

  step("turned, into coarser voxels");
  const pose turn = {
      {0.36, 0.48, -0.8, 0.123, -0.8, 0.6, 0, -0.456, 0.48, 0.64, 0.6, 0, 0, 0, 0, 1}};
  vh_grid *coarse = open_grid(context, 2 * PROBED_VOXEL_M, options);
  OK(vh_grid_merge(coarse, grid, turn.m));
  for (int i = -5; i < 5; i++) {
    const vec voxel = add_scaled(centre, PROBED_VOXEL_M, (vec){0.5, i + 0.5, -0.5});
    CHECK_EQUAL(state_at(coarse, pose_apply(turn.m, voxel)), VH_OCCUPANCY_OCCUPIED);
  }

  const int32_t keys[][3] = {{1, -2, 2}, {2, -2, 2}, {1, -1, 2}, {2, -1, 2}, {2, -1, 2}};
  for (int way = 0; way < 3; way++) {
    step("taken out in way %d", way);
    OK(way == 0   ? vh_grid_decay(grid, 0.5)
       : way == 1 ? vh_grid_erase_blocks(grid, keys[0], COUNT_OF(keys))
                  : vh_grid_clear(grid));
    CHECK_EQUAL(count_state(grid, on.at[0], SPOTS, VH_OCCUPANCY_UNKNOWN), SPOTS);
    CHECK_TRUE(clearances(field, &on).least > 2);
    fuse_times(grid, &frame, 1);
    check_blocked(grid, field, &on);
  }
  vh_esdf_destroy(field), vh_esdf_destroy(strict);
  vh_grid_destroy(grid), vh_grid_destroy(coarse), frame_free(&frame);
}

TEST_BOTH(hits, a_wire_that_two_frames_saw_stays_when_one_is_removed_or_moved) {
  scene s = wire();
  const spots on = spots_on(&s);
  vh_frame there = view_of(&s);
  s.radius_m = 0;
  vh_frame missed = view_of(&s);
  const pose aside = looking_at(centre, eye);
  for (int moves = 0; moves < 2; moves++) {
    vh_grid *grid = open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.free_space = true});
    fuse_times(grid, &there, 2);
    OK(moves ? vh_grid_move_frame(grid, &there, aside.m) : vh_grid_remove_frame(grid, &there));
    fuse_times(grid, &missed, 1);
    check_blocked_anew(grid, &on);
  }
  frame_free(&there), frame_free(&missed);
}

TEST_BOTH(hits, carving_keeps_a_wire_that_gives_no_reading_or_is_missed_once) {
  scene s = wire();
  const spots on = spots_on(&s);
  vh_frame there = view_of(&s), dark = view_of(&s);
  s.radius_m = 0;
  vh_frame gone = view_of(&s);
  uint16_t *depth = (uint16_t *)dark.depth;
  for (int i = 0; i < 64 * 140; i++) depth[i] = abs(i % 64 - 32) < 4 ? 0 : depth[i];
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.carve = true});
  vh_esdf *field = field_of(grid, 1);
  const vh_frame *frames[] = {&there, &gone, &there, &dark, &dark, &dark, &gone};
  for (size_t i = 0; i < COUNT_OF(frames); i++) {
    step("frame %zu", i);
    fuse_times(grid, frames[i], 1);
    check_blocked(grid, field, &on);
  }
  fuse_times(grid, &gone, 1);
  CHECK_EQUAL(count_state(grid, on.at[0], SPOTS, VH_OCCUPANCY_FREE), SPOTS);
  CHECK_TRUE(clearances(field, &on).least > 1); /* its ends stay, at the image's edge */
  vh_esdf_destroy(field), vh_grid_destroy(grid);
  frame_free(&there), frame_free(&dark), frame_free(&gone);
}

/* The last point hides behind the one before it, in the same pixel of the scan's view. */
TEST_BOTH(hits, every_point_of_a_scan_in_range_is_an_obstacle) {
  const pose from = {{1, 0, 0, 0.01, 0, 1, 0, 0.01, 0, 0, 1, 0.01, 0, 0, 0, 1}};
  const float points[][3] = {{0.05f, 0, 0}, {0, 6, 0}, {0, 0, 1}, {0.001f, 0.001f, 3}};
  vh_scan scan = {sizeof scan,        .world_from_scan = from.m,
                  .points = points,   .count = COUNT_OF(points),
                  .min_range_m = 0.1, .max_range_m = 5};
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.free_space = true});
  OK(vh_grid_fuse_scan(grid, &scan));
  uint64_t *shapes = vh_map_values(vh_grid_map(grid), 0);
  const size_t bytes = stats_of(grid).blocks * VH_BLOCK_VOXELS * sizeof *shapes;
  void *zeros = allocate(bytes, 1);
  OK(vh_context_copy(context, shapes, memset(zeros, 0, bytes), bytes)); /* leaves only the hits */
  for (size_t i = 0; i < COUNT_OF(points); i++)
    CHECK_EQUAL(state_at(grid, pose_apply(from.m, vec_at(points[0], i))) == VH_OCCUPANCY_OCCUPIED,
                i >= 2);
  free(zeros), vh_grid_destroy(grid);
}

TEST_BOTH(hits, a_refused_frame_leaves_none) {
  const scene s = wire();
  const spots on = spots_on(&s);
  vh_frame frame = view_of(&s);
  vh_grid *grid = open_grid(
      context, PROBED_VOXEL_M,
      (vh_grid_options){.carve = true, .capacity = 2, .fixed_capacity = true, .max_pixels = 9000});
  fuse_times(grid, &frame, 1);
  CHECK_STATUS(vh_context_wait(context), VH_ERROR_FULL);
  CHECK_EQUAL(count_state(grid, on.at[0], SPOTS, VH_OCCUPANCY_UNKNOWN), SPOTS);
  vh_grid_destroy(grid), frame_free(&frame);
}

TEST_BOTH(hits, a_lone_stray_pixel_is_none) {
  scene s = wire();
  s.radius_m = 0;
  vh_frame frame = view_of(&s);
  uint16_t *depth = (uint16_t *)frame.depth;
  const vec stray = add_scaled(centre, 0.001, (vec){1, 1, 5});
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.free_space = true});
  for (int i = 0; i < 2; i++) { /* the second is beside the first, diagonally */
    depth[(70 + i) * 64 + 32 + i] = 805;
    fuse_times(grid, &frame, 1);
    CHECK_EQUAL(state_at(grid, stray), i ? VH_OCCUPANCY_OCCUPIED : VH_OCCUPANCY_FREE);
  }
  vh_grid_destroy(grid), frame_free(&frame);
}

/* Its grid of 20 mm saw one point, at (0.082, 0.082, 0.245), and sampled no voxel. */
TEST_BOTH(hits, the_stored_file_of_version_3_opens_whole) {
  blob file;
  file.data = read_file(beside_executable("fixtures/version3.vhg").text, &file.count);
  vh_grid *grid = NULL;
  OK(load_bytes(context, file, (vh_grid_options){0}, &grid));
  CHECK_EQUAL(state_at(grid, (vec){0.09, 0.09, 0.25}), VH_OCCUPANCY_OCCUPIED);
  CHECK_EQUAL(state_at(grid, (vec){0.07, 0.09, 0.25}), VH_OCCUPANCY_UNKNOWN);
  size_t hit = file.count - 5;
  while (!file.data[hit]) hit--;
  check_edit_is_refused(context, file, hit, 0, "region is empty");
  check_saves_as(grid, file);
  vh_grid_destroy(grid);
}
