/* Finding the layout of a folder, or of the one recording that lies within it. */
#include "layout.h"

#include "base/system.h"

/* The first that recognises a folder reads it. */
static const layout *const layouts[] = {
    &seven_scenes_layout, &icl_nuim_layout, &tum_layout,   &replica_layout,
    &scannet_layout,      &redwood_layout,  &kitti_layout, &ply_clouds_layout,
};

/* An archive often unpacks into a folder of its own, and a data set has one for each scene. */
enum { MAX_LEVELS_DOWN = 2, MAX_FOLDERS_SEARCHED = 256 };

static const layout *recognise(const folder *top) {
  for (size_t i = 0; i < sizeof layouts / sizeof layouts[0]; i++)
    if (layouts[i]->recognises(top)) return layouts[i];
  return NULL;
}

static bool add_subfolders(const folder *parent, string_list *paths, failure *why) {
  for (size_t i = 0; i < parent->entries.count && paths->count < MAX_FOLDERS_SEARCHED; i++) {
    const char *path = parent->entries.items[i];
    if (!is_named(path, "__MACOSX") && is_folder(path) && !string_list_add(paths, path, why))
      return false;
  }
  return true;
}

/* Adds the recordings on the highest level below `top` that has any. */
static bool find_recordings(const folder *top, string_list *found, failure *why) {
  string_list paths = {0};
  bool ok = add_subfolders(top, &paths, why);
  for (size_t level = 0, next = 0; level < MAX_LEVELS_DOWN && !found->count; level++) {
    for (const size_t end = paths.count; ok && next < end; next++) {
      folder inner;
      failure ignored; /* a folder that cannot be read is not the recording */
      if (folder_open(&inner, paths.items[next], &ignored))
        ok = recognise(&inner) ? string_list_add(found, inner.path, why) != NULL
                               : add_subfolders(&inner, &paths, why);
      folder_close(&inner);
    }
  }
  string_list_free(&paths);
  return ok;
}

/* If `top` is no recording but holds just one, it becomes that one. */
static bool descend(folder *top, failure *why) {
  string_list found = {0};
  bool ok = recognise(top) || find_recordings(top, &found, why);
  if (ok && found.count > 1)
    ok = FAIL(why, "%s: holds %zu recordings; name one of them, such as %s", top->path, found.count,
              found.items[0]);
  if (ok && found.count) {
    folder_close(top);
    ok = folder_open(top, found.items[0], why);
  }
  string_list_free(&found);
  return ok;
}

static const layout *choose_layout(folder *top, const recording_options *options, failure *why) {
  if (!options->folder && !options->depth_folder) return &room_layout;
  if (!options->depth_folder && !descend(top, why)) return NULL;
  const layout *chosen = recognise(top);
  if (chosen) return chosen;
  const bool is_described = options->color_folder || options->poses || options->intrinsics;
  if (options->depth_folder || (is_described && folder_find(top, "*.png"))) return &loose_layout;
  describe_failure(why,
                   "%s: no frames found in any known layout; name the files with --depth DIR "
                   "--color DIR --poses FILE --intrinsics fx,fy,cx,cy (see --help)",
                   top->path);
  return NULL;
}

static bool override_images(frame_list *list, failure *why) {
  const recording_options *options = list->options;
  const char *depth = options->depth_folder, *color = options->color_folder;
  if (list->frames[0].sensor->gives_points &&
      (depth || color || options->intrinsics || options->depth_units_per_m != 0))
    return FAIL(why,
                "%s: holds point clouds, so --depth, --color, --intrinsics and --depth-scale have "
                "no meaning",
                options->folder);
  return list->has_overrides || ((!depth || pair_images(list, depth, DEPTH_IMAGES, true, why)) &&
                                 (!color || pair_images(list, color, COLOR_IMAGES, true, why)));
}

static void find_absent_images(frame_list *list) {
  for (size_t i = 0; i < list->count; i++) {
    listed_frame *frame = &list->frames[i];
    if (frame->absent || frame->sensor->read) continue;
    if (frame->color_path && !path_exists(frame->color_path)) frame->absent = frame->color_path;
    if (!path_exists(frame->path)) frame->absent = frame->path;
  }
}

const layout *list_frames(frame_list *list, failure *why) {
  folder top;
  const bool is_open = folder_open(&top, list->options->folder, why);
  const layout *chosen = is_open ? choose_layout(&top, list->options, why) : NULL;
  bool ok = chosen && chosen->list(&top, list, why) &&
            (list->count || FAIL(why, "%s: no frames found, though it is laid out as %s", top.path,
                                 chosen->name)) &&
            override_images(list, why);
  if (ok) find_absent_images(list);
  for (int k = 0; ok && k < CHANNEL_KINDS; k++)
    if (list->options->value_folders[k])
      ok = pair_images(list, list->options->value_folders[k], LABEL_FILES + k, true, why);
  ok = ok && override_poses(list, why);
  folder_close(&top);
  return ok ? chosen : NULL;
}
