/* The command line of voxhash-fuse. An option is a field here and an entry in options.c's table. */
#ifndef FUSE_OPTIONS_H
#define FUSE_OPTIONS_H

#include "values.h"

/** Each is 0 if not given. */
typedef struct channel_options {
  int classes, cell_voxels;
  double feature_range;
} channel_options;

typedef struct fuse_options {
  recording_options input; /**< with no folder, the built-in room or, with `load`, no frames */
  const char *output, *trajectory, *save, *load, *preview; /**< files; NULL if not asked for */
  double voxel_size_m, max_depth_m; /**< 0 if not given; the summary has those in force */
  int min_views;
  size_t memory_bytes; /**< 0 for no budget */
  bool carve, free_space;
  int max_weight, decay_frames; /**< 0 if not given */
  channel_options channels;
  slice_options slice;
  const char *occupancy; /**< a file, with `slice` */
  device_choice device;
  bool points, json, quiet, help, version;
} fuse_options;

/** The options point into `argv`. */
bool parse_options(int argc, char **argv, fuse_options *options, failure *why);

void print_help(FILE *to);

/** The folder that the frames are said to be from, or NULL. */
const char *input_name(const fuse_options *options);

/** False if a grid is only loaded. */
bool has_frames(const fuse_options *options);

/** The files that the run is to write, from index 0 until it returns NULL. */
const char *output_path(const fuse_options *options, int index);

#endif
