#include "ply.h"

#include <string.h>

/* Packs three floats or int32s. On a little-endian machine it compiles to plain moves. */
static uint8_t *put_triple(uint8_t *to, const void *triple) {
  uint32_t words[3];
  memcpy(words, triple, sizeof words);
  for (size_t i = 0; i < 3; i++) {
    const uint8_t bytes[4] = {words[i], words[i] >> 8, words[i] >> 16, words[i] >> 24};
    memcpy(to + 4 * i, bytes, 4);
  }
  return to + sizeof words;
}

static uint8_t *put_vertex(uint8_t *to, const vh_mesh *mesh, size_t i) {
  to = put_triple(to, &mesh->positions[3 * i]);
  to = put_triple(to, &mesh->normals[3 * i]);
  if (!mesh->colors) return to;
  memcpy(to, &mesh->colors[3 * i], 3);
  return to + 3;
}

static uint8_t *put_face(uint8_t *to, const vh_mesh *mesh, size_t i) {
  *to = 3;
  return put_triple(to + 1, &mesh->triangles[3 * i]);
}

/* The header names no version, device or time, so that equal meshes are equal files. */
static bool write_header(FILE *file, const joined_mesh *mesh) {
  const char *colors = "property uchar red\nproperty uchar green\nproperty uchar blue\n";
  return fprintf(file,
                 "ply\n"
                 "format binary_little_endian 1.0\n"
                 "element vertex %zu\n"
                 "property float x\nproperty float y\nproperty float z\n"
                 "property float nx\nproperty float ny\nproperty float nz\n"
                 "%s"
                 "element face %zu\n"
                 "property list uchar int vertex_indices\n"
                 "end_header\n",
                 mesh->vertex_count, mesh->has_color ? colors : "", mesh->triangle_count) > 0;
}

bool save_ply(const char *path, const joined_mesh *mesh, failure *why) {
  static const mesh_format ply = {write_header,
                                  {{put_vertex, 27}, {put_face, 13, .of_triangles = true}}};
  return save_mesh(path, &ply, mesh, why);
}
