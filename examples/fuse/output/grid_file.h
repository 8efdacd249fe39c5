#ifndef FUSE_GRID_FILE_H
#define FUSE_GRID_FILE_H

#include "base/failure.h"

#include <voxhash/grid.h>

/** Together: saves the blocks of all ranks as one grid. Each must hold its region and no halo.
 *
 *  @param halvings  of all ranks; a lone process's grid knows its own
 */
bool save_grid(const char *path, const vh_grid *grid, uint64_t halvings, failure *why);

#endif
