/* Starting the device on a thread of its own: a GPU takes longer than the rest of a short run. */
#ifndef FUSE_DEVICE_H
#define FUSE_DEVICE_H

#include "base/system.h"
#include "options.h"

typedef struct device_start {
  const fuse_options *options;
  crew *team;
  vh_context *context; /**< NULL after a failure */
  failure why;
} device_start;

/** Comes before any other thread starts, since it sets a variable of the environment. */
void begin_device(device_start *start, const fuse_options *options);

/** Waits for the context, which is the caller's to destroy. NULL on failure, with `start->why`. */
vh_context *await_device(device_start *start);

#endif
