/* Meshing what each frame changed, and meshing a very large grid. */
#include "grid_job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <voxhash/submap.h>

/* ---- Digests ---- */

static void *host_copy(const void *array, size_t bytes) {
  void *copy = host_allocate(bytes, 1);
  if (bytes) must(vh_context_copy(context, copy, array, bytes));
  return copy;
}

static vh_mesh mesh_on_host(const vh_mesh *mesh) {
  const size_t vertices = mesh->vertex_count;
  return (vh_mesh){vertices,
                   mesh->triangle_count,
                   host_copy(mesh->positions, 12 * vertices),
                   host_copy(mesh->normals, 12 * vertices),
                   host_copy(mesh->colors, 3 * vertices),
                   host_copy(mesh->triangles, 12 * mesh->triangle_count)};
}

static void free_on_host(vh_mesh *mesh) {
  free(mesh->positions), free(mesh->normals), free(mesh->colors), free(mesh->triangles);
}

/* A sum over the triangles, so it does not depend on how they are grouped or numbered. */
static uint64_t digest_of(const vh_mesh *mesh, const vh_mesh_piece *part) {
  uint64_t sum = 0;
  for (size_t t = part->first_triangle; t < (size_t)part->first_triangle + part->triangle_count;
       t++) {
    uint64_t hash = 0;
    for (size_t k = 0; k < 3; k++) {
      const size_t vertex = part->first_vertex + (size_t)mesh->triangles[3 * t + k];
      uint32_t words[7] = {0};
      memcpy(words, mesh->positions + 3 * vertex, 12);
      memcpy(words + 3, mesh->normals + 3 * vertex, 12);
      memcpy(words + 6, mesh->colors + 3 * vertex, 3);
      for (int w = 0; w < 7; w++) hash = (hash + words[w]) * 0x9e3779b97f4a7c15u;
    }
    sum += hash ^ hash >> 32;
  }
  return sum;
}

/* ---- Updates ---- */

/* A viewer that keeps only each piece's digest, by its key. */
typedef struct viewer {
  vh_map *digests;
  uint64_t sum;
} viewer;

static viewer open_viewer(void) {
  vh_context *cpu = NULL;
  viewer v = {0};
  must(vh_context_create(&(vh_context_options){sizeof(vh_context_options), VH_DEVICE_CPU}, &cpu));
  must(vh_map_create(cpu, &(vh_map_options){sizeof(vh_map_options), .value_bytes = {8}},
                     &v.digests));
  vh_context_destroy(cpu);
  return v;
}

static void swap_digest(viewer *v, const int32_t *key, uint64_t digest) {
  int32_t index = -1;
  must(vh_map_activate(v->digests, key, 1, &index, NULL));
  uint64_t *held = (uint64_t *)vh_map_values(v->digests, 0) + index;
  v->sum += digest - *held;
  *held = digest;
}

static void show(viewer *v, const vh_mesh_update *update) {
  vh_mesh mesh = mesh_on_host(&update->mesh);
  for (size_t i = 0; i < update->removed_count; i++) swap_digest(v, update->removed + 3 * i, 0);
  for (size_t i = 0; i < update->piece_count; i++)
    swap_digest(v, update->pieces[i].key, digest_of(&mesh, &update->pieces[i]));
  free_on_host(&mesh);
}

static void expect_shown(const viewer *v, vh_grid *grid) {
  vh_mesh *whole = NULL;
  must(vh_grid_extract_mesh(grid, NULL, &whole));
  const vh_mesh_piece all = {.triangle_count = (uint32_t)whole->triangle_count};
  if (!whole->triangle_count || v->sum != digest_of(whole, &all))
    wrong("the pieces are not the whole mesh's triangles");
  vh_mesh_destroy(whole);
}

static const vh_mesh_options left_on_device = {sizeof left_on_device, .on_device = true};

/* ---- Many copies of a scene ---- */

enum { COPY_STEP_VOXELS = 2048 };

/* Adds copies of `scene_grid` one above the other, beyond it in z. */
static void add_copies(vh_grid *grid, const vh_grid *scene_grid, size_t copies) {
  for (size_t i = 1; i <= copies; i++) {
    const double z = (double)(i * COPY_STEP_VOXELS) * vh_grid_voxel_size_m(grid);
    must(vh_grid_merge(grid, scene_grid,
                       (const double[]){1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, z, 0, 0, 0, 1}));
  }
}

