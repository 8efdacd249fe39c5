/* Cutting the part that belongs to a box out of a grid's mesh, on the host. */
#include <stdlib.h>
#include <voxhash/blocks.h>

#include "mesh.h"

typedef struct owned_part {
  vh_mesh_part part; /* first, so that the caller's pointer is this struct's */
  vh_mesh *whole;    /* owns the arrays */
} owned_part;

/* Whether the key is in the box, once that has grown by `after` blocks on its far sides. */
static bool box_holds(const vh_block_box *box, int after, const int32_t *key) {
  bool holds = true;
  for (int a = 0; a < 3; a++) holds &= key[a] >= box->min[a] && key[a] - after < box->max[a];
  return holds;
}

static void slide(void *array, size_t bytes_each, size_t to, size_t from, size_t count) {
  char *bytes = array;
  if (bytes && to != from)
    memmove(bytes + to * bytes_each, bytes + from * bytes_each, count * bytes_each);
}

static void keep_piece(vh_mesh *mesh, vh_mesh_piece *piece) {
  const size_t from = piece->first_vertex, to = mesh->vertex_count;
  slide(mesh->positions, 12, to, from, piece->vertex_count);
  slide(mesh->normals, 12, to, from, piece->vertex_count);
  slide(mesh->colors, 3, to, from, piece->vertex_count);
  slide(mesh->triangles, 12, mesh->triangle_count, piece->first_triangle, piece->triangle_count);
  piece->first_triangle = (uint32_t)mesh->triangle_count;
  mesh->vertex_count += piece->vertex_count;
  mesh->triangle_count += piece->triangle_count;
}

static void number_piece(const vh_mesh_piece *piece, uint32_t first, int32_t *numbers) {
  for (uint32_t i = 0; i < piece->vertex_count; i++)
    numbers[piece->first_vertex + i] = (int32_t)(first + i);
}

static void renumber(const vh_mesh *mesh, const int32_t *numbers) {
  for (size_t i = 0; i < 3 * mesh->triangle_count; i++)
    mesh->triangles[i] = numbers[mesh->triangles[i]];
}

static void *host_array(size_t count, size_t bytes_each) {
  void *array = malloc(VH_MAX(count, 1) * bytes_each);
  if (!array) vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory to number a part of a mesh");
  return array;
}

static vh_status cut(const vh_piece_table *table, const vh_block_box *box, owned_part *owned) {
  vh_mesh_part *part = &owned->part;
  part->pieces = host_array(table->count, sizeof *part->pieces);
  int32_t *numbers = part->pieces ? host_array(owned->whole->vertex_count, sizeof *numbers) : NULL;
  if (!numbers) return VH_ERROR_OUT_OF_MEMORY;
  part->mesh = *owned->whole;
  part->mesh.vertex_count = part->mesh.triangle_count = 0;
  uint32_t next_vertex = 0;
  for (int borrowing = 0; borrowing < 2; borrowing++)
    for (size_t i = 0; i < table->count; i++) {
      vh_mesh_piece piece = table->pieces[i];
      const bool own = box_holds(box, 0, piece.key);
      if (borrowing ? own || !box_holds(box, 1, piece.key) || !piece.vertex_count : !own) continue;
      number_piece(&piece, next_vertex, numbers);
      if (own)
        keep_piece(&part->mesh, &piece);
      else
        piece.first_triangle = piece.triangle_count = 0;
      piece.first_vertex = next_vertex;
      next_vertex += piece.vertex_count;
      part->pieces[part->piece_count + part->borrowed_count] = piece;
      ++*(own ? &part->piece_count : &part->borrowed_count);
    }
  renumber(&part->mesh, numbers);
  free(numbers);
  return VH_OK;
}

vh_status vh_grid_extract_part(vh_grid *grid, const vh_mesh_options *options,
                               const vh_block_box *box, vh_mesh_part **part) {
  VH_NOT_NULL(part);
  *part = NULL;
  VH_NOT_NULL(grid);
  VH_NOT_NULL(box);
  vh_mesh_options given;
  VH_TRY(VH_READ_STRUCT(vh_mesh_options, &given, options));
  VH_REQUIRE(!given.on_device, "a part of a mesh is in host memory; leave `on_device` out");
  for (int a = 0; a < 3; a++)
    VH_REQUIRE(box->min[a] <= box->max[a],
               "the box runs from %d to %d along %c; give `min` <= `max`", box->min[a], box->max[a],
               "xyz"[a]);
  owned_part *owned = host_array(1, sizeof *owned);
  if (!owned) return VH_ERROR_OUT_OF_MEMORY;
  *owned = (owned_part){0};
  vh_piece_table table = {0};
  vh_status status = vh_mesh_extract(grid, options, &table, &owned->whole);
  if (status == VH_OK) status = cut(&table, box, owned);
  free(table.pieces);
  if (status == VH_OK)
    *part = &owned->part;
  else
    vh_mesh_part_destroy(&owned->part);
  return status;
}

vh_status vh_mesh_part_renumber(vh_mesh_part *part, const int32_t *first_vertices) {
  VH_NOT_NULL(part);
  const size_t count = part->piece_count + part->borrowed_count;
  VH_REQUIRE(!part->renumbered, "the part has been renumbered already; extract it anew");
  VH_REQUIRE(first_vertices || !count, "`first_vertices` is NULL");
  size_t vertices = 0;
  for (size_t i = 0; i < count; vertices += part->pieces[i++].vertex_count) {
    VH_REQUIRE(part->pieces[i].first_vertex == vertices, "piece %zu of the part is damaged", i);
    VH_REQUIRE(first_vertices[i] >= 0 &&
                   part->pieces[i].vertex_count <= (uint32_t)(INT32_MAX - first_vertices[i]),
               "piece %zu would start at vertex %d; its numbers must be from 0 to %d", i,
               first_vertices[i], INT32_MAX - 1);
  }
  for (size_t i = 0; i < 3 * part->mesh.triangle_count; i++)
    VH_REQUIRE((size_t)part->mesh.triangles[i] < vertices, "triangle %zu of the part is damaged",
               i / 3);
  int32_t *numbers = host_array(vertices, sizeof *numbers);
  if (!numbers) return VH_ERROR_OUT_OF_MEMORY;
  for (size_t i = 0; i < count; i++)
    number_piece(&part->pieces[i], (uint32_t)first_vertices[i], numbers);
  renumber(&part->mesh, numbers);
  free(numbers);
  part->renumbered = true;
  return VH_OK;
}

void vh_mesh_part_destroy(vh_mesh_part *part) {
  if (!part) return;
  vh_mesh_destroy(((owned_part *)part)->whole);
  free(part->pieces);
  free(part);
}
