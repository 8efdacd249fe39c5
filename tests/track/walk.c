#include "walk.h"

#include "room/room.h"

static vh_frame blank_frame(int width) {
  const vh_camera camera = room_camera(width, width * 3 / 4);
  const size_t pixels = (size_t)camera.width * (size_t)camera.height;
  return (vh_frame){.struct_size = sizeof(vh_frame),
                    .camera = camera,
                    .world_from_camera = allocate(16, sizeof(double)),
                    .depth = allocate(pixels, sizeof(uint16_t)),
                    .color = allocate(pixels, 3)};
}

vh_frame room_frame(int width, double phase) {
  const vh_frame frame = blank_frame(width);
  room_pose(phase, (double *)frame.world_from_camera);
  room_render(&frame.camera, frame.world_from_camera, (uint16_t *)frame.depth,
              (uint8_t *)frame.color);
  return frame;
}

vh_frame wall_frame(double x, double y, double contrast) {
  const vh_frame frame = blank_frame(160);
  const vh_camera *camera = &frame.camera;
  const double placed[16] = {1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, 0, 0, 0, 0, 1};
  memcpy((double *)frame.world_from_camera, placed, sizeof placed);
  for (int v = 0; v < camera->height; v++)
    for (int u = 0; u < camera->width; u++) {
      const double a = x + 1.5 * (u - camera->cx) / camera->fx;
      const double b = y + 1.5 * (v - camera->cy) / camera->fy;
      const double pattern = sin(11 * a + 2 * sin(7 * b + a * a)) * sin(17 * b + 3 * sin(5 * a));
      const size_t pixel = (size_t)v * (size_t)camera->width + (size_t)u;
      ((uint16_t *)frame.depth)[pixel] = 1500;
      memset((uint8_t *)frame.color + 3 * pixel, (int)(128 + contrast * pattern), 3);
    }
  return frame;
}

/* Of deviation 1, and near enough to normal. */
static double deviate(rng *r) {
  const uint64_t bits = random_bits(r);
  return (double)((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff)) / 32767.5 - 3;
}

vh_frame noisy(vh_frame frame, uint64_t seed) {
  rng r = {seed};
  uint16_t *depth = (uint16_t *)frame.depth;
  uint8_t *color = (uint8_t *)frame.color;
  for (size_t i = 0; i < (size_t)frame.camera.width * (size_t)frame.camera.height; i++) {
    const double beyond = depth[i] / 1000.0 - 0.4, shift = 2 * deviate(&r);
    if (depth[i])
      depth[i] = (uint16_t)(depth[i] + 0.5 + (1.2 + 1.9 * beyond * beyond) * deviate(&r));
    for (size_t c = 3 * i; c < 3 * i + 3; c++)
      color[c] = (uint8_t)VH_MIN(VH_MAX(color[c] + shift + 0.5, 0), 255);
  }
  return frame;
}

rig open_rig(vh_context *context, double voxel_size_m, vh_grid_options options,
             const double *start) {
  rig r = {open_grid(context, voxel_size_m, options), NULL};
  OK(vh_tracker_create(r.grid, &(vh_tracker_options){sizeof(vh_tracker_options), start},
                       &r.tracker));
  return r;
}

void close_rig(rig *r) {
  vh_tracker_destroy(r->tracker);
  vh_grid_destroy(r->grid);
}

vh_tracking take_step(const rig *r, const vh_frame *frame) {
  vh_frame blind = *frame;
  blind.world_from_camera = NULL;
  vh_tracking result = {.struct_size = sizeof result};
  OK(vh_tracker_step(r->tracker, &blind, NULL, &result));
  return result;
}

double follow(const rig *r, vh_frame frame, double most_m) {
  const vh_tracking got = take_step(r, &frame);
  const double error_m = pose_error_m(got.world_from_camera, frame.world_from_camera);
  CHECK(got.state == VH_TRACKING_GOOD && error_m < most_m,
        "state %d, %.1f mm off; overlap %.2f, inliers %.2f, constraint %.3f", got.state,
        1000 * error_m, got.overlap, got.inliers, got.constraint);
  frame_free(&frame);
  return error_m;
}

double pose_error_m(const double *got, const double *want) {
  double most = 0;
  for (int i = 0; i < 8; i++) {
    const vec corner = {(i & 1) - 0.5, (i >> 1 & 1) - 0.5, (i >> 2) - 0.5};
    const double apart = length(minus(pose_apply(got, corner), pose_apply(want, corner)));
    most = apart <= most ? most : apart;
  }
  return most;
}

void check_same_result(const vh_tracking *got, const vh_tracking *want) {
  CHECK_EQUAL(got->state, want->state);
  CHECK_EQUAL(got->iterations, want->iterations);
  CHECK_ROWS("the pose", got->world_from_camera, want->world_from_camera, 16, sizeof(double));
  CHECK_TRUE(got->overlap == want->overlap && got->inliers == want->inliers);
  CHECK_TRUE(got->residual_m == want->residual_m && got->constraint == want->constraint);
}
