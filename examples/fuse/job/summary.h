/* What a run made and where its time went, for people or as JSON. */
#ifndef FUSE_SUMMARY_H
#define FUSE_SUMMARY_H

#include "options.h"
#include "recording/recording.h"

#include <stdio.h>

/** They follow each other on the main thread, so their times add up to the whole. */
typedef enum run_stage {
  STAGE_LIST,
  STAGE_START,
  STAGE_DECODE_WAIT,
  STAGE_FUSE,
  STAGE_RANK_WAIT,
  STAGE_EXCHANGE,
  STAGE_MESH,
  STAGE_WRITE,
  STAGE_COUNT
} run_stage;

typedef struct run_summary {
  vh_context_info context;
  const recording *source;          /**< NULL if a grid is only loaded */
  double voxel_size_m, max_depth_m; /**< in force */
  bool is_tracked;
  size_t frames; /**< that were read: each is fused, lost or degenerate */
  size_t fused_frames, lost_frames, degenerate_frames, color_frames;
  double trajectory_error_m; /**< NaN if there is none to tell */
  bool interrupted;
  size_t blocks, vertices, triangles;
  size_t peak_grid_bytes;    /**< on the device, until the last frame; the most of any rank */
  uint64_t blocks_paged_out; /**< by then, in all */
  int ranks, unusable_cores; /**< the latter of rank 0's machine */
  size_t largest_region_blocks;
  uint64_t bytes_sent, grid_bytes_sent, halo_bytes_sent; /**< between ranks: in all, and of those */
  double seconds[STAGE_COUNT];
  char value_files[CHANNEL_KINDS][FILENAME_MAX]; /**< beside the mesh; "" if not written */
} run_summary;

void print_summary(FILE *to, const fuse_options *options, const run_summary *summary);

#endif
