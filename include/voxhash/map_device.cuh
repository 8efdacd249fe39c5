/* Reading a map from your own kernels. The header also compiles as C, for a map on the CPU.
 *
 *   vh_map_view view;
 *   vh_map_get_view(map, &view);
 *   my_kernel<<<blocks, threads, 0, stream>>>(view);
 *
 * A view owns nothing, and holds until the map's capacity changes. Its kernels must be ordered with
 * the map's calls, most simply by running on the context's stream. The lookups are inlined, so
 * recompile them for each version of the library. */
#ifndef VOXHASH_MAP_DEVICE_CUH
#define VOXHASH_MAP_DEVICE_CUH

#include "detail/table.h"

typedef struct vh_map_view {
  vh_table table; /* private */
  const uint32_t *occupied;
  uint32_t capacity;
  uint32_t value_bytes[VH_MAP_MAX_BUFFERS];
  void *values[VH_MAP_MAX_BUFFERS];
} vh_map_view;

#ifdef __cplusplus
extern "C" {
#endif
VH_API vh_status vh_map_get_view(const vh_map *map, vh_map_view *view);
#ifdef __cplusplus
}
#endif

/** The index of a key of the map's own shape, or -1. */
VH_INLINE int32_t vh_view_find(const vh_map_view *view, const void *key) {
  return vh_table_find(&view->table, view->table.shape, vh_key_load(view->table.shape, key, 0));
}

/** The same, and faster, for a map of three int32 coordinates. Any other map gives -1. */
VH_INLINE int32_t vh_view_find3(const vh_map_view *view, int32_t x, int32_t y, int32_t z) {
  if (view->table.shape.dims != 3 || view->table.shape.width != 4) return -1;
  return vh_table_find3(&view->table, x, y, z);
}

/** Whether a key holds the index, which may be any number. */
VH_INLINE bool vh_view_is_active(const vh_map_view *view, int32_t index) {
  return (uint32_t)index < view->capacity && view->occupied[index / 32] >> index % 32 & 1;
}

/** The key at an active index. */
VH_INLINE const void *vh_view_key(const vh_map_view *view, int32_t index) {
  return (const char *)view->table.keys + (size_t)index * vh_key_bytes(view->table.shape);
}

/** The element of a value buffer at an active index, to read or write. */
VH_INLINE void *vh_view_value(const vh_map_view *view, int buffer, int32_t index) {
  return (char *)view->values[buffer] + (size_t)index * view->value_bytes[buffer];
}

#endif
