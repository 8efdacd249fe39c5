#include "ledger.h"

#include "stream.h"

#include <stdatomic.h>

static void *take(void *user, size_t bytes, void *stream) {
  ledger *l = user;
  const size_t request = ++l->requests;
  vh_buffer buffer;
  l->stream = stream;
  if (request >= l->first_refused && request <= l->last_refused) return NULL;
  if (vh_buffer_create(l->source, bytes, &buffer) != VH_OK) return NULL;
  const size_t held = atomic_fetch_add(&l->bytes, bytes) + bytes;
  if (held > l->peak_bytes) l->peak_bytes = held;
  return (char *)buffer.data + l->shift;
}

static void give_back(void *user, void *memory, size_t bytes, void *stream) {
  ledger *l = user;
  l->stream = stream;
  await_stream(l->source, stream);
  l->bytes -= bytes;
  vh_buffer_destroy(l->source, &(vh_buffer){(char *)memory - l->shift, bytes});
}

ledger *ledger_open(vh_device_kind device) {
  ledger *l = allocate(1, sizeof *l);
  l->source = open_context((vh_context_options){.device = device, .allocator = VH_ALLOCATOR_PLAIN});
  return l;
}

void ledger_close(ledger *l) {
  CHECK_EQUAL(l->bytes, 0);
  vh_context_destroy(l->source);
  free(l);
}

vh_context_options ledger_options(ledger *l) {
  return (vh_context_options){.struct_size = sizeof(vh_context_options),
                              .device = info_of(l->source).device,
                              .callbacks = {take, give_back, l}};
}

void under_each_allocator(const vh_context *like, vh_context_options options,
                          void (*body)(vh_context *context)) {
  options.struct_size = sizeof options;
  options.device = info_of(like).device;
  ledger *l = ledger_open(options.device);
  for (vh_allocator_kind kind = VH_ALLOCATOR_PLAIN; kind <= VH_ALLOCATOR_CALLBACKS; kind++) {
    scenario("%s", vh_allocator_name(kind));
    options.allocator = kind;
    if (kind == VH_ALLOCATOR_CALLBACKS) options.callbacks = ledger_options(l).callbacks;
    vh_context *context = NULL;
    const vh_status status = vh_context_create(&options, &context);
    if (kind == VH_ALLOCATOR_CUDA_POOL && status == VH_ERROR_INVALID_ARGUMENT) continue;
    OK(status);
    CHECK_EQUAL(info_of(context).allocator, kind);
    body(context);
    CHECK_EQUAL(info_of(context).bytes_in_use, 0);
    vh_context_destroy(context);
  }
  ledger_close(l);
}
