#include "reference.h"

#include "harness.h"

#include <stdlib.h>
#include <string.h>

#define AXIS_BITS 21
#define BIAS (1 << (AXIS_BITS - 1))

static uint64_t pack(const int32_t key[3]) {
  uint64_t packed = 0;
  for (int axis = 2; axis >= 0; axis--) packed = packed << AXIS_BITS | (uint32_t)(key[axis] + BIAS);
  return packed;
}

static void unpack(const void *packed_keys, uint64_t index, void *out) {
  uint64_t packed = ((const uint64_t *)packed_keys)[index];
  for (int axis = 0; axis < 3; axis++, packed >>= AXIS_BITS)
    ((int32_t *)out)[axis] = (int32_t)(packed & (2 * BIAS - 1)) - BIAS;
}

/* Four neighbours along x share a cache line, which speeds up the checks of real scenes. */
static size_t home_of(const reference *map, uint64_t packed) {
  return (scramble(packed >> 2, 64) + (packed & 3)) & (2 * map->capacity - 1);
}

static int32_t *slot_of(const reference *map, uint64_t packed) {
  size_t mask = 2 * map->capacity - 1, slot = home_of(map, packed);
  while (map->slots[slot] && map->packed[map->slots[slot] - 1] != packed) slot = (slot + 1) & mask;
  return &map->slots[slot];
}

static void grow(reference *map) {
  reference larger = {.size = map->size, .capacity = map->capacity ? 4 * map->capacity : 1024};
  larger.packed = host_allocate(larger.capacity, sizeof *larger.packed);
  larger.slots = host_allocate(2 * larger.capacity, sizeof *larger.slots);
  for (size_t i = 0; i < map->size; i++) {
    larger.packed[i] = map->packed[i];
    *slot_of(&larger, map->packed[i]) = (int32_t)i + 1;
  }
  reference_free(map);
  *map = larger;
}

int32_t reference_add(reference *map, const int32_t key[3]) {
  if (map->size == map->capacity) grow(map);
  uint64_t packed = pack(key);
  int32_t *slot = slot_of(map, packed);
  if (!*slot) {
    map->packed[map->size++] = packed;
    *slot = (int32_t)map->size;
  }
  return *slot - 1;
}

int32_t reference_find(const reference *map, const int32_t key[3]) {
  return map->size ? *slot_of(map, pack(key)) - 1 : -1;
}

int32_t *reference_add_all(reference *map, sequence keys) {
  enum { PIECE = 1 << 20, AHEAD = 16 };
  int32_t *indices = host_allocate(keys.count, sizeof *indices);
  int32_t(*piece)[3] = host_allocate(PIECE, sizeof *piece);
  for (size_t first = 0; first < keys.count; first += PIECE) {
    size_t count = keys.count - first < PIECE ? keys.count - first : PIECE;
    sequence_write(&keys, first, count, piece);
    for (size_t i = 0; i < count; i++) {
      indices[first + i] = reference_add(map, piece[i]);
      if (i + AHEAD < count) __builtin_prefetch(&map->slots[home_of(map, pack(piece[i + AHEAD]))]);
    }
  }
  free(piece);
  return indices;
}

sequence reference_keys(const reference *map) {
  return computed(unpack, map->packed, map->size, sizeof(int32_t[3]));
}

static int ascending(const void *a, const void *b) {
  uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
  return (x > y) - (x < y);
}

void reference_sort(const reference *map, int32_t (*keys)[3]) {
  uint64_t *sorted = host_allocate(map->size, sizeof *sorted);
  memcpy(sorted, map->packed, map->size * sizeof *sorted);
  qsort(sorted, map->size, sizeof *sorted, ascending);
  for (size_t i = 0; i < map->size; i++) unpack(sorted, i, keys[i]);
  free(sorted);
}

void reference_free(reference *map) {
  free(map->packed);
  free(map->slots);
  *map = (reference){0};
}
