/* Inputs and expected results as functions of a position. Any part can be made on any thread, and
 * what a call should return is known without a second map. */
#ifndef BENCH_SEQUENCE_H
#define BENCH_SEQUENCE_H

#include <voxhash/map.h>

#define MAX_ELEMENT_BYTES (VH_MAP_MAX_DIMS * sizeof(int64_t))

typedef void element_function(const void *source, uint64_t ordinal, void *out);

/* Position i holds the element whose ordinal is first + i * step, modulo 2^64. */
typedef struct sequence {
  size_t count, bytes;
  element_function *element; /* NULL: `source` is a host array */
  const void *source;
  uint64_t first, step;
  bool is_shuffled; /* positions are permuted first, alike in all sequences of one count */
  size_t pool;      /* if not 0, positions are first replaced by random ones below this */
} sequence;

/* Distinct ordinals give distinct keys. */
typedef struct key_pattern {
  int dims;
  vh_key_type type;
  int bits;         /* of each random coordinate, centred on zero */
  int batch_bits;   /* if not 0, the first coordinate is a batch number of this many bits */
  int lattice_axes; /* if not 0, keys are not random but fill a line, a square or a cube */
  int side, stride; /* points along each of those axes, and their distance */
  int32_t origin;   /* added to every coordinate */
} key_pattern;

/* int32 x 3, uniform in [-2^15, 2^15) and over all of int32. */
extern const key_pattern random_keys, wide_keys;

/* A bijection of the numbers below 2^bits that looks random. */
uint64_t scramble(uint64_t x, int bits);

sequence computed(element_function *element, const void *source, size_t count, size_t bytes);
sequence array_of(const void *array, size_t count, size_t bytes);
sequence keys_of(const key_pattern *pattern, size_t count);

/* The int32 numbers from 0 up: the indices that distinct keys take in an empty map. */
sequence numbers(size_t count);
sequence constant(int32_t value, size_t count);

/* `count` elements of a sequence that is neither shuffled nor drawn. It may run past the end. */
sequence slice(sequence whole, size_t first, size_t step, size_t count);
sequence shuffled(sequence ordered);

/* As many elements, each taken at random from the first `pool`. */
sequence drawn(sequence ordered, size_t pool);

void sequence_get(const sequence *elements, size_t position, void *out);

/* Writes `count` elements, from position `first` on, to a host array. */
void sequence_write(const sequence *elements, size_t first, size_t count, void *out);

/* The first of those positions at which the host array differs, or SIZE_MAX. */
size_t sequence_compare(const sequence *elements, size_t first, size_t count, const void *array);

#endif
