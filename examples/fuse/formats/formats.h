/* The formats of meshes. One without triangles is written as a point cloud. No header names a
 * version, device or time, so that equal meshes are equal files. */
#ifndef FUSE_FORMATS_H
#define FUSE_FORMATS_H

#include "records.h"

#include <string.h>

extern const mesh_format ply_format, obj_format, glb_format;

/** By the extension, in any case. It is PLY without a known one, and NULL for that of a format that
 *  is not written. */
const mesh_format *mesh_format_of(const char *path);

/** Packs three floats or int32s, little-endian. On such a machine it compiles to plain moves. */
static inline uint8_t *put_triple(uint8_t *to, const void *triple) {
  uint32_t words[3];
  memcpy(words, triple, sizeof words);
  for (size_t i = 0; i < 3; i++) {
    const uint8_t bytes[4] = {words[i], words[i] >> 8, words[i] >> 16, words[i] >> 24};
    memcpy(to + 4 * i, bytes, 4);
  }
  return to + sizeof words;
}

#endif
