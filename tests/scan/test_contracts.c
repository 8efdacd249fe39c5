/* Scans under the grid's contracts. */
#include "clouds.h"
#include "grid/viewer.h"
#include "support/device.h"

static vh_grid *street_grid(vh_context *context, vh_grid_options options) {
  if (!options.capacity) options.capacity = 1;
  return open_grid(context, STREET_VOXEL_M, options);
}

static cloud shuffled(const cloud *c) {
  cloud mixed = cloud_create(c->count);
  size_t *order = random_order(&(rng){1}, c->count);
  for (size_t i = 0; i < c->count; i++) {
    memcpy(mixed.points[i], c->points[order[i]], sizeof *c->points);
    memcpy(mixed.colors[i], c->colors[order[i]], sizeof *c->colors);
  }
  mixed.from = c->from;
  free(order);
  return mixed;
}

TEST_BOTH(scan, no_order_device_or_placement_changes_a_bit) {
  cloud clouds[] = {small_cloud(0), street_cloud((lidar){32, 700, 0.05}, 3), small_cloud(5),
                    small_cloud(9)};
  vh_grid *expected = expected_grid(clouds, 4), *halves[2];
  vh_grid *grid = street_grid(context, (vh_grid_options){0});
  for (int i = 0; i < 2; i++) halves[i] = street_grid(context, (vh_grid_options){0});
  for (int i = 0; i < 4; i++) {
    cloud mixed = shuffled(&clouds[i]);
    stage s = {context, (placement)i, {7}};
    const vh_scan scan = scan_placed(&s, &mixed);
    OK(vh_grid_fuse_scan(grid, &scan));
    fuse_cloud(halves[i % 2], &clouds[3 - i]);
    stage_free(&s), cloud_free(&mixed);
  }
  check_same_blocks(grid, expected);
  OK(vh_grid_merge(halves[0], halves[1], NULL));
  check_same_voxels(halves[0], expected);
  for (int i = 0; i < 4; i++) cloud_free(&clouds[i]);
  vh_grid_destroy(grid), vh_grid_destroy(expected);
  vh_grid_destroy(halves[0]), vh_grid_destroy(halves[1]);
}

TEST_BOTH(scan, removal_is_exact_allocates_no_block_and_reaches_a_viewer) {
  cloud clouds[] = {small_cloud(0), small_cloud(2), small_cloud(400)};
  const vh_scan scans[] = {scan_of(&clouds[0]), scan_of(&clouds[1]), scan_of(&clouds[2])};
  vh_grid *grid = street_grid(context, (vh_grid_options){0});
  viewer v = {context};
  for (int i = 0; i < 2; i++) {
    OK(vh_grid_fuse_scan(grid, &scans[i]));
    viewer_follow(&v, grid);
  }
  const size_t blocks = stats_of(grid).blocks;
  OK(vh_grid_remove_scan(grid, &scans[0]));
  OK(vh_grid_remove_scan(grid, &scans[2]));
  viewer_follow(&v, grid);
  check_holds(grid, clouds + 1, 1);
  for (int twice = 0; twice < 2; twice++) OK(vh_grid_remove_scan(grid, &scans[1]));
  check_holds(grid, NULL, 0);
  CHECK_EQUAL(stats_of(grid).blocks, blocks);

  step("in the place of erased blocks");
  OK(vh_grid_erase_ball(grid, (double[]){0, 0, 0}, 10, VH_SIDE_INSIDE));
  OK(vh_grid_fuse_scan(grid, &scans[2]));
  viewer_follow(&v, grid);
  check_holds(grid, clouds + 2, 1);
  for (int i = 0; i < 3; i++) cloud_free(&clouds[i]);
  viewer_clear(&v), vh_grid_destroy(grid);
}

