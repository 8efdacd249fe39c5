/* What bindings to other languages rest on: pins, and saving to memory. */
#include "grid/pair.h"

#define PINNED(call) (CHECK_STATUS(call, VH_ERROR_PINNED), CHECK_MESSAGE("reserve"))

static const int32_t keys[6][3] = {{0}, {1}, {2}, {3}, {4}, {5}};

static vh_map *open_four_keys(vh_context *context) {
  vh_map *map = NULL;
  OK(vh_map_create(context, &(vh_map_options){sizeof(vh_map_options), .capacity = 5}, &map));
  OK(vh_map_activate(map, keys, 4, NULL, NULL));
  return map;
}

static void check_indices(const vh_map *map, const int32_t want[6]) {
  int32_t got[6];
  OK(vh_map_find(map, keys, 6, got));
  CHECK_ROWS("indices", got, want, 6, sizeof *got);
  size_t rows = 0;
  int32_t highest = -1;
  for (int i = 0; i < 6; i++) highest = VH_MAX(highest, want[i]);
  OK(vh_map_rows(map, &rows));
  CHECK_EQUAL(rows, highest + 1);
}

TEST_BOTH(pins, keep_a_map_and_a_grid_where_they_are) {
  vh_map *map = open_four_keys(context);
  const void *storage = vh_map_keys(map);
  INVALID(vh_map_unpin(map));
  OK(vh_map_pin(map));
  OK(vh_map_pin(map));
  OK(vh_map_unpin(map));
  PINNED(vh_map_activate(map, keys, 6, NULL, NULL));
  PINNED(vh_map_reserve(map, 6));
  PINNED(vh_map_shrink(map));
  OK(vh_map_reserve(map, 5));
  OK(vh_map_activate(map, keys, 5, NULL, NULL));
  OK(vh_map_erase(map, keys, 1, NULL));
  PINNED(vh_map_compact(map, NULL));
  check_indices(map, (const int32_t[]){-1, 1, 2, 3, 4, -1});
  CHECK_TRUE(vh_map_keys(map) == storage);
  OK(vh_map_unpin(map));
  OK(vh_map_activate(map, keys, 6, NULL, NULL));
  check_indices(map, (const int32_t[]){0, 1, 2, 3, 4, 5});
  OK(vh_map_erase(map, keys + 4, 2, NULL));
  check_indices(map, (const int32_t[]){0, 1, 2, 3, -1, -1});
  vh_map_destroy(map);

  pair p = pair_open(context, (vh_grid_options){.capacity = 1});
  pair_fuse(&p, &p.frames[0]);
  vh_grid *far = open_grid(context, VOXEL_M, (vh_grid_options){0});
  OK(vh_grid_fuse(far, &p.frames[1]));
  const size_t capacity = stats_of(p.grid).capacity;
  CHECK_TRUE(stats_of(p.grid).blocks + stats_of(far).blocks > capacity);
  OK(vh_map_pin(vh_grid_map(p.grid)));
  PINNED(vh_grid_fuse(p.grid, &p.frames[1]));
  PINNED(vh_grid_merge(p.grid, far, NULL));
  PINNED(vh_grid_reserve(p.grid, capacity + 1));
  pair_fuse(&p, &p.frames[0]);
  OK(vh_map_unpin(vh_grid_map(p.grid)));
  pair_fuse(&p, &p.frames[1]);
  vh_grid_destroy(far);
  pair_close(&p);
}

TEST_BOTH(pins, keep_a_budgeted_grid_from_paging) {
  pair p = pair_open(context, (vh_grid_options){0});
  pair_fuse(&p, &p.frames[0]);
  vh_grid *paged = open_grid(context, VOXEL_M, (vh_grid_options){.memory_budget_bytes = 8 << 20});
  OK(vh_grid_fuse(paged, &p.frames[0]));
  OK(vh_map_pin(vh_grid_map(paged)));
  PINNED(vh_grid_fuse(paged, &p.frames[0]));
  PINNED(vh_grid_fuse_batch(paged, p.frames, 2));
  PINNED(vh_grid_fuse_scan(paged, &(vh_scan){sizeof(vh_scan), (const float[]){0, 0, 1}, 1}));
  OK(vh_map_unpin(vh_grid_map(paged)));
  OK(vh_grid_fuse(paged, &p.frames[1]));
  pair_fuse(&p, &p.frames[1]);
  check_same_voxels(paged, p.expected);
  vh_grid_destroy(paged);
  pair_close(&p);
}

typedef struct sink {
  uint8_t *bytes;
  size_t count, room;
} sink;

static bool append(void *user, const void *bytes, size_t count) {
  sink *s = user;
  if (count > s->room - s->count) return false;
  memcpy(s->bytes + s->count, bytes, count);
  s->count += count;
  return true;
}

/* Returns the bytes of the file, which the writer must have been given too. */
static sink serialise(const vh_map *map, const vh_grid *grid) {
  const path file = temporary_path("saved");
  OK(map ? vh_map_save(map, file.text) : vh_grid_save(grid, file.text));
  size_t size = 0;
  uint8_t *saved = read_file(file.text, &size);
  CHECK_EQUAL(remove(file.text), 0);
  sink s = {allocate(size, 1), 0, 0};
  for (s.room = size - 1; s.room <= size; s.room++) {
    s.count = 0;
    CHECK_STATUS(map ? vh_map_serialize(map, append, &s) : vh_grid_serialize(grid, append, &s),
                 s.room < size ? VH_ERROR_IO : VH_OK);
  }
  CHECK_ROWS("bytes", s.bytes, saved, size, 1);
  free(saved);
  return s;
}

TEST_BOTH(serialising, gives_and_takes_the_bytes_of_a_file) {
  vh_map *map = open_four_keys(context), *map_again = NULL;
  sink s = serialise(map, NULL);
  for (size_t count = 0; count < s.count; count++)
    CHECK_STATUS(vh_map_deserialize(context, s.bytes, count, NULL, &map_again), VH_ERROR_FORMAT);
  INVALID(vh_map_deserialize(context, NULL, s.count, NULL, &map_again));
  INVALID(vh_map_serialize(map, NULL, NULL));
  OK(vh_map_deserialize(context, s.bytes, s.count, NULL, &map_again));
  check_indices(map_again, (const int32_t[]){0, 1, 2, 3, -1, -1});
  free(s.bytes), vh_map_destroy(map), vh_map_destroy(map_again);

  pair p = pair_open(context, (vh_grid_options){0});
  pair_fuse(&p, &p.frames[0]);
  s = serialise(NULL, p.grid);
  vh_grid *grid_again = NULL;
  OK(vh_grid_deserialize(context, s.bytes, s.count, NULL, &grid_again));
  check_same_voxels(grid_again, p.expected);
  vh_grid_destroy(grid_again);
  s.bytes[s.count / 2] ^= 1;
  CHECK_STATUS(vh_grid_deserialize(context, s.bytes, s.count, NULL, &grid_again), VH_ERROR_FORMAT);
  free(s.bytes);
  pair_close(&p);
}
