/* The diagnoses that have a meaning for point clouds. */
#include "base/system.h"
#include "evidence.h"
#include "input/cloud.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* fmin and fmax are calls, for the sake of NaN, and would take most of the time here. */
static double smaller(double a, double b) { return a < b ? a : b; }
static double larger(double a, double b) { return a > b ? a : b; }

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
    span->nearest_m = smaller(span->nearest_m, range);
    span->farthest_m = larger(span->farthest_m, range);
    for (int a = 0; a < 3; a++) low[a] = smaller(low[a], ray[a]), high[a] = larger(high[a], ray[a]);
  }
  for (int a = 0; a < 3; a++) span->width_m = fmax(span->width_m, high[a] - low[a]);
}

/* A cloud that is narrow for its distance is most likely in other coordinates than its sensor's,
 * and the voxels that suit that distance would make a blob of it. */
static bool is_wide_enough(const cloud_span *span, double voxel_size_m) {
  return span->width_m >= fmax(2 * voxel_size_m, fmin(25 * voxel_size_m, span->nearest_m / 10));
}

#define WORLD_CURE "clouds must be in their sensor's frame, or have poses and --world-clouds"

/* It ends at the first cloud that is sound, which is the first of a good recording. */
static bool check_range(const recording *source, double voxel_size_m, double range_m,
                        decoded_frame *decoded, failure *why) {
  cloud_span span = {INFINITY, 0, 0};
  for (size_t i = 0; i < recording_frame_count(source); i++) {
    if (!recording_decode(source, i, decoded, why)) return false;
    widen_span(&span, &decoded->scan);
    if (span.nearest_m <= range_m && is_wide_enough(&span, voxel_size_m)) return true;
  }
  const char *first = recording_frame(source, 0)->path;
  if (span.farthest_m == 0)
    return FAIL(why, "%s: neither this cloud nor any other has a point to fuse", first);
  if (span.nearest_m > range_m)
    return FAIL(
        why,
        "%s: every point is %.3g to %.3g m from its sensor, beyond the range of %g m; " WORLD_CURE
        "; else check the units, or give a larger --max-depth and --voxel",
        first, span.nearest_m, span.farthest_m, range_m);
  return FAIL(
      why,
      "%s: every cloud is under %.3g m wide, %.3g m from its sensor, too small for voxels of "
      "%g m; " WORLD_CURE "; else give a smaller --voxel",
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

/* UNMOVED takes the clouds to be in the world's frame. The others are conventions for the poses. */
enum { AS_GIVEN, INVERTED, ONLY_TURNED, IN_MILLIMETRES, UNMOVED, READINGS };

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
    double least = INFINITY;
    for (size_t k = 0; k < 9; k++)
      least = smaller(least, map->in_bin[bin + k / 3 * side + k % 3 - side - 1]);
    map->nearest[bin] = least;
  }
}

typedef struct tally {
  double compared, seen_through;
} tally;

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

typedef struct outlook {
  double points, hidden, octaves;
} outlook;

/* What one thread works with, on one cloud or one pair, and what it finds. */
typedef struct trial {
  decoded_frame clouds[2];
  range_map map;
  outlook from_origin, from_poses;
  tally sums[READINGS];
} trial;

typedef struct pose_check {
  const recording *source;
  pose_convention conventions[UNMOVED];
  int threads;
  size_t side, gap, trial_count;
  trial trials[PAIRS];
  outlook from_origin, from_poses;
} pose_check;

/* Gives a trial its cloud and, with a gap, the later one. Fusion will name a file that is damaged.
 */
static trial *begin_trial(pose_check *check, size_t number, size_t index[2]) {
  trial *own = &check->trials[number];
  failure ignored;
  index[0] = spread(number, check->trial_count, recording_frame_count(check->source) - check->gap);
  index[1] = index[0] + check->gap;
  own->map.side = check->side;
  for (int i = 0; i < (check->gap ? 2 : 1); i++)
    if (!recording_decode_depth(check->source, index[i], &own->clouds[i], &ignored)) return NULL;
  return own;
}

