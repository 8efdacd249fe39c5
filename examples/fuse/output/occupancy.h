/* --occupancy: which pixels of the slice are free, occupied and unknown. */
#ifndef FUSE_OCCUPANCY_H
#define FUSE_OCCUPANCY_H

#include "job/job.h"

/** For one process. A pixel is occupied if any voxel of its span is, and free only if all are. */
bool save_occupancy(const fuse_job *job, const vh_slice *slice, failure *why);

#endif
