/* Wavefront OBJ, with colours after each position as MeshLab and Blender read them. The numbers are
 * not written by printf, which would take longer than fusing the recording. */
#include "formats.h"

#include <math.h>

enum { MOST_DECIMALS = 15 };

static uint8_t *put_text(uint8_t *to, const char *text) {
  while (*text) *to++ = (uint8_t)*text++;
  return to;
}

static const uint64_t powers[] = {1,
                                  10,
                                  100,
                                  1000,
                                  10000,
                                  100000,
                                  1000000,
                                  10000000,
                                  100000000,
                                  1000000000,
                                  10000000000,
                                  100000000000,
                                  1000000000000,
                                  10000000000000,
                                  100000000000000,
                                  1000000000000000};

/* The last `count` digits of `units`. */
static void put_digits(uint8_t *to, uint64_t units, int count) {
  for (; count >= 2; count -= 2, units /= 100) {
    const unsigned pair = units % 100;
    to[count - 2] = (uint8_t)('0' + pair / 10), to[count - 1] = (uint8_t)('0' + pair % 10);
  }
  if (count) *to = (uint8_t)('0' + units % 10);
}

static uint8_t *put_whole(uint8_t *to, uint64_t number) {
  int count = 1;
  while (count <= MOST_DECIMALS && number >= powers[count]) count++;
  put_digits(to, number, count);
  return to + count;
}

/* Writes `units` / 10^`decimals`, with no zeros at the end of a fraction. */
static uint8_t *put_fixed(uint8_t *to, uint64_t units, int decimals) {
  to = put_whole(to, units / powers[decimals]);
  *to++ = '.';
  put_digits(to, units, decimals);
  for (to += decimals; to[-1] == '0';) to--;
  return to - (to[-1] == '.');
}

/* Nine digits, which read back as the same float, or as many as fit in `most_decimals`. */
static uint8_t *put_number(uint8_t *to, float value, int most_decimals) {
  const double size = fabsf(value);
  int decimals = size < 10 ? most_decimals < 8 ? most_decimals : 8 : 0;
  while (decimals < most_decimals && size * (double)powers[decimals] < 1e8) decimals++;
  to[0] = ' ', to[1] = '-';
  return put_fixed(to + 1 + (value < 0), (uint64_t)(size * (double)powers[decimals] + 0.5),
                   decimals);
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
    uint8_t *digits = put_text(to, " "),
            *end = put_whole(digits, (uint64_t)mesh->triangles[3 * i + k] + 1);
    to = put_text(end, "//");
    while (digits < end) *to++ = *digits++;
  }
  return put_text(to, "\n");
}

const mesh_format obj_format = {write_header,
                                {{put_vertex, 128}, {put_triangle, 72, .of_triangles = true}}};
