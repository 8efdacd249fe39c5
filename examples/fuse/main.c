/* voxhash-fuse: RGB-D frames or point clouds in, a mesh out. See docs/fuse.md. */
#include "base/console.h"
#include "base/system.h"
#include "cluster/ranks.h"
#include "job/device.h"
#include "job/job.h"
#include "job/spread.h"
#include "output/grid_file.h"
#include "output/preview.h"
#include "output/slice.h"
#include "output/vertex_values.h"
#include "recording/diagnosis.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_SIGNAL = 128 };

/* Where neither the options nor the layout give them. A Kinect's points scatter 6 mm about a
 * room's surfaces, so smaller voxels mostly add noise. */
#define DEFAULT_VOXEL_SIZE_M 0.015
#define DEFAULT_MAX_DEPTH_M 4.0

/* Also moves the summary out of the way of an output that goes to standard output. */
static bool check_outputs(const fuse_options *options, FILE **report, failure *why) {
  for (int i = 0; !own_rank() && output_path(options, i); i++) {
    const char *path = output_path(options, i);
    if (!check_output(path, why)) return false;
    if (is_standard_output(path)) *report = stderr;
  }
  return true;
}

static double first_given(double option, double of_layout, double otherwise) {
  return option != 0 ? option : of_layout != 0 ? of_layout : otherwise;
}

/* Unless the user chose the range, that of points is at most what the voxels allow. */
static void choose_range(fuse_job *job, const sensor *from) {
  const double most_m =
      from->gives_points ? VH_MAX_SCAN_RANGE_VOXELS * job->summary.voxel_size_m : INFINITY;
  job->summary.max_depth_m =
      first_given(job->options->max_depth_m, fmin(from->max_depth_m, most_m), DEFAULT_MAX_DEPTH_M);
}

static void choose_scale(fuse_job *job, const sensor *from) {
  const fuse_options *options = job->options;
  job->summary.voxel_size_m =
      first_given(options->voxel_size_m, from->voxel_size_m, DEFAULT_VOXEL_SIZE_M);
  choose_range(job, from);
}

/* Images decode from here on, beside the diagnosis and while a GPU starts. */
static bool open_input(fuse_job *job, failure *why) {
  const fuse_options *options = job->options;
  if (!has_frames(options)) {
    choose_scale(job, &(sensor){0});
    return true;
  }
  job->source = recording_open(&options->input, why);
  if (!job->source) return false;
  for (int i = 0; output_path(options, i); i++)
    if (recording_reads(job->source, output_path(options, i)))
      return FAIL(why, "%s: is part of the recording; name another output",
                  output_path(options, i));
  choose_scale(job, recording_frame(job->source, 0)->sensor);
  job->summary.source = job->source;
  job->summary.is_tracked = recording_is_tracked(job->source);
  if (!take_frames(job, why)) return false;
  job->ahead =
      prefetch_start(job->source, job->first_frame, job->end_frame, own_share().threads, why);
  if (!job->ahead) return false;
  if (!own_rank() && !diagnose(job->source, &options->input, job->summary.voxel_size_m,
                               job->summary.max_depth_m, why))
    return false;
  const listed_frame *first = recording_frame(job->source, 0);
  if (first->sensor->gives_points && !first->pose_origin &&
      !recording_skipped(job->source)->without_pose && recording_frame_count(job->source) > 1)
    console_warn("the clouds have no poses, so they are fused where they are; if the sensor moved, "
                 "give --poses");
  lap(job, STAGE_LIST);
  return true;
}

static bool take_device(fuse_job *job, device_start *device, failure *why) {
  job->context = await_device(device);
  if (!job->context) return FAIL(why, "%s", device->why.text);
  job->summary.context = memory_of(job);
  return true;
}

static bool start_grid(fuse_job *job, failure *why) {
  vh_grid_stats stats = {.struct_size = sizeof stats};
  if (!open_grid(job, &job->grid, why) ||
      !succeeded(vh_grid_get_stats(job->grid, &stats), "query the grid", why))
    return false;
  if (!check_rank_grid(job, why)) return false;
  job->halvings = stats.halvings;
  job->summary.voxel_size_m = vh_grid_voxel_size_m(job->grid);
  const size_t grid_bytes = memory_of(job).bytes_in_use;
  if (job->source) choose_range(job, recording_frame(job->source, 0)->sensor);
  const bool ok = job->summary.is_tracked
                      ? succeeded(vh_tracker_create(job->grid, NULL, &job->tracker), "track", why)
                      : check_poses(job, why);
  job->tracker_bytes = memory_of(job).bytes_in_use - grid_bytes;
  lap(job, STAGE_START);
  return ok;
}

static bool check_grid(const fuse_job *job, failure *why) {
  const run_summary *summary = &job->summary;
  if (summary->blocks) return true;
  if (!job->source) return FAIL(why, "%s: is empty, and so the mesh would be", job->options->load);
  if (summary->degenerate_frames)
    return FAIL(
        why,
        "the mesh would be empty: no frame has enough shape or texture to track; give --poses");
  return FAIL(why, "the mesh would be empty: no frame has %s within %g m; check the %s--max-depth",
              summary->lost_frames ? "enough readings to track" : "a reading", summary->max_depth_m,
              recording_frame(job->source, 0)->sensor->gives_points
                  ? "points' units and "
                  : "depth images, --depth-scale and ");
}

