/* The whole mesh, of which each rank holds its region's part. */
#ifndef FUSE_CLUSTER_JOINED_MESH_H
#define FUSE_CLUSTER_JOINED_MESH_H

#include "funnel.h"
#include "keys.h"

#include <voxhash/mesh.h>

typedef struct joined_mesh {
  const vh_mesh *own; /**< this rank's; its triangles have the whole mesh's vertex numbers */
  record_runs vertices, triangles;     /**< of `own` */
  size_t vertex_count, triangle_count; /**< of the whole */
  bool has_color;
  bool has_labels;       /**< in the file that is being written */
  int feature_size;      /**< likewise */
  float low[3], high[3]; /**< set only for the header of a format that needs them */
  vh_mesh_part *part;    /**< what holds `own` among several ranks */
  vh_mesh *whole;        /**< and in a lone process */
} joined_mesh;

/** Together, on grids that hold their regions and halos. Free the mesh also after a failure. */
bool join_mesh(vh_grid *grid, const vh_mesh_options *options, const vh_block_box *regions,
               joined_mesh *mesh, failure *why);
void joined_mesh_free(joined_mesh *mesh);

/** Together: the box around the whole mesh's vertices. */
void mesh_bounds(const joined_mesh *mesh, float low[3], float high[3]);

#endif
