/* One public call's dealings with its device.
 *
 * A call keeps its first failure, and every step after that does nothing, so a sequence of steps
 * needs one check, at vh_call_end. That also copies host outputs back and frees temporaries. */
#ifndef VH_HOST_CALL_H
#define VH_HOST_CALL_H

#include "context.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_MAX_TEMPORARIES (VH_MAP_MAX_BUFFERS + 16)

struct vh_call {
  vh_context *context;
  vh_budget *budget; /* may be NULL */
  vh_status status;
  int caller_device; /* to restore */
  bool capturing;
  bool is_serial; /* on the CPU, it takes no further threads */
  bool staged;    /* a host array is in flight, so the call must wait */
  int temporary_count;
  struct {
    vh_buffer buffer;
    void *host_output;
  } temporaries[VH_MAX_TEMPORARIES];
};

/* Returns whether all is well, as do the other steps that return bool. */
bool vh_call_begin(vh_call *call, vh_context *context);
vh_status vh_call_end(vh_call *call);

static inline bool vh_call_ok(const vh_call *call) { return call->status == VH_OK; }
void vh_call_fail(vh_call *call, vh_status status, const char *format, ...) VH_PRINTF(3, 4);

/* If the call has failed with this status, lets it go on and returns true. */
bool vh_call_forgive(vh_call *call, vh_status status);

/* Fails during a graph capture. `what` completes "a CUDA graph cannot capture". */
bool vh_call_refuse_capture(vh_call *call, const char *what);

/* ---- Memory ---- */

/* The first three are in memory/accounts.c. */
vh_buffer vh_call_allocate(vh_call *call, size_t bytes);
void vh_call_release(vh_call *call, vh_buffer *buffer); /* also after a failure */
/* With an allocator that can `extend`: enlarges a buffer without a copy. It may move. */
void vh_call_stretch(vh_call *call, vh_buffer *buffer, size_t bytes);

vh_buffer vh_call_zeros(vh_call *call, size_t bytes);

/* As much of the buffer as fits in `bytes`, and then zeros. */
vh_buffer vh_call_copy_of(vh_call *call, vh_buffer buffer, size_t bytes);

/* Memory that lasts until the call ends. */
void *vh_call_temporary(vh_call *call, size_t bytes);

/* Frees all but the first `kept` temporaries. Outputs among them are not copied back. */
void vh_call_drop_inputs(vh_call *call, int kept);

/* Makes a scratch buffer at least this large, dropping its contents if it must. */
void vh_call_provide(vh_call *call, vh_buffer *buffer, size_t bytes);

/* The same, but keeps the contents and adds zeros. On failure nothing changes. */
void vh_call_extend(vh_call *call, vh_buffer *buffer, size_t bytes);

/* Lays arrays out in one allocation: run once with a NULL base for the size, then again. */
typedef struct vh_layout {
  char *base;
  size_t bytes;
} vh_layout;

void *vh_layout_take(vh_layout *layout, size_t count, size_t element_bytes);

/* ---- The caller's arrays ---- */

bool vh_call_is_host(const vh_call *call, const void *pointer);   /* never, on the CPU */
bool vh_call_is_remote(const vh_call *call, const void *pointer); /* the host cannot read it */

/* Checks an array, and returns whether it must go through a temporary. */
bool vh_call_must_stage(vh_call *call, const void *array, size_t alignment, const char *name);

/* Return where the device can use the array: the same place, or a temporary. NULL stays NULL. */
const void *vh_call_input(vh_call *call, const void *array, size_t bytes, size_t alignment,
                          const char *name);
void *vh_call_output(vh_call *call, void *array, size_t bytes, size_t alignment, const char *name);

/* ---- Work ---- */

void vh_call_copy(vh_call *call, void *to, const void *from, size_t bytes);
bool vh_call_copy_and_wait(vh_call *call, void *to, const void *from, size_t bytes);
void vh_call_fill(vh_call *call, void *to, int byte, size_t bytes);
void vh_call_launch(vh_call *call, vh_pass pass, const void *job, vh_launch launch);
void vh_call_run(vh_call *call, vh_pass pass, const void *job, size_t count);
bool vh_call_wait(vh_call *call);

/* Calls a pass of the back-end table, unless the call has failed. */
#define VH_STEP(call, step, job)                                                                   \
  do {                                                                                             \
    if (vh_call_ok(call)) (call)->context->backend->step(call, job);                               \
  } while (0)

/* Takes a word for a vh_report's answer. vh_call_await waits for it alone, not for the rest of the
 * stream, and gives it back. It returns 0 if the call has failed. */
uint64_t *vh_call_ask(vh_call *call);
uint64_t vh_call_await(vh_call *call, uint64_t *answer);

#ifdef __cplusplus
}
#endif
#endif
