/* A shaded picture of a whole grid. */
#ifndef FUSE_PREVIEW_H
#define FUSE_PREVIEW_H

#include "cluster/joined_mesh.h"
#include "recording/trajectory.h"

/** Ray casts the grid into a PNG file, from the side that most of its surface faces.
 *
 *  @param mesh  the grid's, in host memory, which decides the view
 *  @param path  tells which way is up; may be empty
 */
bool save_preview(const char *file, vh_grid *grid, const vh_block_box *regions, int min_views,
                  const joined_mesh *mesh, const trajectory *path, failure *why);

#endif
