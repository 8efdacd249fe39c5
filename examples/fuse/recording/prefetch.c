#include "prefetch.h"

#include "base/system.h"

#include <stdlib.h>

enum { MAX_FRAMES_HELD = 256, MAX_BYTES_HELD = 256 << 20 };

typedef struct slot {
  decoded_frame decoded;
  bool done, ok;
  failure why;
} slot;

/* Frames from `released` up to `claimed` are held, frame i in slot i % MAX_FRAMES_HELD. A slot
 * belongs to its decoder until it is done. The crew's lock guards all else that changes. */
struct prefetcher {
  const recording *source;
  crew *team;
  size_t first, count; /* in the recording; all other positions count from `first` */
  size_t threads;
  size_t released, delivered, claimed;
  size_t frame_bytes; /* of the largest so far */
  bool stopping;
  slot slots[MAX_FRAMES_HELD];
  decoded_frame spares[MAX_FRAMES_HELD]; /* a stack, so that the warmest memory is used again */
  size_t spare_count;
};

static size_t frames_to_hold(const prefetcher *ahead) {
  if (!ahead->frame_bytes) return 2;
  /* Run far ahead while a GPU starts. Once frames are being taken, that would only cost memory. */
  size_t frames = ahead->delivered ? 2 * ahead->threads + 2 : MAX_FRAMES_HELD;
  if (frames > MAX_FRAMES_HELD) frames = MAX_FRAMES_HELD;
  const size_t affordable = MAX_BYTES_HELD / ahead->frame_bytes + 1;
  return frames < affordable ? frames : affordable;
}

static void decode_frames(crew *team, void *argument) {
  prefetcher *ahead = argument;
  crew_lock(team);
  while (!ahead->stopping && ahead->claimed < ahead->count) {
    if (ahead->claimed - ahead->released >= frames_to_hold(ahead)) {
      crew_wait(team);
      continue;
    }
    const size_t index = ahead->claimed++;
    slot *mine = &ahead->slots[index % MAX_FRAMES_HELD];
    if (ahead->spare_count) mine->decoded = ahead->spares[--ahead->spare_count];

    crew_unlock(team);
    mine->ok = recording_decode(ahead->source, ahead->first + index, &mine->decoded, &mine->why);
    crew_lock(team);

    const size_t bytes = decoded_frame_bytes(&mine->decoded);
    if (bytes > ahead->frame_bytes) ahead->frame_bytes = bytes;
    mine->done = true;
    crew_notify(team);
  }
  crew_unlock(team);
}

prefetcher *prefetch_start(const recording *source, size_t first, size_t end, int threads,
                           failure *why) {
  prefetcher *ahead = calloc(1, sizeof *ahead);
  if (ahead) {
    ahead->source = source;
    ahead->first = first, ahead->count = end - first;
    ahead->threads = (size_t)threads;
    ahead->team = crew_start(threads, decode_frames, ahead);
    if (ahead->team) return ahead;
  }
  free(ahead);
  describe_failure(why, "cannot start a thread to decode frames");
  return NULL;
}

const decoded_frame *prefetch_next(prefetcher *ahead, failure *why) {
  crew_lock(ahead->team);
  if (ahead->released < ahead->delivered) {
    slot *used = &ahead->slots[ahead->released++ % MAX_FRAMES_HELD];
    ahead->spares[ahead->spare_count++] = used->decoded;
    *used = (slot){0};
    crew_notify(ahead->team);
  }
  const slot *next = &ahead->slots[ahead->delivered++ % MAX_FRAMES_HELD];
  while (!next->done) crew_wait(ahead->team);
  crew_unlock(ahead->team);

  if (next->ok) return &next->decoded;
  *why = next->why;
  return NULL;
}

void prefetch_stop(prefetcher *ahead) {
  if (!ahead) return;
  crew_lock(ahead->team);
  ahead->stopping = true;
  crew_notify(ahead->team);
  crew_unlock(ahead->team);
  crew_join(ahead->team);
  for (size_t i = 0; i < MAX_FRAMES_HELD; i++) decoded_frame_free(&ahead->slots[i].decoded);
  for (size_t i = 0; i < ahead->spare_count; i++) decoded_frame_free(&ahead->spares[i]);
  free(ahead);
}
