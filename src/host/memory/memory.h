/* A context's memory: its accounts, and the allocator behind vh_call_allocate. */
#ifndef VH_HOST_MEMORY_H
#define VH_HOST_MEMORY_H

#include "host/backend.h"

/* Memory is taken and returned in the order of the context's stream, from any thread. */
struct vh_allocator {
  void *(*allocate)(vh_call *call, size_t bytes); /* NULL if there is too little */
  void (*release)(vh_call *call, void *memory, size_t bytes);
  bool gives_zeros; /* which cost nothing until they are touched */
  /* These may be NULL. The first enlarges memory without a copy, and adds zeros. */
  void *(*extend)(vh_call *call, void *memory, size_t bytes, size_t new_bytes);
  void (*open)(vh_call *call);
  void (*close)(vh_call *call);
  void (*trim)(vh_call *call);
  uint64_t (*cached_bytes)(const vh_context *context);
};

/* One object's own accounts, kept by the calls that are given them. */
typedef struct vh_budget {
  size_t used;
  void (*make_room)(vh_call *call, size_t bytes); /* before each allocation; may fail the call */
} vh_budget;

#define VH_CACHE_BLOCKS 256

/* The caching allocator's free blocks, oldest first. */
typedef struct vh_cache {
  uint64_t bytes;
  int count;
  vh_buffer blocks[VH_CACHE_BLOCKS];
} vh_cache;

typedef struct vh_memory {
  vh_allocator_kind kind;
  const vh_allocator *allocator; /* NULL until it is open */
  uint64_t limit, cache_limit;
  uint64_t in_use, peak_inverted;
  vh_allocator_callbacks callbacks;
  uint32_t lock; /* over the allocator's own state: the cache, or the CUDA pool's threshold */
  vh_cache cache;
} vh_memory;

extern const vh_allocator vh_caching_allocator;

/* Checks the options that concern memory, and fills in VOXHASH_ALLOCATOR's choice. */
vh_status vh_memory_complete_options(vh_context_options *options);

/* What a device offers. */
typedef struct vh_memory_offer {
  vh_allocator_kind usual;
  const vh_allocator *pool; /* NULL if it has none */
  uint64_t cache_limit;
} vh_memory_offer;

void vh_memory_open(vh_call *call, const vh_context_options *options, vh_memory_offer offer);
void vh_memory_close(vh_call *call);

uint64_t vh_memory_cached_bytes(const vh_context *context);

/* How much may be cached now, within both the cache's limit and the context's. */
uint64_t vh_memory_cache_room(const vh_memory *memory);

#endif
