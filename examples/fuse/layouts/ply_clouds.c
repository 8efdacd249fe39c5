/* A folder of PLY point clouds, each in its sensor's frame. Their poses are in a list, in that
 * folder or the one above, or in a file beside each cloud. */
#include "layout.h"

#include "input/cloud.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define POSE_LISTS "poses.txt|trajectory.txt|trajectory.log|traj.txt|groundtruth.txt"

/* Surfaces are passed over, since the folder may hold an earlier run's. */
static bool is_cloud(const char *path) { return is_named(path, "*.ply") && !is_ply_surface(path); }

static bool recognises(const folder *top) {
  if (folder_find(top, "*depth*.png|#.png|depth")) return false;
  for (size_t i = 0; i < top->entries.count; i++)
    if (is_cloud(top->entries.items[i])) return true;
  return false;
}

/* NAME.pose.txt or NAME.txt for NAME.ply. Those lie next to it in the folder's order. */
static const char *find_own_pose(const folder *top, size_t cloud) {
  enum { NEAR = 8 };
  const char *path = top->entries.items[cloud];
  const size_t stem = strlen(path) - strlen(".ply");
  for (size_t i = cloud < NEAR ? 0 : cloud - NEAR; i < cloud + NEAR && i < top->entries.count;
       i++) {
    const char *other = top->entries.items[i];
    if (strncmp(other, path, stem) == 0 &&
        (is_word(other + stem, ".pose.txt") || is_word(other + stem, ".txt")))
      return other;
  }
  return NULL;
}

static bool list_clouds(const folder *top, frame_list *list, failure *why) {
  const char *poses = folder_find(top, POSE_LISTS);
  const sensor scanner = {.read = read_ply_cloud, .gives_points = true, .max_depth_m = INFINITY};
  bool ok = use_sensor(list, &scanner, why), has_own_poses = false;
  for (size_t i = 0; ok && i < top->entries.count; i++) {
    if (!is_cloud(top->entries.items[i])) continue;
    const char *own = poses ? NULL : find_own_pose(top, i);
    has_own_poses |= own != NULL;
    ok = add_frame(list, &(listed_frame){.path = top->entries.items[i], .time = time_of(top, i)},
                   why) &&
         add_pose(list, own, why);
  }
  folder parent;
  folder_open_parent(&parent, top);
  if (!poses && !has_own_poses) poses = folder_find(&parent, POSE_LISTS);
  ok = ok && add_pose_list(list, poses, why);
  folder_close(&parent);
  return ok;
}

const layout ply_clouds_layout = {"PLY point clouds", recognises, list_clouds};
