/* The tracker: its memory, and the order of passes that track a frame or take a step of SLAM. */
#include <stdlib.h>

#include "host/frame/frame.h"
#include "host/raycast/raycast.h"
#include "plan.h"

struct vh_tracker {
  vh_context *context;
  vh_grid *grid;
  bool uses_color;
  vh_buffer memory;
  vh_alignment alignment; /* all that does not depend on the frame */
  float *cast_depth;
  uint8_t *cast_colors;
};

/* ---- The object ---- */

static void lay_out(vh_layout *layout, vh_tracker *tracker) {
  const size_t all_levels = VH_TRACK_PIXELS + VH_TRACK_PIXELS / 3;
  vh_alignment *job = &tracker->alignment;
  job->state = vh_layout_take(layout, 1, sizeof *job->state);
  job->work = vh_layout_take(layout, 1, sizeof *job->work);
  job->pyramids.frame = vh_layout_take(layout, all_levels, sizeof(vh_texel));
  job->pyramids.model = vh_layout_take(layout, all_levels, sizeof(vh_texel));
  job->pyramids.facets = vh_layout_take(layout, all_levels + VH_SURVEY_PIXELS, sizeof(vh_facet));
  tracker->cast_depth = vh_layout_take(layout, VH_TRACK_PIXELS, sizeof(float));
  tracker->cast_colors = vh_layout_take(layout, VH_TRACK_PIXELS, 3);
}

static void place(vh_call *call, const vh_tracker *tracker, const double *pose) {
  if (!vh_host_pose_check(call, pose, tracker->grid->voxel_size_m, "world_from_camera")) return;
  vh_adoption job = {.state = tracker->alignment.state, .given.velocity = vh_rigid_identity()};
  vh_rigid straight;
  memcpy(&straight, pose, sizeof straight);
  for (int i = 0; i < 3; i++) straight = vh_rigid_straighten(&straight); /* from 1% to rounding */
  memcpy(job.given.result.world_from_camera, &straight, sizeof straight);
  job.given.result.world_from_camera[15] = 1;
  vh_call_run(call, VH_PASS_track_adopt, &job, 1);
}

static vh_status take_share(double given, double otherwise, const char *name, double *share) {
  VH_REQUIRE(given >= 0 && given <= 1, "`%s` is %g; give a share from 0 to 1", name, given);
  *share = given ? given : otherwise;
  return VH_OK;
}

vh_status vh_tracker_create(vh_grid *grid, const vh_tracker_options *options,
                            vh_tracker **tracker) {
  VH_NOT_NULL(tracker);
  *tracker = NULL;
  VH_NOT_NULL(grid);
  vh_tracker_options given;
  vh_alignment job = {.voxel_size_m = grid->voxel_size_m};
  VH_TRY(VH_READ_STRUCT(vh_tracker_options, &given, options));
  VH_TRY(take_share(given.min_inliers, 0.6, "min_inliers", &job.min_inliers));
  VH_TRY(take_share(given.min_overlap, 0.2, "min_overlap", &job.min_overlap));
  VH_TRY(take_share(given.min_constraint, 0.025, "min_constraint", &job.min_constraint));
  vh_tracker *made = malloc(sizeof *made);
  if (!made) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a tracker");
  *made = (vh_tracker){.context = vh_context_hold(grid->context),
                       .grid = grid,
                       .uses_color = !given.ignore_color && !grid->options.depth_only,
                       .alignment = job};

  vh_call call;
  vh_call_begin(&call, made->context);
  vh_layout sizing = {0};
  lay_out(&sizing, made);
  made->memory = vh_call_allocate(&call, sizing.bytes);
  lay_out(&(vh_layout){made->memory.data, 0}, made);
  vh_call_fill(&call, made->alignment.state, 0, sizeof(vh_track_state)); /* padding is copied too */
  place(&call, made, given.world_from_camera ? given.world_from_camera : vh_identity_pose);
  const vh_status status = vh_call_end(&call);
  if (status == VH_OK)
    *tracker = made;
  else
    vh_tracker_destroy(made);
  return status;
}

void vh_tracker_destroy(vh_tracker *tracker) {
  if (!tracker) return;
  vh_buffer_destroy(tracker->context, &tracker->memory);
  vh_context_destroy(tracker->context);
  free(tracker);
}

vh_status vh_tracker_set_pose(vh_tracker *tracker, const double *world_from_camera) {
  VH_NOT_NULL(tracker);
  VH_NOT_NULL(world_from_camera);
  vh_call call;
  vh_call_begin(&call, tracker->context);
  place(&call, tracker, world_from_camera);
  return vh_call_end(&call);
}

/* Ends the call, and fills `result` unless it is NULL. */
static vh_status end_with_result(vh_call *call, const vh_tracker *tracker, vh_tracking *result) {
  vh_tracking ours;
  if (result) vh_call_copy_and_wait(call, &ours, &tracker->alignment.state->result, sizeof ours);
  VH_TRY(vh_call_end(call));
  return result ? VH_WRITE_STRUCT(vh_tracking, result, &ours) : VH_OK;
}

vh_status vh_tracker_get_result(const vh_tracker *tracker, vh_tracking *result) {
  VH_NOT_NULL(tracker);
  VH_NOT_NULL(result);
  vh_call call;
  vh_call_begin(&call, tracker->context);
  return end_with_result(&call, tracker, result);
}

/* ---- A frame ---- */

