#include "diagnosis.h"

#include "base/console.h"
#include "base/system.h"
#include "evidence.h"

#include <math.h>
#include <stdlib.h>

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

/* ---- A scene that is mostly out of range: a large hall, or too small a depth scale ---- */

enum { SAMPLES = 16 };

#define ROOM_DEPTH_M 4.0 /* a range below this was chosen to leave things out */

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

/* ---- The whole ---- */

bool diagnose(const recording *source, const recording_options *options, double voxel_size_m,
              double max_depth_m, failure *why) {
  if (!options->skip_checks && recording_frame(source, 0)->sensor->gives_points)
    return check_clouds(source, options, voxel_size_m, max_depth_m, why);
  if (options->skip_checks || recording_frame(source, 0)->sensor->read) return true;
  const range_check range = {source, fmin(LEAST_SCENE_M, LEAST_SCENE_VOXELS * voxel_size_m),
                             max_depth_m};
  decoded_frame first = {0};
  bool ok = recording_decode_depth(source, 0, &first, why);
  const int threads = ok ? affordable_threads(&first) : 0;
  ok = ok && check_range(range, &first.frame, threads, why) &&
       (recording_is_tracked(source) || check_motion(source, options->convention, threads, why));
  if (ok) warn_if_mostly_far(range, &first.frame, threads);
  decoded_frame_free(&first);
  return ok;
}