static bool check_mesh(const fuse_job *job, failure *why) {
  if (job->summary.vertices) return true;
  if (job->options->min_views > 1)
    return FAIL(why, "the mesh would be empty: no surface was seen by %d frames; lower --min-views",
                job->options->min_views);
  return FAIL(why,
              "the mesh would be empty: the readings make no surface in voxels of %g m; try "
              "another --voxel, or check %s--max-depth",
              job->summary.voxel_size_m,
              job->source && recording_frame(job->source, 0)->sensor->gives_points
                  ? ""
                  : "--depth-scale and ");
}

/* Comes before meshing, so that a long run is not lost if that runs out of memory. */
static bool write_progress(fuse_job *job, failure *why) {
  const fuse_options *options = job->options;
  if (options->save && !save_grid(options->save, job->grid, job->halvings, why)) return false;
  if (options->trajectory &&
      !all_succeeded(own_rank() || save_trajectory(options->trajectory, &job->path, why), why))
    return false;
  lap(job, STAGE_WRITE);
  return true;
}

static bool write_surface(fuse_job *job, failure *why) {
  const fuse_options *options = job->options;
  if (!options->output && !options->preview) return true;
  console_status("meshing");
  const vh_mesh_options mesh_options = {.struct_size = sizeof mesh_options,
                                        .min_views = options->min_views,
                                        .points_only = options->points};
  if (!fetch_halo(job, why) || !join_mesh(job->grid, &mesh_options, job->regions, &job->mesh, why))
    return false;
  job->summary.vertices = job->mesh.vertex_count;
  job->summary.triangles = job->mesh.triangle_count;
  lap(job, STAGE_MESH);
  if (!check_mesh(job, why)) return false;

  console_status("writing");
  if (options->output && !save_surface(job, why)) return false;
  if (options->preview && !save_preview(options->preview, job->grid, job->regions,
                                        options->min_views, &job->mesh, &job->path, why))
    return false;
  lap(job, STAGE_WRITE);
  return true;
}

static bool write_slice(fuse_job *job, failure *why) {
  const bool ok = !job->options->slice.file || save_slice(job, why);
  lap(job, STAGE_WRITE);
  return ok;
}

static void end_job(fuse_job *job) {
  prefetch_stop(job->ahead);
  joined_mesh_free(&job->mesh);
  free(job->regions);
  free(job->path.points);
  vh_tracker_destroy(job->tracker);
  vh_grid_destroy(job->grid);
  recording_close(job->source);
}

static bool run(const fuse_options *options, failure *why) {
  fuse_job job = {.options = options, .lap_start = seconds_now()};
  FILE *report = stdout;
  if (options->quiet || own_rank()) console_silence();
  device_start device;
  begin_device(&device, options);
  const bool ok =
      all_succeeded(check_outputs(options, &report, why) && open_input(&job, why), why) &&
      check_same_frames(&job, why) &&
      all_succeeded(take_device(&job, &device, why) && start_grid(&job, why) &&
                        check_slice(&job, why),
                    why) &&
      fuse_frames(&job, why) && settle_regions(&job, why) && check_grid(&job, why) &&
      write_progress(&job, why) && write_surface(&job, why) && write_slice(&job, why);
  if (ok) total_summary(&job);
  console_status(NULL);
  if (ok && !own_rank()) print_summary(report, options, &job.summary);
  end_job(&job);
  vh_context_destroy(await_device(&device));
  return ok;
}

static int complain(const failure *why, int status) {
  if (!own_rank()) console_error(why);
  return status;
}

static int obey(int argc, char **argv) {
  fuse_options options;
  failure why;
  if (!all_succeeded(parse_options(argc, argv, &options, &why), &why) ||
      !check_same_arguments(argv, &why) || !check_rank_options(&options, &why))
    return complain(&why, EXIT_USAGE);
  if (options.help) {
    if (!own_rank()) print_help(stdout);
  } else if (options.version) {
    if (!own_rank()) printf("voxhash-fuse %s\n", vh_version());
  } else if (!run(&options, &why)) {
    return complain(&why, EXIT_FAILED);
  }

  double signal_number = caught_signal();
  greatest_over_ranks(&signal_number, 1);
  if (fflush(stdout) == 0) return signal_number > 0 ? EXIT_SIGNAL + (int)signal_number : EXIT_DONE;
  describe_failure(&why, "cannot write to standard output: %s", strerror(errno));
  return complain(&why, EXIT_FAILED);
}

int main(int argc, char **argv) {
  failure why;
  catch_interrupts();
  const int status = join_ranks(&why) ? obey(argc, argv) : complain(&why, EXIT_FAILED);
  leave_ranks();
  return status;
}
