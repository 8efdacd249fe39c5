#include "crew.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>
#include <time.h>
#include <voxhash/detail/portable.h>

#define PIECE_BYTES ((size_t)32 << 10)
#define PATIENCE_NS 150000 /* spans the gap between two images, or two frames of a stream */

struct vh_crew {
  /* The copy. It stays as it is while any of its pieces is not done. */
  char *to;
  const char *from;
  size_t bytes;
  atomic_size_t not_begun, not_done;

  mtx_t lock; /* for sleeping, and for `dismissed` */
  cnd_t news;
  bool dismissed;
  int size;
  thrd_t helpers[VH_MOST_CREW];
};

/* Returns false if every piece has been begun. */
static bool copy_piece(vh_crew *crew) {
  size_t left = atomic_load(&crew->not_begun);
  while (left && !atomic_compare_exchange_weak(&crew->not_begun, &left, left - 1)) continue;
  if (!left) return false;
  const size_t at = (VH_DIV_UP(crew->bytes, PIECE_BYTES) - left) * PIECE_BYTES;
  memcpy(crew->to + at, crew->from + at, VH_MIN(PIECE_BYTES, crew->bytes - at));
  atomic_fetch_sub(&crew->not_done, 1);
  return true;
}

static uint64_t now_ns(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* Returns false once the crew is dismissed. */
static bool await_work(vh_crew *crew) {
  for (const uint64_t start = now_ns(); now_ns() - start < PATIENCE_NS;)
    if (atomic_load(&crew->not_begun)) return true;
  mtx_lock(&crew->lock);
  const bool dismissed = crew->dismissed;
  /* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions): the caller loops */
  if (!dismissed && !atomic_load(&crew->not_begun)) cnd_wait(&crew->news, &crew->lock);
  mtx_unlock(&crew->lock);
  return !dismissed;
}

static int help(void *crew) {
  while (copy_piece(crew) || await_work(crew)) continue;
  return 0;
}

vh_crew *vh_crew_create(int helpers) {
  vh_crew *crew = calloc(1, sizeof *crew);
  if (!crew) return NULL;
  mtx_init(&crew->lock, mtx_plain);
  cnd_init(&crew->news);
  while (crew->size < VH_MIN(helpers, VH_MOST_CREW) &&
         thrd_create(&crew->helpers[crew->size], help, crew) == thrd_success)
    crew->size++;
  return crew;
}

void vh_crew_destroy(vh_crew *crew) {
  if (!crew) return;
  mtx_lock(&crew->lock);
  crew->dismissed = true;
  mtx_unlock(&crew->lock);
  cnd_broadcast(&crew->news);
  for (int i = 0; i < crew->size; i++) thrd_join(crew->helpers[i], NULL);
  cnd_destroy(&crew->news);
  mtx_destroy(&crew->lock);
  free(crew);
}

void vh_crew_copy(vh_crew *crew, void *to, const void *from, size_t bytes) {
  crew->to = to, crew->from = from, crew->bytes = bytes;
  atomic_store(&crew->not_done, VH_DIV_UP(bytes, PIECE_BYTES));
  atomic_store(&crew->not_begun, VH_DIV_UP(bytes, PIECE_BYTES));
  cnd_broadcast(&crew->news); /* without the lock: a helper that misses it only sits this one out */
  while (copy_piece(crew)) continue;
  while (atomic_load(&crew->not_done)) continue;
}
