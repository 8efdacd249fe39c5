#include "rgbd.h"

#include "images.h"

#include <string.h>

static vh_camera sized(vh_camera camera, const image *picture) {
  camera.width = picture->width;
  camera.height = picture->height;
  return camera;
}

static bool read_color(const listed_frame *listed, decoded_frame *decoded, failure *why) {
  const sensor *from = listed->sensor;
  const image *depth = &decoded->depth, *color = &decoded->color;
  if (!read_color_image(listed->color_path, &decoded->color, why)) return false;
  decoded->frame.color = color->pixels;
  if (from->color_camera.fx != 0) {
    decoded->frame.color_camera = sized(from->color_camera, color);
    memcpy(decoded->frame.color_from_depth, from->color_from_depth, sizeof from->color_from_depth);
    return true;
  }
  return (color->width == depth->width && color->height == depth->height) ||
         FAIL(why, "%s: is %d x %d, but its depth image is %d x %d; they must be of one size",
              listed->color_path, color->width, color->height, depth->width, depth->height);
}

bool read_images(const listed_frame *listed, decoded_frame *decoded, failure *why) {
  if (!read_depth_image(listed->path, &decoded->depth, why)) return false;
  decoded->frame.depth = decoded->depth.pixels;
  decoded->frame.camera = sized(listed->sensor->camera, &decoded->depth);
  decoded->frame.depth_units_per_m = listed->sensor->depth_units_per_m;
  return !listed->color_path || read_color(listed, decoded, why);
}
