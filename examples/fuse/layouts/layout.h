/* What the reader of a layout provides, and what it builds on. A reader only lists frames. The
 * options' overrides, the choice and skipping of frames, and decoding come after it. */
#ifndef FUSE_LAYOUT_H
#define FUSE_LAYOUT_H

#include "input/folder.h"
#include "request.h"

/** The frames so far. Readers add to it through the functions below. */
typedef struct frame_list {
  const recording_options *options;
  listed_frame *frames;
  size_t count, capacity;
  sensor **sensors; /**< the last is that of new frames */
  size_t sensor_count, sensor_capacity;
  string_list strings; /**< those of the frames and sensors */
  string_list files;   /**< others that were read, which no output may replace */
  bool has_color;      /**< set by a reader whose colour is in no image file */
  bool has_times;      /**< set by a reader whose times are such even if they are whole numbers */
  bool has_overrides;  /**< set by a reader that took the options' folders of images itself */
} frame_list;

typedef struct layout {
  const char *name;
  bool (*recognises)(const folder *top);
  /** Adds the frames in order, also those that lack a file or a pose. */
  bool (*list)(const folder *top, frame_list *list, failure *why);
} layout;

extern const layout seven_scenes_layout, icl_nuim_layout, tum_layout, replica_layout,
    scannet_layout, redwood_layout, kitti_layout, ply_clouds_layout, loose_layout, room_layout;

/** Lists the frames that the options name, with their overrides. Returns the layout, or NULL. */
const layout *list_frames(frame_list *list, failure *why);

/* ---- For readers. Strings are copied. ---- */

/** The sensor of the frames that are added from now on. */
bool use_sensor(frame_list *list, const sensor *used, failure *why);

/** Takes the camera from a file, and the depth scale if that has one. With a NULL `path`, `used`
 *  keeps the defaults that it has. The options' overrides apply, and then it is as use_sensor. */
bool use_camera(frame_list *list, sensor used, const char *path, failure *why);

/** A file that holds intrinsics, by its name or else by its contents; or NULL. */
const char *find_camera_file(const folder *top);

/** As use_camera, with the file that matches in `near` or else in the folder above it. */
bool use_nearby_camera(frame_list *list, sensor used, const folder *near, const char *patterns,
                       failure *why);

/** Its sensor and pose are ignored. */
bool add_frame(frame_list *list, const listed_frame *frame, failure *why);

/** Gives the latest frame the pose in a file of one matrix. `path` may be NULL. */
bool add_pose(frame_list *list, const char *path, failure *why);

/** Gives all frames their poses from one file or folder, unless the options name another. They pair
 * by time if both have times, and otherwise by position. `path` may be NULL. */
bool add_pose_list(frame_list *list, const char *path, failure *why);

/** As add_pose_list, with the poses that lie beside folders of images in `top`, if any do. */
bool add_poses_beside(frame_list *list, const folder *top, failure *why);

#define COLOR_FOLDERS "color|colour|image|images|rgb|*-color"
#define POSE_FOLDERS "pose|poses"

/** The entries of a folder that match the patterns, each of which has a #. `in` may be NULL. */
typedef struct file_set {
  const folder *in;
  const char *patterns;
} file_set;

/** Adds a frame for each number that occurs in the names of the files. */
bool add_numbered_frames(frame_list *list, file_set depth, file_set color, file_set poses,
                         failure *why);

typedef enum image_role { DEPTH_IMAGES, COLOR_IMAGES, LABEL_FILES, FEATURE_FILES } image_role;

/** As folder_open, with only the images of that role. Finding no depth image is a failure. */
bool open_images(folder *images, const char *path, image_role role, failure *why);

/** The number in an entry's name, or else its position. */
double time_of(const folder *files, size_t index);

/** Gives the frames a folder's images: by the times in their names, or else by position. If the
 *  counts differ and `by_number` is set, they pair by whole numbers. */
bool pair_images(frame_list *list, const char *path, image_role role, bool by_number, failure *why);

/** Gives each frame the `path` of the nearest of `images` as colour, if it is within 20 ms. */
bool pair_color_by_time(frame_list *list, frame_list *images, failure *why);

/** Notes a file that was read, such as a list of images. `path` may be NULL. */
bool note_file(frame_list *list, const char *path, failure *why);

/* ---- For list_frames and recordings ---- */

/** Swaps a borrowed string, if there is one, for the list's own copy. */
bool keep_string(frame_list *list, const char **text, failure *why);

/** Applies the option that names poses, if it is given. */
bool override_poses(frame_list *list, failure *why);

void frame_list_free(frame_list *list);

#endif
