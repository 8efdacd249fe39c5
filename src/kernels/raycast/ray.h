/* One ray's steps, free of branches and of memory, so that a CPU can take many rays at once.
 *
 * A ray samples the voxel at whole numbers of voxels from the eye, its "range", until it passes
 * from one in front of a surface to one behind it. It then closes in on the interpolated zero. In
 * unobserved space it samples the even ranges, so leaping over what is known to be empty changes no
 * bit of the result. A `view` here is of a camera with focal lengths of 1. */
#ifndef VH_KERNELS_RAYCAST_RAY_H
#define VH_KERNELS_RAYCAST_RAY_H

#include "slices.h"

#define VH_NEWTON_STEPS 2

/* Depths are in voxels. */
typedef struct vh_depth_limits {
  float least, most;
} vh_depth_limits;

typedef struct vh_ray {
  float direction[3]; /* of length 1 */
  float pace[3];      /* about its reciprocal, and never larger */
  float across[2];    /* x / z and y / z in the camera's frame */
  float depth_per_range;
  int32_t start, end; /* ranges: the first to sample, which is even, and the last */
} vh_ray;

VH_INLINE float vh_dot(const float *p, const float *q) {
  return fmaf(p[0], q[0], fmaf(p[1], q[1], p[2] * q[2]));
}

/* Where a pixel looks, on the plane at depth 1. */
VH_INLINE vh_point2 vh_pixel_across(const vh_lens *lens, bool distorts, int u, int v) {
  const vh_point2 shown = {((float)u - lens->cx) * lens->inverse_fx,
                           ((float)v - lens->cy) * lens->inverse_fy, true};
  return distorts ? vh_undistort(lens, shown.x, shown.y) : shown;
}

/* A pixel that the lens gives no direction has a ray that ends before it starts. */
VH_INLINE vh_ray vh_ray_of(const vh_view *view, vh_depth_limits limits, vh_point2 across) {
  vh_ray ray;
  ray.across[0] = across.valid ? across.x : 0, ray.across[1] = across.valid ? across.y : 0;
  VH_EACH_AXIS(a) {
    const float *by = view->rays[a];
    ray.direction[a] = fmaf(by[0], ray.across[0], fmaf(by[1], ray.across[1], by[2]));
  }
  const float length = sqrtf(vh_dot(ray.direction, ray.direction));
  ray.depth_per_range = vh_reciprocal(length);
  VH_EACH_AXIS(a) ray.direction[a] *= ray.depth_per_range;
  VH_EACH_AXIS(a) {
    ray.pace[a] = copysignf(vh_reciprocal(fabsf(ray.direction[a]) + 0x1p-20f), ray.direction[a]);
  }
  /* The sample behind a surface may be a stride past it, and refining moves a hit further. */
  const float start = limits.least * length, end = across.valid ? limits.most * length + 6 : -1;
  ray.start = (int32_t)VH_MIN(start, VH_MAX_RAY_VOXELS) & ~1;
  ray.end = (int32_t)VH_MIN(end, VH_MAX_RAY_VOXELS);
  return ray;
}

/* Relative to the view's home block. */
VH_INLINE float vh_ray_at(const vh_view *view, const vh_ray *ray, int axis, float range) {
  return fmaf(ray->direction[axis], range, view->eye[axis]);
}

VH_INLINE int32_t vh_voxel_at(const vh_view *view, int axis, float position) {
  return (int32_t)floorf(position) + vh_home_block(view, axis) * VH_BLOCK_SIDE;
}

/* Floats near this are whole numbers, so adding it rounds a position, and the sum's bits then
 * number its voxel. Rays name voxels by these "local" numbers, which spares a GPU its slow
 * conversions. */
#define VH_LOCAL_ZERO 0x1.8p23f

VH_INLINE int32_t vh_local_voxel(float position) {
  return (int32_t)vh_bits_of_float(
      VH_EITHER(__fadd_rd(position, VH_LOCAL_ZERO), floorf(position) + VH_LOCAL_ZERO));
}

/* Where that voxel begins. */
VH_INLINE float vh_local_position(int32_t voxel) {
  return vh_float_of_bits((uint32_t)voxel) - VH_LOCAL_ZERO;
}

/* What a local number exceeds the grid's by; a whole number of blocks. */
VH_INLINE int32_t vh_local_excess(const vh_view *view, int axis) {
  return (int32_t)vh_bits_of_float(VH_LOCAL_ZERO) - vh_home_block(view, axis) * VH_BLOCK_SIDE;
}

VH_INLINE void vh_ray_voxel(const vh_view *view, const vh_ray *ray, int32_t range, int32_t *voxel) {
  VH_EACH_AXIS(a) voxel[a] = vh_local_voxel(vh_ray_at(view, ray, a, (float)range));
}

/* ---- Marching ---- */

typedef struct vh_march {
  int32_t range, last; /* of the next sample and the one before */
  int32_t careful;     /* below this range, every sample is taken */
  vh_sums front;       /* the last sample if it was in front of a surface, else of no weight */
} vh_march;

