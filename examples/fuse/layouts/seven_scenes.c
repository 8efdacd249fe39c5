/* The layout of 7-Scenes and 3DMatch: frame-N.depth.png and perhaps frame-N.pose.txt and
 * frame-N.color.png or .jpg, in the folder itself or in its seq-NN folders. */
#include "layout.h"

#define DEPTH "frame-#.depth.png"
#define COLOR "frame-#.color.png|frame-#.color.jpg|frame-#.color.jpeg"
#define POSES "frame-#.pose.txt"
#define INTRINSICS "camera-intrinsics.txt"
#define SEQUENCE "seq-#"

static bool add_sequence(const folder *frames, frame_list *list, failure *why) {
  static const sensor kinect = {.origin = "the 7-Scenes default, as there is no " INTRINSICS,
                                .camera = {640, 480, 585, 585, 320, 240},
                                .depth_units_per_m = 1000};
  if (!folder_find(frames, DEPTH)) return true;
  return use_nearby_camera(list, kinect, frames, INTRINSICS, why) &&
         add_numbered_frames(list, (file_set){frames, DEPTH}, (file_set){frames, COLOR},
                             (file_set){frames, POSES}, why);
}

static bool recognises(const folder *top) { return folder_find(top, DEPTH "|" SEQUENCE); }

static bool list_scene(const folder *top, frame_list *list, failure *why) {
  if (folder_find(top, DEPTH)) return add_sequence(top, list, why);
  bool ok = true;
  for (size_t i = 0; ok && i < top->entries.count; i++) { /* they share one world frame */
    if (!is_named(top->entries.items[i], SEQUENCE)) continue;
    folder frames;
    ok = folder_open(&frames, top->entries.items[i], why) && add_sequence(&frames, list, why);
    folder_close(&frames);
  }
  return ok;
}

const layout seven_scenes_layout = {"7-Scenes", recognises, list_scene};
