/* The distance field's values: against brute force, a rebuild and analytic surfaces. */
#include "crafted.h"
#include "distances.h"
#include "viewer.h"

static vh_grid *empty_grid(vh_context *context, vh_grid_options options) {
  options.depth_only = true;
  return open_grid(context, FIELD_VOXEL_M, options);
}

static vec random_point(rng *r, double reach_m) {
  const double x = random_between(r, -reach_m, reach_m), y = random_between(r, -reach_m, reach_m);
  return (vec){x, y, random_between(r, -reach_m, reach_m)};
}

static size_t follow(const field *f, rng *r) {
  OK(vh_esdf_update(f->esdf));
  check_against_rebuild(f);
  return check_against_brute_force(f, 300, r);
}

static void change_at_random(vh_grid *grid, const vh_grid *patch, rng *r, size_t kind) {
  const vec at = random_point(r, 0.3);
  const scene s = ball_and_wall((vec){0, 0, 0});
  const sensor with = {.camera = centred_camera(24, 18, 40), .noise_m = 0.01};
  vh_frame frame = render(&s, &with, looking_at(at, (vec){0.1, 0.2, -0.8}), kind);
  if (kind < 5) OK(vh_grid_fuse(grid, &frame));
  if (kind == 5) OK(vh_grid_remove_frame(grid, &frame));
  if (kind == 0) OK(vh_grid_move_frame(grid, &frame, looking_at(at, (vec){0, 0.2, -0.8}).m));
  if (kind == 6) OK(vh_grid_merge(grid, patch, looking_at(at, (vec){0.1, -0.2, 0.1}).m));
  if (kind == 7) OK(vh_grid_merge(grid, patch, NULL));
  if (kind == 8 || kind == 9)
    OK(vh_grid_erase_ball(grid, (const double[]){at.x, at.y, at.z}, 0.35, (vh_side)(kind - 8)));
  if (kind == 10) OK(vh_grid_clear(grid));
  frame_free(&frame);
}

static const noise rough = {6, 3};

/* A viewer and a second field take their updates at other times, and none may miss a change. */
static void follow_any_changes(vh_context *context, vh_grid_options options, size_t rounds) {
  vh_grid *patch = crafted_grid(
      context, &(recipe){FIELD_VOXEL_M, 4, true, {-1, -1, 0}, {0, 0, 0}, noise_rule, &rough});
  vh_grid *grid = empty_grid(context, options);
  const field often = field_open(grid, 8.5, 0), seldom = field_open(grid, 2, 2);
  viewer v = {context};
  rng r = {rounds};
  size_t surface = 0;
  for (size_t round = 0; round < rounds; round++) {
    step("round %zu", round);
    change_at_random(grid, patch, &r, round % 11);
    if (round % 3 == 0) viewer_follow(&v, grid);
    if (round % 4 == 1) change_at_random(grid, patch, &r, random_below(&r, 11));
    surface += follow(&often, &r);
    if (round % 5 == 3) follow(&seldom, &r);
  }
  CHECK(surface > 200 * rounds, "the surfaces had only %zu voxels", surface);
  viewer_clear(&v);
  vh_grid_destroy(grid), vh_grid_destroy(patch);
  vh_esdf_destroy(often.esdf), vh_esdf_destroy(seldom.esdf);
}

TEST_BOTH(esdf, equals_brute_force_and_a_rebuild_after_any_changes) {
  follow_any_changes(context, (vh_grid_options){.capacity = 1}, 23);
  follow_any_changes(context, (vh_grid_options){.fixed_capacity = true, .max_pixels = 999}, 11);
  follow_any_changes(context, (vh_grid_options){.memory_budget_bytes = 1 << 20}, 12);
}

