/* Ray casts of fused grids, in a graph, and with bad requests. */
#include "pair.h"
#include "support/device.h"
#include "views.h"

static void check_pair_looks_alike(const pair *p, const vh_raycast *view) {
  vh_raycast want = cast_view(p->context, p->expected, *view, PLAIN_IMAGES, ON_HOST);
  check_same_images(cast_view(p->context, p->grid, *view, PLAIN_IMAGES, MIXED), &want,
                    PLAIN_IMAGES);
  view_free(&want);
}

static vh_raycast view_of_frame(const vh_frame *frame) {
  return (vh_raycast){sizeof(vh_raycast), frame->camera, frame->world_from_camera};
}

TEST_BOTH(raycast, gives_back_a_fused_frame_whatever_else_came_and_went) {
  pair p = pair_open(context, (vh_grid_options){0});
  const vh_frame *frame = &p.frames[0];
  vh_raycast view = view_of_frame(frame);
  CHECK_EQUAL(hits_of(context, p.grid, view), 0);

  step("free indices, and blocks of zeros in the way");
  const scene screen = {.wall_normal = {0, 0, -1}, .wall_behind_m = -0.45};
  vh_frame in_front =
      render(&screen, &(sensor){frame->camera}, *(const pose *)frame->world_from_camera, 1);
  OK(vh_grid_fuse(p.grid, &p.frames[1]));
  OK(vh_grid_fuse(p.grid, &in_front));
  OK(vh_grid_fuse(p.grid, frame));
  OK(vh_grid_remove_frame(p.grid, &in_front));
  OK(vh_grid_erase_ball(p.grid, (const double[]){0, 0, 0}, 2.5, VH_SIDE_OUTSIDE));
  OK(vh_grid_fuse(p.expected, frame));
  CHECK_TRUE(stats_of(p.grid).blocks > stats_of(p.expected).blocks);
  check_pair_looks_alike(&p, &view);
  CHECK_EQUAL(hits_of(context, p.grid, view_of_frame(&p.frames[1])), 0);

  step("against the input");
  vh_raycast cast = cast_view(context, p.grid, view, ALL_IMAGES, ON_DEVICE);
  snapshot blocks = snapshot_take(p.grid);
  size_t close = 0;
  for (size_t pixel = 0; pixel < PIXELS; pixel++) {
    const double input = frame_depth_m(frame, (int)(pixel % WIDTH), (int)(pixel / WIDTH));
    close += fabs(cast.depth_m[pixel] - input) < VOXEL_M / 2;
    vec mean = {0, 0, 0};
    double total = 0, known = 0;
    for (size_t k = 8 * pixel; k < 8 * pixel + 8; k++) {
      int32_t v[3] = {0};
      if (cast.voxels[k] >= 0) voxel_of_number(&blocks, cast.voxels[k], v), known++;
      CHECK(cast.voxels[k] >= 0 || cast.voxel_weights[k] == 0, "an absent voxel has a share");
      total += cast.voxel_weights[k];
      mean = add_scaled(mean, cast.voxel_weights[k] * VOXEL_M,
                        (vec){v[0] + 0.5, v[1] + 0.5, v[2] + 0.5});
    }
    CHECK(fabs(total - (cast.depth_m[pixel] > 0)) < 1e-5, "shares sum to %g", total);
    CHECK(known < 8 || length(minus(mean, vec_at(cast.vertices, pixel))) < 1e-5,
          "the voxels of pixel %zu are not around its vertex", pixel);
  }
  CHECK(close > PIXELS * 0.88, "only %zu pixels are near the input", close);
  view.min_views = 2;
  CHECK_EQUAL(hits_of(context, p.grid, view), 0);
  snapshot_free(&blocks), view_free(&cast), frame_free(&in_front), pair_close(&p);
}

/* Every pixel has a depth and blocks of its own: thousands, so some share a line of the directory.
 */
