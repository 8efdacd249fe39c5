/* The order of passes that extract a mesh, and the mesh's memory. */
#include "mesh.h"

#include <stdlib.h>

#define FEW_BLOCKS 8192

/* ---- Shared with updates ---- */

void vh_mesh_memory_destroy(vh_mesh_memory *memory) {
  vh_buffer_destroy(memory->context, &memory->on_device);
  vh_host_release(memory->on_host);
  vh_context_destroy(memory->context);
}

vh_status vh_mesher_start(const vh_grid *grid, const vh_mesh_options *options,
                          vh_mesh_options *given, vh_mesher *job) {
  VH_TRY(VH_READ_STRUCT(vh_mesh_options, given, options));
  VH_TRY(vh_min_views_check(given->min_views));
  *job = (vh_mesher){.blocks = vh_blocks_of(grid),
                     .voxel_size_m = grid->voxel_size_m,
                     .min_views = (uint32_t)VH_MAX(given->min_views, 1)};
  return VH_OK;
}

void vh_mesher_lay_out(vh_layout *layout, bool pieces, vh_mesher *job) {
  const size_t count = job->count;
  job->neighbors = vh_layout_take(layout, 27 * count, sizeof *job->neighbors);
  job->rows = vh_layout_take(layout, vh_rows_each(pieces) * count, sizeof *job->rows);
  job->starts = vh_layout_take(layout, count + 1, sizeof *job->starts);
}

void vh_mesher_count(vh_call *call, bool pieces, vh_mesher *job) {
  vh_call_run_lanes(call, pieces ? VH_PASS_piece_count : VH_PASS_mesh_count, job, job->count);
  job->answer = vh_call_ask(call);
  vh_call_run_lanes(call, VH_PASS_mesh_sum, job, vh_tiles_for(job->count));
}

static void lay_out_mesh(vh_layout *layout, bool colored, vh_mesh *mesh) {
  mesh->positions = vh_layout_take(layout, 3 * mesh->vertex_count, sizeof(float));
  mesh->normals = vh_layout_take(layout, 3 * mesh->vertex_count, sizeof(float));
  mesh->colors = vh_layout_take(layout, colored ? 3 * mesh->vertex_count : 0, 1);
  mesh->triangles = vh_layout_take(layout, 3 * mesh->triangle_count, sizeof(int32_t));
}

/* In one copy, which keeps the bus busy and lets the most threads share the clearing of new pages.
 */
static void download(vh_call *call, vh_mesh *mesh, vh_mesh_memory *memory) {
  const size_t bytes = memory->on_device.bytes;
  memory->on_host = vh_host_allocate(bytes);
  if (!memory->on_host) {
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for a mesh of %zu bytes", bytes);
    return;
  }
  lay_out_mesh(&(vh_layout){memory->on_host, 0}, mesh->colors, mesh);
  vh_call_copy_and_wait(call, memory->on_host, memory->on_device.data, bytes);
  vh_call_release(call, &memory->on_device);
}

/* A grid with a budget meshes on the host. The copy is the caller's, and outside that budget. */
static void upload(vh_call *call, vh_mesh *mesh, vh_mesh_memory *memory) {
  vh_call there;
  vh_call_begin(&there, call->context->served);
  vh_buffer copy = vh_call_allocate(&there, memory->on_device.bytes);
  if (!vh_call_copy_and_wait(&there, copy.data, memory->on_device.data, copy.bytes))
    vh_call_release(&there, &copy);
  call->status = vh_call_end(&there);
  if (!copy.data) return;
  vh_call_release(call, &memory->on_device);
  *memory = (vh_mesh_memory){vh_context_hold(there.context), copy};
  vh_context_destroy(call->context); /* the grid still holds it */
  lay_out_mesh(&(vh_layout){copy.data, 0}, mesh->colors, mesh);
}

void vh_mesher_write(vh_call *call, bool pieces, const vh_mesh_options *options, vh_mesher *job,
                     vh_mesh_memory *memory) {
  vh_mesh *mesh = &job->mesh;
  const uint64_t answer = vh_call_await(call, job->answer);
  mesh->vertex_count = (uint32_t)answer;
  mesh->triangle_count = options->points_only ? 0 : answer >> 32 & VH_MESH_TOO_LARGE;
  if (mesh->vertex_count == VH_MESH_TOO_LARGE || mesh->triangle_count == VH_MESH_TOO_LARGE)
    vh_call_fail(
        call, VH_ERROR_INVALID_ARGUMENT,
        "the mesh has more vertices or triangles than int32 can number; use larger voxels");
  if (!mesh->vertex_count) return;

  vh_layout sizing = {0};
  lay_out_mesh(&sizing, job->blocks.tints, mesh);
  const bool downloads = !options->on_device && call->context->device != VH_DEVICE_CPU;
  /* The gaps between the arrays are copied too, and must not show what the memory held before. */
  memory->on_device = (downloads ? vh_call_zeros : vh_call_allocate)(call, sizing.bytes);
  lay_out_mesh(&(vh_layout){memory->on_device.data, 0}, job->blocks.tints, mesh);
  /* With too few blocks to fill a GPU, the time is that of the block with the most vertices. */
  job->vertex_shares = call->context->backend->lane_bits && job->count <= FEW_BLOCKS ? 3 : 1;
  vh_call_run_lanes(call, pieces ? VH_PASS_piece_write : VH_PASS_mesh_write, job,
                    (size_t)job->count * (job->vertex_shares + (mesh->triangles != NULL)));
  if (vh_call_ok(call) && downloads) download(call, mesh, memory);
  const vh_context *served = call->context->served;
  if (vh_call_ok(call) && options->on_device && served && served->device != VH_DEVICE_CPU)
    upload(call, mesh, memory);
}

