#include "summary.h"

#include "json.h"

#include <math.h>

static const struct {
  const char *key, *label;
} stages[STAGE_COUNT] = {
    [STAGE_LIST] = {"list", "list frames"},
    [STAGE_START] = {"start", "start the device"},
    [STAGE_DECODE_WAIT] = {"decode_wait", "wait for images"},
    [STAGE_FUSE] = {"fuse", "fuse"},
    [STAGE_RANK_WAIT] = {"rank_wait", "wait for ranks"},
    [STAGE_EXCHANGE] = {"exchange", "exchange blocks"},
    [STAGE_MESH] = {"mesh", "mesh"},
    [STAGE_WRITE] = {"write", "write"},
};

static double total_seconds(const run_summary *summary) {
  double total = 0;
  for (int stage = 0; stage < STAGE_COUNT; stage++) total += summary->seconds[stage];
  return total;
}

static const char *camera_origin(const run_summary *summary) {
  return summary->source ? recording_frame(summary->source, 0)->sensor->origin : NULL;
}

static double depth_scale(const run_summary *summary) {
  const sensor *from = summary->source ? recording_frame(summary->source, 0)->sensor : NULL;
  return from && !from->gives_points ? from->depth_units_per_m : NAN;
}

static const char *pose_origin(const run_summary *summary) {
  return summary->source ? recording_frame(summary->source, 0)->pose_origin : NULL;
}

/* What was recognised or assumed, so that a user can see which option to give. */
static void print_recording(FILE *to, const run_summary *summary) {
  const skipped_frames *skipped = recording_skipped(summary->source);
  if (skipped->without_file)
    fprintf(to, "        %zu skipped for want of a file, such as %s\n", skipped->without_file,
            skipped->first_absent_file);
  if (skipped->without_pose)
    fprintf(to, "        %zu skipped for want of a finite pose, such as %s\n",
            skipped->without_pose, skipped->first_without_pose);
  fprintf(to, "Layout  %s\n", recording_layout(summary->source));
  if (isfinite(depth_scale(summary)))
    fprintf(to, "        intrinsics: %s\n        depth: %g units a metre, up to %g m\n",
            camera_origin(summary), depth_scale(summary), summary->max_depth_m);
  else
    fprintf(to, "        points: %g to %g m from the sensor\n",
            recording_frame(summary->source, 0)->sensor->min_range_m, summary->max_depth_m);
  const bool has_own_file = pose_origin(summary) && !recording_frame(summary->source, 0)->pose_line;
  fprintf(to, "        poses: %s%s\n", pose_origin(summary) ? pose_origin(summary) : "none found",
          has_own_file && recording_frame_count(summary->source) > 1 ? " and so on" : "");
}

static void print_frames(FILE *to, const fuse_options *options, const run_summary *summary) {
  fprintf(to, "Frames  %zu from %s, %zu with colour%s\n", summary->frames,
          input_name(options) ? input_name(options) : camera_origin(summary), summary->color_frames,
          summary->interrupted ? ", until the interrupt" : "");
  if (input_name(options)) print_recording(to, summary);
  if (summary->is_tracked)
    fprintf(to, "Track   %zu tracked, %zu lost, %zu degenerate\n", summary->fused_frames,
            summary->lost_frames, summary->degenerate_frames);
  if (isfinite(summary->trajectory_error_m))
    fprintf(to, "        trajectory error %.1f mm against the recorded poses\n",
            1000 * summary->trajectory_error_m);
  if (options->trajectory)
    fprintf(to, "Poses   %zu in %s\n", summary->fused_frames, options->trajectory);
}

static void print_ranks(FILE *to, const run_summary *summary) {
  fprintf(to, "Ranks   %d, which exchanged %.1f MB; the device and times are rank 0's\n",
          summary->ranks, (double)summary->bytes_sent / 1e6);
  if (summary->unusable_cores > 0)
    fprintf(to, "        none may use %d of this machine's cores; see mpirun's --bind-to none\n",
            summary->unusable_cores);
}

