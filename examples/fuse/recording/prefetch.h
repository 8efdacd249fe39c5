/* Decodes a recording's frames on other threads, a bounded way ahead of their use. */
#ifndef FUSE_PREFETCH_H
#define FUSE_PREFETCH_H

#include "recording.h"

typedef struct prefetcher prefetcher;

/** Starts at once to decode the frames from `first` to before `end`. Returns NULL on failure. */
prefetcher *prefetch_start(const recording *source, size_t first, size_t end, int threads,
                           failure *why);

/** Waits for the next frame in order, which is valid until the next call. Returns NULL if it could
 *  not be decoded. Call it at most once for each frame. */
const decoded_frame *prefetch_next(prefetcher *ahead, failure *why);

/** May be called at any point, and with NULL. */
void prefetch_stop(prefetcher *ahead);

#endif
