#include "context.h"

#include <stdlib.h>

#include "call.h"
#include "device/device.h"

typedef struct opening {
  vh_context *context;
  vh_context_options options;
} opening;

static vh_status open_gpu(int ordinal, void *argument) {
  opening *o = argument;
  o->options.ordinal = ordinal;
  const vh_status status = vh_open_cuda(o->context, &o->options);
  if (status != VH_OK) memset(o->context, 0, sizeof *o->context);
  return status;
}

static vh_status open_some_gpu(vh_context *context, const vh_context_options *options) {
  opening o = {context, *options};
  if (options->device == VH_DEVICE_CUDA || options->ordinal) return open_gpu(options->ordinal, &o);
  if (!options->stream) return vh_device_try_best(open_gpu, &o);
  const int current = vh_query_cuda().current_device; /* a stream serves only its own device */
  return open_gpu(VH_MAX(current, 0), &o);
}

static vh_status open_device(vh_context *context, const vh_context_options *options) {
  if (options->device != VH_DEVICE_CPU) {
    const vh_status status = open_some_gpu(context, options);
    if (status != VH_ERROR_NO_DEVICE || options->device == VH_DEVICE_CUDA) return status;
    snprintf(context->why_cpu, sizeof context->why_cpu, "%s", vh_last_error());
  }
  return vh_open_cpu(context, options);
}

vh_status vh_context_create(const vh_context_options *options, vh_context **context) {
  VH_NOT_NULL(context);
  *context = NULL;
  vh_context_options given;
  VH_TRY(VH_READ_STRUCT(vh_context_options, &given, options));
  VH_REQUIRE((unsigned)given.device <= VH_DEVICE_CUDA, "`device` is %d, which is no vh_device_kind",
             given.device);
  VH_REQUIRE(given.ordinal >= 0, "`ordinal` is %d; CUDA devices count from 0", given.ordinal);
  VH_REQUIRE(given.threads >= 0 && given.threads <= 4096, "`threads` is %d; give 0 to 4096",
             given.threads);
  VH_TRY(vh_memory_complete_options(&given));

  vh_context *made = calloc(1, sizeof *made);
  if (!made) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a context");
  vh_status status = open_device(made, &given);
  if (status != VH_OK) {
    free(made);
    return status;
  }
  made->holders = 1;
  *context = made;
  return VH_OK;
}

vh_context *vh_context_hold(vh_context *context) {
  vh_atomic_add(&context->holders, 1);
  return context;
}

void vh_context_close(vh_context *context) {
  vh_call call;
  vh_call_begin(&call, context);
  context->backend->close(&call);
  vh_call_end(&call);
}

void vh_context_destroy(vh_context *context) {
  if (!context || vh_atomic_release_hold(&context->holders) != 1) return;
  vh_context_close(context);
  free(context);
}

vh_status vh_context_get_info(const vh_context *context, vh_context_info *info) {
  VH_NOT_NULL(context);
  vh_context_info ours = {.device = context->device,
                          .ordinal = context->ordinal,
                          .allocator = context->memory.kind,
                          .threads = context->device == VH_DEVICE_CPU ? context->threads : 0,
                          .device_name = context->name,
                          .why_cpu = context->why_cpu,
                          .bytes_in_use = vh_atomic_load64(&context->memory.in_use),
                          .peak_bytes = ~vh_atomic_load64(&context->memory.peak_inverted),
                          .cached_bytes = vh_memory_cached_bytes(context),
                          .cache_limit_bytes = context->memory.cache_limit,
                          .total_bytes = context->total_bytes};
  return VH_WRITE_STRUCT(vh_context_info, info, &ours);
}

vh_status vh_context_set_stream(vh_context *context, void *stream) {
  VH_NOT_NULL(context);
  vh_call call;
  if (vh_call_begin(&call, context)) context->backend->set_stream(&call, stream);
  return vh_call_end(&call);
}

vh_status vh_context_wait(vh_context *context) {
  VH_NOT_NULL(context);
  vh_call call;
  vh_call_begin(&call, context);
  vh_call_wait(&call);
  VH_TRY(vh_call_end(&call));
  uint64_t *latch = &context->mailbox->latch, latched = vh_atomic_load64(latch);
  if (!latched || !vh_atomic_cas64(latch, latched, 0)) return VH_OK;
  if (latched >> 32 == VH_FREE_SPACE_DOES_NOT_FIT)
    return vh_fail(VH_ERROR_FULL,
                   "a frame's free space did not fit a fixed `free_space_capacity` of %u regions, "
                   "and it changed nothing; erase some of the grid or reserve more",
                   (uint32_t)latched);
  if (latched >> 32 == VH_BAD_POSE)
    return vh_fail(VH_ERROR_INVALID_ARGUMENT,
                   "a frame was not fused, or a view not cast: its pose, in device memory, is not "
                   "a finite rigid "
                   "transform within %d voxels of the origin",
                   VH_MAX_CAMERA_VOXELS);
  return vh_fail(VH_ERROR_FULL,
                 "a batch or frame did not fit a fixed capacity of %u and changed nothing; "
                 "erase some keys or reserve more",
                 (uint32_t)latched);
}

vh_status vh_buffer_create(vh_context *context, size_t bytes, vh_buffer *buffer) {
  VH_NOT_NULL(buffer);
  *buffer = (vh_buffer){0};
  VH_NOT_NULL(context);
  vh_call call;
  vh_call_begin(&call, context);
  *buffer = vh_call_allocate(&call, bytes);
  return vh_call_end(&call);
}

void vh_buffer_destroy(vh_context *context, vh_buffer *buffer) {
  if (!context || !buffer) return;
  vh_call call;
  vh_call_begin(&call, context);
  vh_call_release(&call, buffer);
  vh_call_end(&call);
}

vh_status vh_context_copy(vh_context *context, void *to, const void *from, size_t bytes) {
  VH_NOT_NULL(context);
  if (!bytes) return VH_OK;
  VH_NOT_NULL(to);
  VH_NOT_NULL(from);
  vh_call call;
  vh_call_begin(&call, context);
  if (vh_call_is_host(&call, to) || vh_call_is_host(&call, from))
    vh_call_copy_and_wait(&call, to, from, bytes);
  else
    vh_call_copy(&call, to, from, bytes);
  return vh_call_end(&call);
}
