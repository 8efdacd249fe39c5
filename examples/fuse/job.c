/* Taking a recording's frames into the grid, at their own poses or at tracked ones. */
#include "job.h"

#include "base/system.h"

#include <math.h>

void lap(fuse_job *job, run_stage stage) {
  const double now = seconds_now();
  job->summary.seconds[stage] += now - job->lap_start;
  job->lap_start = now;
}

bool succeeded(vh_status status, const char *task, failure *why) {
  const bool too_large = status == VH_ERROR_OUT_OF_MEMORY || status == VH_ERROR_FULL;
  return status == VH_OK || FAIL(why, "cannot %s: %s%s", task, vh_last_error(),
                                 too_large ? " (a larger --voxel needs less memory)" : "");
}

/* The library knows what is wrong with a frame, but not which file or option it came from. */
static bool blame_pose(const listed_frame *listed, failure *why) {
  return listed->pose_line
             ? FAIL(why, "%s: line %d: %s", listed->pose_origin, listed->pose_line, vh_last_error())
             : FAIL(why, "%s: %s", listed->pose_origin, vh_last_error());
}

static bool blame_camera(const fuse_job *job, const listed_frame *listed, failure *why) {
  return FAIL(why, "%s: cannot be used with --voxel %g, --max-depth %g and its camera (%s): %s",
              listed->path, job->summary.voxel_size_m, job->summary.max_depth_m,
              listed->sensor->origin, vh_last_error());
}

static bool note_fused(fuse_job *job, const listed_frame *listed, const vh_frame *frame,
                       const double *pose, failure *why) {
  return trajectory_add(&job->path, listed->time, pose, frame->world_from_camera, why);
}

static bool fuse_posed(fuse_job *job, const listed_frame *listed, const vh_frame *frame,
                       failure *why) {
  if (vh_grid_check_pose(job->grid, frame->world_from_camera) != VH_OK)
    return blame_pose(listed, why);
  const vh_status status = vh_grid_fuse(job->grid, frame);
  if (status == VH_ERROR_INVALID_ARGUMENT) return blame_camera(job, listed, why);
  return succeeded(status, "fuse", why) &&
         note_fused(job, listed, frame, frame->world_from_camera, why);
}

/* Until a frame is fused, a recorded pose is where the run starts, so it must be sound. After that
 * it is only compared with, and one that is not sound is dropped. */
static bool take_recorded_pose(fuse_job *job, const listed_frame *listed, vh_frame *frame,
                               failure *why) {
  const double *pose = frame->world_from_camera;
  if (job->path.count) {
    if (pose && vh_grid_check_pose(job->grid, pose) != VH_OK) frame->world_from_camera = NULL;
    return true;
  }
  if (pose) return vh_tracker_set_pose(job->tracker, pose) == VH_OK || blame_pose(listed, why);
  return listed->pose != POSE_DAMAGED ||
         FAIL(why, "%s; mend it, or delete it to start at the origin", listed->pose_damage);
}

/* Says so when tracking fails, fails in another way, or resumes. */
static void report_change(const listed_frame *listed, vh_tracking_state state) {
  static const char *const news[] = {
      [VH_TRACKING_LOST] = "tracking is lost: the frame is blank or does not match the grid; "
                           "frames are left out until it resumes",
      [VH_TRACKING_DEGENERATE] = "tracking is degenerate: too little shape or texture is in view; "
                                 "frames are left out until it resumes",
      [VH_TRACKING_GOOD] = "tracking has resumed"};
  fprintf(stderr, "voxhash-fuse: warning: frame %.16g: %s\n", listed->time, news[state]);
}

/* `state` is the last frame's, and then this one's. */
static bool track_and_fuse(fuse_job *job, const listed_frame *listed, vh_frame *frame,
                           vh_tracking_state *state, failure *why) {
  if (!take_recorded_pose(job, listed, frame, why)) return false;
  vh_tracking result = {.struct_size = sizeof result};
  const vh_status status = vh_tracker_step(job->tracker, frame, NULL, &result);
  if (status == VH_ERROR_INVALID_ARGUMENT) return blame_camera(job, listed, why);
  if (!succeeded(status, "track", why)) return false;
  if (result.state != *state) report_change(listed, result.state);
  *state = result.state;
  job->summary.lost_frames += result.state == VH_TRACKING_LOST;
  job->summary.degenerate_frames += result.state == VH_TRACKING_DEGENERATE;
  return result.state != VH_TRACKING_GOOD ||
         note_fused(job, listed, frame, result.world_from_camera, why);
}

bool fuse_frames(fuse_job *job, failure *why) {
  run_summary *summary = &job->summary;
  const size_t count = job->source ? recording_frame_count(job->source) : 0;
  vh_tracking_state state = VH_TRACKING_GOOD;
  while (summary->frames < count && !summary->interrupted) {
    const decoded_frame *decoded = prefetch_next(job->ahead, why);
    if (!decoded) return false;
    lap(job, STAGE_DECODE_WAIT);

    vh_frame frame = decoded->frame;
    frame.max_depth_m = summary->max_depth_m;
    const listed_frame *listed = recording_frame(job->source, summary->frames++);
    summary->color_frames += frame.color != NULL;
    if (!(job->tracker ? track_and_fuse(job, listed, &frame, &state, why)
                       : fuse_posed(job, listed, &frame, why)))
      return false;
    summary->interrupted = summary->frames < count && caught_signal();
    lap(job, STAGE_FUSE);
  }
  if (summary->interrupted)
    fprintf(stderr, "voxhash-fuse: interrupted after %zu of %zu frames; writing what was fused\n",
            summary->frames, count);

  vh_grid_stats stats = {.struct_size = sizeof stats};
  if (!succeeded(vh_grid_get_stats(job->grid, &stats), "fuse", why)) return false;
  summary->blocks = stats.blocks;
  summary->fused_frames = job->path.count;
  summary->trajectory_error_m = job->tracker ? trajectory_error_m(&job->path) : NAN;
  lap(job, STAGE_FUSE);
  return true;
}