/* With a `count`, the grid also holds about that many blocks that the frames do not see. */
static void update(const row *r) {
  job work = start_job(r);
  vh_grid *finished = finished_grid(&work);
  const size_t blocks = grid_stats(finished).blocks;
  vh_grid *grid = empty_grid(&work, blocks + r->count, false);
  add_copies(grid, finished, r->count / blocks);
  vh_grid_destroy(finished);
  viewer v = open_viewer();
  report_mean_of(work.input.frame_count);
  while (next_run()) {
    const bool checked = run_is_checked() && !(r->count && run_number());
    vh_mesh_update *result = NULL;
    must(vh_grid_erase_ball(grid, (const double[]){0, 0, 0},
                            COPY_STEP_VOXELS * work.voxel_size_m / 2, VH_SIDE_INSIDE));
    if (checked) {
      must(vh_grid_mark_all_changed(grid));
      must(vh_map_clear(v.digests));
      v.sum = 0;
    }
    for (size_t i = 0; i <= work.input.frame_count; i++) {
      if (i) {
        must(vh_grid_fuse(grid, &work.input.frames[i - 1]));
        TIMED(vh_grid_update_mesh(grid, &left_on_device, &result));
      } else {
        must(vh_grid_update_mesh(grid, &left_on_device, &result));
      }
      if (checked) show(&v, result);
      vh_mesh_update_destroy(result);
    }
    if (checked) expect_shown(&v, grid);
  }
  vh_map_destroy(v.digests);
  vh_grid_destroy(grid);
}

/* The last copy comes last in the mesh, with the scene's own normals, colours and triangles. */
static void expect_copies(const vh_mesh *mesh, const vh_mesh *one, size_t copies) {
  if (mesh->vertex_count != copies * one->vertex_count ||
      mesh->triangle_count != copies * one->triangle_count) {
    wrong("%zu triangles are not %zu times %zu", mesh->triangle_count, copies, one->triangle_count);
    return;
  }
  const size_t first = mesh->vertex_count - one->vertex_count, corners = 3 * one->triangle_count;
  int32_t *numbered = host_allocate(corners, sizeof *numbered);
  for (size_t i = 0; i < corners; i++) numbered[i] = one->triangles[i] + (int32_t)first;
  expect("normals", mesh->normals + 3 * first, array_of(one->normals, one->vertex_count, 12));
  expect("colours", mesh->colors + 3 * first, array_of(one->colors, one->vertex_count, 3));
  expect("triangles", mesh->triangles + (copies - 1) * corners, array_of(numbered, corners, 4));
  free(numbered);
}

/* Each run meshes ten times, in a context of its own so that the peak is this row's. */
static void mesh_ten_times(const row *r) {
  job work = start_job(r);
  vh_grid *scene_grid = finished_grid(&work);
  vh_mesh *one = NULL;
  must(vh_grid_extract_mesh(scene_grid, NULL, &one));
  const size_t blocks = grid_stats(scene_grid).blocks;
  vh_context *shared = context;
  const vh_context_info info = context_info();
  must(vh_context_create(
      &(vh_context_options){sizeof(vh_context_options), info.device, info.ordinal}, &context));
  vh_grid *grid = empty_grid(&work, r->count + blocks, false);
  add_copies(grid, scene_grid, 1);
  const size_t copies = r->count / grid_stats(grid).blocks + 1; /* without blocks of zeros */
  must(vh_grid_clear(grid));
  add_copies(grid, scene_grid, copies);
  const vh_grid_stats stats = grid_stats(grid);
  const size_t held = context_info().bytes_in_use;
  size_t scratch = 0;
  report_mean_of(10);
  while (next_run())
    for (int i = 0; i < 10; i++) {
      vh_mesh *mesh = NULL;
      TIMED(vh_grid_extract_mesh(grid, &left_on_device, &mesh));
      const size_t now = context_info().peak_bytes - context_info().bytes_in_use;
      if (scratch && now != scratch) wrong("scratch went from %zu to %zu bytes", scratch, now);
      scratch = now;
      if (run_is_checked() && i == 9) expect_copies(mesh, one, copies);
      vh_mesh_destroy(mesh);
      if (context_info().bytes_in_use != held) wrong("meshing left memory in use");
    }
  if (scratch >= stats.bytes / 4) wrong("scratch is %zu of %zu bytes", scratch, stats.bytes);
  fprintf(stderr, "%s: %zu blocks in %.0f MB, %zu triangles, %.0f MB of scratch\n", r->name,
          stats.blocks, (double)stats.bytes / 1e6, copies * one->triangle_count,
          (double)scratch / 1e6);
  vh_grid_destroy(grid);
  vh_context_destroy(context);
  context = shared;
  vh_mesh_destroy(one);
  vh_grid_destroy(scene_grid);
}

const row mesh_rows[] = {
    {"mesh.update.10mm", update, KITCHEN(10)},
    {"more.mesh.update.large.10mm", update, .count = 100000, KITCHEN(10)},
    {"more.mesh.update.room.40mm", update, .voxel_mm = 40},
    {"more.mesh.copies.room.40mm", mesh_ten_times, .count = 10000, .voxel_mm = 40},
    {"huge.mesh", mesh_ten_times, .count = 1000000, .voxel_mm = 10},
    {0}};
