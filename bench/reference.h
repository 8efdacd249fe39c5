/* A plain sequential map of int32 x 3 keys within +-2^20, for inputs with repeats, whose indices
 * no formula gives. It shares nothing with the library. */
#ifndef BENCH_REFERENCE_H
#define BENCH_REFERENCE_H

#include "sequence.h"

typedef struct reference {
  size_t size, capacity;
  uint64_t *packed; /* each index's key; the numbers sort in z, y, x order */
  int32_t *slots;   /* 2 * capacity of them: an index plus one, or 0 */
} reference;

/* These return the key's index. Finding gives -1 for an absent key. */
int32_t reference_add(reference *map, const int32_t key[3]);
int32_t reference_find(const reference *map, const int32_t key[3]);

/* Adds the keys in order, and returns their indices in an array for the caller to free. */
int32_t *reference_add_all(reference *map, sequence keys);

/* The keys in order of index. */
sequence reference_keys(const reference *map);

/* The keys in z, y, x order, written to `keys`. */
void reference_sort(const reference *map, int32_t (*keys)[3]);

void reference_free(reference *map);

#endif
