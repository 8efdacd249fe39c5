/* The tracker finds true poses, and says so when it cannot. */
#include "room/room.h"
#include "walk.h"

static rig open_room(vh_context *context, double voxel_size_m, double phase) {
  double start[16];
  room_pose(phase, start);
  return open_rig(context, voxel_size_m, (vh_grid_options){0}, start);
}

/* The error is not reduced by aligning the trajectories, as is usual. */
TEST_BOTH(tracking, follows_the_noisy_room) {
  const int frames = full_size(context) ? 300 : 12;
  rig r = open_room(context, 0.01, 0.2);
  double squares = 0;
  for (int i = 0; i < frames; i++) {
    step("frame %d", i);
    vh_frame frame = noisy(room_frame(640, 0.2 + i / 300.0), (uint64_t)i);
    const vh_tracking got = take_step(&r, &frame);
    CHECK_EQUAL(got.state, VH_TRACKING_GOOD);
    CHECK(!i || (got.residual_m > 0.002 && got.residual_m < 0.015), "%g m", got.residual_m);
    CHECK(!i || (got.inliers > 0.95 && got.overlap > 0.8), "%g and %g", got.inliers, got.overlap);
    for (int a = 3; a < 12; a += 4)
      squares += pow(got.world_from_camera[a] - frame.world_from_camera[a], 2);
    frame_free(&frame);
  }
  CHECK(sqrt(squares / frames) < 0.003, "the error is %.2f mm", 1000 * sqrt(squares / frames));
  close_rig(&r);
}

/* Scales the colours, smears them over five pixels and moves them sideways. */
static vh_frame with_poor_color(vh_frame frame, double gain, int shift) {
  const int width = frame.camera.width;
  uint8_t *spoilt = allocate((size_t)width * (size_t)frame.camera.height, 3);
  for (int i = 0; i < 3 * width * frame.camera.height; i++) {
    const int u = i / 3 % width;
    int sum = 0;
    for (int k = shift - 2; k <= shift + 2; k++)
      sum += frame.color[i + 3 * (VH_MIN(VH_MAX(u + k, 0), width - 1) - u)];
    spoilt[i] = (uint8_t)VH_MIN(gain * sum / 5, 255);
  }
  free((void *)frame.color);
  frame.color = spoilt;
  return frame;
}

/* The steps are of 5 to 20 degrees, and turn back without warning. */
TEST_BOTH(tracking, follows_fast_turns_with_poor_color_or_none) {
  static const int tour[] = {0, 1, 2, 4, 5, 4, 3, 4, 6, 7, 8, 10};
  for (int has_color = 0; has_color < 2; has_color++) {
    rig r = open_room(context, 0.02, 0.1);
    for (int i = 0; i < (int)COUNT_OF(tour); i++) {
      step("frame %d, %s colour", i, has_color ? "with" : "without");
      vh_frame frame =
          with_poor_color(room_frame(160, 0.1 + tour[i] / 120.0), i % 2 ? 1.2 : 0.7, i % 3 - 1);
      if (!has_color) free((void *)frame.color), frame.color = NULL;
      follow(&r, frame, 0.02);
    }
    close_rig(&r);
  }
}

TEST_BOTH(tracking, a_textured_wall_does_not_slide) {
  rig r = open_rig(context, 0.01, (vh_grid_options){0}, NULL);
  for (int i = 0; i < 12; i++) {
    step("frame %d", i);
    const vh_frame frame = noisy(wall_frame(0.2 * sin(0.4 * i), 0.02 * i, 60), (uint64_t)i);
    follow(&r, with_poor_color(frame, 1 + 0.3 * sin(i), 0), 0.006);
  }

  step("it is the colour that holds it");
  vh_tracker *blind = NULL;
  vh_frame frame = wall_frame(0, 0, 60);
  vh_tracking got = {.struct_size = sizeof got};
  OK(vh_tracker_create(
      r.grid, &(vh_tracker_options){sizeof(vh_tracker_options), .ignore_color = true}, &blind));
  OK(vh_tracker_track(blind, &frame, &got));
  CHECK_EQUAL(got.state, VH_TRACKING_DEGENERATE);
  vh_tracker_destroy(blind);
  frame_free(&frame);
  close_rig(&r);
}

