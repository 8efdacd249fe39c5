/* One run of voxhash-fuse. */
#ifndef FUSE_JOB_H
#define FUSE_JOB_H

#include "base/status.h"
#include "cluster/joined_mesh.h"
#include "recording/prefetch.h"
#include "recording/trajectory.h"
#include "summary.h"

#include <voxhash/voxhash.h>

/** Everything that a run holds. Its steps fill it in, and its end frees whatever is there. */
typedef struct fuse_job {
  const fuse_options *options;
  recording *source;             /**< NULL if a grid is only loaded */
  size_t first_frame, end_frame; /**< this rank's run; after fusion, as far as it got */
  prefetcher *ahead;
  vh_context *context;
  vh_grid *grid;
  vh_tracker *tracker;   /**< NULL unless the recording is tracked */
  size_t tracker_bytes;  /**< the context's memory that is not the grid's */
  vh_block_box *regions; /**< of each rank, once blocks are with their owners; else NULL */
  uint64_t halvings;     /**< of this rank's grid as it began, and then of all the regions */
  size_t decayed_at;     /**< frames that were fused by the last --decay */
  joined_mesh mesh;
  trajectory path;
  run_summary summary;
  double lap_start;
} fuse_job;

/** Books the time since the last call to `stage`. */
void lap(fuse_job *job, run_stage stage);

/** The context's accounts as they are now. */
vh_context_info memory_of(const fuse_job *job);

/** The grid that this rank starts from: an empty one, or its share of --load's. */
bool open_grid(const fuse_job *job, vh_grid **grid, failure *why);

/** Whether the grid takes all of this rank's poses, so that a long run does not fail late. */
bool check_poses(const fuse_job *job, failure *why);

/** Together: fuses this rank's frames in order, until their end, an interrupt or a failure. */
bool fuse_frames(fuse_job *job, failure *why);

/** Fuses the same frames into another grid, and counts nothing. */
bool fuse_again(const fuse_job *job, vh_grid *grid, failure *why);

#endif
