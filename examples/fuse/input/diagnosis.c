#include "diagnosis.h"

#include "base/console.h"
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

/* ---- A scene that is mostly out of range: a large hall, or a depth scale that is too small. ----
 */

enum { SAMPLES = 16 };

#define ROOM_DEPTH_M 4.0 /* a range below this was chosen to leave things out */

/* One of `samples` positions that are spread evenly over `count`. */
static size_t spread(size_t sample, size_t samples, size_t count) {
  return (2 * sample + 1) * count / (2 * samples);
}

/* Over four readings in five. Half of a view across an ordinary room may be. */
static bool is_mostly_far(const range_check *check, const vh_frame *frame) {
  const double most_m = fmax(check->most_m, ROOM_DEPTH_M);
  long lead = 0;
  for (int y = 0; y < frame->camera.height; y += 4) {
    for (int x = 0; x < frame->camera.width; x += 4) {
      const double z = depth_at(frame, x, y);
      if (z != 0) lead += z > most_m ? 1 : -4;
    }
  }
  return lead > 0;
}

static bool sample_is_mostly_far(void *argument, size_t sample) {
  const range_check *check = argument;
  const size_t index = spread(sample, SAMPLES, recording_frame_count(check->source));
  decoded_frame decoded = {0};
  failure ignored;
  const bool is_far = recording_decode_depth(check->source, index, &decoded, &ignored) &&
                      is_mostly_far(check, &decoded.frame);
  decoded_frame_free(&decoded);
  return is_far;
}

static void warn_if_mostly_far(range_check check, const vh_frame *first, int threads) {
  if (is_mostly_far(&check, first) && holds_for_all(SAMPLES, threads, sample_is_mostly_far, &check))
    console_warn("at a depth scale of %g units a metre, most readings are beyond %g m and are left "
                 "out; check --depth-scale, or raise --max-depth",
                 first->depth_units_per_m, check.most_m);
}

/* ---- The poses: depth that is carried from one frame to another should land on that frame's
 * depth. It lands better under another guess if their direction or the depth scale is wrong. ----
 */

enum { WIDEST_GAP = 64, COLUMNS = 48, ROWS = 36, LEAST_OVERLAP = COLUMNS * ROWS / 20 };
enum { AS_GIVEN, INVERTED, ONLY_TURNED, FIRST_SCALE, GUESSES = FIRST_SCALE + 5 };

/* Millimetres, RealSense L515, TUM RGB-D, Replica and RealSense D405. */
static const double common_scales[GUESSES] = {[FIRST_SCALE] = 1000, 4000, 5000, 6553.5, 10000};

#define AGREEMENT_M 0.03
#define ROUNDING_M 0.001 /* errors below this tell nothing, whatever their ratio */

typedef struct motion_check {
  const recording *source;
  bool were_inverted;
  size_t gap, pairs;
  double errors_m[GUESSES][SAMPLES];
} motion_check;

/* A guess at the scale stretches the camera's path and leaves the depth, so that all errors are in
 * one unit. */
static double stretch_of(int guess, const recording *source) {
  if (guess < FIRST_SCALE) return guess == ONLY_TURNED ? 0 : 1;
  return common_scales[guess] / recording_frame(source, 0)->sensor->depth_units_per_m;
}

