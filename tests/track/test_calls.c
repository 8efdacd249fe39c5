/* The tracker's calls: the same bits however they are made, and clean refusals. */
#include "support/device.h"
#include "support/squeeze.h"
#include "walk.h"

enum { WIDTH = 160, PIXELS = WIDTH * WIDTH * 3 / 4, FRAMES = 5 };

/* Frame 2 is a jump, and is lost. */
static vh_frame walk_frame(int width, int i) {
  return noisy(room_frame(width, i == 2 ? 0.7 : 0.2 + i / 150.0), (uint64_t)i);
}

static vh_tracking latest(const rig *r) {
  vh_tracking result = {.struct_size = sizeof result};
  OK(vh_tracker_get_result(r->tracker, &result));
  return result;
}

/* The other rig takes the three calls in turn, on one CPU thread. */
TEST_BOTH(tracker, a_step_is_its_three_calls_on_any_device) {
  vh_context *single = open_cpu(1), *several = is_gpu(context) ? context : open_cpu(3);
  rig r = open_rig(several, 0.03, (vh_grid_options){.capacity = 64}, NULL);
  rig other = open_rig(single, 0.03, (vh_grid_options){.capacity = 64}, NULL);
  static float got_depth[PIXELS], want_depth[PIXELS];
  for (int i = 0; i < FRAMES; i++) {
    step("frame %d", i);
    vh_frame frame = walk_frame(i % 2 ? 640 : WIDTH, i), posed = frame;
    vh_raycast view = {.struct_size = sizeof view,
                       .camera = centred_camera(WIDTH, PIXELS / WIDTH, 100),
                       .depth_m = got_depth};
    vh_tracking got = {.struct_size = sizeof got}, want = got;
    OK(vh_tracker_step(r.tracker, &frame, &view, &got));

    OK(vh_tracker_track(other.tracker, &frame, &want));
    CHECK_EQUAL(want.state, i == 2 ? VH_TRACKING_LOST : VH_TRACKING_GOOD);
    posed.world_from_camera = view.world_from_camera = want.world_from_camera;
    view.depth_m = want_depth;
    if (want.state == VH_TRACKING_GOOD) OK(vh_grid_fuse(other.grid, &posed));
    OK(vh_grid_raycast(other.grid, &view));

    check_same_result(&got, &want);
    CHECK_ROWS("the view", got_depth, want_depth, PIXELS, sizeof(float));
    frame_free(&frame);
  }
  check_same_blocks(r.grid, other.grid);
  close_rig(&r), close_rig(&other);
  vh_context_destroy(single);
  if (several != context) vh_context_destroy(several);
}

typedef struct attempt {
  rig r, twin;
  vh_frame frame;
  vh_raycast view;
} attempt;

static vh_status try_step(void *subject) {
  const attempt *a = subject;
  return vh_tracker_step(a->r.tracker, &a->frame, &a->view, NULL);
}

static void step_for_replay(void *subject) { OK(try_step(subject)); }

static void check_as_twin(void *subject) {
  const attempt *a = subject;
  const vh_tracking got = latest(&a->r), want = latest(&a->twin);
  check_same_result(&got, &want);
  check_same_voxels(a->r.grid, a->twin.grid);
}

TEST_BOTH(tracker, a_step_can_be_captured_and_takes_no_memory) {
  const vh_grid_options fixed = {.capacity = 4096, .fixed_capacity = true, .max_pixels = PIXELS};
  vh_frame held = walk_frame(WIDTH, 0);
  stage s = {context, ON_DEVICE};
  attempt a = {open_rig(context, 0.03, fixed, NULL),
               open_rig(context, 0.03, (vh_grid_options){0}, NULL),
               frame_place(&s, &held, false),
               {sizeof a.view, held.camera, .depth_m = stage_out(&s, PIXELS * sizeof(float), 4)}};
  recording steps = record(context, step_for_replay, &a);
  for (int i = 0; i < FRAMES; i++) {
    step("frame %d", i);
    vh_frame frame = walk_frame(WIDTH, i);
    take_step(&a.twin, &frame);
    frame_swap(&held, &frame);
    stage_refresh(&s);
    const size_t before = info_of(context).bytes_in_use;
    replay(&steps);
    CHECK_EQUAL(info_of(context).bytes_in_use, before);
    OK(vh_context_wait(context)); /* a lost frame latches no error */
    check_as_twin(&a);
    frame_free(&frame);
  }
  recording_free(&steps);
  stage_free(&s);
  frame_free(&held);
  close_rig(&a.r), close_rig(&a.twin);
}

static vh_status try_create(void *subject) {
  attempt *a = subject;
  return vh_tracker_create(a->r.grid, NULL, &a->r.tracker);
}

static void check_not_created(void *subject) { CHECK_TRUE(!((attempt *)subject)->r.tracker); }

