/* Choosing an allocator, and what each one keeps and returns. */
#include "grid/pair.h"
#include "map/twin.h"
#include "support/ledger.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

static vh_allocator_kind allocator_for(vh_context_options options) {
  vh_context *context = open_context(options);
  const vh_allocator_kind kind = info_of(context).allocator;
  vh_context_destroy(context);
  return kind;
}

TEST_BOTH(allocators, an_option_overrides_the_environment) {
  vh_context_options options = {sizeof options, .device = info_of(context).device};
  unsetenv("VOXHASH_ALLOCATOR");
  const vh_allocator_kind usual = allocator_for(options);
  CHECK_EQUAL(usual == VH_ALLOCATOR_PLAIN, !is_gpu(context));
  setenv("VOXHASH_ALLOCATOR", "auto", 1);
  CHECK_EQUAL(allocator_for(options), usual);
  setenv("VOXHASH_ALLOCATOR", "cuda_pool", 1);
  CHECK_EQUAL(allocator_for((vh_context_options){.device = VH_DEVICE_CPU}), VH_ALLOCATOR_PLAIN);
  setenv("VOXHASH_ALLOCATOR", "caching", 1);
  CHECK_EQUAL(allocator_for(options), VH_ALLOCATOR_CACHING);

  vh_context *made = NULL;
  setenv("VOXHASH_ALLOCATOR", "cashing", 1);
  INVALID(vh_context_create(NULL, &made));
  CHECK_MESSAGE("VOXHASH_ALLOCATOR is \"cashing\"");
  options.allocator = VH_ALLOCATOR_PLAIN;
  CHECK_EQUAL(allocator_for(options), VH_ALLOCATOR_PLAIN);
}

TEST_CPU(allocators, bad_options_and_callbacks_are_refused) {
  ledger *l = ledger_open(VH_DEVICE_CPU);
  const vh_context_options good = ledger_options(l);
  vh_context_options bad[] = {good, good, good, good, good};
  bad[0].callbacks.release = NULL;
  bad[1].device = VH_DEVICE_AUTO;
  bad[2].allocator = VH_ALLOCATOR_CACHING;
  bad[3].callbacks = bad[4].callbacks = (vh_allocator_callbacks){0};
  bad[3].allocator = VH_ALLOCATOR_CALLBACKS;
  bad[4].allocator = VH_ALLOCATOR_CUDA_POOL;
  vh_context *made = NULL;
  for (size_t i = 0; i < COUNT_OF(bad); i++) {
    step("options %zu", i);
    INVALID(vh_context_create(&bad[i], &made));
  }
  INVALID(vh_context_trim(NULL));

  made = open_context(good);
  l->shift = VH_CALLBACK_ALIGNMENT / 2;
  vh_map *map = NULL;
  INVALID(vh_map_create(made, NULL, &map));
  CHECK_MESSAGE("aligned");
  CHECK_EQUAL(info_of(made).bytes_in_use, 0);
  vh_context_destroy(made);
  ledger_close(l);
}

TEST_BOTH(allocators, callbacks_see_every_byte_and_the_stream) {
  ledger *l = ledger_open(info_of(context).device);
  vh_context *own = open_context(ledger_options(l));
  void *stream = enter_stream(own);
  pair p = pair_open(own, (vh_grid_options){.capacity = 1});
  pair_fuse(&p, &p.frames[0]);
  CHECK_EQUAL(l->bytes, stats_of(p.grid).bytes);
  CHECK_EQUAL(l->bytes, info_of(own).bytes_in_use);
  CHECK_TRUE(l->stream == stream);
  leave_stream(own, stream);
  vh_context_destroy(own); /* the grid keeps it, and its callbacks, alive */
  pair_close(&p);
  CHECK_TRUE(!l->stream);
  ledger_close(l);
}

/* ---- Pools ---- */

static void *take_and_free(vh_context *context, size_t bytes) {
  vh_buffer buffer;
  OK(vh_buffer_create(context, bytes, &buffer));
  void *address = buffer.data;
  vh_buffer_destroy(context, &buffer);
  return address;
}

static size_t cached(vh_context *context) {
  OK(vh_context_wait(context));
  return info_of(context).cached_bytes;
}

static bool is_pool(const vh_context *context) {
  const vh_allocator_kind kind = info_of(context).allocator;
  return kind == VH_ALLOCATOR_CACHING || kind == VH_ALLOCATOR_CUDA_POOL;
}

static void keep_then_trim(vh_context *context) {
  take_and_free(context, 3 * MIB);
  CHECK_EQUAL(cached(context) >= 3 * MIB, is_pool(context));
  const size_t limit = info_of(context).cache_limit_bytes;
  CHECK_EQUAL(limit > 0 && limit < (size_t)1 << 40, is_pool(context));
  take_and_free(context, 3 * MIB); /* a trim must not miss a free that is still pending */
  OK(vh_context_trim(context));
  CHECK_EQUAL(info_of(context).cached_bytes, 0);
  CHECK_EQUAL(info_of(context).peak_bytes, 3 * MIB);
}

TEST_BOTH(allocators, pools_keep_freed_memory_until_a_trim) {
  under_each_allocator(context, (vh_context_options){0}, keep_then_trim);
}

/* The CUDA pool takes and returns memory in pieces of tens of megabytes. */
static void free_more_than_the_limit(vh_context *context) {
  vh_buffer kept, buffers[12];
  OK(vh_buffer_create(context, 512 * MIB, &kept));
  for (size_t i = 0; i < COUNT_OF(buffers); i++)
    OK(vh_buffer_create(context, 64 * MIB, &buffers[i]));
  for (size_t i = 0; i < COUNT_OF(buffers); i++) vh_buffer_destroy(context, &buffers[i]);
  CHECK_TRUE(cached(context) <= 256 * MIB);
  CHECK_EQUAL(cached(context) >= 128 * MIB, is_pool(context));
  vh_buffer_destroy(context, &kept);
  CHECK_TRUE(cached(context) <= 256 * MIB);
}

