/* The turns that change a grid. */
#include "player.h"

static vh_frame place_frame(player *p, size_t number) {
  const vh_frame frame = draw_frame(p, number);
  return frame_place(&p->arrays, &frame, draw(p, 2));
}

static vh_status fuse(player *p) {
  const vh_frame frame = place_frame(p, p->at);
  return PLAY(p, vh_grid_fuse(p->grid, &frame));
}

static vh_status fuse_batch(player *p) {
  vh_frame frames[12];
  const size_t count = 1 + draw(p, draw(p, 3) ? 3 : COUNT_OF(frames)), gap = draw(p, 4);
  for (size_t n = 0; n < count; n++)
    frames[n] = (n < 3 ? place_frame : draw_frame)(p, (p->at + n * gap) % PLAYED_FRAMES);
  if (p->options.free_space || p->options.carve)
    p->refused_request = 0, p->host_is_full = false; /* such a batch may stop halfway */
  return PLAY(p, vh_grid_fuse_batch(p->grid, frames, count));
}

static vh_status remove_frame(player *p) {
  const vh_frame frame = place_frame(p, p->at);
  return PLAY(p, vh_grid_remove_frame(p->grid, &frame));
}

static vh_status move_frame(player *p) {
  const vh_frame frame = place_frame(p, p->at), *to = walk_frame(draw(p, PLAYED_FRAMES));
  const double *moved = stage_in(&p->arrays, to->world_from_camera, sizeof(pose), 8);
  return PLAY(p, vh_grid_move_frame(p->grid, &frame, moved));
}

static vh_status scan(player *p) {
  vh_scan given = walk_scan(p->at);
  given.count = draw(p, given.count / 2);
  given.points = stage_in(&p->arrays, given.points, 12 * given.count, 4);
  given.color = stage_in(&p->arrays, given.color, 3 * given.count, 1);
  given.world_from_scan = stage_in(&p->arrays, given.world_from_scan, sizeof(pose), 8);
  const vh_point_values values = {stage_in(&p->arrays, channel_bytes(), 3 * given.count, 1)};
  const vh_point_values each[] = {values, values};
  if (p->options.channel_count) given.channel_values = each;
  given.channel_value_count = p->options.channel_count;
  return PLAY(p, (draw(p, 4) ? vh_grid_fuse_scan : vh_grid_remove_scan)(p->grid, &given));
}

static vh_status touch(player *p) {
  const vh_frame frame = place_frame(p, p->at);
  const size_t most = p->sees_indices ? draw(p, 100) : 0;
  int32_t *indices = stage_out(&p->arrays, 4 * most, 4), *count = draw_output(p, 1);
  return PLAY(p, vh_grid_touch(p->grid, &frame, indices, most, count));
}

static vh_status track(player *p) {
  const vh_frame frame = place_frame(p, p->at);
  const vh_raycast view = draw_view(p);
  const size_t kind = draw(p, 4);
  vh_tracking result = {.struct_size = sizeof result};
  OK(vh_tracker_set_pose(p->tracker, walk_frame(p->at)->world_from_camera));
  const vh_status status =
      PLAY(p, kind ? vh_tracker_step(p->tracker, &frame, kind > 1 ? &view : NULL, &result)
                   : vh_tracker_track(p->tracker, &frame, &result));
  see(p, &result.state, sizeof result.state), see(p, result.world_from_camera, sizeof(pose));
  return status;
}

static vh_status erase(player *p) {
  const vec point = draw_point(p);
  const vh_side side = draw(p, 4) ? VH_SIDE_INSIDE : VH_SIDE_OUTSIDE;
  const double reach_m = random_between(&p->random, 0, side == VH_SIDE_INSIDE ? 3 : 12),
               centre[3] = {point.x, point.y, point.z},
               low[3] = {point.x - reach_m, point.y - reach_m, -INFINITY},
               high[3] = {point.x + reach_m, INFINITY, point.z + reach_m};
  return PLAY(p, draw(p, 2) ? vh_grid_erase_ball(p->grid, centre, reach_m, side)
                            : vh_grid_erase_box(p->grid, low, high, side));
}

static vh_status erase_blocks(player *p) {
  int32_t keys[DRAWN_KEYS][3];
  draw_keys(p, keys);
  const int32_t *placed = stage_in(&p->arrays, keys, sizeof keys, 4);
  return PLAY(p, vh_grid_erase_blocks(p->grid, placed, DRAWN_KEYS));
}

