#include "joined_mesh.h"

#include "base/status.h"
#include "ranks.h"

#include <math.h>
#include <stdlib.h>

static void list_runs(joined_mesh *mesh) {
  const vh_mesh_part *part = mesh->part;
  mesh->vertices.runs = must_allocate(part->piece_count, sizeof(record_run));
  mesh->triangles.runs = must_allocate(part->piece_count, sizeof(record_run));
  for (size_t i = 0; i < part->piece_count; i++) {
    const vh_mesh_piece *piece = &part->pieces[i];
    add_records(&mesh->vertices, code_of(piece->key), piece->vertex_count);
    add_records(&mesh->triangles, code_of(piece->key), piece->triangle_count);
  }
}

/* A piece's vertices follow those of this rank's earlier pieces, and of the others' earlier runs.
 */
static void number_own_pieces(const joined_mesh *mesh, const vh_block_box *region,
                              int32_t *firsts) {
  size_t count = 0, next = 0, foreign = 0;
  record_run *runs =
      gather_from_ranks(mesh->vertices.runs, mesh->vertices.count, sizeof *runs, &count);
  qsort(runs, count, sizeof *runs, compare_codes);
  for (size_t i = 0; i < mesh->part->piece_count; i++) {
    const vh_mesh_piece *piece = &mesh->part->pieces[i];
    for (; next < count && runs[next].code < code_of(piece->key); next++)
      if (!box_holds(region, runs[next].code)) foreign += runs[next].count;
    firsts[i] = (int32_t)(foreign + piece->first_vertex);
  }
  free(runs);
}

typedef struct loan {
  uint64_t code;
  int64_t first_vertex;
} loan;

static void number_borrowed_pieces(const vh_mesh_part *part, const vh_block_box *regions,
                                   int32_t *firsts) {
  const size_t own = part->piece_count, all = own + part->borrowed_count;
  loan *lent = must_allocate(own, sizeof *lent);
  for (size_t i = own; i < all; i++) firsts[i] = -1;
  for (int round = 1; round < rank_count(); round++) {
    const vh_block_box reach = box_grown(regions[rank_ahead(round)], 0, 1);
    size_t count = 0, bytes = 0;
    for (size_t i = 0; i < own; i++) {
      const uint64_t code = code_of(part->pieces[i].key);
      if (box_holds(&reach, code)) lent[count++] = (loan){code, firsts[i]};
    }
    loan *loans =
        trade_arrays(rank_ahead(round), lent, count * sizeof *lent, rank_behind(round), &bytes);
    for (size_t i = own; bytes && i < all; i++) {
      const uint64_t code = code_of(part->pieces[i].key);
      const loan *found =
          bsearch(&code, loans, bytes / sizeof *loans, sizeof *loans, compare_codes);
      if (found) firsts[i] = (int32_t)found->first_vertex;
    }
    free(loans);
  }
  free(lent);
}

static record_runs one_run(size_t count) {
  record_runs list = {must_allocate(1, sizeof(record_run)), 0};
  add_records(&list, 0, count);
  return list;
}

static bool mesh_alone(vh_grid *grid, const vh_mesh_options *options, joined_mesh *mesh,
                       failure *why) {
  if (!succeeded(vh_grid_extract_mesh(grid, options, &mesh->whole), "mesh", why)) return false;
  mesh->own = mesh->whole;
  mesh->vertex_count = mesh->own->vertex_count, mesh->triangle_count = mesh->own->triangle_count;
  mesh->vertices = one_run(mesh->vertex_count), mesh->triangles = one_run(mesh->triangle_count);
  mesh->has_color = mesh->own->colors != NULL;
  return true;
}

bool join_mesh(vh_grid *grid, const vh_mesh_options *options, const vh_block_box *regions,
               joined_mesh *mesh, failure *why) {
  if (rank_count() == 1) return mesh_alone(grid, options, mesh, why);
  const vh_block_box *region = &regions[own_rank()];
  const vh_status status = vh_grid_extract_part(grid, options, region, &mesh->part);
  if (!all_succeeded(succeeded(status, "mesh", why), why)) return false;
  vh_mesh_part *part = mesh->part;
  int64_t counts[3] = {(int64_t)part->mesh.vertex_count, (int64_t)part->mesh.triangle_count,
                       part->mesh.colors != NULL};
  sum_over_ranks(counts, 3);
  if (counts[0] >= INT32_MAX || counts[1] >= INT32_MAX)
    return FAIL(why, "cannot mesh: the mesh has more vertices or triangles than int32 can number; "
                     "use a larger --voxel");
  mesh->vertex_count = (size_t)counts[0], mesh->triangle_count = (size_t)counts[1];
  mesh->has_color = counts[2] != 0;
  mesh->own = &part->mesh;

  list_runs(mesh);
  int32_t *firsts = must_allocate(part->piece_count + part->borrowed_count, sizeof *firsts);
  number_own_pieces(mesh, region, firsts);
  number_borrowed_pieces(part, regions, firsts);
  const bool ok = succeeded(vh_mesh_part_renumber(part, firsts), "join the mesh", why);
  free(firsts);
  return all_succeeded(ok, why);
}

void mesh_bounds(const joined_mesh *mesh, float low[3], float high[3]) {
  double reach[6] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY, -INFINITY, -INFINITY};
  for (size_t i = 0; i < mesh->own->vertex_count; i++)
    for (size_t axis = 0; axis < 3; axis++) {
      const double at = mesh->own->positions[3 * i + axis];
      reach[axis] = -at > reach[axis] ? -at : reach[axis];
      reach[3 + axis] = at > reach[3 + axis] ? at : reach[3 + axis];
    }
  greatest_over_ranks(reach, 6);
  for (int axis = 0; axis < 3; axis++)
    low[axis] = (float)-reach[axis], high[axis] = (float)reach[3 + axis];
}

void joined_mesh_free(joined_mesh *mesh) {
  vh_mesh_part_destroy(mesh->part);
  vh_mesh_destroy(mesh->whole);
  free(mesh->vertices.runs);
  free(mesh->triangles.runs);
}
