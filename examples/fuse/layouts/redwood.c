/* The layout of Redwood and of Open3D's recorders: a folder of depth images, one of colour images
 * and perhaps a .log of poses, all paired by position. Loose files are read in the same way. */
#include "layout.h"

#include "base/system.h"

#define DEPTH "depth|*-depth-clean|*-depth-simulated"
#define COLOR "color|colour|image|images|rgb|*-color"
#define POSES "trajectory.log|*traj*.log|*-traj.txt|poses.txt|traj.txt|groundtruth.txt|*.log"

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

/* Open3D's reconstruction system leaves its result in scene/. */
static bool add_poses(frame_list *list, const folder *top, failure *why) {
  char result[PATH_BYTES];
  if (!*top->path) return true;
  if (!join_path(result, top->path, "scene/trajectory.log", why)) return false;
  const char *beside = folder_find(top, POSES);
  return add_pose_list(list, beside || !path_exists(result) ? beside : result, why);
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
  const char *color = options->color_folder ? options->color_folder : folder_find(top, COLOR);
  list->has_overrides = true;
  return use_camera(list, primesense, find_camera_file(top), why) && add_images(list, depth, why) &&
         (!color || pair_images(list, color, COLOR_IMAGES, false, why)) &&
         add_poses(list, top, why);
}

const layout redwood_layout = {"Redwood or Open3D", is_redwood, list_by_position};
const layout loose_layout = {"loose files", NULL, list_by_position};
