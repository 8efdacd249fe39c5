/* A mesh's file with the labels and features of its vertices. */
#ifndef FUSE_VERTEX_VALUES_H
#define FUSE_VERTEX_VALUES_H

#include "job/job.h"

/** Together: writes --output. A PLY holds its own labels. Other labels, and features, go in NumPy
 *  files beside it, which the summary names. */
bool save_surface(fuse_job *job, failure *why);

#endif
