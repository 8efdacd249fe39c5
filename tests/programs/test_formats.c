/* OBJ, binary glTF and point clouds, against the PLY mesh of the same run. */
#include "program.h"
#include "samples.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

PROGRAM_SUITE(formats);

typedef struct reference {
  ply_mesh mesh;
  file_bytes file;
} reference;

static reference fuse_reference(void) {
  fuse_hash(SAMPLE);
  return (reference){read_ply("out.ply"), read_file("out.ply")};
}

static void reference_free(reference *r) { free(r->mesh.vertices), free(r->file.data); }

static uint32_t word_at(const char *bytes) {
  uint32_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

static uint32_t corner_of(const reference *r, size_t corner) {
  const size_t from_end = 13 * (r->mesh.triangle_count - corner / 3);
  return word_at(r->file.data + r->file.size - from_end + 1 + 4 * (corner % 3));
}

/* Counts what differs, since an assertion for each number would be slow. */
static void expect_obj(const char *path, const reference *r, size_t triangles) {
  const file_bytes file = read_file(path);
  char *at = strchr(file.data, '\n');
  size_t wrong = 0;
  for (const struct ply_vertex *v = r->mesh.vertices; v < r->mesh.vertices + r->mesh.vertex_count;
       v++) {
    wrong += strncmp(at, "\nv ", 3) != 0, at += 2;
    for (int a = 0; a < 3; a++) wrong += strtof(at, &at) != v->position[a];
    for (int c = 0; c < 3 && r->mesh.has_color; c++)
      wrong += (int)(255 * strtod(at, &at)) != v->color[c];
    wrong += strncmp(at, "\nvn ", 4) != 0, at += 3;
    for (int a = 0; a < 3; a++) wrong += fabs(strtod(at, &at) - v->normal[a]) > 6e-6;
  }
  for (size_t corner = 0; corner < 3 * triangles; corner++) {
    if (corner % 3 == 0) wrong += strncmp(at, "\nf ", 3) != 0, at += 2;
    wrong += strtoul(at, &at, 10) != corner_of(r, corner) + 1;
    wrong += strncmp(at, "//", 2) != 0;
    wrong += strtoul(at + 2, &at, 10) != corner_of(r, corner) + 1;
  }
  cr_expect(!wrong && strcmp(at, "\n") == 0, "%s: %zu things differ", path, wrong);
  free(file.data);
}

static void expect_glb(const char *path, const reference *r, size_t triangles) {
  const file_bytes file = read_file(path);
  const size_t json_bytes = word_at(file.data + 12), stride = r->mesh.has_color ? 36 : 24;
  const size_t count = r->mesh.vertex_count, data_bytes = stride * count + 12 * triangles;
  const char *data = file.data + 28 + json_bytes;
  cr_assert(!memcmp(file.data, "glTF\2\0\0\0", 8) && word_at(file.data + 8) == file.size);
  cr_assert(json_bytes % 4 == 0 && !memcmp(file.data + 16, "JSON", 4) &&
            !memcmp(data - 4, "BIN", 4));
  cr_assert(word_at(data - 8) == data_bytes && file.size == 28 + json_bytes + data_bytes);

  float low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
  size_t wrong = 0;
  for (size_t i = 0; i < count; i++) {
    const struct ply_vertex *v = &r->mesh.vertices[i];
    float stored[9] = {0};
    memcpy(stored, data + stride * i, stride);
    for (int a = 0; a < 3; a++) {
      const double linear = stored[6 + a];
      const double srgb =
          linear <= 0.0031308 ? 12.92 * linear : 1.055 * pow(linear, 1 / 2.4) - 0.055;
      wrong += stored[a] != v->position[a] || stored[3 + a] != v->normal[a];
      wrong += fabs(255 * srgb - v->color[a]) > 0.01;
      low[a] = fminf(low[a], stored[a]), high[a] = fmaxf(high[a], stored[a]);
    }
  }
  for (size_t corner = 0; corner < 3 * triangles; corner++)
    wrong += word_at(data + stride * count + 4 * corner) != corner_of(r, corner);
  cr_expect_eq(wrong, 0);

  char *json = file.data + 20;
  json[json_bytes] = 0;
  expect_text(json, format("\"min\":[%.17g,%.17g,%.17g],\"max\":[%.17g,%.17g,%.17g]", low[0],
                           low[1], low[2], high[0], high[1], high[2]));
  expect_text(json, format("\"byteLength\":%zu,\"byteStride\":%zu", stride * count, stride));
  expect_text(json, triangles ? format("\"indices\":%zu", stride / 12) : "\"mode\":0");
  cr_expect_eq(strstr(json, "COLOR_0") != NULL, r->mesh.has_color);
  free(file.data);
}

static void expect_all_formats(void) {
  reference r = fuse_reference();
  fuse(SAMPLE "-o mesh.OBJ"), fuse(SAMPLE "-o mesh.glb");
  expect_obj("mesh.OBJ", &r, r.mesh.triangle_count);
  expect_glb("mesh.glb", &r, r.mesh.triangle_count);

  fuse(SAMPLE "--points -o cloud.obj"), fuse(SAMPLE "--points -o cloud.glb");
  expect_obj("cloud.obj", &r, 0);
  expect_glb("cloud.glb", &r, 0);
  expect_text(fuse(SAMPLE "--points -o cloud.ply").out, format("Points  %zu", r.mesh.vertex_count));
  const file_bytes cloud = read_file("cloud.ply");
  const char *own = strstr(cloud.data, "element vertex"),
             *whole = strstr(r.file.data, "element vertex");
  const size_t shared = (size_t)(strstr(whole, "element face") - whole);
  const size_t rest = strlen("end_header\n") + r.mesh.vertex_count * (r.mesh.has_color ? 27 : 24);
  cr_assert_eq(cloud.size, (size_t)(own - cloud.data) + shared + rest);
  cr_expect(!memcmp(own, whole, shared) &&
            !memcmp(own + shared, strstr(whole, "end_header"), rest));
  free(cloud.data), reference_free(&r);
}

Test(formats, hold_the_coloured_mesh_or_its_points) {
  write_sample(2);
  expect_all_formats();
}

Test(formats, hold_a_mesh_without_colour) {
  write_wall();
  expect_all_formats();
  expect_refusal(SAMPLE "-o mesh.gltf", 2, "mesh.gltf", ".glb");
  expect_refusal(SAMPLE "--points --save grid.vhg", 2, "--points", "-o");
}
