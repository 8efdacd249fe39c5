/* Fusing a scan, first part: from points to one centroid in each voxel. The passes in order:
 *
 *   open     reads the pose and zeroes the counts
 *   bin      sums the points of each voxel
 *   moments  adds each voxel's centroid to the cells around it                 (patches.h)
 *   fit      turns each centroid into a patch of a plane
 *   mark     sorts the patches by block, and lists the blocks that they reach  (splat.h)
 *   splat    gives each voxel of those blocks its sample, once they are allocated
 *   tidy     empties the table of cells
 *
 * Slots and list places depend on the threads' order, but only integer sums over them are used.
 * Positions are in voxels, in a lattice as a frame's (grid/view.h) with the sensor at its middle.
 */
#ifndef VH_KERNELS_SCAN_POINTS_H
#define VH_KERNELS_SCAN_POINTS_H

#include <voxhash/scan.h>

#include "kernels/grid/group.h"
#include "kernels/lanes.h"
#include "kernels/raycast/ray.h"

#define VH_SCAN_MIDDLE (VH_LATTICE_SIDE * VH_BLOCK_SIDE >> 1)
#define VH_FINE_BITS 8 /* of a position within a voxel, so that VH_MAX_SCAN_POINTS sum in 32 */

typedef struct vh_sensor {
  float axes[3][3]; /* from metres in the scan's frame to voxels in the world's */
  float eye[3];     /* from the lattice's middle */
  float up[3];      /* the scan's z */
  int32_t corner[3];
} vh_sensor;

/* On the device. */
typedef struct vh_scan_state {
  vh_sensor sensor;
  uint32_t pose_fault;
  /* The lengths of the lists. Each grows while threads read what is above, so it has its own line.
   */
  uint32_t gap[32], centroids, second_gap[32];
  uint64_t filed; /* the blocks that hold patches, over the patches */
} vh_scan_state;

/* A centroid, and later the patch around it. */
typedef struct vh_patch {
  VH_ALIGNED(16) float at[3];
  float narrowness; /* 1 / radius^2 */
  float normal[3];
  uint32_t color; /* 24 bits, and VH_GUESSED */
} vh_patch;

/* No plane fits, so the patch is a small ball, and yields to others. */
#define VH_GUESSED (1u << 24)

typedef struct vh_filing {
  VH_ALIGNED(8) uint32_t home; /* the slot of the block that holds the centroid */
  uint16_t rank;               /* among that block's */
  uint16_t reach;              /* see vh_reach_of */
} vh_filing;

/* Sums over the centroids in a cube. The largest cubes are blocks, which have the last two. */
typedef struct vh_moments {
  VH_ALIGNED(16) uint64_t sums[3]; /* see vh_moments_of */
  uint32_t first_patch;
  uint32_t blocks_reached; /* a bit for each of the 27 around it */
} vh_moments;

/* The arrays of names and of sums are zero between calls. */
typedef struct vh_scanning {
  vh_scan_state *state;
  const char *points;
  const uint8_t *colors; /* may be NULL */
  size_t count, point_stride, color_stride;
  bool is_double, is_bgr, removes;
  double origin_m[3];
  float least_square, most_square; /* of the range, in metres */
  float depth;                     /* how far a patch reaches to either side of its plane */
  float flatness;                  /* 1 / depth^2 */
  uint32_t workers;                /* for passes whose length only the device knows */

  uint32_t voxel_slots;
  uint64_t *voxel_names;
  uint64_t *voxel_sums, *voxel_tints; /* two words a slot: x, y; z, count; red, green; blue */
  uint32_t *voxel_list;

  uint64_t *cell_names;
  vh_moments *cells;
  uint32_t *home_list;
  vh_patch *patches, *filed; /* as listed, and by block */
  vh_filing *filings;
  uint16_t *filed_reach;
} vh_scanning;

/* ---- The pose ---- */

typedef struct vh_scan_opening {
  vh_scan_state *state;
  const double *pose; /* on the device; if NULL, `sensor` is ready */
  double origin_m[3], voxel_size_m;
  vh_sensor sensor;
} vh_scan_opening;

