/* Taking a recording's frames into the grid, at their own poses or at tracked ones. */
#include "job.h"

#include "base/console.h"
#include "base/system.h"
#include "channels.h"
#include "cluster/ranks.h"

#include <math.h>
#include <stdlib.h>

void lap(fuse_job *job, run_stage stage) {
  const double now = seconds_now();
  job->summary.seconds[stage] += now - job->lap_start;
  job->lap_start = now;
}

vh_context_info memory_of(const fuse_job *job) {
  vh_context_info info = {.struct_size = sizeof info};
  vh_context_get_info(job->context, &info);
  return info;
}

static vh_status load_part(const fuse_job *job, const vh_grid_options *wanted, vh_grid **grid) {
  return vh_grid_load_part(job->context, job->options->load, own_rank(), rank_count(), wanted,
                           grid);
}

/* A file without channels takes those of the options. One with others is refused, and may
 * still serve with its own. */
static bool load_grid(const fuse_job *job, vh_grid_options wanted, vh_grid **grid, failure *why) {
  const fuse_options *options = job->options;
  vh_status status = load_part(job, &wanted, grid);
  if (status == VH_ERROR_INVALID_ARGUMENT && wanted.channels) {
    wanted.channels = NULL, wanted.channel_count = 0;
    status = load_part(job, &wanted, grid);
  }
  if (status != VH_OK) return FAIL(why, "--load: %s", vh_last_error());
  const double voxel_size_m = vh_grid_voxel_size_m(*grid);
  if (options->voxel_size_m != 0 && options->voxel_size_m != voxel_size_m)
    return FAIL(why, "%s: has voxels of %g m, but --voxel is %g; leave --voxel out", options->load,
                voxel_size_m, options->voxel_size_m);
  vh_grid_options stored = {.struct_size = sizeof stored};
  vh_grid_get_options(*grid, &stored);
  if (options->occupancy && !stored.free_space)
    return FAIL(why, "%s: has no free space for --occupancy; save it with --free-space",
                options->load);
  return check_channels(options, *grid, why);
}

bool open_grid(const fuse_job *job, vh_grid **grid, failure *why) {
  const fuse_options *options = job->options;
  vh_channel channels[CHANNEL_KINDS];
  vh_grid_options wanted = {.struct_size = sizeof wanted,
                            .free_space =
                                options->free_space || (options->occupancy && job->source),
                            .carve = options->carve,
                            .max_weight = options->max_weight,
                            .memory_budget_bytes = options->memory_bytes};
  if (!define_channels(options, job->source, channels, &wanted.channel_count, why)) return false;
  wanted.channels = wanted.channel_count ? channels : NULL;
  if (options->load) return load_grid(job, wanted, grid, why);
  wanted.depth_only = !recording_has_color(job->source);
  return succeeded(vh_grid_create(job->context, job->summary.voxel_size_m, &wanted, grid),
                   "create the grid", why);
}

/* The library knows what is wrong with a frame, but not which file or option it came from. */
static bool blame_pose(const listed_frame *listed, failure *why) {
  return listed->pose_line
             ? FAIL(why, "%s: line %d: %s", listed->pose_origin, listed->pose_line, vh_last_error())
             : FAIL(why, "%s: %s", listed->pose_origin, vh_last_error());
}

bool check_poses(const fuse_job *job, failure *why) {
  for (size_t i = job->first_frame; i < job->end_frame; i++) {
    const listed_frame *listed = recording_frame(job->source, i);
    if (vh_grid_check_pose(job->grid, listed->world_from_camera) != VH_OK)
      return blame_pose(listed, why);
  }
  return true;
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
  const vh_status status = vh_grid_fuse(job->grid, frame);
  if (status == VH_ERROR_INVALID_ARGUMENT) return blame_camera(job, listed, why);
  return succeeded(status, "fuse", why) &&
         note_fused(job, listed, frame, frame->world_from_camera, why);
}

