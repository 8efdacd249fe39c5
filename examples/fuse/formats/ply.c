/* Binary little-endian PLY. */
#include "formats.h"

#include "input/cloud.h"

static bool write_header(FILE *file, const joined_mesh *mesh) {
  const char *colors = "property uchar red\nproperty uchar green\nproperty uchar blue\n";
  return fprintf(file,
                 "ply\n"
                 "format binary_little_endian 1.0\n%s"
                 "element vertex %zu\n"
                 "property float x\nproperty float y\nproperty float z\n"
                 "property float nx\nproperty float ny\nproperty float nz\n"
                 "%s%s",
                 mesh->triangle_count ? "" : "comment " SURFACE_POINTS_MARK "\n",
                 mesh->vertex_count, mesh->has_color ? colors : "",
                 mesh->has_labels ? "property int label\n" : "") > 0 &&
         (!mesh->triangle_count ||
          fprintf(file, "element face %zu\nproperty list uchar int vertex_indices\n",
                  mesh->triangle_count) > 0) &&
         fputs("end_header\n", file) >= 0;
}

static uint8_t *put_vertex(uint8_t *to, const vh_mesh *mesh, size_t i) {
  to = put_triple(to, &mesh->positions[3 * i]);
  to = put_triple(to, &mesh->normals[3 * i]);
  if (!mesh->colors) return to;
  memcpy(to, &mesh->colors[3 * i], 3);
  return to + 3;
}

static uint8_t *put_triangle(uint8_t *to, const vh_mesh *mesh, size_t i) {
  *to = 3;
  return put_triple(to + 1, &mesh->triangles[3 * i]);
}

const mesh_format ply_format = {write_header,
                                {{put_vertex, 27}, {put_triangle, 13, .of_triangles = true}}};
