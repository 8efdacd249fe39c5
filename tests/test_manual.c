/* The short snippets that the manual quotes, each run on a wall 1 m ahead of the camera. */
#include "support/harness.h"

#define check(call) OK(call) /* as the examples call it */

enum { WIDTH = 640, HEIGHT = 480, PIXELS = WIDTH * HEIGHT };

static const double pose[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
static const vh_camera camera = {33, 33, .fx = 50, .fy = 50, .cx = 16, .cy = 16};
enum { VIEW_PIXELS = 33 * 33, MIDDLE = VIEW_PIXELS / 2 };

/* Fuses the wall `times` times into a new grid, and gives its frame. */
static vh_grid *fuse_wall(vh_context *context, int times, vh_frame *fused) {
  static uint16_t depth_mm[PIXELS];
  static uint8_t rgb[3 * PIXELS];
  for (size_t i = 0; i < PIXELS; i++) depth_mm[i] = 1000, rgb[3 * i] = 200;
  vh_grid *grid = NULL;
  check(vh_grid_create(context, 0.02, NULL, &grid));

  vh_frame frame = {.struct_size = sizeof frame,
                    .camera = {640, 480, .fx = 585, .fy = 585, .cx = 320, .cy = 240},
                    .world_from_camera = pose, /* 16 doubles, row-major, in metres */
                    .depth = depth_mm,
                    .color = rgb};
  check(vh_grid_fuse(grid, &frame));

  for (int i = 1; i < times; i++) check(vh_grid_fuse(grid, &frame));
  if (fused) *fused = frame;
  return grid;
}

static vh_mesh mesh_counts(vh_grid *grid) {
  vh_mesh *mesh = NULL;
  check(vh_grid_extract_mesh(grid, NULL, &mesh));
  const vh_mesh counts = {mesh->vertex_count, mesh->triangle_count};
  vh_mesh_destroy(mesh);
  return counts;
}

static void remove_and_move(vh_context *context) {
  vh_frame frame;
  vh_grid *grid = fuse_wall(context, 1, &frame);
  const double better_pose[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0.5, 0, 0, 0, 1};

  check(vh_grid_move_frame(grid, &frame, better_pose)); /* removes it, and fuses it there */
  frame.world_from_camera = better_pose;
  check(vh_grid_remove_frame(grid, &frame)); /* as if it had never been fused */

  CHECK_EQUAL(mesh_counts(grid).vertex_count, 0);
  vh_grid_destroy(grid);
}

/* ---- Meshes ---- */

static size_t whole_mesh(vh_grid *grid) {
  vh_mesh_options options = {sizeof options, .min_views = 3};
  vh_mesh *mesh = NULL;
  check(vh_grid_extract_mesh(grid, &options, &mesh));
  size_t triangles = mesh->triangle_count; /* in mesh->positions, normals, colors, triangles */
  vh_mesh_destroy(mesh);
  return triangles;
}

static size_t surface_points(vh_grid *grid) {
  vh_mesh_options options = {sizeof options, .points_only = true};
  vh_mesh *points = NULL;
  check(vh_grid_extract_mesh(grid, &options, &points));
  size_t count = points->vertex_count; /* in points->positions, normals, colors */
  vh_mesh_destroy(points);
  return count;
}

static size_t shown_pieces, shown_triangles; /* right as long as no piece comes twice */

static void viewer_drop(const int32_t key[3]) {
  CHECK_EQUAL(key[2], 6);
  shown_pieces--;
}

static void viewer_replace(const int32_t key[3], const float *positions, size_t vertex_count,
                           const int32_t *triangles, size_t triangle_count) {
  CHECK_EQUAL(key[2], 6);
  for (size_t i = 0; i < vertex_count; i++) CHECK_TRUE(fabsf(positions[3 * i + 2] - 1) < 1e-3f);
  for (size_t i = 0; i < 3 * triangle_count; i++) CHECK_TRUE((size_t)triangles[i] < vertex_count);
  shown_pieces++, shown_triangles += triangle_count;
}

static void refresh_viewer(vh_grid *grid) {
  vh_mesh_update *update = NULL;
  check(vh_grid_update_mesh(grid, NULL, &update));
  for (size_t i = 0; i < update->removed_count; i++) viewer_drop(update->removed + 3 * i);
  for (size_t i = 0; i < update->piece_count; i++) {
    const vh_mesh_piece *piece = &update->pieces[i];
    const float *positions = update->mesh.positions + 3 * (size_t)piece->first_vertex;
    const int32_t *triangles = update->mesh.triangles + 3 * (size_t)piece->first_triangle;
    viewer_replace(piece->key, positions, piece->vertex_count, triangles, piece->triangle_count);
  }
  vh_mesh_update_destroy(update);
}

static void keep_nearby(vh_grid *grid, const double camera_position_m[3]) {
  /* Keep only the 5 m around the camera. */
  check(vh_grid_erase_ball(grid, camera_position_m, 5, VH_SIDE_OUTSIDE));
}

static vh_grid *save_and_load(vh_context *context, const vh_grid *grid, const char *file_name) {
  vh_grid *loaded = NULL;
  check(vh_grid_save(grid, file_name));
  check(vh_grid_load(context, file_name, NULL, &loaded));
  CHECK_EQUAL(remove(file_name), 0);
  return loaded;
}

static void meshes(vh_context *context) {
  vh_grid *grid = fuse_wall(context, 3, NULL);
  const vh_mesh counts = mesh_counts(grid);
  CHECK_TRUE(counts.triangle_count > 0);
  CHECK_EQUAL(whole_mesh(grid), counts.triangle_count);
  CHECK_EQUAL(surface_points(grid), counts.vertex_count);

  vh_grid *loaded = save_and_load(context, grid, temporary_path("room.vhg").text);
  CHECK_EQUAL(whole_mesh(loaded), counts.triangle_count);
  vh_grid_destroy(loaded);

  keep_nearby(grid, (double[3]){0, 0, 0});
  refresh_viewer(grid);
  CHECK_EQUAL(shown_triangles, counts.triangle_count);
  keep_nearby(grid, (double[3]){9, 0, 0});
  refresh_viewer(grid);
  CHECK_EQUAL(shown_pieces, 0);
  vh_grid_destroy(grid);
}

/* ---- Ray casts and queries ---- */

static void cast(vh_grid *grid, const double *world_from_camera) {
  float depth_m[VIEW_PIXELS], normals[3 * VIEW_PIXELS];
  uint8_t colors[3 * VIEW_PIXELS];

  vh_raycast view = {sizeof view, camera, world_from_camera};
  view.depth_m = depth_m, view.normals = normals, view.colors = colors;
  check(vh_grid_raycast(grid, &view));

  const size_t at = MIDDLE;
  CHECK_TRUE(fabsf(depth_m[at] - 1) < 1e-3f && normals[3 * at + 2] < -0.99f);
  CHECK_EQUAL(colors[3 * at], 200);
}

/* The caller's own value for each voxel is its z, so the wall's is 1. */
static void cast_own_values(vh_grid *grid, size_t pixel) {
  static int64_t voxels[8 * VIEW_PIXELS];
  static float voxel_weights[8 * VIEW_PIXELS];
  check(vh_grid_raycast(grid, &(vh_raycast){sizeof(vh_raycast), camera, pose, .voxels = voxels,
                                            .voxel_weights = voxel_weights}));
  float *mine = allocate(vh_map_capacity(vh_grid_map(grid)) * VH_BLOCK_VOXELS, sizeof *mine);
  for (size_t k = 8 * pixel; k < 8 * pixel + 8; k++) {
    float centers_m[VH_BLOCK_VOXELS][3];
    CHECK_TRUE(voxels[k] >= 0);
    check(vh_grid_voxel_centers(grid, &(int32_t){(int32_t)(voxels[k] / VH_BLOCK_VOXELS)}, 1,
                                centers_m[0]));
    mine[voxels[k]] = centers_m[voxels[k] % VH_BLOCK_VOXELS][2];
  }

  float value = 0;
  for (size_t k = 8 * pixel; k < 8 * pixel + 8; k++)
    if (voxels[k] >= 0) value += voxel_weights[k] * mine[voxels[k]];

  CHECK(fabsf(value - 1) < 1e-3f, "the value is %g", value);
  free(mine);
}

static void query_points(const vh_grid *grid) {
  const float points[] = {0, 0, 0.97f, 0, 0, 0.2f};
  const size_t count = 2;
  bool observed[2];
  float distances_m[2], gradients[6];

  vh_query query = {sizeof query, points, count};
  query.observed = observed, query.distances_m = distances_m, query.gradients = gradients;
  check(vh_grid_query(grid, &query));

  CHECK_TRUE(observed[0] && !observed[1]);
  CHECK_TRUE(fabsf(distances_m[0] - 0.03f) < 1e-3f && fabsf(gradients[2] + 1) < 0.05f);
}

TEST_BOTH(manual, snippets_do_what_it_says) {
  remove_and_move(context);
  meshes(context);
  vh_grid *grid = fuse_wall(context, 1, NULL);
  cast(grid, pose);
  cast_own_values(grid, MIDDLE);
  query_points(grid);
  vh_grid_destroy(grid);
}
