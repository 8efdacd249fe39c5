/* Choosing a context's allocator, and the two that only pass a request on. */
#include <stdlib.h>

#include "host/call.h"

static void *allocate_plain(vh_call *call, size_t bytes) {
  return call->context->backend->allocate(call, bytes);
}

static void release_plain(vh_call *call, void *memory, size_t bytes) {
  (void)bytes;
  call->context->backend->release(call, memory);
}

static void release_by_callback(vh_call *call, void *memory, size_t bytes) {
  const vh_allocator_callbacks *callbacks = &call->context->memory.callbacks;
  callbacks->release(callbacks->user, memory, bytes, call->context->cuda.stream);
}

static void *allocate_by_callback(vh_call *call, size_t bytes) {
  const vh_allocator_callbacks *callbacks = &call->context->memory.callbacks;
  void *memory = callbacks->allocate(callbacks->user, bytes, call->context->cuda.stream);
  if ((uintptr_t)memory % VH_CALLBACK_ALIGNMENT == 0) return memory;
  release_by_callback(call, memory, bytes);
  vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT,
               "the `allocate` callback returned memory that is not aligned to %d bytes",
               VH_CALLBACK_ALIGNMENT);
  return NULL;
}

static const vh_allocator plain = {.allocate = allocate_plain, .release = release_plain};
static const vh_allocator by_callback = {.allocate = allocate_by_callback,
                                         .release = release_by_callback};

const char *vh_allocator_name(vh_allocator_kind allocator) {
  switch (allocator) {
  case VH_ALLOCATOR_AUTO: return "auto";
  case VH_ALLOCATOR_PLAIN: return "plain";
  case VH_ALLOCATOR_CUDA_POOL: return "cuda_pool";
  case VH_ALLOCATOR_CACHING: return "caching";
  case VH_ALLOCATOR_CALLBACKS: return "callbacks";
  }
  return "unknown";
}

static vh_status read_environment(vh_context_options *options) {
  const char *name = getenv("VOXHASH_ALLOCATOR");
  if (!name || !*name) return VH_OK;
  vh_allocator_kind kind = VH_ALLOCATOR_AUTO;
  while (kind < VH_ALLOCATOR_CALLBACKS && strcmp(name, vh_allocator_name(kind)) != 0) kind++;
  VH_REQUIRE(kind < VH_ALLOCATOR_CALLBACKS,
             "VOXHASH_ALLOCATOR is \"%s\"; set it to auto, plain, cuda_pool or caching", name);
  options->allocator = kind;
  return VH_OK;
}

vh_status vh_memory_complete_options(vh_context_options *options) {
  const vh_allocator_callbacks *callbacks = &options->callbacks;
  const vh_allocator_kind kind = options->allocator;
  VH_REQUIRE((unsigned)kind <= VH_ALLOCATOR_CALLBACKS,
             "`allocator` is %d, which is no vh_allocator_kind", kind);
  VH_REQUIRE(kind != VH_ALLOCATOR_CUDA_POOL || options->device != VH_DEVICE_CPU,
             "the CPU has no CUDA pool; leave `allocator` at VH_ALLOCATOR_AUTO");
  if (kind != VH_ALLOCATOR_CALLBACKS && !callbacks->allocate && !callbacks->release)
    return kind == VH_ALLOCATOR_AUTO ? read_environment(options) : VH_OK;

  VH_REQUIRE(callbacks->allocate && callbacks->release,
             "`callbacks` needs both `allocate` and `release`");
  VH_REQUIRE(kind == VH_ALLOCATOR_AUTO || kind == VH_ALLOCATOR_CALLBACKS,
             "`callbacks` is set, but `allocator` asks for %s; set only one of them",
             vh_allocator_name(kind));
  VH_REQUIRE(options->device != VH_DEVICE_AUTO,
             "`callbacks` give one device's memory; set `device` to VH_DEVICE_CPU or "
             "VH_DEVICE_CUDA");
  options->allocator = VH_ALLOCATOR_CALLBACKS;
  return VH_OK;
}

void vh_memory_open(vh_call *call, const vh_context_options *options, vh_memory_offer offer) {
  vh_context *context = call->context;
  vh_memory *memory = &context->memory;
  /* Asked for by the environment or for VH_DEVICE_AUTO, the CUDA pool is meant for GPUs alone. */
  const bool moot =
      options->allocator == VH_ALLOCATOR_CUDA_POOL && context->device == VH_DEVICE_CPU;
  memory->kind = options->allocator == VH_ALLOCATOR_AUTO || moot ? offer.usual : options->allocator;
  memory->limit = options->memory_limit_bytes ? options->memory_limit_bytes : UINT64_MAX;
  memory->peak_inverted = UINT64_MAX;
  memory->callbacks = options->callbacks;

  const vh_allocator *const allocators[] = {[VH_ALLOCATOR_PLAIN] = &plain,
                                            [VH_ALLOCATOR_CUDA_POOL] = offer.pool,
                                            [VH_ALLOCATOR_CACHING] = &vh_caching_allocator,
                                            [VH_ALLOCATOR_CALLBACKS] = &by_callback};
  const vh_allocator *allocator = allocators[memory->kind];
  if (!allocator) {
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT,
                 "cuda:%d (%s), or this build, has no CUDA memory pools; leave `allocator` and "
                 "VOXHASH_ALLOCATOR unset to get the caching pool",
                 context->ordinal, context->name);
    return;
  }
  if (allocator->trim)
    memory->cache_limit =
        options->cache_limit_bytes ? options->cache_limit_bytes : offer.cache_limit;
  memory->allocator = allocator;
  if (allocator->open) allocator->open(call);
}

void vh_memory_close(vh_call *call) {
  const vh_allocator *allocator = call->context->memory.allocator;
  if (allocator && allocator->close) allocator->close(call);
}
