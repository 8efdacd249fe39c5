/* The image pyramids of a frame and of the model, which is a ray cast of the grid.
 *
 * They hold nearness, 1 / depth, because that is linear across the image of a plane: its mean over
 * a square of pixels is exact there, and its gradient gives the plane. */
#ifndef VH_KERNELS_TRACK_PYRAMID_H
#define VH_KERNELS_TRACK_PYRAMID_H

#include "kernels/grid/image.h"
#include "rigid.h"

#define VH_TRACK_LEVELS 6
#define VH_TRACK_PIXELS (1 << 17) /* the most in the finest level; larger frames are shrunk */
#define VH_NO_BRIGHTNESS (-1.0f)

typedef struct vh_texel {
  VH_ALIGNED(8) float nearness; /* in 1 / voxels, or 0 for no reading */
  float brightness;             /* 0 to 255, or VH_NO_BRIGHTNESS */
} vh_texel;

/* A pixel of the model, with all that a point that lands on it needs. */
typedef struct vh_facet {
  VH_ALIGNED(16) float normal[3]; /* away from the camera; zero if there is no plane */
  float offset;                   /* normal . point, for points on the plane */
  float nearness, brightness;
  float slope[2]; /* of the brightness, for each pixel */
} vh_facet;

typedef struct vh_level {
  int width, height;
  uint32_t first; /* its place in each pyramid */
  float fx, fy, cx, cy, inverse_fx, inverse_fy;
} vh_level;

VH_INLINE uint32_t vh_level_pixels(const vh_level *level) {
  return (uint32_t)level->width * (uint32_t)level->height;
}

typedef struct vh_pyramids {
  vh_level levels[VH_TRACK_LEVELS]; /* the finest first */
  int level_count;
  vh_texel *frame, *model;
  vh_facet *facets; /* the model's, and from `own_first` those of one level of the frame */
  int own_level;
  uint32_t own_first;
} vh_pyramids;

/* ---- Means of pixels, some of which are missing ---- */

typedef struct vh_texel_sum {
  float nearness, brightness, readings, colors;
} vh_texel_sum;

VH_INLINE void vh_texel_add(vh_texel_sum *sum, vh_texel texel, float weight) {
  const float reading = texel.nearness > 0 ? weight : 0, color = texel.brightness >= 0 ? weight : 0;
  sum->nearness += reading * texel.nearness, sum->readings += reading;
  sum->brightness += color * texel.brightness, sum->colors += color;
}

/* A mean of fewer than `least` pixels would belong to a place far from their square's centre. */
VH_INLINE vh_texel vh_texel_mean(vh_texel_sum sum, float least) {
  vh_texel mean = {sum.readings >= least ? sum.nearness / sum.readings : 0,
                   sum.colors >= least ? sum.brightness / sum.colors : VH_NO_BRIGHTNESS};
  return mean;
}

/* `color` is a vh_pixel's. Pixels with no depth give no colour either, as in the model. */
VH_INLINE vh_texel vh_texel_of(float depth, uint32_t color) {
  const uint32_t luma = 77 * vh_byte_of(color, VH_RED_BYTE) +
                        150 * vh_byte_of(color, VH_GREEN_BYTE) +
                        29 * vh_byte_of(color, VH_BLUE_BYTE);
  const bool valid = depth >= 1; /* nearer than a voxel, there is nothing to align to */
  vh_texel texel = {valid ? 1 / depth : 0, valid && color ? (float)luma / 256 : VH_NO_BRIGHTNESS};
  return texel;
}

/* ---- The finest level ---- */

typedef struct vh_intake {
  vh_level level;
  int shrink; /* the side of the square of the frame's pixels that make one here */
  vh_images images, cast;
  vh_texel *frame, *model;
} vh_intake;

/* The pass's tally holds, from the lowest bit up: the sum of the readings' depths in voxels, which
 * a frame's limits keep below 2^13 each; their count; and the model's hits among every fourth
 * pixel. */
#define VH_READINGS_SHIFT 30
#define VH_HITS_SHIFT 48

/* What a pinhole camera would have seen at a pixel. */
VH_INLINE vh_texel vh_read_texel(const vh_images *images, int u, int v) {
  vh_landing at = {u, v, true};
  if (images->lens.distorts) {
    const vh_point2 real = vh_real_pixel(&images->lens, (float)u, (float)v);
    at = vh_land(images->width, images->height, real.x + 0.5f, real.y + 0.5f, real.valid);
  }
  vh_aim unused;
  const vh_pixel pixel = vh_read_pixel(images, at.u, at.v, &unused);
  return vh_texel_of(at.seen ? pixel.depth : 0, pixel.color);
}

