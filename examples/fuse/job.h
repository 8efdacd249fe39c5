/* One run of voxhash-fuse. */
#ifndef FUSE_JOB_H
#define FUSE_JOB_H

#include "input/prefetch.h"
#include "output/summary.h"
#include "output/trajectory.h"

#include <voxhash/voxhash.h>

/** Everything that a run holds. Its steps fill it in, and its end frees whatever is there. */
typedef struct fuse_job {
  const fuse_options *options;
  recording *source; /**< NULL if a grid is only loaded */
  prefetcher *ahead;
  vh_context *context;
  vh_grid *grid;
  vh_tracker *tracker; /**< NULL unless the recording is tracked */
  vh_mesh *mesh;
  trajectory path;
  run_summary summary;
  double lap_start;
} fuse_job;

/** Books the time since the last call to `stage`. */
void lap(fuse_job *job, run_stage stage);

/** `task` completes "cannot". */
bool succeeded(vh_status status, const char *task, failure *why);

/** Fuses the recording's frames in order, until its end or an interrupt. */
bool fuse_frames(fuse_job *job, failure *why);

#endif
