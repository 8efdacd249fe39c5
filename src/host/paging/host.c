/* The context of a budgeted grid's whole scene: the CPU's, with two differences. Arrays on the
 * budgeted grid's device are staged, and buffers grow where they are. */
#include <stdlib.h>

#include "host/cpu/cpu.h"
#include "pager.h"

typedef struct host_context {
  vh_context context; /* first, so that vh_context_destroy frees all */
  vh_backend backend;
} host_context;

/* ---- Memory ---- */

static void *allocate(vh_call *call, size_t bytes) {
  (void)call;
  return vh_pages_extend(NULL, 0, bytes);
}

static void *extend(vh_call *call, void *memory, size_t bytes, size_t new_bytes) {
  (void)call;
  return vh_pages_extend(memory, bytes, new_bytes);
}

static void release(vh_call *call, void *memory, size_t bytes) {
  (void)call;
  vh_pages_release(memory, bytes);
}

static const vh_allocator pages = {
    .allocate = allocate, .release = release, .gives_zeros = true, .extend = extend};

/* ---- The back end ---- */

static vh_place locate(const vh_call *call, const void *pointer) {
  vh_call there;
  vh_call_begin(&there, call->context->served);
  const vh_place place = there.context->backend->locate(&there, pointer);
  vh_call_end(&there);
  return place == VH_ON_HOST ? VH_ON_DEVICE : VH_ON_SERVED_DEVICE;
}

static void copy(vh_call *call, void *to, const void *from, size_t bytes) {
  if (locate(call, to) == VH_ON_DEVICE && locate(call, from) == VH_ON_DEVICE) {
    vh_cpu_backend.copy(call, to, from, bytes);
    return;
  }
  vh_call there;
  vh_call_begin(&there, call->context->served);
  vh_call_copy_and_wait(&there, to, from, bytes);
  call->status = vh_call_end(&there);
}

/* Only the device's context is ever waited on, so that is where an error must latch. */
static void leave(vh_call *call) {
  uint64_t *latch = &call->context->mailbox->latch;
  const uint64_t latched = vh_atomic_load64(latch);
  if (latched && vh_atomic_cas64(latch, latched, 0) == latched)
    vh_atomic_store64(&call->context->served->mailbox->latch, latched);
}

static void close_host(vh_call *call) {
  vh_context *served = call->context->served;
  call->context->backend = &vh_cpu_backend;
  vh_cpu_backend.close(call);
  vh_context_destroy(served);
}

static uint64_t idle(const void *job, size_t begin, size_t end) {
  (void)job;
  return end - begin;
}

vh_status vh_host_context_create(vh_context *device, vh_context **host) {
  host_context *made = calloc(1, sizeof *made);
  if (!made) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a context");
  const vh_context_options options = {.threads = device->threads};
  const vh_status status = vh_open_cpu(&made->context, &options);
  if (status != VH_OK) {
    free(made);
    return status;
  }
  made->backend = vh_cpu_backend;
  made->backend.leave = leave, made->backend.close = close_host;
  if (device->device != VH_DEVICE_CPU) made->backend.locate = locate, made->backend.copy = copy;
  *host = &made->context;
  (*host)->backend = &made->backend;
  (*host)->memory.allocator = &pages;
  (*host)->served = vh_context_hold(device);
  (*host)->holders = 1;
  snprintf((*host)->name, sizeof(*host)->name, "host memory");
  /* OpenMP ends the process if it cannot start a thread. Its first loop here might otherwise be
   * the one that saves the scene, once memory has run out. */
  vh_cpu_for(&(vh_call){.context = *host}, idle, NULL, 2, 1);
  return VH_OK;
}

/* ---- For the pager's other parts ---- */

bool vh_host_call_begin(vh_call *host, const vh_call *call, const vh_pager *pager) {
  vh_call_begin(host, pager->whole->context);
  host->status = call->status;
  return vh_call_ok(host);
}

void vh_host_call_end(vh_call *host, vh_call *call) {
  const vh_status status = vh_call_end(host);
  if (vh_call_ok(call)) call->status = status;
}

void *vh_pager_share(vh_call *call, vh_pager *pager, size_t bytes) {
  void *memory = vh_call_ok(call) ? call->context->backend->allocate_shared(call, bytes) : NULL;
  if (memory)
    pager->shared_bytes += bytes;
  else
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY,
                 "no host memory to pin %zu bytes for paging; free some, or lower the budget",
                 bytes);
  return memory;
}

void vh_pager_unshare(vh_call *call, vh_pager *pager, void *memory, size_t bytes) {
  if (!memory) return;
  call->context->backend->release_shared(call, memory);
  pager->shared_bytes -= bytes;
}
