#include "recording.h"

#include "building.h"
#include "images.h"
#include "layout.h"
#include "room.h"
#include "system.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

static layout_reader *const readers[] = {read_seven_scenes};

struct recording {
  listed_frame *frames; /* NULL for the room */
  size_t count, capacity;
  int rooms; /* of the building, if that is the source */
  bool has_color;
  string_list strings; /* those of the frames */
};

/* Swaps a borrowed string, if there is one, for the recording's own copy. */
static bool keep_string(recording *source, const char **text, failure *why) {
  if (!*text) return true;
  *text = string_list_add(&source->strings, *text, why);
  return *text != NULL;
}

bool recording_add_frame(recording *source, const listed_frame *frame, failure *why) {
  listed_frame *frames =
      make_room(source->frames, source->count, &source->capacity, sizeof *frames);
  if (!frames) return FAIL(why, "%s: out of memory", frame->depth_path);
  source->frames = frames;
  listed_frame *added = &frames[source->count++];
  *added = *frame;
  if (frame->color_path) source->has_color = true;
  return keep_string(source, &added->depth_path, why) &&
         keep_string(source, &added->color_path, why) &&
         keep_string(source, &added->pose_origin, why) &&
         keep_string(source, &added->pose_fault, why) &&
         keep_string(source, &added->camera_origin, why);
}

static bool list_frames(const char *folder, recording *source, failure *why) {
  for (size_t i = 0; i < sizeof readers / sizeof *readers; i++) {
    if (!readers[i](folder, source, why)) return false;
    if (source->count) return true;
  }
  return FAIL(why,
              "%s: no frames found; expected frame-N.depth.png with frame-N.pose.txt, in this "
              "folder or in its seq-NN folders",
              folder);
}

recording *recording_open(const char *folder, failure *why) {
  recording *source = calloc(1, sizeof *source);
  if (!source) {
    describe_failure(why, "out of memory");
  } else if (!folder) {
    source->count = ROOM_FRAME_COUNT;
    source->has_color = true;
  } else if (!list_frames(folder, source, why)) {
    recording_close(source);
    return NULL;
  }
  return source;
}

recording *recording_open_building(int rooms, failure *why) {
  recording *source = recording_open(NULL, why);
  if (!source) return NULL;
  source->rooms = rooms;
  source->count = building_frame_count(rooms);
  return source;
}

void recording_close(recording *source) {
  if (!source) return;
  string_list_free(&source->strings);
  free(source->frames);
  free(source);
}

size_t recording_frame_count(const recording *source) { return source->count; }

bool recording_has_color(const recording *source) { return source->has_color; }

const char *recording_pose_origin(const recording *source, size_t index) {
  return source->frames ? source->frames[index].pose_origin : "the built-in room";
}

const char *recording_camera_origin(const recording *source, size_t index) {
  return source->frames ? source->frames[index].camera_origin : "the built-in room";
}

const char *recording_depth_origin(const recording *source, size_t index) {
  return source->frames ? source->frames[index].depth_path : "the built-in room";
}

bool recording_has_pose_file(const recording *source, size_t index) {
  return strcmp(recording_pose_origin(source, index), recording_depth_origin(source, index)) != 0;
}

bool recording_reads(const recording *source, const char *path) {
  if (!source->frames || !path_exists(path)) return false;
  for (size_t i = 0; i < recording_frame_count(source); i++) {
    const listed_frame *frame = &source->frames[i];
    const char *const files[] = {frame->depth_path, frame->color_path, frame->pose_origin,
                                 frame->camera_origin};
    for (size_t k = 0; k < sizeof files / sizeof *files; k++)
      if (files[k] && is_same_file(files[k], path)) return true;
  }
  return false;
}

const char *recording_pose_fault(const recording *source, size_t index) {
  return source->frames ? source->frames[index].pose_fault : NULL;
}

double recording_time(const recording *source, size_t index) {
  return source->frames ? source->frames[index].time : (double)index;
}

static bool render_room_frame(int rooms, size_t index, decoded_frame *decoded, failure *why) {
  const vh_camera camera = room_camera(640, 480);
  if (!image_resize(&decoded->depth, camera.width, camera.height, 2, why) ||
      !image_resize(&decoded->color, camera.width, camera.height, 3, why))
    return false;
  double *pose = decoded->world_from_camera;
  if (rooms) {
    building_pose(rooms, index, pose);
    building_render(rooms, &camera, pose, decoded->depth.pixels, decoded->color.pixels);
  } else {
    room_pose((double)index / ROOM_FRAME_COUNT, pose);
    room_render(&camera, pose, decoded->depth.pixels, decoded->color.pixels);
  }
  decoded->frame.camera = camera;
  decoded->frame.depth_units_per_m = 1000;
  decoded->frame.color = decoded->color.pixels;
  return true;
}

static bool read_listed_frame(const listed_frame *listed, decoded_frame *decoded, failure *why) {
  const image *depth = &decoded->depth, *color = &decoded->color;
  if (!read_depth_image(listed->depth_path, &decoded->depth, why)) return false;
  if (listed->color_path) {
    if (!read_color_image(listed->color_path, &decoded->color, why)) return false;
    if (color->width != depth->width || color->height != depth->height)
      return FAIL(why, "%s: is %d x %d, but its depth image is %d x %d; they must be of one size",
                  listed->color_path, color->width, color->height, depth->width, depth->height);
    decoded->frame.color = color->pixels;
  }
  memcpy(decoded->world_from_camera, listed->world_from_camera, sizeof listed->world_from_camera);
  if (listed->pose_fault) decoded->frame.world_from_camera = NULL;
  decoded->frame.camera = listed->camera;
  decoded->frame.camera.width = depth->width;
  decoded->frame.camera.height = depth->height;
  decoded->frame.depth_units_per_m = listed->depth_units_per_m;
  return true;
}

bool recording_decode(const recording *source, size_t index, decoded_frame *decoded, failure *why) {
  decoded->frame =
      (vh_frame){.struct_size = sizeof(vh_frame), .world_from_camera = decoded->world_from_camera};
  const bool ok = source->frames ? read_listed_frame(&source->frames[index], decoded, why)
                                 : render_room_frame(source->rooms, index, decoded, why);
  decoded->frame.depth = decoded->depth.pixels;
  return ok;
}

void decoded_frame_free(decoded_frame *decoded) {
  free(decoded->depth.pixels);
  free(decoded->color.pixels);
  *decoded = (decoded_frame){0};
}
