/* The layout of 7-Scenes and 3DMatch: frame-N.depth.png and perhaps frame-N.pose.txt and
 * frame-N.color.png or .jpg, in the folder itself or in its seq-NN folders. */
#include "layout.h"
#include "system.h"
#include "text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* What follows the number in a name like `prefix`N..., or NULL for any other name. */
static const char *after_number(const char *name, const char *prefix) {
  const char *digits = after_prefix(name, prefix);
  return digits && isdigit((unsigned char)*digits) ? digits + strspn(digits, "0123456789") : NULL;
}

static bool is_named(const char *name, const char *prefix, const char *suffix) {
  const char *rest = after_number(name, prefix);
  return rest && is_word(rest, suffix);
}

static unsigned long long number_in(const char *name) {
  return strtoull(name + strcspn(name, "0123456789"), NULL, 10);
}

static int by_number(const void *left, const void *right) {
  const char *a = *(char *const *)left, *b = *(char *const *)right;
  const unsigned long long m = number_in(a), n = number_in(b);
  return m == n ? strcmp(a, b) : m < n ? -1 : 1;
}

static bool list_by_number(const char *folder, string_list *names, failure *why) {
  if (!list_folder(folder, names, why)) return false;
  if (names->count) qsort(names->items, names->count, sizeof *names->items, by_number);
  return true;
}

/* Fills in the frame's camera, with `path` as the storage for its origin. */
static bool read_camera(const char *folder, const string_list *names, char path[PATH_BYTES],
                        listed_frame *frame, failure *why) {
  const char *name = "../camera-intrinsics.txt";
  bool beside = false;
  for (size_t i = 0; i < names->count && !beside; i++) {
    beside = is_word(names->items[i], "camera-intrinsics.txt");
    if (beside) name = names->items[i];
  }
  if (!join_path(path, folder, name, why)) return false;
  if (!beside && !path_exists(path)) {
    frame->camera = (vh_camera){.fx = 585, .fy = 585, .cx = 320, .cy = 240};
    frame->camera_origin = "the 7-Scenes default, as there is no camera-intrinsics.txt";
    return true;
  }
  double k[9];
  if (!read_matrix(path, 3, k, why)) return false;
  if (k[0] == 0 || k[1] != 0 || k[3] != 0 || k[4] == 0 || k[6] != 0 || k[7] != 0 || k[8] != 1)
    return FAIL(why, "%s: is not a camera matrix with the rows fx 0 cx, 0 fy cy and 0 0 1", path);
  frame->camera = (vh_camera){.fx = k[0], .fy = k[4], .cx = k[2], .cy = k[5]};
  frame->camera_origin = path;
  return true;
}

/* Adds the frame that `names`, which share a number, make up, if a depth image is among them. */
static bool add_frame(const char *folder, char *const *names, size_t count, listed_frame frame,
                      recording *source, failure *why) {
  const char *depth = NULL, *color = NULL, *pose = NULL;
  for (size_t i = 0; i < count; i++) {
    const char *name = names[i];
    if (is_named(name, "frame-", ".depth.png")) {
      if (depth) return FAIL(why, "%s: %s and %s have the same number", folder, depth, name);
      depth = name;
    } else if (is_named(name, "frame-", ".pose.txt")) {
      pose = name;
    } else if (is_named(name, "frame-", ".color.png") || is_named(name, "frame-", ".color.jpg") ||
               is_named(name, "frame-", ".color.jpeg")) {
      color = name; /* of a JPEG and a PNG, the lossless one sorts last */
    }
  }
  if (!depth) return true;

  char depth_path[PATH_BYTES], color_path[PATH_BYTES], pose_path[PATH_BYTES];
  if (!join_path(depth_path, folder, depth, why)) return false;
  if (color && !join_path(color_path, folder, color, why)) return false;
  frame.depth_path = depth_path;
  frame.color_path = color ? color_path : NULL;
  frame.time = (double)number_in(depth);
  frame.pose_origin = pose ? pose_path : depth_path;
  failure no_pose;
  if (!pose)
    describe_failure(&no_pose, "%.*s.pose.txt: is missing",
                     (int)(strlen(depth_path) - strlen(".depth.png")), depth_path);
  if (!pose || !join_path(pose_path, folder, pose, &no_pose) ||
      !read_matrix(pose_path, 4, frame.world_from_camera, &no_pose))
    frame.pose_fault = no_pose.text;
  return recording_add_frame(source, &frame, why);
}

static bool has_frames(const string_list *names) {
  for (size_t i = 0; i < names->count; i++)
    if (is_named(names->items[i], "frame-", ".depth.png")) return true;
  return false;
}

static bool add_frames(const char *folder, const string_list *names, recording *source,
                       failure *why) {
  char camera_path[PATH_BYTES];
  listed_frame common = {.depth_units_per_m = 1000};
  if (!read_camera(folder, names, camera_path, &common, why)) return false;
  for (size_t first = 0, end = 0; first < names->count; first = end) {
    const unsigned long long number = number_in(names->items[first]);
    while (end < names->count && number_in(names->items[end]) == number) end++;
    if (!add_frame(folder, &names->items[first], end - first, common, source, why)) return false;
  }
  return true;
}

static bool add_sequence(const char *folder, const char *name, recording *source, failure *why) {
  char path[PATH_BYTES];
  string_list names = {0};
  const bool ok = join_path(path, folder, name, why) && list_by_number(path, &names, why) &&
                  (!has_frames(&names) || add_frames(path, &names, source, why));
  string_list_free(&names);
  return ok;
}

bool read_seven_scenes(const char *folder, recording *source, failure *why) {
  string_list names = {0};
  bool ok = list_by_number(folder, &names, why);
  if (ok && has_frames(&names)) {
    ok = add_frames(folder, &names, source, why);
  } else {
    /* A scene's sequences share one world frame. */
    for (size_t i = 0; ok && i < names.count; i++)
      if (is_named(names.items[i], "seq-", ""))
        ok = add_sequence(folder, names.items[i], source, why);
  }
  string_list_free(&names);
  return ok;
}
