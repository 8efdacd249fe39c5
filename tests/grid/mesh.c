#include "mesh.h"

static vh_mesh *extract_to(vh_grid *grid, int min_views, bool on_device) {
  vh_mesh_options options = {sizeof options, .min_views = min_views, .on_device = on_device};
  vh_mesh *mesh = NULL;
  OK(vh_grid_extract_mesh(grid, &options, &mesh));
  return mesh;
}

vh_mesh *extract(vh_grid *grid, int min_views) { return extract_to(grid, min_views, false); }

vec vec_at(const float *array, size_t number) {
  return (vec){array[3 * number], array[3 * number + 1], array[3 * number + 2]};
}

static int compare_edges(const void *a, const void *b) {
  uint64_t p = *(const uint64_t *)a, q = *(const uint64_t *)b;
  return (p > q) - (p < q);
}

double check_mesh_is_sound(const vh_mesh *mesh, vec point) {
  size_t count = 3 * mesh->triangle_count;
  double nearest_open = INFINITY;
  CHECK(count, "the mesh is empty");
  uint64_t *edges = allocate(count, sizeof *edges);
  bool *used = allocate(mesh->vertex_count, sizeof *used);
  for (size_t i = 0; i < count; i++) {
    int32_t from = mesh->triangles[i], to = mesh->triangles[i - i % 3 + (i + 1) % 3];
    CHECK(from >= 0 && (size_t)from < mesh->vertex_count && from != to,
          "triangle %zu has an edge from %d to %d, of %zu vertices", i / 3, from, to,
          mesh->vertex_count);
    used[from] = true;
    edges[i] = (uint64_t)from << 32 | (uint32_t)to;
  }
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    double norm = length(vec_at(mesh->normals, i));
    CHECK(used[i], "no triangle uses vertex %zu", i);
    CHECK(isfinite(length(vec_at(mesh->positions, i))), "vertex %zu is not finite", i);
    CHECK(fabs(norm - 1) < 1e-5, "normal %zu has length %g", i, norm);
  }
  qsort(edges, count, sizeof *edges, compare_edges);
  for (size_t i = 0; i < count; i++) {
    CHECK(!i || edges[i] != edges[i - 1], "two triangles run from vertex %u to %u",
          (unsigned)(edges[i] >> 32), (unsigned)edges[i]);
    uint64_t reverse = edges[i] << 32 | edges[i] >> 32;
    if (!bsearch(&reverse, edges, count, sizeof *edges, compare_edges))
      nearest_open =
          fmin(nearest_open, length(minus(vec_at(mesh->positions, edges[i] >> 32), point)));
  }
  free(edges), free(used);
  return nearest_open;
}

static void compare_array(vh_context *context, const char *what, const void *got, const void *want,
                          size_t rows, size_t row_bytes) {
  CHECK(!got == !want && (rows || !got), "%s is %s for %zu rows", what, got ? "set" : "NULL", rows);
  if (!got) return;
  void *copy = allocate(rows, row_bytes);
  OK(vh_context_copy(context, copy, got, rows * row_bytes));
  CHECK_ROWS(what, copy, want, rows, row_bytes);
  free(copy);
}

void check_mesh_equals(vh_context *context, vh_grid *grid, int min_views, const vh_mesh *want) {
  for (int on_device = 0; on_device < 2; on_device++) {
    vh_mesh *got = extract_to(grid, min_views, on_device);
    CHECK_EQUAL(got->vertex_count, want->vertex_count);
    CHECK_EQUAL(got->triangle_count, want->triangle_count);
    compare_array(context, "positions", got->positions, want->positions, got->vertex_count, 12);
    compare_array(context, "normals", got->normals, want->normals, got->vertex_count, 12);
    compare_array(context, "colors", got->colors, want->colors, got->vertex_count, 3);
    compare_array(context, "triangles", got->triangles, want->triangles, got->triangle_count, 12);
    vh_mesh_destroy(got);
  }
}
