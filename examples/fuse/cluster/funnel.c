/* A message is a series of labels, each followed by its records and padding. An empty one is a
 * rank's last. */
#include "funnel.h"

#include "keys.h"
#include "ranks.h"

#include <stdlib.h>

enum { MESSAGE_BYTES = 1 << 19 };

typedef struct label {
  uint64_t code, bytes;
} label;

typedef struct inlet {
  uint8_t *message;
  size_t at, bytes;
  bool has_ended;
} inlet;

struct funnel {
  record_source source;
  size_t room;               /* of a message */
  size_t run, in_run, first; /* the next record of this rank */
  inlet inlets[];            /* one for each rank on rank 0, and elsewhere just one */
};

void add_records(record_runs *list, uint64_t code, size_t count) {
  if (!count) return;
  if (!list->count || list->runs[list->count - 1].code >> KEY_BITS != code >> KEY_BITS)
    list->runs[list->count++] = (record_run){code, 0};
  list->runs[list->count - 1].count += count;
}

static size_t padded(size_t bytes) { return (bytes + 7) / 8 * 8; }

static int inlet_count(void) { return own_rank() ? 1 : rank_count(); }

funnel *open_funnel(const record_source *source) {
  funnel *flow = must_allocate(1, sizeof *flow + inlet_count() * sizeof(inlet));
  flow->source = *source;
  flow->room = MESSAGE_BYTES + sizeof(label) + padded(source->most_bytes);
  for (int i = 0; i < inlet_count(); i++) flow->inlets[i].message = must_allocate(flow->room, 1);
  return flow;
}

static size_t fill_message(funnel *flow, uint8_t *message) {
  const record_source *source = &flow->source;
  size_t bytes = 0;
  while (flow->run < source->list.count && bytes <= MESSAGE_BYTES) {
    const record_run *run = &source->list.runs[flow->run];
    const size_t fitting = (flow->room - bytes - sizeof(label)) / source->most_bytes;
    const size_t left = run->count - flow->in_run, count = left < fitting ? left : fitting;
    uint8_t *start = message + bytes + sizeof(label);
    const uint8_t *end = source->encode(source->argument, flow->first, count, start);
    if (!end) return 0;
    *(label *)(message + bytes) = (label){run->code, (uint64_t)(end - start)};
    bytes += sizeof(label) + padded((size_t)(end - start));
    flow->first += count;
    flow->run += count == left;
    flow->in_run = count == left ? 0 : flow->in_run + count;
  }
  return bytes;
}

static const label *next_label(funnel *flow, int rank) {
  inlet *from = &flow->inlets[rank];
  if (from->at == from->bytes && !from->has_ended) {
    from->at = 0;
    from->bytes = rank ? trade(NOBODY, NULL, 0, rank, from->message, flow->room)
                       : fill_message(flow, from->message);
    from->has_ended = !from->bytes;
  }
  return from->has_ended ? NULL : (const label *)(from->message + from->at);
}

const uint8_t *next_records(funnel *flow, size_t *bytes) {
  const label *least = NULL;
  int owner = 0;
  for (int rank = 0; rank < rank_count(); rank++) {
    const label *next = next_label(flow, rank);
    if (next && (!least || next->code < least->code)) least = next, owner = rank;
  }
  if (!least) return NULL;
  *bytes = least->bytes;
  flow->inlets[owner].at += sizeof *least + padded(least->bytes);
  return (const uint8_t *)(least + 1);
}

void close_funnel(funnel *flow) {
  size_t bytes = 0;
  if (own_rank()) {
    do {
      bytes = fill_message(flow, flow->inlets[0].message);
      trade(0, flow->inlets[0].message, bytes, NOBODY, NULL, 0);
    } while (bytes);
  } else {
    while (next_records(flow, &bytes)) continue;
  }
  for (int i = 0; i < inlet_count(); i++) free(flow->inlets[i].message);
  free(flow);
}