/* Gives the frame to `r` alone, which must stay the same as its twin. Frees the frame. */
static void check_left_out(const rig *r, const rig *twin, vh_frame frame, vh_tracking_state state) {
  vh_tracking before = {.struct_size = sizeof before};
  OK(vh_tracker_get_result(twin->tracker, &before));
  const vh_tracking got = take_step(r, &frame);
  CHECK(got.state == state, "state %d; overlap %.2f, inliers %.2f, constraint %.3f", got.state,
        got.overlap, got.inliers, got.constraint);
  CHECK_ROWS("the pose", got.world_from_camera, before.world_from_camera, 16, sizeof(double));
  check_same_blocks(r->grid, twin->grid);
  frame_free(&frame);
}

static vh_frame with_depth(vh_frame frame, uint16_t least_mm, uint16_t spread_mm) {
  rng random = {7};
  for (int i = 0; i < frame.camera.width * frame.camera.height; i++)
    ((uint16_t *)frame.depth)[i] = (uint16_t)(least_mm + random_below(&random, spread_mm + 1U));
  return frame;
}

TEST_BOTH(tracking, bad_frames_are_lost_and_it_resumes) {
  rig r = open_room(context, 0.02, 0.2), twin = open_room(context, 0.02, 0.2);
  step("a blank first frame");
  check_left_out(&r, &twin, with_depth(room_frame(160, 0.2), 0, 0), VH_TRACKING_LOST);
  for (int i = 0; i < 3; i++) {
    follow(&r, room_frame(160, 0.2 + i / 200.0), 0.01);
    follow(&twin, room_frame(160, 0.2 + i / 200.0), 0.01);
  }
  step("a blank frame");
  check_left_out(&r, &twin, with_depth(room_frame(160, 0.21), 0, 0), VH_TRACKING_LOST);
  step("random depth");
  check_left_out(&r, &twin, with_depth(room_frame(160, 0.21), 500, 3000), VH_TRACKING_LOST);
  step("a wall that is not there");
  check_left_out(&r, &twin, wall_frame(0, 0, 60), VH_TRACKING_LOST);
  step("a bare one, which could be the floor");
  check_left_out(&r, &twin, wall_frame(0, 0, 0), VH_TRACKING_DEGENERATE);
  for (int i = 0; i < 4; i++) {
    step("jump %d", i);
    check_left_out(&r, &twin, room_frame(160, 0.6 + i / 15.0), VH_TRACKING_LOST);
  }
  step("the return");
  follow(&r, room_frame(160, 0.22), 0.01);
  close_rig(&r), close_rig(&twin);
}

TEST_BOTH(tracking, a_wall_that_is_bare_or_another_is_left_out) {
  for (int contrast = 0; contrast <= 60; contrast += 60) {
    step("contrast %d", contrast);
    rig r = open_rig(context, 0.01, (vh_grid_options){0}, NULL);
    rig twin = open_rig(context, 0.01, (vh_grid_options){0}, NULL);
    vh_frame first = noisy(wall_frame(0, 0, contrast), 1);
    CHECK_EQUAL(take_step(&r, &first).state, contrast ? VH_TRACKING_GOOD : VH_TRACKING_DEGENERATE);
    if (!contrast) OK(vh_grid_fuse(r.grid, &first));
    OK(vh_grid_fuse(twin.grid, &first));
    frame_free(&first);
    check_left_out(&r, &twin, noisy(wall_frame(3, 2, contrast), 2),
                   contrast ? VH_TRACKING_LOST : VH_TRACKING_DEGENERATE);
    if (contrast) follow(&r, noisy(wall_frame(0.05, 0, contrast), 3), 0.006);
    close_rig(&r), close_rig(&twin);
  }
}

