#include "call.h"

bool vh_call_begin(vh_call *call, vh_context *context) {
  call->context = context;
  call->budget = NULL;
  call->status = VH_OK;
  call->capturing = call->is_serial = call->staged = false;
  call->temporary_count = 0;
  context->backend->enter(call);
  return vh_call_ok(call);
}

vh_status vh_call_end(vh_call *call) {
  for (int i = 0; i < call->temporary_count; i++) {
    const vh_buffer *buffer = &call->temporaries[i].buffer;
    void *output = call->temporaries[i].host_output;
    if (output) vh_call_copy(call, output, buffer->data, buffer->bytes);
  }
  if (call->staged) call->context->backend->wait(call); /* after a failure too */
  vh_call_drop_inputs(call, 0);
  call->context->backend->leave(call);
  return call->status;
}

void vh_call_fail(vh_call *call, vh_status status, const char *format, ...) {
  if (!vh_call_ok(call)) return;
  va_list arguments;
  va_start(arguments, format);
  call->status = vh_fail_list(status, format, arguments);
  va_end(arguments);
}

bool vh_call_forgive(vh_call *call, vh_status status) {
  if (call->status != status) return false;
  call->status = VH_OK;
  return true;
}

bool vh_call_refuse_capture(vh_call *call, const char *what) {
  if (call->capturing) vh_call_fail(call, VH_ERROR_CAPTURE, "a CUDA graph cannot capture %s", what);
  return vh_call_ok(call);
}

/* ---- Memory ---- */

void vh_call_provide(vh_call *call, vh_buffer *buffer, size_t bytes) {
  if (bytes <= buffer->bytes || !vh_call_ok(call)) return;
  vh_call_release(call, buffer);
  *buffer = vh_call_allocate(call, bytes);
}

vh_buffer vh_call_zeros(vh_call *call, size_t bytes) {
  const vh_buffer zeros = vh_call_allocate(call, bytes);
  if (!call->context->memory.allocator->gives_zeros) vh_call_fill(call, zeros.data, 0, zeros.bytes);
  return zeros;
}

vh_buffer vh_call_copy_of(vh_call *call, vh_buffer buffer, size_t bytes) {
  const vh_buffer copy = vh_call_zeros(call, bytes);
  vh_call_copy(call, copy.data, buffer.data, VH_MIN(buffer.bytes, copy.bytes));
  return copy;
}

void vh_call_extend(vh_call *call, vh_buffer *buffer, size_t bytes) {
  if (bytes <= buffer->bytes) return;
  const vh_buffer larger = vh_call_copy_of(call, *buffer, bytes);
  if (!larger.data) return;
  vh_call_release(call, buffer);
  *buffer = larger;
}

void *vh_call_temporary(vh_call *call, size_t bytes) {
  if (call->temporary_count == VH_MAX_TEMPORARIES)
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "a call needed too many temporary arrays");
  vh_buffer buffer = vh_call_allocate(call, bytes);
  if (buffer.data) {
    call->temporaries[call->temporary_count].buffer = buffer;
    call->temporaries[call->temporary_count++].host_output = NULL;
  }
  return buffer.data;
}

void vh_call_drop_inputs(vh_call *call, int kept) {
  while (call->temporary_count > kept)
    vh_call_release(call, &call->temporaries[--call->temporary_count].buffer);
}

void *vh_layout_take(vh_layout *layout, size_t count, size_t element_bytes) {
  void *array = layout->base && count ? layout->base + layout->bytes : NULL;
  layout->bytes += VH_DIV_UP(count * element_bytes, 256) * 256;
  return array;
}

/* ---- The caller's arrays ---- */

bool vh_call_is_host(const vh_call *call, const void *pointer) {
  return call->context->backend->locate(call, pointer) == VH_ON_HOST;
}

bool vh_call_is_remote(const vh_call *call, const void *pointer) {
  const vh_place place = call->context->backend->locate(call, pointer);
  return call->context->device == VH_DEVICE_CPU ? place == VH_ON_SERVED_DEVICE
                                                : place != VH_ON_HOST;
}

