/* The diagnoses that have a meaning for point clouds. */
#include "cloud.h"
#include "diagnosis.h"
#include "poses.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- The range ---- */

typedef struct cloud_span {
  double nearest_m, farthest_m; /* infinite and 0 without a point */
  double width_m;               /* the greatest along an axis */
} cloud_span;

static void widen_span(cloud_span *span, const vh_scan *scan) {
  double low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
  for (size_t i = 0; i < scan->count; i++) {
    double ray[3];
    const double range = ray_of(scan, i, ray);
    if (range == 0) continue;
    span->nearest_m = fmin(span->nearest_m, range),
    span->farthest_m = fmax(span->farthest_m, range);
    for (int a = 0; a < 3; a++) low[a] = fmin(low[a], ray[a]), high[a] = fmax(high[a], ray[a]);
  }
  for (int a = 0; a < 3; a++) span->width_m = fmax(span->width_m, high[a] - low[a]);
}

/* It ends at the first cloud that is sound, which is the first of a good recording. */
static bool check_range(const recording *source, double voxel_size_m, double range_m,
                        decoded_frame *decoded, failure *why) {
  cloud_span span = {INFINITY, 0, 0};
  for (size_t i = 0; i < recording_frame_count(source); i++) {
    if (!recording_decode(source, i, decoded, why)) return false;
    widen_span(&span, &decoded->scan);
    if (span.nearest_m <= range_m && span.width_m >= 2 * voxel_size_m) return true;
  }
  const char *first = recording_frame(source, 0)->path;
  if (span.farthest_m == 0)
    return FAIL(why, "%s: neither this cloud nor any other has a point to fuse", first);
  if (span.nearest_m > range_m)
    return FAIL(
        why,
        "%s: every point is %.3g to %.3g m from its sensor, beyond the range of %g m; clouds "
        "must be in metres, in the sensor's frame; or give a larger --max-depth and --voxel",
        first, span.nearest_m, span.farthest_m, range_m);
  return FAIL(
      why,
      "%s: every cloud is under %.3g m wide, %.3g m from its sensor, too small for voxels of "
      "%g m; clouds must be in the sensor's frame; or give a smaller --voxel",
      first, span.width_m, span.nearest_m, voxel_size_m);
}

/* ---- The direction of the poses. The ground and the walls of a street fit a wrong motion as well
 * as the right one, so a median error cannot tell. But under a wrong one, some of a cloud's points
 * land in space that the other saw through. ---- */

enum { FINE_SIDE = 96, COARSE_SIDE = 32, BINS = 6 * FINE_SIDE * FINE_SIDE };
enum { PAIRS = 4, WIDEST_GAP = 16, SAMPLES = 8192, LEAST_COMPARED = 1000 };

typedef struct range_map {
  size_t side; /* of each face */
  double nearest[BINS], in_bin[BINS];
} range_map;

enum { AS_GIVEN, INVERTED, DIRECTIONS };

/* A place on the faces of a cube around the sensor, never on a face's border. */
static size_t bin_of(const range_map *map, const double ray[3]) {
  const int major = fabs(ray[0]) > fabs(ray[1]) ? 0 : 1;
  const int axis = fabs(ray[major]) > fabs(ray[2]) ? major : 2;
  size_t bin = 2 * (size_t)axis + (ray[axis] < 0);
  for (int k = 1; k < 3; k++)
    bin = bin * map->side + (size_t)(1 + (ray[(axis + k) % 3] / fabs(ray[axis]) + 1) *
                                             ((double)map->side - 2.01) / 2);
  return bin;
}

/* Each bin gets the nearest range in or beside it, and 0 unless it is surrounded by readings: the
 * rim of the view and a sparse lidar's gaps tell nothing. */
static void map_ranges(const vh_scan *scan, range_map *map) {
  const size_t side = map->side;
  memset(map->nearest, 0, sizeof map->nearest), memset(map->in_bin, 0, sizeof map->in_bin);
  for (size_t i = 0; i < scan->count; i++) {
    double ray[3];
    const double range = ray_of(scan, i, ray);
    double *least = range != 0 ? &map->in_bin[bin_of(map, ray)] : NULL;
    if (least && (*least == 0 || range < *least)) *least = range;
  }
  for (size_t bin = side + 1; bin < 6 * side * side - side - 1; bin++) {
    map->nearest[bin] = INFINITY;
    for (size_t k = 0; k < 9; k++)
      map->nearest[bin] =
          fmin(map->nearest[bin], map->in_bin[bin + k / 3 * side + k % 3 - side - 1]);
  }
}

typedef struct tally {
  double compared, seen_through;
} tally;

