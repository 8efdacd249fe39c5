/* Carving, decay and the weight cap: what goes, and what must stay. */
#include "probes.h"
#include "support/device.h"
#include "track/walk.h"

static const vec centre = {-0.23, 0.11, 0.52}, ahead = {0, 0, 1};

static scene wall_behind(double radius_m) {
  return (scene){centre, radius_m, .wall_normal = unit((vec){0.1, -0.2, -1}), .wall_behind_m = 0.6};
}

static void fuse_times(vh_grid *grid, const vh_frame *frame, int times) {
  for (int i = 0; i < times; i++) OK(vh_grid_fuse(grid, frame));
}

static size_t vertices_near(vh_grid *grid, const scene *s, double reach_m) {
  vh_mesh *mesh = extract(grid, 1);
  size_t count = 0;
  for (size_t i = 0; i < mesh->vertex_count; i++)
    count += length(across_rod(s, minus(vec_at(mesh->positions, i), s->centre))) < reach_m;
  vh_mesh_destroy(mesh);
  return count;
}

static size_t removed_pieces(vh_grid *grid) {
  vh_mesh_update *update = NULL;
  OK(vh_grid_update_mesh(grid, NULL, &update));
  const size_t count = update->removed_count;
  vh_mesh_update_destroy(update);
  return count;
}

static void watch_a_ball_leave(vh_context *context, const sensor *with) {
  const scene before = wall_behind(0.15), after = wall_behind(0);
  const pose from = looking_at(centre, (vec){0.1, 0, -0.9});
  vh_frame there = render(&before, with, from, 1), gone = render(&after, with, from, 2);
  const vh_grid_options carving = {.carve = true, .capacity = 64, .free_space_capacity = 4};
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M, carving);
  vh_grid *plain = open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.capacity = 64});
  const vec front = add_scaled(centre, -0.14, ahead);
  fuse_times(grid, &there, 40), fuse_times(plain, &there, 1), fuse_times(plain, &gone, 6);
  CHECK_TRUE(state_at(grid, front) == VH_OCCUPANCY_OCCUPIED &&
             vertices_near(grid, &before, 0.3) > 200);
  CHECK_TRUE(fabsf(weight_at(grid, front) - 32) < 1e-3f && !removed_pieces(grid));
  fuse_times(grid, &gone, 5);
  CHECK_EQUAL(state_at(grid, front), VH_OCCUPANCY_OCCUPIED);
  fuse_times(grid, &gone, 1);
  CHECK_TRUE(state_at(grid, front) == VH_OCCUPANCY_FREE &&
             state_at(grid, centre) == VH_OCCUPANCY_FREE);
  for (size_t seed = 3; seed < 11; seed++) { /* other pixels are missing in each */
    frame_free(&gone), gone = render(&after, with, from, seed);
    fuse_times(grid, &gone, 1);
  }
  CHECK_TRUE(!vertices_near(grid, &before, 0.3) && vertices_near(plain, &before, 0.3) > 200);
  CHECK_TRUE(removed_pieces(grid) > 4);
  snapshot blocks = snapshot_take(grid);
  for (size_t n = 0; n < blocks.blocks; n++) {
    const int32_t *key = snapshot_key(&blocks, n);
    const vec middle = add_scaled((vec){0.08, 0.08, 0.08}, 0.16, (vec){key[0], key[1], key[2]});
    CHECK(length(minus(middle, centre)) > 0.3, "the ball's block %zu was not freed", n);
  }
  snapshot_free(&blocks), frame_free(&there), frame_free(&gone);
  vh_grid_destroy(grid), vh_grid_destroy(plain);
}

TEST_BOTH(carving, an_object_that_has_left_fades_and_its_blocks_are_freed) {
  sensor with = {centred_camera(130, 120, 90), .noise_m = 0.005, .percent_missing = 1};
  watch_a_ball_leave(context, &with);
  scenario("the wall is out of range, and the lens distorts");
  with.max_depth_m = 1.2, with.camera.k1 = 0.15;
  watch_a_ball_leave(context, &with);
}

