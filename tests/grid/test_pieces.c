/* Meshing only what has changed, and the order of the whole mesh. */
#include "crafted.h"
#include "pair.h"
#include "support/device.h"
#include "support/ledger.h"
#include "support/squeeze.h"
#include "viewer.h"

/* As a user's own rule would: puts one voxel of a block far in front of the surface, or behind. */
static void write_voxel(vh_context *context, vh_grid *grid, int32_t index, size_t voxel,
                        bool in_front) {
  uint64_t *word = (uint64_t *)vh_map_values(vh_grid_map(grid), 0) + 512 * (size_t)index + voxel;
  const uint64_t shape = 60000ull << 24 | (in_front ? 254 * 60000 : 0);
  OK(vh_context_copy(context, word, &shape, sizeof shape));
  OK(vh_grid_mark_changed(grid, (const int32_t[]){-1, index, INT32_MAX}, 3));
}

static void change_at_random(vh_context *context, vh_grid *grid, const vh_grid *patch, rng *r) {
  const vec at = {random_between(r, -0.5, 0.5), random_between(r, -0.5, 0.5),
                  random_between(r, -0.2, 0.4)};
  const size_t kind = random_below(r, 16);
  if (kind < 6) {
    const scene s = ball_and_wall((vec){0, 0, 0});
    const sensor with = {.camera = centred_camera(24, 18, 50)};
    vh_frame frame = render(&s, &with, looking_at(at, (vec){0.1, 0.2, -0.8}), 1);
    OK(kind < 4 ? vh_grid_fuse(grid, &frame) : vh_grid_remove_frame(grid, &frame));
    if (kind == 0) OK(vh_grid_move_frame(grid, &frame, looking_at(at, (vec){0, 0.2, -0.8}).m));
    frame_free(&frame);
  } else if (kind < 9) {
    OK(vh_grid_merge(grid, patch, looking_at(at, (vec){0.1, -0.2, 0.1}).m));
  } else if (kind < 12) {
    OK(vh_grid_erase_ball(grid, (const double[]){at.x, at.y, at.z}, kind < 11 ? 0.3 : 0.7,
                          kind < 11 ? VH_SIDE_INSIDE : VH_SIDE_OUTSIDE));
  } else if (kind < 15) {
    snapshot s = snapshot_take(grid);
    for (int i = 0; i < 5 && s.blocks; i++)
      write_voxel(context, grid, s.indices[random_below(r, s.blocks)], random_below(r, 512), i % 2);
    snapshot_free(&s);
  } else {
    OK(vh_grid_clear(grid));
  }
}

static const noise rough = {6, 3};

TEST_BOTH(pieces, add_up_to_the_whole_mesh_after_any_changes) {
  vh_grid *patch = crafted_grid(
      context, &(recipe){VOXEL_M, 4, false, {-1, -1, 0}, {1, 0, 1}, noise_rule, &rough});
  for (int depth_only = 0; depth_only < 2; depth_only++) {
    vh_grid *grid =
        open_grid(context, VOXEL_M, (vh_grid_options){.depth_only = depth_only, .capacity = 1});
    viewer v = {context};
    rng r = {(uint64_t)depth_only};
    size_t removed = 0, partial = 0;
    for (int round = 0; round < 100; round++) {
      step("depth_only %d, round %d", depth_only, round);
      for (size_t n = random_below(&r, 4); n; n--) change_at_random(context, grid, patch, &r);
      if (round % 25 == 24) v.min_views = v.min_views == 2 ? 1 : 2;
      v.on_device = round % 2;
      viewer_follow(&v, grid);
      removed += v.last_removed, partial += v.last_added && v.last_added < v.count;
    }
    CHECK_TRUE(removed > 100 && partial > 10);
    viewer_clear(&v);
    vh_grid_destroy(grid);
  }
  vh_grid_destroy(patch);
}

/* Every edge has a vertex, which is the most that a piece can hold. */
static void checker_rule(const void *unused, const int32_t *voxel, uint32_t fields[FIELDS]) {
  (void)unused;
  fields[SAMPLES] = 1, fields[DISTANCE_SUM] = (voxel[0] ^ voxel[1] ^ voxel[2]) & 1 ? 200 : 30;
}

static void check_counts(viewer *v, vh_grid *grid, size_t added, size_t removed) {
  viewer_follow(v, grid);
  CHECK_EQUAL(v->last_added, added);
  CHECK_EQUAL(v->last_removed, removed);
}

