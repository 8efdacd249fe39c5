/* Reading channels by queries, ray casts and meshes, against the scene that was labelled. */
#include "grid/optics.h"
#include "probes.h"

enum { CLASSES = 200, BALL = 150, WALL = 199, SIZE = 70, COLUMNS = 48, ROWS = 36, VIEWS = 5 };

static const vec centre = {0.3, 0.1, -0.2};

static bool is_on_ball(vec point) { return length(minus(point, centre)) < 0.25; }

/* Linear in the position, so that interpolation can find it. */
static double feature_at(vec point, size_t k) {
  return dot(minus(point, centre), unit((vec){sin((double)k), cos((double)k), 0.5}));
}

/* Stands in for a network that sees the colour camera's view at a low resolution. A quarter of the
 * pixels, other ones in each view, have a wrong label. */
static void fuse_view(vh_grid *grid, size_t number) {
  const scene s = ball_and_wall(centre);
  const sensor with = {centred_camera(128, 96, 120), .color_camera = centred_camera(96, 72, 80)};
  const pose from = looking_at(centre, (vec){0.05 * (double)number - 0.1, 0.02, -0.8});
  const vh_camera *c = &with.color_camera;
  const sensor coarse = {{COLUMNS, ROWS, c->fx / 2, c->fy / 2, c->cx / 2 - 0.25, c->cy / 2 - 0.25}};
  vh_frame frame = render(&s, &with, from, 1), seen = render(&s, &coarse, from, 1);
  static uint8_t labels[ROWS][COLUMNS];
  static float vectors[ROWS][COLUMNS][SIZE];
  for (int v = 0; v < ROWS; v++)
    for (int u = 0; u < COLUMNS; u++) {
      const vec ray = lens_ray(&coarse.camera, u, v);
      const vec point = pose_apply(from.m, add_scaled((vec){0}, frame_depth_m(&seen, u, v), ray));
      labels[v][u] = is_on_ball(point) ? BALL : WALL;
      if (scramble(number << 20 | (size_t)(v * COLUMNS + u)) % 4 == 0)
        labels[v][u] = (uint8_t)((size_t)(u + v) + number);
      for (size_t k = 0; k < SIZE; k++) vectors[v][u][k] = (float)feature_at(point, k);
    }
  const vh_channel_image images[2] = {
      {labels, VH_ELEMENT_UINT8, COLUMNS, ROWS, .spans_color = true},
      {vectors, VH_ELEMENT_FLOAT32, COLUMNS, ROWS, .spans_color = true}};
  frame.channel_images = images, frame.channel_image_count = 2;
  OK(vh_grid_fuse(grid, &frame));
  frame_free(&frame), frame_free(&seen);
}

static vh_grid *labelled_grid(vh_context *context) {
  const vh_channel channels[2] = {{VH_CHANNEL_LABELS, CLASSES}, {VH_CHANNEL_FEATURES, SIZE, 2, 1}};
  vh_grid *grid =
      open_grid(context, PROBED_VOXEL_M,
                (vh_grid_options){.channels = channels, .channel_count = 2, .capacity = 16});
  for (size_t i = 0; i < VIEWS; i++) fuse_view(grid, i);
  return grid;
}

typedef struct found {
  size_t count;
  vh_channel_values of[2];
} found;

static found found_create(size_t count) {
  return (found){count,
                 {{sizeof(vh_channel_values), 0, allocate(count, 4), allocate(count, 4),
                   allocate(count * CLASSES, 4), allocate(count, 4)},
                  {sizeof(vh_channel_values), 1, .features = allocate(count * SIZE, 4)}}};
}

static void found_free(found *f) {
  for (vh_channel_values *v = f->of; v < f->of + 2; v++)
    free(v->labels), free(v->confidences), free(v->features), free(v->weights);
}

