/* voxhash-fuse: posed RGB-D frames in, a mesh out. See docs/fuse.md. */
#include "options.h"
#include "ply.h"
#include "prefetch.h"
#include "summary.h"
#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

/* Everything that a run holds. The steps below fill it in, and end_job frees whatever is there. */
typedef struct fuse_job {
  const fuse_options *options;
  recording *source;
  prefetcher *ahead;
  vh_context *context;
  vh_grid *grid;
  vh_mesh *mesh;
  run_summary summary;
  double lap_start;
} fuse_job;

/* Books the time since the last call to `stage`. */
static void lap(fuse_job *job, run_stage stage) {
  const double now = seconds_now();
  job->summary.seconds[stage] += now - job->lap_start;
  job->lap_start = now;
}

static bool succeeded(vh_status status, const char *task, failure *why) {
  const bool too_large = status == VH_ERROR_OUT_OF_MEMORY || status == VH_ERROR_FULL;
  return status == VH_OK || FAIL(why, "cannot %s: %s%s", task, vh_last_error(),
                                 too_large ? " (a larger --voxel needs less memory)" : "");
}

/* Comes before the device, so that images decode in the tenths of a second that a GPU takes to
 * start, and a mistake in the arguments does not wait for it. */
static bool open_input(fuse_job *job, failure *why) {
  job->source = recording_open(job->options->folder, why);
  if (!job->source) return false;
  job->summary.frames = recording_frame_count(job->source);
  job->summary.camera_origin = recording_camera_origin(job->source, 0);
  job->ahead = prefetch_start(job->source, core_count(), why);
  lap(job, STAGE_LIST);
  return job->ahead != NULL;
}

/* GNU OpenMP's idle threads spin on cores that the decoders need, unless they outnumber the cores.
 * So ask for one more: OMP_WAIT_POLICY would do the same, but is read before main begins. */
static int fusion_threads(void) {
  const int cores = core_count();
  return cores > 1 && !getenv("OMP_NUM_THREADS") ? cores + 1 : 0;
}

static bool start_device(fuse_job *job, failure *why) {
  const fuse_options *options = job->options;
  const vh_context_options context_options = {.struct_size = sizeof context_options,
                                              .device = options->device,
                                              .ordinal = options->ordinal,
                                              .threads = fusion_threads()};
  if (vh_context_create(&context_options, &job->context) != VH_OK)
    return FAIL(why, "--device %s: %s", options->device_argument, vh_last_error());

  const vh_grid_options grid_options = {.struct_size = sizeof grid_options,
                                        .depth_only = !recording_has_color(job->source)};
  job->summary.context.struct_size = sizeof job->summary.context;
  const bool ok =
      succeeded(vh_context_get_info(job->context, &job->summary.context), "query the device",
                why) &&
      succeeded(vh_grid_create(job->context, options->voxel_size_m, &grid_options, &job->grid),
                "create the grid", why);
  lap(job, STAGE_START);
  return ok;
}

/* The library knows what is wrong with a frame, but not which file or option it came from. The run
 * is lost anyway, so try the frame again with a pose that is certainly good. */
static bool explain_refusal(const fuse_job *job, size_t index, vh_frame frame, failure *why) {
  static const double identity[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  describe_failure(why, "%s: %s", recording_pose_origin(job->source, index), vh_last_error());
  frame.world_from_camera = identity;
  if (vh_grid_fuse(job->grid, &frame) != VH_ERROR_INVALID_ARGUMENT) return false;
  return FAIL(why, "--voxel %g and --max-depth %g do not suit the camera (%s): %s",
              job->options->voxel_size_m, job->options->max_depth_m,
              recording_camera_origin(job->source, index), vh_last_error());
}

static bool fuse_frames(fuse_job *job, failure *why) {
  for (size_t i = 0; i < job->summary.frames; i++) {
    const vh_frame *decoded = prefetch_next(job->ahead, why);
    if (!decoded) return false;
    lap(job, STAGE_DECODE_WAIT);

    vh_frame frame = *decoded;
    frame.max_depth_m = job->options->max_depth_m;
    const vh_status status = vh_grid_fuse(job->grid, &frame);
    if (status == VH_ERROR_INVALID_ARGUMENT) return explain_refusal(job, i, frame, why);
    if (!succeeded(status, "fuse", why)) return false;
    if (frame.color) job->summary.color_frames++;
    lap(job, STAGE_FUSE);
  }
  vh_grid_stats stats = {.struct_size = sizeof stats};
  if (!succeeded(vh_grid_get_stats(job->grid, &stats), "fuse", why)) return false;
  job->summary.blocks = stats.blocks;
  lap(job, STAGE_FUSE);
  return true;
}

static bool write_mesh(fuse_job *job, failure *why) {
  const vh_mesh_options mesh_options = {.struct_size = sizeof mesh_options,
                                        .min_views = job->options->min_views};
  if (!succeeded(vh_grid_extract_mesh(job->grid, &mesh_options, &job->mesh), "mesh", why))
    return false;
  job->summary.vertices = job->mesh->vertex_count;
  job->summary.triangles = job->mesh->triangle_count;
  lap(job, STAGE_MESH);

  if (!save_ply(job->options->output, job->mesh, why)) return false;
  lap(job, STAGE_WRITE);
  if (!job->summary.triangles)
    fprintf(stderr, "voxhash-fuse: warning: the mesh is empty; %s\n",
            job->summary.blocks ? "try a lower --min-views or another --voxel"
                                : "no frame has a depth reading within --max-depth");
  return true;
}

static void end_job(fuse_job *job) {
  prefetch_stop(job->ahead);
  vh_mesh_destroy(job->mesh);
  vh_grid_destroy(job->grid);
  vh_context_destroy(job->context);
  recording_close(job->source);
}

static bool run(const fuse_options *options, failure *why) {
  fuse_job job = {.options = options, .lap_start = seconds_now()};
  FILE *report = is_standard_output(options->output) ? stderr : stdout;
  const bool ok = check_output(options->output, why) && open_input(&job, why) &&
                  start_device(&job, why) && fuse_frames(&job, why) && write_mesh(&job, why);
  if (ok) print_summary(report, options, &job.summary);
  end_job(&job);
  return ok;
}

static int complain(const failure *why, int status) {
  fprintf(stderr, "voxhash-fuse: %s\n", why->text);
  return status;
}

int main(int argc, char **argv) {
  fuse_options options;
  failure why;
  if (!parse_options(argc, argv, &options, &why)) return complain(&why, EXIT_USAGE);
  if (options.help)
    fputs(fuse_help, stdout);
  else if (options.version)
    printf("voxhash-fuse %s\n", vh_version());
  else if (!run(&options, &why))
    return complain(&why, EXIT_FAILED);

  if (fflush(stdout) == 0) return EXIT_DONE;
  describe_failure(&why, "cannot write to standard output: %s", strerror(errno));
  return complain(&why, EXIT_FAILED);
}