TEST_BOTH(scan, formats_origins_and_ignored_points_give_the_plain_scans_voxels) {
  static const double origin[3] = {500000, -4000000, 128};
  static const double ignored[][3] = {{NAN, 1, 1}, {1, INFINITY, 1}, {1, 1, -INFINITY},
                                      {0, 0, 0},   {1e30, 0, 0},     {0, 1e300, 0},
                                      {0.5, 0, 0}, {0, 90, 0}};
  cloud c = small_cloud(0);
  const size_t count = c.count + COUNT_OF(ignored);
  struct record {
    double at[3];
    uint8_t bgra[4];
  } *records = allocate(count, sizeof *records);
  /* Few digits, so that the offset comes off again exactly. */
  c.from = (pose){{0, -1, 0, 3.25, 1, 0, 0, -7, 0, 0, 1, 1.5, 0, 0, 0, 1}};
  pose far = c.from;
  far.m[3] += origin[1], far.m[7] -= origin[0], far.m[11] -= origin[2];
  for (size_t i = 0; i < count; i++)
    for (int a = 0; a < 3; a++) {
      if (i < c.count) c.points[i][a] = roundf(c.points[i][a] * 4096) / 4096;
      if (i < c.count) records[i].bgra[2 - a] = c.colors[i][a];
      records[i].at[a] = origin[a] + (i < c.count ? c.points[i][a] : ignored[i - c.count][a]);
    }
  vh_scan scan = {sizeof scan,
                  records,
                  count,
                  VH_POINT_FLOAT64,
                  sizeof *records,
                  far.m,
                  {origin[0], origin[1], origin[2]},
                  1,
                  85,
                  records->bgra,
                  VH_COLOR_BGRA8,
                  sizeof *records};
  vh_grid *grid = street_grid(context, (vh_grid_options){0});
  OK(vh_grid_fuse_scan(grid, &scan));
  check_holds(grid, &c, 1);

  step("with no point that counts, under the default ranges");
  scan.points = records + c.count, scan.count = 6, scan.min_range_m = scan.max_range_m = 0;
  OK(vh_grid_fuse_scan(grid, &scan));
  OK(vh_grid_fuse_scan(grid, &(vh_scan){sizeof scan}));
  check_holds(grid, &c, 1);
  free(records), vh_grid_destroy(grid), cloud_free(&c);
}

TEST_BOTH(scan, the_longest_scan_in_one_voxel_is_one_sample) {
  const size_t count = full_size(context) ? VH_MAX_SCAN_POINTS : 300000;
  cloud one = cloud_create(1), many = cloud_create(count);
  for (size_t i = 0; i < count; i++) cloud_set(&many, i, (vec){9.9999, 9.9999, 9.9999});
  memcpy(one.points, many.points, sizeof *one.points);
  memset(many.colors, 255, 3 * count), memset(one.colors, 255, 3);
  vh_grid *grid = street_grid(context, (vh_grid_options){0});
  fuse_cloud(grid, &many);
  CHECK_TRUE(stats_of(grid).blocks > 0);
  check_holds(grid, &one, 1);
  vh_grid_destroy(grid), cloud_free(&one), cloud_free(&many);
}

/* Every voxel is within reach of as many patches as there can be, each of the brightest colour. */
TEST_BOTH(scan, a_solid_cloud_wraps_no_sum_and_a_full_voxel_is_halved) {
  enum { SIDE = 24, MIDDLE = 73 };
  cloud c = cloud_create((size_t)SIDE * SIDE * SIDE);
  for (int i = 0; i < (int)c.count; i++) {
    const int x = i % SIDE, y = i / SIDE % SIDE, z = i / SIDE / SIDE;
    cloud_set(&c, (size_t)i, (vec){0.2 * x + 0.199, 0.2 * y + 0.199, 0.2 * z + 0.199});
  }
  memset(c.colors, 255, 3 * c.count);
  const int32_t key[3] = {1, 1, 1};
  static uint64_t sums[2][VH_BLOCK_VOXELS];
  sums[0][MIDDLE] = 127 * 65535 | 65535ull << 24;
  vh_grid *grid = street_grid(context, (vh_grid_options){0});
  OK(vh_grid_add_blocks(grid, key, 1, sums));
  fuse_cloud(grid, &c);
  CHECK_EQUAL(stats_of(grid).halvings, 1);
  snapshot s = snapshot_take(grid);
  const block b = snapshot_find(&s, key);
  for (int voxel = 0; voxel < VH_BLOCK_VOXELS; voxel++) {
    CHECK_EQUAL(block_field(b, voxel, SAMPLES), voxel == MIDDLE ? 32769 : 1);
    CHECK_EQUAL(block_field(b, voxel, BLUE_SUM), 255);
  }
  snapshot_free(&s), vh_grid_destroy(grid), cloud_free(&c);
}

typedef struct captured {
  vh_grid *grid;
  vh_scan scan;
} captured;

static void fuse_captured(void *argument) {
  const captured *c = argument;
  OK(vh_grid_fuse_scan(c->grid, &c->scan));
}

