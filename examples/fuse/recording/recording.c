#include "recording.h"

#include "base/system.h"

#include "input/arrays.h"
#include "input/cloud.h"
#include "input/poses.h"
#include "input/rgbd.h"
#include "layouts/layout.h"

#include <stdlib.h>
#include <string.h>

struct recording {
  const layout *layout;
  frame_list list;     /* of all frames, also those that are not chosen */
  listed_frame **used; /* in order */
  size_t count;
  skipped_frames skipped;
  bool is_tracked, has_world_clouds;
};

/* ---- Choosing frames ---- */

static bool has_pose_files(const frame_list *list) {
  for (size_t i = 0; i < list->count; i++)
    if (list->frames[i].pose_origin) return true;
  return false;
}

static bool consider(recording *source, listed_frame *frame, failure *why) {
  skipped_frames *skipped = &source->skipped;
  if (frame->absent) {
    if (!skipped->without_file++) skipped->first_absent_file = frame->absent;
  } else if (frame->pose == POSE_KNOWN || source->is_tracked) {
    if (frame->pose == POSE_KNOWN)
      place_frame(frame, source->list.options->convention, frame->world_from_camera);
    source->list.has_color |= frame->color_path != NULL;
    source->used[source->count++] = frame;
  } else if (frame->pose == POSE_DAMAGED) {
    return FAIL(why, "%s", frame->pose_damage);
  } else if (!skipped->without_pose++) {
    skipped->first_without_pose = frame->path;
  }
  return true;
}

static bool explain_no_frames(const recording *source, failure *why) {
  const skipped_frames *skipped = &source->skipped;
  if (skipped->without_pose)
    return FAIL(why, "no frame that has its files has a finite pose, starting with %s; use %s",
                skipped->first_without_pose,
                source->list.frames[0].sensor->gives_points ? "--poses" : "--poses or --track");
  if (skipped->without_file)
    return FAIL(why, "each of the %zu frames lacks a file, starting with %s", skipped->without_file,
                skipped->first_absent_file);
  return FAIL(why, "--frames starts at %zu, but the recording's frames are 0 to %zu",
              source->list.options->frames.first, source->list.count - 1);
}

/* Clouds are not tracked. Without poses they are taken as they are, as from a sensor at rest. */
static bool place_clouds(recording *source, failure *why) {
  const listed_frame *first = source->used[0];
  if (source->list.options->track)
    return FAIL(why, "%s: point clouds cannot be tracked; leave out --track, and give --poses",
                first->path);
  if (first->sensor->moves && source->count > 1)
    return FAIL(why,
                "%s: has no poses, and point clouds cannot be tracked; give --poses, or choose one "
                "scan with --frames 0:0",
                first->path);
  source->is_tracked = false;
  for (size_t i = 0; i < source->count; i++) {
    memcpy(source->used[i]->world_from_camera, identity_pose, sizeof identity_pose);
    source->used[i]->pose = POSE_KNOWN;
  }
  return true;
}

static bool check_convention(const frame_list *list, failure *why) {
  const pose_convention given = list->options->convention;
  if (given.has_opengl_axes && list->frames[0].sensor->gives_points)
    return FAIL(why, "--opengl-poses: point clouds have no camera axes; leave it out");
  return !convention_option(given) || has_pose_files(list) ||
         FAIL(why, "%s: no poses were found; name them with --poses FILE",
              convention_option(given));
}

static bool choose_frames(recording *source, failure *why) {
  const frame_list *list = &source->list;
  frame_range range = list->options->frames;
  if (!range.step) range = (frame_range){0, list->count, 1};
  source->is_tracked = list->options->track || !has_pose_files(list);
  if (!check_convention(list, why)) return false;
  source->has_world_clouds = list->options->world_clouds;
  if (source->has_world_clouds && !(list->frames[0].sensor->gives_points && has_pose_files(list)))
    return FAIL(why,
                "--world-clouds: needs point clouds, and poses that tell where the sensor was");
  source->count = 0;
  source->used = calloc(list->count, sizeof(listed_frame *));
  if (!source->used) return FAIL(why, "out of memory for %zu frames", list->count);
  for (size_t i = range.first; i < list->count && i <= range.last; i += range.step)
    if (!consider(source, &list->frames[i], why)) return false;
  if (!source->count) return explain_no_frames(source, why);
  return !source->is_tracked || !list->frames[0].sensor->gives_points || place_clouds(source, why);
}

/* Unless the layout knows its sensor, the first cloud that has points decides the voxel size, and
 * whether there is colour. */
