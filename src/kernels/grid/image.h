/* Reading a frame's pixels, whatever their format, into one common form. */
#ifndef VH_KERNELS_GRID_IMAGE_H
#define VH_KERNELS_GRID_IMAGE_H

#include "view.h"

#define VH_NO_READING (-1e30f)

typedef struct vh_pixel {
  VH_ALIGNED(8) float depth; /* in voxels, or VH_NO_READING */
  uint32_t color;            /* 0 for none */
} vh_pixel;

/* The bytes of a pixel's colour. Each lies as it does in its half of a voxel's words, so that
 * adding it takes no shift. */
enum { VH_GREEN_BYTE, VH_RED_BYTE, VH_COUNT_BYTE, VH_BLUE_BYTE };

VH_INLINE uint32_t vh_byte_of(uint32_t color, int byte) { return color >> 8 * byte & 255; }

typedef struct vh_color_camera {
  int width, height; /* of the colour image, also if it is registered */
  vh_lens lens;
  float from_depth[3][4]; /* in voxels */
} vh_color_camera;

typedef struct vh_images {
  const char *depth;
  const uint8_t *color; /* may be NULL */
  size_t depth_stride, color_stride;
  int width, height;
  bool is_float, is_bgr;
  int color_step;
  float max_reading, voxels_per_unit;
  /* A plain frame has none of the rest. */
  const uint8_t *mask;
  size_t mask_stride;
  bool color_is_apart; /* not registered: it has a camera of its own */
  vh_lens lens;
  vh_color_camera color_camera;
} vh_images;

VH_INLINE bool vh_images_are_plain(const vh_images *images) {
  return !images->mask && !images->color_is_apart && !images->lens.distorts;
}

/* These two read one image as it is stored. Unless the frame is plain, use vh_read_pixel. */
VH_INLINE float vh_read_depth(const vh_images *images, bool is_float, int u, int v) {
  const char *row = images->depth + (size_t)v * images->depth_stride;
  float reading = is_float ? ((const float *)row)[u] : (float)((const uint16_t *)row)[u];
  bool valid = (reading > 0) & (reading <= images->max_reading);
  return valid ? reading * images->voxels_per_unit : VH_NO_READING;
}

VH_INLINE uint32_t vh_read_color(const vh_images *images, int step, int u, int v) {
  const uint8_t *color = images->color + (size_t)v * images->color_stride + (ptrdiff_t)u * step;
  const uint32_t first = color[0], green = color[1], last = color[2];
  return first << 8 * (images->is_bgr ? VH_BLUE_BYTE : VH_RED_BYTE) | green << 8 * VH_GREEN_BYTE |
         last << 8 * (images->is_bgr ? VH_RED_BYTE : VH_BLUE_BYTE) | 1u << 8 * VH_COUNT_BYTE;
}

VH_INLINE float vh_mask_depth(const vh_images *images, int u, int v, float depth) {
  return images->mask[(size_t)v * images->mask_stride + (size_t)u] ? depth : VH_NO_READING;
}

/* Where a pixel looks: a square of ideal pixels around all that rounds to it. */
typedef struct vh_aim {
  float u, v, half_width;
  bool valid; /* if not, the pixel has no reading */
} vh_aim;

VH_INLINE vh_aim vh_aim_of(const vh_lens *lens, bool distorts, int u, int v) {
  vh_aim aim = {(float)u, (float)v, 0.5f, true};
  if (!distorts) return aim;
  const vh_point2 ideal = vh_ideal_pixel(lens, aim.u, aim.v);
  aim.u = ideal.valid ? ideal.x : lens->cx, aim.v = ideal.valid ? ideal.y : lens->cy;
  aim.half_width = vh_half_width(lens, aim.u, aim.v), aim.valid = ideal.valid;
  return aim;
}

/* A pixel of an image, or pixel (0, 0) and not `seen`. */
typedef struct vh_landing {
  int32_t u, v;
  bool seen;
} vh_landing;

/* `u` and `v` count from the image's corner, half a pixel before the first centre. One comparison
 * of bits checks both ends, since those of negative numbers and NaN are above any side's. */
VH_INLINE bool vh_lands(int width, int height, float u, float v, bool valid) {
  const bool across = vh_bits_of_float(u) < vh_bits_of_float((float)width);
  const bool down = vh_bits_of_float(v) < vh_bits_of_float((float)height);
  return valid & across & down;
}

VH_INLINE vh_landing vh_land(int width, int height, float u, float v, bool valid) {
  const bool seen = vh_lands(width, height, u, v, valid);
  vh_landing landing = {(int32_t)(seen ? u : 0), (int32_t)(seen ? v : 0), seen};
  return landing;
}

/* Where the colour camera shows the point that a depth pixel measured. */
VH_INLINE vh_landing vh_land_in_color(const vh_images *images, bool distorts, float u, float v,
                                      float depth) {
  const vh_color_camera *camera = &images->color_camera;
  const float x = (u - images->lens.cx) * images->lens.inverse_fx * depth;
  const float y = (v - images->lens.cy) * images->lens.inverse_fy * depth;
  const float z = vh_affine(camera->from_depth[2], x, y, depth), inverse = vh_reciprocal(z);
  vh_point2 at = {vh_affine(camera->from_depth[0], x, y, depth) * inverse,
                  vh_affine(camera->from_depth[1], x, y, depth) * inverse, true};
  if (distorts) at = vh_distort(&camera->lens, at.x, at.y);
  at = vh_point_in_pixels(&camera->lens, at);
  return vh_land(camera->width, camera->height, at.x + 0.5f, at.y + 0.5f,
                 at.valid & (depth > 0) & (z > 0));
}

VH_INLINE uint32_t vh_color_at(const vh_images *images, vh_landing landing) {
  const uint32_t color = vh_read_color(images, images->color_step, landing.u, landing.v);
  return landing.seen ? color : 0;
}

/* A depth pixel of any frame, masked, with its colour. `aim` is out. */
VH_INLINE vh_pixel vh_read_pixel(const vh_images *images, int u, int v, vh_aim *aim) {
  vh_pixel pixel = {0, 0};
  if (images->color && !images->color_is_apart)
    pixel.color = vh_read_color(images, images->color_step, u, v);
  pixel.depth = vh_read_depth(images, images->is_float, u, v);
  if (images->mask) pixel.depth = vh_mask_depth(images, u, v, pixel.depth);
  *aim = vh_aim_of(&images->lens, images->lens.distorts, u, v);
  pixel.depth = aim->valid ? pixel.depth : VH_NO_READING;
  if (images->color_is_apart)
    pixel.color = vh_color_at(images, vh_land_in_color(images, images->color_camera.lens.distorts,
                                                       aim->u, aim->v, pixel.depth));
  return pixel;
}

#endif
