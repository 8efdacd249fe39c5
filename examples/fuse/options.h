/* The command line of voxhash-fuse. */
#ifndef FUSE_OPTIONS_H
#define FUSE_OPTIONS_H

#include "failure.h"

#include <voxhash/core.h>

typedef struct fuse_options {
  const char *folder; /**< NULL for the built-in room or, with `load`, for no frames */
  const char *output, *trajectory, *save, *load, *preview; /**< files; NULL if not asked for */
  double voxel_size_m, max_depth_m;
  int min_views;
  int rooms;                   /**< of the built-in building; 0 if that is not the source */
  const char *device_argument; /**< as typed, for messages */
  vh_device_kind device;
  int ordinal;
  bool has_voxel_size; /**< it was given, and is not just the default */
  bool track, json, help, version;
} fuse_options;

extern const char fuse_help[];

/** The options point into `argv`. */
bool parse_options(int argc, char **argv, fuse_options *options, failure *why);

#endif
