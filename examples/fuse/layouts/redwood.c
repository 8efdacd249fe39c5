/* The layout of Redwood and of Open3D's recorders: a folder of depth images, one of colour images
 * and perhaps a .log of poses, all paired by position. Loose files are read in the same way. */
#include "layout.h"

#include "base/system.h"
#include "input/text_file.h"

#define DEPTH "depth|*-depth-clean|*-depth-simulated"
#define POSES "trajectory.log|*traj*.log|*-traj.txt|poses.txt|traj.txt|groundtruth.txt"

static bool add_images(frame_list *list, const char *path, failure *why) {
  folder images;
  bool ok = open_images(&images, path, DEPTH_IMAGES, why);
  for (size_t i = 0; ok && i < images.entries.count; i++) {
    const char *image_path = images.entries.items[i];
    ok = add_frame(list, &(listed_frame){.path = image_path, .time = time_of(&images, i)}, why);
  }
  folder_close(&images);
  return ok;
}

/* Other programs write logs too. One of poses starts with three frame numbers. */
static bool is_pose_log(const char *path) {
  text_file text = {0};
  failure ignored;
  int count = 0;
  const bool is = is_named(path, "*.log") && text_open(&text, path, &ignored) &&
                  text_next_line(&text) && text_numbers(&text, NULL, 0, &count, &ignored) &&
                  count == 3;
  text_close(&text);
  return is;
}

bool add_poses_beside(frame_list *list, const folder *top, failure *why) {
  char result[PATH_BYTES]; /* where Open3D's reconstruction system leaves them */
  if (!*top->path) return true;
  if (!join_path(result, top->path, "scene/trajectory.log", why)) return false;
  const char *path = folder_find(top, POSES "|" POSE_FOLDERS);
  for (size_t i = 0; !path && i < top->entries.count; i++)
    if (is_pose_log(top->entries.items[i])) path = top->entries.items[i];
  return add_pose_list(list, path || !path_exists(result) ? path : result, why);
}

static bool is_redwood(const folder *top) {
  const char *depth = folder_find(top, DEPTH);
  return depth && is_folder(depth);
}

static bool list_by_position(const folder *top, frame_list *list, failure *why) {
  static const sensor primesense = {.origin = "the PrimeSense default, as no file gives intrinsics",
                                    .camera = {640, 480, 525, 525, 319.5, 239.5},
                                    .depth_units_per_m = 1000};
  const recording_options *options = list->options;
  const char *depth = options->depth_folder ? options->depth_folder
                      : is_redwood(top)     ? folder_find(top, DEPTH)
                                            : top->path;
  const char *color =
      options->color_folder ? options->color_folder : folder_find(top, COLOR_FOLDERS);
  list->has_overrides = true;
  return use_camera(list, primesense, find_camera_file(top), why) && add_images(list, depth, why) &&
         (!color || pair_images(list, color, COLOR_IMAGES, false, why)) &&
         add_poses_beside(list, top, why);
}

const layout redwood_layout = {"Redwood or Open3D", is_redwood, list_by_position};
const layout loose_layout = {"loose files", NULL, list_by_position};