/* ---- The whole mesh ---- */

typedef struct owned_mesh {
  vh_mesh mesh; /* first, so that the caller's pointer is this struct's */
  vh_mesh_memory memory;
} owned_mesh;

/* With the sort's own, about 790 bytes for each block, whatever the mesh. */
static void lay_out_scratch(vh_layout *layout, vh_mesher *job) {
  job->order = vh_layout_take(layout, job->count, sizeof *job->order);
  job->places = vh_layout_take(layout, job->count, sizeof *job->places);
  job->signs = vh_layout_take(layout, VH_BLOCK_ROWS * (size_t)job->count, sizeof *job->signs);
  job->tiles = vh_layout_take(layout, vh_tiles_for(job->count), sizeof *job->tiles);
  vh_mesher_lay_out(layout, false, job);
}

static void extract(vh_call *call, const vh_grid *grid, const vh_mesh_options *options,
                    vh_mesher *job, vh_mesh_memory *memory) {
  job->count = vh_index_bound(call, grid->map);
  if (!job->count) return;
  vh_layout sizing = {0};
  lay_out_scratch(&sizing, job);
  lay_out_scratch(&(vh_layout){vh_call_temporary(call, sizing.bytes), 0}, job);
  vh_call_fill(call, job->tiles, 0, vh_tiles_for(job->count) * sizeof *job->tiles);
  vh_call_run(call, VH_PASS_mesh_signs, job, VH_BLOCK_ROWS * (size_t)job->count);
  vh_sort_blocks(call, job->order, job->count);
  vh_mesher_count(call, false, job);
  vh_mesher_write(call, false, options, job, memory);
}

static void tabulate(vh_call *call, const vh_mesher *job, vh_piece_table *table) {
  if (!job->mesh.vertex_count || !vh_call_ok(call)) return;
  const size_t count = job->count;
  vh_ordered *order = malloc(count * sizeof *order);
  vh_mesh_size *starts = malloc((count + 1) * sizeof *starts);
  table->pieces = malloc(count * sizeof *table->pieces);
  if (order && starts && table->pieces) {
    vh_call_copy(call, order, job->order, count * sizeof *order);
    vh_call_copy_and_wait(call, starts, job->starts, (count + 1) * sizeof *starts);
    for (size_t i = 0; i < count && vh_call_ok(call); i++) {
      const vh_mesh_size start = starts[i], end = starts[i + 1];
      vh_mesh_piece piece = {.first_vertex = start.vertices,
                             .vertex_count = end.vertices - start.vertices};
      if (job->mesh.triangles)
        piece.first_triangle = start.triangles,
        piece.triangle_count = end.triangles - start.triangles;
      vh_key_of_code(order[i].code, piece.key);
      if (piece.vertex_count || piece.triangle_count) table->pieces[table->count++] = piece;
    }
  } else {
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory to list a mesh's blocks");
  }
  free(order);
  free(starts);
}

vh_status vh_mesh_extract(vh_grid *grid, const vh_mesh_options *options, vh_piece_table *table,
                          vh_mesh **mesh) {
  VH_USE_WHOLE(grid, VH_READS);
  vh_mesh_options given;
  vh_mesher job;
  VH_TRY(vh_mesher_start(grid, options, &given, &job));
  owned_mesh *owned = calloc(1, sizeof *owned);
  if (!owned) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a mesh");
  owned->memory.context = vh_context_hold(grid->map->context);
  vh_call call;
  vh_call_begin(&call, owned->memory.context);
  if (vh_call_refuse_capture(&call, "meshing")) extract(&call, grid, &given, &job, &owned->memory);
  if (table) tabulate(&call, &job, table);
  owned->mesh = job.mesh;
  vh_status status = vh_call_end(&call);
  if (status == VH_OK)
    *mesh = &owned->mesh;
  else
    vh_mesh_destroy(&owned->mesh);
  return status;
}

vh_status vh_grid_extract_mesh(vh_grid *grid, const vh_mesh_options *options, vh_mesh **mesh) {
  VH_NOT_NULL(mesh);
  *mesh = NULL;
  VH_NOT_NULL(grid);
  return vh_mesh_extract(grid, options, NULL, mesh);
}

void vh_mesh_destroy(vh_mesh *mesh) {
  if (!mesh) return;
  vh_mesh_memory_destroy(&((owned_mesh *)mesh)->memory);
  free(mesh);
}
