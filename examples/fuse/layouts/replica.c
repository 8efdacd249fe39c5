/* The layout of Replica as rendered for iMAP and NICE-SLAM: results/depthN.png and
 * results/frameN.jpg, traj.txt, and cam_params.json for all scenes. */
#include "layout.h"

#include "base/system.h"

#define DEPTH "depth#.png"
#define COLOR "frame#.jpg|frame#.jpeg|frame#.png"

static bool has_results(const folder *top) { return folder_holds(top, "results", DEPTH); }

static bool is_results(const folder *top) {
  if (!folder_find(top, DEPTH) || !folder_find(top, COLOR)) return false;
  folder scene;
  folder_open_parent(&scene, top);
  const char *results = folder_find(&scene, "results");
  const bool is = results && is_same_file(results, top->path);
  folder_close(&scene);
  return is;
}

static bool list_scene(const folder *scene, const folder *results, frame_list *list, failure *why) {
  static const sensor rendered = {.origin = "the Replica default, as there is no cam_params.json",
                                  .camera = {1200, 680, 600, 600, 599.5, 339.5},
                                  .depth_units_per_m = 6553.5};
  return use_nearby_camera(list, rendered, scene, "cam_params.json", why) &&
         add_numbered_frames(list, (file_set){results, DEPTH}, (file_set){results, COLOR},
                             (file_set){0}, why) &&
         add_pose_list(list, folder_find(scene, "traj.txt"), why);
}

/* Either the scene's folder or its results/ may be named. */
static bool recognises(const folder *top) { return has_results(top) || is_results(top); }

static bool list_replica(const folder *top, frame_list *list, failure *why) {
  folder other;
  bool ok = true;
  if (has_results(top)) {
    ok =
        folder_open(&other, folder_find(top, "results"), why) && list_scene(top, &other, list, why);
  } else {
    folder_open_parent(&other, top);
    ok = list_scene(&other, top, list, why);
  }
  folder_close(&other);
  return ok;
}

const layout replica_layout = {"Replica", recognises, list_replica};
