/* Making and checking the maps that rows work on. */
#ifndef BENCH_MAPS_H
#define BENCH_MAPS_H

#include "harness.h"

/* Default options but for these. A capacity of 0 is the default, and 0 value bytes make a set. */
vh_map *empty_map(const key_pattern *pattern, size_t capacity, size_t value_bytes);

/* A map at full capacity, in which the pattern's key i has index i. */
vh_map *full_map(const key_pattern *pattern, size_t count, size_t value_bytes);

int32_t *index_array(size_t count);
void poison_indices(int32_t *indices, size_t count);

/* Int32 values that are unlike any index. */
sequence sample_values(size_t count);

void expect_size(const vh_map *map, size_t wanted);

/* Looks up keys that are on the device, with `indices` as the output. */
void expect_found(vh_map *map, const void *keys, int32_t *indices, sequence wanted);

/* The map must hold these keys alone, key i at index i, and find them. Overwrites `indices`. */
void expect_contents(vh_map *map, sequence keys, int32_t *indices);

/* The runs of a row that activates `batch` in the map, emptied each time. The call must return
 * `indices` and leave `contents` in the map. */
void time_batch(vh_map *map, vh_batch batch, sequence indices, sequence contents);

#endif
