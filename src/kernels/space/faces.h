/* The outlook of a scan: its points are drawn on the six faces of a cube around the sensor, nearest
 * first. The faces overlap, so that every window lies whole on one of them. */
#ifndef VH_KERNELS_SPACE_FACES_H
#define VH_KERNELS_SPACE_FACES_H

#include "kernels/scan/points.h"
#include "outlook.h"

#include <float.h>

#define VH_FACE_PIXELS 192
#define VH_FACE_FOCAL_LENGTH 80
#define VH_GAP_PIXELS 3 /* to either side: 3 degrees or more in all, as a 16-beam lidar needs */

typedef struct vh_drawing {
  vh_outlook outlook; /* its depths start as NaN, and take the points */
  float *closed;      /* those with their gaps closed, which are its image */
  vh_scanning scan;
  vh_optics optics;
} vh_drawing;

/* A vector of the scan's frame in a face's: right, down and ahead. */
VH_INLINE void vh_on_face(uint32_t face, const float *vector, float *turned) {
  const float sign = face % 2 ? -1 : 1;
  const uint32_t axis = face / 2;
  turned[0] = sign * (axis == 0 ? vector[1] : axis == 1 ? vector[2] : vector[0]);
  turned[1] = axis == 0 ? vector[2] : axis == 1 ? vector[0] : vector[1];
  turned[2] = sign * (axis == 0 ? vector[0] : axis == 1 ? vector[1] : vector[2]);
}

/* One face. */
VH_INLINE uint64_t vh_pass_open_faces(const vh_drawing *job, size_t face) {
  vh_outlook_state *state = job->outlook.state;
  const vh_sensor *sensor = &job->scan.state->sensor;
  const bool is_open = !job->scan.state->pose_fault;
  if (!face) state->is_open = is_open, state->deepest = ~0u;
  state->extents[face / 2][face % 2] = ~0u;
  if (!is_open) return 0;
  double pose[16] = {0};
  VH_EACH_AXIS(a) {
    const int32_t block = sensor->corner[a] + VH_LATTICE_SIDE / 2;
    float row[3];
    vh_on_face((uint32_t)face, sensor->axes[a], row);
    VH_EACH_AXIS(j) pose[4 * a + j] = row[j] * job->optics.voxel_size_m;
    pose[4 * a + 3] = (block * VH_BLOCK_SIDE + (double)sensor->eye[a]) * job->optics.voxel_size_m;
  }
  state->views[face] = vh_view_of(&job->optics, pose);
  return 0;
}

/* One point. One that is too far shows that all the range is free. One that is too near still stops
 * its beam, or closing the gap would free what it hit. */
VH_INLINE uint64_t vh_pass_draw_points(const vh_drawing *job, size_t point) {
  const vh_outlook *outlook = &job->outlook;
  float ray[3];
  const bool is_surface = vh_read_ray(&job->scan, point, ray);
  const float square = vh_dot(ray, ray), voxels_per_m = (float)(1 / job->optics.voxel_size_m);
  if (!(square >= FLT_MIN && square < -VH_NO_READING) || !outlook->state->is_open) return 0;
  const float share = sqrtf(VH_MIN(job->scan.most_square * vh_reciprocal(square), 1.0f));
  for (uint32_t face = 0; face < VH_MAX_FACES; face++) {
    float turned[3];
    vh_on_face(face, ray, turned);
    if (turned[2] <= 0) continue;
    const float scale = VH_FACE_FOCAL_LENGTH * vh_reciprocal(turned[2]);
    const vh_landing at =
        vh_land(VH_FACE_PIXELS, VH_FACE_PIXELS, fmaf(turned[0], scale, 0.5f * VH_FACE_PIXELS),
                fmaf(turned[1], scale, 0.5f * VH_FACE_PIXELS), true);
    if (!at.seen) continue;
    const float depth = turned[2] * voxels_per_m, cut = fmaf(depth, share, outlook->band);
    const size_t pixel = (face * VH_FACE_PIXELS + (uint32_t)at.v) * VH_FACE_PIXELS + (uint32_t)at.u;
    vh_atomic_lower((uint32_t *)outlook->depths + pixel, vh_bits_of_float(VH_MIN(depth, cut)));
    if (is_surface) vh_atomic_lower(outlook->deepest + pixel, ~vh_bits_of_float(depth));
  }
  /* Its pixel, and near the sensor the gaps beside it, are wider than the point. */
  const float spread = fmaf(sqrtf(square) * share, 2 * voxels_per_m / VH_FACE_FOCAL_LENGTH, 2);
  VH_EACH_AXIS(a) {
    const float end = vh_dot(job->scan.state->sensor.axes[a], ray) * share;
    for (int side = 0; side < 2; side++) {
      const float extent = (side ? end : -end) + spread;
      if (extent > 0) vh_atomic_lower(&outlook->state->extents[a][side], ~vh_bits_of_float(extent));
    }
  }
  return 0;
}

/* One pixel. An empty one takes the nearest point of the least square around it that has points on
 * all four sides. */
VH_INLINE uint64_t vh_pass_close_gaps(const vh_drawing *job, size_t pixel) {
  const uint32_t *drawn = (const uint32_t *)job->outlook.depths + pixel;
  const int u = (int)(pixel % VH_FACE_PIXELS), v = (int)(pixel / VH_FACE_PIXELS % VH_FACE_PIXELS);
  const int room = VH_MIN(VH_MIN(u, v), VH_FACE_PIXELS - 1 - VH_MAX(u, v));
  uint32_t sides[4] = {*drawn, *drawn, *drawn, *drawn}, farthest = *drawn;
  VH_UNROLL
  for (int r = 1; r <= VH_GAP_PIXELS; r++) {
    if (farthest != VH_NONE || r > room) break;
    VH_UNROLL
    for (int k = -r; k < r; k++) {
      const int ring[4][2] = {{k, -r}, {r, k}, {-k, r}, {-r, -k}};
      VH_UNROLL
      for (int i = 0; i < 4; i++) {
        const int x = ring[i][0], y = ring[i][1];
        const uint32_t bits = drawn[y * VH_FACE_PIXELS + x];
        if (x <= 0) sides[0] = VH_MIN(sides[0], bits);
        if (x >= 0) sides[1] = VH_MIN(sides[1], bits);
        if (y <= 0) sides[2] = VH_MIN(sides[2], bits);
        if (y >= 0) sides[3] = VH_MIN(sides[3], bits);
      }
    }
    farthest = VH_MAX(VH_MAX(sides[0], sides[1]), VH_MAX(sides[2], sides[3]));
  }
  job->closed[pixel] = farthest == VH_NONE ? 0 : vh_float_of_bits(VH_MIN(sides[0], sides[1]));
  return 0;
}

#endif
