/* The steps that a job of several ranks has beyond those of one process. See docs/cluster.md.
 * All but the first three are taken together. They change nothing in a lone process. */
#ifndef FUSE_SPREAD_H
#define FUSE_SPREAD_H

#include "job.h"

/** Refuses what depends on the order of frames. */
bool check_rank_options(const fuse_options *options, failure *why);

/** The same for the settings of a loaded grid. */
bool check_rank_grid(const fuse_job *job, failure *why);

/** Gives this rank its run of the recording's frames. */
bool take_frames(fuse_job *job, failure *why);

/** Ranks that would do different things must not wait for each other. */
bool check_same_arguments(char **argv, failure *why);
bool check_same_frames(const fuse_job *job, failure *why);

/** After fusion: leaves each rank with the final sums of its region, and the whole trajectory. */
bool settle_regions(fuse_job *job, failure *why);

/** After that: adds copies of the blocks around the region, which its surface depends on. */
bool fetch_halo(fuse_job *job, failure *why);

/** Before the summary: makes its counts those of the whole job. */
void total_summary(fuse_job *job);

#endif
