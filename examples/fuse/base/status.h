/* The library's failures, as the program's. */
#ifndef FUSE_STATUS_H
#define FUSE_STATUS_H

#include "failure.h"

#include <voxhash/core.h>

/** `task` completes "cannot". */
bool succeeded(vh_status status, const char *task, failure *why);

#endif
