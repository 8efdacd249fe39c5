/* The voxel centres of a caller's list of blocks, for rules that run on arrays. */
#ifndef VH_KERNELS_GRID_RULES_H
#define VH_KERNELS_GRID_RULES_H

#include <voxhash/grid_device.cuh>

typedef struct vh_block_list {
  vh_grid_view view;
  const int32_t *indices;
  float *centers_m;
} vh_block_list;

/* One coordinate of one voxel. */
VH_INLINE uint64_t vh_pass_voxel_centers(const vh_block_list *job, size_t at) {
  const int32_t index = job->indices[at / 3 / VH_BLOCK_VOXELS];
  const int64_t voxel = (int64_t)index * VH_BLOCK_VOXELS + (int64_t)(at / 3 % VH_BLOCK_VOXELS);
  job->centers_m[at] = vh_view_is_active(&job->view.map, index)
                           ? (float)vh_voxel_center(&job->view, voxel, (int)(at % 3))
                           : vh_float_of_bits(0x7fc00000);
  return 0;
}

#endif