/* `depths` may be NULL. */
static void check_found(const found *f, const float *points, const float *depths) {
  const vh_channel_values *votes = &f->of[0];
  size_t hits = 0, right = 0, on_ball = 0;
  double error = 0;
  for (size_t i = 0; i < f->count; i++) {
    const float *shares = votes->features + i * CLASSES;
    if (depths && !depths[i]) {
      CHECK_TRUE(votes->labels[i] == -1 && !votes->confidences[i] && !votes->weights[i]);
      CHECK_TRUE(!shares[BALL] && !f->of[1].features[i * SIZE]);
      continue;
    }
    CHECK_TRUE(votes->labels[i] >= 0 && votes->weights[i] > 0.99 &&
               votes->weights[i] < VIEWS + 0.01);
    double total = 0, most = 0;
    for (size_t k = 0; k < CLASSES; k++) total += shares[k], most = fmax(most, shares[k]);
    CHECK_TRUE(fabs(total - 1) < 1e-5 && shares[votes->labels[i]] == most &&
               fabs(votes->confidences[i] - most) < 1e-6);
    const vec point = vec_at(points, i);
    hits++, on_ball += is_on_ball(point);
    right += votes->labels[i] == (is_on_ball(point) ? BALL : WALL);
    for (size_t k = 0; k < SIZE; k++)
      error += fabs(f->of[1].features[i * SIZE + k] - feature_at(point, k));
  }
  CHECK(on_ball > 200 && right > hits * 9 / 10, "%zu of %zu labels are right", right, hits);
  CHECK(error < PROBED_VOXEL_M * SIZE * (double)hits, "the mean error is %g",
        error / SIZE / (double)hits);
}

static found found_on_mesh(const vh_grid *grid, const vh_mesh *mesh) {
  found f = found_create(mesh->vertex_count);
  for (size_t c = 0; c < 2; c++) OK(vh_grid_mesh_channel(grid, mesh, &f.of[c]));
  return f;
}

static void check_ray_casts(vh_context *context, vh_grid *grid) {
  enum { PIXELS = 70 * 50 };
  static float depths[PIXELS], vertices[3 * PIXELS];
  const pose from = looking_at(centre, (vec){0.03, -0.04, -0.9});
  vh_raycast view = {sizeof view, centred_camera(70, 50, 55), from.m, .depth_m = depths,
                     .vertices = vertices};
  view.camera.k1 = 0.1;
  found f = found_create(PIXELS);
  for (size_t c = 0; c < 2; c++) OK(vh_grid_raycast_channel(grid, &view, &f.of[c]));
  check_found(&f, vertices, depths);
  CHECK_TRUE(!depths[0]);

  stage s = {context, ON_DEVICE};
  view.world_from_camera = stage_in(&s, from.m, sizeof from.m, 8);
  view.depth_m = view.vertices = NULL;
  int32_t *labels = stage_out(&s, sizeof(int32_t[PIXELS]), 4);
  OK(vh_grid_raycast_channel(grid, &view, SIZED(vh_channel_values, 0, labels)));
  CHECK_ROWS("labels alone", stage_read(&s, labels), f.of[0].labels, PIXELS, 4);
  stage_free(&s), found_free(&f);
}

TEST_BOTH(labels, voxels_carry_labels_and_features_to_meshes_ray_casts_and_queries) {
  vh_context *cpu = open_cpu(1);
  vh_grid *grid = labelled_grid(context), *twin = reloaded(cpu, grid, (vh_grid_options){0});
  vh_mesh *mesh = extract(grid, 1);
  found got = found_on_mesh(grid, mesh), want = found_on_mesh(twin, mesh);
  check_found(&got, mesh->positions, NULL);
  CHECK_ROWS("shares", got.of[0].features, want.of[0].features, got.count, sizeof(float[CLASSES]));
  CHECK_ROWS("features", got.of[1].features, want.of[1].features, got.count, sizeof(float[SIZE]));
  check_ray_casts(context, grid);

  step("where there is nothing");
  const float points[] = {NAN, 0, 0, 1e30f, 0, 0, 0.3f, 0.1f, -0.2f};
  found none = found_create(3);
  for (size_t c = 0; c < 2; c++) OK(vh_grid_query_channel(grid, points, 3, &none.of[c]));
  for (size_t i = 0; i < 3; i++) CHECK_TRUE(none.of[0].labels[i] == -1 && !none.of[0].weights[i]);

  step("after a merge that resamples");
  const pose nudge = {{1, -0.01, 0, 0.003, 0.01, 1, 0, -0.004, 0, 0, 1, 0.005, 0, 0, 0, 1}};
  OK(vh_grid_clear(grid));
  OK(vh_grid_merge(grid, twin, nudge.m));
  vh_mesh_destroy(mesh), found_free(&got);
  mesh = extract(grid, 1), got = found_on_mesh(grid, mesh);
  check_found(&got, mesh->positions, NULL);
  found_free(&got), found_free(&want), found_free(&none), vh_mesh_destroy(mesh);
  vh_grid_destroy(grid), vh_grid_destroy(twin), vh_context_destroy(cpu);
}
