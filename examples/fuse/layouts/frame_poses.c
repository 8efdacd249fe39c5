/* Pairing poses with frames. */
#include "layout.h"

#include "base/console.h"
#include "base/system.h"
#include "input/poses.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void settle_pose(listed_frame *frame, const char *origin, int line, bool is_found) {
  frame->pose_origin = origin;
  frame->pose_line = line;
  frame->pose = is_found && pose_is_finite(frame->recorded_pose) ? POSE_KNOWN : POSE_MISSING;
}

static bool read_own_pose(frame_list *list, listed_frame *frame, const char *path, failure *why) {
  failure damage;
  if (!keep_string(list, &path, why)) return false;
  const bool is_read = read_pose(path, frame->recorded_pose, &damage);
  settle_pose(frame, path, 0, is_read);
  if (is_read) return true;
  frame->pose = POSE_DAMAGED;
  frame->pose_damage = damage.text;
  return keep_string(list, &frame->pose_damage, why);
}

bool add_pose(frame_list *list, const char *path, failure *why) {
  if (!path) return true;
  return list->options->poses ? note_file(list, path, why)
                              : read_own_pose(list, &list->frames[list->count - 1], path, why);
}

static bool check_count(const frame_list *list, const char *path, size_t poses, failure *why) {
  if (poses == list->count) return true;
  const char *other_cure = list->frames[0].sensor->gives_points ? ""
                           : list->options->poses               ? ", or use --track in its place"
                                                                : ", or use --track";
  return FAIL(why,
              "%s: holds %zu pose%s for %zu frame%s, and they pair by position; give --poses a "
              "file with one for each frame%s",
              path, poses, poses == 1 ? "" : "s", list->count, list->count == 1 ? "" : "s",
              other_cure);
}

static bool pair_by_position(frame_list *list, const char *path, const pose_list *poses,
                             failure *why) {
  /* A list may name far more frames than were copied, and the poses be of those alone. */
  size_t present = 0;
  for (size_t i = 0; i < list->count; i++) present += !list->frames[i].absent;
  if (poses->count != present && !check_count(list, path, poses->count, why)) return false;
  const listed_pose *next = poses->poses;
  for (size_t i = 0; i < list->count; i++) {
    listed_frame *frame = &list->frames[i];
    if (frame->absent && poses->count == present) continue;
    memcpy(frame->recorded_pose, next->matrix, sizeof frame->recorded_pose);
    settle_pose(frame, path, next++->line, true);
  }
  return true;
}

static void pair_by_time(frame_list *list, const char *path, pose_list *poses) {
  const double longest_step = pose_list_sort(poses);
  for (size_t i = 0; i < list->count; i++) {
    listed_frame *frame = &list->frames[i];
    const int line = pose_list_at(poses, longest_step, frame->time, frame->recorded_pose);
    settle_pose(frame, path, line, line != 0);
  }
}

/* Whole numbers in names only count frames. */
static bool frames_have_times(const frame_list *list) {
  for (size_t i = 0; i < list->count; i++)
    if (list->frames[i].time != floor(list->frames[i].time)) return true;
  return list->has_times;
}

/* Times are of different clocks if they never meet, or if there is a pose for each frame and yet
 * most frames lie outside their span. */
static bool share_a_clock(const frame_list *list, const pose_list *poses) {
  double first = INFINITY, last = -INFINITY;
  for (size_t i = 0; i < poses->count; i++) {
    first = fmin(first, poses->poses[i].time);
    last = fmax(last, poses->poses[i].time);
  }
  size_t within = 0;
  for (size_t i = 0; i < list->count; i++)
    within += list->frames[i].time > first - 1 && list->frames[i].time < last + 1;
  return within > (poses->count == list->count ? list->count / 2 : 0);
}

/* Any four numbers make a rotation, so their length is the only sign of a column out of place. */
static void warn_of_odd_quaternion(const char *path, const pose_list *poses) {
  for (const listed_pose *pose = poses->poses; pose < poses->poses + poses->count; pose++) {
    if (!isnormal(pose->given_length) || fabs(pose->given_length - 1) < 0.1) continue;
    console_warn("%s: line %d: the quaternion has a length of %.3g; check that the columns are "
                 "\"[time] tx ty tz qx qy qz qw\"",
                 path, pose->line, pose->given_length);
    return;
  }
}

static bool pair_list(frame_list *list, const char *path, failure *why) {
  pose_list poses = {0};
  bool ok = keep_string(list, &path, why) && read_pose_list(path, &poses, why);
  if (ok) warn_of_odd_quaternion(path, &poses);
  const bool are_timed = ok && poses.has_times && frames_have_times(list);
  if (are_timed && share_a_clock(list, &poses))
    pair_by_time(list, path, &poses);
  else if (ok)
    ok = pair_by_position(list, path, &poses, why);
  if (!ok && are_timed)
    describe_failure(why,
                     "%s: holds %zu poses for %zu frames, and starts at time %.16g where they "
                     "start at %.16g; give --poses in the frames' seconds, or one for each frame",
                     path, poses.count, list->count, poses.poses[0].time, list->frames[0].time);
  free(poses.poses);
  return ok;
}

static bool pair_folder(frame_list *list, const char *path, failure *why) {
  folder files;
  bool ok = folder_open(&files, path, why);
  folder_keep(&files, folder_find(&files, "*pose*.txt") ? "*pose*.txt" : "*#*.txt");
  ok = ok && check_count(list, path, files.entries.count, why);
  for (size_t i = 0; ok && i < list->count; i++)
    ok = read_own_pose(list, &list->frames[i], files.entries.items[i], why);
  folder_close(&files);
  return ok;
}

static bool pair_poses(frame_list *list, const char *path, failure *why) {
  return is_folder(path) ? pair_folder(list, path, why) : pair_list(list, path, why);
}

bool add_pose_list(frame_list *list, const char *path, failure *why) {
  if (!path || !list->count) return true;
  if (!note_file(list, path, why)) return false;
  /* A run that is tracked anyway does without a list that does not serve. */
  return list->options->poses || pair_poses(list, path, why) || list->options->track;
}

bool override_poses(frame_list *list, failure *why) {
  return !list->options->poses || pair_poses(list, list->options->poses, why);
}
