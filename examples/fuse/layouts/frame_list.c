#include "layout.h"

#include "input/intrinsics.h"

#include <stdlib.h>

bool keep_string(frame_list *list, const char **text, failure *why) {
  if (!*text) return true;
  *text = string_list_add(&list->strings, *text, why);
  return *text != NULL;
}

bool note_file(frame_list *list, const char *path, failure *why) {
  return !path || string_list_add(&list->files, path, why) != NULL;
}

bool use_sensor(frame_list *list, const sensor *used, failure *why) {
  sensor **sensors =
      make_room(list->sensors, list->sensor_count, &list->sensor_capacity, sizeof(sensor *));
  if (sensors) list->sensors = sensors;
  sensor *copy = sensors ? malloc(sizeof *copy) : NULL;
  if (!copy) return FAIL(why, "out of memory");
  *copy = *used;
  sensors[list->sensor_count++] = copy;
  return keep_string(list, &copy->origin, why) && note_file(list, copy->origin, why);
}

bool use_camera(frame_list *list, sensor used, const char *path, failure *why) {
  const recording_options *options = list->options;
  /* A file that is overridden may still tell the depth scale, but need not be sound. */
  failure fault;
  if (path && !read_intrinsics(path, &used, &fault) && !options->intrinsics)
    return FAIL(why, "%s; mend it, or give --intrinsics fx,fy,cx,cy", fault.text);
  if (!note_file(list, path, why)) return false;
  if (options->intrinsics) {
    if (parse_intrinsics(options->intrinsics, &used.camera))
      used.origin = "--intrinsics";
    else if (!read_intrinsics(options->intrinsics, &used, why))
      return false;
  }
  used.is_trusted = options->skip_checks;
  if (options->depth_units_per_m != 0) used.depth_units_per_m = options->depth_units_per_m;
  return use_sensor(list, &used, why);
}

const char *find_camera_file(const folder *top) {
  const char *named = folder_find(top, "*intrinsic*.json|camera.json|camera-intrinsics.txt|"
                                       "intrinsics.txt|intrinsic.txt|calibration.txt|K.txt");
  for (size_t i = 0; !named && i < top->entries.count; i++) {
    const char *path = top->entries.items[i];
    failure ignored;
    if (is_named(path, "*.json") && read_intrinsics(path, &(sensor){0}, &ignored)) return path;
  }
  return named ? named : folder_find(top, "camera*.json"); /* so that its fault is reported */
}

bool use_nearby_camera(frame_list *list, sensor used, const folder *near, const char *patterns,
                       failure *why) {
  if (folder_find(near, patterns)) return use_camera(list, used, folder_find(near, patterns), why);
  folder parent;
  folder_open_parent(&parent, near);
  const bool ok = use_camera(list, used, folder_find(&parent, patterns), why);
  folder_close(&parent);
  return ok;
}

bool add_frame(frame_list *list, const listed_frame *frame, failure *why) {
  listed_frame *frames = make_room(list->frames, list->count, &list->capacity, sizeof *frames);
  if (!frames) return FAIL(why, "out of memory for a list of %zu frames", list->count);
  list->frames = frames;
  listed_frame *added = &frames[list->count++];
  *added = (listed_frame){.sensor = list->sensors[list->sensor_count - 1],
                          .path = frame->path,
                          .color_path = frame->color_path,
                          .absent = frame->absent,
                          .time = frame->time};
  return keep_string(list, &added->path, why) && keep_string(list, &added->color_path, why) &&
         keep_string(list, &added->absent, why);
}

void frame_list_free(frame_list *list) {
  for (size_t i = 0; i < list->sensor_count; i++) free(list->sensors[i]);
  free(list->sensors);
  free(list->frames);
  string_list_free(&list->strings);
  string_list_free(&list->files);
}