/* Each speck alone decides the distances of a wide region, so no missed tile can hide. */
TEST_BOTH(esdf, follows_specks_that_come_and_go) {
  const double ranges[] = {1, 7.25, 15.25, 30};
  for (size_t i = 0; i < COUNT_OF(ranges); i++) {
    vh_grid *grid = empty_grid(context, (vh_grid_options){.capacity = 1});
    const field f = field_open(grid, ranges[i], 1);
    rng r = {i};
    for (int round = 0; round < 12; round++) {
      step("range %g, round %d", ranges[i], round);
      for (int n = round ? 2 : 12; n; n--) {
        const vec at = random_point(&r, 20);
        add_speck(grid, (int32_t)at.x, (int32_t)at.y, (int32_t)at.z);
      }
      const vec at = random_point(&r, 20 * FIELD_VOXEL_M);
      if (round % 2)
        OK(vh_grid_erase_ball(grid, (double[]){at.x, at.y, at.z}, 0.6, VH_SIDE_INSIDE));
      OK(vh_esdf_update(f.esdf));
      check_against_brute_force(&f, 5000, &r);
    }
    check_against_rebuild(&f);
    vh_esdf_destroy(f.esdf), vh_grid_destroy(grid);
  }
}

TEST_BOTH(esdf, is_exact_out_to_the_longest_range) {
  vh_grid *grid = empty_grid(context, (vh_grid_options){.capacity = 1});
  const field f = field_open(grid, VH_ESDF_MAX_RANGE_VOXELS, 1);
  rng r = {1};
  add_speck(grid, 0, 7, 0), add_speck(grid, -1, -40, 7), add_speck(grid, 31, 3, -9);
  OK(vh_esdf_update(f.esdf));
  check_against_brute_force(&f, 50000, &r);
  const vec last = {0.5 * FIELD_VOXEL_M, 247.25 * FIELD_VOXEL_M, 0.5 * FIELD_VOXEL_M};
  CHECK_TRUE(field_at(&f, last, NULL) == 239.75 * FIELD_VOXEL_M);
  vh_esdf_destroy(f.esdf), vh_grid_destroy(grid);
}

/* ---- Analytic surfaces ---- */

static void fuse_ball(vh_grid *grid, const scene *s,
                      vh_status (*action)(vh_grid *, const vh_frame *)) {
  const sensor with = {.camera = centred_camera(96, 96, 150)};
  for (int k = 0; k < 14; k++) { /* from the faces and corners of a cube */
    double way[3] = {k & 1 ? 1 : -1, k & 2 ? 1 : -1, k & 4 ? 1 : -1};
    for (int a = 0; a < 3 && k >= 8; a++) way[a] = a == (k - 8) / 2 ? (k & 1 ? 1 : -1) : 0.01;
    const vec offset = add_scaled((vec){0}, 1.5, unit((vec){way[0], way[1], way[2]}));
    vh_frame frame = render(s, &with, looking_at(s->centre, offset), 1);
    OK(action(grid, &frame));
    frame_free(&frame);
  }
}

