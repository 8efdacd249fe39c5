/* What a run made and where its time went, for people or as JSON. */
#ifndef FUSE_SUMMARY_H
#define FUSE_SUMMARY_H

#include "options.h"

#include <stdio.h>

/** They follow each other on the main thread, so their times add up to the whole. */
typedef enum run_stage {
  STAGE_LIST,
  STAGE_START,
  STAGE_DECODE_WAIT,
  STAGE_FUSE,
  STAGE_MESH,
  STAGE_WRITE,
  STAGE_COUNT
} run_stage;

typedef struct run_summary {
  vh_context_info context;
  const char *camera_origin; /**< of the first frame */
  size_t frames, color_frames, blocks, vertices, triangles;
  double seconds[STAGE_COUNT];
} run_summary;

void print_summary(FILE *to, const fuse_options *options, const run_summary *summary);

#endif
