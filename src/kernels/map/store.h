/* A map as its passes see it, and the verdict that ends every batch of claims. */
#ifndef VH_KERNELS_MAP_STORE_H
#define VH_KERNELS_MAP_STORE_H

#include <voxhash/detail/table.h>

#include "kernels/bitset.h"

#define VH_FILL_SHARDS 32

/* What the passes of one batch agree on. Its first half is fixed before the claims are ranked. */
typedef struct vh_outcome {
  VH_ALIGNED(16)
  uint32_t base; /* above every index in use, so values from here up are provisional */
  uint32_t size_before;
  uint32_t added, refused;
} vh_outcome;

/* How a GPU claims a large batch. All give the same indices. */
typedef enum vh_path { VH_IN_PLACE, VH_BY_REGION, VH_BY_REGION_ALL_NEW } vh_path;

/* Lives on the device, so that no call needs the host to know the size. Zero is an empty map. */
typedef struct vh_map_state {
  uint32_t size, tombstones; /* erasing adds to both as one 64-bit word */
  uint32_t end;              /* no index from here up is in use; lower ones may be free: holes */
  uint32_t gave_up;          /* a probe found that this batch cannot fit */
  vh_outcome outcome;
  uint32_t purging;       /* the table was wiped and awaits its keys */
  uint32_t path, spilled; /* on a GPU: the batch's vh_path; keys that left their region */
  uint32_t arrived;       /* CUDA blocks of a one-kernel batch that are done with this state */
  uint64_t sampled;       /* the sums that choose the path */
  uint32_t padding[18];
  /* [i][0] counts slots taken by a batch that might not fit; a line each, against contention. */
  uint32_t filled[VH_FILL_SHARDS][32];
} vh_map_state;

typedef struct vh_store {
  vh_table table;
  uint32_t *occupied;
  vh_map_state *state;
  uint32_t capacity;
} vh_store;

/* The load is 1/2, but a small table is padded, up to 8 MB: its probes are then shorter and more
 * keys are compact. The compact range takes as many bits as the number of lines can tell apart. */
VH_INLINE void vh_table_lay_out(vh_table *table, uint32_t capacity) {
  uint32_t dims = (uint32_t)table->shape.dims, padded = VH_MIN(capacity / 2, 65536u);
  table->lines = VH_MAX(VH_MAX(VH_DIV_UP(capacity, 8), padded), 4u);
  table->spread_bits = VH_MIN(VH_MIN(vh_highest_bit(table->lines), 16u) / dims, 7u);
  table->exact_steps = table->lines >> dims * table->spread_bits;
}

VH_INLINE uint32_t vh_box_side(const vh_table *table, int axis) {
  return 1u << vh_verbatim_bits(table->shape.dims, axis) << table->spread_bits;
}

/* For an empty table, once it is laid out. */
VH_INLINE void vh_table_center(vh_table *table, const int32_t center[VH_MAP_MAX_DIMS]) {
  for (int a = 0; a < table->shape.dims; a++)
    table->bias[a] = vh_box_side(table, a) / 2 - ((uint32_t)center[a] & ~1u);
}

typedef enum vh_verdict {
  VH_FITS = 1,
  VH_DOES_NOT_FIT,
  VH_BAD_POSE,
  VH_FREE_SPACE_DOES_NOT_FIT
} vh_verdict;

/* Words in host memory that the device can write; either may be NULL. */
typedef struct vh_report {
  uint64_t *answer; /* always: verdict << 32 | the size needed, a lower bound if a probe gave up */
  uint64_t *latch;  /* on a refusal: verdict << 32 | the capacity */
} vh_report;

VH_INLINE uint32_t vh_provisional_base(const vh_map_state *state) {
  return state->size ? state->end : 0;
}

/* The outcome's first half. */
VH_INLINE vh_outcome vh_open_batch(const vh_map_state *state) {
  vh_outcome outcome = {vh_provisional_base(state), state->size, 0, 0};
  return outcome;
}

/* Once all claims are in: whether a batch that needs this size can stay. */
VH_INLINE vh_verdict vh_judge_batch(const vh_store *map, bool gave_up, uint32_t needed) {
  return gave_up || needed > map->capacity ? VH_DOES_NOT_FIT : VH_FITS;
}

VH_INLINE vh_outcome vh_outcome_of(vh_outcome opened, uint32_t new_keys, vh_verdict verdict) {
  opened.added = verdict == VH_FITS ? new_keys : 0;
  opened.refused = verdict != VH_FITS;
  return opened;
}

/* Run by one thread, when no other will read the state's counts again. */
VH_INLINE void vh_close_batch(const vh_store *map, vh_report report, vh_outcome opened,
                              uint32_t new_keys, vh_verdict verdict) {
  vh_map_state *state = map->state;
  const vh_outcome outcome = vh_outcome_of(opened, new_keys, verdict);
  if (report.answer)
    vh_atomic_store64(report.answer, (uint64_t)verdict << 32 | (outcome.size_before + new_keys));
  if (report.latch && outcome.refused)
    vh_atomic_store64(report.latch, (uint64_t)verdict << 32 | map->capacity);
  state->outcome = outcome;
  state->size = outcome.size_before + outcome.added;
  state->end = VH_MAX(outcome.base, outcome.size_before + outcome.added);
  state->gave_up = state->spilled = state->arrived = 0;
  for (int i = 0; i < VH_FILL_SHARDS; i++) state->filled[i][0] = 0;
}

#endif