static void check_balls(const field *f, const scene *balls, size_t count) {
  enum { POINTS = 20000 };
  float *points = allocate((size_t)7 * POINTS, sizeof *points), *got = points + (size_t)3 * POINTS;
  rng r = {count};
  for (int i = 0; i < 3 * POINTS; i++) points[i] = (float)random_between(&r, -1.5, 1.5);
  OK(vh_esdf_update(f->esdf));
  OK(vh_esdf_query(f->esdf, points, POINTS, got, got + POINTS));
  const double range_m = f->range_voxels * FIELD_VOXEL_M;
  size_t inside = 0, steered = 0;
  for (size_t i = 0; i < POINTS; i++) {
    const float *p = points + 3 * i, *g = got + POINTS + 3 * i;
    const vec gradient = {g[0], g[1], g[2]};
    double want = INFINITY, second = INFINITY;
    vec away = {0};
    for (const scene *ball = balls; ball < balls + count; ball++) {
      const vec out = minus((vec){p[0], p[1], p[2]}, ball->centre);
      const double distance = length(out) - ball->radius_m;
      second = fmin(second, fmax(distance, want));
      if (distance < want) want = distance, away = unit(out);
    }
    /* Past the truncation, the inside of a ball is unknown and so positive. */
    const bool is_deep = want < -2.5 * FIELD_VOXEL_M;
    const double error = is_deep ? fabsf(got[i]) + want : got[i] - fmin(want, range_m);
    CHECK(fabs(error) < FIELD_VOXEL_M, "%g m is %g voxels off", want, error / FIELD_VOXEL_M);
    if (want < -6 * FIELD_VOXEL_M) CHECK_TRUE(got[i] > 0);
    if (want > range_m + FIELD_VOXEL_M) CHECK_TRUE(got[i] == range_m && length(gradient) == 0);
    inside += got[i] < 0;
    if (want < 4 * FIELD_VOXEL_M ||
        fmin(second - 3 * FIELD_VOXEL_M, range_m - FIELD_VOXEL_M) < want)
      continue;
    CHECK(length(minus(gradient, away)) < 0.5, "a gradient at %g m is off", want);
    steered++;
  }
  CHECK_TRUE(inside > 30 && steered > 1000);
  free(points);
}

TEST_BOTH(esdf, is_within_a_voxel_of_two_balls_and_then_of_the_one_that_stays) {
  const scene balls[2] = {{{-0.51, 0.02, 0.1}, 0.35}, {{0.63, -0.2, 0}, 0.3}};
  vh_grid *grid = empty_grid(context, (vh_grid_options){0});
  const field f = field_open(grid, 24, 1);
  fuse_ball(grid, &balls[0], vh_grid_fuse), fuse_ball(grid, &balls[1], vh_grid_fuse);
  check_balls(&f, balls, 2);
  fuse_ball(grid, &balls[1], vh_grid_remove_frame);
  check_balls(&f, balls, 1);
  vh_esdf_destroy(f.esdf), vh_grid_destroy(grid);
}

static void look_at(vh_grid *grid, const scene *s) {
  const sensor with = {.camera = centred_camera(64, 48, 60)};
  vh_frame frame = render(s, &with, looking_at(s->centre, (vec){0.01, 0.02, -1.2}), 1);
  OK(vh_grid_fuse(grid, &frame));
  frame_free(&frame);
}

static void check_clearance(const field *f, vec point, double want_m, rng *r) {
  follow(f, r);
  const double got_m = field_at(f, point, NULL);
  CHECK(fabs(got_m - want_m) < FIELD_VOXEL_M, "the clearance is %g m, not %g", got_m, want_m);
}

TEST_BOTH(esdf, forgets_a_ball_that_is_carved_away_or_decays) {
  const scene wall = {.wall_normal = {0, 0, -1}, .wall_behind_m = 0.4};
  const scene with_ball = {.radius_m = 0.15, .wall_normal = {0, 0, -1}, .wall_behind_m = 0.4};
  const vec before = {0, 0, -0.25};
  for (int carve = 0; carve < 2; carve++) {
    step("carve %d", carve);
    vh_grid *grid = empty_grid(context, (vh_grid_options){.carve = carve, .max_weight = 3});
    const field f = field_open(grid, 24, 1);
    rng r = {4};
    for (int i = 0; i < 4; i++) look_at(grid, &with_ball);
    check_clearance(&f, before, 0.1, &r);
    for (int i = 0; i < 3; i++) {
      if (!carve) OK(vh_grid_decay(grid, 0.5));
      look_at(grid, &wall);
      follow(&f, &r);
    }
    check_clearance(&f, before, 0.65, &r);
    OK(vh_grid_decay(grid, 0));
    check_clearance(&f, before, 24 * FIELD_VOXEL_M, &r);
    vh_esdf_destroy(f.esdf), vh_grid_destroy(grid);
  }
}

