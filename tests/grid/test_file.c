/* Saving and loading grids. */
#include "crafted.h"
#include "pair.h"
#include "support/checksum.h"
#include "support/device.h"

/* The contents of fixtures/version1.vhg: two blocks, at the lowest z and the highest x. */
static const noise fixture_noise = {6, 65535};
static const recipe fixture = {.voxel_size_m = 0.015,
                               .truncation_voxels = 2.5,
                               .first = {(1 << 20) - 2, -3, -(1 << 20)},
                               .last = {(1 << 20) - 1, -3, -(1 << 20)},
                               .rule = noise_rule,
                               .argument = &fixture_noise};

enum { RECORD_BYTES = RECORD_KEY_BYTES + 16 * VH_BLOCK_VOXELS };

static blob fixture_file(void) {
  blob file;
  file.data = read_file(beside_executable("fixtures/version1.vhg").text, &file.count);
  CHECK_EQUAL(file.count, FILE_HEADER_BYTES + 2 * RECORD_BYTES + 4);
  return file;
}

static void check_holds(const vh_grid *grid, const recipe *r) {
  snapshot s = snapshot_take(grid);
  CHECK_TRUE(s.blocks > 0);
  for (size_t n = 0; n < s.blocks; n++) {
    const int32_t *key = snapshot_key(&s, n);
    const block b = snapshot_find(&s, key);
    for (int i = 0; i < VH_BLOCK_VOXELS; i++) {
      const int32_t voxel[3] = {8 * key[0] + i % 8, 8 * key[1] + i / 8 % 8, 8 * key[2] + i / 64};
      uint32_t want[FIELDS] = {0};
      r->rule(r->argument, voxel, want);
      for (int f = 0; f < FIELDS; f++)
        CHECK_EQUAL(block_field(b, i, f), r->depth_only && f >= RED_SUM ? 0 : want[f]);
    }
  }
  snapshot_free(&s);
  vh_grid_options options = {.struct_size = sizeof options};
  OK(vh_grid_get_options(grid, &options));
  CHECK_TRUE(vh_grid_voxel_size_m(grid) == r->voxel_size_m);
  CHECK_TRUE(options.truncation_voxels == r->truncation_voxels);
  CHECK_EQUAL(options.depth_only, r->depth_only);
  CHECK_EQUAL(options.capacity, stats_of(grid).capacity);
  check_saves_as(grid, crafted_file(r));
}

static void check_fixture_and_options(vh_context *context) {
  const blob file = fixture_file();
  vh_grid *grid = NULL;
  INVALID(load_bytes(context, file, (vh_grid_options){.truncation_voxels = 4}, &grid));
  CHECK_MESSAGE("2.5 voxels");
  INVALID(load_bytes(context, file, (vh_grid_options){.depth_only = true}, &grid));
  const size_t asked[] = {1, 9}, given[] = {2, 9};
  for (size_t i = 0; i < COUNT_OF(asked); i++) {
    step("the fixture, with a capacity of %zu", asked[i]);
    vh_grid_options options = {sizeof options, 2.5, .capacity = asked[i], .fixed_capacity = true,
                               .max_pixels = 7};
    OK(load_bytes(context, file, options, &grid));
    check_holds(grid, &fixture);
    OK(vh_grid_get_options(grid, &options));
    CHECK_TRUE(options.capacity == given[i] && options.fixed_capacity && options.max_pixels == 7);
    vh_grid_destroy(grid);
  }
  free(file.data);
}

static void check_fusing_on(vh_context *context, bool depth_only) {
  pair p = pair_open(context, (vh_grid_options){.depth_only = depth_only, .capacity = 5});
  for (int i = 0; i < 4; i++) {
    step("depth_only %d, stopped before frame %d", depth_only, i);
    const blob file = saved_grid(p.grid);
    vh_grid_destroy(p.grid);
    OK(load_bytes(context, file, (vh_grid_options){.capacity = 1}, &p.grid));
    free(file.data);
    OK(vh_grid_fuse(p.grid, &p.frames[i % 2]));
    OK(vh_grid_fuse(p.expected, &p.frames[i % 2]));
    check_same_voxels(p.grid, p.expected);
  }
  step("another order of frames, with other indices and with blocks of zeros");
  OK(vh_grid_clear(p.grid));
  for (int i = 0; i < 4; i++) OK(vh_grid_fuse(p.grid, &p.frames[i < 2]));
  const blob file = saved_grid(p.expected);
  CHECK_TRUE(file.count < stats_of(p.grid).blocks * (depth_only ? 8 : 16) * VH_BLOCK_VOXELS);
  check_saves_as(p.grid, file);
  pair_close(&p);
}

