/* Triangle meshes of a grid's surface. */
#ifndef VOXHASH_MESH_H
#define VOXHASH_MESH_H

#include "grid.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct vh_mesh_options {
  size_t struct_size;
  int min_views;    /**< samples that a voxel needs to count as observed, up to 65535; default 1 */
  bool on_device;   /**< leave the arrays on the grid's device; default: host memory */
  bool points_only; /**< surface points: the same vertices, normals and colours, but no triangles */
} vh_mesh_options;

/** Welded triangles, counter-clockwise when seen from free space. An empty mesh has NULL arrays. */
typedef struct vh_mesh {
  size_t vertex_count, triangle_count;
  float *positions;   /**< x, y, z in metres */
  float *normals;     /**< of unit length, toward free space */
  uint8_t *colors;    /**< r, g, b, grey where none was seen; NULL with `depth_only` */
  int32_t *triangles; /**< three vertex numbers each */
} vh_mesh;

/** Runs marching cubes over every cube of eight observed voxels, in z, y, x order of block. Waits
 *  for the counts and, for a host mesh, for the arrays. The mesh may outlive the grid. */
VH_API vh_status vh_grid_extract_mesh(vh_grid *grid, const vh_mesh_options *options,
                                      vh_mesh **mesh);
VH_API void vh_mesh_destroy(vh_mesh *mesh);

#ifdef __cplusplus
}
#endif
#endif