/* `mount` is undone first, since the poses that may be inverted are those in the file. */
static void pose_in(const listed_frame *frame, int direction, double pose[16]) {
  memcpy(pose, frame->world_from_camera, sizeof frame->world_from_camera);
  if (direction == AS_GIVEN) return;
  const double *mount = frame->sensor->posed_from_sensor;
  pose_invert(pose);
  if (mount[15] == 0) return;
  pose_multiply(mount, pose, pose);
  pose_multiply(pose, mount, pose);
}

static void compare(const vh_scan *from, const double motion[16], const vh_scan *to,
                    const range_map *map, tally *sum) {
  for (size_t i = 0; i < from->count; i += from->count / SAMPLES + 1) {
    double ray[3], moved[3] = {0};
    if (ray_of(from, i, ray) == 0) continue;
    for (int k = 0; k < 12; k++)
      moved[k / 4] += k % 4 < 3 ? motion[k] * (ray[k % 4] + from->origin_m[k % 4])
                                : motion[k] - to->origin_m[k / 4];
    const double range = sqrt(moved[0] * moved[0] + moved[1] * moved[1] + moved[2] * moved[2]);
    const double seen = range > 0 && isfinite(range) ? map->nearest[bin_of(map, moved)] : 0;
    sum->compared += seen != 0;
    sum->seen_through += range < 0.95 * seen;
  }
}

typedef struct direction_check {
  const recording *source;
  decoded_frame clouds[2];
  range_map map;
} direction_check;

/* Each cloud of the pair is moved into the other's view. */
static bool measure_pair(direction_check *check, const size_t index[2], tally sums[DIRECTIONS]) {
  failure ignored; /* fusion will name the file */
  for (int i = 0; i < 2; i++)
    if (!recording_decode(check->source, index[i], &check->clouds[i], &ignored)) return false;
  for (int to = 0; to < 2; to++) {
    map_ranges(&check->clouds[to].scan, &check->map);
    for (int direction = 0; direction < DIRECTIONS; direction++) {
      double motion[16], out[16];
      pose_in(recording_frame(check->source, index[to]), direction, motion);
      pose_in(recording_frame(check->source, index[!to]), direction, out);
      pose_invert(motion);
      pose_multiply(motion, out, motion);
      compare(&check->clouds[!to].scan, motion, &check->clouds[to].scan, &check->map,
              &sums[direction]);
    }
  }
  return true;
}

static double percent(tally sum) { return 100 * sum.seen_through / sum.compared; }

/* Things that move are seen through as well, so a few percent show nothing. */
static bool is_plainly_better(tally one, tally other) {
  return one.compared > LEAST_COMPARED && one.compared > other.compared / 2 &&
         other.compared > LEAST_COMPARED && percent(one) < 2 &&
         percent(other) > 2 + 4 * percent(one);
}

static bool check_direction(direction_check *check, bool were_inverted, failure *why) {
  const size_t count = recording_frame_count(check->source);
  for (size_t gap = 1; gap <= WIDEST_GAP && gap < count; gap = gap ? 4 * gap : 1) {
    const size_t starts = count - gap, pairs = starts < PAIRS ? starts : PAIRS;
    tally sums[DIRECTIONS] = {{0}};
    for (size_t pair = 0; pair < pairs; pair++) {
      const size_t first = (2 * pair + 1) * starts / (2 * pairs);
      if (!measure_pair(check, (size_t[]){first, first + gap}, sums)) return true;
    }
    if (check->map.side == FINE_SIDE &&
        sums[AS_GIVEN].compared + sums[INVERTED].compared < SAMPLES / 4.0) {
      check->map.side = COARSE_SIDE; /* for a lidar of few beams, from the first gap again */
      gap = 0;
      continue;
    }
    if (is_plainly_better(sums[AS_GIVEN], sums[INVERTED])) return true;
    if (is_plainly_better(sums[INVERTED], sums[AS_GIVEN]))
      return FAIL(why,
                  "%s: the poses run in the other direction: with them %.1f%% of the points lie in "
                  "space that another cloud saw through, and with their inverses %.1f%%; %s "
                  "--invert-poses",
                  recording_frame(check->source, 0)->pose_origin, percent(sums[AS_GIVEN]),
                  percent(sums[INVERTED]), were_inverted ? "leave out" : "add");
  }
  return true;
}

bool diagnose_clouds(const recording *source, const recording_options *options, double voxel_size_m,
                     double range_m, failure *why) {
  direction_check *check = calloc(1, sizeof *check);
  if (!check) return FAIL(why, "out of memory");
  check->source = source;
  check->map.side = FINE_SIDE;
  const bool ok = check_range(source, voxel_size_m, range_m, check->clouds, why) &&
                  (!recording_frame(source, 0)->pose_origin ||
                   check_direction(check, options->invert_poses, why));
  decoded_frame_free(&check->clouds[0]), decoded_frame_free(&check->clouds[1]);
  free(check);
  return ok;
}