TEST_BOTH(esdf, follows_a_scan_that_is_fused_removed_and_pruned) {
  enum { SIDE = 30 };
  float points[SIDE * SIDE][3];
  for (int i = 0; i < SIDE * SIDE; i++) {
    const int column = i % SIDE, row = i / SIDE;
    points[i][0] = 0.04f * (float)column, points[i][1] = 0.04f * (float)row, points[i][2] = -1;
  }
  const vh_scan scan = {sizeof scan, points, COUNT_OF(points)};
  const vec above = {0.6, 0.6, -0.7};
  vh_grid *grid = empty_grid(context, (vh_grid_options){0});
  const field f = field_open(grid, 16, 1);
  rng r = {5};
  for (int round = 0; round < 2; round++) {
    OK(vh_grid_fuse_scan(grid, &scan));
    check_clearance(&f, above, 0.3, &r);
    OK(vh_grid_remove_scan(grid, &scan));
    if (round) OK(vh_grid_prune(grid));
    check_clearance(&f, above, 16 * FIELD_VOXEL_M, &r);
  }
  vh_esdf_destroy(f.esdf), vh_grid_destroy(grid);
}

/* The voxels on the other side of each wall have no sample, so no two differ in sign. */
TEST_BOTH(esdf, has_a_wall_that_is_seen_at_a_grazing_angle) {
  const double walls[] = {7.52, 8.3}; /* just past a voxel's centre, and just within a block */
  const sensor with = {.camera = centred_camera(1200, 12, 1000), .max_depth_m = 5};
  for (size_t i = 0; i < COUNT_OF(walls); i++) {
    const double wall_m = walls[i] * FIELD_VOXEL_M;
    const scene s = {.wall_normal = {-1, 0, 0}, .wall_behind_m = wall_m};
    const pose ahead = {{1, 0, 0, 0, 0, 1, 0, FIELD_VOXEL_M / 2, 0, 0, 1, 0, 0, 0, 0, 1}};
    vh_frame frame = render(&s, &with, ahead, 1);
    vh_grid *grid = empty_grid(context, (vh_grid_options){0});
    const field f = field_open(grid, 16, 1);
    rng r = {i};
    OK(vh_grid_fuse(grid, &frame));
    check_clearance(&f, (vec){0, FIELD_VOXEL_M / 2, 64 * FIELD_VOXEL_M}, wall_m, &r);
    frame_free(&frame), vh_esdf_destroy(f.esdf), vh_grid_destroy(grid);
  }
}

static void floor_rule(const void *unused, const int32_t *voxel, uint32_t fields[FIELDS]) {
  (void)unused;
  if (voxel[2] < -4) return;
  fields[SAMPLES] = 1, fields[DISTANCE_SUM] = (uint32_t)VH_MIN(130 + 31 * voxel[2], 254);
}

TEST_BOTH(esdf, has_no_second_surface_where_observed_space_ends) {
  vh_grid *grid =
      crafted_grid(context, &(recipe){FIELD_VOXEL_M, 4, true, {-1, -1, -1}, {0, 0, 0}, floor_rule});
  const field deep = field_open(grid, 10, 1), shallow = field_open(grid, 1, 1);
  OK(vh_esdf_update(deep.esdf));
  OK(vh_esdf_update(shallow.esdf));
  for (int eighths = -99; eighths < 99; eighths += 2) {
    const double height = eighths / 8.0,
                 sign = height < -4.5 ? -1 : 1; /* over the surface voxels */
    const vec point = {0.01, -0.02, (height + 0.5) * FIELD_VOXEL_M};
    vec gradient;
    step("%g voxels up", height);
    CHECK_TRUE(field_at(&deep, point, &gradient) == fmin(sign * height, 10) * FIELD_VOXEL_M);
    CHECK_TRUE(gradient.x == 0 && gradient.y == 0 && gradient.z == (fabs(height) < 10) * sign);
    CHECK_TRUE(field_at(&shallow, point, NULL) == fmax(fmin(sign * height, 1), -1) * FIELD_VOXEL_M);
  }
  vh_esdf_destroy(deep.esdf), vh_esdf_destroy(shallow.esdf), vh_grid_destroy(grid);
}

