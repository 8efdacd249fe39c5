/* Casting rays, in three steps:
 *
 *   aim    clears the slices, and reads a pose in device memory.
 *   splat  each block marks the tiles and slices that it may reach.
 *   cast   each ray marches until it passes from a voxel in front of a surface to one behind it,
 *          and then closes in on the zero of the interpolated distance.
 *
 * A ray samples at whole numbers of voxels from the eye, its "range". In unobserved space it takes
 * the even ones, so leaping over space that is known to be empty changes no bit of the result. */
#ifndef VH_KERNELS_GRID_RAYCAST_H
#define VH_KERNELS_GRID_RAYCAST_H

#include "kernels/map/store.h"
#include "slices.h"

/* On the device. */
typedef struct vh_cast_state {
  vh_view view; /* for a pose in device memory, with its fault */
  uint32_t pose_fault;
  uint32_t slices[VH_SLICE_WORDS * VH_MAX_TILES * VH_MAX_TILES];
} vh_cast_state;

typedef struct vh_casting {
  vh_field field;
  const uint32_t *occupied;
  const vh_map_state *map_state;
  vh_cast_state *state;
  vh_tiling tiling;
  uint32_t splatters, lane_bits; /* blocks splatted at a time, and the threads that share each */

  vh_view view;       /* of a camera with focal lengths of 1 */
  const double *pose; /* if in device memory; then state->view holds instead */
  uint64_t *latch;
  double voxel_size_m;
  int32_t width, height;
  vh_lens lens;
  float min_depth, max_depth; /* in voxels */
  int32_t levels_per_stride;  /* of distance, for each voxel that a ray may advance */

  bool in_camera_frame;
  float *depth, *vertices, *normals;
  vh_cell_outputs outputs;
} vh_casting;

VH_INLINE vh_view vh_unit_view(const double *pose, double voxel_size_m) {
  vh_optics optics;
  memset(&optics, 0, sizeof optics);
  optics.camera.fx = optics.camera.fy = 1;
  optics.voxel_size_m = voxel_size_m;
  return vh_view_of(&optics, pose);
}

/* One word of the slices. */
VH_INLINE uint64_t vh_pass_aim(const vh_casting *job, size_t word) {
  job->tiling.slices[word] = 0;
  if (word || !job->pose) return 0;
  double pose[16];
  for (int i = 0; i < 16; i++) pose[i] = job->pose[i];
  job->state->pose_fault = vh_pose_check(pose, job->voxel_size_m);
  if (job->state->pose_fault)
    vh_atomic_store64(job->latch, (uint64_t)VH_BAD_POSE << 32);
  else
    job->state->view = vh_unit_view(pose, job->voxel_size_m);
  return 0;
}

/* One thread's share of the blocks, whose number only the device knows. */
VH_INLINE uint64_t vh_pass_splat(const vh_casting *job, size_t thread) {
  if (job->pose && job->state->pose_fault) return 0;
  const vh_view view = job->pose ? job->state->view : job->view;
  const uint32_t end = job->map_state->end, lane = (uint32_t)thread & vh_below(job->lane_bits);
  for (uint32_t index = (uint32_t)(thread >> job->lane_bits); index < end;
       index += job->splatters) {
    const int32_t *key = (const int32_t *)job->field.table.keys + 3 * (size_t)index;
    vh_footprint footprint;
    if (vh_bit_test(job->occupied, index) && vh_footprint_of(&job->tiling, &view, key, &footprint))
      vh_mark_footprint(&job->tiling, &footprint, (int32_t)lane, 1 << job->lane_bits);
  }
  return 0;
}

/* ---- Cast ---- */

typedef struct vh_ray {
  float eye[3], direction[3]; /* the direction has length 1 */
  int32_t origin[3];          /* the voxel that `eye` is relative to */
  float across[2];            /* x / z and y / z in the camera's frame */
  float depth_per_range;
  uint32_t tile;
  int32_t start, end; /* ranges: the first to sample, which is even, and the last */
} vh_ray;

VH_INLINE float vh_dot(const float *p, const float *q) {
  return fmaf(p[0], q[0], fmaf(p[1], q[1], p[2] * q[2]));
}

/* Where a pixel looks, on the plane at depth 1. */
VH_INLINE vh_point2 vh_pixel_across(const vh_lens *lens, int u, int v) {
  const vh_point2 shown = {((float)u - lens->cx) * lens->inverse_fx,
                           ((float)v - lens->cy) * lens->inverse_fy, true};
  return lens->distorts ? vh_undistort(lens, shown.x, shown.y) : shown;
}