TEST_BOTH(scan, a_graph_replays_on_new_scans_and_one_that_does_not_fit_changes_nothing) {
  enum { MOST = 2000 };
  cloud clouds[] = {small_cloud(0), small_cloud(1), small_cloud(400)}, slot = cloud_create(MOST);
  vh_grid *both = expected_grid(clouds, 2);
  const vh_grid_options options = {.capacity = stats_of(both).blocks,
                                   .fixed_capacity = true,
                                   .max_pixels = 1,
                                   .max_points = MOST};
  stage s = {context, ON_DEVICE};
  captured c = {street_grid(context, options), scan_placed(&s, &slot)};
  const size_t held = info_of(context).bytes_in_use;
  recording graph = record(context, fuse_captured, &c);
  static const int order[] = {0, 2, 1};
  for (int i = 0; i < 3; i++) {
    const cloud *next = &clouds[order[i]];
    memset(slot.points, 0xff, MOST * sizeof *slot.points);
    memcpy(slot.points, next->points, next->count * sizeof *slot.points);
    memcpy(slot.colors, next->colors, next->count * sizeof *slot.colors);
    slot.from = next->from;
    stage_refresh(&s);
    replay(&graph);
    CHECK_STATUS(vh_context_wait(context), i == 1 ? VH_ERROR_FULL : VH_OK);
  }
  if (is_gpu(context)) {
    slot.from.m[0] = 2;
    stage_refresh(&s);
    replay(&graph);
    INVALID(vh_context_wait(context));
  }
  CHECK_EQUAL(info_of(context).bytes_in_use, held);
  check_same_blocks(c.grid, both);
  c.scan.count++;
  INVALID(vh_grid_fuse_scan(c.grid, &c.scan));
  CHECK_MESSAGE("max_points");
  recording_free(&graph), stage_free(&s), cloud_free(&slot);
  for (int i = 0; i < 3; i++) cloud_free(&clouds[i]);
  vh_grid_destroy(c.grid), vh_grid_destroy(both);
}

TEST_BOTH(scan, points_at_the_limits_of_range_and_position_keep_their_places) {
  const double far_m = 7999999 * STREET_VOXEL_M, range_m = 3999.9 * STREET_VOXEL_M;
  cloud c = cloud_create(6);
  for (size_t i = 0; i < 6; i++) c.points[i][i / 2] = (float)(i % 2 ? range_m : -range_m);
  c.from.m[3] = far_m, c.from.m[7] = -far_m;
  vh_grid *grid = street_grid(context, (vh_grid_options){0});
  fuse_cloud(grid, &c);
  snapshot s = snapshot_take(grid);
  CHECK_TRUE(s.blocks >= 6 && s.blocks <= 48);
  for (size_t i = 0; i < 6; i++) {
    int32_t key[3];
    int voxel = 0;
    for (int a = 0; a < 3; a++) {
      const int32_t at = (int32_t)floor((c.from.m[4 * a + 3] + c.points[i][a]) / STREET_VOXEL_M);
      key[a] = at >> 3, voxel |= (at & 7) << 3 * a;
    }
    CHECK_EQUAL(block_field(snapshot_find(&s, key), voxel, SAMPLES), 1);
  }
  snapshot_free(&s), vh_grid_destroy(grid), cloud_free(&c);
}

#define REFUSED(change, word)                                                                      \
  do {                                                                                             \
    vh_scan scan = scan_of(&c);                                                                    \
    change;                                                                                        \
    INVALID(vh_grid_fuse_scan(grid, &scan));                                                       \
    CHECK_MESSAGE(word);                                                                           \
    INVALID(vh_grid_remove_scan(grid, &scan));                                                     \
  } while (0)

TEST_BOTH(scan, a_bad_scan_is_named_and_changes_nothing) {
  cloud c = small_cloud(0);
  const pose skewed = {{2, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}};
  stage s = {context, ON_DEVICE};
  const double *skewed_on_device = stage_in(&s, skewed.m, sizeof skewed.m, 8);
  vh_grid *grid = street_grid(context, (vh_grid_options){0}), *other = NULL;
  fuse_cloud(grid, &c);
  REFUSED(scan.struct_size = 0, "struct_size");
  REFUSED(scan.points = NULL, "points");
  REFUSED(scan.points = (const char *)c.points + 1, "aligned");
  REFUSED(scan.count = VH_MAX_SCAN_POINTS + 1, "in parts");
  REFUSED(scan.point_type = (vh_point_type)2, "point_type");
  REFUSED(scan.color_type = (vh_color_type)4, "color_type");
  REFUSED(scan.point_stride_bytes = 4, "point_stride_bytes");
  REFUSED(scan.point_stride_bytes = 14, "point_stride_bytes");
  REFUSED(scan.color_stride_bytes = 2, "color_stride_bytes");
  REFUSED(scan.origin_m[1] = NAN, "origin_m");
  REFUSED(scan.origin_m[0] = 1e7, "from the origin");
  REFUSED(scan.max_range_m = 801, "max_range_m");
  REFUSED(scan.max_range_m = NAN, "max_range_m");
  REFUSED(scan.min_range_m = -1, "min_range_m");
  REFUSED(scan.world_from_scan = skewed.m, "not rigid");
  REFUSED(scan.world_from_scan = skewed_on_device, "not rigid");
  INVALID(vh_grid_fuse_scan(grid, NULL));
  INVALID(vh_grid_fuse_scan(NULL, &(vh_scan){sizeof(vh_scan)}));
  INVALID(vh_grid_create(
      context, 1, &(vh_grid_options){sizeof(vh_grid_options), .max_points = SIZE_MAX}, &other));
  fuse_cloud(grid, &c);
  check_holds(grid, (cloud[]){c, c}, 2);
  stage_free(&s), vh_grid_destroy(grid), cloud_free(&c);
}
