#include "keys.h"

#include <float.h>

vh_shape shape_number(int number) { return (vh_shape){number / 3 + 1, 2 << number % 3}; }

vh_map_options options_for(vh_shape shape, size_t capacity) {
  vh_map_options options = {
      .struct_size = sizeof options, .dims = shape.dims, .capacity = capacity};
  if (shape.width != 4) options.key_type = shape.width == 2 ? VH_KEY_INT16 : VH_KEY_INT64;
  return options;
}

int64_t largest_coordinate(vh_shape shape) { return INT64_MAX >> (64 - 8 * shape.width); }

int64_t get_coordinate(vh_shape shape, const void *keys, size_t position) {
  if (shape.width == 2) return ((const int16_t *)keys)[position];
  return shape.width == 4 ? ((const int32_t *)keys)[position] : ((const int64_t *)keys)[position];
}

void set_coordinate(vh_shape shape, void *keys, size_t position, int64_t coordinate) {
  if (shape.width == 2) ((int16_t *)keys)[position] = (int16_t)coordinate;
  if (shape.width == 4) ((int32_t *)keys)[position] = (int32_t)coordinate;
  if (shape.width == 8) ((int64_t *)keys)[position] = coordinate;
}

static unsigned near_bits(vh_shape shape, int axis) {
  unsigned bits = vh_verbatim_bits(shape.dims, axis);
  return shape.width == 2 ? VH_MIN(bits, 16u) : bits;
}

/* A bijection of the low bits of `number`, cut into coordinates. */
static void make_near_key(vh_shape shape, uint64_t number, void *key) {
  unsigned total = 0;
  for (int a = 0; a < shape.dims; a++) total += near_bits(shape, a);
  for (int round = 0; round < 3; round++) {
    number = (number * 0x9e3779b97f4a7c15u + 1) & ((UINT64_C(1) << total) - 1);
    number ^= number >> total / 2;
  }
  for (int a = 0; a < shape.dims; a++) {
    uint64_t side = UINT64_C(1) << near_bits(shape, a);
    set_coordinate(shape, key, (size_t)a, (int64_t)(number & (side - 1)) - (int64_t)(side / 2));
    number >>= near_bits(shape, a);
  }
}

static int64_t edge_coordinate(vh_shape shape, rng *r) {
  static const int64_t powers[] = {1, 1 << 10, 1 << 11, 1 << 15, 1LL << 31, 1LL << 32};
  int64_t nudge = (int64_t)random_below(r, 2);
  int64_t size = powers[random_below(r, COUNT_OF(powers))];
  if (random_below(r, 2)) size = largest_coordinate(shape);
  return random_below(r, 2) ? size - nudge : -size - nudge;
}

void make_key(vh_shape shape, key_family family, uint64_t number, void *key) {
  static const size_t dense_side[VH_MAP_MAX_DIMS] = {500, 24, 8, 5, 4, 3};
  if (family == KEYS_ANY) family = (key_family)(number % KEYS_ANY);
  if (family == KEYS_NEAR) {
    make_near_key(shape, number, key);
    return;
  }
  rng r = {scramble(number)};
  size_t side = dense_side[shape.dims - 1];
  /* With 32, int64 keys differ only in their upper halves. */
  unsigned stride_bits = shape.width == 8 && number % 2 ? 32 : near_bits(shape, shape.dims - 1);
  for (int a = 0; a < shape.dims; a++) {
    int64_t in_box = (int64_t)random_below(&r, side) - (int64_t)(side / 2), coordinate = in_box;
    if (family == KEYS_WIDE) coordinate = (int64_t)random_bits(&r);
    if (family == KEYS_LATTICE) coordinate = in_box * (INT64_C(1) << stride_bits);
    if (family == KEYS_EDGES) coordinate = edge_coordinate(shape, &r);
    set_coordinate(shape, key, (size_t)a, coordinate);
  }
}

void *key_range(vh_shape shape, key_family family, uint64_t first, size_t count) {
  char *keys = allocate(count, vh_key_bytes(shape));
  for (size_t i = 0; i < count; i++)
    make_key(shape, family, first + i, keys + i * vh_key_bytes(shape));
  return keys;
}

void *key_draw(rng *r, vh_shape shape, key_family family, size_t pool, size_t mean_run,
               size_t count) {
  size_t bytes = vh_key_bytes(shape), left = 0;
  char *keys = allocate(count, bytes);
  for (char *key = keys; key < keys + count * bytes; key += bytes, left--) {
    if (left) {
      memcpy(key, key - bytes, bytes);
    } else {
      make_key(shape, family, random_below(r, pool), key);
      left = 1 + random_below(r, 2 * mean_run - 1);
    }
  }
  return keys;
}

float *points_in(rng *r, vh_shape shape, const void *keys, size_t count, float voxel_size_m) {
  static const float strays[] = {NAN, INFINITY, -INFINITY, FLT_MAX, -1e30f};
  size_t dims = (size_t)shape.dims;
  float *points = allocate(count * dims, sizeof *points);
  for (size_t i = 0; i < count * dims; i++) {
    size_t draw = random_below(r, 50 * dims);
    /* Some lie on a face of the voxel, where multiplying by a reciprocal gives another key. */
    double inside = draw % 8 ? random_between(r, 0, 1) : 0;
    points[i] = (float)(((double)get_coordinate(shape, keys, i) + inside) * voxel_size_m);
    if (!draw) points[i] = strays[random_below(r, COUNT_OF(strays))];
  }
  return points;
}

bool *random_mask(rng *r, size_t count, size_t percent_kept) {
  bool *mask = allocate(count, sizeof *mask);
  for (size_t i = 0; i < count; i++) mask[i] = random_below(r, 100) < percent_kept;
  return mask;
}
