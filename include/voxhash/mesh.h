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

/* ---- Meshing only what has changed ---- */

/** The triangles of one block, and every vertex that they use. */
typedef struct vh_mesh_piece {
  int32_t key[3]; /**< the block's, which names the piece */
  uint32_t first_vertex, vertex_count, first_triangle, triangle_count; /**< in the update's mesh */
} vh_mesh_piece;

/** A viewer drops the removed pieces, and puts each other one in place of any with its key. It then
 *  holds the triangles of vh_grid_extract_mesh, with the same positions, normals and colours. */
typedef struct vh_mesh_update {
  vh_mesh mesh; /**< the pieces, end to end. Vertex numbers count from each piece's own first */
  size_t piece_count, removed_count;
  vh_mesh_piece *pieces; /**< always in host memory; none is empty */
  int32_t *removed;      /**< always in host memory: x, y, z of each earlier piece that is gone */
} vh_mesh_update;

/** Meshes the blocks that have changed since the grid's last update, and those that touch them.
 *  The first update, and one with another `min_views`, gives every piece. After a failure the next
 *  update makes up for it. Waits as vh_grid_extract_mesh does; `points_only` is refused. */
VH_API vh_status vh_grid_update_mesh(vh_grid *grid, const vh_mesh_options *options,
                                     vh_mesh_update **update);
VH_API void vh_mesh_update_destroy(vh_mesh_update *update);

/** Tells the next update, and distance fields, of your own writes to these blocks' voxels. The
 *  library's calls do this themselves. Indices that no block has, such as -1, are ignored. */
VH_API vh_status vh_grid_mark_changed(vh_grid *grid, const int32_t *indices, size_t count);

/** Makes the next update give every piece, as a new viewer needs. */
VH_API vh_status vh_grid_mark_all_changed(vh_grid *grid);

#ifdef __cplusplus
}
#endif
#endif