static void floor_and_ceiling_rule(const void *unused, const int32_t *voxel,
                                   uint32_t fields[FIELDS]) {
  (void)unused;
  const int32_t height = VH_MIN(voxel[2], 29 - voxel[2]);
  if (height == 0 || height == 1) fields[SAMPLES] = 1, fields[DISTANCE_SUM] = height ? 160 : 120;
}

/* In the tile from 8 to 15, the ceiling decides only voxels that are as far as any other. */
TEST_BOTH(esdf, updates_a_tile_that_a_change_only_just_reaches) {
  vh_grid *grid = crafted_grid(
      context, &(recipe){FIELD_VOXEL_M, 4, true, {0, 0, 0}, {0, 0, 3}, floor_and_ceiling_rule});
  const field f = field_open(grid, 20, 1);
  const vec middle = {4.5 * FIELD_VOXEL_M, 4.5 * FIELD_VOXEL_M, 15.5 * FIELD_VOXEL_M};
  OK(vh_esdf_update(f.esdf));
  CHECK_TRUE(field_at(&f, middle, NULL) == 14 * FIELD_VOXEL_M);
  OK(vh_grid_erase_blocks(grid, (int32_t[]){0, 0, 3}, 1));
  OK(vh_esdf_update(f.esdf));
  CHECK_TRUE(field_at(&f, middle, NULL) == 15 * FIELD_VOXEL_M);
  vh_esdf_destroy(f.esdf), vh_grid_destroy(grid);
}

/* ---- Work and memory ---- */

TEST_BOTH(esdf, work_follows_the_change_and_memory_the_surfaces) {
  vh_grid *grid = empty_grid(context, (vh_grid_options){.capacity = 1});
  const field f = field_open(grid, 20, 1);
  rng r = {2};
  add_speck(grid, 3, 3, 3);
  OK(vh_esdf_update(f.esdf));
  const size_t one = field_stats(&f).tiles;
  CHECK(one > 4 * 22 * 22 * 22 / 512 && one < 7 * 7 * 7, "a ball takes %zu tiles", one);
  add_speck(grid, 3, 3, 3); /* more samples, but the same surface */
  OK(vh_esdf_update(f.esdf));
  CHECK_EQUAL(field_stats(&f).updated_tiles, 0);

  size_t bytes = 0;
  for (int32_t hop = 1; hop <= 40; hop++) { /* a second part wanders, to the end of the keys */
    const int32_t x = 8 * (VH_MAX_BLOCK_KEY / 40 * hop + 15) + 3;
    OK(vh_grid_erase_ball(grid, (double[]){0, 0, 0}, 1, VH_SIDE_OUTSIDE));
    add_speck(grid, x, 6 - x, x);
    OK(vh_esdf_update(f.esdf));
    const vh_esdf_stats stats = field_stats(&f);
    CHECK_EQUAL(stats.tiles, 2 * one);
    CHECK_TRUE(stats.updated_tiles >= one && stats.updated_tiles <= 4 * one);
    CHECK_TRUE(stats.min_m[0] == -24 * FIELD_VOXEL_M && stats.max_m[0] == (x + 29) * FIELD_VOXEL_M);
    if (hop == 5) bytes = stats.bytes;
    if (hop == 39) check_against_brute_force(&f, 1000, &r); /* the last that floats can address */
  }
  CHECK_EQUAL(field_stats(&f).bytes, bytes);
  CHECK(bytes < 4 << 20, "two specks take %zu bytes", bytes);

  OK(vh_grid_clear(grid));
  OK(vh_esdf_update(f.esdf));
  CHECK_TRUE(field_stats(&f).tiles == 0 && field_stats(&f).max_m[0] == 0);
  vh_esdf_destroy(f.esdf), vh_grid_destroy(grid);
}