static bool run_trials(pose_check *check, size_t gap, bool (*measure)(void *, size_t)) {
  const size_t starts = recording_frame_count(check->source) - gap;
  check->gap = gap, check->trial_count = starts < PAIRS ? starts : PAIRS;
  return holds_for_all(check->trial_count, check->threads, measure, check);
}

/* ---- Clouds that are in the world's frame already, which their poses would move a second time.
 * From where the sensor really was, hardly a point lies behind another. ---- */

static void look_out(const vh_scan *scan, range_map *map, outlook *sum) {
  map_ranges(scan, map);
  for (size_t i = 0; i < scan->count; i += scan->count / SAMPLES + 1) {
    double ray[3];
    const double range = ray_of(scan, i, ray);
    if (range == 0) continue;
    sum->points++, sum->octaves += log2(range);
    sum->hidden += range > 1.25 * map->in_bin[bin_of(map, ray)];
  }
}

static double percent_hidden(outlook sum) { return 100 * sum.hidden / sum.points; }
static double usual_range_m(outlook sum) { return exp2(sum.octaves / sum.points); }

static bool poses_see_more(const pose_check *check, double margin_percent) {
  return percent_hidden(check->from_origin) >
         margin_percent + 2 * percent_hidden(check->from_poses);
}

/* Less is hidden from any place that is far off or higher up, so seeing more is not enough. */
static bool poses_are_nearer(const pose_check *check) {
  return usual_range_m(check->from_poses) < usual_range_m(check->from_origin);
}

static bool refuse_world_clouds(const pose_check *check, failure *why) {
  return FAIL(why,
              "%s: the clouds are already in the world's frame: from their origin the points are "
              "about %.3g m away and %.1f%% lie behind others, and from these poses %.3g m and "
              "%.1f%%; add --world-clouds",
              recording_frame(check->source, 0)->pose_origin, usual_range_m(check->from_origin),
              percent_hidden(check->from_origin), usual_range_m(check->from_poses),
              percent_hidden(check->from_poses));
}

static bool measure_outlooks(void *check, size_t number) {
  trial *own = begin_trial(check, number, (size_t[2]){0});
  if (!own) return false;
  look_out(&own->clouds->scan, &own->map, &own->from_origin);
  leave_in_world(&own->clouds->scan);
  look_out(&own->clouds->scan, &own->map, &own->from_poses);
  return true;
}

static void add_outlook(outlook *sum, outlook more) {
  sum->points += more.points, sum->hidden += more.hidden, sum->octaves += more.octaves;
}

static bool check_viewpoints(pose_check *check, failure *why) {
  if (!run_trials(check, 0, measure_outlooks)) return true;
  for (size_t i = 0; i < check->trial_count; i++) {
    add_outlook(&check->from_origin, check->trials[i].from_origin);
    add_outlook(&check->from_poses, check->trials[i].from_poses);
  }
  if (fmin(check->from_origin.points, check->from_poses.points) < LEAST_COMPARED) return true;
  const bool is_far_off =
      usual_range_m(check->from_origin) > fmax(50, 4 * usual_range_m(check->from_poses));
  return !(is_far_off || (poses_are_nearer(check) && poses_see_more(check, 3))) ||
         refuse_world_clouds(check, why);
}

/* ---- Which reading of the poses makes pairs of clouds agree ---- */

/* Each cloud of the pair is moved into the other's view. Unmoved, those of a sensor in slow traffic
 * agree as well, so that is tried only if the poses see more. */
static bool measure_pair(void *argument, size_t number) {
  pose_check *check = argument;
  size_t index[2];
  trial *own = begin_trial(check, number, index);
  if (!own) return false;
  tally *sums = memset(own->sums, 0, sizeof own->sums);
  for (int to = 0; to < 2; to++) {
    const vh_scan *from = &own->clouds[!to].scan;
    vh_scan view = own->clouds[to].scan;
    map_ranges(&view, &own->map);
    for (int reading = AS_GIVEN; reading < UNMOVED; reading++) {
      double motion[16];
      motion_between(recording_frame(check->source, index[!to]),
                     recording_frame(check->source, index[to]), check->conventions[reading],
                     motion);
      compare(from, motion, &view, &own->map, &sums[reading]);
      /* Only a step that is far longer than the sensor's range raises the question of units. */
      if (reading == INVERTED &&
          hypot(hypot(motion[3], motion[7]), motion[11]) < 4 * usual_range_m(check->from_origin))
        break;
    }
    if (!poses_see_more(check, poses_are_nearer(check) ? 1 : 5)) continue;
    leave_in_world(&view);
    map_ranges(&view, &own->map);
    compare(from, identity_pose, &view, &own->map, &sums[UNMOVED]);
  }
  return true;
}

