/* Contexts, buffers, messages, and objects on separate threads. */
#include "map/twin.h"

#include <pthread.h>

TEST_CPU(context, bad_arguments) {
  const size_t size = sizeof(vh_context_options);
  const vh_context_options bad[] = {{.struct_size = 0},
                                    {.struct_size = 4},
                                    {size, .device = (vh_device_kind)3},
                                    {size, VH_DEVICE_CPU, .allocator = (vh_allocator_kind)9},
                                    {size, VH_DEVICE_CPU, .threads = -1}};
  vh_context *made = NULL;
  for (size_t i = 0; i < COUNT_OF(bad); i++) {
    step("options %zu", i);
    INVALID(vh_context_create(&bad[i], &made));
    CHECK_TRUE(!made);
  }
  vh_buffer buffer = {0};
  char byte = 0;
  INVALID(vh_context_create(NULL, NULL));
  INVALID(vh_context_get_info(context, NULL));
  INVALID(vh_context_get_info(context, &(vh_context_info){0}));
  INVALID(vh_context_wait(NULL));
  INVALID(vh_context_set_stream(NULL, NULL));
  INVALID(vh_context_copy(context, NULL, &byte, 1));
  INVALID(vh_context_copy(context, &byte, NULL, 1));
  INVALID(vh_buffer_create(NULL, 1, &buffer));
  INVALID(vh_buffer_create(context, 1, NULL));
  CHECK_TRUE(vh_buffer_create(context, SIZE_MAX, &buffer) != VH_OK && !buffer.data);
  vh_buffer_destroy(context, NULL);
  vh_context_destroy(NULL);
}

TEST_CPU(context, names_and_version) {
  CHECK_TRUE(!strcmp(vh_version(), VH_VERSION));
  for (vh_status a = VH_OK; a <= VH_ERROR_BUDGET; a++)
    for (vh_status b = VH_OK; b < a; b++)
      CHECK(strcmp(vh_status_name(a), vh_status_name(b)) != 0, "%d and %d share a name", a, b);
  CHECK_TRUE(*vh_status_name((vh_status)99));
}

TEST_CPU(context, an_absent_gpu_is_explained) {
  vh_context_options options = {sizeof options, VH_DEVICE_CUDA, .ordinal = 1000};
  vh_context *made = NULL;
  CHECK_STATUS(vh_context_create(&options, &made), VH_ERROR_NO_DEVICE);
  OK(vh_context_create(NULL, &made));
  vh_context_info info = info_of(made);
  CHECK_TRUE(info.device != VH_DEVICE_AUTO && info.allocator != VH_ALLOCATOR_AUTO);
  CHECK_EQUAL(*info.why_cpu != 0, info.device == VH_DEVICE_CPU);
  CHECK_EQUAL(info.threads > 0, info.device == VH_DEVICE_CPU);
  vh_context_destroy(made);
}

TEST_BOTH(context, plain_allocator_counts_bytes_and_outlives_its_handle) {
  vh_context *plain = open_context(
      (vh_context_options){.device = info_of(context).device, .allocator = VH_ALLOCATOR_PLAIN});
  CHECK_EQUAL(info_of(plain).allocator, VH_ALLOCATOR_PLAIN);
  size_t held = info_of(plain).bytes_in_use;
  vh_buffer a, b;
  char text[5] = "";
  OK(vh_buffer_create(plain, 100000, &a));
  OK(vh_buffer_create(plain, 5, &b));
  OK(vh_context_copy(plain, a.data, "text", 5));
  OK(vh_context_copy(plain, b.data, a.data, 5));
  OK(vh_context_copy(plain, text, b.data, 5));
  CHECK_ROWS("text", text, "text", 5, 1);
  vh_buffer_destroy(plain, &a), vh_buffer_destroy(plain, &b);
  CHECK_TRUE(!a.data && !a.bytes);
  CHECK_EQUAL(info_of(plain).bytes_in_use, held);
  CHECK_TRUE(info_of(plain).peak_bytes >= held + 100005);

  twin t = twin_create(plain, options_for(INT32X3, 1), MIXED);
  twin_range(&t, VH_MAP_ACTIVATE, KEYS_ANY, 0, 5000);
  twin_verify(&t);
  vh_context_destroy(plain);
  OK(vh_map_reserve(t.map, 100000));
  twin_clone(&t, context);
  t.options.capacity = 100000;
  twin_verify(&t);
  twin_destroy(&t);
}

enum { WORKERS = 4, WORKER_KEYS = 4000 };

typedef struct worker {
  pthread_t thread;
  vh_context *context;
  const int32_t *keys;
  vh_status status;
  bool saw_a_message;
  int32_t indices[WORKER_KEYS];
} worker;

/* Checks are for the main thread, so this only records. */
static void *work(void *argument) {
  worker *w = argument;
  w->saw_a_message = *vh_last_error() != 0;
  for (int round = 0; round < 5 && !w->status; round++) {
    vh_map *map = NULL;
    w->status = vh_map_create(w->context, NULL, &map);
    if (!w->status) w->status = vh_map_activate(map, w->keys, WORKER_KEYS, NULL, NULL);
    if (!w->status) w->status = vh_map_find(map, w->keys, WORKER_KEYS, w->indices);
    vh_map_destroy(map);
  }
  return NULL;
}

/* No kernel has run before the threads start, so that their first launches race. */
TEST_BOTH(context, separate_maps_work_on_separate_threads) {
  int32_t *keys = key_range(INT32X3, KEYS_NEAR, 0, WORKER_KEYS + WORKERS);
  worker *workers = allocate(WORKERS, sizeof *workers);
  INVALID(vh_context_wait(NULL));
  for (size_t i = 0; i < WORKERS; i++) {
    workers[i].context = context, workers[i].keys = keys + 3 * i;
    CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  for (size_t i = 0; i < WORKERS; i++) CHECK_EQUAL(pthread_join(workers[i].thread, NULL), 0);
  for (size_t i = 0; i < WORKERS; i++) {
    step("thread %zu", i);
    OK(workers[i].status);
    CHECK_TRUE(!workers[i].saw_a_message);
    for (size_t k = 0; k < WORKER_KEYS; k++) CHECK_EQUAL(workers[i].indices[k], k);
  }
  free(keys), free(workers);
}
