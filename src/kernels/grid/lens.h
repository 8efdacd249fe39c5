/* Brown-Conrady distortion. "Ideal" is where a pinhole camera would see a point.
 *
 * The polynomial turns back on itself at some radius, and would fold what lies beyond into the
 * image. So it holds only in a disc where it stretches every direction by `least_stretch` or more.
 * Its Jacobian is symmetric, so there |distort(a) - distort(b)| >= least_stretch * |a - b|. */
#ifndef VH_KERNELS_GRID_LENS_H
#define VH_KERNELS_GRID_LENS_H

#include <math.h>
#include <voxhash/detail/portable.h>

#define VH_UNDISTORT_STEPS 6
#define VH_UNDISTORT_PIXELS 0.02f /* the most by which a pixel's ray may miss its centre */

/* Made by vh_camera_check. Radii are at depth 1, so they hold for a scaled image too. */
typedef struct vh_lens {
  bool distorts; /* if not, the functions below are not needed, and must not be used */
  float fx, fy, cx, cy, inverse_fx, inverse_fy;
  float k1, k2, k3, p1, p2;
  float radius2; /* of the disc, squared */
  float least_stretch;
  float central_stretch, stretch_loss; /* round a ray at r it is also at least central - loss r^2 */
  float pixel_radius;                  /* in pixels: half the diagonal, and the tolerance */
  float tolerance2;                    /* VH_UNDISTORT_PIXELS at depth 1, squared */
} vh_lens;

/* A point at depth 1, or a pixel. If it is not `valid`, x and y may be anything, NaN included. */
typedef struct vh_point2 {
  float x, y;
  bool valid;
} vh_point2;

/* 1 / x to within an ulp, for positive x of ordinary size: a guess from the bits, within 6%, and
 * two Newton steps. A GPU's exact division branches, which keeps a thread's loads from overlapping.
 */
VH_INLINE float vh_reciprocal(float x) {
  float guess = vh_float_of_bits(0x7ef311c7u - vh_bits_of_float(x));
  float error = fmaf(-x, guess, 1);
  guess = fmaf(guess, fmaf(error, error, error), guess);
  return fmaf(guess, fmaf(-x, guess, 1), guess);
}

/* The model is (x, y) * gain + (p2, p1) * r2. */
VH_INLINE float vh_lens_gain(const vh_lens *lens, float x, float y, float r2) {
  float radial = fmaf(fmaf(fmaf(lens->k3, r2, lens->k2), r2, lens->k1), r2, 1);
  return fmaf(2, fmaf(lens->p2, x, lens->p1 * y), radial);
}

/* From an ideal point at depth 1 to where the lens shows it. */
VH_INLINE vh_point2 vh_distort(const vh_lens *lens, float x, float y) {
  float r2 = fmaf(x, x, y * y), gain = vh_lens_gain(lens, x, y, r2);
  vh_point2 shown = {fmaf(x, gain, lens->p2 * r2), fmaf(y, gain, lens->p1 * r2),
                     r2 <= lens->radius2};
  return shown;
}

/* The inverse, by Newton's method. A fixed number of steps lets a CPU's loop vectorise. */
VH_INLINE vh_point2 vh_undistort(const vh_lens *lens, float shown_x, float shown_y) {
  const float shown2 = fmaf(shown_x, shown_x, shown_y * shown_y);
  const float inward = shown2 > lens->radius2 ? lens->radius2 * vh_reciprocal(shown2) : 1;
  float x = shown_x * inward, y = shown_y * inward;
  VH_UNROLL
  for (int step = 0; step < VH_UNDISTORT_STEPS; step++) {
    const vh_point2 at = vh_distort(lens, x, y);
    float r2 = fmaf(x, x, y * y), gain = vh_lens_gain(lens, x, y, r2);
    float slope = fmaf(fmaf(6 * lens->k3, r2, 4 * lens->k2), r2, 2 * lens->k1);
    float xx = fmaf(x, fmaf(x, slope, 4 * lens->p2), gain);
    float yy = fmaf(y, fmaf(y, slope, 4 * lens->p1), gain);
    float xy = fmaf(x, fmaf(y, slope, 2 * lens->p1), 2 * lens->p2 * y);
    float scale = vh_reciprocal(fmaf(xx, yy, -xy * xy)), dx = shown_x - at.x, dy = shown_y - at.y;
    x = fmaf(fmaf(yy, dx, -xy * dy), scale, x);
    y = fmaf(fmaf(xx, dy, -xy * dx), scale, y);
  }
  const vh_point2 at = vh_distort(lens, x, y);
  const float dx = shown_x - at.x, dy = shown_y - at.y;
  const bool is_near = fmaf(dx, dx, dy * dy) <= lens->tolerance2;
  vh_point2 ideal = {x, y, (bool)(at.valid & is_near)};
  return ideal;
}

VH_INLINE vh_point2 vh_point_in_pixels(const vh_lens *lens, vh_point2 point) {
  vh_point2 pixel = {fmaf(point.x, lens->fx, lens->cx), fmaf(point.y, lens->fy, lens->cy),
                     point.valid};
  return pixel;
}

/* The same two in pixels, with centres at integers. A vh_view works in ideal pixels. */
VH_INLINE vh_point2 vh_real_pixel(const vh_lens *lens, float u, float v) {
  return vh_point_in_pixels(
      lens, vh_distort(lens, (u - lens->cx) * lens->inverse_fx, (v - lens->cy) * lens->inverse_fy));
}

VH_INLINE vh_point2 vh_ideal_pixel(const vh_lens *lens, float u, float v) {
  return vh_point_in_pixels(lens, vh_undistort(lens, (u - lens->cx) * lens->inverse_fx,
                                               (v - lens->cy) * lens->inverse_fy));
}

/* In ideal pixels, how far from this one are the points that round to the same real pixel. */
VH_INLINE float vh_half_width(const vh_lens *lens, float ideal_u, float ideal_v) {
  float x = (ideal_u - lens->cx) * lens->inverse_fx, y = (ideal_v - lens->cy) * lens->inverse_fy;
  float stretch = fmaf(-lens->stretch_loss, fmaf(x, x, y * y), lens->central_stretch);
  return lens->pixel_radius * vh_reciprocal(VH_MAX(stretch, lens->least_stretch));
}

#endif
