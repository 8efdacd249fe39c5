/* What a grid keeps for fusing scans. */
#ifndef VH_HOST_SCAN_SCAN_H
#define VH_HOST_SCAN_SCAN_H

#include "host/call.h"

typedef struct vh_scan_store {
  vh_buffer buffer;
  size_t count; /* that it is laid out for */
} vh_scan_store;

/* Reused from scan to scan. All zero before the first, unless the capacity is fixed. */
typedef struct vh_scan_scratch {
  vh_scan_store points, centroids;
} vh_scan_scratch;

/* Takes all that scans of so many points can need. */
void vh_scan_scratch_create(vh_call *call, vh_scan_scratch *scratch, size_t max_points);
void vh_scan_scratch_destroy(vh_call *call, vh_scan_scratch *scratch);

static inline size_t vh_scan_scratch_bytes(const vh_scan_scratch *scratch) {
  return scratch->points.buffer.bytes + scratch->centroids.buffer.bytes;
}

#endif
