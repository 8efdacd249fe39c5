/* Opening a context on a GPU, which is also the health check, and closing it. */
#include "gpu.h"

#define CUDA_TRY(call)                                                                             \
  do {                                                                                             \
    const cudaError_t tried = (call);                                                              \
    if (tried != cudaSuccess) return tried;                                                        \
  } while (0)

static cudaError_t describe(vh_context *context, const vh_device_info *info) {
  int code_version = 0, cooperative = 0;
  CUDA_TRY(vh_cuda_code_version(&code_version));
  CUDA_TRY(cudaDeviceGetAttribute(&cooperative, cudaDevAttrCooperativeLaunch, context->ordinal));
  vh_cuda_device *device = &context->cuda;
  device->multiprocessors = (uint32_t)info->multiprocessors;
  device->threads_per_multiprocessor = (uint32_t)info->max_threads_per_multiprocessor;
  device->cache_bytes = (uint32_t)info->l2_cache_bytes;
  device->shared_bytes_per_block =
      (uint32_t)VH_MAX(info->shared_bytes_per_block, info->shared_bytes_per_block_opt_in);
  /* The kernels do their part of these only if they were compiled for it. Graphs can hold
   * overlapping launches from CUDA 12.3 on. */
  device->cooperative = cooperative && code_version >= 60;
  device->overlapping = code_version >= 90 && vh_query_cuda().driver_version >= 12030;
  return cudaSuccess;
}

static cudaError_t equip(vh_context *context) {
  cudaEvent_t handover = NULL;
  CUDA_TRY(cudaEventCreateWithFlags(&handover, cudaEventDisableTiming));
  context->cuda.handover = handover;
  void *mailbox = NULL;
  CUDA_TRY(cudaHostAlloc(&mailbox, sizeof(vh_mailbox), cudaHostAllocMapped));
  vh_mailbox_clear(context->mailbox = mailbox);
  return cudaSuccess;
}

/* On a stream of its own, so that it does not queue behind the caller's work. */
static cudaError_t run_probe(uint64_t *word, bool *is_right) {
  const uint64_t question = 0x0123456789abcdefu;
  cudaStream_t stream = NULL;
  CUDA_TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  *word = question;
  cudaError_t error = vh_cuda_probe(stream, word);
  if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
  cudaStreamDestroy(stream);
  *is_right = *word == ~question;
  return error;
}

static cudaError_t start(vh_call *call, const vh_device_info *info, bool *is_right) {
  vh_context *context = call->context;
  enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  CUDA_TRY(cudaGetDevice(&call->caller_device));
  if (call->caller_device != context->ordinal) CUDA_TRY(cudaSetDevice(context->ordinal));
  CUDA_TRY(cudaStreamIsCapturing(context->cuda.stream, &capture));
  call->capturing = capture != cudaStreamCaptureStatusNone;
  if (!vh_call_refuse_capture(call, "the creation of a context")) return cudaSuccess;
  CUDA_TRY(describe(context, info));
  CUDA_TRY(equip(context));
  return run_probe(context->mailbox->answers, is_right);
}

void vh_cuda_close(vh_call *call) {
  vh_context *context = call->context;
  if (context->memory.allocator && !call->capturing) cudaStreamSynchronize(context->cuda.stream);
  vh_memory_close(call);
  vh_cuda_close_relay(&context->cuda);
  if (context->cuda.handover) cudaEventDestroy(context->cuda.handover);
  if (context->mailbox) cudaFreeHost(context->mailbox);
}

vh_status vh_open_cuda(vh_context *context, const vh_context_options *options) {
  context->diagnosis = vh_query_presence(options->ordinal);
  if (context->diagnosis != VH_DIAGNOSIS_HEALTHY) return VH_ERROR_NO_DEVICE;
  context->diagnosis = VH_DIAGNOSIS_FAULTY;
  vh_device_info info;
  VH_TRY(vh_query_device(options->ordinal, &info));
  context->backend = &vh_cuda_backend;
  context->device = VH_DEVICE_CUDA;
  context->ordinal = options->ordinal;
  context->total_bytes = info.total_bytes;
  context->cuda.stream = options->stream;
  context->threads = vh_host_threads(options);
  snprintf(context->name, sizeof context->name, "%s", info.name);

  /* Not vh_call_begin, which would keep only the words of an error that is needed here by code. */
  vh_call call = {.context = context, .caller_device = context->ordinal};
  bool is_right = false;
  const cudaError_t error = start(&call, &info, &is_right);
  if (error == cudaSuccess && is_right) {
    context->diagnosis = VH_DIAGNOSIS_HEALTHY;
    vh_memory_open(&call, options, vh_cuda_memory_offer(&info));
  } else if (vh_call_ok(&call)) {
    cudaGetLastError();
    context->diagnosis = vh_cuda_explain_failure(error, context->ordinal, &info);
    call.status = VH_ERROR_NO_DEVICE;
  }
  if (!vh_call_ok(&call)) vh_cuda_close(&call);
  return vh_call_end(&call);
}
