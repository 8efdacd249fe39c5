/* What is asked of CUDA before there is a context, and the search for a device that works. */
#ifndef VH_HOST_DEVICE_H
#define VH_HOST_DEVICE_H

#include <voxhash/device.h>

#include "host/context.h"

#define VH_MAX_DEVICES 64 /* that a search considers */

/* ---- cuda/queries.c and cuda/open.c or, in a build without CUDA, device/no_cuda.c ---- */

vh_cuda_info vh_query_cuda(void);

/* Unless the device exists, sets the thread's message to the cause and the cure. */
vh_diagnosis vh_query_presence(int ordinal);

/* All but the free memory, since only that needs CUDA started on the device. */
vh_status vh_query_device(int ordinal, vh_device_info *info);
uint64_t vh_query_free_bytes(int ordinal);

/* Opens a zeroed context on a GPU that passes the health check, or else sets its `diagnosis`. */
vh_status vh_open_cuda(vh_context *context, const vh_context_options *options);

/* ---- select.c ---- */

typedef vh_status vh_device_attempt(int ordinal, void *argument);

/* Tries the devices from the best down, until one gives anything but VH_ERROR_NO_DEVICE. */
vh_status vh_device_try_best(vh_device_attempt *attempt, void *argument);

#endif
