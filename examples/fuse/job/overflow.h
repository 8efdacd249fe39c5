/* Exact results where a voxel has more than 65,535 samples.
 *
 * One process halves such a voxel each time it is full, so its sums depend on the order of frames,
 * and adding the ranks' sums gives slightly different ones. Those blocks are therefore fused again,
 * by one rank after another. That takes as long as one process would for the ranks that saw them.
 */
#ifndef FUSE_OVERFLOW_H
#define FUSE_OVERFLOW_H

#include "cluster/keys.h"
#include "job.h"

/** Together, once blocks are with their owners. Also sets the job's count of halvings.
 *
 *  @param held  this rank's blocks before they were sent
 */
bool mend_overflow(fuse_job *job, block_list held, failure *why);

#endif
