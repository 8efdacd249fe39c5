#include "allocator.h"

void vh_cuda_open_allocator(vh_call *call, vh_allocator_kind wanted) {
  vh_context *context = call->context;
  int has_pools = 0; /* some old cards and vGPUs have none, whatever the driver's version */
  vh_cuda_check(
      call, cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, context->ordinal),
      "asking for memory pools");
  if (wanted == VH_ALLOCATOR_CUDA_POOL && !has_pools)
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT,
                 "%s has no memory pools; leave `allocator` at VH_ALLOCATOR_AUTO", context->name);
  context->allocator = VH_ALLOCATOR_PLAIN;
  if (!vh_call_ok(call) || !has_pools || wanted == VH_ALLOCATOR_PLAIN) return;

  /* The pool is private, so that its threshold touches no one else. At the default of 0 it would
   * hand its memory back at every wait. */
  const struct cudaMemPoolProps properties = {
      .allocType = cudaMemAllocationTypePinned,
      .location = {.type = cudaMemLocationTypeDevice, .id = context->ordinal}};
  cudaMemPool_t pool = NULL;
  uint64_t keep = UINT64_MAX;
  if (!vh_cuda_check(call, cudaMemPoolCreate(&pool, &properties), "creating a memory pool")) return;
  context->cuda.pool = pool;
  context->allocator = VH_ALLOCATOR_CUDA_POOL;
  vh_cuda_check(call, cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep),
                "configuring a memory pool");
}

void vh_cuda_close_allocator(vh_call *call) {
  if (call->context->cuda.pool) cudaMemPoolDestroy(call->context->cuda.pool);
}

static cudaError_t try_allocate(const vh_cuda_device *device, void **memory, size_t bytes) {
  return device->pool ? cudaMallocFromPoolAsync(memory, bytes, device->pool, device->stream)
                      : cudaMalloc(memory, bytes);
}

void *vh_cuda_allocate(vh_call *call, size_t bytes) {
  const vh_cuda_device *device = &call->context->cuda;
  void *memory = NULL;
  cudaError_t error = try_allocate(device, &memory, bytes);
  if (error == cudaErrorMemoryAllocation && device->pool) {
    /* A trim misses the frees that are still pending, so it follows a wait. */
    cudaStreamSynchronize(device->stream);
    cudaMemPoolTrimTo(device->pool, 0);
    error = try_allocate(device, &memory, bytes);
    cudaGetLastError();
  }
  if (error == cudaErrorMemoryAllocation)
    cudaGetLastError(); /* the caller words this failure */
  else
    vh_cuda_check(call, error, "allocating memory");
  return error == cudaSuccess ? memory : NULL;
}

void vh_cuda_release(vh_call *call, void *memory) {
  const vh_cuda_device *device = &call->context->cuda;
  vh_cuda_check(call, device->pool ? cudaFreeAsync(memory, device->stream) : cudaFree(memory),
                "freeing memory");
}
