/* Mesh files as a header and series of records, which one process or many ranks write alike. */
#ifndef FUSE_RECORDS_H
#define FUSE_RECORDS_H

#include "cluster/joined_mesh.h"

#include <stdio.h>

/** A record for each vertex, or for each triangle. */
typedef struct mesh_section {
  /** Writes record `i` of a rank's own mesh and returns its end. `i` is no part of the record. */
  uint8_t *(*put)(uint8_t *to, const vh_mesh *mesh, size_t i);
  size_t most_bytes;
  bool of_triangles;
  const uint8_t *tails; /**< more bytes to end each of this rank's records with; may be NULL */
  size_t tail_bytes;
} mesh_section;

enum { MAX_SECTIONS = 6 };

typedef struct mesh_format {
  /** Only rank 0 calls it, so it reads no arrays. On failure it leaves the cause in errno. */
  bool (*write_header)(FILE *file, const joined_mesh *mesh);
  mesh_section sections[MAX_SECTIONS]; /**< up to the first without `put` */
  bool needs_bounds;
} mesh_format;

/** Together. An existing file is replaced only by a complete one. */
bool save_mesh(const char *path, const mesh_format *format, const joined_mesh *mesh, failure *why);

#endif
