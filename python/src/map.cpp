/* map.h. */
#include "bind.h"

NAMES(vh_key_type, "int32", "int16", "int64")
NAMES(vh_value_type, "float32", "int32", "uint8")
NAMES(vh_map_operation, "activate", "insert", "assign", "find", "find_neighbors", "erase",
      "erase_indices")

// clang-format off
static void bind_structs(nb::module_ &module) {
  STRUCT(vh_map_options, "MapOptions",
         IN(dims) IN(key_type) IN(capacity) IN(value_bytes) IN(fixed_capacity) IN(max_batch)
         IN(max_channels) IN(center))
  STRUCT(vh_batch, "Batch",
         IN(count) IN(keys) IN(points) IN(voxel_size_m) IN(mask) IN(live_count) IN(values)
         IN(offsets) IN(offset_count) IN(indices) IN(is_new))
  STRUCT(vh_map_stats, "MapStats",
         OUT(size) OUT(capacity) OUT(tombstones) OUT(load) OUT(bytes) OUT(value_bytes)
         OUT(scratch_bytes) OUT(mean_probe) OUT(max_probe))
  STRUCT(vh_reduction, "Reduction",
         IN(count) IN(indices) IN(values) IN(type) IN(channels) IN(rows) IN(counts) IN(sums)
         IN(mins) IN(maxs) IN(means))
}
// clang-format on

static const vh_map *map_of(const Handle &handle) { return (const vh_map *)handle.pointer; }

template <vh_status (*measure)(const vh_map *, size_t *)> static size_t count(const Handle &map) {
  size_t result = 0;
  run([&] { return measure(map_of(map), &result); });
  return result;
}

void bind_map(nb::module_ &module) {
  bind_structs(module);
  FUNCTION(vh_map_create, "context", "options", "made");
  FUNCTION(vh_map_get_options, "map", "options");
  FUNCTION(vh_map_apply, "map", "operation", "batch");
  FUNCTION(vh_map_active_indices, "map", "indices", "max_count", "count");
  FUNCTION(vh_map_bounds, "map", "min", "max");
  FUNCTION(vh_map_get_stats, "map", "stats");
  FUNCTION(vh_map_reduce, "map", "reduction");
  FUNCTION(vh_map_clear, "map");
  FUNCTION(vh_map_reserve, "map", "capacity");
  FUNCTION(vh_map_compact, "map", "new_from_old");
  FUNCTION(vh_map_shrink, "map");
  FUNCTION(vh_map_clone, "map", "context", "made");
  FUNCTION(vh_map_save, "map", "path");
  FUNCTION(vh_map_load, "context", "path", "options", "made");
  FUNCTION(vh_map_deserialize, "context", "data", "count", "options", "made");
  module.def("vh_map_serialize", serialise<vh_map, vh_map_serialize>);
  module.def("vh_map_size", count<vh_map_size>);
  module.def("vh_map_rows", count<vh_map_rows>);
  module.def("vh_map_capacity", [](const Handle &map) { return vh_map_capacity(map_of(map)); });
  module.def("vh_map_keys", [](const Handle &map) { return (uintptr_t)vh_map_keys(map_of(map)); });
  module.def("vh_map_values", [](const Handle &map, int buffer) {
    return (uintptr_t)vh_map_values(map_of(map), buffer);
  });
  module.def("vh_map_pin", [](const Handle &map, Handle &pin) {
    check(vh_map_pin(map_of(map)));
    pin.pointer = map.pointer;
    pin.destroy = [](void *pinned) { vh_map_unpin((const vh_map *)pinned); };
  });
}