TEST_BOTH(tracking, a_grid_that_began_with_a_sparse_frame_grows) {
  vh_frame first = room_frame(320, 0.2);
  const size_t width = (size_t)first.camera.width, height = (size_t)first.camera.height;
  uint8_t *mask = allocate(width, height);
  memset(mask + height * 4 / 10 * width, 1, height * 15 / 100 * width);
  rig r = open_rig(context, 0.01, (vh_grid_options){0}, first.world_from_camera);
  vh_frame masked = first;
  masked.mask = mask;
  CHECK_EQUAL(take_step(&r, &masked).state, VH_TRACKING_GOOD);
  for (int i = 1; i < 4; i++) follow(&r, room_frame(320, 0.2 + i / 1000.0), 0.02);
  close_rig(&r);
  frame_free(&first);
  free(mask);
}

/* The same readings in other units are the same room at another size. By a power of two, every
 * rounding is the same too. */
TEST_BOTH(tracking, the_depth_scale_reaches_every_stage) {
  const double size = 1.0 / 64;
  rig r = open_rig(context, 0.02, (vh_grid_options){0}, NULL);
  rig small = open_rig(context, 0.02 * size, (vh_grid_options){0}, NULL);
  for (int i = 0; i < 4; i++) {
    vh_frame frame = room_frame(160, 0.2 + i / 200.0);
    const vh_tracking want = take_step(&r, &frame);
    frame.depth_units_per_m = 1000 / size, frame.max_depth_m = 4 * size;
    vh_tracking got = take_step(&small, &frame);
    got.residual_m /= size;
    for (int a = 3; a < 12; a += 4) got.world_from_camera[a] /= size;
    CHECK_EQUAL(want.state, VH_TRACKING_GOOD);
    check_same_result(&got, &want);
    frame_free(&frame);
  }
  check_same_blocks(small.grid, r.grid);
  close_rig(&r), close_rig(&small);
}

/* Pixel (u, v) of `frame` becomes what the lens would show there, by the nearest pixel of `fine`.
 */
static void bend(vh_frame *frame, const vh_frame *fine, double k1) {
  vh_camera *camera = &frame->camera;
  camera->k1 = k1;
  for (int i = 0; i < camera->width * camera->height; i++) {
    const int row = i / camera->width;
    const double x = (i % camera->width - camera->cx) / camera->fx;
    const double y = (row - camera->cy) / camera->fy;
    double scale = 1;
    for (int k = 0; k < 20; k++) scale = 1 / (1 + k1 * scale * scale * (x * x + y * y));
    const long u = lround(x * scale * fine->camera.fx + fine->camera.cx);
    const long v = lround(y * scale * fine->camera.fy + fine->camera.cy);
    ((uint16_t *)frame->depth)[i] = ((const uint16_t *)fine->depth)[v * fine->camera.width + u];
  }
}

/* Each frame is of another kind than those in the grid, so no mistake can cancel out. */
TEST_BOTH(tracking, takes_any_camera_and_a_mask) {
  rig r = open_room(context, 0.02, 0.2);
  follow(&r, room_frame(320, 0.2), 1e-9);
  step("an odd size, shrunk by two");
  follow(&r, room_frame(485, 0.205), 0.01);

  step("a lens, and a colour camera without one");
  vh_frame frame = room_frame(160, 0.21), fine = room_frame(640, 0.21);
  frame.color_camera = frame.camera;
  bend(&frame, &fine, 0.3);
  follow(&r, frame, 0.01);
  frame_free(&fine);

  step("upside down, by a negative focal length");
  frame = room_frame(160, 0.215);
  frame.camera.fy *= -1;
  room_render(&frame.camera, frame.world_from_camera, (uint16_t *)frame.depth,
              (uint8_t *)frame.color);
  follow(&r, frame, 0.01);

  step("a mask over an intruder");
  static uint8_t mask[120 * 160];
  frame = room_frame(160, 0.22);
  for (size_t i = 0; i < sizeof mask; i++) {
    mask[i] = i % 160 > 70;
    if (!mask[i]) ((uint16_t *)frame.depth)[i] = 900;
  }
  frame.mask = mask;
  const vh_tracking got = take_step(&r, &frame);
  CHECK(got.inliers > 0.95, "%g", got.inliers);
  CHECK_TRUE(pose_error_m(got.world_from_camera, frame.world_from_camera) < 0.02);
  frame.mask = NULL;
  frame_free(&frame);
  close_rig(&r);
}
