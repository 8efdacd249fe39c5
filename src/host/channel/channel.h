/* The steps that a grid's calls take for its channels. */
#ifndef VH_HOST_CHANNEL_H
#define VH_HOST_CHANNEL_H

#include <voxhash/channel.h>

#include "host/grid/blocks.h"

/* ---- define.c ---- */

vh_status vh_channels_check(const vh_grid_options *options);

/* Of a channel that has been checked: itself with its defaults, and its layout without rows. */
vh_channel vh_channel_completed(const vh_channel *channel);
vh_cells vh_cells_shape(const vh_channel *channel);

/* In a block, of all the channels together. */
size_t vh_channels_bytes(const vh_grid_options *options);
bool vh_channels_are_alike(const vh_grid_options *p, const vh_grid_options *q);

/* The value buffer of the grid's map that holds a channel. */
static inline int vh_channel_buffer(const vh_grid_options *options, size_t channel) {
  return (options->depth_only ? 1 : 2) + (int)channel;
}

vh_cells vh_cells_of(const vh_grid *grid, size_t channel);

/* ---- fuse.c ---- */

vh_status vh_channel_images_check(const vh_grid *grid, const vh_channel_image *images,
                                  size_t count);

/* Takes one temporary for the host's channel images of all the shots. */
vh_layout vh_channel_images_stage(vh_call *call, const vh_grid *grid, const vh_posed_shot *shots,
                                  size_t count);
size_t vh_channel_image_bytes(vh_call *call, const vh_grid *grid, const vh_posed_shot *shots,
                              size_t count); /* that it takes */

/* Must follow a group or a scan, whose new blocks have only their voxels cleared. */
void vh_channels_clear_new(vh_call *call, const vh_grid *grid);

/* Adds or removes the samples of a shot that has just been fused. Shots must come in the order that
 * `staging` was made for. */
void vh_channels_take_shot(vh_call *call, const vh_grid *grid, const vh_posed_shot *posed,
                           vh_layout *staging);

/* The same steps for a scan. Its values become images of one row, on the device. */
typedef struct vh_scan_values {
  vh_channel_image rows[VH_MAX_CHANNELS];
} vh_scan_values;

vh_status vh_point_values_check(const vh_grid *grid, const vh_scan *scan);
size_t vh_point_value_bytes(const vh_call *call, const vh_grid *grid, const vh_scan *scan);
vh_scan_values vh_point_values_bring(vh_call *call, const vh_grid *grid, const vh_scan *scan);
void vh_channels_take_scan(vh_call *call, const vh_grid *grid, const vh_scanning *scan,
                           const vh_scan_values *values);

#endif
