#include "ply.h"

#include "base/system.h"

#include <string.h>

/* Records are packed a chunk at a time: large enough for few system calls, and still in cache. */
enum { CHUNK_RECORDS = 8192, MAX_RECORD_BYTES = 27 };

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

static bool write_records(FILE *file, const vh_mesh *mesh, size_t count,
                          uint8_t *(*put)(uint8_t *, const vh_mesh *, size_t)) {
  uint8_t chunk[CHUNK_RECORDS * MAX_RECORD_BYTES];
  for (size_t first = 0; first < count; first += CHUNK_RECORDS) {
    uint8_t *end = chunk;
    for (size_t i = first; i < count && i < first + CHUNK_RECORDS; i++) end = put(end, mesh, i);
    if (fwrite(chunk, (size_t)(end - chunk), 1, file) != 1) return false;
  }
  return true;
}

/* The header names no version, device or time, so that equal meshes are equal files. */
static bool write_ply(FILE *file, const void *contents) {
  const vh_mesh *mesh = contents;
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
                 mesh->vertex_count, mesh->colors ? colors : "", mesh->triangle_count) > 0 &&
         write_records(file, mesh, mesh->vertex_count, put_vertex) &&
         write_records(file, mesh, mesh->triangle_count, put_face);
}

bool save_ply(const char *path, const vh_mesh *mesh, failure *why) {
  return write_output(path, write_ply, mesh, why);
}