TEST_BOTH(grid_file, round_trips) {
  check_fixture_and_options(context);
  for (int depth_only = 0; depth_only < 2; depth_only++) {
    step("several chunks of blocks, depth_only %d", depth_only);
    const recipe r = {0.1, 32, depth_only, {-4, -4, -4}, {3, 3, 3}, noise_rule, &fixture_noise};
    vh_grid *grid = crafted_grid(context, &r);
    check_holds(grid, &r);
    vh_grid_destroy(grid);
    check_fusing_on(context, depth_only);
  }
}

static void check_refused(vh_context *unused, blob file) {
  vh_grid *grid = NULL;
  CHECK_STATUS(load_bytes(unused, file, (vh_grid_options){0}, &grid), VH_ERROR_FORMAT);
  CHECK_MESSAGE("loaded.vhg");
  CHECK_EQUAL(info_of(unused).peak_bytes, 0);
}

TEST_CPU(grid_file, a_cut_or_damaged_file_is_refused_before_allocating) {
  const blob file = fixture_file();
  for (size_t i = 0; i < file.count; i += i < 80 || i + 140 > file.count ? 1 : 131) {
    step("byte %zu", i);
    check_refused(context, (blob){file.data, i});
    file.data[i] ^= (uint8_t)(1 << i % 8);
    check_refused(context, file);
    file.data[i] ^= (uint8_t)(1 << i % 8);
  }
  const blob longer = {memcpy(allocate(file.count + 1, 1), file.data, file.count), file.count + 1};
  check_refused(context, longer);
  free(file.data), free(longer.data);

  vh_grid *grid = NULL;
  const path map = beside_executable("fixtures/version1.vhm");
  CHECK_STATUS(vh_grid_load(context, map.text, NULL, &grid), VH_ERROR_FORMAT);
  CHECK_MESSAGE("not a saved voxhash grid");
  CHECK_STATUS(vh_grid_load(context, temporary_path("missing").text, NULL, &grid), VH_ERROR_IO);
}

TEST_CPU(grid_file, nonsense_with_a_good_checksum_is_refused_before_allocating) {
  enum { KEY = FILE_HEADER_BYTES + RECORD_BYTES, SHAPE = KEY + 16 + 8 * 511, TINT = SHAPE + 4096 };
  const uint64_t once = 1 << 24, colored = 1ull << 48, y = (uint64_t)(uint32_t)-3 << 32;
  const struct {
    const char *message;
    size_t offset;
    uint64_t word, tint; /* the second counts for a SHAPE */
  } edits[] = {{"later", 8, 4 | 2ull << 32},
               {"header", 8, 2ull << 32},
               {"header", 8, 1 | 3ull << 32},
               {"header", 16, 0},
               {"header", 16, 0x7ff8000000000000},
               {"header", 24, 0},
               {"header", 24, 0x4050000000000000},
               {"cut short", 32, VH_MAP_MAX_COUNT},
               {"header", 32, 2 + (1ull << 60)},
               {"out of range", KEY, 1 << 20 | y},
               {"out of range", KEY + 8, (uint32_t)(-(1 << 20) - 1)},
               {"out of range", KEY + 8, 1ull << 32},
               {"repeated", KEY, ((1 << 20) - 2) | y},
               {"out of order", KEY, y},
               {"impossible", SHAPE, 1, 0},
               {"impossible", SHAPE, once | 255, 0},
               {"impossible", SHAPE, once, 2 * colored},
               {"impossible", SHAPE, once | 256ull << 40, colored},
               {"impossible", SHAPE, once, colored | 256},
               {"impossible", SHAPE, once, 1 << 24}};
  for (size_t i = 0; i <= COUNT_OF(edits); i++) {
    step("edit %zu", i);
    const blob file = fixture_file();
    if (i == COUNT_OF(edits)) {
      memset(file.data + KEY + RECORD_KEY_BYTES, 0, RECORD_BYTES - RECORD_KEY_BYTES);
    } else {
      memcpy(file.data + edits[i].offset, &edits[i].word, 8);
      if (edits[i].offset == SHAPE) memcpy(file.data + TINT, &edits[i].tint, 8);
    }
    repair_checksum(file.data, file.count);
    check_refused(context, file);
    CHECK_MESSAGE(i < COUNT_OF(edits) ? edits[i].message : "is empty");
    free(file.data);
  }
}

TEST_CPU(grid_file, a_grid_that_would_not_load_leaves_the_old_file) {
  vh_grid *grid = crafted_grid(context, &fixture);
  const path name = temporary_path("kept.vhg");
  write_file(name.text, "old", 3);
  *(uint64_t *)vh_map_values(vh_grid_map(grid), 0) = 1;
  INVALID(vh_grid_save(grid, name.text));
  CHECK_MESSAGE("impossible");
  blob kept;
  kept.data = read_file(name.text, &kept.count);
  CHECK_TRUE(kept.count == 3 && !memcmp(kept.data, "old", 3));
  CHECK_EQUAL(remove(name.text), 0);
  CHECK_STATUS(vh_grid_save(grid, temporary_path("missing/grid.vhg").text), VH_ERROR_IO);
  free(kept.data);
  vh_grid_destroy(grid);
}
