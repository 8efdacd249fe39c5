/* Depth that is carried from one frame to another should land on that frame's depth. It lands
 * better under another guess if the poses' convention or the depth scale is wrong. */
#include "evidence.h"

#include "base/system.h"

#include <math.h>
#include <stdio.h>

enum { PAIRS = 16, WIDEST_GAP = 64 };
enum { COLUMNS = 48, ROWS = 36, POINTS = COLUMNS * ROWS, LEAST_OVERLAP = POINTS / 20 };

#define AGREEMENT_M 0.03
#define ROUNDING_M 0.001 /* errors below this tell nothing, whatever their ratio */

/* ---- The guesses. Below FIRST_SCALE, each is a unit plus what it changes in the given axes. ----
 */

enum { AS_GIVEN = 0, INVERTED = 1, OTHER_AXES = 2, ORIENTATIONS = 4 };
enum { ONLY_TURNED = ORIENTATIONS, FIRST_UNIT = 2 * ORIENTATIONS, FIRST_SCALE = 5 * ORIENTATIONS };
enum { GUESSES = FIRST_SCALE + 5 };

/* Millimetres, RealSense L515, TUM RGB-D, Replica and RealSense D405. */
static const double common_scales[GUESSES] = {[FIRST_SCALE] = 1000, 4000, 5000, 6553.5, 10000};

typedef struct motion_check {
  const recording *source;
  pose_convention given;
  size_t gap, pairs;
  double pair_errors_m[GUESSES][PAIRS], errors_m[GUESSES];
  bool is_ruled_out[FIRST_SCALE];
} motion_check;

/* A guess at the depth scale stretches the camera's path and leaves the depth, so that all errors
 * are in one unit. */
static double stretch_of(const motion_check *check, int guess) {
  return common_scales[guess] / recording_frame(check->source, 0)->sensor->depth_units_per_m;
}

static pose_convention convention_of(const motion_check *check, int guess) {
  const pose_convention given = check->given;
  const double units[] = {pose_units_per_m(given), INFINITY, 1, 100, 1000};
  if (guess >= FIRST_SCALE)
    return (pose_convention){given.is_inverted, given.has_opengl_axes,
                             units[0] / stretch_of(check, guess)};
  return (pose_convention){given.is_inverted != !!(guess & INVERTED),
                           given.has_opengl_axes != !!(guess & OTHER_AXES),
                           units[guess / ORIENTATIONS]};
}

/* ---- Their errors ---- */

/* Hoare's selection: to sort the errors of every guess would take as long as decoding the frames.
 */
static double median(double *values, size_t count) {
  const ptrdiff_t middle = (ptrdiff_t)count / 2;
  for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
    const double pivot = values[middle];
    ptrdiff_t i = low, j = high;
    while (i <= j) {
      while (values[i] < pivot) i++;
      while (pivot < values[j]) j--;
      if (i > j) break;
      const double moved = values[i];
      values[i++] = values[j], values[j--] = moved;
    }
    if (j < middle) low = i;
    if (middle < i) high = j;
  }
  return values[middle];
}

/* The readings at a lattice of pixels, in the camera's frame. */
typedef struct lattice {
  size_t count;
  double points[POINTS][4];
} lattice;

static void sample_points(const vh_frame *frame, lattice *seen) {
  const vh_camera *camera = &frame->camera;
  seen->count = 0;
  for (size_t i = 0; i < POINTS; i++) {
    const size_t x = spread(i % COLUMNS, COLUMNS, (size_t)camera->width);
    const size_t y = spread(i / COLUMNS, ROWS, (size_t)camera->height);
    const double z = depth_at(frame, x, y);
    if (z == 0) continue;
    double *point = seen->points[seen->count++];
    point[0] = ((double)x - camera->cx) / camera->fx * z;
    point[1] = ((double)y - camera->cy) / camera->fy * z;
    point[2] = z, point[3] = 1;
  }
}

/* The median over the points; infinite if too few of them land on a reading. */
static double reprojection_error(const lattice *from, const double motion[16], const vh_frame *to) {
  const vh_camera *camera = &to->camera;
  double errors[POINTS];
  size_t count = 0;
  for (size_t i = 0; i < from->count; i++) {
    double moved[3] = {0};
    for (int k = 0; k < 12; k++) moved[k / 4] += motion[k] * from->points[i][k % 4];
    const double u = camera->fx * moved[0] / moved[2] + camera->cx + 0.5;
    const double v = camera->fy * moved[1] / moved[2] + camera->cy + 0.5;
    if (!(moved[2] > 0 && u >= 0 && u < camera->width && v >= 0 && v < camera->height)) continue;
    const double there = depth_at(to, (size_t)u, (size_t)v);
    if (there != 0) errors[count++] = fabs(there - moved[2]);
  }
  return count < LEAST_OVERLAP ? INFINITY : median(errors, count);
}