VH_INLINE vh_pose_fault vh_place_sensor(const vh_scan_opening *job, const double *world_from_scan,
                                        vh_sensor *sensor) {
  double pose[16];
  for (int i = 0; i < 16; i++) pose[i] = world_from_scan[i];
  for (int i = 0; i < 12; i++)
    pose[i / 4 * 4 + 3] += i % 4 < 3 ? pose[i] * job->origin_m[i % 4] : 0;
  const vh_pose_fault fault = vh_pose_check(pose, job->voxel_size_m);
  for (int i = 0; i < 3 && !fault; i++) {
    const double position = pose[4 * i + 3] / job->voxel_size_m;
    const double block = floor(position / VH_BLOCK_SIDE);
    for (int j = 0; j < 3; j++) sensor->axes[i][j] = (float)(pose[4 * i + j] / job->voxel_size_m);
    sensor->eye[i] = (float)(position - VH_BLOCK_SIDE * block);
    sensor->up[i] = (float)pose[4 * i + 2];
    sensor->corner[i] = (int32_t)block - VH_LATTICE_SIDE / 2;
  }
  return fault;
}

/* One element. */
VH_INLINE uint64_t vh_pass_scan_open(const vh_scan_opening *job, size_t only) {
  (void)only;
  vh_scan_state *state = job->state;
  state->sensor = job->sensor;
  state->pose_fault = job->pose ? vh_place_sensor(job, job->pose, &state->sensor) : VH_POSE_GOOD;
  state->filed = state->centroids = 0;
  return 0;
}

/* ---- Sets of cubes ---- */

/* Names cube (x, y, z) among those of 2^`scale` voxels a side. Never 0. */
VH_INLINE uint64_t vh_cube_name(uint32_t scale, uint32_t x, uint32_t y, uint32_t z) {
  return (uint64_t)(z | (scale + 1) << 16) << 32 | (x | y << 16);
}

VH_INLINE uint32_t vh_cube_coordinate(uint64_t name, int axis) {
  return (uint32_t)(name >> 16 * axis) & 0xffff;
}

VH_INLINE uint32_t vh_cube_slot(uint64_t name, uint32_t slots) {
  return vh_scale(vh_mix((uint32_t)name + (uint32_t)(name >> 32) * 0x9e3779b1u), slots);
}

/* Takes the slot if it is empty, and returns what was there. A GPU is spared the trip for a load.
 */
VH_INLINE uint64_t vh_try_seat(uint64_t *slot, uint64_t name) {
  const uint64_t seen = VH_EITHER(0, vh_atomic_load64(slot));
  return seen ? seen : vh_atomic_cas64(slot, 0, name);
}

/* Returns the name's slot. `is_new` is true for one of the threads that add it. */
VH_INLINE uint32_t vh_seat_cube(uint64_t *names, uint32_t slots, uint64_t name, bool *is_new) {
  for (uint32_t slot = vh_cube_slot(name, slots);; slot = slot + 1 < slots ? slot + 1 : 0) {
    const uint64_t seen = vh_try_seat(&names[slot], name);
    *is_new = !seen;
    if (!seen || seen == name) return slot;
  }
}

/* Goes on from `slot`, which holds `seen`, to the name's slot or VH_NONE. */
VH_INLINE uint32_t vh_find_cube(const uint64_t *names, uint32_t slots, uint64_t name, uint32_t slot,
                                uint64_t seen) {
  while (seen && seen != name) seen = names[slot = slot + 1 < slots ? slot + 1 : 0];
  return seen ? slot : VH_NONE;
}

/* ---- Bin ---- */

/* From the sensor to a point, in metres in the scan's frame. Returns false if it is ignored. */
VH_INLINE bool vh_read_ray(const vh_scanning *job, size_t point, float *ray) {
  const char *record = job->points + point * job->point_stride;
  VH_UNROLL
  for (int a = 0; a < 3; a++)
    ray[a] = (float)((job->is_double ? ((const double *)record)[a] : ((const float *)record)[a]) -
                     job->origin_m[a]);
  const float square = vh_dot(ray, ray);
  return square >= job->least_square && square <= job->most_square;
}

