/* Copies. CUDA passes pageable memory through a buffer of its own on one thread, at an eighth of
 * the bus's speed, so long copies go through pinned slabs that several threads fill or empty. */
#include <stdlib.h>

#include "gpu.h"
#include "host/crew.h"

#define SLABS 4
#define SLAB_BYTES ((size_t)2 << 20)
#define LEAST_BYTES ((size_t)128 << 10)
#define PULLED_BYTES ((size_t)320 << 10) /* the most for one kernel; more launches cost more */
#define MOST_THREADS 8
#define PAGE_BYTES 4096
#define LEAST_THREADS 3 /* fewer are no faster than CUDA */

_Static_assert(SLAB_BYTES <= VH_MOST_CREW_PARTS * PULLED_BYTES, "a slab has too many parts");

/* Slabs take turns, so that the bus moves one while the threads are at another. */
struct vh_relay {
  vh_crew *crew;
  char *slabs;
  cudaEvent_t moved[SLABS];
  size_t turn;
};

void vh_cuda_close_relay(vh_cuda_device *device) {
  vh_relay *relay = device->relay;
  if (!relay) return;
  vh_crew_destroy(relay->crew);
  if (relay->slabs) cudaFreeHost(relay->slabs);
  for (int i = 0; i < SLABS && relay->moved[i]; i++) cudaEventDestroy(relay->moved[i]);
  free(relay);
  device->relay = NULL;
}

/* Not before the first long copy, since pinning takes milliseconds. */
static bool open_relay(vh_cuda_device *device, int threads) {
  vh_relay *relay = device->relay = calloc(1, sizeof *relay);
  bool made = relay && cudaHostAlloc((void **)&relay->slabs, SLABS * SLAB_BYTES, 0) == cudaSuccess;
  for (int i = 0; made && i < SLABS; i++)
    made = cudaEventCreateWithFlags(&relay->moved[i], cudaEventDisableTiming) == cudaSuccess;
  if (made) relay->crew = vh_crew_create(VH_MIN(threads, MOST_THREADS) - 1);
  if (made && relay->crew) return true;
  cudaGetLastError();
  vh_cuda_close_relay(device);
  return false;
}

static void copy_directly(vh_call *call, void *to, const void *from, size_t bytes) {
  vh_cuda_check(call,
                cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, call->context->cuda.stream),
                "copying");
}

static char *slab_of(const vh_relay *relay, size_t turn) {
  return relay->slabs + turn % SLABS * SLAB_BYTES;
}

/* The slab is free once the stream has come this far. */
static void release_slab(vh_call *call, size_t turn) {
  const vh_cuda_device *device = &call->context->cuda;
  vh_cuda_check(call, cudaEventRecord(device->relay->moved[turn % SLABS], device->stream),
                "copying");
}

static bool await_slab(vh_call *call, size_t turn) {
  return vh_call_ok(call) &&
         vh_cuda_check(call, cudaEventSynchronize(call->context->cuda.relay->moved[turn % SLABS]),
                       "running the stream's work");
}

/* A kernel fetches each part as soon as it is in the slab. It starts sooner than the copy engine,
 * and reads memory that CPU caches hold nearly twice as fast. */
static void upload_slab(vh_call *call, vh_relay *relay, char *to, const char *from, size_t bytes) {
  vh_crew_copying job = {slab_of(relay, relay->turn), from, bytes};
  vh_crew_start_copy(relay->crew, &job, VH_DIV_UP(bytes, PULLED_BYTES));
  for (size_t at = 0; at < bytes; at += job.part_bytes) {
    vh_crew_await_part(relay->crew, &job, at / job.part_bytes);
    ((uintptr_t)to % 16 ? copy_directly : vh_cuda_pull)(call, to + at, job.to + at,
                                                        VH_MIN(job.part_bytes, bytes - at));
  }
  vh_crew_finish(relay->crew);
  release_slab(call, relay->turn++);
}

static void upload(vh_call *call, vh_relay *relay, char *to, const char *from, size_t bytes) {
  for (size_t at = 0; at < bytes && await_slab(call, relay->turn); at += SLAB_BYTES)
    upload_slab(call, relay, to + at, from + at, VH_MIN(SLAB_BYTES, bytes - at));
}

typedef struct span {
  char *start;
  size_t bytes;
} span;

static void touch_pages(const void *job, size_t slab) {
  const span *all = job;
  for (size_t at = slab * SLAB_BYTES; at < VH_MIN(all->bytes, (slab + 1) * SLAB_BYTES);
       at += PAGE_BYTES)
    all->start[at] = 0;
}

/* Fresh memory gets its pages at the first write. Threads that copied side by side would all wait
 * for the same huge page to be cleared, so each first takes its own. */
static void prepare_target(vh_relay *relay, span target) {
  if (target.bytes < 2 * SLAB_BYTES) return;
  vh_crew_start(relay->crew, touch_pages, &target, VH_DIV_UP(target.bytes, SLAB_BYTES));
  vh_crew_finish(relay->crew);
}

/* Each part costs some microseconds, but the bus and the threads overlap only between parts. */
static size_t part_bytes(size_t bytes) {
  const size_t parts = VH_MAX(VH_MIN(bytes / (3 * LEAST_BYTES), 8), VH_DIV_UP(bytes, SLAB_BYTES));
  return VH_DIV_UP(bytes, parts * PAGE_BYTES) * PAGE_BYTES;
}

static void download(vh_call *call, vh_relay *relay, char *to, const char *from, size_t bytes) {
  const size_t part = part_bytes(bytes);
  size_t asked = 0;
  for (size_t at = 0, turn = 0; at < bytes; at += part, turn++) {
    for (; asked < VH_MIN(bytes, at + SLABS * part); asked += part) {
      copy_directly(call, slab_of(relay, asked / part), from + asked, VH_MIN(part, bytes - asked));
      release_slab(call, asked / part);
    }
    if (!at) prepare_target(relay, (span){to, bytes});
    if (!await_slab(call, turn)) return;
    vh_crew_copy(relay->crew, to + at, slab_of(relay, turn), VH_MIN(part, bytes - at));
  }
}

/* Returns false if the copy is left to CUDA, which is also so while another thread has the relay.
 */
static bool relay_copy(vh_call *call, void *to, const void *from, size_t bytes) {
  vh_cuda_device *device = &call->context->cuda;
  if (bytes < LEAST_BYTES || call->context->threads < LEAST_THREADS || call->capturing)
    return false;
  const enum cudaMemoryType source = vh_cuda_query_pointer(from).type,
                            target = vh_cuda_query_pointer(to).type;
  const bool up = source == cudaMemoryTypeUnregistered && target == cudaMemoryTypeDevice;
  const bool down = source == cudaMemoryTypeDevice && target == cudaMemoryTypeUnregistered;
  if (!(up || down) || vh_atomic_cas(&device->relay_lock, 0, 1)) return false;
  const bool is_open = device->relay || open_relay(device, call->context->threads);
  if (is_open) (up ? upload : download)(call, device->relay, to, from, bytes);
  vh_unlock(&device->relay_lock);
  return is_open;
}

void vh_cuda_copy(vh_call *call, void *to, const void *from, size_t bytes) {
  if (!relay_copy(call, to, from, bytes)) copy_directly(call, to, from, bytes);
}
