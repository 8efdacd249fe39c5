/* Key shapes, and families of keys that strain a table in different ways. */
#ifndef TESTS_KEYS_H
#define TESTS_KEYS_H

#include "support/harness.h"

#include <voxhash/detail/table.h>

#define INT32X3 ((vh_shape){3, 4})
#define INT32X4 ((vh_shape){4, 4})

enum { SHAPE_COUNT = 18 };
vh_shape shape_number(int number);

/* Options for a growing set of this shape. */
vh_map_options options_for(vh_shape shape, size_t capacity);

int64_t largest_coordinate(vh_shape shape);
/* `position` counts coordinates, not keys. */
int64_t get_coordinate(vh_shape shape, const void *keys, size_t position);
void set_coordinate(vh_shape shape, void *keys, size_t position, int64_t coordinate);

typedef enum key_family {
  KEYS_NEAR,    /* scattered round the origin; distinct while the shape has room */
  KEYS_WIDE,    /* over the whole range of the type */
  KEYS_DENSE,   /* a small solid box across the origin, so most have neighbours */
  KEYS_LATTICE, /* differing only in high bits, so most share a tag */
  KEYS_EDGES,   /* the ends of every type, and powers of two */
  KEYS_ANY      /* all of the above */
} key_family;

/* Writes the family's key of that number. */
void make_key(vh_shape shape, key_family family, uint64_t number, void *key);

/* Each of these returns an array to be freed. */
void *key_range(vh_shape shape, key_family family, uint64_t first, size_t count);
/* Drawn from the family's first `pool` keys, in runs of `mean_run` equal ones. */
void *key_draw(rng *r, vh_shape shape, key_family family, size_t pool, size_t mean_run,
               size_t count);
/* A point in each key's voxel, give or take rounding; about one in 50 is not finite or too far. */
float *points_in(rng *r, vh_shape shape, const void *keys, size_t count, float voxel_size_m);
bool *random_mask(rng *r, size_t count, size_t percent_kept);

#endif