VH_INLINE uint64_t vh_pass_track_intake(const vh_intake *job, size_t pixel) {
  const int u = (int)pixel % job->level.width, v = (int)pixel / job->level.width, n = job->shrink;
  vh_texel_sum sum = {0, 0, 0, 0};
  for (int j = 0; j < n; j++)
    for (int i = 0; i < n; i++)
      vh_texel_add(&sum, vh_read_texel(&job->images, n * u + i, n * v + j), 1);
  const vh_texel texel = job->frame[pixel] = vh_texel_mean(sum, (float)(n * n) / 2);
  const vh_texel cast = job->model[pixel] = vh_read_texel(&job->cast, u, v);
  const uint64_t hit = (uint64_t)(cast.nearness > 0 && pixel % 4 == 0) << VH_HITS_SHIFT;
  if (!(texel.nearness > 0)) return hit;
  return hit | (uint64_t)1 << VH_READINGS_SHIFT | (uint32_t)rintf(1 / texel.nearness);
}

/* ---- Coarser levels ---- */

typedef struct vh_halving {
  vh_level from, to;
  vh_texel *frame, *model;
} vh_halving;

/* Nearness is the mean of 2 x 2 pixels. That blurs edges, alike in frame and model, which lets them
 * attract from afar. Brightness takes a tent of 4 x 4, or a fine pattern would alias into a coarse
 * one that moves another way. */
VH_INLINE uint64_t vh_pass_track_halve(const vh_halving *job, size_t element) {
  const int pixel = (int)(element / 2), u = pixel % job->to.width, v = pixel / job->to.width;
  vh_texel *texels = element % 2 ? job->model : job->frame;
  vh_texel_sum square = {0, 0, 0, 0}, tent = {0, 0, 0, 0};
  VH_EACH(j, 4) VH_EACH(i, 4) {
    const int x = VH_MIN(VH_MAX(2 * u - 1 + i, 0), job->from.width - 1);
    const int y = VH_MIN(VH_MAX(2 * v - 1 + j, 0), job->from.height - 1);
    const vh_texel texel = texels[job->from.first + (uint32_t)(y * job->from.width + x)];
    const int weight = (i % 3 ? 3 : 1) * (j % 3 ? 3 : 1);
    vh_texel_add(&tent, texel, (float)weight / 16);
    if (weight == 9) vh_texel_add(&square, texel, 1);
  }
  const vh_texel halved = {vh_texel_mean(square, 2).nearness, vh_texel_mean(tent, 2).brightness};
  texels[job->to.first + (uint32_t)pixel] = halved;
  return 0;
}

/* ---- Planes ---- */

/* A central difference, or a one-sided one beside a value that is not above `none`. */
VH_INLINE float vh_difference(float before, float here, float after, float none, bool *known) {
  const bool has_before = before > none, has_after = after > none;
  *known &= here > none && (has_before || has_after);
  return ((has_after ? after : here) - (has_before ? before : here)) *
         (has_before && has_after ? 0.5f : 1);
}

VH_INLINE uint64_t vh_pass_track_facets(const vh_pyramids *job, size_t element) {
  const float least_cosine = 0.12f; /* a plane seen more nearly edge on is a step in depth */
  const bool is_own = element >= job->own_first;
  vh_level level = job->levels[0];
  VH_UNROLL
  for (int i = 1; i < VH_TRACK_LEVELS; i++)
    if (is_own ? i == job->own_level : i < job->level_count && element >= job->levels[i].first)
      level = job->levels[i];
  const int pixel = (int)(element - (is_own ? job->own_first : level.first));
  const int u = pixel % level.width, v = pixel / level.width;
  const vh_texel *at = (is_own ? job->frame : job->model) + level.first + pixel;
  const vh_texel here = *at, none = {0, VH_NO_BRIGHTNESS};
  const vh_texel left = u ? at[-1] : none, right = u + 1 < level.width ? at[1] : none;
  const vh_texel up = v ? at[-level.width] : none;
  const vh_texel down = v + 1 < level.height ? at[level.width] : none;

  /* On a plane, nearness = a x + b y + c at the ray (x, y, 1), and (a, b, c) is its normal. */
  bool flat = true, shaded = true;
  const float x = ((float)u - level.cx) * level.inverse_fx;
  const float y = ((float)v - level.cy) * level.inverse_fy;
  const float a = vh_difference(left.nearness, here.nearness, right.nearness, 0, &flat) * level.fx;
  const float b = vh_difference(up.nearness, here.nearness, down.nearness, 0, &flat) * level.fy;
  const float c = here.nearness - a * x - b * y, length = sqrtf(a * a + b * b + c * c);
  const float offset = flat && here.nearness > least_cosine * length ? 1 / length : 0;
  const float across =
      vh_difference(left.brightness, here.brightness, right.brightness, VH_NO_BRIGHTNESS, &shaded);
  const float along =
      vh_difference(up.brightness, here.brightness, down.brightness, VH_NO_BRIGHTNESS, &shaded);
  const vh_facet facet = {{a * offset, b * offset, c * offset},
                          offset,
                          here.nearness,
                          shaded ? here.brightness : VH_NO_BRIGHTNESS,
                          {across, along}};
  job->facets[element] = facet;
  return 0;
}

#endif
