/* A CUDA GPU as a device: entering it, its stream, and copies. */
#include "gpu.h"

bool vh_cuda_check(vh_call *call, cudaError_t error, const char *doing) {
  if (error == cudaSuccess) return true;
  cudaGetLastError(); /* reported here, so a later launch must not be blamed for it */
  vh_call_fail(call, error == cudaErrorMemoryAllocation ? VH_ERROR_OUT_OF_MEMORY : VH_ERROR_CUDA,
               "CUDA failed while %s on cuda:%d: %s (%s)", doing, call->context->ordinal,
               cudaGetErrorString(error), cudaGetErrorName(error));
  return false;
}

static void enter(vh_call *call) {
  const vh_context *context = call->context;
  enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  call->caller_device = context->ordinal;
  vh_cuda_check(call, cudaGetDevice(&call->caller_device), "reading the current device");
  if (call->caller_device != context->ordinal)
    vh_cuda_check(call, cudaSetDevice(context->ordinal), "selecting the device");
  vh_cuda_check(call, cudaStreamIsCapturing(context->cuda.stream, &capture), "querying the stream");
  call->capturing = capture != cudaStreamCaptureStatusNone;
}

static void leave(vh_call *call) {
  if (call->caller_device != call->context->ordinal)
    vh_cuda_check(call, vh_cuda_restore_device(call->caller_device),
                  "restoring the current device");
}

static void wait_for_stream(vh_call *call) {
  vh_cuda_check(call, cudaStreamSynchronize(call->context->cuda.stream),
                "running the stream's work");
}

static void await_word(vh_call *call, const uint64_t *word) {
  for (uint32_t spins = 1; !vh_atomic_load64(word); spins++) {
    if (spins % 65536) continue;
    /* A kernel that has faulted never answers. The query also submits queued work on Windows. */
    cudaError_t state = cudaStreamQuery(call->context->cuda.stream);
    if (state == cudaErrorNotReady) continue;
    if (vh_cuda_check(call, state, "running the stream's work") && !vh_atomic_load64(word))
      vh_call_fail(call, VH_ERROR_CUDA,
                   "the stream's work ended without the answer it was to give");
    return;
  }
}

static void set_stream(vh_call *call, void *stream) {
  vh_cuda_device *device = &call->context->cuda;
  enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (stream == device->stream) return;
  vh_cuda_check(call, cudaStreamIsCapturing(stream, &capture), "querying the new stream");
  call->capturing |= capture != cudaStreamCaptureStatusNone;
  if (vh_call_refuse_capture(call, "a change of stream; set it before the capture begins") &&
      vh_cuda_check(call, cudaEventRecord(device->handover, device->stream), "leaving a stream") &&
      vh_cuda_check(call, cudaStreamWaitEvent(stream, device->handover, 0), "joining a stream"))
    device->stream = stream;
}

static vh_place locate(const vh_call *call, const void *pointer) {
  const struct cudaPointerAttributes attributes = vh_cuda_query_pointer(pointer);
  if (attributes.type == cudaMemoryTypeManaged) return VH_ON_DEVICE;
  if (attributes.type != cudaMemoryTypeDevice) return VH_ON_HOST;
  return attributes.device == call->context->ordinal ? VH_ON_DEVICE : VH_ON_OTHER_DEVICE;
}

static void fill(vh_call *call, void *to, int byte, size_t bytes) {
  vh_cuda_check(call, cudaMemsetAsync(to, byte, bytes, call->context->cuda.stream),
                "filling memory");
}

const vh_backend vh_cuda_backend = {
    .lane_bits = 5,
    .close = vh_cuda_close,
    .enter = enter,
    .leave = leave,
    .set_stream = set_stream,
    .wait = wait_for_stream,
    .await = await_word,
    .allocate = vh_cuda_allocate,
    .release = vh_cuda_release,
    .locate = locate,
    .copy = vh_cuda_copy,
    .fill = fill,
    .allocate_shared = vh_cuda_allocate_shared,
    .release_shared = vh_cuda_release_shared,
    .open_side = vh_cuda_open_side,
    .close_side = vh_cuda_close_side,
    .copy_aside = vh_cuda_copy_aside,
    .await_side = vh_cuda_await_side,
    .run = vh_cuda_run,
    .list = vh_cuda_list,
    .sort = vh_cuda_sort,
    .sorting_bytes = vh_cuda_sorting_bytes,
    .activate_at_once = vh_cuda_activate_at_once,
    .claim = vh_cuda_claim,
    .rank = vh_cuda_rank,
    .finish = vh_cuda_finish,
    .find = vh_cuda_find,
    .find_neighbors = vh_cuda_find_neighbors,
    .reduce = vh_cuda_reduce,
    .cast = vh_cuda_cast,
    .sweep = vh_cuda_sweep,
    .align = vh_cuda_align,
    .mark = vh_cuda_mark,
    .integrate = vh_cuda_integrate,
};
