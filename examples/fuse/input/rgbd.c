#include "rgbd.h"

#include "images.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static vh_camera sized(vh_camera camera, const image *picture) {
  camera.width = picture->width;
  camera.height = picture->height;
  return camera;
}

/* Intrinsics for another resolution put the principal point to the same side on both axes, which
 * a crop seldom does. */
static bool fits(const vh_camera *camera, const image *picture) {
  if (camera->width) return camera->width == picture->width && camera->height == picture->height;
  const double x = (camera->cx + 0.5) / picture->width - 0.5;
  const double y = (camera->cy + 0.5) / picture->height - 0.5;
  const double most = fmax(fabs(x), fabs(y)), least = x * y > 0 ? fmin(fabs(x), fabs(y)) : 0;
  const bool is_too_wide = /* over 168 degrees */
      20 * fabs(camera->fx) < picture->width || 20 * fabs(camera->fy) < picture->height;
  return most < 0.45 && (most < 0.2 || least < 0.1) && !is_too_wide;
}

static bool explain_misfit(const listed_frame *listed, const image *depth, failure *why) {
  const vh_camera *camera = &listed->sensor->camera;
  char size[64] = "";
  if (camera->width) snprintf(size, sizeof size, " for %d x %d", camera->width, camera->height);
  return FAIL(why,
              "%s: is %d x %d, and the camera's intrinsics do not fit that: %g,%g,%g,%g%s from %s; "
              "give the right --intrinsics fx,fy,cx,cy, or --no-checks if the image is cropped",
              listed->path, depth->width, depth->height, camera->fx, camera->fy, camera->cx,
              camera->cy, size, listed->sensor->origin);
}

static bool read_color(const listed_frame *listed, decoded_frame *decoded, failure *why) {
  const sensor *from = listed->sensor;
  const image *depth = &decoded->depth, *color = &decoded->color;
  if (!read_color_image(listed->color_path, &decoded->color, why)) return false;
  decoded->frame.color = color->pixels;
  /* Colour that was resampled to the depth image often keeps the old camera's file beside it. */
  const bool is_same_size = color->width == depth->width && color->height == depth->height;
  const bool has_camera = from->color_camera.fx != 0;
  if (has_camera && (fits(&from->color_camera, color) || (from->is_trusted && !is_same_size))) {
    decoded->frame.color_camera = sized(from->color_camera, color);
    memcpy(decoded->frame.color_from_depth, from->color_from_depth, sizeof from->color_from_depth);
    return true;
  }
  return is_same_size || FAIL(why,
                              "%s: is %d x %d, %s its depth image is %d x %d; give --color images "
                              "that are registered to the depth",
                              listed->color_path, color->width, color->height,
                              has_camera ? "which its intrinsics do not fit, and" : "but",
                              depth->width, depth->height);
}

bool read_images(const listed_frame *listed, decoded_frame *decoded, failure *why) {
  if (!read_depth_image(listed->path, &decoded->depth, why)) return false;
  if (!listed->sensor->is_trusted && !fits(&listed->sensor->camera, &decoded->depth))
    return explain_misfit(listed, &decoded->depth, why);
  decoded->frame.depth = decoded->depth.pixels;
  decoded->frame.camera = sized(listed->sensor->camera, &decoded->depth);
  decoded->frame.depth_units_per_m = listed->sensor->depth_units_per_m;
  return !listed->color_path || read_color(listed, decoded, why);
}
