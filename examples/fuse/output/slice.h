/* A plane of the distance field, as a picture and a file that says where it lies. */
#ifndef FUSE_SLICE_H
#define FUSE_SLICE_H

#include "job/job.h"

/** Finds out, before any frame is fused, whether the range suits the grid's voxels. */
bool check_slice(const fuse_job *job, failure *why);

/** Together, once blocks are with their owners: writes both files. */
bool save_slice(const fuse_job *job, failure *why);

#endif
