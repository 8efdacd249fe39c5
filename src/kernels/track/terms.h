/* What one pixel of a frame adds to the normal equations of a Gauss-Newton step.
 *
 * It has two rows: its distance from the model's plane, and its difference in brightness. Lengths
 * are taken as shares of the depth, so nothing depends on the scene's size. The rows are rounded to
 * integers, so their products add up to the same sums in any order. */
#ifndef VH_KERNELS_TRACK_TERMS_H
#define VH_KERNELS_TRACK_TERMS_H

#include "pyramid.h"
#include "rigid.h"

#define VH_ROW_UNIT 4096.0f     /* a row's 1, before rounding */
#define VH_ROW_LIMIT 1048576.0f /* 2^18 rows of products of these fit in 63 bits */
#define VH_TALLY_UNIT 256.0f

typedef enum vh_tally {
  VH_OVERLAP, /* pixels that land on the model */
  VH_MASS,    /* their weights before any is taken for an outlier, in VH_TALLY_UNITs */
  VH_INLIERS,
  VH_INTRUDERS, /* outliers in front of the model */
  VH_SQUARES,   /* of the inliers' distances in voxels, in VH_TALLY_UNITs squared */
  VH_AGREEMENT, /* from 0 to VH_TALLY_UNIT for each pixel */
  VH_LIT,       /* pixels whose brightness is compared, and the moments of frame's and model's */
  VH_LIT_F,
  VH_LIT_M,
  VH_LIT_FF,
  VH_LIT_MM,
  VH_LIT_FM,
  VH_TALLIES
} vh_tally;

/* The sums are the lower triangle of J^T J, then J^T r as its seventh row, then the tallies. */
#define VH_PRODUCTS 27
#define VH_SUMS (VH_PRODUCTS + VH_TALLIES)

/* All that is the same for the pixels of one iteration. */
typedef struct vh_warp {
  vh_level level;
  uint32_t first_facet;
  float inverse_width; /* good enough to divide any pixel's number by */
  float motion[3][4];  /* the model's camera from the frame's, in voxels */
  float depth;         /* the frame's mean, which is the unit of a step's shift */
  float inverse_range; /* one over the frame's maximum depth */
  float pivot;         /* the depth of the point that a step turns about */
  float gain;          /* takes the frame's exposure to the model's */
  float reach;         /* the relative distance at which a pixel's weight is a quarter */
  float inverse_reach;
  float color_weight; /* the relative distance that counts as much as one level of brightness */
} vh_warp;

typedef struct vh_terms {
  int32_t rows[2][7]; /* by turn, by shift, and the residual in reaches */
  int32_t tallies[VH_TALLIES];
} vh_terms;

VH_INLINE float vh_limit(float x, float low, float high) {
  x = x > low ? x : low; /* also for NaN */
  return x < high ? x : high;
}

/* The row of a residual whose gradient with respect to the point is `by`. */
VH_INLINE void vh_make_row(const vh_warp *warp, const float point[3], const float by[3],
                           float residual, float weight, int32_t row[7]) {
  const float scale = weight * VH_ROW_UNIT, x = by[0] * scale, y = by[1] * scale, z = by[2] * scale;
  const float ahead = point[2] - warp->pivot;
  const float exact[7] = {fmaf(point[1], z, -ahead * y),
                          fmaf(ahead, x, -point[0] * z),
                          fmaf(point[0], y, -point[1] * x),
                          x * warp->depth,
                          y * warp->depth,
                          z * warp->depth,
                          residual * warp->inverse_reach * scale};
  VH_EACH(k, 7) row[k] = (int32_t)rintf(vh_limit(exact[k], -VH_ROW_LIMIT, VH_ROW_LIMIT));
}

/* The root of the Geman-McClure weight, which falls so fast that outliers have no pull. */
VH_INLINE float vh_trust(float x) { return vh_reciprocal(fmaf(x, x, 1)); }

