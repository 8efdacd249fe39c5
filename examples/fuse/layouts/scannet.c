/* The layout that ScanNet's exporter writes: depth/N.png, color/N.jpg, pose/N.txt, and in
 * intrinsic/ the matrices of its two cameras. */
#include "layout.h"

#include "base/system.h"
#include "input/intrinsics.h"
#include "input/poses.h"

#include <string.h>

#define DEPTH_FILES "*#.png"
#define CALIBRATION "intrinsic|intrinsics"

static bool has_folder(const folder *top, const char *patterns) {
  return folder_find(top, patterns) && is_folder(folder_find(top, patterns));
}

/* Each takes its camera's coordinates to common ones. Without a file it is the identity. */
static bool read_extrinsics(frame_list *list, const char *path, double matrix[16], failure *why) {
  memcpy(matrix, identity_pose, sizeof identity_pose);
  return !path || (note_file(list, path, why) && read_pose(path, matrix, why) &&
                   (pose_is_finite(matrix) || FAIL(why, "%s: is empty or not finite", path)));
}

static bool read_color_camera(frame_list *list, const folder *files, sensor *into, failure *why) {
  const char *path = folder_find(files, "intrinsic_color.txt|intrinsics_color.txt");
  if (!path) return true;
  sensor color = {0};
  double from_depth[16];
  if (!note_file(list, path, why) || !read_intrinsics(path, &color, why) ||
      !read_extrinsics(list, folder_find(files, "extrinsic_depth.txt"), from_depth, why) ||
      !read_extrinsics(list, folder_find(files, "extrinsic_color.txt"), into->color_from_depth,
                       why))
    return false;
  into->color_camera = color.camera;
  pose_invert(into->color_from_depth);
  pose_multiply(into->color_from_depth, from_depth, into->color_from_depth);
  return true;
}

/* The subset of 25,000 frames has these files at the top. */
static bool use_cameras(frame_list *list, const folder *top, const folder *inner, failure *why) {
  const folder *files = inner->entries.count ? inner : top;
  const char *path = folder_find(files, "intrinsic_depth.txt|intrinsics_depth.txt");
  if (!path) path = find_camera_file(top);
  if (!path && !list->options->intrinsics)
    return FAIL(why, "%s: has no intrinsic/intrinsic_depth.txt; give --intrinsics fx,fy,cx,cy",
                top->path);
  sensor cameras = {.depth_units_per_m = 1000};
  return read_color_camera(list, files, &cameras, why) && use_camera(list, cameras, path, why);
}

static bool recognises(const folder *top) {
  return (has_folder(top, POSE_FOLDERS) || has_folder(top, CALIBRATION)) &&
         folder_holds(top, "depth", DEPTH_FILES);
}

static bool list_scan(const folder *top, frame_list *list, failure *why) {
  enum { DEPTH, COLOR, POSE, CAMERAS, FOLDERS };
  static const char *const names[FOLDERS] = {"depth", COLOR_FOLDERS, POSE_FOLDERS, CALIBRATION};
  folder in[FOLDERS] = {0};
  bool ok = true;
  for (int i = 0; ok && i < FOLDERS; i++) ok = folder_open(&in[i], folder_find(top, names[i]), why);
  ok = ok && use_cameras(list, top, &in[CAMERAS], why) &&
       add_numbered_frames(list, (file_set){&in[DEPTH], DEPTH_FILES},
                           (file_set){&in[COLOR], "*#.jpg|*#.jpeg|*#.png"},
                           (file_set){&in[POSE], "*#.txt|*#*pose.txt"}, why) &&
       (in[POSE].entries.count || add_poses_beside(list, top, why));
  for (int i = 0; i < FOLDERS; i++) folder_close(&in[i]);
  return ok;
}

const layout scannet_layout = {"ScanNet", recognises, list_scan};
