/* The steps that a whole mesh and an update share. */
#ifndef VH_HOST_MESH_MESH_H
#define VH_HOST_MESH_MESH_H

#include "host/paging/paging.h"

/* Where a mesh's arrays are. */
typedef struct vh_mesh_memory {
  vh_context *context; /* held */
  vh_buffer on_device;
  void *on_host;
} vh_mesh_memory;

void vh_mesh_memory_destroy(vh_mesh_memory *memory);

/* Checks options, and fills in what a job takes from them and from the grid. */
vh_status vh_mesher_start(const vh_grid *grid, const vh_mesh_options *options,
                          vh_mesh_options *given, vh_mesher *job);

/* Lays out the arrays that go by place. */
void vh_mesher_lay_out(vh_layout *layout, bool pieces, vh_mesher *job);

/* Starts the counting. vh_mesher_write must follow, also after a failure. */
void vh_mesher_count(vh_call *call, bool pieces, vh_mesher *job);

/* Waits for the counts, and leaves the finished arrays in job->mesh. */
void vh_mesher_write(vh_call *call, bool pieces, const vh_mesh_options *options, vh_mesher *job,
                     vh_mesh_memory *memory);

/* Where each block's vertices and triangles are in a welded mesh. The caller frees `pieces`. */
typedef struct vh_piece_table {
  vh_mesh_piece *pieces;
  size_t count;
} vh_piece_table;

/* vh_grid_extract_mesh. If `table` is given, it gains the blocks that have a share. */
vh_status vh_mesh_extract(vh_grid *grid, const vh_mesh_options *options, vh_piece_table *table,
                          vh_mesh **mesh);

#endif
