/* The order of passes that extract a mesh, and the mesh's memory. */
#include <stdlib.h>

#include "grid.h"

typedef struct owned_mesh {
  vh_mesh mesh; /* first, so that the caller's pointer is this struct's */
  vh_context *context;
  vh_buffer on_device;
  void *on_host;
} owned_mesh;

/* About 790 bytes for each block, whatever the mesh. */
static void lay_out_scratch(vh_layout *layout, size_t indices, vh_mesher *job) {
  job->order = vh_layout_take(layout, indices, sizeof(vh_ordered));
  job->places = vh_layout_take(layout, indices, sizeof(uint32_t));
  job->neighbors = vh_layout_take(layout, 27 * indices, sizeof(int32_t));
  job->signs = vh_layout_take(layout, VH_BLOCK_ROWS * indices, sizeof(uint16_t));
  job->rows = vh_layout_take(layout, VH_BLOCK_ROWS * indices, sizeof(vh_mesh_row));
  job->starts = vh_layout_take(layout, 2 * (size_t)job->blocks + 1, sizeof(uint64_t));
}

static void lay_out_mesh(vh_layout *layout, bool colored, vh_mesh *mesh) {
  mesh->positions = vh_layout_take(layout, 3 * mesh->vertex_count, sizeof(float));
  mesh->normals = vh_layout_take(layout, 3 * mesh->vertex_count, sizeof(float));
  mesh->colors = vh_layout_take(layout, colored ? 3 * mesh->vertex_count : 0, 1);
  mesh->triangles = vh_layout_take(layout, 3 * mesh->triangle_count, sizeof(int32_t));
}

/* Finds every vertex and triangle, and sets the mesh's counts. */
static void count_mesh(vh_call *call, uint32_t indices, vh_mesher *job) {
  const vh_backend *backend = call->context->backend;
  const size_t sums = 2 * (size_t)job->blocks + 1, rows = VH_BLOCK_ROWS * (size_t)indices;
  vh_layout sizing = {0};
  lay_out_scratch(&sizing, indices, job);
  lay_out_scratch(&(vh_layout){vh_call_temporary(call, sizing.bytes), 0}, indices, job);
  size_t sort_bytes = backend->sort(call, job->order, indices, NULL);
  size_t scan_bytes = backend->scan(call, job->starts, sums, NULL);
  vh_buffer spare = {NULL, VH_MAX(sort_bytes, scan_bytes)};
  spare.data = vh_call_temporary(call, spare.bytes);

  const vh_source keys = {
      .data = job->map.table.keys, .count = indices, .form = VH_FORM(3, VH_FROM_KEYS)};
  const vh_lookup around = {job->map.table, keys, (int32_t *)job->neighbors, NULL, 27, NULL};
  vh_call_run(call, VH_PASS_mesh_signs, job, rows);
  VH_STEP(call, find_neighbors, &around);
  vh_call_run(call, VH_PASS_mesh_count, job, rows);
  vh_call_run(call, VH_PASS_mesh_order, job, indices);
  if (vh_call_ok(call)) backend->sort(call, job->order, indices, &spare);
  vh_call_run(call, VH_PASS_mesh_sum, job, job->blocks);
  if (vh_call_ok(call)) backend->scan(call, job->starts, sums, &spare);
  if (!vh_call_ok(call)) return;

  uint64_t vertices = 0, both = 0;
  vh_call_copy(call, &vertices, job->starts + job->blocks, sizeof vertices);
  vh_call_copy_and_wait(call, &both, job->starts + sums - 1, sizeof both);
  if (vertices > INT32_MAX)
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT,
                 "the mesh has %llu vertices, more than int32 can number; use larger voxels",
                 (unsigned long long)vertices);
  job->mesh.vertex_count = vertices;
  job->mesh.triangle_count = both - vertices;
}

static void download(vh_call *call, const vh_mesh *from, size_t bytes, owned_mesh *owned) {
  owned->on_host = vh_host_allocate(bytes);
  if (!owned->on_host) {
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for a mesh of %zu bytes", bytes);
    return;
  }
  vh_mesh *to = &owned->mesh;
  lay_out_mesh(&(vh_layout){owned->on_host, 0}, from->colors, to);
  vh_call_copy(call, to->positions, from->positions, 12 * to->vertex_count);
  vh_call_copy(call, to->normals, from->normals, 12 * to->vertex_count);
  if (to->colors) vh_call_copy(call, to->colors, from->colors, 3 * to->vertex_count);
  vh_call_copy_and_wait(call, to->triangles, from->triangles, 12 * to->triangle_count);
  vh_call_release(call, &owned->on_device);
}

static void extract(vh_call *call, const vh_grid *grid, const vh_mesh_options *options,
                    owned_mesh *owned) {
  const uint32_t lane_bits = call->context->backend->lane_bits;
  const vh_census census = vh_map_census(call, grid->map);
  vh_mesher job = {.map = grid->map->storage.store,
                   .shapes = vh_map_values(grid->map, 0),
                   .tints = vh_map_values(grid->map, 1),
                   .voxel_size_m = grid->voxel_size_m,
                   .min_views = (uint32_t)VH_MAX(options->min_views, 1),
                   .blocks = census.size,
                   .lane_bits = lane_bits};
  if (census.size) count_mesh(call, census.end, &job);
  if (!job.mesh.vertex_count) return;
  if (options->points_only) job.mesh.triangle_count = 0;

  vh_layout sizing = {0};
  lay_out_mesh(&sizing, job.tints, &job.mesh);
  owned->on_device = vh_call_allocate(call, sizing.bytes);
  lay_out_mesh(&(vh_layout){owned->on_device.data, 0}, job.tints, &job.mesh);
  vh_call_run(call, VH_PASS_mesh_vertices, &job, (size_t)job.blocks << lane_bits);
  if (!options->points_only)
    vh_call_run(call, VH_PASS_mesh_triangles, &job, (size_t)job.blocks << lane_bits);
  owned->mesh = job.mesh;
  if (vh_call_ok(call) && !options->on_device && call->context->device != VH_DEVICE_CPU)
    download(call, &job.mesh, sizing.bytes, owned);
}

vh_status vh_grid_extract_mesh(vh_grid *grid, const vh_mesh_options *options, vh_mesh **mesh) {
  VH_NOT_NULL(mesh);
  *mesh = NULL;
  VH_NOT_NULL(grid);
  vh_mesh_options given;
  VH_TRY(VH_READ_STRUCT(vh_mesh_options, &given, options));
  VH_REQUIRE(given.min_views >= 0 && given.min_views <= (int)VH_MAX_WEIGHT,
             "`min_views` is %d; give 1 to %u", given.min_views, VH_MAX_WEIGHT);
  owned_mesh *owned = calloc(1, sizeof *owned);
  if (!owned) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a mesh");
  owned->context = vh_context_hold(grid->map->context);
  vh_call call;
  vh_call_begin(&call, owned->context);
  extract(&call, grid, &given, owned);
  vh_status status = vh_call_end(&call);
  if (status == VH_OK)
    *mesh = &owned->mesh;
  else
    vh_mesh_destroy(&owned->mesh);
  return status;
}

void vh_mesh_destroy(vh_mesh *mesh) {
  if (!mesh) return;
  owned_mesh *owned = (owned_mesh *)mesh;
  vh_buffer_destroy(owned->context, &owned->on_device);
  vh_host_release(owned->on_host);
  vh_context_destroy(owned->context);
  free(owned);
}
