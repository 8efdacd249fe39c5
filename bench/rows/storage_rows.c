/* Changing the capacity of maps and grids, taking them through bytes in memory, and converting
 * arrays. */
#include "grid_job.h"
#include "maps.h"

#include <string.h>
#include <voxhash/convert.h>
#include <voxhash/submap.h>

enum { BACK = 1 }; /* times the second of the row's two calls */

typedef struct store {
  char *bytes;
  size_t count, room;
} store;

static store store_of(size_t room) { return (store){host_array(room), 0, room}; }

static bool keep_bytes(void *user, const void *bytes, size_t count) {
  store *into = user;
  if (count > into->room - into->count) return false;
  memcpy(into->bytes + into->count, bytes, count);
  into->count += count;
  return true;
}

/* ---- Maps ---- */

static void reserve_and_shrink(const row *r) {
  vh_map *map = full_map(r->keys, r->count, sizeof(int32_t));
  int32_t *indices = index_array(r->count);
  while (next_run()) {
    TIMED_IF(!(r->variant & BACK), vh_map_reserve(map, 2 * r->count));
    if (vh_map_capacity(map) < 2 * r->count) wrong("the map did not grow");
    TIMED_IF(r->variant & BACK, vh_map_shrink(map));
    if (vh_map_capacity(map) != r->count) wrong("the map did not shrink");
    if (run_is_checked()) expect_contents(map, keys_of(r->keys, r->count), indices);
  }
  vh_map_destroy(map);
}

static void map_statistics(const row *r) {
  vh_map *map = full_map(r->keys, r->count, 0);
  while (next_run()) {
    vh_map_stats stats = {.struct_size = sizeof stats};
    TIMED(vh_map_get_stats(map, &stats));
    if (stats.size != r->count || !(stats.mean_probe >= 1 && stats.mean_probe < 2))
      wrong("%zu keys take %g probes each", stats.size, stats.mean_probe);
  }
  vh_map_destroy(map);
}

static void serialize_map(const row *r) {
  vh_map *map = full_map(r->keys, r->count, sizeof(int32_t)), *copy = NULL;
  store file = store_of(17 * r->count + 4096);
  int32_t *indices = index_array(r->count);
  while (next_run()) {
    file.count = 0;
    TIMED_IF(!(r->variant & BACK), vh_map_serialize(map, keep_bytes, &file));
    TIMED_IF(r->variant & BACK, vh_map_deserialize(context, file.bytes, file.count, NULL, &copy));
    if (run_is_checked()) expect_contents(copy, keys_of(r->keys, r->count), indices);
    vh_map_destroy(copy);
  }
  vh_map_destroy(map);
}

/* ---- Grids ---- */

static void reserve_grid(const row *r) {
  const job work = start_job(r);
  vh_grid *finished = finished_grid(&work);
  const size_t blocks = grid_stats(finished).blocks;
  while (next_run()) {
    vh_grid *grid = empty_grid(&work, blocks, false);
    must(vh_grid_merge(grid, finished, NULL));
    TIMED(vh_grid_reserve(grid, 2 * blocks));
    if (grid_stats(grid).capacity < 2 * blocks) wrong("the grid did not grow");
    if (run_is_checked()) expect_voxels(grid, work.sample);
    vh_grid_destroy(grid);
  }
  vh_grid_destroy(finished);
}

static void serialize_grid(const row *r) {
  const job work = start_job(r);
  vh_grid *grid = finished_grid(&work), *copy = NULL;
  store file = store_of((grid_stats(grid).blocks + 1) * (VH_BLOCK_VOXELS + 1) * 16);
  while (next_run()) {
    file.count = 0;
    TIMED_IF(!(r->variant & BACK), vh_grid_serialize(grid, keep_bytes, &file));
    TIMED_IF(r->variant & BACK, vh_grid_deserialize(context, file.bytes, file.count, NULL, &copy));
    if (run_is_checked()) expect_voxels(copy, work.sample);
    vh_grid_destroy(copy);
  }
  vh_grid_destroy(grid);
}

/* ---- Arrays ---- */

/* Narrowing is the dearest conversion, since it waits for its check. */
static void narrow_keys(const row *r) {
  static const key_pattern int64x3 = {.dims = 3, .type = VH_KEY_INT64, .bits = 16};
  const vh_conversion conversion = {.struct_size = sizeof conversion,
                                    .from = on_device(keys_of(&int64x3, r->count)),
                                    .from_type = VH_ELEMENT_INT64,
                                    .axes = 2,
                                    .lengths = {r->count, 3},
                                    .strides = {3, 1},
                                    .to = index_array(3 * r->count),
                                    .to_type = VH_ELEMENT_INT32};
  while (next_run()) {
    poison_indices(conversion.to, 3 * r->count);
    TIMED(vh_context_convert(context, &conversion));
    if (run_is_checked()) expect("the keys", conversion.to, keys_of(&random_keys, r->count));
  }
}

/* clang-format off */
#define MAP_ROWS(n)                                                                                \
  {SIZED("more.reserve", reserve_and_shrink, n)},                                                  \
  {SIZED("more.shrink", reserve_and_shrink, n), .variant = BACK},                                  \
  {SIZED("more.stats", map_statistics, n)},                                                        \
  {SIZED("more.serialize", serialize_map, n)},                                                     \
  {SIZED("more.deserialize", serialize_map, n), .variant = BACK}

const row storage_rows[] = {
    MAP_ROWS(1e4), MAP_ROWS(1e7),
    {SIZED("more.convert", narrow_keys, 1e4)}, {SIZED("more.convert", narrow_keys, 1e7)},
    ON_BOTH_SCENES("more.grid.reserve", reserve_grid, 0),
    ON_BOTH_SCENES("more.grid.serialize", serialize_grid, 0),
    ON_BOTH_SCENES("more.grid.deserialize", serialize_grid, BACK),
    {0}};
/* clang-format on */