static vh_status add_blocks(player *p) {
  int32_t keys[DRAWN_KEYS][3];
  draw_keys(p, keys);
  vh_grid *other = draw_grid(p);
  const int32_t *placed = stage_in(&p->arrays, keys, sizeof keys, 4);
  void *sums = stage_out(&p->arrays, DRAWN_KEYS * vh_grid_block_bytes(other), 8);
  OK(vh_grid_get_blocks(other, placed, DRAWN_KEYS, sums));
  vh_grid_destroy(other);
  return PLAY(p, vh_grid_add_blocks(p->grid, placed, DRAWN_KEYS, sums));
}

/* Its voxels are often a few samples short of being halved. */
static vh_status import(player *p) {
  enum { VOXELS_IN_ALL = DRAWN_KEYS * VH_BLOCK_VOXELS };
  static float distances[VOXELS_IN_ALL], weights[VOXELS_IN_ALL];
  int32_t keys[DRAWN_KEYS][3];
  draw_keys(p, keys);
  const size_t weight = draw(p, 2) ? 65535 - draw(p, 60) : 1 + draw(p, 9);
  for (size_t i = 0; i < VOXELS_IN_ALL; i++)
    distances[i] = (float)(i % VH_BLOCK_VOXELS) / 300 - 0.8f, weights[i] = (float)weight;
  vh_tsdf_blocks blocks = {sizeof blocks,   DRAWN_KEYS, VH_BLOCK_SIDE,
                           p->voxel_size_m, 4,          (vh_lattice)draw(p, 2)};
  blocks.keys = stage_in(&p->arrays, keys, sizeof keys, 4);
  blocks.tsdf = stage_in(&p->arrays, distances, sizeof distances, 4);
  blocks.weights = stage_in(&p->arrays, weights, sizeof weights, 4);
  return PLAY(p, vh_grid_import(p->grid, &blocks));
}

static vh_status merge(player *p) {
  static const double turned[16] = {0, -1, 0, 0.31, 1, 0, 0, 0, 0, 0, 1, 0.05, 0, 0, 0, 1};
  vh_grid *other = draw_grid(p);
  const size_t kind = draw(p, 6);
  const vh_status status =
      PLAY(p, kind == 0   ? vh_grid_merge(p->grid, p->grid, NULL)
              : kind == 1 ? vh_grid_merge(other, p->grid, NULL)
                          : vh_grid_merge(p->grid, other, kind == 2 ? turned : NULL));
  p->seen = file_digest(other);
  vh_grid_destroy(other);
  return status;
}

static vh_status fade(player *p) {
  const double keep = random_between(&p->random, 0.3, 1);
  return PLAY(p, draw(p, 2) ? vh_grid_prune(p->grid) : vh_grid_decay(p->grid, keep));
}

static vh_status reserve(player *p) { return PLAY(p, vh_grid_reserve(p->grid, draw(p, 1500))); }

static vh_status clear(player *p) { return PLAY(p, vh_grid_clear(p->grid)); }

static vh_status reload(player *p) {
  const path file = temporary_path("played.vhg");
  vh_grid *loaded = NULL;
  vh_status status = PLAY(p, vh_grid_save(p->grid, file.text));
  if (status != VH_OK) return status;
  p->may_pass_budget = true; /* there are two grids */
  status = PLAY(p, vh_grid_load(p->context, file.text, &p->options, &loaded));
  CHECK_EQUAL(remove(file.text), 0);
  if (status == VH_OK) adopt_grid(p, loaded);
  return status;
}

const turn edits[] = {{"fuse", fuse, 30},
                      {"fuse_batch", fuse_batch, 3, .may_renumber = true},
                      {"remove_frame", remove_frame, 3},
                      {"move_frame", move_frame, 3, .may_renumber = true},
                      {"scan", scan, 4},
                      {"touch", touch, 1},
                      {"track", track, 3},
                      {"erase", erase, 1},
                      {"erase_blocks", erase_blocks, 1},
                      {"add_blocks", add_blocks, 1},
                      {"import", import, 1},
                      {"merge", merge, 1},
                      {"fade", fade, 1},
                      {"reserve", reserve, 1},
                      {"clear", clear, 1},
                      {"reload", reload, 1}};
const size_t edit_count = COUNT_OF(edits);
