/* The turns that read a grid. */
#include "player.h"

enum { POINTS = 200 };

static const float *place_points(player *p) {
  static float points[POINTS][3];
  for (size_t n = 0; n < POINTS; n++) {
    const vec point = draw_point(p);
    points[n][0] = (float)point.x, points[n][1] = (float)point.y, points[n][2] = (float)point.z;
  }
  return stage_in(&p->arrays, points, sizeof points, 4);
}

static void see_anywhere(player *p, const void *array, size_t bytes) {
  if (!array) return;
  void *copy = allocate(bytes, 1);
  OK(vh_context_copy(p->context, copy, array, bytes));
  see(p, copy, bytes), free(copy);
}

static void see_mesh(player *p, const vh_mesh *mesh) {
  see_anywhere(p, mesh->positions, 12 * mesh->vertex_count);
  see_anywhere(p, mesh->normals, 12 * mesh->vertex_count);
  see_anywhere(p, mesh->colors, 3 * mesh->vertex_count);
  see_anywhere(p, mesh->triangles, 12 * mesh->triangle_count);
}

static vh_status mesh(player *p) {
  const size_t kind = draw(p, 4);
  const vh_mesh_options options = {sizeof options, (int)draw(p, 3), kind == 0, kind == 1};
  vh_mesh *made = NULL;
  p->may_pass_budget = options.on_device;
  const vh_status status = PLAY(p, vh_grid_extract_mesh(p->grid, &options, &made));
  if (made) see_mesh(p, made);
  vh_mesh_destroy(made);
  return status;
}

static vh_status mesh_part(player *p) {
  int32_t keys[DRAWN_KEYS][3];
  vh_block_box box;
  vh_mesh_part *part = NULL;
  draw_keys(p, keys);
  memcpy(box.min, keys[0], sizeof box.min), memcpy(box.max, keys[DRAWN_KEYS - 1], sizeof box.max);
  const vh_status status = PLAY(p, vh_grid_extract_part(p->grid, NULL, &box, &part));
  if (part) see_mesh(p, &part->mesh);
  vh_mesh_part_destroy(part);
  return status;
}

/* Which pieces come, and in what order, follows the indices. What a viewer then shows does not. */
static vh_status update_mesh(player *p) {
  if (!p->sees_indices) {
    p->host_is_full = false; /* the viewer allocates too */
    const vh_status status = PLAY(p, viewer_update(&p->screen, p->grid));
    if (status == VH_OK) check_viewer_shows(&p->screen, p->grid);
    return status;
  }
  const vh_mesh_options options = {sizeof options, .on_device = draw(p, 2)};
  vh_mesh_update *update = NULL;
  p->may_pass_budget = options.on_device;
  const vh_status status = PLAY(p, vh_grid_update_mesh(p->grid, &options, &update));
  if (!update) return status;
  see_mesh(p, &update->mesh);
  see(p, update->pieces, update->piece_count * sizeof *update->pieces);
  see(p, update->removed, update->removed_count * sizeof(int32_t[3]));
  vh_mesh_update_destroy(update);
  return status;
}

static vh_status mark_changed(player *p) {
  const int32_t index = (int32_t)draw(p, 200);
  const int32_t *placed = stage_in(&p->arrays, &index, sizeof index, 4);
  return PLAY(p, p->sees_indices && draw(p, 4) ? vh_grid_mark_changed(p->grid, placed, 1)
                                               : vh_grid_mark_all_changed(p->grid));
}

static vh_status cast(player *p) {
  const vh_raycast view = draw_view(p);
  return PLAY(p, vh_grid_raycast(p->grid, &view));
}

static vh_status query(player *p) {
  vh_query asked = {sizeof asked, place_points(p), POINTS};
  asked.distances_m = draw_output(p, POINTS);
  asked.weights = draw_output(p, POINTS);
  if (!draw(p, 3) && p->sees_indices)
    asked.voxels = stage_out(&p->arrays, POINTS * sizeof(int64_t[8]), 8);
  return PLAY(p, vh_grid_query(p->grid, &asked));
}

static vh_status occupancy(player *p) {
  vh_occupancy_query asked = {sizeof asked, place_points(p), POINTS};
  asked.states = stage_out(&p->arrays, POINTS, 1);
  return PLAY(p, vh_grid_query_occupancy(p->grid, &asked));
}

