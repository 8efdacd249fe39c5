/* The CUDA back end's allocators. */
#ifndef VH_HOST_CUDA_ALLOCATOR_H
#define VH_HOST_CUDA_ALLOCATOR_H

#include "kernels/cuda/kernels.h"

void vh_cuda_open_allocator(vh_call *call, vh_allocator_kind wanted);
void vh_cuda_close_allocator(vh_call *call);
void *vh_cuda_allocate(vh_call *call, size_t bytes);
void vh_cuda_release(vh_call *call, void *memory);

#endif
