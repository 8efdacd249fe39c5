/* Blocks one by one: what it takes to spread a grid over processes or machines.
 *
 * Each process fuses some frames. Their sums are taken out by key, sent by any means, and added in
 * where each block belongs. Each then meshes its region, and the parts join into the whole mesh.
 * Keys are int32 x, y, z of a block. Every call here waits and takes scratch memory.
 */
#ifndef VOXHASH_BLOCKS_H
#define VOXHASH_BLOCKS_H

#include "mesh.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_MAX_BLOCK_KEY ((1 << 20) - 1) /**< coordinates run from minus this, less 1, to this */

typedef enum vh_block_choice {
  VH_BLOCKS_ALLOCATED = 0,
  VH_BLOCKS_OBSERVED /**< not those that are all zero */
} vh_block_choice;

/** Lists keys in z, y, x order, which is that of meshes and files.
 *
 *  @param keys   out, the first `max_count` of them
 *  @param count  out, on the host: how many there are, which may pass `max_count`
 */
VH_API vh_status vh_grid_list_blocks(const vh_grid *grid, vh_block_choice choice, int32_t *keys,
                                     size_t max_count, size_t *count);

/** The size of one block's sums: its element of each buffer of vh_grid_map, end to end. It is a
 *  multiple of 16, and 0 for NULL. */
VH_API size_t vh_grid_block_bytes(const vh_grid *grid);

/** @param sums  out, vh_grid_block_bytes for each key, aligned to 8; zeros for an absent block */
VH_API vh_status vh_grid_get_blocks(const vh_grid *grid, const int32_t *keys, size_t count,
                                    void *sums);

/** Adds sums from a grid of the same voxel size and options, as vh_grid_merge does: exactly, up to
 *  65,535 samples a voxel, and whole or not at all. A block of zeros is not allocated. A key that
 *  is repeated or out of range, and sums that no samples could make, are refused. */
VH_API vh_status vh_grid_add_blocks(vh_grid *grid, const int32_t *keys, size_t count,
                                    const void *sums);

/** Removes those of the blocks that are present, and their hits (see occupancy.h). Later blocks
 *  reuse the room. */
VH_API vh_status vh_grid_erase_blocks(vh_grid *grid, const int32_t *keys, size_t count);

/* ---- One file for many grids ---- */

/** As vh_grid_load, of share `part`, from 0, of `parts` equal shares of the file's blocks. The
 *  whole file is checked. The count of halvings and the free space go to share 0, so the shares
 *  merge into the whole. */
VH_API vh_status vh_grid_load_part(vh_context *context, const char *path, int part, int parts,
                                   const vh_grid_options *options, vh_grid **grid);

/** Observed blocks in z, y, x order, from wherever the caller has them. */
typedef struct vh_block_series {
  size_t struct_size;
  size_t count;
  uint64_t halvings; /**< as in vh_grid_stats */
  /** Sets the next key and returns its sums, in host memory that holds until the next call. NULL
   *  gives up, and nothing is saved. */
  const void *(*next)(void *user, int32_t key[3]);
  void *user;
} vh_block_series;

/** Writes what vh_grid_save would for a grid of these blocks, with the voxel size, options and free
 *  space of `like`, without holding more than a megabyte of them. */
VH_API vh_status vh_grid_save_blocks(const vh_grid *like, const vh_block_series *series,
                                     const char *path);

/* ---- Meshing a region ---- */

/** The keys with min <= key < max on every axis. */
typedef struct vh_block_box {
  int32_t min[3], max[3];
} vh_block_box;

/** Meshing a box reads this many blocks before and after it on each axis. */
#define VH_HALO_BEFORE 1
#define VH_HALO_AFTER 2

/** The vertices and triangles that belong to the blocks of a box, in host memory. */
typedef struct vh_mesh_part {
  /** Numbers from `vertex_count` on stand for the vertices of the borrowed pieces. */
  vh_mesh mesh;
  size_t piece_count, borrowed_count;
  /** The box's blocks that have vertices or triangles, and then the borrowed ones: those just after
   *  the box, whose vertices its triangles may use. Each list is in z, y, x order. */
  vh_mesh_piece *pieces;
  bool renumbered;
} vh_mesh_part;

/** Meshes a box of a grid that holds the final sums of the box and its halo. Take boxes that share
 *  no block and miss none, and put all their pieces in z, y, x order: those are the vertices of
 *  vh_grid_extract_mesh on the whole grid and, once renumbered, its triangles. The work is that of
 *  meshing this grid, so keep little else in it. `on_device` is refused. */
VH_API vh_status vh_grid_extract_part(vh_grid *grid, const vh_mesh_options *options,
                                      const vh_block_box *box, vh_mesh_part **part);

/** Makes the triangles refer to the whole mesh's vertices. A part is renumbered only once. It may
 *  be your own copy, as from another process: only its pieces and triangles are read.
 *
 *  @param first_vertices  on the host: for each piece, borrowed ones too, the number of its first
 *                         vertex in the whole mesh
 */
VH_API vh_status vh_mesh_part_renumber(vh_mesh_part *part, const int32_t *first_vertices);
VH_API void vh_mesh_part_destroy(vh_mesh_part *part);

#ifdef __cplusplus
}
#endif
#endif
