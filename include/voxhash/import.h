/* Taking in a TSDF that another library fused, such as Open3D's VoxelBlockGrid. */
#ifndef VOXHASH_IMPORT_H
#define VOXHASH_IMPORT_H

#include "grid.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_MAX_IMPORT_SIDE 64

typedef enum vh_attribute_type { VH_ATTRIBUTE_FLOAT32 = 0, VH_ATTRIBUTE_UINT16 } vh_attribute_type;

/** Where voxel i of an axis has its distance. */
typedef enum vh_lattice {
  VH_LATTICE_CORNERS = 0, /**< at i * voxel_size_m, as in Open3D's VoxelBlockGrid */
  VH_LATTICE_CENTERS      /**< at (i + 0.5) * voxel_size_m, as in a vh_grid */
} vh_lattice;

/** Blocks of running means, in packed arrays. The defaults are Open3D's. Each attribute has
 *  `block_side` cubed entries for each block, x fastest and z slowest. */
typedef struct vh_tsdf_blocks {
  size_t struct_size;
  size_t count;
  int block_side;           /**< 1 to VH_MAX_IMPORT_SIDE voxels; default 16 */
  double voxel_size_m;      /**< has no default */
  double truncation_voxels; /**< that the blocks were fused with, 1 to 32; default 8 */
  vh_lattice lattice;
  const int32_t *keys; /**< x, y, z of each block, whose first voxel is key * block_side */
  const float *tsdf;   /**< distance over truncation, -1 to 1, positive in front of a surface */
  const void *weights; /**< 0 where unobserved. Rounded to a count of 1 to 65,535 samples */
  vh_attribute_type weight_type;
  const void *colors; /**< r, g, b of each voxel, 0 to 255 in either type; may be NULL */
  vh_attribute_type color_type;
} vh_tsdf_blocks;

/** Adds the blocks to the grid, as vh_grid_merge would add a grid that held them. For the closest
 *  copy, give the grid their voxel size and truncation.
 *
 *  From VH_LATTICE_CORNERS the field is resampled at our centres, so surfaces stay in place. They
 *  keep their rims too: whatever had eight voxels of some weight around it still has. From
 *  VH_LATTICE_CENTERS each voxel is copied.
 *
 *  A repeated key, or an observed voxel with a value out of range, is VH_ERROR_INVALID_ARGUMENT.
 *  Host arrays are copied to the grid's device, which also holds the converted blocks and up to
 *  120 MB of scratch during the call. Waits. */
VH_API vh_status vh_grid_import(vh_grid *grid, const vh_tsdf_blocks *blocks);

#ifdef __cplusplus
}
#endif
#endif
