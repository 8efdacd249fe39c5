/* The layout of KITTI odometry: sequences/NN/velodyne/N.bin, with calib.txt and times.txt beside
 * that folder, and poses/NN.txt. SemanticKITTI has poses.txt beside it instead. */
#include "layout.h"

#include "base/system.h"
#include "input/cloud.h"
#include "input/text_file.h"

#include <stdio.h>
#include <stdlib.h>

#define SCANS "*#.bin"

/* Leaves `path` empty if there is none. The sequence's own path may not end in its name. */
static void find_poses(const folder *sequence, char path[PATH_BYTES]) {
  folder sequences, root, poses;
  failure ignored;
  folder_open_parent(&sequences, sequence);
  folder_open_parent(&root, &sequences);
  folder_open(&poses, folder_find(&root, "poses"), &ignored);
  const char *found = folder_find(sequence, "poses.txt");
  for (size_t i = 0; !found && i < sequences.entries.count; i++) {
    if (!is_same_file(sequences.entries.items[i], sequence->path)) continue;
    snprintf(path, PATH_BYTES, "%s.txt", base_name(sequences.entries.items[i]));
    found = folder_find(&poses, path);
  }
  snprintf(path, PATH_BYTES, "%s", found ? found : "");
  folder_close(&sequences), folder_close(&root), folder_close(&poses);
}

/* Times only label the frames, so a list that does not serve is done without. */
static void take_times(const char *path, frame_list *list) {
  double *times = path && list->count ? calloc(list->count, sizeof *times) : NULL;
  int count = 0;
  failure ignored;
  list->has_times = times && read_numbers(path, times, (int)list->count, &count, &ignored) &&
                    (size_t)count == list->count;
  for (size_t i = 0; list->has_times && i < list->count; i++) list->frames[i].time = times[i];
  free(times);
}

static bool list_sequence(const folder *sequence, folder *scans, frame_list *list, failure *why) {
  /* Returns from within 3 m are of the car itself. Past 50 m a small error in a pose is a large
   * one. */
  sensor velodyne = {.read = read_kitti_scan,
                     .gives_points = true,
                     .moves = true,
                     .voxel_size_m = 0.2,
                     .min_range_m = 3,
                     .max_depth_m = 50,
                     .origin = folder_find(sequence, "calib.txt")};
  char poses[PATH_BYTES];
  find_poses(sequence, poses);
  if (!velodyne.origin && *poses && !list->options->poses)
    return FAIL(why,
                "%s: has no calib.txt to place the lidar; unpack data_odometry_calib.zip, or give "
                "the lidar's own poses with --poses",
                sequence->path);
  folder_keep(scans, SCANS);
  bool ok = (!velodyne.origin || (!*poses && !list->options->poses) ||
             read_kitti_mount(velodyne.origin, velodyne.posed_from_sensor, why)) &&
            use_sensor(list, &velodyne, why);
  for (size_t i = 0; ok && i < scans->entries.count; i++)
    ok = add_frame(
        list, &(listed_frame){.path = scans->entries.items[i], .time = time_of(scans, i)}, why);
  take_times(folder_find(sequence, "times.txt"), list);
  return ok && note_file(list, folder_find(sequence, "times.txt"), why) &&
         add_pose_list(list, *poses ? poses : NULL, why);
}

/* Either the sequence's folder or its velodyne/ may be named. */
static bool recognises(const folder *top) {
  return folder_find(top, "velodyne") ||
         (folder_find(top, SCANS) && find_part(top->path, "velodyne"));
}

static bool list_kitti(const folder *top, frame_list *list, failure *why) {
  const char *inner = folder_find(top, "velodyne");
  folder scans, parent;
  folder_open_parent(&parent, top);
  const bool ok = folder_open(&scans, inner ? inner : top->path, why) &&
                  list_sequence(inner ? top : &parent, &scans, list, why);
  folder_close(&scans), folder_close(&parent);
  return ok;
}

const layout kitti_layout = {"KITTI odometry", recognises, list_kitti};