bool vh_call_must_stage(vh_call *call, const void *array, size_t alignment, const char *name) {
  if (!array || !vh_call_ok(call)) return false;
  vh_place place = call->context->backend->locate(call, array);
  if ((uintptr_t)array % alignment)
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT, "`%s` is not aligned to its %zu-byte elements",
                 name, alignment);
  if (place == VH_ON_OTHER_DEVICE)
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT,
                 "`%s` is on another GPU than the context's, cuda:%d; copy it over first", name,
                 call->context->ordinal);
  if (place != VH_ON_HOST && place != VH_ON_SERVED_DEVICE) return false;
  if (call->capturing)
    vh_call_fail(
        call, VH_ERROR_CAPTURE,
        "a CUDA graph cannot capture a call with `%s` in host memory; put it on the device", name);
  return vh_call_ok(call);
}

/* Returns a temporary to stand for the array, or NULL if it needs none or the call has failed. */
static void *stand_in(vh_call *call, const void *array, size_t bytes, size_t alignment,
                      const char *name) {
  if (!bytes || !vh_call_must_stage(call, array, alignment, name)) return NULL;
  void *temporary = vh_call_temporary(call, bytes);
  call->staged |= temporary != NULL;
  return temporary;
}

const void *vh_call_input(vh_call *call, const void *array, size_t bytes, size_t alignment,
                          const char *name) {
  void *temporary = stand_in(call, array, bytes, alignment, name);
  if (!temporary) return array;
  vh_call_copy(call, temporary, array, bytes);
  return temporary;
}

void *vh_call_output(vh_call *call, void *array, size_t bytes, size_t alignment, const char *name) {
  void *temporary = stand_in(call, array, bytes, alignment, name);
  if (!temporary) return array;
  call->temporaries[call->temporary_count - 1].host_output = array;
  return temporary;
}

/* ---- Work ---- */

void vh_call_copy(vh_call *call, void *to, const void *from, size_t bytes) {
  if (bytes && vh_call_ok(call)) call->context->backend->copy(call, to, from, bytes);
}

bool vh_call_copy_and_wait(vh_call *call, void *to, const void *from, size_t bytes) {
  vh_call_refuse_capture(call, "a call that waits for the device");
  vh_call_copy(call, to, from, bytes);
  return vh_call_wait(call);
}

void vh_call_fill(vh_call *call, void *to, int byte, size_t bytes) {
  if (bytes && vh_call_ok(call)) call->context->backend->fill(call, to, byte, bytes);
}

void vh_call_launch(vh_call *call, vh_pass pass, const void *job, vh_launch launch) {
  if (launch.count && vh_call_ok(call)) call->context->backend->run(call, pass, job, launch);
}

void vh_call_run(vh_call *call, vh_pass pass, const void *job, size_t count) {
  vh_call_launch(call, pass, job, (vh_launch){.count = count});
}

bool vh_call_wait(vh_call *call) {
  if (vh_call_refuse_capture(call, "a call that waits for the device"))
    call->context->backend->wait(call);
  return vh_call_ok(call);
}

uint64_t *vh_call_ask(vh_call *call) {
  vh_context *context = call->context;
  for (;;) { /* with all words taken, one comes back when any other thread has its answer */
    uint32_t taken = vh_atomic_load(&context->answers_taken), bit = ~taken & (taken + 1);
    if (!bit || vh_atomic_cas(&context->answers_taken, taken, taken | bit) != taken) continue;
    uint64_t *answer = &context->mailbox->answers[vh_lowest_bit(bit)];
    vh_atomic_cas64(answer, vh_atomic_load64(answer), 0);
    return answer;
  }
}

uint64_t vh_call_await(vh_call *call, uint64_t *answer) {
  vh_context *context = call->context;
  if (vh_call_ok(call)) context->backend->await(call, answer);
  if (!vh_call_ok(call)) context->backend->wait(call); /* so that no answer can come late */
  uint64_t value = vh_call_ok(call) ? vh_atomic_load64(answer) : 0;
  uint32_t bit = 1u << (answer - context->mailbox->answers);
  for (uint32_t taken = 0, seen;; taken = seen)
    if ((seen = vh_atomic_cas(&context->answers_taken, taken, taken & ~bit)) == taken) return value;
}
