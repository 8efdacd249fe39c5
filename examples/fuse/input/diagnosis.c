#include "diagnosis.h"

#include "base/system.h"
#include "poses.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES_HELD = 256 << 20 };

static int ascending(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static double median(double *values, size_t count) {
  qsort(values, count, sizeof *values, ascending);
  return values[count / 2];
}

/* In metres, or 0 for no reading. */
static double depth_at(const vh_frame *frame, size_t x, size_t y) {
  const uint16_t units = ((const uint16_t *)frame->depth)[y * frame->camera.width + x];
  return units == UINT16_MAX ? 0 : units / frame->depth_units_per_m;
}

/* ---- The range of depth ---- */

/* Nothing is scanned from wholly within this distance, unless the voxels are to match. */
#define LEAST_SCENE_M 0.1
#define LEAST_SCENE_VOXELS 10

typedef struct depth_span {
  double nearest_m, farthest_m; /* infinite and 0 without a reading */
} depth_span;

typedef struct range_check {
  const recording *source;
  double least_m, most_m;
  depth_span *spans; /* one for each frame */
} range_check;

static depth_span span_of(const vh_frame *frame) {
  const uint16_t *units = frame->depth;
  /* Both values that mean no reading wrap to the end where they do not count. */
  uint16_t least = UINT16_MAX - 1, most = 1;
  for (size_t i = 0; i < (size_t)frame->camera.width * frame->camera.height; i++) {
    const uint16_t below = (uint16_t)(units[i] - 1), above = (uint16_t)(units[i] + 1);
    least = below < least ? below : least;
    most = above > most ? above : most;
  }
  if (most == 1) return (depth_span){INFINITY, 0};
  return (depth_span){(least + 1) / frame->depth_units_per_m,
                      (most - 1) / frame->depth_units_per_m};
}

static bool is_in_range(const range_check *check, depth_span span) {
  return span.nearest_m <= check->most_m && span.farthest_m >= check->least_m;
}

/* A frame that cannot be read ends the search too: fusion will name it. */
static bool is_out_of_range(void *argument, size_t index) {
  const range_check *check = argument;
  decoded_frame decoded = {0};
  failure ignored;
  const bool is_read = recording_decode_depth(check->source, index, &decoded, &ignored);
  if (is_read) check->spans[index] = span_of(&decoded.frame);
  decoded_frame_free(&decoded);
  return is_read && !is_in_range(check, check->spans[index]);
}

static bool explain_range(const range_check *check, failure *why) {
  depth_span all = {INFINITY, 0};
  for (size_t i = 0; i < recording_frame_count(check->source); i++) {
    all.nearest_m = fmin(all.nearest_m, check->spans[i].nearest_m);
    all.farthest_m = fmax(all.farthest_m, check->spans[i].farthest_m);
  }
  const double scale = recording_frame(check->source, 0)->sensor->depth_units_per_m;
  if (all.farthest_m == 0 || is_in_range(check, all)) return true;
  if (all.nearest_m > check->most_m)
    return FAIL(why,
                "at a depth scale of %g units a metre, the whole scene is %.3g to %.3g m away, "
                "beyond the range of %g m; give the right --depth-scale (1000 for millimetres), or "
                "a larger --max-depth",
                scale, all.nearest_m, all.farthest_m, check->most_m);
  return FAIL(why,
              "at a depth scale of %g units a metre, the whole scene is within %.3g mm of the "
              "camera; give the right --depth-scale (1000 for millimetres), or a smaller --voxel",
              scale, 1000 * all.farthest_m);
}

static bool check_range(range_check check, const vh_frame *first, int threads, failure *why) {
  if (is_in_range(&check, span_of(first))) return true;
  const size_t count = recording_frame_count(check.source);
  check.spans = calloc(count, sizeof *check.spans);
  if (!check.spans) return FAIL(why, "out of memory for %zu frames", count);
  const bool ok =
      !holds_for_all(count, threads, is_out_of_range, &check) || explain_range(&check, why);
  free(check.spans);
  return ok;
}

/* ---- The direction of the poses: depth that is carried from one frame to another should land on
 * that frame's depth. ---- */

enum { PAIRS = 16, WIDEST_GAP = 64, COLUMNS = 48, ROWS = 36, LEAST_OVERLAP = COLUMNS * ROWS / 20 };
enum { AS_GIVEN, INVERTED, DIRECTIONS };

#define AGREEMENT_M 0.03
#define ROUNDING_M 0.001 /* errors below this tell nothing, whatever their ratio */

typedef struct direction_check {
  const recording *source;
  double max_depth_m;
  size_t gap, pairs;
  double errors_m[DIRECTIONS][PAIRS];
} direction_check;

/* The median over a lattice of pixels; infinite if too few of them land on a reading. */
static double reprojection_error(const vh_frame *from, const vh_frame *to, const double motion[16],
                                 double max_depth_m) {
  const vh_camera *a = &from->camera, *b = &to->camera;
  double errors[COLUMNS * ROWS];
  size_t count = 0;
  for (int i = 0; i < COLUMNS * ROWS; i++) {
    const int x = (2 * (i % COLUMNS) + 1) * a->width / (2 * COLUMNS);
    const int y = (2 * (i / COLUMNS) + 1) * a->height / (2 * ROWS);
    const double z = depth_at(from, x, y);
    if (z == 0 || z > max_depth_m) continue;
    const double point[4] = {(x - a->cx) / a->fx * z, (y - a->cy) / a->fy * z, z, 1};
    double moved[3] = {0};
    for (int k = 0; k < 12; k++) moved[k / 4] += motion[k] * point[k % 4];
    const double u = b->fx * moved[0] / moved[2] + b->cx + 0.5;
    const double v = b->fy * moved[1] / moved[2] + b->cy + 0.5;
    if (!(moved[2] > 0 && u >= 0 && u < b->width && v >= 0 && v < b->height)) continue;
    const double there = depth_at(to, (size_t)u, (size_t)v);
    if (there != 0) errors[count++] = fabs(there - moved[2]);
  }
  return count < LEAST_OVERLAP ? INFINITY : median(errors, count);
}

static void motion_between(const vh_frame *from, const vh_frame *to, int direction,
                           double motion[16]) {
  double out[16], in[16];
  memcpy(out, from->world_from_camera, sizeof out);
  memcpy(in, to->world_from_camera, sizeof in);
  pose_invert(direction == AS_GIVEN ? in : out);
  pose_multiply(in, out, motion);
}

static bool measure_pair(void *argument, size_t pair) {
  direction_check *check = argument;
  const size_t starts = recording_frame_count(check->source) - check->gap;
  const size_t first = (2 * pair + 1) * starts / (2 * check->pairs);
  decoded_frame from = {0}, to = {0};
  failure ignored;
  const bool are_read = recording_decode_depth(check->source, first, &from, &ignored) &&
                        recording_decode_depth(check->source, first + check->gap, &to, &ignored);
  for (int direction = 0; are_read && direction < DIRECTIONS; direction++) {
    double motion[16];
    motion_between(&from.frame, &to.frame, direction, motion);
    check->errors_m[direction][pair] =
        reprojection_error(&from.frame, &to.frame, motion, check->max_depth_m);
  }
  decoded_frame_free(&from);
  decoded_frame_free(&to);
  return are_read;
}

static bool is_plainly_less(double error_m, double other_m) {
  return error_m < AGREEMENT_M && 3 * fmax(error_m, ROUNDING_M) < other_m;
}

static bool explain_direction(const recording *source, bool were_inverted, double given_m,
                              double inverted_m, failure *why) {
  char given[64] = "do not overlap";
  if (isfinite(given_m)) snprintf(given, sizeof given, "differ by %.0f mm", 1000 * given_m);
  return FAIL(why,
              "%s: the poses run in the other direction: with them the frames %s, and with their "
              "inverses they agree to %.0f mm; %s --invert-poses",
              recording_frame(source, 0)->pose_origin, given, ceil(1000 * inverted_m),
              were_inverted ? "leave out" : "add");
}

/* A camera that barely moves fits both ways, so wider gaps are tried until one decides. */
static bool check_direction(direction_check check, bool were_inverted, int threads, failure *why) {
  const size_t count = recording_frame_count(check.source);
  for (check.gap = 1; check.gap <= WIDEST_GAP && check.gap < count; check.gap *= 4) {
    check.pairs = count - check.gap < PAIRS ? count - check.gap : PAIRS;
    if (!holds_for_all(check.pairs, threads, measure_pair, &check)) break;
    const double given_m = median(check.errors_m[AS_GIVEN], check.pairs);
    const double inverted_m = median(check.errors_m[INVERTED], check.pairs);
    if (is_plainly_less(given_m, inverted_m)) break;
    if (is_plainly_less(inverted_m, given_m))
      return explain_direction(check.source, were_inverted, given_m, inverted_m, why);
  }
  return true;
}

/* Each holds two frames like this one. */
static int affordable_threads(const decoded_frame *first) {
  const size_t most = MAX_BYTES_HELD / (2 * decoded_frame_bytes(first)) + 1;
  return (size_t)core_count() < most ? core_count() : (int)most;
}

bool diagnose(const recording *source, const recording_options *options, double voxel_size_m,
              double max_depth_m, failure *why) {
  if (!options->skip_checks && recording_frame(source, 0)->sensor->gives_points)
    return diagnose_clouds(source, options, voxel_size_m, max_depth_m, why);
  if (options->skip_checks || recording_frame(source, 0)->sensor->read) return true;
  const range_check range = {source, fmin(LEAST_SCENE_M, LEAST_SCENE_VOXELS * voxel_size_m),
                             max_depth_m};
  decoded_frame first = {0};
  bool ok = recording_decode_depth(source, 0, &first, why);
  const int threads = ok ? affordable_threads(&first) : 0;
  ok = ok && check_range(range, &first.frame, threads, why);
  decoded_frame_free(&first);
  return ok &&
         (recording_is_tracked(source) || check_direction((direction_check){source, max_depth_m},
                                                          options->invert_poses, threads, why));
}
