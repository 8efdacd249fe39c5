/* These definitions come before the real runtime's on the link line, and so replace them. */
#include "machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/kernels.h"

fake_machine machine = {.driver_version = CUDART_VERSION,
                        .count = 3,
                        .gpus = {{"Old \"vGPU\"", 52, 128, 4 * GIB, .has_pools = false},
                                 {"Fast", 90, 5120, 40 * GIB, .has_pools = true},
                                 {"Roomy", 86, 384, 48 * GIB, .has_pools = true}}};

static _Thread_local int current;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,misc-unused-parameters) */

/* ---- Queries ---- */

#define ANSWER(place, value) (*(place) = (value), cudaSuccess)

static cudaError_t start(int device) {
  fake_gpu *gpu = &machine.gpus[device];
  if (!gpu->start_error) gpu->started = true;
  return gpu->start_error;
}

cudaError_t cudaDriverGetVersion(int *version) { return ANSWER(version, machine.driver_version); }
cudaError_t cudaGetDevice(int *device) { return ANSWER(device, current); }

cudaError_t cudaGetDeviceCount(int *count) {
  return machine.count_error ? machine.count_error : ANSWER(count, machine.count);
}

cudaError_t cudaSetDevice(int device) {
  const cudaError_t error = start(device);
  return error ? error : ANSWER(&current, device);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
  *properties = (struct cudaDeviceProp){.totalGlobalMem = machine.gpus[device].total_bytes};
  (void)snprintf(properties->name, sizeof properties->name, "%s", machine.gpus[device].name);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr which, int device) {
  const fake_gpu *gpu = &machine.gpus[device];
  switch (which) {
  case cudaDevAttrComputeCapabilityMajor: return ANSWER(value, gpu->capability / 10);
  case cudaDevAttrComputeCapabilityMinor: return ANSWER(value, gpu->capability % 10);
  case cudaDevAttrGlobalMemoryBusWidth: return ANSWER(value, gpu->bus_width_bits);
  case cudaDevAttrMemoryClockRate: return ANSWER(value, 2500000);
  case cudaDevAttrComputeMode: return ANSWER(value, gpu->mode);
  case cudaDevAttrMemoryPoolsSupported: return ANSWER(value, gpu->has_pools);
  case cudaDevAttrMaxBlocksPerMultiprocessor: return cudaErrorInvalidValue;
  default: return ANSWER(value, (int)which);
  }
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total) {
  *total = machine.gpus[current].total_bytes;
  *free_bytes = *total - machine.gpus[current].used_bytes;
  return start(current);
}

cudaError_t vh_cuda_code_version(int *version) {
  *version = machine.gpus[current].capability;
  return machine.gpus[current].code_error;
}

cudaError_t vh_cuda_probe(cudaStream_t stream, uint64_t *word) {
  return ANSWER(word, ~*word + machine.gpus[current].miscounts);
}

/* ---- Handles ---- */

#define OPEN(place, bytes) ((void)machine.open_handles++, ANSWER(place, malloc(bytes)))
#define CLOSE(handle) ((void)machine.open_handles--, free(handle), cudaSuccess)

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { return OPEN(event, 1); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return CLOSE(event); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *made, unsigned flags) { return OPEN(made, 1); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return CLOSE(stream); }
cudaError_t cudaHostAlloc(void **made, size_t bytes, unsigned flags) { return OPEN(made, bytes); }
cudaError_t cudaFreeHost(void *memory) { return CLOSE(memory); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return cudaSuccess; }

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
  *status = cudaStreamCaptureStatusNone;
  return start(current);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const struct cudaMemPoolProps *properties) {
  return machine.gpus[properties->location.id].has_pools ? OPEN(pool, 1) : cudaErrorNotSupported;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return CLOSE(pool); }

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr which, void *value) {
  return cudaSuccess;
}

/* ---- Memory. Calls must name a block by its start, since its owner is written before that. ----
 */

typedef struct header {
  size_t bytes;
  size_t device;
} header;

static header *header_of(void *memory) {
  header *block = (header *)memory - 1;
  machine.strays += block->device != (size_t)current;
  return block;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  fake_gpu *gpu = &machine.gpus[current];
  header *block =
      bytes <= gpu->total_bytes - gpu->used_bytes ? malloc(sizeof *block + bytes) : NULL;
  if (!block) return cudaErrorMemoryAllocation;
  *block = (header){bytes, (size_t)current};
  gpu->used_bytes += bytes;
  return ANSWER(memory, block + 1);
}

cudaError_t cudaFree(void *memory) {
  header *block = header_of(memory);
  machine.gpus[block->device].used_bytes -= block->bytes;
  free(block);
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void **memory, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return cudaMalloc(memory, bytes);
}

cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream) {
  return machine.gpus[current].has_pools ? cudaFree(memory) : cudaErrorNotSupported;
}

cudaError_t cudaMemsetAsync(void *memory, int byte, size_t bytes, cudaStream_t stream) {
  return bytes <= header_of(memory)->bytes ? cudaSuccess : cudaErrorInvalidValue;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,misc-unused-parameters) */
