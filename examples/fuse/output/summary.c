#include "summary.h"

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

static void print_frames(FILE *to, const fuse_options *options, const run_summary *summary) {
  fprintf(to, "Frames  %zu from %s, %zu with colour%s\n", summary->frames,
          input_name(options) ? input_name(options) : camera_origin(summary), summary->color_frames,
          summary->interrupted ? ", until the interrupt" : "");
  if (input_name(options)) fprintf(to, "Camera  %s\n", camera_origin(summary));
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
  if (options->load) fprintf(to, "        loaded from %s\n", options->load);
  if (options->save) fprintf(to, "        saved in %s\n", options->save);
  if (options->output)
    fprintf(to, "Mesh    %zu vertices and %zu triangles in %s\n", summary->vertices,
            summary->triangles, options->output);
  if (options->preview) fprintf(to, "Preview %s\n", options->preview);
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

/* The length of the character at `at` if it is well-formed UTF-8 (RFC 3629), else 0. */
static int utf8_length(const unsigned char *at) {
  static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
  if (*at < 0x80) return 1;
  if (*at < 0xc0 || *at > 0xf4) return 0;
  const int length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
  unsigned code = *at & 0x7fU >> length;
  for (int i = 1; i < length; i++) {
    if ((at[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (at[i] & 0x3fU);
  }
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

/* A path may hold any bytes, but JSON must be UTF-8: the others become U+FFFD. */
static void print_json_string(FILE *to, const char *text) {
  fputc('"', to);
  for (const unsigned char *at = (const unsigned char *)text; *at;) {
    const int length = utf8_length(at);
    if (*at == '"' || *at == '\\') fputc('\\', to);
    if (!length || *at < 0x20)
      fprintf(to, "\\u%04x", length ? *at : 0xfffdU);
    else
      fwrite(at, 1, (size_t)length, to);
    at += length ? length : 1;
  }
  fputc('"', to);
}

static void print_json_field(FILE *to, const char *key, const char *text) {
  fprintf(to, "  \"%s\": ", key);
  if (text && *text)
    print_json_string(to, text);
  else
    fputs("null", to);
  fputs(",\n", to);
}

static void print_json(FILE *to, const fuse_options *options, const run_summary *summary) {
  const vh_context_info *context = &summary->context;
  char device[32] = "cpu";
  if (context->device == VH_DEVICE_CUDA)
    snprintf(device, sizeof device, "cuda:%d", context->ordinal);
  fputs("{\n", to);
  print_json_field(to, "device", device);
  print_json_field(to, "device_name", context->device_name);
  print_json_field(to, "why_cpu", context->why_cpu);
  print_json_field(to, "input", input_name(options));
  print_json_field(to, "camera", camera_origin(summary));
  print_json_field(to, "output", options->output);
  if (isfinite(summary->trajectory_error_m))
    fprintf(to, "  \"trajectory_error_m\": %.6g,\n", summary->trajectory_error_m);
  else
    print_json_field(to, "trajectory_error_m", NULL);
  fprintf(to,
          "  \"tracked_frames\": %zu,\n"
          "  \"lost_frames\": %zu,\n"
          "  \"degenerate_frames\": %zu,\n"
          "  \"interrupted\": %s,\n",
          summary->is_tracked ? summary->fused_frames : 0, summary->lost_frames,
          summary->degenerate_frames, summary->interrupted ? "true" : "false");
  fprintf(to,
          "  \"ranks\": %d,\n"
          "  \"largest_region_blocks\": %zu,\n"
          "  \"bytes_exchanged\": %.0f,\n"
          "  \"grid_bytes_exchanged\": %.0f,\n"
          "  \"halo_bytes_exchanged\": %.0f,\n",
          summary->ranks, summary->largest_region_blocks, (double)summary->bytes_sent,
          (double)summary->grid_bytes_sent, (double)summary->halo_bytes_sent);
  fprintf(to,
          "  \"threads\": %d,\n"
          "  \"voxel_size_m\": %.15g,\n"
          "  \"max_depth_m\": %.15g,\n"
          "  \"min_views\": %d,\n"
          "  \"frames\": %zu,\n"
          "  \"color_frames\": %zu,\n"
          "  \"blocks\": %zu,\n"
          "  \"vertices\": %zu,\n"
          "  \"triangles\": %zu,\n"
          "  \"seconds\": {",
          context->threads, summary->voxel_size_m, summary->max_depth_m, options->min_views,
          summary->frames, summary->color_frames, summary->blocks, summary->vertices,
          summary->triangles);
  for (int stage = 0; stage < STAGE_COUNT; stage++)
    fprintf(to, "\"%s\": %.6f, ", stages[stage].key, summary->seconds[stage]);
  fprintf(to, "\"total\": %.6f}\n}\n", total_seconds(summary));
}

void print_summary(FILE *to, const fuse_options *options, const run_summary *summary) {
  if (options->json)
    print_json(to, options, summary);
  else
    print_text(to, options, summary);
}
