/* The synthetic room and building as recordings. */
#include "layout.h"

#include "input/images.h"
#include "room/building.h"
#include "room/room.h"

static void true_pose(int rooms, size_t index, double pose[16]) {
  if (rooms)
    building_pose(rooms, index, pose);
  else
    room_pose((double)index / ROOM_FRAME_COUNT, pose);
}

static bool render(const listed_frame *listed, decoded_frame *decoded, failure *why) {
  const vh_camera *camera = &listed->sensor->camera;
  if (!image_resize(&decoded->depth, camera->width, camera->height, 2, why) ||
      !image_resize(&decoded->color, camera->width, camera->height, 3, why))
    return false;
  const int rooms = listed->sensor->rooms;
  double pose[16];
  true_pose(rooms, (size_t)listed->time, pose);
  if (rooms)
    building_render(rooms, camera, pose, decoded->depth.pixels, decoded->color.pixels);
  else
    room_render(camera, pose, decoded->depth.pixels, decoded->color.pixels);
  decoded->frame.camera = *camera;
  decoded->frame.depth = decoded->depth.pixels;
  decoded->frame.depth_units_per_m = listed->sensor->depth_units_per_m;
  decoded->frame.color = decoded->color.pixels;
  return true;
}

static bool list_room(const folder *top, frame_list *list, failure *why) {
  (void)top;
  const int rooms = list->options->rooms;
  const char *name = rooms ? "the built-in building" : "the built-in room";
  const sensor camera = {.rooms = rooms,
                         .read = render,
                         .voxel_size_m = 0.01,
                         .origin = name,
                         .camera = room_camera(640, 480),
                         .depth_units_per_m = 1000};
  if (!use_sensor(list, &camera, why)) return false;
  list->has_color = true;
  const size_t count = rooms ? building_frame_count(rooms) : ROOM_FRAME_COUNT;
  for (size_t i = 0; i < count; i++) {
    if (!add_frame(list, &(listed_frame){.time = (double)i}, why)) return false;
    listed_frame *frame = &list->frames[i];
    frame->path = frame->pose_origin = name;
    frame->pose = POSE_KNOWN;
    true_pose(rooms, i, frame->recorded_pose);
  }
  return true;
}

const layout room_layout = {"built-in", NULL, list_room};
