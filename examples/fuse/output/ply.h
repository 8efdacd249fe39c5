#ifndef FUSE_PLY_H
#define FUSE_PLY_H

#include "records.h"

/** Writes a host mesh as binary little-endian PLY, with normals and any colours. An existing file
 * is replaced only by a complete one. */
bool save_ply(const char *path, const joined_mesh *mesh, failure *why);

#endif
