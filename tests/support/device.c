#include "device.h"

#ifdef VOXHASH_HAS_CUDA
#define GPU(call) check_gpu(#call, call)
#else
#define GPU(call) check_gpu(#call, sizeof(call) ? "this build has no CUDA" : NULL)
#endif

static void check_gpu(const char *call, const char *problem) {
  CHECK(!problem, "%s: %s", call, problem);
}

void *read_rows(vh_context *context, const void *array, size_t row_bytes, const int32_t *indices,
                size_t count) {
  uint8_t *rows = allocate(count, row_bytes);
  gather_job job = {array, indices, row_bytes, rows};
  if (!count) return rows;
  if (!is_gpu(context)) {
    for (size_t i = 0; i < count; i++) gather_one(&job, i);
    return rows;
  }
  stage s = {.context = context, .where = ON_DEVICE};
  job.indices = stage_in(&s, indices, count * sizeof *indices, sizeof *indices);
  job.to = stage_out(&s, count * row_bytes, 1);
  OK(vh_context_wait(context));
  GPU(gpu_gather(&job, count));
  memcpy(rows, stage_read(&s, job.to), count * row_bytes);
  stage_free(&s);
  return rows;
}

void run_view_job(vh_context *context, const view_job *job, size_t count) {
  OK(vh_context_wait(context));
  if (is_gpu(context))
    GPU(gpu_view(job, count));
  else
    for (size_t i = 0; i < count; i++) view_one(job, i);
}

void run_rule_job(vh_context *context, const rule_job *job, size_t count) {
  OK(vh_context_wait(context));
  if (is_gpu(context))
    GPU(gpu_rule(job, count));
  else
    for (size_t i = 0; i < count; i++) rule_one(job, i);
}

void *enter_stream(vh_context *context) {
  void *stream = NULL;
  if (is_gpu(context)) GPU(gpu_stream_create(&stream));
  OK(vh_context_set_stream(context, stream));
  return stream;
}

void destroy_stream(void *stream) {
  if (stream) GPU(gpu_stream_destroy(stream));
}

void leave_stream(vh_context *context, void *stream) {
  OK(vh_context_set_stream(context, NULL));
  OK(vh_context_wait(context));
  destroy_stream(stream);
}

static void make_calls(const recording *r) {
  vh_context_info before = info_of(r->context);
  r->calls(r->argument);
  vh_context_info after = info_of(r->context);
  CHECK_EQUAL(after.bytes_in_use, before.bytes_in_use);
  CHECK_EQUAL(after.peak_bytes, before.peak_bytes);
}

recording record(vh_context *context, void (*calls)(void *argument), void *argument) {
  recording r = {context, calls, argument, enter_stream(context), NULL};
  if (!r.stream) return r;
  GPU(gpu_capture_begin(r.stream));
  make_calls(&r);
  GPU(gpu_capture_end(r.stream, &r.graph));
  return r;
}

void replay(const recording *r) {
  if (r->graph)
    GPU(gpu_graph_launch(r->graph, r->stream));
  else
    make_calls(r);
}

void recording_free(recording *r) {
  leave_stream(r->context, r->stream);
  if (r->graph) GPU(gpu_graph_destroy(r->graph));
}
