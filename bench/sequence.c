#include "sequence.h"

#include <string.h>

/* Threads spin for a while after a loop, which would disturb the rows that take microseconds. */
#define WORTH_THREADS 50000

const key_pattern random_keys = {.dims = 3, .bits = 16};
const key_pattern wide_keys = {.dims = 3, .bits = 32};

static uint64_t low_bits(uint64_t x, int bits) { return x & (UINT64_MAX >> (64 - bits)); }

uint64_t scramble(uint64_t x, int bits) {
  x++;
  for (int round = 0; round < 3; round++) {
    x = low_bits(x * 0x9e3779b97f4a7c15U, bits);
    x ^= x >> ((bits + 1) / 2);
  }
  return x;
}

/* Following a bijection's cycle until it is back in range gives a bijection of the range. */
static size_t permute(size_t position, size_t count) {
  int bits = 64 - __builtin_clzll(count);
  do position = scramble(position, bits);
  while (position >= count);
  return position;
}

static void random_coordinates(const key_pattern *pattern, uint64_t ordinal, int64_t *key) {
  int first = pattern->batch_bits ? 1 : 0;
  int total = pattern->batch_bits + (pattern->dims - first) * pattern->bits;
  int left = total < 64 ? total : 64;
  uint64_t seed = scramble(ordinal, left), word = seed;
  if (first) key[0] = (int64_t)(word >> (total - pattern->batch_bits));
  for (int axis = first; axis < pattern->dims; axis++, left -= pattern->bits) {
    if (left == 0) word = scramble(seed, 64); /* the first 64 bits already make the key distinct */
    key[axis] = (int64_t)low_bits(word, pattern->bits) - ((int64_t)1 << (pattern->bits - 1));
    word >>= pattern->bits;
  }
}

static void lattice_coordinates(const key_pattern *pattern, uint64_t ordinal, int64_t *key) {
  uint64_t side = (uint64_t)pattern->side;
  for (int axis = 0; axis < pattern->lattice_axes; axis++, ordinal /= side)
    key[axis] = ((int64_t)(ordinal % side) - pattern->side / 2) * pattern->stride;
}

static void make_key(const void *source, uint64_t ordinal, void *out) {
  const key_pattern *pattern = source;
  int64_t key[VH_MAP_MAX_DIMS] = {0};
  (pattern->lattice_axes ? lattice_coordinates : random_coordinates)(pattern, ordinal, key);
  for (int axis = 0; axis < pattern->dims; axis++) {
    int64_t coordinate = key[axis] + pattern->origin;
    switch (pattern->type) {
    case VH_KEY_INT16: ((int16_t *)out)[axis] = (int16_t)coordinate; break;
    case VH_KEY_INT32: ((int32_t *)out)[axis] = (int32_t)coordinate; break;
    case VH_KEY_INT64: ((int64_t *)out)[axis] = coordinate; break;
    }
  }
}

static void make_number(const void *source, uint64_t ordinal, void *out) {
  (void)source;
  *(int32_t *)out = (int32_t)ordinal;
}

sequence computed(element_function *element, const void *source, size_t count, size_t bytes) {
  return (sequence){
      .count = count, .bytes = bytes, .element = element, .source = source, .step = 1};
}

sequence array_of(const void *array, size_t count, size_t bytes) {
  return computed(NULL, array, count, bytes);
}

sequence keys_of(const key_pattern *pattern, size_t count) {
  static const size_t widths[] = {[VH_KEY_INT16] = 2, [VH_KEY_INT32] = 4, [VH_KEY_INT64] = 8};
  return computed(make_key, pattern, count, (size_t)pattern->dims * widths[pattern->type]);
}

sequence numbers(size_t count) { return computed(make_number, NULL, count, sizeof(int32_t)); }

sequence constant(int32_t value, size_t count) {
  return slice(numbers(count), (size_t)value, 0, count);
}

sequence slice(sequence whole, size_t first, size_t step, size_t count) {
  whole.first += first * whole.step;
  whole.step *= step;
  whole.count = count;
  return whole;
}

sequence shuffled(sequence ordered) {
  ordered.is_shuffled = true;
  return ordered;
}

sequence drawn(sequence ordered, size_t pool) {
  ordered.pool = pool;
  return ordered;
}

void sequence_get(const sequence *elements, size_t position, void *out) {
  if (elements->is_shuffled) position = permute(position, elements->count);
  if (elements->pool) position = scramble(position, 64) % elements->pool;
  uint64_t ordinal = elements->first + position * elements->step;
  if (elements->element)
    elements->element(elements->source, ordinal, out);
  else
    memcpy(out, (const char *)elements->source + ordinal * elements->bytes, elements->bytes);
}

void sequence_write(const sequence *elements, size_t first, size_t count, void *out) {
#pragma omp parallel for if (count >= WORTH_THREADS)
  for (size_t i = 0; i < count; i++)
    sequence_get(elements, first + i, (char *)out + i * elements->bytes);
}

size_t sequence_compare(const sequence *elements, size_t first, size_t count, const void *array) {
  size_t wrong = SIZE_MAX;
#pragma omp parallel for reduction(min : wrong) if (count >= WORTH_THREADS)
  for (size_t i = 0; i < count; i++) {
    _Alignas(int64_t) char wanted[MAX_ELEMENT_BYTES];
    sequence_get(elements, first + i, wanted);
    bool differs = memcmp(wanted, (const char *)array + i * elements->bytes, elements->bytes) != 0;
    if (differs && first + i < wrong) wrong = first + i;
  }
  return wrong;
}
