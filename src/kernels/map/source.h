/* Where the keys of a batch come from. */
#ifndef VH_KERNELS_MAP_SOURCE_H
#define VH_KERNELS_MAP_SOURCE_H

#include <math.h>
#include <voxhash/detail/table.h>

typedef enum vh_origin {
  VH_FROM_KEYS,
  VH_FROM_POINTS,
  VH_FROM_LATTICE /* position z << 20 | y << 10 | x stands for the key `corner` + (x, y, z) */
} vh_origin;

/* Passed as a constant where speed matters; see VH_WITH_FORM. */
typedef struct vh_form {
  vh_shape shape;
  vh_origin origin;
} vh_form;

/* Calls `function(first, form, ...)`, with the form a constant if it is one of the tuned ones. */
#define VH_WITH_FORM(form, function, first, ...)                                                   \
  VH_PICK_FORM(vh_form_of, form, form, function, first, __VA_ARGS__)

/* The same with `tuned(dims, origin)` or else `any` as the form, for kernels, which need a type. */
#define VH_PICK_FORM(tuned, any, form, function, first, ...)                                       \
  (vh_form_is(form, 3, VH_FROM_KEYS)     ? function(first, tuned(3, VH_FROM_KEYS), __VA_ARGS__)    \
   : vh_form_is(form, 4, VH_FROM_KEYS)   ? function(first, tuned(4, VH_FROM_KEYS), __VA_ARGS__)    \
   : vh_form_is(form, 3, VH_FROM_POINTS) ? function(first, tuned(3, VH_FROM_POINTS), __VA_ARGS__)  \
                                         : function(first, any, __VA_ARGS__))

typedef struct vh_source {
  const void *data;
  const bool *mask;          /* may be NULL */
  const int32_t *live_count; /* may be NULL */
  uint32_t count;
  vh_form form;
  float voxel_size;
  int32_t corner[3];
} vh_source;

VH_INLINE vh_form vh_form_of(int dims, vh_origin origin) {
  vh_form form = {{dims, 4}, origin};
  return form;
}

VH_INLINE bool vh_form_is(vh_form form, int dims, vh_origin origin) {
  return form.shape.dims == dims && form.shape.width == 4 && form.origin == origin;
}

VH_INLINE uint64_t vh_stir(uint64_t h) {
  h *= 0x9e3779b97f4a7c15ull;
  return h ^ h >> 32;
}

/* A hash of the whole key, for telling samples apart. Its halves serve as two. */
VH_INLINE uint64_t vh_key_hash(vh_shape shape, vh_key key) {
  uint64_t hash = 0x2545f4914f6cdd1dull;
  VH_FOR_AXES(a, shape) hash = vh_stir(hash + (uint64_t)vh_key_get(&key, a));
  return vh_stir(vh_stir(hash));
}

/* The position from which entries are left out. */
VH_INLINE uint32_t vh_source_end(const vh_source *source) {
  if (!source->live_count) return source->count;
  int32_t live = *source->live_count;
  return live < 0 ? 0 : VH_MIN((uint32_t)live, source->count);
}

/* Returns false for a point that has no key. */
VH_INLINE bool vh_key_of_point(vh_shape shape, const float *point, float voxel_size, vh_key *key) {
  const float limit = shape.width == 4 ? 0x1p31f : shape.width == 2 ? 0x1p15f : 0x1p63f;
  bool valid = true;
  *key = vh_key_zero();
  VH_FOR_AXES(a, shape) {
    float cell = floorf(point[a] / voxel_size);
    valid &= cell >= -limit && cell < limit;
    cell = valid ? cell : 0;
    vh_key_set(key, a, shape.width == 8 ? (int64_t)cell : (int32_t)cell);
  }
  return valid;
}

/* Reads a position whatever the mask says. Returns false if it has no key. */
VH_INLINE bool vh_source_read(const vh_source *source, vh_form form, uint32_t position,
                              vh_key *key) {
  if (form.origin == VH_FROM_POINTS) {
    const float *point = (const float *)source->data + (size_t)position * (size_t)form.shape.dims;
    return vh_key_of_point(form.shape, point, source->voxel_size, key);
  }
  if (form.origin == VH_FROM_KEYS) {
    *key = vh_key_load(form.shape, source->data, position);
  } else {
    *key = vh_key_zero();
    VH_UNROLL
    for (int a = 0; a < 3; a++) key->low[a] = source->corner[a] + (int)(position >> 10 * a & 1023);
  }
  return true;
}

/* The key of a position that is known to have one. */
VH_INLINE vh_key vh_source_key(const vh_source *source, vh_form form, uint32_t position) {
  vh_key key;
  vh_source_read(source, form, position, &key);
  return key;
}

VH_INLINE bool vh_source_admits(const vh_source *source, uint32_t end, uint32_t position) {
  return position < end && (!source->mask || source->mask[position]);
}

/* Returns whether the position takes part. Nothing from `end` on is read. */
VH_INLINE bool vh_source_fetch(const vh_source *source, vh_form form, uint32_t end,
                               uint32_t position, vh_key *key) {
  *key = vh_key_zero();
  return position < end && vh_source_read(source, form, position, key) &&
         vh_source_admits(source, end, position);
}

#endif
