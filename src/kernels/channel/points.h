/* Fusing a channel's values for a scan's points, after the scan, in two steps:
 *
 *   pick  each voxel that holds points takes the sample of the one nearest to its centre
 *   add   each cell that the scan sampled takes the pick of the nearest patch
 *
 * The picks use the scan's table of voxels, which is idle by then. */
#ifndef VH_KERNELS_CHANNEL_POINTS_H
#define VH_KERNELS_CHANNEL_POINTS_H

#include "fuse.h"

typedef struct vh_point_painting {
  vh_sampling sampling; /* its image is one row of points */
  vh_scanning scan;     /* `voxel_sums` has a pick for each slot, and starts as all ones */
  vh_visited visited;
  const int32_t *keys; /* of the grid's blocks */
} vh_point_painting;

/* One point. */
VH_INLINE uint64_t vh_pass_pick_samples(const vh_point_painting *job, size_t point) {
  const vh_scanning *scan = &job->scan;
  uint32_t voxel[3], within[3], square = 0;
  if (!vh_locate_point(scan, point, voxel, within)) return 0;
  const uint32_t sample = vh_sample_at(&job->sampling, (uint32_t)point);
  if (sample == VH_NONE) return 0;
  VH_EACH_AXIS(a) {
    const int32_t offset = 2 * (int32_t)within[a] - (int32_t)vh_below(VH_FINE_BITS);
    square += (uint32_t)(offset * offset);
  }
  bool is_new;
  const uint32_t slot = vh_seat_cube(scan->voxel_names, scan->voxel_slots,
                                     vh_cube_name(0, voxel[0], voxel[1], voxel[2]), &is_new);
  vh_atomic_lower64(&scan->voxel_sums[slot], (uint64_t)square << 32 | sample);
  return 0;
}

/* A rank is a squared distance over the patch's voxel, which breaks ties. That has so many bits an
 * axis, and counts from this far before the octant. */
#define VH_RANK_AXIS_BITS 5
#define VH_RANK_MARGIN 12

VH_INLINE void vh_rank_patch(const vh_octant *voxels, vh_patch patch, const uint32_t *corner,
                             uint32_t *ranks) {
  uint32_t place = 0;
  VH_EACH_AXIS(a) place |= ((uint32_t)patch.at[a] - corner[a]) << VH_RANK_AXIS_BITS * a;
  VH_FOR_OWN(k, VH_OCTANT_SHARE) {
    const float apart[3] = {voxels->x[k] - patch.at[0], voxels->y[k] - patch.at[1],
                            voxels->z[k] - patch.at[2]};
    const uint32_t square = (uint32_t)(int32_t)(vh_dot(apart, apart) * 128);
    const uint32_t rank = square << 3 * VH_RANK_AXIS_BITS | place;
    ranks[k] = VH_MIN(ranks[k], rank);
  }
}

VH_INLINE uint32_t vh_pick_of_rank(const vh_scanning *scan, const uint32_t *corner, uint32_t rank) {
  uint32_t voxel[3];
  VH_EACH_AXIS(a)
  voxel[a] = corner[a] + (rank >> VH_RANK_AXIS_BITS * a & vh_below(VH_RANK_AXIS_BITS));
  const uint64_t name = vh_cube_name(0, voxel[0], voxel[1], voxel[2]);
  const uint32_t start = vh_cube_slot(name, scan->voxel_slots);
  const uint32_t slot =
      vh_find_cube(scan->voxel_names, scan->voxel_slots, name, start, scan->voxel_names[start]);
  return slot == VH_NONE ? VH_NONE : (uint32_t)scan->voxel_sums[slot];
}

/* The lanes of an octant: write its ranks and samples. Returns whether any voxel was sampled. */
VH_INLINE bool vh_rank_octant(const vh_scanning *scan, vh_gathering *near,
                              const vh_vicinity *around, uint32_t octant, vh_candidates *shared,
                              uint32_t lane) {
  uint32_t corner[3], ranks[VH_OCTANT_SHARE];
  vh_octant voxels;
  vh_octant_open(around->block, octant, lane, &voxels);
  VH_EACH_AXIS(a)
  corner[a] = around->block[a] * VH_BLOCK_SIDE + vh_octant_place(octant, 0, a) - VH_RANK_MARGIN;
  VH_FOR_OWN(k, VH_OCTANT_SHARE) ranks[k] = VH_NONE;
  VH_FOR_FETCHED(count, scan, near, around->runs, octant, lane) {
    for (uint32_t i = 0; i < count; i++) {
      vh_octant_add(&voxels, &near->fetched[i], false);
      vh_rank_patch(&voxels, near->fetched[i].patch, corner, ranks);
    }
  }
  bool any = false;
  for (uint32_t k = 0; k < VH_OCTANT_SHARE; k++) {
    uint32_t at = 0;
    VH_EACH_AXIS(a) {
      const uint32_t place = vh_octant_place(0, lane + k * VH_LANES, a);
      at |= (place & 1) << a | place >> 1 << (3 + a);
    }
    shared->ranks[at] = voxels.weights[k] ? ranks[k] : VH_NONE;
    if (voxels.weights[k]) shared->samples[at] = vh_pick_of_rank(scan, corner, ranks[k]);
    any |= voxels.weights[k] != 0;
  }
  return vh_lanes_any(any);
}

/* The lanes of a worker. */
VH_INLINE uint64_t vh_pass_add_picks(const vh_point_painting *job, size_t thread) {
  VH_LANES_SHARE(vh_candidates, shared);
  VH_LANES_SHARE(vh_gathering, near);
  const uint32_t lane = vh_lane_of(thread);
  VH_FOR_WORK(n, thread, job->visited.workers, (size_t)*job->visited.count * VH_SPLATTERS) {
    const size_t index = job->visited.visits[n / VH_SPLATTERS].position;
    const vh_vicinity around = vh_look_round_block(&job->scan, job->keys + 3 * index, lane, near);
    VH_NO_UNROLL
    for (uint32_t octant = n % VH_SPLATTERS; octant < 8; octant += VH_SPLATTERS)
      if (vh_rank_octant(&job->scan, near, &around, octant, shared, lane))
        vh_update_octant(&job->sampling, index, octant, shared, lane);
  }
  return 0;
}

#endif