/* The floor is near the top of its blocks, so the ones above are in no band of a grazing view. */
TEST_BOTH(carving, leaves_no_stub_where_an_object_stood_on_the_floor) {
  const double floor_m = 5.4 * PROBED_VOXEL_M;
  scene s = {{0.1, floor_m + 0.05, 0.1}, 0.15, .wall_normal = {0, 1, 0}, .wall_behind_m = 0.05};
  const sensor with = {centred_camera(100, 80, 80), .no_color = true, .max_depth_m = 2};
  const pose from = looking_at(s.centre, (vec){0, 0.3, -1});
  vh_frame there = render(&s, &with, from, 1);
  s.radius_m = 0;
  vh_frame gone = render(&s, &with, from, 1);
  vh_grid *grid = open_grid(context, PROBED_VOXEL_M,
                            (vh_grid_options){.carve = true, .max_weight = 8, .capacity = 256});
  fuse_times(grid, &there, 8), fuse_times(grid, &gone, 20);
  vh_mesh *mesh = extract(grid, 1);
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    const double height_m = mesh->positions[3 * i + 1] - floor_m;
    CHECK(height_m < 1.5 * PROBED_VOXEL_M, "vertex %zu is %g m above the floor", i, height_m);
  }
  CHECK_TRUE(vertices_near(grid, &s, 0.15) > 100);
  vh_mesh_destroy(mesh), vh_grid_destroy(grid), frame_free(&there), frame_free(&gone);
}

/* Every vertex on the true surface that plain fusion gives must have one near it. */
static void check_nothing_lost(vh_grid *carved, vh_grid *plain, const scene *s) {
  vh_mesh *got = extract(carved, 1), *want = extract(plain, 1);
  size_t checked = 0;
  for (size_t i = 0; i < want->vertex_count; i++) {
    const vec p = vec_at(want->positions, i), from = minus(p, s->centre);
    if (fabs(length(across_rod(s, from)) - s->radius_m) > PROBED_VOXEL_M / 2) continue;
    double nearest = INFINITY;
    for (size_t j = 0; j < got->vertex_count && nearest > 0.005; j++)
      nearest = fmin(nearest, length(minus(vec_at(got->positions, j), p)));
    CHECK(nearest <= 0.005, "vertex %zu is gone; the nearest is %g m away", i, nearest);
    checked++;
  }
  CHECK(checked > 60, "only %zu vertices are on the surface", checked);
  vh_mesh_destroy(got), vh_mesh_destroy(want);
}

/* A thin or dark thing often gives no reading. */
static void blank_what_is_near(vh_frame *frame) {
  uint16_t *depth = (uint16_t *)frame->depth;
  for (int i = 0; i < frame->camera.width * frame->camera.height; i++)
    depth[i] = depth[i] < 1100 ? 0 : depth[i];
}

TEST_BOTH(carving, keeps_thin_rods_silhouettes_and_what_leaves_the_image) {
  const sensor with = {centred_camera(160, 120, 170), .noise_m = 0.004, .no_color = true};
  const double radii_m[] = {0.012, 0.2};
  for (size_t n = 0; n < COUNT_OF(radii_m); n++) {
    scenario("a radius of %g m", radii_m[n]);
    scene s = wall_behind(radii_m[n]);
    if (!n) s.rod_axis = unit((vec){0.1, 1, 0.15});
    vh_grid *grids[2];
    for (int g = 0; g < 2; g++)
      grids[g] = open_grid(context, PROBED_VOXEL_M,
                           (vh_grid_options){.carve = g, .depth_only = true, .capacity = 256});
    for (int i = 0; i < 20; i++) { /* round it, and then turning away from it */
      const vec eye = {0.1 * VH_MIN(i, 10) - 0.5, 0.03 * (i % 3), -0.75};
      const vec aside = {0.07 * VH_MAX(i - 10, 0), 0, 0};
      vh_frame frame =
          render(&s, &with, looking_at(add_scaled(centre, 1, aside), minus(eye, aside)), (size_t)i);
      if (i == 5 || i == 6) blank_what_is_near(&frame);
      for (int g = 0; g < 2; g++) OK(vh_grid_fuse(grids[g], &frame));
      frame_free(&frame);
    }
    check_nothing_lost(grids[1], grids[0], &s);
    vh_grid_destroy(grids[0]), vh_grid_destroy(grids[1]);
  }
}