/* It has no branch, so that a CPU's loop vectorises. `facets` are the level's. */
VH_INLINE vh_terms vh_pixel_terms(const vh_warp *warp, const vh_facet *facets, const vh_texel *own,
                                  int pixel) {
  const float color_reach = 30;     /* levels of brightness */
  const float inlier_share = 0.02f; /* of the depth, to which half a voxel is added */
  const vh_level *level = &warp->level;
  const vh_texel texel = {own->nearness, own->brightness};
  const int v = (int)(((float)pixel + 0.5f) * warp->inverse_width), u = pixel - v * level->width;
  const float depth = vh_reciprocal(vh_limit(texel.nearness, 1e-6f, 1));
  const float own_x = ((float)u - level->cx) * level->inverse_fx * depth;
  const float own_y = ((float)v - level->cy) * level->inverse_fy * depth;
  float point[3];
  VH_EACH(i, 3) point[i] = vh_affine(warp->motion[i], own_x, own_y, depth);

  const float nearness = vh_reciprocal(point[2] > 1 ? point[2] : 1);
  const float x = point[0] * nearness, y = point[1] * nearness;
  const float at_u = fmaf(x, level->fx, level->cx), at_v = fmaf(y, level->fy, level->cy);
  const float near_u = rintf(vh_limit(at_u, 0, (float)(level->width - 1)));
  const float near_v = rintf(vh_limit(at_v, 0, (float)(level->height - 1)));
  const float du = at_u - near_u, dv = at_v - near_v;
  const vh_facet *facet = facets + ((int)near_v * level->width + (int)near_u);
  const float normal[3] = {facet->normal[0], facet->normal[1], facet->normal[2]};
  const float offset = facet->offset, seen = facet->nearness, shade = facet->brightness;
  const float slope_u = facet->slope[0], slope_v = facet->slope[1];
  const bool lands = (texel.nearness > 0) & (point[2] > 1) & (fabsf(du) <= 0.5f) &
                     (fabsf(dv) <= 0.5f) & (seen > 0);

  /* Near readings are the more precise. Those near the maximum depth fade out, as cutting their
   * noise off on one side has biased both them and the model. */
  const float worth = vh_limit((1 - depth * warp->inverse_range) * 8, 0, 1) *
                      vh_limit(fmaf(warp->depth * texel.nearness, 0.5f, 0.5f), 0, 2);
  vh_terms terms;
  const bool on_plane = lands & (offset > 0);
  const float distance =
      fmaf(normal[0], point[0], fmaf(normal[1], point[1], fmaf(normal[2], point[2], -offset)));
  const float gap = fmaf(point[2], seen, -1); /* along the ray, as a share of the depth */
  const float apart = vh_trust(gap * warp->inverse_reach * 0.25f);
  const float trust = on_plane ? vh_trust(distance * nearness * warp->inverse_reach) : 0;
  const float by_plane[3] = {normal[0] * nearness, normal[1] * nearness, normal[2] * nearness};
  vh_make_row(warp, point, by_plane, distance * nearness, trust * worth, terms.rows[0]);

  const bool lit = lands & (texel.brightness >= 0) & (shade >= 0);
  const float expected = vh_limit(fmaf(slope_u, du, fmaf(slope_v, dv, shade)), 0, 255);
  const float difference = fmaf(-warp->gain, texel.brightness, expected);
  /* On a sharp edge the slope is a poor guess, and would favour whole pixels of motion. */
  const float leeway = color_reach + fabsf(slope_u) + fabsf(slope_v);
  const float color_trust = lit ? vh_trust(difference * vh_reciprocal(leeway)) : 0;
  const float by_x = slope_u * level->fx * nearness, by_y = slope_v * level->fy * nearness;
  const float by_color[3] = {by_x, by_y, -fmaf(by_x, x, by_y * y)};
  vh_make_row(warp, point, by_color, difference, color_trust * apart * worth * warp->color_weight,
              terms.rows[1]);

  const bool is_inlier = on_plane & (fabsf(distance) <= fmaf(point[2], inlier_share, 0.5f));
  const int32_t error =
      (int32_t)(is_inlier ? vh_limit(fabsf(distance), 0, 180) * VH_TALLY_UNIT : 0);
  const bool compares = lit & (apart > 0.5f);
  const int32_t f = (int32_t)(compares ? texel.brightness + 0.5f : 0);
  const int32_t m = (int32_t)(compares ? expected + 0.5f : 0);
  int32_t *tallies = terms.tallies;
  tallies[VH_OVERLAP] = on_plane, tallies[VH_INLIERS] = is_inlier;
  tallies[VH_MASS] = (int32_t)(on_plane ? worth * worth * VH_TALLY_UNIT : 0);
  tallies[VH_INTRUDERS] = on_plane & !is_inlier & (distance < 0);
  tallies[VH_SQUARES] = error * error;
  const float agreement = trust * (lit ? color_trust : 1);
  tallies[VH_AGREEMENT] = (int32_t)(agreement * agreement * VH_TALLY_UNIT);
  tallies[VH_LIT] = compares, tallies[VH_LIT_F] = f, tallies[VH_LIT_M] = m;
  tallies[VH_LIT_FF] = f * f, tallies[VH_LIT_MM] = m * m, tallies[VH_LIT_FM] = f * m;
  return terms;
}

#endif
