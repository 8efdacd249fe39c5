/* The layout of 7-Scenes and 3DMatch: frame-N.depth.png and perhaps frame-N.pose.txt and
 * frame-N.color.png or .jpg, in the folder itself or in its seq-NN folders. */
#include "layout.h"

#define DEPTH "frame-#.depth.png"
#define COLOR "frame-#.color.png|frame-#.color.jpg|frame-#.color.jpeg"
#define POSES "frame-#.pose.txt"
#define INTRINSICS "camera-intrinsics.txt"
#define SEQUENCE "seq-#"

static bool add_sequence(const folder *frames, const folder *near, frame_list *list, failure *why) {
  static const sensor kinect = {.origin = "the 7-Scenes default, as there is no " INTRINSICS,
                                .camera = {640, 480, 585, 585, 320, 240},
                                .depth_units_per_m = 1000};
  if (!folder_find(frames, DEPTH)) return true;
  return use_nearby_camera(list, kinect, near, INTRINSICS, why) &&
         add_numbered_frames(list, (file_set){frames, DEPTH}, (file_set){frames, COLOR},
                             (file_set){frames, POSES}, why);
}

static bool recognises(const folder *top) { return folder_find(top, DEPTH "|" SEQUENCE); }

/* Each seq-NN.zip holds a folder of that name, which Windows unpacks into another. */
static bool add_unpacked(const char *path, frame_list *list, failure *why) {
  folder outer, inner = {0};
  const bool ok = folder_open(&outer, path, why) &&
                  folder_open(&inner, folder_find(&outer, SEQUENCE), why) &&
                  add_sequence(folder_find(&outer, DEPTH) ? &outer : &inner, &outer, list, why);
  folder_close(&inner);
  folder_close(&outer);
  return ok;
}

static bool list_scene(const folder *top, frame_list *list, failure *why) {
  if (folder_find(top, DEPTH)) return add_sequence(top, top, list, why);
  for (size_t i = 0; i < top->entries.count; i++) { /* they share one world frame */
    const char *path = top->entries.items[i];
    if (is_named(path, SEQUENCE) && !add_unpacked(path, list, why)) return false;
  }
  return true;
}

const layout seven_scenes_layout = {"7-Scenes", recognises, list_scene};
