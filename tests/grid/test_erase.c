/* Erasing blocks by region. */
#include "crafted.h"
#include "pair.h"
#include "support/device.h"

/* Blocks are 1 m wide, so that centres can lie exactly on a region's border. */
static const noise some_noise = {7, 9};
static const recipe whole = {0.125, 4, false, {-3, -3, -2}, {2, 2, 2}, noise_rule, &some_noise};
static const double low[3] = {-1.5, -INFINITY, -0.7}, high[3] = {1.5, 0.6, INFINITY};
static const double centre[3] = {0.5, -0.5, 0.5}, radius_m = 2;

typedef struct cut {
  bool is_ball;
  vh_side side;
} cut;

static void kept_rule(const void *argument, const int32_t *voxel, uint32_t fields[FIELDS]) {
  const cut *c = argument;
  const int x = voxel[0] >> 3, y = voxel[1] >> 3, z = voxel[2] >> 3;
  const bool inside =
      c->is_ball ? x * x + (y + 1) * (y + 1) + z * z <= 4 : x >= -2 && x <= 0 && y <= 0 && z >= -1;
  if (inside == (c->side == VH_SIDE_OUTSIDE)) noise_rule(&some_noise, voxel, fields);
}

static vh_grid *cut_grid(vh_context *context, cut c) {
  vh_grid *grid = crafted_grid(context, &whole);
  OK(c.is_ball ? vh_grid_erase_ball(grid, centre, radius_m, c.side)
               : vh_grid_erase_box(grid, low, high, c.side));
  recipe kept = whole;
  kept.rule = kept_rule, kept.argument = &c;
  check_saves_as(grid, crafted_file(&kept));
  vh_grid *dense = crafted_grid(context, &kept);
  CHECK_EQUAL(stats_of(grid).blocks, stats_of(dense).blocks);
  vh_mesh *mesh = extract(dense, 1);
  check_mesh_is_sound(mesh, (vec){0, 0, 0});
  check_mesh_equals(context, grid, 1, mesh);
  vh_mesh_destroy(mesh);
  vh_grid_destroy(dense);
  return grid;
}

TEST_BOTH(erase, the_two_sides_of_a_region_make_the_whole) {
  for (int is_ball = 0; is_ball < 2; is_ball++) {
    step("is_ball %d", is_ball);
    vh_grid *outer = cut_grid(context, (cut){is_ball, VH_SIDE_INSIDE});
    vh_grid *inner = cut_grid(context, (cut){is_ball, VH_SIDE_OUTSIDE});
    OK(vh_grid_merge(outer, inner, NULL));
    check_saves_as(outer, crafted_file(&whole));
    CHECK_EQUAL(stats_of(outer).capacity, stats_of(outer).blocks);

    INVALID(vh_grid_erase_box(outer, high, low, VH_SIDE_OUTSIDE));
    INVALID(vh_grid_erase_box(outer, (const double[]){0, NAN, 0}, high, VH_SIDE_OUTSIDE));
    INVALID(vh_grid_erase_box(outer, low, high, (vh_side)2));
    INVALID(vh_grid_erase_ball(outer, low, 1, VH_SIDE_OUTSIDE));
    INVALID(vh_grid_erase_ball(outer, centre, -1, VH_SIDE_OUTSIDE));
    INVALID(vh_grid_erase_ball(outer, centre, NAN, VH_SIDE_OUTSIDE));
    check_saves_as(outer, crafted_file(&whole));
    OK(vh_grid_erase_ball(outer, centre, INFINITY, VH_SIDE_INSIDE));
    CHECK_EQUAL(stats_of(outer).blocks, 0);
    check_mesh_equals(context, outer, 1, &(vh_mesh){0});
    vh_grid_destroy(outer), vh_grid_destroy(inner);
  }
}

static void erase_first_place(void *grid) {
  OK(vh_grid_erase_ball(grid, (const double[]){0, 0, 0}, 2.5, VH_SIDE_INSIDE));
}

TEST_BOTH(capture, erasing_makes_room_in_a_full_grid) {
  pair p = pair_open(context, (vh_grid_options){.capacity = 1});
  for (int i = 0; i < 2; i++) OK(vh_grid_fuse(p.grid, &p.frames[i]));
  OK(vh_grid_fuse(p.expected, &p.frames[1]));
  vh_grid *full = open_grid(context, VOXEL_M,
                            (vh_grid_options){.capacity = stats_of(p.grid).blocks,
                                              .fixed_capacity = true,
                                              .max_pixels = PIXELS});
  for (int i = 0; i < 2; i++) OK(vh_grid_fuse(full, &p.frames[i]));
  const size_t held = info_of(context).bytes_in_use;
  recording r = record(context, erase_first_place, full);
  for (int round = 0; round < 3; round++) {
    replay(&r);
    check_same_voxels(full, p.expected);
    OK(vh_grid_fuse(full, &p.frames[0]));
    OK(vh_context_wait(context));
    check_same_voxels(full, p.grid);
  }
  CHECK_EQUAL(info_of(context).bytes_in_use, held);
  recording_free(&r);
  vh_grid_destroy(full);
  pair_close(&p);
}
