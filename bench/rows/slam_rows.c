/* Tracking, fusing and ray casting each frame of a walk. */
#include "grid_job.h"
#include "recording/trajectory.h"

#include <stdio.h>
#include <stdlib.h>
#include <voxhash/track.h>

enum { NO_VIEW = 1, TRACK_ONLY = 2 };

#define CAPACITY 32768 /* blocks, which is more than either scene needs */
#define MOST_ERROR_M 0.024

static void expect_trajectory(const row *r, const scene *input, const vh_tracking *results) {
  trajectory path = {0};
  failure why;
  int iterations = 0;
  for (size_t i = 0; i < input->frame_count; i++) {
    iterations += results[i].iterations;
    if (results[i].state == VH_TRACKING_GOOD &&
        !trajectory_add(&path, (double)i, results[i].world_from_camera,
                        input->frames[i].world_from_camera, &why))
      die("%s", why.text);
  }
  const double error_m = trajectory_error_m(&path);
  if (run_number() == 0)
    fprintf(stderr,
            "%s: tracked %zu of %zu frames in %.1f iterations each, with an error of %.3f mm\n",
            r->name, path.count, input->frame_count, iterations / (double)input->frame_count,
            1000 * error_m);
  if (path.count < input->frame_count || !(error_m < MOST_ERROR_M))
    wrong("%zu frames were tracked, with an error of %.1f mm", path.count, 1000 * error_m);
  free(path.points);
}

/* The cast from the tracked pose should show nearly all of the frame that was just fused. */
static void expect_view(const vh_frame *frame, const vh_raycast *view) {
  const float *depth = downloaded(view->depth_m, pixel_count(frame) * sizeof(float));
  size_t readings = 0, near = 0;
  for (size_t i = 0; i < pixel_count(frame); i++) {
    const double seen = depth_at(frame, i);
    readings += seen > 0;
    near += depth[i] > 0.95 * seen && depth[i] < 1.05 * seen;
  }
  if (near < readings / 10 * 9) wrong("the last view shows %zu of %zu readings", near, readings);
}

/* Only the tracking is timed. */
static void track_then_fuse(vh_tracker *tracker, vh_grid *grid, vh_frame frame,
                            vh_tracking *result) {
  TIMED(vh_tracker_track(tracker, &frame, result));
  frame.world_from_camera = result->world_from_camera;
  if (result->state == VH_TRACKING_GOOD) must(vh_grid_fuse(grid, &frame));
}

static void slam(const row *r) {
  const scene *recorded = scene_of(r);
  const size_t count = recorded->frame_count, pixels = pixel_count(recorded->frames);
  job work = {r->voxel_mm / 1000.0,
              {count, on_host(array_of(recorded->frames, count, sizeof(vh_frame)))}};
  move_images_to_device(&work.input);
  vh_grid *grid = empty_grid(&work, CAPACITY, false);
  vh_tracker *tracker = NULL;
  must(vh_tracker_create(grid, NULL, &tracker));
  const vh_raycast full = {.struct_size = sizeof full,
                           .camera = recorded->frames->camera,
                           .depth_m = device_array(pixels * sizeof(float)),
                           .normals = device_array(pixels * sizeof(float[3])),
                           .colors = device_array(pixels * 3)};
  const vh_raycast *view = r->variant & (NO_VIEW | TRACK_ONLY) ? NULL : &full;
  vh_tracking *results = host_allocate(count, sizeof *results);
  report_mean_of(count);
  while (next_run()) {
    must(vh_grid_clear(grid));
    must(vh_tracker_set_pose(tracker, recorded->frames->world_from_camera));
    poison(full.depth_m, pixels * sizeof(float));
    for (size_t i = 0; i < count; i++) {
      results[i] = (vh_tracking){.struct_size = sizeof *results};
      if (r->variant & TRACK_ONLY)
        track_then_fuse(tracker, grid, work.input.frames[i], &results[i]);
      else
        TIMED(vh_tracker_step(tracker, &work.input.frames[i], view, &results[i]));
    }
    if (run_is_checked()) expect_trajectory(r, recorded, results);
    if (run_is_checked() && view) expect_view(&recorded->frames[count - 1], view);
  }
  free(results);
  vh_tracker_destroy(tracker);
  vh_grid_destroy(grid);
}

const row slam_rows[] = {
    {"slam.10mm", slam, RECORDED(kitchen_walk, 10)},
    {"more.slam.no_view.10mm", slam, .variant = NO_VIEW, RECORDED(kitchen_walk, 10)},
    {"more.slam.track.10mm", slam, .variant = TRACK_ONLY, RECORDED(kitchen_walk, 10)},
    {"more.slam.320x240.10mm", slam, RECORDED(small_walk, 10)},
    {"more.slam.1920x1080.10mm", slam, RECORDED(large_walk, 10)},
    {"more.slam.room.10mm", slam, .voxel_mm = 10},
    {0}};