/* The median over a lattice of pixels; infinite if too few of them land on a reading. */
static double reprojection_error(const vh_frame *from, const vh_frame *to,
                                 const double motion[16]) {
  const vh_camera *a = &from->camera, *b = &to->camera;
  double errors[COLUMNS * ROWS];
  size_t count = 0;
  for (int i = 0; i < COLUMNS * ROWS; i++) {
    const int x = (2 * (i % COLUMNS) + 1) * a->width / (2 * COLUMNS);
    const int y = (2 * (i / COLUMNS) + 1) * a->height / (2 * ROWS);
    const double z = depth_at(from, x, y);
    if (z == 0) continue;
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

static void motion_between(const vh_frame *from, const vh_frame *to, bool is_inverted,
                           double stretch, double motion[16]) {
  double out[16], in[16];
  memcpy(out, from->world_from_camera, sizeof out);
  memcpy(in, to->world_from_camera, sizeof in);
  pose_invert(is_inverted ? out : in);
  pose_multiply(in, out, motion);
  for (int i = 3; i < 12; i += 4) motion[i] *= stretch;
}

static bool measure_pair(void *argument, size_t pair) {
  motion_check *check = argument;
  const size_t first =
      spread(pair, check->pairs, recording_frame_count(check->source) - check->gap);
  decoded_frame from = {0}, to = {0};
  failure ignored;
  const bool are_read = recording_decode_depth(check->source, first, &from, &ignored) &&
                        recording_decode_depth(check->source, first + check->gap, &to, &ignored);
  for (int guess = 0; are_read && guess < GUESSES; guess++) {
    double motion[16];
    motion_between(&from.frame, &to.frame, guess == INVERTED, stretch_of(guess, check->source),
                   motion);
    check->errors_m[guess][pair] = reprojection_error(&from.frame, &to.frame, motion);
  }
  decoded_frame_free(&from);
  decoded_frame_free(&to);
  return are_read;
}

static bool is_plainly_less(double error_m, double other_m) {
  return error_m < AGREEMENT_M && 3 * fmax(error_m, ROUNDING_M) < other_m;
}

static bool check_direction(const motion_check *check, const double errors_m[GUESSES],
                            failure *why) {
  if (!is_plainly_less(errors_m[INVERTED], errors_m[AS_GIVEN])) return true;
  char given[64] = "do not overlap";
  if (isfinite(errors_m[AS_GIVEN]))
    snprintf(given, sizeof given, "differ by %.0f mm", 1000 * errors_m[AS_GIVEN]);
  return FAIL(why,
              "%s: the poses run in the other direction: with them the frames %s, and with their "
              "inverses they agree to %.0f mm; %s --invert-poses",
              recording_frame(check->source, 0)->pose_origin, given,
              ceil(1000 * errors_m[INVERTED]), check->were_inverted ? "leave out" : "add");
}

/* The frames must overlap and disagree: views of a flat floor fit a shorter path too. */
static bool check_scale(const motion_check *check, const double errors_m[GUESSES], failure *why) {
  int best = FIRST_SCALE;
  for (int guess = best; guess < GUESSES; guess++)
    if (errors_m[guess] < errors_m[best]) best = guess;
  const double given_m = errors_m[AS_GIVEN], stretch = stretch_of(best, check->source);
  if (!isfinite(given_m) || given_m < AGREEMENT_M ||
      !is_plainly_less(errors_m[best] / stretch, given_m / stretch))
    return true;
  const listed_frame *first = recording_frame(check->source, 0);
  return FAIL(why,
              "%s: the poses do not fit a depth scale of %g units a metre: the frames differ by "
              "%.0f mm, and at %g they agree to %.0f mm; give the right --depth-scale, or poses in "
              "metres",
              first->pose_origin, first->sensor->depth_units_per_m, 1000 * given_m,
              common_scales[best], ceil(1000 * errors_m[best] / stretch));
}

/* A camera that barely moves fits every guess, so wider gaps are tried until one decides. */
static bool check_motion(motion_check check, int threads, failure *why) {
  const size_t count = recording_frame_count(check.source);
  bool has_direction = false;
  for (check.gap = 1; check.gap <= WIDEST_GAP && check.gap < count; check.gap *= 4) {
    check.pairs = count - check.gap < SAMPLES ? count - check.gap : SAMPLES;
    if (!holds_for_all(check.pairs, threads, measure_pair, &check)) break;
    double errors_m[GUESSES];
    for (int i = 0; i < GUESSES; i++) errors_m[i] = median(check.errors_m[i], check.pairs);
    has_direction |= is_plainly_less(errors_m[AS_GIVEN], errors_m[INVERTED]);
    if (!has_direction && !check_direction(&check, errors_m, why)) return false;
    if (!check_scale(&check, errors_m, why)) return false;
    if (has_direction && is_plainly_less(errors_m[AS_GIVEN], errors_m[ONLY_TURNED])) break;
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
  ok = ok && check_range(range, &first.frame, threads, why) &&
       (recording_is_tracked(source) ||
        check_motion((motion_check){source, options->invert_poses}, threads, why));
  if (ok) warn_if_mostly_far(range, &first.frame, threads);
  decoded_frame_free(&first);
  return ok;
}
