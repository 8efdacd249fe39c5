/* A CUDA GPU as a device: opening it, its stream, and copies. */
#include "allocator.h"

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
    vh_cuda_check(call, cudaSetDevice(call->caller_device), "restoring the current device");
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
  struct cudaPointerAttributes attributes;
  if (cudaPointerGetAttributes(&attributes, pointer) != cudaSuccess) {
    cudaGetLastError();
    return VH_ON_HOST; /* the copy that follows reports the cause */
  }
  if (attributes.type == cudaMemoryTypeManaged) return VH_ON_DEVICE;
  if (attributes.type != cudaMemoryTypeDevice) return VH_ON_HOST;
  return attributes.device == call->context->ordinal ? VH_ON_DEVICE : VH_ON_OTHER_DEVICE;
}

static void copy(vh_call *call, void *to, const void *from, size_t bytes) {
  vh_cuda_check(call,
                cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, call->context->cuda.stream),
                "copying");
}

static void fill(vh_call *call, void *to, int byte, size_t bytes) {
  vh_cuda_check(call, cudaMemsetAsync(to, byte, bytes, call->context->cuda.stream),
                "filling memory");
}

static vh_status find_device(int ordinal) {
  int count = 0, driver = 0;
  cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && ordinal < count) return VH_OK;
  cudaGetLastError();
  cudaDriverGetVersion(&driver);
  if (!driver) return vh_fail(VH_ERROR_NO_DEVICE, "no NVIDIA driver is installed");
  if (error == cudaErrorInsufficientDriver)
    return vh_fail(VH_ERROR_NO_DEVICE,
                   "the NVIDIA driver supports CUDA %d.%d, but this build needs %d.0; update the "
                   "driver or build with an older toolkit",
                   driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
  if (error != cudaSuccess)
    return vh_fail(VH_ERROR_NO_DEVICE, "CUDA has no device to use: %s", cudaGetErrorString(error));
  return vh_fail(VH_ERROR_NO_DEVICE, "there is no cuda:%d; the last device here is cuda:%d",
                 ordinal, count - 1);
}

static void describe_device(vh_call *call) {
  vh_context *context = call->context;
  struct cudaDeviceProp properties;
  int code_version = 0;
  if (!vh_cuda_check(call, cudaGetDeviceProperties(&properties, context->ordinal),
                     "reading the device's properties"))
    return;
  snprintf(context->name, sizeof context->name, "%s", properties.name);
  cudaError_t error = vh_cuda_code_version(&code_version);
  if (error != cudaSuccess) {
    cudaGetLastError();
    vh_call_fail(
        call, VH_ERROR_NO_DEVICE,
        "%s cannot run this build's kernels: %s; if it has no code for this GPU, build with "
        "-DCMAKE_CUDA_ARCHITECTURES=%d%d",
        context->name, cudaGetErrorString(error), properties.major, properties.minor);
  }
  vh_cuda_device *device = &context->cuda;
  device->multiprocessors = (uint32_t)properties.multiProcessorCount;
  device->threads_per_multiprocessor = (uint32_t)properties.maxThreadsPerMultiProcessor;
  device->shared_bytes_per_block = (uint32_t)properties.sharedMemPerBlockOptin;
  /* The kernels do their part of these only if they were compiled for it. Graphs can hold
   * overlapping launches from CUDA 12.3 on. */
  int driver = 0;
  cudaDriverGetVersion(&driver);
  device->cooperative = properties.cooperativeLaunch && code_version >= 60;
  device->overlapping = code_version >= 90 && driver >= 12030;
}

static void close_cuda(vh_call *call) {
  vh_context *context = call->context;
  if (!call->capturing) cudaStreamSynchronize(context->cuda.stream);
  vh_cuda_close_allocator(call);
  if (context->cuda.handover) cudaEventDestroy(context->cuda.handover);
  if (context->mailbox) cudaFreeHost(context->mailbox);
}

static vh_status open_cuda(vh_context *context, const vh_context_options *options) {
  VH_TRY(find_device(options->ordinal));
  context->ordinal = options->ordinal;
  context->cuda.stream = options->stream;
  vh_call call;
  vh_call_begin(&call, context);
  if (vh_call_refuse_capture(&call, "the creation of a context")) describe_device(&call);
  if (vh_call_ok(&call)) vh_cuda_open_allocator(&call, options->allocator);
  cudaEvent_t handover = NULL;
  void *mailbox = NULL;
  if (vh_call_ok(&call) &&
      vh_cuda_check(&call, cudaEventCreateWithFlags(&handover, cudaEventDisableTiming),
                    "creating an event") &&
      vh_cuda_check(&call, cudaHostAlloc(&mailbox, sizeof(vh_mailbox), cudaHostAllocMapped),
                    "allocating pinned memory"))
    memset(mailbox, 0, sizeof(vh_mailbox));
  context->cuda.handover = handover;
  context->mailbox = mailbox;
  if (!vh_call_ok(&call)) close_cuda(&call);
  return vh_call_end(&call);
}

const vh_backend vh_cuda_backend = {
    .lane_bits = 5,
    .open = open_cuda,
    .close = close_cuda,
    .enter = enter,
    .leave = leave,
    .set_stream = set_stream,
    .wait = wait_for_stream,
    .await = await_word,
    .allocate = vh_cuda_allocate,
    .release = vh_cuda_release,
    .locate = locate,
    .copy = copy,
    .fill = fill,
    .run = vh_cuda_run,
    .list = vh_cuda_list,
    .sort = vh_cuda_sort,
    .scan = vh_cuda_scan,
    .sorting_bytes = vh_cuda_sorting_bytes,
    .activate_at_once = vh_cuda_activate_at_once,
    .claim = vh_cuda_claim,
    .rank = vh_cuda_rank,
    .finish = vh_cuda_finish,
    .find = vh_cuda_find,
    .find_neighbors = vh_cuda_find_neighbors,
    .cast = vh_cuda_cast,
    .mark = vh_cuda_mark,
    .integrate = vh_cuda_integrate,
};
