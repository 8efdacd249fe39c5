/* What a CUDA user does around the library, with a stand-in on the CPU so that one case serves
 * both. */
#ifndef TESTS_DEVICE_H
#define TESTS_DEVICE_H

#include "gpu.h"
#include "stage.h"

/* A host copy, to be freed, of some rows of a device array. It reads no other row, since those may
 * never have been written. Waits on the context. */
void *read_rows(vh_context *context, const void *array, size_t row_bytes, const int32_t *indices,
                size_t count);

/* Waits on the context, runs the job on its device, and waits for that. */
void run_view_job(vh_context *context, const view_job *job, size_t count);
void run_rule_job(vh_context *context, const rule_job *job, size_t count);

/* Moves the context to a new stream, and back to the default one. NULL on the CPU. */
void *enter_stream(vh_context *context);
void leave_stream(vh_context *context, void *stream);
void destroy_stream(void *stream);

/* Calls captured in a CUDA graph. The CPU replays them by making them again. */
typedef struct recording {
  vh_context *context;
  void (*calls)(void *argument);
  void *argument;
  void *stream, *graph;
} recording;

recording record(vh_context *context, void (*calls)(void *argument), void *argument);
void replay(const recording *r);
void recording_free(recording *r);

#endif
