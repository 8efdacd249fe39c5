#include "voxels.h"

const char *const field_names[FIELDS] = {"distance sum", "sample count", "red sum",
                                         "green sum",    "blue sum",     "colour count"};

snapshot snapshot_take(const vh_grid *grid) {
  vh_grid_options options = {.struct_size = sizeof options};
  OK(vh_grid_get_options(grid, &options));
  snapshot s = {.buffers = options.depth_only ? 1 : 2};
  vh_context *cpu = open_cpu(1);
  OK(vh_map_clone(vh_grid_map(grid), cpu, &s.map));
  vh_context_destroy(cpu);
  OK(vh_map_size(s.map, &s.blocks));
  CHECK_EQUAL(stats_of(grid).blocks, s.blocks);
  s.indices = allocate(s.blocks, sizeof *s.indices);
  OK(vh_map_active_indices(s.map, s.indices, s.blocks, NULL));
  return s;
}

void snapshot_free(snapshot *s) {
  vh_map_destroy(s->map);
  free(s->indices);
}

const int32_t *snapshot_key(const snapshot *s, size_t number) {
  return (const int32_t *)vh_map_keys(s->map) + 3 * (size_t)s->indices[number];
}

block snapshot_find(const snapshot *s, const int32_t *key) {
  block b = {{NULL, NULL}};
  int32_t index = -1;
  OK(vh_map_find(s->map, key, 1, &index));
  for (int buffer = 0; buffer < s->buffers && index >= 0; buffer++) {
    const uint64_t *words = vh_map_values(s->map, buffer);
    b.words[buffer] = words + (size_t)index * VH_BLOCK_VOXELS;
  }
  return b;
}

uint32_t block_field(block b, int voxel, int field) {
  static const int shifts[FIELDS] = {0, 24, 40, 0, 24, 48}, bits[FIELDS] = {24, 16, 24, 24, 24, 16};
  const uint64_t *words = b.words[field / 3];
  return words ? (uint32_t)(words[voxel] >> shifts[field]) & ((1u << bits[field]) - 1) : 0;
}

static void compare_block(const snapshot *got, const snapshot *want, const int32_t *key) {
  static const uint64_t zeros[VH_BLOCK_VOXELS];
  block a = snapshot_find(got, key), b = snapshot_find(want, key);
  for (int buffer = 0; buffer < 2; buffer++) {
    char what[96];
    (void)snprintf(what, sizeof what, "voxels of block (%d, %d, %d) in buffer %d", key[0], key[1],
                   key[2], buffer);
    CHECK_ROWS(what, a.words[buffer] ? a.words[buffer] : zeros,
               b.words[buffer] ? b.words[buffer] : zeros, VH_BLOCK_VOXELS, sizeof zeros[0]);
  }
}

static void compare_grids(const vh_grid *got, const vh_grid *want, bool indices_too) {
  snapshot a = snapshot_take(got), b = snapshot_take(want);
  for (size_t i = 0; i < a.blocks; i++) compare_block(&a, &b, snapshot_key(&a, i));
  for (size_t i = 0; i < b.blocks; i++) compare_block(&a, &b, snapshot_key(&b, i));
  if (indices_too) {
    CHECK_EQUAL(a.blocks, b.blocks);
    CHECK_ROWS("block indices", a.indices, b.indices, a.blocks, sizeof *a.indices);
    for (size_t i = 0; i < a.blocks; i++)
      CHECK(!memcmp(snapshot_key(&a, i), snapshot_key(&b, i), 12),
            "index %d of %zu holds another block", a.indices[i], a.blocks);
  }
  snapshot_free(&a), snapshot_free(&b);
}

void check_same_voxels(const vh_grid *got, const vh_grid *want) { compare_grids(got, want, false); }
void check_same_blocks(const vh_grid *got, const vh_grid *want) { compare_grids(got, want, true); }