static void print_text(FILE *to, const fuse_options *options, const run_summary *summary) {
  const vh_context_info *context = &summary->context;
  if (context->device == VH_DEVICE_CUDA)
    fprintf(to, "Device  %s (cuda:%d)\n", context->device_name, context->ordinal);
  else
    fprintf(to, "Device  CPU, %d thread%s\n", context->threads, context->threads == 1 ? "" : "s");
  if (*context->why_cpu) fprintf(to, "        no GPU was used: %s\n", context->why_cpu);
  if (summary->ranks > 1) print_ranks(to, summary);
  if (summary->frames) print_frames(to, options, summary);
  fprintf(to, "Grid    %zu blocks of %g mm voxels\n", summary->blocks,
          1000 * summary->voxel_size_m);
  if (options->memory_bytes)
    fprintf(to, "        at most %.1fM on the device; %llu blocks were paged out\n",
            (double)summary->peak_grid_bytes / (1 << 20),
            (unsigned long long)summary->blocks_paged_out);
  if (options->load) fprintf(to, "        loaded from %s\n", options->load);
  if (options->save) fprintf(to, "        saved in %s\n", options->save);
  if (options->points)
    fprintf(to, "Points  %zu in %s\n", summary->vertices, options->output);
  else if (options->output)
    fprintf(to, "Mesh    %zu vertices and %zu triangles in %s\n", summary->vertices,
            summary->triangles, options->output);
  for (int k = 0; k < CHANNEL_KINDS; k++)
    if (*summary->value_files[k])
      fprintf(to, "        their %s in %s\n", k ? "features" : "labels", summary->value_files[k]);
  if (options->preview) fprintf(to, "Preview %s\n", options->preview);
  if (options->slice.file)
    fprintf(to, "Slice   %s, placed by %s\n", options->slice.file, options->slice.placement);
  if (options->occupancy)
    fprintf(to, "        its occupancy in %s\n", options->occupancy);
  else if (options->slice.file)
    fputs("        unknown space looks open in it; --occupancy tells them apart\n", to);
  fprintf(to, "Time    %.1f ms\n", 1000 * total_seconds(summary));
  for (int stage = 0; stage < STAGE_COUNT; stage++) {
    if (summary->ranks == 1 && (stage == STAGE_RANK_WAIT || stage == STAGE_EXCHANGE)) continue;
    const double ms = 1000 * summary->seconds[stage];
    fprintf(to, "        %-17s%8.1f ms", stages[stage].label, ms);
    if (stage == STAGE_FUSE && summary->frames)
      fprintf(to, "  (%.3f ms a frame)", ms / (double)summary->frames);
    fputc('\n', to);
  }
}

static void put_frames(json_object *json, const run_summary *summary) {
  const skipped_frames skipped =
      summary->source ? *recording_skipped(summary->source) : (skipped_frames){0};
  put_count(json, "frames", summary->frames);
  put_count(json, "color_frames", summary->color_frames);
  put_count(json, "skipped_frames", skipped.without_pose + skipped.without_file);
  put_count(json, "skipped_without_pose", skipped.without_pose);
  put_count(json, "skipped_without_file", skipped.without_file);
  put_count(json, "tracked_frames", summary->is_tracked ? summary->fused_frames : 0);
  put_count(json, "lost_frames", summary->lost_frames);
  put_count(json, "degenerate_frames", summary->degenerate_frames);
  put_number(json, "trajectory_error_m", summary->trajectory_error_m);
  put_flag(json, "interrupted", summary->interrupted);
}

static void print_json(FILE *to, const fuse_options *options, const run_summary *summary) {
  const vh_context_info *context = &summary->context;
  char device[32] = "cpu";
  if (context->device == VH_DEVICE_CUDA)
    snprintf(device, sizeof device, "cuda:%d", context->ordinal);
  json_object *json = json_object_new_object(), *seconds = json_object_new_object();
  put_text(json, "device", device);
  put_text(json, "device_name", context->device_name);
  put_count(json, "threads", context->threads);
  put_text(json, "why_cpu", context->why_cpu);
  put_text(json, "input", input_name(options));
  put_text(json, "layout", summary->source ? recording_layout(summary->source) : NULL);
  put_text(json, "camera", camera_origin(summary));
  put_number(json, "depth_scale", depth_scale(summary));
  put_text(json, "poses", pose_origin(summary));
  put_text(json, "output", options->output);
  put_number(json, "voxel_size_m", summary->voxel_size_m);
  put_number(json, "max_depth_m", summary->max_depth_m);
  put_count(json, "min_views", options->min_views);
  put_frames(json, summary);
  put_count(json, "blocks", summary->blocks);
  put_count(json, "vertices", summary->vertices);
  put_count(json, "triangles", summary->triangles);
  put_count(json, "peak_grid_bytes", summary->peak_grid_bytes);
  put_count(json, "blocks_paged_out", summary->blocks_paged_out);
  put_count(json, "ranks", summary->ranks);
  put_count(json, "largest_region_blocks", summary->largest_region_blocks);
  put_count(json, "bytes_exchanged", summary->bytes_sent);
  put_count(json, "grid_bytes_exchanged", summary->grid_bytes_sent);
  put_count(json, "halo_bytes_exchanged", summary->halo_bytes_sent);
  for (int stage = 0; stage < STAGE_COUNT; stage++)
    put_number(seconds, stages[stage].key, summary->seconds[stage]);
  put_number(seconds, "total", total_seconds(summary));
  json_object_object_add(json, "seconds", seconds);
  finish_json(to, json);
}

void print_summary(FILE *to, const fuse_options *options, const run_summary *summary) {
  if (options->json)
    print_json(to, options, summary);
  else if (!options->quiet)
    print_text(to, options, summary);
}
