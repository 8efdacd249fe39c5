/* A hash map from integer keys to buffer indices.
 *
 * Every key value is legal. The same calls give the same indices on every run, thread count,
 * capacity and device. An index stays valid until its key is erased or the map is compacted, and
 * -1 stands for "absent". A call that fails leaves the map as it was.
 *
 * A map grows by default: a call that adds keys waits for the device unless the batch is sure to
 * fit. With `fixed_capacity`, the batch calls, vh_map_clear, vh_map_active_indices and
 * vh_map_reduce neither wait nor allocate when given device arrays, and can be captured in a CUDA
 * graph. A batch that does not fit then returns VH_OK, changes nothing, gives -1 for every index,
 * and makes the next vh_context_wait return VH_ERROR_FULL.
 */
#ifndef VOXHASH_MAP_H
#define VOXHASH_MAP_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_MAP_MAX_DIMS 6
#define VH_MAP_MAX_BUFFERS 16
#define VH_MAP_MAX_COUNT 1000000000 /**< keys in a map, and in a batch */
#define VH_MAP_MAX_VALUE_BYTES (1 << 24)
#define VH_MAP_MAX_OFFSETS 65536
#define VH_MAP_MAX_CHANNELS 4096

typedef struct vh_map vh_map;

typedef enum vh_key_type { VH_KEY_INT32 = 0, VH_KEY_INT16, VH_KEY_INT64 } vh_key_type;

typedef struct vh_map_options {
  size_t struct_size;
  int dims; /**< coordinates in a key, 1 to 6; default 3. Four are taken as batch, x, y, z */
  vh_key_type key_type;
  size_t capacity; /**< keys that fit without growth; default 1024 */
  /** Element size of each value buffer; the first 0 ends the list. Default: none, a set. */
  size_t value_bytes[VH_MAP_MAX_BUFFERS];
  bool fixed_capacity;
  size_t max_batch; /**< with a fixed capacity, the longest batch; default: the capacity */
  int max_channels; /**< with a fixed capacity, the most that vh_map_reduce takes; default 0 */
  /** Keys in a large box around this one are found faster; no result depends on it. A large map
   *  chooses anew when it grows, shrinks, or is cloned or loaded. */
  int32_t center[VH_MAP_MAX_DIMS];
} vh_map_options;

VH_API vh_status vh_map_create(vh_context *context, const vh_map_options *options, vh_map **map);
VH_API void vh_map_destroy(vh_map *map);

/** The options that would create a map like this one, with every default filled in. */
VH_API vh_status vh_map_get_options(const vh_map *map, vh_map_options *options);

/* ---- Batches. Keys are packed, `dims` coordinates each. An output must overlap neither an input
 * nor the map's own buffers. An input may lie in those, but not in elements that the call writes.
 * ---- */

/** Gives each key a buffer index, adding the keys that are absent.
 *
 *  New keys take the lowest free indices in order of first appearance, and their values start as
 *  zero. The batch goes in whole or not at all.
 *
 *  @param indices  out, `count` entries; may be NULL
 *  @param is_new   out, true at a new key's first appearance; may be NULL
 */
VH_API vh_status vh_map_activate(vh_map *map, const void *keys, size_t count, int32_t *indices,
                                 bool *is_new);

/** Activates, and gives each new key the values at its first appearance. Old keys keep theirs.
 *
 *  @param values  a host list of one array for each value buffer, `count` elements each. A NULL
 *                 array leaves that buffer as vh_map_activate would
 */
VH_API vh_status vh_map_insert(vh_map *map, const void *keys, size_t count,
                               const void *const *values, int32_t *indices, bool *is_new);

/** As vh_map_insert, but old keys too take the values at their first appearance. */
VH_API vh_status vh_map_assign(vh_map *map, const void *keys, size_t count,
                               const void *const *values, int32_t *indices, bool *is_new);

/** Activates the key floor(coordinate / voxel_size_m), divided in float, of each point of `dims`
 *  floats. A point that is not finite, or whose key is outside the key type, gets -1. */
VH_API vh_status vh_map_voxelize(vh_map *map, const float *points, size_t count, float voxel_size_m,
                                 int32_t *indices, bool *is_new);

