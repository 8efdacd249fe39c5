/* What version 2 of a grid's file adds: a second header, the free space, and the channels' part of
 * each block's record. docs/formats.md defines them. */
#ifndef VH_HOST_SUBMAP_ANNEX_H
#define VH_HOST_SUBMAP_ANNEX_H

#include "host/archive.h"
#include "host/scene/scene.h"

typedef struct vh_stored_channel {
  uint16_t kind, cell_voxels;
  uint32_t size;
  double max_value;
} vh_stored_channel;

/* All zero for a file of version 1. */
typedef struct vh_annex {
  uint16_t free_space, carve;
  uint16_t max_weight, channel_count;
  uint64_t regions;
  vh_stored_channel channels[VH_MAX_CHANNELS];
} vh_annex;

/* Of complete options, with no region. */
vh_annex vh_annex_of(const vh_grid_options *options);

/* Reads the second header, and checks it. */
bool vh_annex_read_header(vh_archive *archive, vh_annex *annex);

/* Adds the file's settings to a caller's options, which then point to `channels`. */
vh_status vh_annex_set_options(const vh_annex *annex, const char *path, vh_grid_options *options,
                               vh_channel channels[VH_MAX_CHANNELS]);

/* ---- The channels' part of a record ---- */

size_t vh_annex_channel_bytes(const vh_annex *annex);
bool vh_annex_cells_are_possible(const vh_annex *annex, const char *rows);

/* Follows the packing or unpacking of `count` records. A grid that is loaded may have channels
 * beyond the `stored` ones, and they start empty. */
void vh_annex_carry_cells(vh_call *call, const vh_grid *grid, size_t stored, const vh_packing *job,
                          size_t count);

/* ---- Free space ---- */

/* From version 3, each region `has_hits` after its other bits. */
uint64_t vh_annex_region_bytes(const vh_annex *annex, bool has_hits);

/* Counts the regions that hold anything, and sorts them to the front of a temporary. Waits. */
const vh_ordered *vh_order_regions(vh_call *call, const vh_grid *grid, uint64_t *count,
                                   bool *has_hits);

void vh_annex_write_regions(vh_archive *archive, const vh_annex *annex, bool has_hits,
                            const vh_grid *grid, const vh_ordered *order);

/* Checks the regions and, given an empty grid, puts them there. */
void vh_annex_read_regions(vh_archive *archive, const vh_annex *annex, bool has_hits,
                           vh_grid *grid);

#endif
