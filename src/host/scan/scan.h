/* A scan's part in creating a grid. */
#ifndef VH_HOST_SCAN_SCAN_H
#define VH_HOST_SCAN_SCAN_H

#include "host/grid/grid.h"

/* Takes all that scans of so many points can need. */
void vh_scan_scratch_create(vh_call *call, vh_scan_scratch *scratch, size_t max_points);

#endif
