/* The parts of the CUDA back end that launch no kernel. */
#ifndef VH_HOST_CUDA_GPU_H
#define VH_HOST_CUDA_GPU_H

#include "host/device/device.h"
#include "kernels/cuda/kernels.h"

/* ---- allocator.c ---- */

void *vh_cuda_allocate(vh_call *call, size_t bytes);
void vh_cuda_release(vh_call *call, void *memory);
void *vh_cuda_allocate_shared(vh_call *call, size_t bytes);
void vh_cuda_release_shared(vh_call *call, void *memory);
vh_memory_offer vh_cuda_memory_offer(const vh_device_info *device);

/* ---- diagnosis.c. These set the thread's message to the cause and the cure. ---- */

/* `error` came from counting the devices, and the count does not reach `ordinal`. */
vh_diagnosis vh_cuda_explain_absence(cudaError_t error, int ordinal, int count);

/* `error` came from starting the device or running the health check's kernel. */
vh_diagnosis vh_cuda_explain_failure(cudaError_t error, int ordinal, const vh_device_info *device);

/* ---- open.c ---- */

void vh_cuda_close(vh_call *call);

/* ---- side.c ---- */

void vh_cuda_open_side(vh_call *call, vh_side_stream *side);
void vh_cuda_close_side(vh_call *call, vh_side_stream *side);
void vh_cuda_copy_aside(vh_call *call, vh_side_stream *side, void *to, const void *from,
                        size_t bytes);
void vh_cuda_await_side(vh_call *call, vh_side_stream *side);

/* ---- transfer.c ---- */

void vh_cuda_copy(vh_call *call, void *to, const void *from, size_t bytes);
void vh_cuda_close_relay(vh_cuda_device *device);

/* ---- queries.c ---- */

/* If CUDA cannot tell, the type is the host's, and the copy that follows reports the cause. */
struct cudaPointerAttributes vh_cuda_query_pointer(const void *pointer);

/* Makes `device` current again. One that is busy or prohibited cannot be, and that is no failure:
 * a thread starts out on cuda:0 whatever its state, and must be able to use the others. */
cudaError_t vh_cuda_restore_device(int device);

#endif
