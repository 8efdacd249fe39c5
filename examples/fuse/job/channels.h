/* --labels and --features: from a recording's files to the grid's channels. */
#ifndef FUSE_CHANNELS_H
#define FUSE_CHANNELS_H

#include "options.h"
#include "recording/recording.h"

/** The channels that the options ask for, of which `count` tells the number. */
bool define_channels(const fuse_options *options, const recording *source,
                     vh_channel channels[CHANNEL_KINDS], size_t *count, failure *why);

/** Whether a loaded grid's channels are those that the options describe, as far as they do. */
bool check_channels(const fuse_options *options, const vh_grid *grid, failure *why);

/** The place of a grid's first channel of this kind, or -1. `channel` is out. */
int find_channel(const vh_grid *grid, vh_channel_kind kind, vh_channel *channel);

/** A frame's arrays, in both forms that the library takes. */
typedef struct frame_values {
  vh_channel_image images[VH_MAX_CHANNELS];
  vh_point_values points[VH_MAX_CHANNELS];
  size_t count;
} frame_values;

/** Checks the frame's arrays against it and the grid's channels. */
bool take_values(const fuse_options *options, const vh_grid *grid, const listed_frame *listed,
                 const decoded_frame *decoded, frame_values *values, failure *why);

#endif