VH_INLINE vh_ray vh_ray_of(const vh_casting *job, const vh_view *view, vh_point2 across) {
  vh_ray ray;
  ray.across[0] = across.x, ray.across[1] = across.y;
  VH_EACH_AXIS(a) {
    const float *by = view->rays[a];
    ray.direction[a] = fmaf(by[0], ray.across[0], fmaf(by[1], ray.across[1], by[2]));
    ray.eye[a] = view->eye[a];
    ray.origin[a] = vh_home_block(view, a) * VH_BLOCK_SIDE;
  }
  const float length = sqrtf(vh_dot(ray.direction, ray.direction));
  ray.depth_per_range = vh_reciprocal(length);
  VH_EACH_AXIS(a) ray.direction[a] *= ray.depth_per_range;
  ray.tile = (uint32_t)(vh_tile_of(&job->tiling, 1, ray.across[1]) * job->tiling.count[0] +
                        vh_tile_of(&job->tiling, 0, ray.across[0]));
  /* Wider than the depths asked for, since refining moves a hit. */
  const float start = job->min_depth * length - 4, end = job->max_depth * length + 6;
  ray.start = (int32_t)(start > 0 ? VH_MIN(start, VH_MAX_RAY_VOXELS) : 0) & ~1;
  ray.end = (int32_t)VH_MIN(end, VH_MAX_RAY_VOXELS);
  return ray;
}

VH_INLINE float vh_ray_at(const vh_ray *ray, int axis, float range) {
  return fmaf(ray->direction[axis], range, ray->eye[axis]);
}

/* A range up to which the ray surely stays in the cursor's block. */
VH_INLINE int32_t vh_last_range_in_block(const vh_ray *ray, const vh_cursor *cursor,
                                         int32_t range) {
  float room = 2 * VH_BLOCK_SIDE;
  VH_EACH_AXIS(a) {
    const float inside =
        vh_ray_at(ray, a, (float)range) - (float)(cursor->key[a] * VH_BLOCK_SIDE - ray->origin[a]);
    const float ahead = (ray->direction[a] > 0 ? VH_BLOCK_SIDE - inside : inside) - 1.0f / 64;
    const float steps = ahead * vh_reciprocal(fabsf(ray->direction[a]) + 0x1p-20f);
    room = VH_MIN(room, steps);
  }
  return range + (int32_t)VH_MAX(room, 0.0f);
}

/* Where a ray has got to. */
typedef struct vh_march {
  int32_t range, last; /* of the next sample and the one before */
  int32_t careful;     /* below this range, every sample is taken */
  uint64_t front;      /* the last sample's voxel if it was in front of a surface, else zero */
} vh_march;

/* Goes on to the next crossing and returns about its range, or returns -1 at the ray's end. */
VH_INLINE float vh_march_on(const vh_casting *job, const vh_ray *ray, vh_cursor *cursor,
                            vh_march *march) {
  while (march->range <= ray->end) {
    const int32_t range = march->range, gap = range - march->last;
    int32_t voxel[3];
    VH_EACH_AXIS(a) voxel[a] = (int32_t)floorf(vh_ray_at(ray, a, (float)range)) + ray->origin[a];
    const int32_t block = vh_cursor_seek(cursor, &job->field, voxel);
    const uint64_t shape =
        vh_field_shape(&job->field, block, vh_voxel_number(block, voxel[0], voxel[1], voxel[2]));
    const int32_t sum = vh_signed_sum(shape);
    const uint64_t front = march->front;
    if (shape && sum >= 0) {
      const int32_t stride = (int32_t)vh_weight(shape) * job->levels_per_stride;
      march->range += range < march->careful ? 1 : 1 + (sum >= 2 * stride) + (sum >= 3 * stride);
      march->last = range, march->front = shape;
    } else if (gap > 1 && !shape != !front) {
      /* From free space into the unobserved, or from there to behind a surface: a crossing may lie
       * in between. */
      march->careful = range;
      march->range = front ? march->last + 1 : range - 1;
      march->last = march->range - 1;
    } else if (shape) {
      march->range++, march->last = range, march->front = 0;
      if (!front) continue;
      const float before = vh_quick_distance(front), after = vh_quick_distance(shape);
      return fmaf((float)gap, after * vh_reciprocal(before - after), (float)range);
    } else {
      int32_t next = range < march->careful ? range + 1 : (range + 2) & ~1;
      if (block < 0 && range >= march->careful) {
        next = (vh_last_range_in_block(ray, cursor, range) + 2) & ~1;
        next = vh_skip_slices(&job->tiling, ray->tile, next);
      }
      march->range = next, march->last = range, march->front = 0;
    }
  }
  return -1;
}