VH_INLINE vh_march vh_march_start(const vh_ray *ray) {
  vh_march march = {ray->start, ray->start - 1, 0, {0, 0}};
  return march;
}

typedef struct vh_ray_sample {
  vh_sums sums;
  bool is_seen, is_front;
} vh_ray_sample;

VH_INLINE vh_ray_sample vh_ray_sample_of(const vh_field *field, uint64_t shape) {
  const bool is_seen = vh_is_observed(field, shape);
  vh_ray_sample sample = {vh_sums_of(shape), is_seen, vh_both(is_seen, vh_signed_sum(shape) >= 0)};
  return sample;
}

/* Between samples further apart, a crossing is too vague for refining to find. */
VH_INLINE bool vh_march_crosses(const vh_march *march, vh_ray_sample here) {
  const bool is_behind = vh_both(here.is_seen, !here.is_front);
  return vh_both(vh_both(march->front.weight > 0, is_behind), march->range - march->last <= 2);
}

/* Moves on from a sample that does not cross. A stride is at most four voxels, since a fused
 * distance says little about what lies beside the camera's own ray. */
VH_INLINE vh_march vh_march_step(vh_march march, vh_ray_sample sample, int32_t levels_per_stride) {
  const vh_sums here = sample.sums;
  const bool is_seen = sample.is_seen, is_front = sample.is_front;
  const bool was_front = march.front.weight > 0;
  const int32_t range = march.range, each = here.weight * levels_per_stride;
  int32_t reach = range + 4;
  VH_UNROLL
  for (int32_t k = 1; k < 4; k++) reach += (here.distance - k * each) >> 31;
  reach = vh_pick(range < march.careful, range + 1, vh_pick(is_seen, reach, (range | 1) + 1));
  /* A stride out of free space, or from the unobserved to behind a surface, may have gone over a
   * crossing. */
  const bool goes_back =
      vh_both(vh_both(!is_front, vh_either(is_seen, was_front)), range - march.last > 1);
  march.last = vh_pick(goes_back, vh_pick(was_front, march.last, range - 2), range);
  march.range = vh_pick(goes_back, march.last + 1, reach);
  march.careful = vh_pick(goes_back, range, march.careful);
  march.front.distance = vh_pick(goes_back, march.front.distance, here.distance);
  march.front.weight = vh_pick(goes_back, march.front.weight, vh_pick(is_front, here.weight, 0));
  return march;
}

/* After a step from an unobserved sample: whether the ray may go on from any even range
 * before which it would meet nothing. */
VH_INLINE bool vh_march_may_leap(const vh_march *march) {
  return vh_both(march->front.weight <= 0, march->last >= march->careful);
}

/* The next even range that may lie outside the block which the ray is in at `range`. */
VH_INLINE int32_t vh_range_past_block(const vh_view *view, const vh_ray *ray, int32_t range) {
  float room = 2 * VH_BLOCK_SIDE;
  VH_EACH_AXIS(a) {
    const float position = vh_ray_at(view, ray, a, (float)range);
    const float inside = position - vh_local_position(vh_local_voxel(position) & ~7);
    /* The face that the ray goes to is just under half a block from the middle. */
    const float pace = ray->pace[a], face = fmaf(4, pace, (4 - 1.0f / 64) * fabsf(pace));
    const float steps = fmaf(-inside, pace, face);
    room = VH_EITHER(fminf(room, steps), VH_MIN(room, steps));
  }
  return (range + (int32_t)VH_MAX(room, 0.0f) + 2) & ~1;
}

/* ---- Refining ---- */

/* About where a march that crosses does. */
VH_INLINE float vh_crossing_range(const vh_march *march, vh_sums here) {
  const float before = vh_mean_of(march->front), after = vh_mean_of(here);
  return fmaf((float)(march->range - march->last), after * vh_reciprocal(before - after),
              (float)march->range);
}

VH_INLINE vh_place_in_grid vh_place_on_ray(const vh_view *view, const vh_ray *ray, float range) {
  vh_place_in_grid place;
  VH_EACH_AXIS(a) {
    const float position = vh_ray_at(view, ray, a, range) - 0.5f;
    place.first[a] = vh_local_voxel(position);
    place.within[a] = position - vh_local_position(place.first[a]);
  }
  return place;
}

/* The steps shorten, so that noise cannot carry a hit far from the crossing. */
VH_INLINE float vh_newton_step(const vh_ray *ray, const vh_reading *reading, int step) {
  const float fall = -vh_dot(reading->gradient, ray->direction);
  const float most = 0.5f * (float)(VH_NEWTON_STEPS - step);
  const float move = fall > 0x1p-10f ? reading->distance * vh_reciprocal(fall) : 0;
  return move > most ? most : move < -most ? -most : move;
}

VH_INLINE bool vh_is_within(vh_depth_limits limits, const vh_ray *ray, float range) {
  const float depth = range * ray->depth_per_range;
  return (depth > limits.least) & (depth <= limits.most);
}

#endif
