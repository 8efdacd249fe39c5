#include "maps.h"

vh_map *empty_map(const key_pattern *pattern, size_t capacity, size_t value_bytes) {
  vh_map_options options = {.struct_size = sizeof options,
                            .dims = pattern->dims,
                            .key_type = pattern->type,
                            .capacity = capacity,
                            .value_bytes = {value_bytes}};
  vh_map *map = NULL;
  must(vh_map_create(context, &options, &map));
  return map;
}

vh_map *full_map(const key_pattern *pattern, size_t count, size_t value_bytes) {
  vh_map *map = empty_map(pattern, count, value_bytes);
  must(vh_map_activate(map, on_device(keys_of(pattern, count)), count, NULL, NULL));
  return map;
}

int32_t *index_array(size_t count) { return device_array(count * sizeof(int32_t)); }

void poison_indices(int32_t *indices, size_t count) { poison(indices, count * sizeof *indices); }

sequence sample_values(size_t count) { return slice(numbers(count), 1000000007, 3, count); }

void expect_size(const vh_map *map, size_t wanted) {
  size_t size = 0;
  must(vh_map_size(map, &size));
  if (size != wanted) wrong("the map holds %zu keys, not %zu", size, wanted);
}

void expect_found(vh_map *map, const void *keys, int32_t *indices, sequence wanted) {
  poison_indices(indices, wanted.count);
  must(vh_map_find(map, keys, wanted.count, indices));
  expect("the indices found afterwards", indices, wanted);
}

void expect_contents(vh_map *map, sequence keys, int32_t *indices) {
  expect_size(map, keys.count);
  if (vh_map_capacity(map) < keys.count) {
    wrong("the capacity is below %zu", keys.count);
    return;
  }
  expect("the map's keys", vh_map_keys(map), keys);
  expect_found(map, vh_map_keys(map), indices, numbers(keys.count));
}

static vh_status activate(vh_map *map, const vh_batch *batch) {
  if (batch->mask) return vh_map_apply(map, VH_MAP_ACTIVATE, batch);
  if (batch->points)
    return vh_map_voxelize(map, batch->points, batch->count, batch->voxel_size_m, batch->indices,
                           NULL);
  if (batch->values)
    return vh_map_insert(map, batch->keys, batch->count, batch->values, batch->indices, NULL);
  return vh_map_activate(map, batch->keys, batch->count, batch->indices, NULL);
}

void time_batch(vh_map *map, vh_batch batch, sequence indices, sequence contents) {
  batch.struct_size = sizeof batch;
  batch.count = indices.count;
  if (!batch.indices) batch.indices = index_array(batch.count);
  while (next_run()) {
    must(vh_map_clear(map));
    if (batch.values) poison(vh_map_values(map, 0), contents.count * sizeof(int32_t));
    poison_indices(batch.indices, batch.count);
    TIMED(activate(map, &batch));
    if (!run_is_checked()) continue;
    expect("the indices", batch.indices, indices);
    expect_contents(map, contents, batch.indices);
  }
}