/** Writes each key's index, or -1. */
VH_API vh_status vh_map_find(const vh_map *map, const void *keys, size_t count, int32_t *indices);

/** Finds each key plus each offset. A sum outside the key type is absent; it never wraps.
 *
 *  @param offsets  `offset_count` rows of `dims` entries. Or NULL, for keys of 3 or 4 coordinates,
 *                  to step the last three by -1, 0 and 1 with x fastest and z slowest: all 27, the
 *                  26 without the key itself, or the 6 that share a face, by `offset_count`
 *  @param indices  out, `count` rows of `offset_count` entries
 */
VH_API vh_status vh_map_find_neighbors(const vh_map *map, const void *keys, size_t count,
                                       const int32_t *offsets, size_t offset_count,
                                       int32_t *indices);

/** Removes the keys that are present.
 *
 *  @param indices  out, the index that each key had before the call, or -1; may be NULL
 */
VH_API vh_status vh_map_erase(vh_map *map, const void *keys, size_t count, int32_t *indices);

/** Removes the keys at these indices. Repeats, and indices that hold no key, are passed over. */
VH_API vh_status vh_map_erase_indices(vh_map *map, const int32_t *indices, size_t count);

typedef enum vh_map_operation {
  VH_MAP_ACTIVATE = 0,
  VH_MAP_INSERT,
  VH_MAP_ASSIGN,
  VH_MAP_FIND,
  VH_MAP_FIND_NEIGHBORS,
  VH_MAP_ERASE,
  VH_MAP_ERASE_INDICES
} vh_map_operation;

/** The arguments of the calls above, and two ways to leave entries out. An entry that is left out
 *  gets the index -1 and is not new. A field that the operation does not take must be zero. */
typedef struct vh_batch {
  size_t struct_size;
  size_t count;
  const void *keys;    /**< for VH_MAP_ERASE_INDICES, the int32_t indices */
  const float *points; /**< instead of keys, as in vh_map_voxelize */
  float voxel_size_m;
  const bool *mask;          /**< false leaves the entry out */
  const int32_t *live_count; /**< read in stream order; entries from there on are left out */
  const void *const *values;
  const int32_t *offsets;
  size_t offset_count;
  int32_t *indices; /**< out */
  bool *is_new;     /**< out */
} vh_batch;

/** The general form of the calls above. */
VH_API vh_status vh_map_apply(vh_map *map, vh_map_operation operation, const vh_batch *batch);

/* ---- Contents ---- */

/** The number of keys. Waits. */
VH_API vh_status vh_map_size(const vh_map *map, size_t *size);

/** The highest index in use, plus one: the rows that an array by index needs. Waits. */
VH_API vh_status vh_map_rows(const vh_map *map, size_t *rows);

/** Every index is below this. */
VH_API size_t vh_map_capacity(const vh_map *map);

/** The key of each index, and its element of a value buffer (NULL if there is no such buffer), on
 *  the map's device. Entries at free indices mean nothing. The pointers hold until the capacity
 *  changes. */
VH_API const void *vh_map_keys(const vh_map *map);
VH_API void *vh_map_values(const vh_map *map, int buffer);

/** Keeps those pointers valid and the indices as they are: until each pin is taken back, a call
 *  that would grow, shrink or compact the map fails with VH_ERROR_PINNED. Keys that fit can still
 *  be added. Pinning a grid's map pins the grid, and one with a memory budget then takes no frame
 *  or scan. A pin does not keep either from being destroyed. */
VH_API vh_status vh_map_pin(const vh_map *map);
VH_API vh_status vh_map_unpin(const vh_map *map);

/** Lists the indices in use, ascending, from the occupancy bitset.
 *
 *  @param indices    out, the first `max_count` of them; later entries keep what they held
 *  @param count      out, the number in use, which may pass `max_count`; host, device or NULL
 */
VH_API vh_status vh_map_active_indices(const vh_map *map, int32_t *indices, size_t max_count,
                                       int32_t *count);

/** The box around all keys, ends included, in host arrays of `dims` entries. An empty map gives
 *  INT64_MAX and INT64_MIN. Waits. */
