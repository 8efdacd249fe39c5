/* A pool that keeps freed blocks, over either back end's plain allocations.
 *
 * A block can be handed out again at once, with work on it still pending: all of a context's work
 * is on one stream, or ordered after it by the handover, so the new owner's work comes later. */
#include "host/call.h"

/* Eight sizes to each power of two, so that near sizes share blocks and an eighth at most is
 * wasted. What could never be cached is not rounded. */
static size_t block_bytes(const vh_memory *memory, size_t bytes) {
  size_t grain = 512;
  while (bytes / 16 >= grain) grain *= 2;
  const size_t rounded = VH_DIV_UP(bytes, grain) * grain;
  return rounded <= memory->cache_limit ? rounded : bytes;
}

/* Under the lock. */
static void *remove_block(vh_cache *cache, int position) {
  const vh_buffer block = cache->blocks[position];
  memmove(cache->blocks + position, cache->blocks + position + 1,
          (size_t)(--cache->count - position) * sizeof block);
  vh_atomic_add64(&cache->bytes, 0 - (uint64_t)block.bytes);
  return block.data;
}

/* Frees the oldest blocks, outside the lock, since a GPU waits for its stream to do so. */
static void shrink_to(vh_call *call, uint64_t bytes) {
  vh_memory *memory = &call->context->memory;
  while (vh_atomic_load64(&memory->cache.bytes) > bytes) {
    vh_lock(&memory->lock);
    void *oldest = memory->cache.count ? remove_block(&memory->cache, 0) : NULL;
    vh_unlock(&memory->lock);
    if (oldest) call->context->backend->release(call, oldest);
  }
}

static void *allocate(vh_call *call, size_t bytes) {
  vh_memory *memory = &call->context->memory;
  vh_cache *cache = &memory->cache;
  const size_t wanted = block_bytes(memory, bytes);
  void *data = NULL;
  vh_lock(&memory->lock);
  for (int i = cache->count - 1; i >= 0 && !data; i--)
    if (cache->blocks[i].bytes == wanted) data = remove_block(cache, i);
  vh_unlock(&memory->lock);
  if (data) return data;
  shrink_to(call, vh_memory_cache_room(memory));
  return call->context->backend->allocate(call, wanted);
}

static void release(vh_call *call, void *data, size_t bytes) {
  vh_memory *memory = &call->context->memory;
  vh_cache *cache = &memory->cache;
  const vh_buffer block = {data, block_bytes(memory, bytes)};
  const uint64_t room = vh_memory_cache_room(memory);
  void *unwanted = data;
  if (block.bytes <= room) {
    vh_lock(&memory->lock);
    unwanted = cache->count == VH_CACHE_BLOCKS ? remove_block(cache, 0) : NULL;
    cache->blocks[cache->count++] = block;
    vh_atomic_add64(&cache->bytes, block.bytes);
    vh_unlock(&memory->lock);
  }
  if (unwanted) call->context->backend->release(call, unwanted);
  shrink_to(call, room);
}

static void trim(vh_call *call) { shrink_to(call, 0); }

static uint64_t cached_bytes(const vh_context *context) {
  return vh_atomic_load64(&context->memory.cache.bytes);
}

const vh_allocator vh_caching_allocator = {.allocate = allocate,
                                           .release = release,
                                           .close = trim,
                                           .trim = trim,
                                           .cached_bytes = cached_bytes};