static bool measure_pair(void *argument, size_t pair) {
  motion_check *check = argument;
  const recording *source = check->source;
  const size_t from = spread(pair, check->pairs, recording_frame_count(source) - check->gap);
  const size_t to = from + check->gap;
  decoded_frame decoded = {0};
  lattice seen;
  failure ignored; /* fusion will name the file */
  bool is_read = recording_decode_depth(source, from, &decoded, &ignored);
  if (is_read) sample_points(&decoded.frame, &seen);
  is_read = is_read && recording_decode_depth(source, to, &decoded, &ignored);
  for (int guess = 0; is_read && guess < GUESSES; guess++) {
    double motion[16];
    motion_between(recording_frame(source, from), recording_frame(source, to),
                   convention_of(check, guess), motion);
    check->pair_errors_m[guess][pair] = reprojection_error(&seen, motion, &decoded.frame);
  }
  decoded_frame_free(&decoded);
  return is_read;
}

static bool measure_gap(motion_check *check, int threads) {
  const size_t starts = recording_frame_count(check->source) - check->gap;
  check->pairs = starts < PAIRS ? starts : PAIRS;
  if (!holds_for_all(check->pairs, threads, measure_pair, check)) return false;
  for (int i = 0; i < GUESSES; i++)
    check->errors_m[i] = median(check->pair_errors_m[i], check->pairs);
  return true;
}

/* ---- The verdict ---- */

static bool is_plainly_less(double error_m, double other_m) {
  return error_m < AGREEMENT_M && 3 * fmax(error_m, ROUNDING_M) < other_m;
}

/* Views of a bare wall fit a camera that stays where it is, and so any unit that nearly makes it
 * stay. Another unit must therefore explain what turning alone does not. */
static bool fits_better(const motion_check *check, int guess) {
  const double *errors_m = check->errors_m;
  return !check->is_ruled_out[guess] && is_plainly_less(errors_m[guess], errors_m[AS_GIVEN]) &&
         (guess < ORIENTATIONS ||
          is_plainly_less(errors_m[guess], errors_m[ONLY_TURNED + guess % ORIENTATIONS]));
}

/* The convention that fits plainly better than the given one, and best; or AS_GIVEN. */
static int best_convention(motion_check *check, bool *has_rival) {
  const double *errors_m = check->errors_m;
  int best = AS_GIVEN;
  for (int guess = 0; guess < FIRST_SCALE; guess++) {
    check->is_ruled_out[guess] |= is_plainly_less(errors_m[AS_GIVEN], errors_m[guess]);
    if (fits_better(check, guess) && errors_m[guess] < errors_m[best]) best = guess;
  }
  *has_rival = false;
  for (int guess = 0; guess < FIRST_SCALE; guess++)
    *has_rival |= (guess - best) % ORIENTATIONS && fits_better(check, guess) &&
                  !is_plainly_less(errors_m[best], errors_m[guess]);
  return best;
}

static bool refuse_poses(const motion_check *check, int best, failure *why) {
  char given[64] = "do not overlap", evidence[160];
  if (isfinite(check->errors_m[AS_GIVEN]))
    snprintf(given, sizeof given, "differ by %.0f mm", 1000 * check->errors_m[AS_GIVEN]);
  snprintf(evidence, sizeof evidence,
           "as given, the frames %s, and read that way they agree to %.0f mm", given,
           ceil(1000 * check->errors_m[best]));
  return refuse_convention(check->source, check->given, convention_of(check, best), evidence, why);
}

/* The frames must overlap and disagree: views of a flat floor fit a shorter path too. */
static bool check_scale(const motion_check *check, failure *why) {
  const double *errors_m = check->errors_m;
  int best = FIRST_SCALE;
  for (int guess = best; guess < GUESSES; guess++)
    if (errors_m[guess] < errors_m[best]) best = guess;
  const double given_m = errors_m[AS_GIVEN], stretch = stretch_of(check, best);
  if (!isfinite(given_m) || given_m < AGREEMENT_M ||
      !is_plainly_less(errors_m[best] / stretch, given_m / stretch))
    return true;
  const listed_frame *first = recording_frame(check->source, 0);
  return FAIL(
      why,
      "%s: the poses do not fit a depth scale of %g units a metre: the frames differ by "
      "%.0f mm, and at %g they agree to %.0f mm; give the right --depth-scale or --pose-scale",
      first->pose_origin, first->sensor->depth_units_per_m, 1000 * given_m, common_scales[best],
      ceil(1000 * errors_m[best] / stretch));
}

static bool is_confirmed(const motion_check *check) {
  bool is = is_plainly_less(check->errors_m[AS_GIVEN], check->errors_m[ONLY_TURNED]);
  for (int guess = INVERTED; guess < ORIENTATIONS; guess++) is &= check->is_ruled_out[guess];
  return is;
}

/* A camera that barely moves fits every guess, and one that moves along a line fits two. So wider
 * gaps are tried until one decides, and the latest that found fault gives the message. */
bool check_motion(const recording *source, pose_convention given, int threads, failure *why) {
  motion_check check = {source, given};
  bool ok = true;
  for (check.gap = 1; check.gap <= WIDEST_GAP && check.gap < recording_frame_count(source);
       check.gap *= 4) {
    if (!measure_gap(&check, threads)) break;
    bool has_rival = false;
    const int best = best_convention(&check, &has_rival);
    if (best != AS_GIVEN) ok = refuse_poses(&check, best, why);
    if (ok && !check_scale(&check, why)) return false;
    if (best != AS_GIVEN ? !has_rival : is_confirmed(&check)) break;
  }
  return ok;
}