static void check_scaled(const vh_grid *got, const vh_grid *was, double keep, uint32_t most) {
  snapshot before = snapshot_take(was), after = snapshot_take(got);
  for (size_t n = 0; n < before.blocks; n++) {
    const block p = snapshot_find(&before, snapshot_key(&before, n));
    const block q = snapshot_find(&after, snapshot_key(&before, n));
    for (int i = 0; i < VH_BLOCK_VOXELS; i++) {
      CHECK_EQUAL(block_field(q, i, SAMPLES), fmin(floor(keep * block_field(p, i, SAMPLES)), most));
      for (int f = 0; f < COLOR_SAMPLES; f++) {
        const int count = f < RED_SUM ? SAMPLES : COLOR_SAMPLES;
        const double mean = block_field(p, i, f) / fmax(block_field(p, i, count), 1);
        CHECK_TRUE(fabs(block_field(q, i, f) - mean * block_field(q, i, count)) < 4);
      }
    }
  }
  snapshot_free(&before), snapshot_free(&after);
}

TEST_BOTH(decay, keeps_means_and_leaves_a_faded_obstacle_unknown) {
  const noise any = {3, 65535};
  const recipe random = {0.02, 4, false, {-1, -1, 0}, {1, 0, 1}, noise_rule, &any};
  vh_grid *was = crafted_grid(context, &random), *grid = crafted_grid(context, &random);
  INVALID(vh_grid_decay(grid, 1));
  INVALID(vh_grid_decay(grid, NAN));
  OK(vh_grid_prune(grid));
  check_same_grid(grid, was);
  OK(vh_grid_decay(grid, 0.7));
  check_scaled(grid, was, 0.7, 65535);
  free(saved_grid(grid).data); /* which checks that the sums are possible */
  vh_grid_destroy(was), vh_grid_destroy(grid);

  const sensor with = {centred_camera(64, 48, 60)};
  const scene empty = wall_behind(0), ball = wall_behind(0.15);
  const pose from = looking_at(centre, (vec){0, 0, -0.9});
  vh_frame first = render(&empty, &with, from, 1), later = render(&ball, &with, from, 1);
  const vec front = add_scaled(centre, -0.14, ahead), open = add_scaled(centre, -0.5, ahead);
  grid = open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.free_space = true, .capacity = 64});
  fuse_times(grid, &first, 1);
  CHECK_EQUAL(state_at(grid, front), VH_OCCUPANCY_FREE);
  fuse_times(grid, &later, 3);
  OK(vh_grid_decay(grid, 0.5));
  CHECK_EQUAL(state_at(grid, front), VH_OCCUPANCY_OCCUPIED);
  uint8_t state = VH_OCCUPANCY_FREE;
  const float point[3] = {(float)front.x, (float)front.y, (float)front.z};
  OK(vh_grid_query_occupancy(grid, SIZED(vh_occupancy_query, point, 1, 2, &state)));
  CHECK_EQUAL(state, VH_OCCUPANCY_UNKNOWN);
  OK(vh_grid_decay(grid, 0.4));
  CHECK_TRUE(state_at(grid, front) == VH_OCCUPANCY_UNKNOWN &&
             state_at(grid, open) == VH_OCCUPANCY_FREE);
  CHECK_EQUAL(stats_of(grid).blocks, 0);
  frame_free(&first), frame_free(&later), vh_grid_destroy(grid);
}

