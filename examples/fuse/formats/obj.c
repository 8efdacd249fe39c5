/* Wavefront OBJ, with colours after each position as MeshLab and Blender read them. The numbers are
 * not written by printf, which would take longer than fusing the recording. */
#include "formats.h"

#include <math.h>

enum { MOST_DECIMALS = 15 };

static uint8_t *put_text(uint8_t *to, const char *text) {
  while (*text) *to++ = (uint8_t)*text++;
  return to;
}

/* Writes `units` / 10^`decimals`, with no zeros at the end of a fraction. */
static uint8_t *put_fixed(uint8_t *to, uint64_t units, int decimals) {
  for (; decimals && units % 10 == 0; decimals--) units /= 10;
  uint8_t digits[20];
  int count = 0;
  for (; units || count <= decimals; units /= 10) digits[count++] = (uint8_t)('0' + units % 10);
  while (count) {
    if (count == decimals) *to++ = '.';
    *to++ = digits[--count];
  }
  return to;
}

/* Nine digits, which read back as the same float, or as many as fit in `most_decimals`. */
static uint8_t *put_number(uint8_t *to, float value, int most_decimals) {
  double scaled = fabsf(value);
  int decimals = 0;
  for (; scaled < 1e8 && decimals < most_decimals; decimals++) scaled *= 10;
  return put_fixed(put_text(to, value < 0 ? " -" : " "), (uint64_t)llround(scaled), decimals);
}

static bool write_header(FILE *file, const joined_mesh *mesh) {
  return fprintf(file, "# %zu vertices, %zu triangles\n", mesh->vertex_count,
                 mesh->triangle_count) > 0;
}

static uint8_t *put_vertex(uint8_t *to, const vh_mesh *mesh, size_t i) {
  to = put_text(to, "v");
  for (size_t a = 0; a < 3; a++) to = put_number(to, mesh->positions[3 * i + a], MOST_DECIMALS);
  /* Rounded up, for the readers that multiply by 255 and truncate. */
  for (size_t c = 0; mesh->colors && c < 3; c++)
    to = put_fixed(put_text(to, " "), (mesh->colors[3 * i + c] * 10000u + 254) / 255, 4);
  to = put_text(to, "\nvn");
  for (size_t a = 0; a < 3; a++) to = put_number(to, mesh->normals[3 * i + a], 5);
  return put_text(to, "\n");
}

static uint8_t *put_triangle(uint8_t *to, const vh_mesh *mesh, size_t i) {
  to = put_text(to, "f");
  for (size_t k = 0; k < 3; k++) {
    const uint64_t number = (uint64_t)mesh->triangles[3 * i + k] + 1;
    to = put_fixed(put_text(to, " "), number, 0);
    to = put_fixed(put_text(to, "//"), number, 0);
  }
  return put_text(to, "\n");
}

const mesh_format obj_format = {write_header,
                                {{put_vertex, 128}, {put_triangle, 72, .of_triangles = true}}};
