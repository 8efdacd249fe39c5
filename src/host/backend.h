/* The table of calls that a back end provides. All sequencing above it is written once. */
#ifndef VH_HOST_BACKEND_H
#define VH_HOST_BACKEND_H

#include "kernels/map/activate.h"
#include "kernels/map/find.h"
#include "kernels/passes.h"

typedef struct vh_call vh_call;
typedef struct vh_allocator vh_allocator;

typedef enum vh_place {
  VH_ON_DEVICE,
  VH_ON_HOST,
  VH_ON_OTHER_DEVICE,
  VH_ON_SERVED_DEVICE /* see vh_context.served */
} vh_place;

/* For copies that run beside the stream's later work. */
typedef struct vh_side_stream {
  void *stream, *ready; /* cudaStream_t, cudaEvent_t */
} vh_side_stream;

/* Calls that take a vh_call report failure through it, and are ordered on the context's stream. */
typedef struct vh_backend {
  uint32_t lane_bits; /* 2^this neighbouring elements should touch neighbouring memory */

  /* The device */
  void (*close)(vh_call *call);
  void (*enter)(vh_call *call);
  void (*leave)(vh_call *call);
  void (*set_stream)(vh_call *call, void *stream);
  void (*wait)(vh_call *call);
  void (*await)(vh_call *call, const uint64_t *word); /* until the device has made it nonzero */

  /* Memory. The first two are the plain allocations that the allocators build on. */
  void *(*allocate)(vh_call *call, size_t bytes); /* NULL if there is too little */
  void (*release)(vh_call *call, void *memory);
  vh_place (*locate)(const vh_call *call, const void *pointer);
  void (*copy)(vh_call *call, void *to, const void *from, size_t bytes);
  void (*fill)(vh_call *call, void *to, int byte, size_t bytes);

  /* Paging's. Shared memory is the host's, and the device can reach it. */
  void *(*allocate_shared)(vh_call *call, size_t bytes); /* NULL if there is too little */
  void (*release_shared)(vh_call *call, void *memory);
  void (*open_side)(vh_call *call, vh_side_stream *side);
  void (*close_side)(vh_call *call, vh_side_stream *side);
  void (*copy_aside)(vh_call *call, vh_side_stream *side, void *to, const void *from, size_t bytes);
  void (*await_side)(vh_call *call, vh_side_stream *side);

  /* Primitives */
  void (*run)(vh_call *call, vh_pass pass, const void *job, vh_launch launch);
  void (*list)(vh_call *call, const vh_listing *job);
  void (*sort)(vh_call *call, vh_ordered *entries, size_t count); /* may take a temporary */

  /* The map's hot passes. `activate_at_once` is all three steps, or false to take them in turn. */
  size_t (*sorting_bytes)(const vh_context *context, const vh_table *table, uint32_t count);
  bool (*activate_at_once)(vh_call *call, const vh_activation *job);
  void (*claim)(vh_call *call, const vh_activation *job);
  void (*rank)(vh_call *call, const vh_activation *job);
  void (*finish)(vh_call *call, const vh_activation *job);
  void (*find)(vh_call *call, const vh_lookup *job);
  void (*find_neighbors)(vh_call *call, const vh_lookup *job);
  void (*reduce)(vh_call *call, const vh_reducer *job); /* all but the results */

  /* The grid's */
  void (*mark)(vh_call *call, const vh_fusion *job);
  void (*integrate)(vh_call *call, const vh_fusion *job);
  void (*cast)(vh_call *call, const vh_casting *job);

  /* The distance field's. The number of tiles is on the device. */
  void (*sweep)(vh_call *call, const vh_sweeping *job, size_t most_tiles);

  /* The tracker's */
  void (*align)(vh_call *call, const vh_alignment *job);
} vh_backend;

extern const vh_backend vh_cpu_backend;
extern const vh_backend vh_cuda_backend; /* in a build with CUDA */

/* For qsort, of elements that begin with a uint64_t. */
static inline int vh_compare_words(const void *a, const void *b) {
  const uint64_t p = *(const uint64_t *)a, q = *(const uint64_t *)b;
  return (p > q) - (p < q);
}

/* The threads that a context with these options may use on the host. */
int vh_host_threads(const vh_context_options *options);

/* Opens a zeroed context on the CPU. */
vh_status vh_open_cpu(vh_context *context, const vh_context_options *options);

#endif