TEST_BOTH(weight_cap, keeps_the_means_and_lets_a_wall_move) {
  INVALID(vh_grid_create(context, 1, SIZED(vh_grid_options, .max_weight = 1), &(vh_grid *){0}));
  CHECK_MESSAGE("max_weight");
  const sensor with = {centred_camera(48, 36, 60)};
  const pose from = looking_at(centre, (vec){0, 0, -0.3});
  scene s = wall_behind(0);
  vh_frame far = render(&s, &with, from, 1);
  s.wall_behind_m -= 0.04;
  vh_frame near = render(&s, &with, from, 1);
  vh_grid *grids[2];
  for (int g = 0; g < 2; g++) {
    grids[g] =
        open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.max_weight = 5 * g, .capacity = 64});
    fuse_times(grids[g], &far, 30);
  }
  check_scaled(grids[1], grids[0], 1, 5);
  const vec wall = add_scaled(centre, -s.wall_behind_m, s.wall_normal);
  const float point[3] = {(float)wall.x, (float)wall.y, (float)wall.z};
  for (int g = 0; g < 2; g++) {
    float distance_m = 0;
    fuse_times(grids[g], &near, 15);
    OK(vh_grid_query(grids[g], SIZED(vh_query, point, 1, .distances_m = &distance_m)));
    CHECK(fabs(distance_m - 0.04 * (g ? pow(5.0 / 6, 15) : 30.0 / 45)) < 0.003, "%g m", distance_m);
    vh_grid_destroy(grids[g]);
  }
  frame_free(&far), frame_free(&near);
}

/* ---- With the tracker, in a graph ---- */

typedef struct robot {
  rig slam;
  vh_frame frame;
  const float *point;
  uint8_t *state;
} robot;

static void take_a_step(void *subject) {
  const robot *r = subject;
  OK(vh_grid_decay(r->slam.grid, 0.99));
  for (int i = 0; i < 3; i++) OK(vh_tracker_step(r->slam.tracker, &r->frame, NULL, NULL));
  OK(vh_grid_query_occupancy(r->slam.grid, SIZED(vh_occupancy_query, r->point, 1, 1, r->state)));
}

static void hold_up_a_card(vh_frame *frame) {
  uint16_t *depth = (uint16_t *)frame->depth;
  for (int v = 50; v < 70; v++)
    for (int u = 70; u < 90; u++) depth[v * frame->camera.width + u] = 900;
}

TEST_BOTH(carving, runs_in_a_captured_step_of_slam_with_the_bits_of_a_growing_grid) {
  enum { WIDTH = 160, LABELS = 4 };
  vh_context *cpu = open_cpu(1);
  vh_frame shown = room_frame(WIDTH, 0), clear = room_frame(WIDTH, 0);
  hold_up_a_card(&shown);
  const vec card = pose_apply(shown.world_from_camera, (vec){0, 0, 0.92});
  const float point[3] = {(float)card.x, (float)card.y, (float)card.z};
  const uint8_t labels[LABELS] = {0, 1, 2, 3};
  vh_channel_image images[2] = {{labels, VH_ELEMENT_UINT8, 2, 2}};
  vh_grid_options options = {
      .carve = true, .capacity = 16, .channels = &(vh_channel){.size = LABELS}, .channel_count = 1};
  uint8_t state = VH_OCCUPANCY_UNKNOWN;
  robot want = {open_rig(cpu, 0.04, options, shown.world_from_camera), shown, point, &state};
  want.frame.channel_images = images, want.frame.channel_image_count = 1;
  options.capacity = 1024, options.fixed_capacity = true, options.max_pixels = WIDTH * WIDTH;
  stage s = {context, ON_DEVICE};
  robot got = {open_rig(context, 0.04, options, shown.world_from_camera),
               frame_place(&s, &want.frame, false), stage_in(&s, point, sizeof point, 4),
               stage_out(&s, 1, 1)};
  images[1] = images[0], images[1].data = stage_in(&s, labels, LABELS, 1);
  got.frame.channel_images = images + 1;
  recording graph = record(context, take_a_step, &got);
  for (int i = 0; i < 4; i++) {
    step("step %d", i);
    if (i == 1) frame_swap(&shown, &clear);
    if (i == 3) memset((void *)shown.depth, 0, sizeof(uint16_t) * WIDTH * 120); /* it is lost */
    stage_refresh(&s), replay(&graph), take_a_step(&want);
    CHECK_EQUAL(*(const uint8_t *)stage_read(&s, got.state),
                i ? VH_OCCUPANCY_FREE : VH_OCCUPANCY_OCCUPIED);
    check_same_grid(got.slam.grid, want.slam.grid);
  }
  recording_free(&graph), stage_free(&s), close_rig(&got.slam), close_rig(&want.slam);
  frame_free(&shown), frame_free(&clear), vh_context_destroy(cpu);
}
