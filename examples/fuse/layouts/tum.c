/* The layouts of TUM RGB-D and ICL-NUIM: lists of images with their times, and timed poses. */
#include "layout.h"

#include "base/system.h"
#include "input/text_file.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define PAIRS "associations.txt|associate.txt|associated.txt|association.txt"
#define DEPTH_LIST "depth.txt"
#define COLOR_LIST "rgb.txt"
#define TUM_POSES "groundtruth.txt"
#define ICL_POSES "*.gt.freiburg"

#define CAMERA(name, ...)                                                                          \
  { .origin = (name), .camera = {640, 480, __VA_ARGS__}, .depth_units_per_m = 5000 }

/* ---- Lists ---- */

/* Some copies change the case of extensions, and leave the lists as they were. */
static void find_either_case(char *path) {
  char *extension = strrchr(path, '.');
  for (int flips = 0; flips < 2 && !path_exists(path); flips++)
    for (char *at = extension; *at; at++)
      *at = (char)(isupper((unsigned char)*at) ? tolower((unsigned char)*at)
                                               : toupper((unsigned char)*at));
}

typedef struct timed_image {
  double time;
  int hint; /* above 0 if its name suggests depth, and below for colour */
  char path[PATH_BYTES];
} timed_image;

static bool take_image(text_file *text, const char *top, timed_image *taken, failure *why) {
  char name[PATH_BYTES];
  if (!text_number(text, &taken->time, why) || !text_image_name(text, name, why) ||
      !join_path(taken->path, name[0] == '/' ? "" : top, name, why))
    return false;
  taken->hint = !!find_part(name, "depth") - (find_part(name, "rgb") || find_part(name, "color"));
  find_either_case(taken->path);
  return isfinite(taken->time) ||
         FAIL(why, "%s: line %d: the time is not finite", text->path, text->line);
}

/* Lines hold a depth image or, in a list of pairs, also a colour image before or after it. */
static bool add_listed(frame_list *list, const folder *top, const char *path, failure *why) {
  const bool has_pairs = is_named(path, PAIRS);
  text_file text;
  bool ok = text_open(&text, path, why);
  while (ok && text_next_line(&text)) {
    timed_image first, second;
    if (!list->count && text_is_heading(&text)) continue;
    ok = take_image(&text, top->path, &first, why) &&
         (!has_pairs || take_image(&text, top->path, &second, why));
    if (!ok) break;
    const timed_image *depth = !has_pairs || first.hint > second.hint ? &first : &second;
    const char *color = !has_pairs ? NULL : depth == &first ? second.path : first.path;
    ok = add_frame(
        list, &(listed_frame){.path = depth->path, .color_path = color, .time = depth->time}, why);
  }
  text_close(&text);
  return ok;
}

/* The colour images are listed as if they were frames, and then matched. */
static bool add_color(frame_list *list, const folder *top, const char *path, failure *why) {
  frame_list colors = {0};
  const bool ok = use_sensor(&colors, &(sensor){0}, why) && add_listed(&colors, top, path, why) &&
                  pair_color_by_time(list, &colors, why);
  frame_list_free(&colors);
  return ok;
}

static bool list_timed(const folder *top, frame_list *list, sensor camera, const char *poses,
                       failure *why) {
  const char *pairs = folder_find(top, PAIRS), *depth = folder_find(top, DEPTH_LIST),
             *color = folder_find(top, COLOR_LIST);
  list->has_times = true;
  return note_file(list, pairs, why) && note_file(list, depth, why) &&
         note_file(list, color, why) && use_camera(list, camera, find_camera_file(top), why) &&
         add_listed(list, top, pairs ? pairs : depth, why) &&
         (pairs || !color || add_color(list, top, color, why)) &&
         add_pose_list(list, folder_find(top, poses), why);
}

/* ---- TUM RGB-D ---- */

static int camera_number_in(const char *text) {
  const char *name = find_part(text, "freiburg");
  return name && name[8] >= '1' && name[8] <= '3' ? name[8] - '0' : 0;
}

/* The lists' comments name the sequence, and so does the folder unless it was renamed. */
static int camera_number(const folder *top) {
  static const char *const lists[] = {DEPTH_LIST, COLOR_LIST, TUM_POSES};
  int number = 0;
  for (size_t i = 0; !number && i < sizeof lists / sizeof *lists; i++) {
    const char *path = folder_find(top, lists[i]);
    text_file text = {0};
    failure ignored; /* it is reported if the file is needed */
    if (path && text_open(&text, path, &ignored)) number = camera_number_in(text.at);
    text_close(&text);
  }
  return number ? number : camera_number_in(top->path);
}

static bool is_tum(const folder *top) { return folder_find(top, PAIRS "|" DEPTH_LIST); }

static bool list_tum(const folder *top, frame_list *list, failure *why) {
  static const sensor cameras[] = {
      CAMERA("the TUM RGB-D default, as no list names a freiburg camera", 525, 525, 319.5, 239.5),
      CAMERA("TUM RGB-D's freiburg1", 517.3, 516.5, 318.6, 255.3),
      CAMERA("TUM RGB-D's freiburg2", 520.9, 521.0, 325.1, 249.7),
      CAMERA("TUM RGB-D's freiburg3", 535.4, 539.2, 320.1, 247.6)};
  return list_timed(top, list, cameras[camera_number(top)], TUM_POSES, why);
}

const layout tum_layout = {"TUM RGB-D", is_tum, list_tum};

/* ---- ICL-NUIM ---- */

/* Its archives unpack into folders such as living_room_traj0_frei_png. */
static bool is_icl_nuim(const folder *top) {
  return is_tum(top) && (folder_find(top, ICL_POSES) || find_part(top->path, "_frei_png"));
}

static bool list_icl_nuim(const folder *top, frame_list *list, failure *why) {
  static const sensor camera = CAMERA("ICL-NUIM's", 481.2, -480, 319.5, 239.5); /* y is up */
  return list_timed(top, list, camera, ICL_POSES "|" TUM_POSES, why);
}

const layout icl_nuim_layout = {"ICL-NUIM", is_icl_nuim, list_icl_nuim};
