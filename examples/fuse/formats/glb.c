/* Binary glTF 2.0: a chunk of JSON, then one of interleaved vertices and of indices. Every field
 * has four bytes, so all are aligned as glTF requires. */
#include "formats.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>

enum { TRIPLE = 12, JSON_BYTES = 2048 };
enum { POINTS = 0, TRIANGLES = 4, UNSIGNED_INT = 5125, FLOAT = 5126 };
enum { ARRAY_BUFFER = 34962, ELEMENT_ARRAY_BUFFER = 34963 };
enum { GLTF_MAGIC = 0x46546c67, JSON_CHUNK = 0x4e4f534a, BINARY_CHUNK = 0x004e4942 };

/* A fixed text with some numbers in it, which always fits. */
typedef struct description {
  char text[JSON_BYTES];
  size_t length;
} description;

PRINTF_LIKE(2, 3) static void add(description *json, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  json->length +=
      (size_t)vsnprintf(json->text + json->length, JSON_BYTES - json->length, format, arguments);
  va_end(arguments);
}

static size_t attribute_count(const joined_mesh *mesh) { return mesh->has_color ? 3 : 2; }

static size_t vertex_bytes(const joined_mesh *mesh) {
  return mesh->vertex_count * attribute_count(mesh) * TRIPLE;
}

static size_t binary_bytes(const joined_mesh *mesh) {
  return vertex_bytes(mesh) + mesh->triangle_count * TRIPLE;
}

/* The bounds are required, and must equal the floats that are stored. */
static void add_accessors(description *json, const joined_mesh *mesh) {
  const float *min = mesh->low, *max = mesh->high;
  add(json, ",\"accessors\":[");
  for (size_t i = 0; i < attribute_count(mesh); i++) {
    add(json, "%s{\"bufferView\":0,\"byteOffset\":%zu,", i ? "," : "", i * TRIPLE);
    if (!i)
      add(json, "\"min\":[%.17g,%.17g,%.17g],\"max\":[%.17g,%.17g,%.17g],", min[0], min[1], min[2],
          max[0], max[1], max[2]);
    add(json, "\"componentType\":%d,\"count\":%zu,\"type\":\"VEC3\"}", FLOAT, mesh->vertex_count);
  }
  if (mesh->triangle_count)
    add(json, ",{\"bufferView\":1,\"componentType\":%d,\"count\":%zu,\"type\":\"SCALAR\"}",
        UNSIGNED_INT, 3 * mesh->triangle_count);
  add(json, "]");
}

static void add_buffers(description *json, const joined_mesh *mesh) {
  add(json, ",\"buffers\":[{\"byteLength\":%zu}]", binary_bytes(mesh));
  add(json, ",\"bufferViews\":[{\"buffer\":0,\"byteLength\":%zu,\"byteStride\":%zu,\"target\":%d}",
      vertex_bytes(mesh), attribute_count(mesh) * TRIPLE, ARRAY_BUFFER);
  if (mesh->triangle_count)
    add(json, ",{\"buffer\":0,\"byteOffset\":%zu,\"byteLength\":%zu,\"target\":%d}",
        vertex_bytes(mesh), mesh->triangle_count * TRIPLE, ELEMENT_ARRAY_BUFFER);
  add(json, "]");
}

/* A surface has a material of its own, since the default is a metal, which viewers show dark. */
static void add_scene(description *json, const joined_mesh *mesh) {
  add(json, ",\"scene\":0,\"scenes\":[{\"nodes\":[0]}],\"nodes\":[{\"mesh\":0}]");
  add(json, ",\"meshes\":[{\"primitives\":[{\"attributes\":{\"POSITION\":0,\"NORMAL\":1%s}",
      mesh->has_color ? ",\"COLOR_0\":2" : "");
  if (mesh->triangle_count) add(json, ",\"indices\":%zu,\"material\":0", attribute_count(mesh));
  add(json, ",\"mode\":%d}]}]", mesh->triangle_count ? TRIANGLES : POINTS);
  if (mesh->triangle_count)
    add(json, ",\"materials\":[{\"pbrMetallicRoughness\":{\"metallicFactor\":0}}]");
}

static bool write_header(FILE *file, const joined_mesh *mesh) {
  description json = {.length = 0};
  add(&json, "{\"asset\":{\"version\":\"2.0\",\"generator\":\"voxhash\"}");
  if (mesh->vertex_count) { /* nothing in glTF may be empty */
    add_scene(&json, mesh);
    add_accessors(&json, mesh);
    add_buffers(&json, mesh);
  }
  add(&json, "}");
  while (json.length % 4) add(&json, " ");

  const size_t data_bytes = binary_bytes(mesh), second_head = data_bytes ? 8 : 0;
  const uint64_t total = (uint64_t)data_bytes + 20 + json.length + second_head;
  if (total > UINT32_MAX) {
    errno = EFBIG;
    return false;
  }
  /* The file's head and the first chunk's, then the second chunk's. */
  const uint32_t words[9] = {
      GLTF_MAGIC,           2,           (uint32_t)total, (uint32_t)json.length, JSON_CHUNK,
      (uint32_t)data_bytes, BINARY_CHUNK};
  uint8_t heads[sizeof words];
  for (size_t i = 0; i < 3; i++) put_triple(heads + i * TRIPLE, words + 3 * i);
  return fwrite(heads, 20, 1, file) == 1 && fwrite(json.text, json.length, 1, file) == 1 &&
         fwrite(heads + 20, 1, second_head, file) == second_head;
}

/* Cameras give sRGB, and glTF's vertex colours are linear. Rounding to 2^-20 hides the last bits
 * in which C libraries' pow differs. */
static float linear_of(uint8_t level) {
  static _Thread_local float known[256];
  if (level && known[level] == 0) {
    const double srgb = level / 255.0;
    const double linear = srgb <= 0.04045 ? srgb / 12.92 : pow((srgb + 0.055) / 1.055, 2.4);
    known[level] = (float)(round(linear * 0x1p20) / 0x1p20);
  }
  return known[level];
}

static uint8_t *put_vertex(uint8_t *to, const vh_mesh *mesh, size_t i) {
  to = put_triple(to, &mesh->positions[3 * i]);
  to = put_triple(to, &mesh->normals[3 * i]);
  if (!mesh->colors) return to;
  const uint8_t *color = &mesh->colors[3 * i];
  return put_triple(to, (float[]){linear_of(color[0]), linear_of(color[1]), linear_of(color[2])});
}

static uint8_t *put_triangle(uint8_t *to, const vh_mesh *mesh, size_t i) {
  return put_triple(to, &mesh->triangles[3 * i]);
}

const mesh_format glb_format = {write_header,
                                {{put_vertex, 36}, {put_triangle, 12, .of_triangles = true}},
                                .needs_bounds = true};