static vh_status channel(player *p) {
  if (!p->options.channel_count) return VH_OK;
  const float *points = place_points(p);
  const vh_raycast view = draw_view(p);
  const size_t casts = draw(p, 2), count = casts ? pixels_of(&view) : POINTS;
  vh_channel_values values = {sizeof values, (int)draw(p, p->options.channel_count)};
  values.features = draw_output(p, count * (size_t)p->options.channels[values.channel].size);
  values.weights = draw_output(p, count);
  return PLAY(p, casts ? vh_grid_raycast_channel(p->grid, &view, &values)
                       : vh_grid_query_channel(p->grid, points, count, &values));
}

static vh_status distances(player *p) {
  const float *points = place_points(p);
  const vh_status status = PLAY(p, vh_esdf_update(p->field));
  OK(vh_esdf_query(p->field, points, POINTS, draw_output(p, POINTS), NULL));
  return status;
}

static vh_status list_blocks(player *p) {
  const size_t most = 1000;
  size_t count = 0;
  int32_t *keys = stage_out(&p->arrays, most * sizeof(int32_t[3]), 4);
  const vh_status status =
      PLAY(p, vh_grid_list_blocks(p->grid, (vh_block_choice)draw(p, 2), keys, most, &count));
  p->seen = count;
  return status;
}

static vh_status get_blocks(player *p) {
  int32_t keys[DRAWN_KEYS][3];
  draw_keys(p, keys);
  const int32_t *placed = stage_in(&p->arrays, keys, sizeof keys, 4);
  void *sums = stage_out(&p->arrays, DRAWN_KEYS * vh_grid_block_bytes(p->grid), 8);
  return PLAY(p, vh_grid_get_blocks(p->grid, placed, DRAWN_KEYS, sums));
}

static vh_status centres(player *p) {
  int32_t indices[8];
  for (size_t n = 0; n < COUNT_OF(indices); n++)
    indices[n] = p->sees_indices ? (int32_t)draw(p, 300) : -1;
  const int32_t *placed = stage_in(&p->arrays, indices, sizeof indices, 4);
  float *centers_m =
      stage_out(&p->arrays, COUNT_OF(indices) * sizeof(float[VH_BLOCK_VOXELS][3]), 4);
  return PLAY(p, vh_grid_voxel_centers(p->grid, placed, COUNT_OF(indices), centers_m));
}

static vh_status find(player *p) {
  int32_t keys[DRAWN_KEYS][3], unseen[DRAWN_KEYS];
  draw_keys(p, keys);
  const int32_t *placed = stage_in(&p->arrays, keys, sizeof keys, 4);
  int32_t *indices =
      p->sees_indices ? stage_out(&p->arrays, DRAWN_KEYS * sizeof *indices, 4) : unseen;
  return PLAY(p, vh_map_find(vh_grid_map(p->grid), placed, DRAWN_KEYS, indices));
}

static vh_status stats(player *p) {
  vh_grid_stats got = {.struct_size = sizeof got};
  const vh_status status = PLAY(p, vh_grid_get_stats(p->grid, &got));
  const uint64_t counts[] = {got.blocks, got.halvings}; /* a failed frame may leave empty regions */
  see(p, counts, sizeof counts);
  if (p->options.memory_budget_bytes) CHECK_EQUAL(got.bytes, p->counted->bytes - p->tracker_bytes);
  return status;
}

static vh_status save(player *p) {
  p->seen = file_digest(p->grid);
  return VH_OK;
}

const turn readings[] = {{"mesh", mesh, 1},
                         {"mesh_part", mesh_part, 1},
                         {"update_mesh", update_mesh, 1},
                         {"mark_changed", mark_changed, 1},
                         {"cast", cast, 2},
                         {"query", query, 2},
                         {"occupancy", occupancy, 1},
                         {"channel", channel, 1},
                         {"distances", distances, 1},
                         {"list_blocks", list_blocks, 1},
                         {"get_blocks", get_blocks, 1},
                         {"centers", centres, 1},
                         {"find", find, 1},
                         {"stats", stats, 1},
                         {"save", save, 1}};
const size_t reading_count = COUNT_OF(readings);