/* Puts the cell around a point of the ray, reading voxels only if they are others than it has. */
VH_INLINE void vh_cell_follow(vh_cell *cell, const vh_field *field, vh_cursor *cursor,
                              const vh_ray *ray, float range) {
  int32_t moved = !cell->observed;
  VH_EACH_AXIS(a) {
    const float position = vh_ray_at(ray, a, range) - 0.5f, floored = floorf(position);
    const int32_t first = (int32_t)floored + ray->origin[a];
    moved |= first ^ cell->first[a];
    cell->first[a] = first, cell->within[a] = position - floored;
  }
  if (moved) vh_cell_load(cell, field, cursor);
}

/* Takes Newton steps from `range`, and leaves the cell and its reading at the result. The cell is
 * empty if there is no observed voxel near. */
VH_INLINE float vh_refine(const vh_casting *job, const vh_ray *ray, vh_cursor *cursor, float range,
                          vh_cell *cell, vh_reading *reading) {
  VH_NO_UNROLL
  for (int steps_left = 2;; steps_left--) {
    vh_cell_follow(cell, &job->field, cursor, ray, range);
    *reading = vh_cell_read(cell);
    const float fall = -vh_dot(reading->gradient, ray->direction);
    if (!steps_left || !(fall > 0x1p-10f)) return range;
    const float step = reading->distance * vh_reciprocal(fall), most = 0.5f * (float)steps_left;
    range += step > most ? most : step < -most ? -most : step;
  }
}

/* Marches and refines until a hit lies between the depths asked for. Without one, returns 0 and
 * leaves the cell empty. */
VH_INLINE float vh_trace(const vh_casting *job, const vh_ray *ray, vh_cursor *cursor, vh_cell *cell,
                         vh_reading *reading) {
  vh_march march = {vh_skip_slices(&job->tiling, ray->tile, ray->start), ray->start - 1, 0, 0};
  for (;;) {
    float range = vh_march_on(job, ray, cursor, &march);
    cell->observed = 0;
    if (range < 0) return 0;
    range = vh_refine(job, ray, cursor, range, cell, reading);
    const float depth = range * ray->depth_per_range;
    if (cell->observed && depth > job->min_depth && depth <= job->max_depth) return range;
  }
}

VH_INLINE void vh_write_vertex_of(const vh_casting *job, const vh_ray *ray, float range,
                                  float depth_m, float *vertex) {
  VH_EACH_AXIS(a) {
    if (job->in_camera_frame)
      vertex[a] = a < 2 ? ray->across[a % 2] * depth_m : depth_m;
    else
      vertex[a] = (float)(((double)vh_ray_at(ray, a, range) + ray->origin[a]) * job->voxel_size_m);
  }
}

/* Where the voxels give no direction, the surface is taken to face the ray. */
VH_INLINE void vh_write_normal_of(const vh_casting *job, const vh_view *view, const vh_ray *ray,
                                  const float *gradient, float *normal) {
  const bool is_flat = vh_dot(gradient, gradient) < 0x1p-20f;
  float world[3], turned[3];
  VH_EACH_AXIS(a) world[a] = is_flat ? -ray->direction[a] : gradient[a];
  VH_EACH_AXIS(a) {
    const float axis[3] = {view->rays[0][a], view->rays[1][a], view->rays[2][a]};
    turned[a] = job->in_camera_frame ? vh_dot(axis, world) : world[a];
  }
  const float scale = vh_reciprocal(sqrtf(vh_dot(turned, turned)));
  VH_EACH_AXIS(a) normal[a] = turned[a] * scale;
}

/* One pixel. `view` may be NULL, for a bad pose. */
VH_INLINE void vh_cast_pixel(const vh_casting *job, const vh_view *view, vh_cursor *cursor, int u,
                             int v) {
  const size_t pixel = (size_t)v * (size_t)job->width + (size_t)u;
  vh_cell cell = {{0}, {0}, {0}, {0}, 0};
  float depth_m = 0, vertex[3] = {0, 0, 0}, normal[3] = {0, 0, 0};
  const vh_point2 across = vh_pixel_across(&job->lens, u, v);
  if (view && across.valid) {
    const vh_ray ray = vh_ray_of(job, view, across);
    vh_reading reading = {0, {0, 0, 0}};
    const float range = vh_trace(job, &ray, cursor, &cell, &reading);
    depth_m = range * ray.depth_per_range * (float)job->voxel_size_m;
    if (cell.observed && job->vertices) vh_write_vertex_of(job, &ray, range, depth_m, vertex);
    if (cell.observed && job->normals)
      vh_write_normal_of(job, view, &ray, reading.gradient, normal);
  }
  if (job->depth) job->depth[pixel] = depth_m;
  VH_EACH_AXIS(a) {
    if (job->vertices) (job->vertices + 3 * pixel)[a] = vertex[a];
    if (job->normals) (job->normals + 3 * pixel)[a] = normal[a];
  }
  vh_cell_write(&cell, &job->field, &job->outputs, pixel);
}

#endif