/* A point's voxel, and its place in that with VH_FINE_BITS. Returns false if it is ignored. */
VH_INLINE bool vh_locate_point(const vh_scanning *job, size_t point, uint32_t *voxel,
                               uint32_t *within) {
  const vh_sensor *sensor = &job->state->sensor;
  float ray[3];
  if (!vh_read_ray(job, point, ray) || job->state->pose_fault) return false;
  VH_UNROLL
  for (int a = 0; a < 3; a++) {
    const float at = vh_dot(sensor->axes[a], ray) + sensor->eye[a];
    const int32_t fine = (int32_t)floorf(at * (1 << VH_FINE_BITS));
    voxel[a] = (uint32_t)(fine + (VH_SCAN_MIDDLE << VH_FINE_BITS)) >> VH_FINE_BITS;
    within[a] = (uint32_t)fine & vh_below(VH_FINE_BITS);
  }
  return true;
}

/* Adds a point to its voxel's sums. Returns the slot if it is the first there, else VH_NONE. */
VH_INLINE uint32_t vh_bin_point(const vh_scanning *job, size_t point) {
  uint32_t voxel[3], within[3];
  if (!vh_locate_point(job, point, voxel, within)) return VH_NONE;
  bool is_new;
  const size_t slot = vh_seat_cube(job->voxel_names, job->voxel_slots,
                                   vh_cube_name(0, voxel[0], voxel[1], voxel[2]), &is_new);
  vh_atomic_add64(&job->voxel_sums[2 * slot], within[0] | (uint64_t)within[1] << 32);
  vh_atomic_add64(&job->voxel_sums[2 * slot + 1], within[2] | 1ull << 32);
  if (job->colors) {
    const uint8_t *color = job->colors + point * job->color_stride;
    vh_atomic_add64(&job->voxel_tints[2 * slot],
                    color[job->is_bgr ? 2 : 0] | (uint64_t)color[1] << 32);
    vh_atomic_add64(&job->voxel_tints[2 * slot + 1], color[job->is_bgr ? 0 : 2]);
  }
  return is_new ? (uint32_t)slot : VH_NONE;
}

/* One point, or one of the elements that fill the last crowd. */
VH_INLINE uint64_t vh_pass_scan_bin(const vh_scanning *job, size_t point) {
  const uint32_t slot = point < job->count ? vh_bin_point(job, point) : VH_NONE;
  const uint32_t place = vh_crowd_take_place(&job->state->centroids, slot != VH_NONE);
  if (slot != VH_NONE) job->voxel_list[place] = slot;
  return 0;
}

/* Reads and zeroes a slot's first three sums, as rounded means. */
VH_INLINE void vh_take_means(uint64_t *words, uint32_t count, uint32_t *means) {
  const uint64_t zeros[2] = {0, 0};
  uint64_t sums[2];
  vh_load_pair(words, sums);
  vh_store_pair(words, zeros);
  VH_UNROLL
  for (int a = 0; a < 3; a++)
    means[a] = ((uint32_t)(sums[a / 2] >> a % 2 * 32) + count / 2) / count;
}

/* Empties a voxel's slot. Gives its centroid with VH_FINE_BITS of fraction, and returns its colour.
 */
VH_INLINE uint32_t vh_take_centroid(const vh_scanning *job, size_t slot, uint32_t *fine) {
  const uint64_t name = job->voxel_names[slot];
  const uint32_t count = (uint32_t)(job->voxel_sums[2 * slot + 1] >> 32);
  uint32_t color[3] = {0, 0, 0};
  vh_take_means(job->voxel_sums + 2 * slot, count, fine);
  if (job->colors) vh_take_means(job->voxel_tints + 2 * slot, count, color);
  job->voxel_names[slot] = 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++) fine[a] |= vh_cube_coordinate(name, a) << VH_FINE_BITS;
  return color[0] | color[1] << 8 | color[2] << 16;
}

#endif
