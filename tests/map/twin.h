/* A map and its model side by side. Each call goes to both, and fails the case if they differ. */
#ifndef TESTS_TWIN_H
#define TESTS_TWIN_H

#include "model.h"
#include "support/device.h"

typedef struct twin {
  vh_context *context;
  vh_map *map;
  vh_map_options options; /* with the capacity that the map should now have */
  map_model model;
  placement where; /* of the arrays of later calls */
  rng random;
  bool drop_arrays; /* now and then pass NULL where that is allowed */
} twin;

extern const char *const operation_names[];

twin twin_create(vh_context *context, vh_map_options options, placement where);
void twin_destroy(twin *t);
/* Gives the map a fixed capacity. */
vh_map_options fixed(vh_map_options options, size_t max_batch);

stage twin_stage(twin *t);

/* Runs a batch of host inputs, and compares the outputs and the latched error. The values and
 * outputs are supplied here. Returns whether the batch fitted. */
bool twin_apply(twin *t, vh_map_operation operation, vh_batch batch);
bool twin_keys(twin *t, vh_map_operation operation, const void *keys, size_t count);
bool twin_range(twin *t, vh_map_operation operation, key_family family, uint64_t first,
                size_t count);

/* Compares the size, capacity, active indices, keys and values, and finds every key. */
void twin_verify(twin *t);
/* Compares the bounds, statistics and options. */
void twin_verify_summaries(twin *t);
/* Takes over the capacity after keys were added, if the map had reason to grow so far. */
void twin_note_growth(twin *t);

void twin_clear(twin *t);
void twin_reserve(twin *t, size_t capacity);
void twin_compact(twin *t);
void twin_shrink(twin *t);
/* These go on with the copy in place of the map. */
void twin_clone(twin *t, vh_context *context);
void twin_save_and_load(twin *t);

/* ---- twin_apply in parts, for calls that are captured or not waited for ---- */

typedef struct call {
  twin *owner;
  vh_map_operation operation;
  vh_batch host, placed;
  void *host_values[VH_MAP_MAX_BUFFERS];
  const void *placed_values[VH_MAP_MAX_BUFFERS];
  stage arrays;
} call;

call *call_prepare(twin *t, vh_map_operation operation, vh_batch batch);
/* Takes up what the batch's host arrays now hold, with new values. */
void call_refresh(call *c);
vh_status call_run(const call *c);
/* Runs the model and compares the outputs. Returns whether the batch fitted. */
bool call_check(call *c);
void call_free(call *c);

#endif