static bool describe_scanner(recording *source, failure *why) {
  sensor *scanner = source->list.sensors[0];
  decoded_frame first = {0};
  bool ok = true;
  for (size_t i = 0; ok && scanner->gives_points && scanner->voxel_size_m == 0 && i < source->count;
       i++) {
    ok = recording_decode_depth(source, i, &first, why);
    if (ok) scanner->voxel_size_m = fitting_voxel_size(&first.scan);
    source->list.has_color = first.scan.color != NULL;
  }
  decoded_frame_free(&first);
  return ok;
}

/* ---- Recordings ---- */

/* A relative path that leads nowhere may be meant from the recording's folder. */
static const char *locate(const char *path, const char *top, char room[PATH_BYTES]) {
  failure ignored;
  const bool is_inside = path && top && *path != '/' && !path_exists(path) &&
                         join_path(room, top, path, &ignored) && path_exists(room);
  return is_inside ? room : path;
}

recording *recording_open(const recording_options *options, failure *why) {
  recording *source = calloc(1, sizeof *source);
  if (!source) {
    describe_failure(why, "out of memory");
    return NULL;
  }
  char paths[4 + CHANNEL_KINDS][PATH_BYTES];
  recording_options located = *options;
  located.depth_folder = locate(options->depth_folder, options->folder, paths[0]);
  located.color_folder = locate(options->color_folder, options->folder, paths[1]);
  located.poses = locate(options->poses, options->folder, paths[2]);
  located.intrinsics = locate(options->intrinsics, options->folder, paths[3]);
  for (int k = 0; k < CHANNEL_KINDS; k++)
    located.value_folders[k] = locate(options->value_folders[k], options->folder, paths[4 + k]);
  source->list.options = &located;
  source->layout = list_frames(&source->list, why);
  if (!source->layout || !choose_frames(source, why) || !describe_scanner(source, why)) {
    recording_close(source);
    return NULL;
  }
  source->list.options = NULL;
  return source;
}

void recording_close(recording *source) {
  if (!source) return;
  frame_list_free(&source->list);
  free(source->used);
  free(source);
}

size_t recording_frame_count(const recording *source) { return source->count; }

const listed_frame *recording_frame(const recording *source, size_t index) {
  return source->used[index];
}

const skipped_frames *recording_skipped(const recording *source) { return &source->skipped; }
const char *recording_layout(const recording *source) { return source->layout->name; }
bool recording_has_color(const recording *source) { return source->list.has_color; }
bool recording_is_tracked(const recording *source) { return source->is_tracked; }

bool recording_reads(const recording *source, const char *path) {
  const frame_list *list = &source->list;
  if (!path_exists(path)) return false;
  for (size_t i = 0; i < list->files.count; i++)
    if (is_same_file(list->files.items[i], path)) return true;
  for (size_t i = 0; i < list->count; i++) {
    const listed_frame *frame = &list->frames[i];
    const char *const files[] = {frame->path, frame->color_path, frame->pose_origin,
                                 frame->value_paths[0], frame->value_paths[1]};
    for (size_t k = 0; k < sizeof files / sizeof *files; k++)
      if (files[k] && is_same_file(files[k], path)) return true;
  }
  return false;
}

/* ---- Decoding ---- */

static bool decode(const recording *source, const listed_frame *listed, decoded_frame *decoded,
                   failure *why) {
  memcpy(decoded->world_from_camera, listed->world_from_camera, sizeof listed->world_from_camera);
  decoded->frame = (vh_frame){.struct_size = sizeof(vh_frame)};
  if (listed->pose == POSE_KNOWN) decoded->frame.world_from_camera = decoded->world_from_camera;
  decoded->scan = (vh_scan){.struct_size = sizeof(vh_scan),
                            .world_from_scan = decoded->frame.world_from_camera,
                            .min_range_m = listed->sensor->min_range_m};
  for (int k = 0; k < CHANNEL_KINDS; k++)
    if (listed->value_paths[k] &&
        !read_value_array(listed->value_paths[k], &decoded->values[k], why))
      return false;
  if (!(listed->sensor->read ? listed->sensor->read : read_images)(listed, decoded, why))
    return false;
  if (source->has_world_clouds) leave_in_world(&decoded->scan);
  return true;
}

bool recording_decode(const recording *source, size_t index, decoded_frame *decoded, failure *why) {
  return decode(source, source->used[index], decoded, why);
}

bool recording_decode_depth(const recording *source, size_t index, decoded_frame *decoded,
                            failure *why) {
  listed_frame listed = *source->used[index];
  listed.color_path = listed.value_paths[0] = listed.value_paths[1] = NULL;
  return decode(source, &listed, decoded, why);
}