/* A cloud that is longer than a scan may be goes in as several. */
static bool fuse_cloud(fuse_job *job, const listed_frame *listed, const decoded_frame *decoded,
                       frame_values *values, failure *why) {
  const vh_scan *all = &decoded->scan;
  vh_scan part = *all;
  part.max_range_m = job->summary.max_depth_m;
  part.channel_values = values->count ? values->points : NULL;
  part.channel_value_count = values->count;
  for (size_t first = 0; first < all->count; first += part.count) {
    part.count = all->count - first < VH_MAX_SCAN_POINTS ? all->count - first : VH_MAX_SCAN_POINTS;
    part.points = (const char *)all->points + first * all->point_stride_bytes;
    part.color = all->color ? all->color + first * all->color_stride_bytes : NULL;
    const vh_status status = vh_grid_fuse_scan(job->grid, &part);
    if (status == VH_ERROR_INVALID_ARGUMENT)
      return FAIL(why, "%s: cannot be used with --voxel %g and --max-depth %g: %s", listed->path,
                  job->summary.voxel_size_m, job->summary.max_depth_m, vh_last_error());
    if (!succeeded(status, "fuse", why)) return false;
    for (vh_point_values *v = values->points; v < values->points + values->count; v++)
      if (v->data) v->data = (const char *)v->data + part.count * v->point_stride_bytes;
  }
  return note_fused(job, listed, &decoded->frame, decoded->world_from_camera, why);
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
  console_warn("frame %.16g: %s", listed->time, news[state]);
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

/* Before a frame and not after one, so that the last frames are whole in the result. */
static bool decay_if_due(fuse_job *job, failure *why) {
  const size_t period = (size_t)job->options->decay_frames;
  if (!period || job->path.count < job->decayed_at + period) return true;
  job->decayed_at = job->path.count;
  return succeeded(vh_grid_decay(job->grid, 0.5), "decay", why);
}

static bool fuse_next(fuse_job *job, const listed_frame *listed, vh_tracking_state *state,
                      failure *why) {
  const decoded_frame *decoded = prefetch_next(job->ahead, why);
  if (!decoded) return false;
  lap(job, STAGE_DECODE_WAIT);

  frame_values values;
  if (!take_values(job->options, job->grid, listed, decoded, &values, why) ||
      !decay_if_due(job, why))
    return false;
  vh_frame frame = decoded->frame;
  frame.channel_images = values.count ? values.images : NULL;
  frame.channel_image_count = values.count;
  frame.max_depth_m = job->summary.max_depth_m;
  job->summary.color_frames += frame.color || decoded->scan.color;
  const bool ok = listed->sensor->gives_points ? fuse_cloud(job, listed, decoded, &values, why)
                  : job->tracker               ? track_and_fuse(job, listed, &frame, state, why)
                                               : fuse_posed(job, listed, &frame, why);
  lap(job, STAGE_FUSE);
  return ok;
}

/* An interrupt or a failure on any rank stops them all. */
static bool fuse_run(fuse_job *job, failure *why) {
  vh_tracking_state state = VH_TRACKING_GOOD;
  roll own = {.finished = job->first_frame == job->end_frame}, all = {0};
  const size_t count = job->source ? recording_frame_count(job->source) : 0;
  console_progress(0, count);
  while (all.finished < rank_count()) {
    if (!own.finished) {
      const size_t index = job->first_frame + (size_t)own.frames++;
      own.failed = !fuse_next(job, recording_frame(job->source, index), &state, why);
      own.finished = index + 1 == job->end_frame || own.failed || all.failed || all.interrupted ||
                     caught_signal();
    }
    own.interrupted = caught_signal() != 0;
    all = answer_roll_call(own);
    if (all.frames) console_progress((size_t)all.frames, count);
  }
  job->end_frame = job->first_frame + (size_t)own.frames;
  job->summary.frames = (size_t)all.frames;
  lap(job, STAGE_RANK_WAIT);
  return all_succeeded(!own.failed, why);
}

bool fuse_frames(fuse_job *job, failure *why) {
  run_summary *summary = &job->summary;
  const size_t count = job->source ? recording_frame_count(job->source) : 0;
  if (!fuse_run(job, why)) return false;
  prefetch_stop(job->ahead);
  job->ahead = NULL;
  summary->interrupted = summary->frames < count;
  if (summary->interrupted)
    console_note("interrupted after %zu of %zu frames; writing what was fused", summary->frames,
                 count);

  vh_grid_stats stats = {.struct_size = sizeof stats};
  if (!all_succeeded(succeeded(vh_grid_get_stats(job->grid, &stats), "fuse", why), why))
    return false;
  summary->blocks = summary->largest_region_blocks = stats.blocks;
  summary->blocks_paged_out = stats.blocks_paged_out;
  summary->peak_grid_bytes = memory_of(job).peak_bytes - job->tracker_bytes;
  summary->fused_frames = job->path.count;
  summary->trajectory_error_m = job->tracker ? trajectory_error_m(&job->path) : NAN;
  lap(job, STAGE_FUSE);
  return true;
}

bool fuse_again(const fuse_job *job, vh_grid *grid, failure *why) {
  fuse_job again = *job;
  again.grid = grid;
  again.path = (trajectory){0};
  again.ahead = prefetch_start(job->source, job->first_frame, job->end_frame, core_count(), why);
  vh_tracking_state unused = VH_TRACKING_GOOD;
  bool ok = again.ahead != NULL;
  for (size_t i = job->first_frame; ok && i < job->end_frame; i++)
    ok = fuse_next(&again, recording_frame(job->source, i), &unused, why);
  prefetch_stop(again.ahead);
  free(again.path.points);
  return ok;
}