TEST_BOTH(pieces, only_what_changed_comes_again) {
  const recipe bar = {0.125, 4, true, {0, 0, 0}, {9, 1, 1}, checker_rule};
  vh_grid *grid = crafted_grid(context, &bar), *same = crafted_grid(context, &bar);
  viewer v = {context};
  check_counts(&v, grid, 40, 0);
  check_counts(&v, grid, 0, 0);
  step("growing");
  OK(vh_grid_reserve(grid, 1000));
  check_counts(&v, grid, 0, 0);
  step("a write to block (4, 0, 0)");
  write_voxel(context, grid, 4, 0, true);
  check_counts(&v, grid, 12, 0);
  step("erasing the blocks from x = 7 on");
  OK(vh_grid_erase_box(grid, (const double[]){0, 0, 0}, (const double[]){7, 2, 2},
                       VH_SIDE_OUTSIDE));
  check_counts(&v, grid, 4, 12);
  step("the same blocks at other indices");
  OK(vh_grid_clear(grid));
  OK(vh_grid_erase_box(same, (const double[]){0, 0, 0}, (const double[]){2, 2, 2}, VH_SIDE_INSIDE));
  OK(vh_grid_merge(grid, same, NULL));
  check_counts(&v, grid, 32, 8);
  step("a new viewer");
  viewer_clear(&v);
  OK(vh_grid_mark_all_changed(grid));
  check_counts(&v, grid, 32, 0);
  OK(vh_grid_clear(grid));
  check_counts(&v, grid, 0, 32);

  vh_mesh_update *update = NULL;
  vh_mesh_options points = {sizeof points, .points_only = true};
  INVALID(vh_grid_update_mesh(grid, &points, &update));
  INVALID(vh_grid_update_mesh(NULL, NULL, &update));
  INVALID(vh_grid_mark_changed(grid, NULL, 1));
  viewer_clear(&v);
  vh_grid_destroy(grid), vh_grid_destroy(same);
}

typedef struct watched {
  pair p;
  viewer v;
  vh_frame placed;
} watched;

static vh_status try_update(void *subject) {
  watched *w = subject;
  return viewer_update(&w->v, w->p.grid);
}

static void check_voxels(void *subject) {
  const watched *w = subject;
  check_same_voxels(w->p.grid, w->p.expected);
}

TEST_BOTH(pieces, a_failed_update_loses_nothing) {
  vh_context *limited = open_limited(context);
  watched w = {pair_open(limited, (vh_grid_options){.capacity = 1}), {limited}};
  for (int i = 0; i < 2; i++) {
    pair_fuse(&w.p, &w.p.frames[i]);
    vh_grid *both[] = {w.p.grid, w.p.expected};
    for (int k = 0; k < 2 * i; k++)
      OK(vh_grid_erase_ball(both[k], (const double[]){0, 0, 0}, 0.3, VH_SIDE_INSIDE));
    CHECK_TRUE(squeeze(limited, try_update, check_voxels, &w) > 3);
    check_viewer_shows(&w.v, w.p.expected);
    CHECK_EQUAL(w.v.last_removed > 0, i);
  }
  viewer_clear(&w.v);
  pair_close(&w.p);
  vh_context_destroy(limited);
}

/* A distance field makes an update take memory for the record of changes that they share. */
TEST_BOTH(pieces, a_failed_update_for_another_min_views_loses_nothing) {
  ledger *l = ledger_open(info_of(context).device);
  vh_context *counted = open_context(ledger_options(l));
  for (size_t refused = 1; refused <= 2; refused++) {
    watched w = {pair_open(counted, (vh_grid_options){.capacity = 500}), {counted}};
    vh_esdf *esdf = NULL;
    for (int i = 0; i < 2; i++) pair_fuse(&w.p, &w.p.frames[i]);
    OK(vh_esdf_create(w.p.grid, VOXEL_M, NULL, &esdf));
    OK(vh_esdf_update(esdf));
    OK(try_update(&w));
    OK(vh_grid_reserve(w.p.grid, 1000));
    w.v.min_views = 2;
    l->first_refused = l->last_refused = l->requests + refused;
    CHECK_STATUS(try_update(&w), VH_ERROR_OUT_OF_MEMORY);
    viewer_follow(&w.v, w.p.grid);
    vh_esdf_destroy(esdf), viewer_clear(&w.v), pair_close(&w.p);
  }
  vh_context_destroy(counted), ledger_close(l);
}