static double percent(tally sum) { return 100 * sum.seen_through / sum.compared; }

static bool is_better(tally one, tally other, double margin_percent) {
  return one.compared > LEAST_COMPARED && one.compared > other.compared / 2 &&
         other.compared > LEAST_COMPARED && percent(one) < 2 &&
         percent(other) > margin_percent + 4 * percent(one);
}

/* Things that move are seen through as well, so a few percent show nothing. */
static bool is_plainly_better(tally one, tally other) { return is_better(one, other, 2); }

static bool refuse_poses(const pose_check *check, const tally sums[READINGS], int better,
                         failure *why) {
  char evidence[160];
  snprintf(evidence, sizeof evidence,
           "%s %.1f%% of the points lie in space that another cloud saw through, and read that way "
           "%.1f%%",
           better == INVERTED ? "as given," : "with their turns alone,",
           percent(sums[better == INVERTED ? AS_GIVEN : ONLY_TURNED]), percent(sums[better]));
  return refuse_convention(check->source, check->conventions[AS_GIVEN], check->conventions[better],
                           evidence, why);
}

static bool check_convention(pose_check *check, failure *why) {
  const size_t count = recording_frame_count(check->source);
  for (size_t gap = 1; gap <= WIDEST_GAP && gap < count; gap = gap ? 4 * gap : 1) {
    if (!run_trials(check, gap, measure_pair)) return true;
    tally sums[READINGS] = {{0}};
    for (const trial *own = check->trials; own < check->trials + check->trial_count; own++)
      for (int i = 0; i < READINGS; i++)
        sums[i].compared += own->sums[i].compared,
            sums[i].seen_through += own->sums[i].seen_through;
    if (is_better(sums[IN_MILLIMETRES], sums[ONLY_TURNED], 0.5))
      return refuse_poses(check, sums, IN_MILLIMETRES, why);
    if (check->side == FINE_SIDE &&
        sums[AS_GIVEN].compared + sums[INVERTED].compared < SAMPLES / 4.0) {
      check->side = COARSE_SIDE; /* for a lidar of few beams, from the first gap again */
      gap = 0;
      continue;
    }
    if (is_plainly_better(sums[UNMOVED], sums[AS_GIVEN])) return refuse_world_clouds(check, why);
    if (is_plainly_better(sums[AS_GIVEN], sums[INVERTED])) return true;
    if (is_plainly_better(sums[INVERTED], sums[AS_GIVEN]))
      return refuse_poses(check, sums, INVERTED, why);
  }
  return true;
}

bool check_clouds(const recording *source, const recording_options *options, double voxel_size_m,
                  double range_m, failure *why) {
  pose_check *check = calloc(1, sizeof *check);
  if (!check) return FAIL(why, "out of memory");
  check->source = source;
  check->side = FINE_SIDE;
  for (int reading = AS_GIVEN; reading < UNMOVED; reading++)
    check->conventions[reading] = options->convention;
  check->conventions[INVERTED].is_inverted = !options->convention.is_inverted;
  check->conventions[ONLY_TURNED].units_per_m = INFINITY;
  check->conventions[IN_MILLIMETRES].units_per_m = 1000 * pose_units_per_m(options->convention);
  bool ok = check_range(source, voxel_size_m, range_m, check->trials->clouds, why);
  if (ok && recording_frame(source, 0)->pose_origin && !options->world_clouds) {
    check->threads = affordable_threads(check->trials->clouds);
    ok = check_viewpoints(check, why) && check_convention(check, why);
  }
  for (trial *own = check->trials; own < check->trials + PAIRS; own++)
    decoded_frame_free(&own->clouds[0]), decoded_frame_free(&own->clouds[1]);
  free(check);
  return ok;
}
