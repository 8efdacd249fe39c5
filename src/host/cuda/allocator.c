/* CUDA's own allocators: plain allocations, and a stream-ordered pool. */
#include "gpu.h"

static void *allocated(vh_call *call, cudaError_t error, void *memory) {
  if (error == cudaErrorMemoryAllocation)
    cudaGetLastError(); /* the caller words this failure */
  else
    vh_cuda_check(call, error, "allocating memory");
  return error == cudaSuccess ? memory : NULL;
}

void *vh_cuda_allocate(vh_call *call, size_t bytes) {
  void *memory = NULL;
  const cudaError_t error = cudaMalloc(&memory, bytes);
  return allocated(call, error, memory);
}

void *vh_cuda_allocate_shared(vh_call *call, size_t bytes) {
  void *memory = NULL;
  const cudaError_t error = cudaHostAlloc(&memory, bytes, cudaHostAllocMapped);
  return allocated(call, error, memory);
}

void vh_cuda_release_shared(vh_call *call, void *memory) {
  vh_cuda_check(call, cudaFreeHost(memory), "freeing pinned memory");
}

void vh_cuda_release(vh_call *call, void *memory) {
  call->context->backend->wait(call); /* cudaFree may wait for pending work, but need not */
  vh_cuda_check(call, cudaFree(memory), "freeing memory");
}

#if CUDART_VERSION >= 11020 && !defined(VH_NO_CUDA_POOL)

/* At a wait, CUDA shrinks a pool to its threshold, which counts the memory in use too. So the
 * threshold follows that, in steps, to leave small allocations the cost of one comparison. */
static uint64_t wanted_threshold(const vh_memory *memory) {
  const uint64_t step = memory->cache_limit / 8 + 1;
  const uint64_t in_use = vh_atomic_load64(&memory->in_use) / step * step;
  return in_use + VH_MIN(memory->cache_limit, memory->limit - in_use);
}

static void follow_use(vh_call *call) {
  vh_memory *memory = &call->context->memory;
  vh_cuda_device *device = &call->context->cuda;
  if (wanted_threshold(memory) == vh_atomic_load64(&device->pool_threshold)) return;
  vh_lock(&memory->lock);
  uint64_t threshold = wanted_threshold(memory);
  vh_cuda_check(call,
                cudaMemPoolSetAttribute(device->pool, cudaMemPoolAttrReleaseThreshold, &threshold),
                "configuring a memory pool");
  vh_atomic_store64(&device->pool_threshold, threshold);
  vh_unlock(&memory->lock);
}

/* The pool is private, so that its threshold touches no one else. */
static void open_pool(vh_call *call) {
  const struct cudaMemPoolProps properties = {
      .allocType = cudaMemAllocationTypePinned,
      .location = {.type = cudaMemLocationTypeDevice, .id = call->context->ordinal}};
  cudaMemPool_t pool = NULL;
  if (vh_cuda_check(call, cudaMemPoolCreate(&pool, &properties), "creating a memory pool"))
    call->context->cuda.pool = pool;
}

static void close_pool(vh_call *call) {
  if (call->context->cuda.pool) cudaMemPoolDestroy(call->context->cuda.pool);
}

static void *allocate_from_pool(vh_call *call, size_t bytes) {
  const vh_cuda_device *device = &call->context->cuda;
  void *memory = NULL;
  const cudaError_t error = cudaMallocFromPoolAsync(&memory, bytes, device->pool, device->stream);
  if (error == cudaSuccess) follow_use(call);
  return allocated(call, error, memory);
}

static void release_to_pool(vh_call *call, void *memory, size_t bytes) {
  (void)bytes;
  vh_cuda_check(call, cudaFreeAsync(memory, call->context->cuda.stream), "freeing memory");
  follow_use(call);
}

static void trim_pool(vh_call *call) {
  call->context->backend->wait(call); /* a trim misses the frees that are still pending */
  vh_cuda_check(call, cudaMemPoolTrimTo(call->context->cuda.pool, 0), "trimming a memory pool");
}

static uint64_t cached_in_pool(const vh_context *context) {
  /* Relaxed, so that asking cannot spoil a capture that is under way. */
  enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  uint64_t reserved = 0;
  cudaThreadExchangeStreamCaptureMode(&mode);
  if (cudaMemPoolGetAttribute(context->cuda.pool, cudaMemPoolAttrReservedMemCurrent, &reserved))
    cudaGetLastError();
  cudaThreadExchangeStreamCaptureMode(&mode);
  const uint64_t in_use = vh_atomic_load64(&context->memory.in_use);
  return reserved - VH_MIN(reserved, in_use);
}

static const vh_allocator *const pool_allocator =
    &(const vh_allocator){.allocate = allocate_from_pool,
                          .release = release_to_pool,
                          .open = open_pool,
                          .close = close_pool,
                          .trim = trim_pool,
                          .cached_bytes = cached_in_pool};
#else
static const vh_allocator *const pool_allocator = NULL;
#endif

vh_memory_offer vh_cuda_memory_offer(const vh_device_info *device) {
  /* Some old cards and vGPUs have no pools, whatever the driver's version. */
  const vh_allocator *pool = device->memory_pools ? pool_allocator : NULL;
  return (vh_memory_offer){pool ? VH_ALLOCATOR_CUDA_POOL : VH_ALLOCATOR_CACHING, pool,
                           device->total_bytes / 8};
}
