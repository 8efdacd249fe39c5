/* The map's contracts as a sequential chained hash table over whole keys. It shares no logic with
 * the library, and predicts every index. */
#ifndef TESTS_MAP_MODEL_H
#define TESTS_MAP_MODEL_H

#include "keys.h"

typedef struct map_model {
  vh_shape shape;
  int buffers;
  size_t value_bytes[VH_MAP_MAX_BUFFERS];
  size_t size;
  size_t room;       /* length of the arrays below, a power of two */
  size_t first_free; /* no lower index is free */
  bool *used;
  uint8_t *keys, *values[VH_MAP_MAX_BUFFERS];
  int32_t *heads, *next;
} map_model;

map_model model_create(const vh_map_options *options);
void model_destroy(map_model *m);

int32_t model_find(const map_model *m, const void *key);

/* Runs a batch of host arrays, whose `indices` and `is_new` must be there. Returns false, having
 * changed nothing, if the map would come to hold more than `limit` keys. */
bool model_apply(map_model *m, vh_map_operation operation, const vh_batch *batch, size_t limit);

void model_clear(map_model *m);
void model_compact(map_model *m, int32_t *new_from_old, size_t capacity);

/* The indices in use, ascending, to be freed. */
int32_t *model_active(const map_model *m);
/* The highest index in use plus one. */
size_t model_extent(const map_model *m);
/* The rows in use of `keys` or one of `values`, packed, to be freed. */
void *model_rows(const map_model *m, const uint8_t *array, size_t row_bytes);

#endif