TEST_BOTH(raycast, has_no_holes_among_many_scattered_blocks) {
  const scene wall = {.wall_normal = {0, 0, -1}};
  const sensor noisy = {centred_camera(40, 30, 80), .no_color = true, .noise_m = 0.9};
  vh_frame frame = render(&wall, &noisy, looking_at(wall.centre, (vec){0.01, 0, -3}), 1);
  vh_grid *grid = open_grid(context, 0.005, (vh_grid_options){.depth_only = true});
  OK(vh_grid_fuse(grid, &frame));
  CHECK_TRUE(stats_of(grid).blocks > 4000);
  for (unsigned extra = 0; extra < 2; extra++) {
    vh_raycast cast =
        cast_view(context, grid, view_of_frame(&frame), 1 << DEPTH | extra << VOXELS, ON_DEVICE);
    for (size_t pixel = 0; pixel < pixels_of(&cast); pixel++) {
      const double input = frame_depth_m(&frame, (int)(pixel % 40), (int)(pixel / 40));
      CHECK(fabs(cast.depth_m[pixel] - input) < 3e-4, "pixel %zu is at %g m, not %g", pixel,
            cast.depth_m[pixel], input);
    }
    view_free(&cast);
  }
  frame_free(&frame);
  vh_grid_destroy(grid);
}

typedef struct captured {
  vh_grid *grid;
  vh_raycast placed;
} captured;

static void cast_captured(void *argument) {
  const captured *c = argument;
  OK(vh_grid_raycast(c->grid, &c->placed));
}

TEST_BOTH(capture, ray_casts_replay_with_new_poses_and_blocks) {
  pair p = pair_open(context, (vh_grid_options){.fixed_capacity = true});
  pose from = {{0}};
  const vh_raycast view = view_from(&from, p.frames[0].camera);
  stage s = {.context = context, .where = ON_DEVICE};
  captured c = {p.grid, view_place(&s, view, PLAIN_IMAGES)};
  recording r = record(context, cast_captured, &c);
  for (int round = 0; round < 3; round++) {
    step("replay %d", round);
    pair_fuse(&p, &p.frames[round % 2]);
    memcpy(from.m, p.frames[round % 2].world_from_camera, sizeof from);
    stage_refresh(&s);
    const size_t held = info_of(context).bytes_in_use;
    replay(&r);
    CHECK_EQUAL(info_of(context).bytes_in_use, held);
    vh_raycast want = cast_view(context, p.expected, view, PLAIN_IMAGES, ON_HOST);
    CHECK_TRUE(count_hits(&want) > PIXELS / 2);
    check_same_images(view_read(&s, &c.placed), &want, PLAIN_IMAGES);
    view_free(&want);
  }
  if (is_gpu(context)) {
    from.m[0] = NAN;
    stage_refresh(&s);
    replay(&r);
    INVALID(vh_context_wait(context));
    vh_raycast blank = view_read(&s, &c.placed);
    CHECK_EQUAL(count_hits(&blank), 0);
    view_free(&blank);
  }
  recording_free(&r), stage_free(&s), pair_close(&p);
}

TEST_BOTH(raycast, refuses_bad_requests_and_writes_nothing) {
  vh_grid *grid = open_grid(context, VOXEL_M, (vh_grid_options){.depth_only = true});
  const pose from = looking_at((vec){0, 0, 0}, (vec){0, 0, 1}), scaled = {{2, [15] = 1}};
  float depth[2] = {7, 7};
  vh_raycast good = view_from(&from, centred_camera(1, 1, 60)), bad;
  good.depth_m = depth;
#define REFUSED(change, word)                                                                      \
  (bad = good, (change), INVALID(vh_grid_raycast(grid, &bad)), CHECK_MESSAGE(word))
  REFUSED(bad.struct_size = 0, "struct_size");
  REFUSED(bad.camera.width = 0, "width");
  REFUSED(bad.camera.fy = 0, "fy");
  REFUSED(bad.camera.cx = 1e300, "cx");
  REFUSED(bad.camera.k1 = NAN, "distortion");
  REFUSED(bad.world_from_camera = NULL, "world_from_camera");
  REFUSED(bad.world_from_camera = scaled.m, "rigid");
  REFUSED(bad.min_depth_m = -1, "min_depth_m");
  REFUSED(bad.max_depth_m = NAN, "max_depth_m");
  REFUSED((bad.min_depth_m = 2, bad.max_depth_m = 1), "rising");
  REFUSED(bad.min_views = 65536, "min_views");
  REFUSED(bad.colors = (uint8_t *)depth, "depth_only");
  REFUSED(bad.normals = (float *)((char *)depth + 1), "aligned");
  INVALID(vh_grid_raycast(NULL, &good));
  INVALID(vh_grid_raycast(grid, NULL));
  CHECK_TRUE(depth[0] == 7);
  OK(vh_grid_raycast(grid, &good));
  CHECK_TRUE(depth[0] == 0 && depth[1] == 7);
  vh_grid_destroy(grid);
}
