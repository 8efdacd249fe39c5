/* What is the same under every allocator: the counts, the limit, and trimming. */
#include "host/call.h"

/* Counts the bytes as in use unless they would pass the limit. `held` gets the count before. */
static bool book(vh_memory *memory, size_t bytes, uint64_t *held) {
  for (*held = vh_atomic_load64(&memory->in_use); bytes <= memory->limit - *held;) {
    const uint64_t seen = vh_atomic_cas64(&memory->in_use, *held, *held + bytes);
    if (seen == *held) return true;
    *held = seen;
  }
  return false;
}

static void unbook(vh_memory *memory, size_t bytes) {
  vh_atomic_add64(&memory->in_use, 0 - (uint64_t)bytes);
}

static void *take(vh_call *call, size_t bytes) {
  const vh_allocator *allocator = call->context->memory.allocator;
  if (bytes > PTRDIFF_MAX) return NULL;
  void *data = allocator->allocate(call, bytes);
  if (data || !allocator->trim || !vh_call_ok(call)) return data;
  allocator->trim(call);
  return allocator->allocate(call, bytes);
}

static void fail_for_room(vh_call *call, size_t bytes, uint64_t held) {
  vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY,
               "%s has no room for %zu more bytes, with %llu in use by this context; free some "
               "memory or ask for less",
               call->context->name, bytes, (unsigned long long)held);
}

vh_buffer vh_call_allocate(vh_call *call, size_t bytes) {
  vh_memory *memory = &call->context->memory;
  vh_buffer buffer = {0};
  uint64_t held = 0;
  if (!bytes || !vh_call_refuse_capture(call, "a call that allocates")) return buffer;
  if (call->budget) call->budget->make_room(call, bytes);
  if (!vh_call_ok(call)) return buffer;
  if (!book(memory, bytes, &held)) {
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY,
                 "%zu more bytes, with %llu in use, would pass the context's limit of %llu; raise "
                 "memory_limit_bytes",
                 bytes, (unsigned long long)held, (unsigned long long)memory->limit);
    return buffer;
  }
  buffer.data = take(call, bytes);
  if (!buffer.data) {
    unbook(memory, bytes);
    fail_for_room(call, bytes, held);
    return buffer;
  }
  vh_atomic_lower64(&memory->peak_inverted, ~(held + bytes));
  if (call->budget) call->budget->used += bytes;
  buffer.bytes = bytes;
  return buffer;
}

void vh_call_stretch(vh_call *call, vh_buffer *buffer, size_t bytes) {
  vh_memory *memory = &call->context->memory;
  if (bytes <= buffer->bytes || !vh_call_ok(call)) return;
  void *data = memory->allocator->extend(call, buffer->data, buffer->bytes, bytes);
  if (!data) {
    fail_for_room(call, bytes - buffer->bytes, vh_atomic_load64(&memory->in_use));
    return;
  }
  vh_atomic_add64(&memory->in_use, bytes - buffer->bytes);
  *buffer = (vh_buffer){data, bytes};
}

void vh_call_release(vh_call *call, vh_buffer *buffer) {
  vh_memory *memory = &call->context->memory;
  if (buffer->data) {
    unbook(memory, buffer->bytes); /* first, so that a pool sees the room that this makes */
    if (call->budget) call->budget->used -= buffer->bytes;
    memory->allocator->release(call, buffer->data, buffer->bytes);
  }
  *buffer = (vh_buffer){0};
}

uint64_t vh_memory_cached_bytes(const vh_context *context) {
  const vh_allocator *allocator = context->memory.allocator;
  return allocator->cached_bytes ? allocator->cached_bytes(context) : 0;
}

uint64_t vh_memory_cache_room(const vh_memory *memory) {
  const uint64_t unused = memory->limit - vh_atomic_load64(&memory->in_use);
  return VH_MIN(memory->cache_limit, unused);
}

vh_status vh_context_set_memory_limit(vh_context *context, size_t bytes) {
  VH_NOT_NULL(context);
  const uint64_t held = vh_atomic_load64(&context->memory.in_use);
  VH_REQUIRE(!bytes || bytes >= held,
             "a limit of %zu bytes is below the %llu in use; free some first", bytes,
             (unsigned long long)held);
  context->memory.limit = bytes ? bytes : UINT64_MAX;
  return VH_OK;
}

vh_status vh_context_trim(vh_context *context) {
  VH_NOT_NULL(context);
  const vh_allocator *allocator = context->memory.allocator;
  vh_call call;
  vh_call_begin(&call, context);
  if (vh_call_refuse_capture(&call, "a trim") && allocator->trim) allocator->trim(&call);
  return vh_call_end(&call);
}