static void fuse_captured(void *argument) {
  watched *w = argument;
  if (is_gpu(w->p.context)) {
    CHECK_STATUS(try_update(w), VH_ERROR_CAPTURE);
    CHECK_STATUS(vh_grid_merge(w->p.grid, w->p.expected, NULL), VH_ERROR_CAPTURE);
  }
  OK(vh_grid_clear(w->p.grid));
  OK(vh_grid_fuse(w->p.grid, &w->placed));
}

TEST_BOTH(capture, updates_see_what_a_graph_changed) {
  const vh_grid_options fixed = {.capacity = 500, .fixed_capacity = true, .max_pixels = PIXELS};
  watched w = {pair_open(context, fixed), {context}};
  stage s = {.context = context, .where = ON_DEVICE};
  w.placed = frame_place(&s, &w.p.frames[0], true);
  recording r = record(context, fuse_captured, &w);
  for (int round = 0; round < 3; round++) {
    const size_t before = w.v.count;
    frame_swap(&w.p.frames[0], &w.p.frames[1]);
    stage_refresh(&s);
    replay(&r);
    viewer_follow(&w.v, w.p.grid);
    CHECK_TRUE(w.v.last_added > 0 && w.v.last_removed == before);
  }
  recording_free(&r);
  stage_free(&s);
  viewer_clear(&w.v);
  pair_close(&w.p);
}

/* One voxel behind the surface, in the middle of each block. */
static void speck_rule(const void *unused, const int32_t *voxel, uint32_t fields[FIELDS]) {
  (void)unused;
  fields[SAMPLES] = 1;
  fields[DISTANCE_SUM] =
      (voxel[0] & 7) == 3 && (voxel[1] & 7) == 3 && (voxel[2] & 7) == 3 ? 0 : 254;
}

/* More than the context's pinned memory has notes for. */
TEST_BOTH(pieces, come_and_go_twenty_thousand_at_a_time) {
  const recipe sheet = {0.125, 4, true, {0, 0, 0}, {199, 99, 0}, speck_rule};
  vh_grid *grid = crafted_grid(context, &sheet);
  viewer v = {context};
  check_counts(&v, grid, 20000, 0);
  OK(vh_grid_erase_box(grid, (const double[]){0, 0, 0}, (const double[]){199, 100, 1},
                       VH_SIDE_INSIDE));
  check_counts(&v, grid, 100, 19900);
  viewer_clear(&v);
  vh_grid_destroy(grid);
}

TEST_BOTH(grid, meshes_go_in_z_y_x_order_of_block) {
  enum { CUBES = 41, BLOCKS = 27 * CUBES };
  vh_grid *grid = open_grid(context, 1, (vh_grid_options){.depth_only = true, .capacity = 1});
  vh_grid *cube = crafted_grid(context, &(recipe){1, 4, true, {0, 0, 0}, {2, 2, 2}, speck_rule});
  rng r = {5};
  size_t *cells = random_order(&r, 64);
  static const double starts[4] = {-4e6, -24, 0, 4e6};
  for (size_t i = 0; i < CUBES; i++) {
    const double x = starts[cells[i] % 4], y = starts[cells[i] / 4 % 4], z = starts[cells[i] / 16];
    OK(vh_grid_merge(grid, cube, (const double[]){1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, z, 0, 0, 0, 1}));
  }
  vh_mesh *mesh = extract(grid, 1);
  CHECK_TRUE(mesh->vertex_count == 6 * BLOCKS && mesh->triangle_count == 8 * BLOCKS);
  int32_t keys[2][3];
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    for (size_t a = 0; a < 3; a++) keys[i % 2][a] = (int32_t)floorf(mesh->positions[3 * i + a] / 8);
    CHECK(!i || compare_zyx(keys[i % 2], keys[1 - i % 2]) == (i % 6 == 0),
          "vertex %zu is out of order", i);
  }
  for (size_t i = 0; i < 3 * mesh->triangle_count; i++) CHECK_EQUAL(mesh->triangles[i] / 6, i / 24);
  vh_mesh_destroy(mesh);
  free(cells);
  vh_grid_destroy(grid), vh_grid_destroy(cube);
}