TEST_BOTH(tracker, running_out_of_memory_changes_nothing) {
  static float depth[PIXELS];
  vh_context *limited = open_limited(context);
  attempt a = {{open_grid(limited, 0.08, (vh_grid_options){.capacity = 16})},
               open_rig(context, 0.08, (vh_grid_options){0}, NULL),
               walk_frame(WIDTH, 0)};
  a.view = (vh_raycast){sizeof a.view, a.frame.camera, .depth_m = depth};
  CHECK_TRUE(squeeze(limited, try_create, check_not_created, &a) > 0);
  CHECK_TRUE(squeeze(limited, try_step, check_as_twin, &a) > 1);
  take_step(&a.twin, &a.frame);
  check_as_twin(&a);
  frame_free(&a.frame);
  close_rig(&a.r), close_rig(&a.twin);
  vh_context_destroy(limited);
}

TEST_BOTH(tracker, moves_where_it_is_put_and_keeps_its_limits) {
  vh_frame near = room_frame(WIDTH, 0.2), far = room_frame(WIDTH, 0.7);
  rig r = open_rig(context, 0.03, (vh_grid_options){0}, near.world_from_camera);
  OK(vh_grid_fuse(r.grid, &near));
  OK(vh_grid_fuse(r.grid, &far));
  double rough[16]; /* as a file would hold it, and a few centimetres off */
  for (int i = 0; i < 16; i++) rough[i] = far.world_from_camera[i] * (i < 12 ? 1.004 : 1);
  OK(vh_tracker_set_pose(r.tracker, rough));
  follow(&r, room_frame(WIDTH, 0.705), 0.015);

  const struct {
    vh_tracker_options options;
    vh_tracking_state state;
  } limits[] = {{{0}, VH_TRACKING_GOOD},
                {{.min_inliers = 1}, VH_TRACKING_LOST},
                {{.min_overlap = 1}, VH_TRACKING_LOST},
                {{.min_constraint = 1}, VH_TRACKING_DEGENERATE}};
  for (size_t i = 0; i < COUNT_OF(limits); i++) {
    vh_tracker_options options = limits[i].options;
    options.struct_size = sizeof options, options.world_from_camera = near.world_from_camera;
    vh_tracker_destroy(r.tracker);
    OK(vh_tracker_create(r.grid, &options, &r.tracker));
    OK(vh_tracker_track(r.tracker, &near, NULL));
    CHECK_EQUAL(latest(&r).state, limits[i].state);
  }
  frame_free(&near), frame_free(&far);
  close_rig(&r);
}

TEST_BOTH(tracker, refuses_bad_arguments) {
  rig r = open_rig(context, 0.05, (vh_grid_options){.depth_only = true}, NULL);
  vh_frame frame = room_frame(WIDTH, 0.2), tiny = room_frame(20, 0.2), no_depth = frame;
  const double scaled[16] = {2, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  const size_t size = sizeof(vh_tracker_options);
  vh_tracker *none = r.tracker;
  INVALID(vh_tracker_create(NULL, NULL, &none));
  INVALID(vh_tracker_create(r.grid, NULL, NULL));
  INVALID(vh_tracker_create(r.grid, &(vh_tracker_options){size, scaled}, &none));
  CHECK_MESSAGE("not rigid");
  INVALID(vh_tracker_create(r.grid, &(vh_tracker_options){size, .min_inliers = 60}, &none));
  CHECK_MESSAGE("min_inliers");
  INVALID(vh_tracker_create(r.grid, &(vh_tracker_options){size, .min_overlap = NAN}, &none));
  CHECK_TRUE(!none);
  INVALID(vh_tracker_set_pose(r.tracker, scaled));
  INVALID(vh_tracker_set_pose(r.tracker, NULL));
  INVALID(vh_tracker_get_result(r.tracker, NULL));
  INVALID(vh_tracker_track(NULL, &frame, NULL));
  INVALID(vh_tracker_step(r.tracker, NULL, NULL, NULL));
  INVALID(vh_tracker_step(r.tracker, &tiny, NULL, NULL));
  CHECK_MESSAGE("too small");
  no_depth.depth = NULL;
  INVALID(vh_tracker_step(r.tracker, &no_depth, NULL, NULL));
  INVALID(vh_tracker_step(r.tracker, &frame, NULL, &(vh_tracking){0}));
  CHECK_MESSAGE("struct_size");
  INVALID(vh_tracker_step(r.tracker, &frame, &(vh_raycast){sizeof(vh_raycast)}, NULL));
  CHECK_EQUAL(stats_of(r.grid).blocks, 0);

  step("a grid without colour takes frames with it");
  CHECK_EQUAL(take_step(&r, &frame).state, VH_TRACKING_GOOD);
  CHECK_EQUAL(take_step(&r, &frame).state, VH_TRACKING_GOOD);
  vh_tracker_destroy(NULL);
  frame_free(&frame), frame_free(&tiny);
  close_rig(&r);
}