VH_API vh_status vh_map_bounds(const vh_map *map, int64_t *min, int64_t *max);

typedef struct vh_map_stats {
  size_t struct_size;
  size_t size, capacity;
  size_t tombstones;    /**< slots of erased keys that await the next purge */
  double load;          /**< share of the table's slots that hold a key or a tombstone */
  size_t bytes;         /**< table, keys and occupancy bitset */
  size_t value_bytes;   /**< all value buffers */
  size_t scratch_bytes; /**< kept between batches */
  double mean_probe;    /**< buckets read to find a present key; 0 when empty */
  size_t max_probe;
} vh_map_stats;

/** Probes for every key, and waits. Tombstones and probe lengths may differ between runs. */
VH_API vh_status vh_map_get_stats(const vh_map *map, vh_map_stats *stats);

/* ---- Reductions ---- */

typedef enum vh_value_type { VH_VALUE_FLOAT32 = 0, VH_VALUE_INT32, VH_VALUE_UINT8 } vh_value_type;

/** Per-point values gathered by index. Each output has `rows` rows of `channels` entries (`counts`
 *  one entry) and may be NULL. A row with no point is all zero.
 *
 *  No bit depends on the order of the points or on the device. A float sum of n values is taken in
 *  fixed point and rounded once; before that it is within n^2 / 2^60 of the largest magnitude among
 *  them. Infinities add as in IEEE 754, and one NaN makes its channel's four results NaN. */
typedef struct vh_reduction {
  size_t struct_size;
  size_t count;
  const int32_t *indices; /**< each point's row; those outside [0, rows) are left out */
  const void *values;     /**< `count` rows of `channels`; may be NULL when only counting */
  vh_value_type type;
  int channels; /**< default 1 */
  size_t rows;  /**< at most the capacity; the size, if no key was ever erased */
  int32_t *counts;
  void *sums;        /**< float, or int64_t for integer values */
  void *mins, *maxs; /**< of the values' type */
  float *means;
} vh_reduction;

VH_API vh_status vh_map_reduce(vh_map *map, const vh_reduction *reduction);

/* ---- The whole map. All but vh_map_clear wait, and none of those can be captured. ---- */

/** Removes every key, keeping the capacity. */
VH_API vh_status vh_map_clear(vh_map *map);

/** Raises the capacity to `capacity` if it is lower, also a fixed one, whose `max_batch` follows if
 *  it was the capacity. Indices stay. */
VH_API vh_status vh_map_reserve(vh_map *map, size_t capacity);

/** Renumbers the keys 0 to size - 1, keeping their order and values.
 *
 *  @param new_from_old  out, one entry for each index of the capacity: the new index, or -1 for
 *                       one that was free; may be NULL
 */
VH_API vh_status vh_map_compact(vh_map *map, int32_t *new_from_old);

/** Lowers the capacity to the highest index in use plus one (at least 1), and frees a growing
 *  map's scratch. Indices stay, so compact first to free the most. */
VH_API vh_status vh_map_shrink(vh_map *map);

/** Copies the map, with its indices and options, to any context. */
VH_API vh_status vh_map_clone(const vh_map *map, vh_context *context, vh_map **clone);

/** Writes keys, values and indices. An existing file is replaced only by a complete one. Maps with
 *  the same contents give the same bytes. */
VH_API vh_status vh_map_save(const vh_map *map, const char *path);

/** Reads a saved map. A cut or damaged file is refused before memory is taken for its contents.
 *
 *  @param options  gives `capacity` (raised to what the file needs), `fixed_capacity`, `max_batch`
 *                  and `max_channels`. A key shape (`dims` with `key_type`) or value sizes that
 *                  it states must match the file's
 */
VH_API vh_status vh_map_load(vh_context *context, const char *path, const vh_map_options *options,
                             vh_map **map);

/** As vh_map_save and vh_map_load, with the file's bytes in host memory. */
VH_API vh_status vh_map_serialize(const vh_map *map, vh_writer *write, void *user);
VH_API vh_status vh_map_deserialize(vh_context *context, const void *bytes, size_t count,
                                    const vh_map_options *options, vh_map **map);

#ifdef __cplusplus
}
#endif
#endif
