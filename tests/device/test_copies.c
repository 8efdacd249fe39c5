/* Long copies of pageable memory, which a GPU passes through pinned slabs on several threads. */
#include "support/harness.h"

#include <pthread.h>

enum { SHORT = 100000, MOST = 21 << 20, COPIERS = 3 };

/* Around the lengths at which the way of copying changes. */
static const size_t lengths[] = {(128 << 10) - 1, 128 << 10,      (768 << 10) - 1, (768 << 10) + 1,
                                 3 << 20,         (16 << 20) + 1, MOST - 3};

typedef struct copier {
  pthread_t thread;
  vh_context *context;
  uint8_t *sent, *received;
  vh_buffer buffer;
  size_t faults;
} copier;

/* Short copies are CUDA's own, so they check the long ones. */
static void copy(copier *c, uint8_t *to, const uint8_t *from, size_t bytes, size_t at_a_time) {
  for (size_t at = 0; at < bytes; at += at_a_time)
    c->faults +=
        vh_context_copy(c->context, to + at, from + at, VH_MIN(at_a_time, bytes - at)) != VH_OK;
}

static void *go_there_and_back(void *argument) {
  copier *c = argument;
  for (size_t i = 0; i < 3 * COUNT_OF(lengths); i++) {
    const size_t bytes = lengths[i / 3];
    const bool is_long_up = i % 3 != 0;
    uint8_t *on_device =
        (uint8_t *)c->buffer.data + (i % 3 != 2); /* only a kernel needs alignment */
    const uint8_t *sent = c->sent + i;            /* other bytes than the last time */
    memset(c->received, 0, bytes + 2);
    copy(c, on_device, sent, bytes, is_long_up ? MOST : SHORT);
    copy(c, c->received + 1, on_device, bytes, is_long_up ? SHORT : MOST);
    c->faults +=
        memcmp(c->received + 1, sent, bytes) != 0 || c->received[0] || c->received[bytes + 1];
  }
  return NULL;
}

TEST_CUDA(copies, of_any_length_arrive_whole_also_from_several_threads) {
  vh_context *shared = open_context((vh_context_options){.device = VH_DEVICE_CUDA, .threads = 4});
  copier copiers[COPIERS];
  for (size_t i = 0; i < COPIERS; i++) {
    copiers[i] =
        (copier){.context = shared, .sent = allocate(MOST + 64, 1), .received = allocate(MOST, 1)};
    random_fill(&(rng){i}, copiers[i].sent, MOST + 64);
    OK(vh_buffer_create(shared, MOST, &copiers[i].buffer));
  }
  go_there_and_back(&copiers[0]);
  for (size_t i = 0; i < COPIERS; i++)
    CHECK_EQUAL(pthread_create(&copiers[i].thread, NULL, go_there_and_back, &copiers[i]), 0);
  for (size_t i = 0; i < COPIERS; i++) {
    pthread_join(copiers[i].thread, NULL);
    CHECK_EQUAL(copiers[i].faults, 0);
    vh_buffer_destroy(shared, &copiers[i].buffer);
    free(copiers[i].sent), free(copiers[i].received);
  }
  vh_context_destroy(shared);
}
