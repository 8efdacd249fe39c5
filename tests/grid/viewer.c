#include "viewer.h"

typedef struct corner {
  float position[3], normal[3];
  uint8_t color[4];
} corner;

typedef struct held_piece {
  int32_t key[3];
  size_t corner_count;
  corner *corners;
} held_piece;

int compare_zyx(const void *a, const void *b) {
  const int32_t *p = a, *q = b;
  for (int axis = 2; axis >= 0; axis--)
    if (p[axis] != q[axis]) return p[axis] < q[axis] ? -1 : 1;
  return 0;
}

static corner corner_of(const vh_mesh *mesh, size_t vertex) {
  corner c = {0};
  memcpy(c.position, mesh->positions + 3 * vertex, sizeof c.position);
  memcpy(c.normal, mesh->normals + 3 * vertex, sizeof c.normal);
  if (mesh->colors) memcpy(c.color, mesh->colors + 3 * vertex, 3);
  c.color[3] = mesh->colors != NULL;
  return c;
}

static held_piece cut_out(const vh_mesh *mesh, const vh_mesh_piece *piece) {
  held_piece held = {{piece->key[0], piece->key[1], piece->key[2]},
                     3 * (size_t)piece->triangle_count};
  CHECK_TRUE(held.corner_count > 0);
  held.corners = allocate(held.corner_count, sizeof(corner));
  bool *used = allocate(piece->vertex_count, sizeof *used);
  for (size_t i = 0; i < held.corner_count; i++) {
    const uint32_t vertex = (uint32_t)mesh->triangles[3 * (size_t)piece->first_triangle + i];
    CHECK(vertex < piece->vertex_count, "a piece uses vertex %u of %u", vertex,
          piece->vertex_count);
    held.corners[i] = corner_of(mesh, piece->first_vertex + vertex);
    used[vertex] = true;
  }
  CHECK(!memchr(used, false, piece->vertex_count), "a piece has a vertex that it does not use");
  free(used);
  return held;
}

static void *host_copy(vh_context *context, const void *array, size_t bytes) {
  CHECK_TRUE(bytes || !array);
  if (!array) return NULL;
  void *copy = allocate(bytes, 1);
  OK(vh_context_copy(context, copy, array, bytes));
  return copy;
}

/* Marks the piece with this key, if there is one, as gone. */
static bool drop(const viewer *v, const int32_t *key) {
  held_piece *held = v->count ? bsearch(key, v->pieces, v->count, sizeof *held, compare_zyx) : NULL;
  if (!held) return false;
  CHECK(held->corners, "piece (%d, %d, %d) is named twice", key[0], key[1], key[2]);
  free(held->corners);
  held->corners = NULL;
  return true;
}

static void swap_pieces(viewer *v, const vh_mesh_update *update, const vh_mesh *mesh) {
  for (size_t i = 0; i < update->removed_count; i++) {
    const int32_t *key = update->removed + 3 * i;
    CHECK(drop(v, key), "piece (%d, %d, %d) is removed but was not there", key[0], key[1], key[2]);
    CHECK_TRUE(!i || compare_zyx(key - 3, key) < 0);
  }
  held_piece *next = allocate(v->count + update->piece_count, sizeof *next);
  size_t count = 0, vertices = 0, triangles = 0;
  for (; count < update->piece_count; count++) {
    const vh_mesh_piece *piece = &update->pieces[count];
    CHECK_TRUE(piece->first_vertex == vertices && piece->first_triangle == triangles);
    vertices += piece->vertex_count, triangles += piece->triangle_count;
    CHECK_TRUE(vertices <= mesh->vertex_count && triangles <= mesh->triangle_count);
    drop(v, piece->key);
    next[count] = cut_out(mesh, piece);
  }
  CHECK_TRUE(vertices == mesh->vertex_count && triangles == mesh->triangle_count);
  for (size_t i = 0; i < v->count; i++)
    if (v->pieces[i].corners) next[count++] = v->pieces[i];
  qsort(next, count, sizeof *next, compare_zyx);
  free(v->pieces);
  v->pieces = next, v->count = count;
}

vh_status viewer_update(viewer *v, vh_grid *grid) {
  const vh_mesh_options options = {sizeof options, v->min_views, v->on_device};
  vh_mesh_update *update = NULL;
  const vh_status status = vh_grid_update_mesh(grid, &options, &update);
  CHECK_EQUAL(update != NULL, status == VH_OK);
  if (!update) return status;
  vh_mesh mesh = update->mesh;
  mesh.positions = host_copy(v->context, mesh.positions, 12 * mesh.vertex_count);
  mesh.normals = host_copy(v->context, mesh.normals, 12 * mesh.vertex_count);
  mesh.colors = host_copy(v->context, mesh.colors, 3 * mesh.vertex_count);
  mesh.triangles = host_copy(v->context, mesh.triangles, 12 * mesh.triangle_count);
  swap_pieces(v, update, &mesh);
  free(mesh.positions), free(mesh.normals), free(mesh.colors), free(mesh.triangles);
  v->last_added = update->piece_count, v->last_removed = update->removed_count;
  vh_mesh_update_destroy(update);
  return VH_OK;
}

void check_viewer_shows(const viewer *v, vh_grid *grid) {
  vh_mesh *whole = extract(grid, v->min_views);
  size_t next = 0;
  for (const held_piece *p = v->pieces; p && p < v->pieces + v->count; p++)
    for (size_t i = 0; i < p->corner_count; i++, next++) {
      CHECK(next < 3 * whole->triangle_count, "the pieces have too many triangles");
      const corner want = corner_of(whole, (size_t)whole->triangles[next]);
      CHECK_ROWS("a piece's corner", &p->corners[i], &want, 1, sizeof want);
    }
  CHECK_EQUAL(next, 3 * whole->triangle_count);
  vh_mesh_destroy(whole);
}

void viewer_follow(viewer *v, vh_grid *grid) {
  OK(viewer_update(v, grid));
  check_viewer_shows(v, grid);
}

void viewer_clear(viewer *v) {
  for (size_t i = 0; i < v->count; i++) free(v->pieces[i].corners);
  free(v->pieces);
  v->pieces = NULL, v->count = 0;
}