/* Returns the cast as a frame's images. */
static vh_images cast_model(vh_call *call, const vh_tracker *tracker, const vh_camera *camera,
                            bool with_color) {
  const vh_raycast view = {.camera = *camera,
                           .world_from_camera = tracker->alignment.state->result.world_from_camera,
                           .depth_m = tracker->cast_depth,
                           .colors = with_color ? tracker->cast_colors : NULL};
  vh_grid_cast(call, tracker->grid, &view);
  return (vh_images){.depth = (const char *)view.depth_m,
                     .color = view.colors,
                     .depth_stride = (size_t)camera->width * sizeof(float),
                     .color_stride = (size_t)camera->width * 3,
                     .is_float = true,
                     .color_step = 3,
                     .max_reading = INFINITY,
                     .voxels_per_unit = (float)(1 / tracker->grid->voxel_size_m)};
}

/* Leaves the outcome in the work's `next`. The images are on the device. */
static void align(vh_call *call, const vh_tracker *tracker, const vh_camera *camera,
                  const vh_images *images) {
  vh_alignment job = tracker->alignment;
  const vh_pyramids *pyramids = &job.pyramids;
  vh_pager *pager = tracker->grid->pager;
  job.any_block =
      pager ? vh_pager_any_block(call, pager) : &tracker->grid->map->storage.store.state->size;
  job.inverse_range = 1 / (images->max_reading * images->voxels_per_unit);
  vh_camera finest;
  vh_intake intake = {.shrink = vh_plan_alignment(camera, &job, &finest),
                      .images = *images,
                      .frame = pyramids->frame,
                      .model = pyramids->model};
  intake.level = pyramids->levels[0];
  if (!tracker->uses_color) intake.images.color = NULL, intake.images.color_is_apart = false;

  vh_call_fill(call, job.work, 0, sizeof *job.work);
  intake.cast = cast_model(call, tracker, &finest, intake.images.color != NULL);
  vh_call_launch(call, VH_PASS_track_intake, &intake,
                 (vh_launch){.count = vh_level_pixels(&intake.level),
                             .tally = &job.work->readings,
                             .wide_tally = true});
  const vh_level *level = pyramids->levels;
  for (; level + 1 < pyramids->levels + pyramids->level_count; level++)
    vh_call_run(call, VH_PASS_track_halve,
                &(vh_halving){level[0], level[1], pyramids->frame, pyramids->model},
                2 * (size_t)vh_level_pixels(level + 1));
  vh_call_run(call, VH_PASS_track_facets, pyramids,
              pyramids->own_first + vh_level_pixels(&pyramids->levels[pyramids->own_level]));
  VH_STEP(call, align, &job);
}

/* Checks a frame for either call, and makes it a shot at the pose that will be found. */
static vh_status check_frame(const vh_tracker *tracker, const vh_frame *frame, vh_tracking *result,
                             vh_posed_shot *posed) {
  const vh_track_work *work = tracker->alignment.work;
  vh_frame given;
  VH_TRY(VH_READ_STRUCT(vh_frame, &given, frame));
  given.world_from_camera = work->next.result.world_from_camera;
  VH_TRY(vh_shot_of(tracker->grid, &given, VH_ACTION_FUSE, posed));
  posed->gate = &work->is_good;
  VH_REQUIRE(VH_MIN(given.camera.width, given.camera.height) >= VH_MIN_TRACKED_SIDE,
             "a frame of %d x %d pixels is too small to track; the least is %d a side",
             given.camera.width, given.camera.height, VH_MIN_TRACKED_SIDE);
  VH_TRY(vh_raycast_check(tracker->grid,
                          &(vh_raycast){.camera = given.camera, .world_from_camera = posed->pose}));
  return result ? VH_WRITE_STRUCT(vh_tracking, result, &(vh_tracking){0}) : VH_OK;
}

/* The tracker moves last, so that a call that fails leaves it as it was. `view` may be NULL. */
static vh_status take_frame(vh_tracker *tracker, vh_posed_shot *posed, bool fuses, vh_raycast *view,
                            vh_tracking *result) {
  const vh_alignment *job = &tracker->alignment;
  vh_call call;
  vh_map_begin_batch(&call, tracker->grid->map);
  if (result) vh_call_refuse_capture(&call, "a call that waits for its `result`; pass NULL");
  if (view) vh_raycast_place_outputs(&call, tracker->grid, view);
  vh_shots_bring(&call, posed, 1);
  align(&call, tracker, &posed->shot.optics.camera, &posed->shot.images);
  if (fuses) vh_grid_apply(&call, tracker->grid, posed, 1);
  vh_call_run(&call, VH_PASS_track_adopt,
              &(vh_adoption){.state = job->state, .next = &job->work->next}, 1);
  if (view) vh_grid_cast(&call, tracker->grid, view);
  return end_with_result(&call, tracker, result);
}

vh_status vh_tracker_track(vh_tracker *tracker, const vh_frame *frame, vh_tracking *result) {
  VH_NOT_NULL(tracker);
  VH_NOT_NULL(frame);
  vh_posed_shot posed;
  VH_TRY(check_frame(tracker, frame, result, &posed));
  return take_frame(tracker, &posed, false, NULL, result);
}

vh_status vh_tracker_step(vh_tracker *tracker, const vh_frame *frame, const vh_raycast *view,
                          vh_tracking *result) {
  VH_NOT_NULL(tracker);
  VH_NOT_NULL(frame);
  vh_posed_shot posed;
  vh_raycast given;
  VH_TRY(check_frame(tracker, frame, result, &posed));
  VH_TRY(VH_READ_STRUCT(vh_raycast, &given, view));
  given.world_from_camera = posed.pose;
  if (view) VH_TRY(vh_raycast_check(tracker->grid, &given));
  return take_frame(tracker, &posed, true, view ? &given : NULL, result);
}
