#include "crew.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "platform.h"

#if defined(__has_include) && !defined(__STDC_NO_THREADS__)
#if __has_include(<threads.h>)
#include <threads.h>
#define HAS_THREADS
#endif
#endif

#define PIECE_BYTES ((size_t)16 << 10)
#define PATIENCE_NS 150000 /* spans the gap between two images, or two frames of a stream */

struct vh_crew {
  /* These stay as they are while any piece is not done. */
  vh_task *task;
  const void *job;
  size_t pieces;
  uint32_t not_begun, not_done;

#ifdef HAS_THREADS
  mtx_t lock; /* for sleeping, and for `dismissed` */
  cnd_t news;
  bool dismissed;
  int size;
  thrd_t helpers[VH_MOST_CREW];
#endif
};

/* Takes one from a count unless it is zero, and returns what it was. Orders other memory. */
static uint32_t count_down(uint32_t *count) {
  for (uint32_t left = vh_atomic_load(count), seen; left; left = seen)
    if ((seen = vh_atomic_cas(count, left, left - 1)) == left) return left;
  return 0;
}

/* Orders other memory if so. */
static bool has_run_out(uint32_t *count) {
  return !vh_atomic_load(count) && !vh_atomic_cas(count, 0, 0);
}

/* Returns false if every piece has been begun. */
static bool do_piece(vh_crew *crew) {
  const uint32_t left = count_down(&crew->not_begun);
  if (!left) return false;
  crew->task(crew->job, crew->pieces - left);
  count_down(&crew->not_done);
  return true;
}

#ifdef HAS_THREADS
static uint64_t now_ns(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* Returns false once the crew is dismissed. */
static bool await_work(vh_crew *crew) {
  for (const uint64_t start = now_ns(); now_ns() - start < PATIENCE_NS;)
    if (vh_atomic_load(&crew->not_begun)) return true;
  mtx_lock(&crew->lock);
  const bool dismissed = crew->dismissed;
  /* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con*): the caller loops */
  if (!dismissed && !vh_atomic_load(&crew->not_begun)) cnd_wait(&crew->news, &crew->lock);
  mtx_unlock(&crew->lock);
  return !dismissed;
}

/* The first helper to wake wakes the others, which spares the caller that time. */
static int help(void *argument) {
  vh_crew *crew = argument;
  while (await_work(crew)) {
    if (vh_atomic_load(&crew->not_begun)) cnd_broadcast(&crew->news);
    while (do_piece(crew)) continue;
  }
  return 0;
}

static void hire(vh_crew *crew, int helpers) {
  mtx_init(&crew->lock, mtx_plain);
  cnd_init(&crew->news);
  while (crew->size < VH_MIN(helpers, VH_MOST_CREW) &&
         thrd_create(&crew->helpers[crew->size], help, crew) == thrd_success)
    crew->size++;
}

/* Without the lock: a helper that misses it only sits this one out. */
static void wake(vh_crew *crew) { cnd_signal(&crew->news); }

static void dismiss(vh_crew *crew) {
  mtx_lock(&crew->lock);
  crew->dismissed = true;
  mtx_unlock(&crew->lock);
  cnd_broadcast(&crew->news);
  for (int i = 0; i < crew->size; i++) thrd_join(crew->helpers[i], NULL);
  cnd_destroy(&crew->news);
  mtx_destroy(&crew->lock);
}
#else
static void hire(vh_crew *crew, int helpers) { (void)crew, (void)helpers; }
static void wake(vh_crew *crew) { (void)crew; }
static void dismiss(vh_crew *crew) { (void)crew; }
#endif

vh_crew *vh_crew_create(int helpers) {
  vh_crew *crew = calloc(1, sizeof *crew);
  if (crew) hire(crew, helpers);
  return crew;
}

void vh_crew_destroy(vh_crew *crew) {
  if (!crew) return;
  vh_crew_finish(crew);
  dismiss(crew);
  free(crew);
}

void vh_crew_start(vh_crew *crew, vh_task *task, const void *job, size_t pieces) {
  crew->task = task, crew->job = job, crew->pieces = pieces;
  vh_atomic_cas(&crew->not_done, 0, (uint32_t)pieces);
  vh_atomic_cas(&crew->not_begun, 0, (uint32_t)pieces);
  if (pieces) wake(crew);
}

void vh_crew_finish(vh_crew *crew) {
  while (do_piece(crew)) continue;
  while (!has_run_out(&crew->not_done)) continue;
}

static void copy_piece(const void *job, size_t piece) {
  vh_crew_copying *c = (vh_crew_copying *)job;
  const size_t at = piece * PIECE_BYTES;
  memcpy(c->to + at, c->from + at, VH_MIN(PIECE_BYTES, c->bytes - at));
  count_down(&c->pieces_left[at / c->part_bytes]);
}

void vh_crew_start_copy(vh_crew *crew, vh_crew_copying *job, size_t parts) {
  const size_t pieces = VH_DIV_UP(job->bytes, PIECE_BYTES), each = VH_DIV_UP(pieces, parts);
  job->part_bytes = each * PIECE_BYTES;
  for (size_t first = 0; first < pieces; first += each)
    job->pieces_left[first / each] = (uint32_t)VH_MIN(each, pieces - first);
  vh_crew_start(crew, copy_piece, job, pieces);
}

void vh_crew_await_part(vh_crew *crew, vh_crew_copying *job, size_t part) {
  while (!has_run_out(&job->pieces_left[part])) do_piece(crew);
}

void vh_crew_copy(vh_crew *crew, void *to, const void *from, size_t bytes) {
  vh_crew_start_copy(crew, &(vh_crew_copying){to, from, bytes}, 1);
  vh_crew_finish(crew);
}
