/* The CPU as a device: threads, memory and the small primitives. */
#include <stdlib.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include "cpu.h"

uint64_t vh_cpu_for(const vh_call *call, vh_range_function *function, const void *job, size_t count,
                    size_t grain) {
  const int64_t ranges = (int64_t)VH_DIV_UP(count, grain);
  const int threads = call->is_serial ? 1 : call->context->threads;
  if (ranges <= 1) return ranges ? function(job, 0, count) : 0;
  uint64_t sum = 0;
  (void)threads;
#pragma omp parallel for schedule(dynamic) reduction(+ : sum) num_threads(threads)
  for (int64_t range = 0; range < ranges; range++)
    sum += function(job, (size_t)range * grain, VH_MIN((size_t)(range + 1) * grain, count));
  return sum;
}

static void close_cpu(vh_call *call) {
  vh_memory_close(call);
  free(call->context->mailbox);
}

int vh_host_threads(const vh_context_options *options) {
#ifdef _OPENMP
  return options->threads ? options->threads : omp_get_max_threads();
#else
  (void)options;
  return 1;
#endif
}

vh_status vh_open_cpu(vh_context *context, const vh_context_options *options) {
  context->backend = &vh_cpu_backend;
  context->device = VH_DEVICE_CPU;
  context->threads = vh_host_threads(options);
  context->total_bytes = vh_host_memory_bytes();
  snprintf(context->name, sizeof context->name, "CPU");
  context->mailbox = malloc(sizeof *context->mailbox);
  if (!context->mailbox) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a context");
  vh_mailbox_clear(context->mailbox);
  vh_call call;
  vh_call_begin(&call, context);
  vh_memory_open(&call, options, (vh_memory_offer){VH_ALLOCATOR_PLAIN, NULL, (uint64_t)1 << 30});
  return vh_call_end(&call);
}

static void nothing(vh_call *call) { (void)call; }
static void ignore_stream(vh_call *call, void *stream) { (void)call, (void)stream; }
static void already_answered(vh_call *call, const uint64_t *word) { (void)call, (void)word; }

static void *allocate(vh_call *call, size_t bytes) {
  (void)call;
  return vh_host_allocate(bytes);
}

static void release(vh_call *call, void *memory) {
  (void)call;
  vh_host_release(memory);
}

static vh_place locate(const vh_call *call, const void *pointer) {
  (void)call, (void)pointer;
  return VH_ON_DEVICE;
}

typedef struct transfer {
  char *to;
  const char *from; /* NULL to fill with `byte` */
  int byte;
} transfer;

static uint64_t transfer_range(const void *job, size_t begin, size_t end) {
  const transfer *t = job;
  if (t->from)
    memcpy(t->to + begin, t->from + begin, end - begin);
  else
    memset(t->to + begin, t->byte, end - begin);
  return 0;
}

#define TRANSFER_GRAIN ((size_t)2 << 20)

static void copy(vh_call *call, void *to, const void *from, size_t bytes) {
  vh_cpu_for(call, transfer_range, &(transfer){to, from, 0}, bytes, TRANSFER_GRAIN);
}

static void fill(vh_call *call, void *to, int byte, size_t bytes) {
  vh_cpu_for(call, transfer_range, &(transfer){to, NULL, byte}, bytes, TRANSFER_GRAIN);
}

static void no_side(vh_call *call, vh_side_stream *side) { (void)call, (void)side; }

static void copy_at_once(vh_call *call, vh_side_stream *side, void *to, const void *from,
                         size_t bytes) {
  (void)side;
  copy(call, to, from, bytes);
}

static void sort(vh_call *call, vh_ordered *entries, size_t count) {
  (void)call;
  qsort(entries, count, sizeof *entries, vh_compare_words);
}

static size_t no_sorting(const vh_context *context, const vh_table *table, uint32_t count) {
  (void)context, (void)table, (void)count;
  return 0;
}

static bool step_by_step(vh_call *call, const vh_activation *job) {
  (void)call, (void)job;
  return false;
}

const vh_backend vh_cpu_backend = {
    .lane_bits = 0,
    .close = close_cpu,
    .enter = nothing,
    .leave = nothing,
    .set_stream = ignore_stream,
    .wait = nothing,
    .await = already_answered,
    .allocate = allocate,
    .release = release,
    .locate = locate,
    .copy = copy,
    .fill = fill,
    .allocate_shared = allocate,
    .release_shared = release,
    .open_side = no_side,
    .close_side = no_side,
    .copy_aside = copy_at_once,
    .await_side = no_side,
    .run = vh_cpu_run,
    .list = vh_cpu_list,
    .sort = sort,
    .sorting_bytes = no_sorting,
    .activate_at_once = step_by_step,
    .claim = vh_cpu_claim,
    .rank = vh_cpu_rank,
    .finish = vh_cpu_finish,
    .find = vh_cpu_find,
    .find_neighbors = vh_cpu_find,
    .reduce = vh_cpu_reduce,
    .cast = vh_cpu_cast,
    .sweep = vh_cpu_sweep,
    .align = vh_cpu_align,
    .mark = vh_cpu_mark,
    .integrate = vh_cpu_integrate,
};