TEST_BOTH(allocators, pools_keep_no_more_than_their_limit) {
  under_each_allocator(context, (vh_context_options){.cache_limit_bytes = 256 * MIB},
                       free_more_than_the_limit);
}

static vh_context *open_caching(const vh_context *like, size_t cache_limit, size_t memory_limit) {
  return open_context((vh_context_options){.device = info_of(like).device,
                                           .allocator = VH_ALLOCATOR_CACHING,
                                           .memory_limit_bytes = memory_limit,
                                           .cache_limit_bytes = cache_limit});
}

TEST_BOTH(allocators, the_cache_reuses_near_sizes_and_drops_the_oldest) {
  vh_context *pool = open_caching(context, 100 * KIB, 0);
  const void *first = take_and_free(pool, 32 * KIB);
  CHECK_TRUE(take_and_free(pool, 31 * KIB) == first);
  CHECK_EQUAL(cached(pool), 32 * KIB);
  CHECK_TRUE(take_and_free(pool, 16 * KIB) != first);
  CHECK_TRUE(take_and_free(pool, 32 * KIB + 1) != first);
  CHECK_EQUAL(cached(pool), (32 + 16 + 36) * KIB);
  take_and_free(pool, 200 * KIB);
  CHECK_EQUAL(cached(pool), (32 + 16 + 36) * KIB);
  take_and_free(pool, 40 * KIB);
  CHECK_EQUAL(cached(pool), (16 + 36 + 40) * KIB);
  vh_context_destroy(pool);
}

TEST_BOTH(allocators, the_cache_gives_way_to_the_memory_limit) {
  vh_context *pool = open_caching(context, 0, MIB);
  take_and_free(pool, 512 * KIB);
  take_and_free(pool, 128 * KIB);
  vh_buffer buffer, refused;
  OK(vh_buffer_create(pool, 768 * KIB, &buffer));
  CHECK_EQUAL(cached(pool), 128 * KIB);
  CHECK_STATUS(vh_buffer_create(pool, 256 * KIB + 1, &refused), VH_ERROR_OUT_OF_MEMORY);
  CHECK_MESSAGE("memory_limit_bytes");
  vh_buffer_destroy(pool, &buffer);
  vh_context_destroy(pool);
}

TEST_CPU(allocators, a_memory_limit_can_change_but_not_below_what_is_held) {
  vh_buffer buffer, more;
  OK(vh_buffer_create(context, MIB, &buffer));
  INVALID(vh_context_set_memory_limit(context, MIB - 1));
  OK(vh_context_set_memory_limit(context, MIB));
  CHECK_STATUS(vh_buffer_create(context, 1, &more), VH_ERROR_OUT_OF_MEMORY);
  OK(vh_context_set_memory_limit(context, 0));
  OK(vh_buffer_create(context, 1, &more));
  vh_buffer_destroy(context, &buffer), vh_buffer_destroy(context, &more);
}

TEST_CPU(allocators, the_cache_hands_no_block_out_twice) {
  enum { BUFFERS = 700 }; /* more than it has places for */
  vh_context *pool = open_caching(context, 0, 0);
  vh_buffer *buffers = allocate(BUFFERS, sizeof *buffers);
  for (size_t round = 0; round < 3; round++) {
    for (size_t i = 0; i < BUFFERS; i++) {
      OK(vh_buffer_create(pool, 512, &buffers[i]));
      *(size_t *)buffers[i].data = i;
    }
    CHECK_EQUAL(cached(pool), 0);
    for (size_t i = 0; i < BUFFERS; i++) {
      CHECK_EQUAL(*(size_t *)buffers[i].data, i);
      vh_buffer_destroy(pool, &buffers[i]);
    }
    CHECK_TRUE(cached(pool) > 0 && cached(pool) < BUFFERS * 512UL);
  }
  free(buffers);
  vh_context_destroy(pool);
}

/* ---- Cycles ---- */

static void cycle(vh_context *context) {
  enum { KEYS = 500, SETTLED = 10 };
  const size_t cycles = is_pool(context) || !is_gpu(context) ? 1000 : 100; /* cudaFree is slow */
  void *keys = key_range(INT32X3, KEYS_NEAR, 0, KEYS);
  pair p = pair_open(context, (vh_grid_options){.capacity = 1, .depth_only = true});
  vh_frame strip = p.frames[0];
  strip.camera.height = 2;
  const vh_map_options options = options_for(INT32X3, 16);
  vh_context_info settled = {0};
  for (size_t i = 0; i < cycles; i++) {
    vh_map *map = NULL;
    OK(vh_map_create(context, &options, &map));
    OK(vh_map_activate(map, keys, KEYS, NULL, NULL));
    vh_map_destroy(map);
    OK(vh_grid_clear(p.grid));
    OK(vh_grid_fuse(p.grid, &strip));
    if (i != SETTLED) continue;
    OK(vh_context_wait(context));
    settled = info_of(context);
  }
  CHECK_EQUAL(cached(context), settled.cached_bytes);
  CHECK_EQUAL(info_of(context).bytes_in_use, settled.bytes_in_use);
  CHECK_EQUAL(info_of(context).peak_bytes, settled.peak_bytes);
  CHECK_TRUE(stats_of(p.grid).blocks > 1);
  pair_close(&p);
  free(keys);
}

TEST_BOTH(allocators, a_thousand_cycles_end_with_no_growth) {
  under_each_allocator(context, (vh_context_options){.threads = 1}, cycle);
}
