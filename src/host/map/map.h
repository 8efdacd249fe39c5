/* The map on the host: what it owns, and the steps that its calls and the grid share. */
#ifndef VH_HOST_MAP_H
#define VH_HOST_MAP_H

#include <voxhash/map.h>

#include "host/call.h"

#define VH_DEFAULT_CAPACITY 1024

/* All that depends on the capacity. */
typedef struct vh_storage {
  vh_store store;
  vh_buffer slots;
  vh_buffer books; /* the state, sums for listing, and the occupancy bitset */
  uint32_t *parts;
  vh_buffer columns[1 + VH_MAP_MAX_BUFFERS]; /* the keys, then each value buffer */
} vh_storage;

/* Reused from batch to batch. A fixed-capacity map takes all of it with its storage. */
typedef struct vh_scratch {
  vh_buffer batch, sorting, reducing;
  uint32_t positions; /* that `batch` is laid out for */
} vh_scratch;

struct vh_map {
  vh_context *context;
  vh_map_options options; /* complete, with the current capacity */
  int column_count;
  vh_storage storage;
  vh_scratch scratch;
  /* Upper bounds that spare a growing map waits and launches. A fixed-capacity map has none, since
   * a graph may replay its calls unseen. */
  uint64_t most_size, most_tombstones;
  bool may_have_holes;
  vh_budget *budget; /* of the grid that it serves, for its per-batch calls; may be NULL */
  size_t pins;
};

typedef struct vh_census {
  uint32_t size, tombstones, end;
} vh_census;

static inline vh_shape vh_shape_of(const vh_map_options *options) {
  vh_key_type type = options->key_type;
  return (vh_shape){options->dims, type == VH_KEY_INT16 ? 2 : type == VH_KEY_INT64 ? 8 : 4};
}

static inline size_t vh_column_bytes(const vh_map_options *options, int column) {
  return column ? options->value_bytes[column - 1] : vh_key_bytes(vh_shape_of(options));
}

/* ---- map.c ---- */

/* Checks options and fills in their defaults. */
vh_status vh_map_complete_options(vh_map_options *options);

/* An empty map from complete options, or NULL. */
vh_map *vh_map_new(vh_call *call, const vh_map_options *options);
void vh_map_delete(vh_call *call, vh_map *map);

/* Begins a per-batch call, which only a fixed-capacity map may make under capture. */
bool vh_map_begin_batch(vh_call *call, const vh_map *map);

/* Reads the counts from the device. Waits. */
vh_census vh_map_census(vh_call *call, const vh_map *map);

size_t vh_map_bytes(const vh_map *map);

/* ---- storage.c ---- */

void vh_storage_create(vh_call *call, const vh_map_options *options, vh_storage *storage);
size_t vh_storage_bytes(const vh_map_options *options);
void vh_storage_destroy(vh_call *call, vh_storage *storage);
void vh_storage_clear(vh_call *call, const vh_storage *storage);

/* Builds the table of a map whose bitset and keys were just written, and adds the number of
 * repeated keys to the device word `repeats`, if given. Waits. */
void vh_map_rebuild(vh_call *call, vh_map *map, uint32_t size, uint32_t end, uint32_t *repeats);

/* Fails the call if the map is pinned. `verb` is what the call would do to the storage. */
bool vh_map_refuse_pinned(vh_call *call, const vh_map *map, const char *verb);

/* Moves to new storage; every index must be below the new capacity. On failure nothing changes. */
void vh_map_resize(vh_call *call, vh_map *map, size_t capacity);

/* A clone, as a call of its own. A tight one has no spare capacity and no scratch. */
vh_status vh_map_copy(const vh_map *map, vh_context *context, bool tight, vh_map **clone);

/* The same, but returns the old storage as a map, or NULL. Delete it, or swap it back first. */
vh_map *vh_map_move(vh_call *call, vh_map *map, size_t capacity);
void vh_map_swap_storage(vh_map *map, vh_map *other);

/* At least `needed`, and enough that growth costs a constant for each key. Fails at the limit. */
size_t vh_map_next_capacity(vh_call *call, const vh_map *map, size_t needed);

/* After a resize that ran out of memory: forgets the failure, lowers `capacity` toward `least`, and
 * returns true for another try. */
bool vh_map_step_back(vh_call *call, size_t least, size_t *capacity);

/* How a back end's threads should copy elements of `bytes` between two arrays. */
vh_rows vh_rows_of(const vh_call *call, void *to, const void *from, size_t bytes);

/* ---- center.c ---- */

/* Both are for new storage whose table is still empty, since views hold the centre. They wait. */
void vh_map_center_on_batch(vh_call *call, vh_map *map, const vh_source *source);
void vh_map_center_on_keys(vh_call *call, vh_map *map, uint32_t end);

/* ---- scratch.c ---- */

/* These point the job's scratch arrays, `indices` among them, at enough memory. */
void vh_scratch_for_batch(vh_call *call, vh_map *map, uint32_t count, vh_activation *job);
void *vh_scratch_for_sorting(vh_call *call, vh_map *map, uint32_t count);
void vh_scratch_for_reducing(vh_call *call, vh_map *map, vh_reducer *job);

/* What the first of those takes for a map that has none. */
size_t vh_scratch_batch_bytes(size_t count);

/* Takes all the scratch that a fixed-capacity map of these options can need. */
void vh_scratch_create(vh_call *call, const vh_map_options *options, const vh_table *table,
                       vh_scratch *scratch);
void vh_scratch_destroy(vh_call *call, vh_scratch *scratch);

/* ---- survey.c ---- */

/* The highest index in use, plus one. Waits. */
uint32_t vh_map_extent(vh_call *call, const vh_map *map);

/* A little more than the number of distinct absent keys in a batch. Waits. */
size_t vh_map_estimate_new(vh_call *call, const vh_map *map, const vh_source *source);

/* ---- activate.c, assign.c and erase.c, on device arrays ---- */

void vh_map_add(vh_call *call, vh_map *map, vh_map_operation operation, const vh_source *source,
                const vh_batch *batch);
/* For keys that are sure to fit. Their values are left as the memory was. */
void vh_map_add_keys_alone(vh_call *call, vh_map *map, const void *keys, uint32_t count,
                           uint32_t *indices, bool *is_new);
/* After a batch is in: gives its keys, old and new, the values that are not NULL. */
void vh_map_assign_values(vh_call *call, const vh_map *map, const vh_activation *job,
                          const void *const *values);
void vh_map_remove(vh_call *call, vh_map *map, const vh_source *indices);

#endif
