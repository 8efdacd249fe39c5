/* Queries at points against interpolation in doubles, and surface points. */
#include "mesh.h"
#include "views.h"

#define VOXEL_M 0.03125 /* a power of two, so that points can lie exactly on voxels' borders */
#define LEVEL_M (3 * VOXEL_M / 127)

enum { POINTS = 6000 };

typedef struct answer {
  bool observed;
  double distance_m, weight, gradient[3], color[3], shares[8];
  int32_t voxels[8][3];
} answer;

static double mean_m(const voxel_fields *f) {
  return ((double)f->of[DISTANCE_SUM] / f->of[SAMPLES] - 127) * LEVEL_M;
}

static void model_gradient(const voxel_fields *corners, double (*factors)[3], answer *want) {
  for (int a = 0; a < 3; a++) {
    double rise = 0, total = 0;
    for (int k = 0; k < 8; k++) {
      const voxel_fields *from = &corners[k], *to = &corners[k | 1 << a];
      if (from == to || !from->of[SAMPLES] || !to->of[SAMPLES]) continue;
      const double share = factors[k][(a + 1) % 3] * factors[k][(a + 2) % 3];
      rise += share * (mean_m(to) - mean_m(from)), total += share;
    }
    want->gradient[a] = total > 0 ? rise / total / VOXEL_M : 0;
  }
}

static answer model(const recipe *r, const float *point, uint32_t min_views) {
  answer want = {0};
  int32_t own[3];
  for (int a = 0; a < 3; a++) {
    if (!(fabsf(point[a]) < 1000)) return want;
    own[a] = (int32_t)floor(point[a] / VOXEL_M);
  }
  want.observed = fields_by_rule(r, own).of[SAMPLES] >= min_views;
  if (!want.observed) return want;
  voxel_fields corners[8];
  double factors[8][3], total = 0, colored = 0;
  for (int k = 0; k < 8; k++) {
    for (int a = 0; a < 3; a++) {
      want.voxels[k][a] = (int32_t)floor(point[a] / VOXEL_M - 0.5) + (k >> a & 1);
      factors[k][a] = 1 - fabs(point[a] / VOXEL_M - 0.5 - want.voxels[k][a]);
    }
    corners[k] = fields_by_rule(r, want.voxels[k]);
    if (corners[k].of[SAMPLES] < min_views) corners[k] = (voxel_fields){{0}};
    if (corners[k].of[SAMPLES]) want.shares[k] = factors[k][0] * factors[k][1] * factors[k][2];
    total += want.shares[k], colored += corners[k].of[COLOR_SAMPLES] ? want.shares[k] : 0;
  }
  for (int k = 0; k < 8; k++) {
    const uint32_t *f = corners[k].of;
    for (int c = 0; c < 3 && f[COLOR_SAMPLES]; c++)
      want.color[c] += want.shares[k] / colored * f[RED_SUM + c] / f[COLOR_SAMPLES];
    want.shares[k] /= total;
    if (f[SAMPLES]) want.distance_m += want.shares[k] * mean_m(&corners[k]);
    want.weight += want.shares[k] * f[SAMPLES];
  }
  for (int c = 0; c < 3 && colored == 0; c++) want.color[c] = 128;
  model_gradient(corners, factors, &want);
  return want;
}

/* The arrays of the result are the stage's. */
static vh_query ask(stage *s, const vh_grid *grid, const float *points, int min_views) {
  const size_t n = POINTS;
  const vh_query q = {sizeof q,
                      stage_in(s, points, 12 * n, 4),
                      n,
                      min_views,
                      stage_out(s, n, 1),
                      stage_out(s, 4 * n, 4),
                      stage_out(s, 12 * n, 4),
                      stage_out(s, 4 * n, 4),
                      stage_out(s, 3 * n, 1),
                      stage_out(s, 64 * n, 8),
                      stage_out(s, 32 * n, 4)};
  OK(vh_grid_query(grid, &q));
  return (vh_query){.observed = (bool *)stage_read(s, q.observed),
                    .distances_m = (float *)stage_read(s, q.distances_m),
                    .gradients = (float *)stage_read(s, q.gradients),
                    .weights = (float *)stage_read(s, q.weights),
                    .colors = (uint8_t *)stage_read(s, q.colors),
                    .voxels = (int64_t *)stage_read(s, q.voxels),
                    .voxel_weights = (float *)stage_read(s, q.voxel_weights)};
}

#define CHECK_NEAR(got, want, within)                                                              \
  CHECK(fabs((double)(got) - (want)) <= (within), "point %zu: %s is %g, not %g", i, #got,          \
        (double)(got), want)

static void check_point(const vh_query *got, size_t i, const answer *want, const snapshot *blocks) {
  CHECK_EQUAL(got->observed[i], want->observed);
  CHECK_NEAR(got->distances_m[i], want->distance_m, 1e-6);
  CHECK_NEAR(got->weights[i], want->weight, 1e-5 * want->weight);
  for (size_t a = 0; a < 3; a++) {
    CHECK_NEAR(got->gradients[3 * i + a], want->gradient[a], 2e-3);
    CHECK_NEAR(got->colors[3 * i + a], want->color[a], 0.55);
  }
  for (size_t k = 0; k < 8; k++) {
    CHECK_NEAR(got->voxel_weights[8 * i + k], want->shares[k], 1e-5);
    CHECK_EQUAL(got->voxels[8 * i + k] >= 0, want->shares[k] > 0);
    if (got->voxels[8 * i + k] < 0) continue;
    int32_t voxel[3];
    voxel_of_number(blocks, got->voxels[8 * i + k], voxel);
    CHECK_ROWS("the voxel", voxel, want->voxels[k], 3, sizeof *voxel);
  }
}

/* Some on voxels' borders, and some that are nowhere. None is level with a voxel's centre. */
static float *random_points(void) {
  const float strange[] = {NAN, INFINITY, -INFINITY, 3e38f, -1e12f, 0x1p26f};
  float *points = allocate(POINTS, sizeof(float[3]));
  rng r = {3};
  for (size_t i = 0; i < 3 * (size_t)POINTS; i++) {
    const double in_voxel = random_below(&r, 4) ? random_between(&r, -0.49, 0.49) : 0;
    points[i] = (float)(((double)random_below(&r, 36) - 18 + in_voxel) * VOXEL_M);
    if (!random_below(&r, 200)) points[i] = strange[random_below(&r, COUNT_OF(strange))];
  }
  return points;
}

TEST_BOTH(query, interpolates_among_observed_voxels) {
  float *points = random_points();
  vh_context *cpu = open_cpu(1);
  for (int round = 0; round < PLACEMENTS; round++) {
    step("round %d", round);
    const noise voxels = {(uint64_t)round, round % 2 ? 65535 : 4};
    const recipe r = {VOXEL_M, 3, false, {-2, -2, -2}, {1, 1, 1}, noise_rule, &voxels};
    vh_grid *grid = crafted_grid(context, &r), *reference = crafted_grid(cpu, &r);
    snapshot blocks = snapshot_take(grid);
    stage s = {context, (placement)round, {1}}, on_cpu = {cpu, ON_HOST};
    const vh_query got = ask(&s, grid, points, round),
                   same = ask(&on_cpu, reference, points, round);
    size_t observed = 0;
    for (size_t i = 0; i < POINTS; i++) {
      const answer want = model(&r, points + 3 * i, (uint32_t)VH_MAX(round, 1));
      check_point(&got, i, &want, &blocks);
      observed += want.observed;
    }
    CHECK_TRUE(observed > POINTS / 8 && observed < POINTS / 2 + POINTS / 4);
    CHECK_ROWS("distances", got.distances_m, same.distances_m, POINTS, 4);
    CHECK_ROWS("gradients", got.gradients, same.gradients, POINTS, 12);
    CHECK_ROWS("weights", got.weights, same.weights, POINTS, 4);
    CHECK_ROWS("colours", got.colors, same.colors, POINTS, 3);
    stage_free(&s), stage_free(&on_cpu), snapshot_free(&blocks);
    vh_grid_destroy(grid), vh_grid_destroy(reference);
  }
  vh_context_destroy(cpu);
  free(points);
}

TEST_BOTH(query, measures_from_a_fused_wall_and_refuses_bad_requests) {
  const scene wall = {.wall_normal = {0, 0, -1}};
  const pose facing = {{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, -1, 0, 0, 0, 1}};
  vh_frame frame = render(&wall, &(sensor){centred_camera(32, 32, 40)}, facing, 1);
  vh_grid *grid = open_grid(context, VOXEL_M, (vh_grid_options){.depth_only = true});
  OK(vh_grid_fuse(grid, &frame));
  /* At a voxel's centre, behind the wall, and hidden by it. */
  const float points[] = {VOXEL_M / 2, VOXEL_M / 2, (float)(-1.5 * VOXEL_M), 0, 0.1f, 0.03f, 0,
                          0,           0.2f};
  float distances[3], gradients[9];
  bool observed[3];
  vh_query q = {sizeof q, points, 3, 0, observed, distances, gradients};
  OK(vh_grid_query(grid, &q));
  CHECK_TRUE(observed[0] && observed[1] && !observed[2]);
  for (size_t i = 0; i < 2; i++) {
    CHECK_NEAR(distances[i], -(double)points[3 * i + 2], 6e-4);
    CHECK_TRUE(length(minus(vec_at(gradients, i), wall.wall_normal)) < 0.03);
  }

  INVALID(vh_grid_query(NULL, &q));
  INVALID(vh_grid_query(grid, NULL));
  INVALID(vh_grid_query(grid, &(vh_query){sizeof q, NULL, 1}));
  INVALID(vh_grid_query(grid, &(vh_query){sizeof q, points, SIZE_MAX}));
  INVALID(vh_grid_query(grid, &(vh_query){sizeof q, points, 1, -1}));
  INVALID(vh_grid_query(grid, &(vh_query){sizeof q, points, 1, .colors = (uint8_t *)distances}));
  CHECK_MESSAGE("depth_only");
  OK(vh_grid_query(grid, &(vh_query){sizeof q}));
  frame_free(&frame);
  vh_grid_destroy(grid);
}

TEST_BOTH(query, surface_points_are_the_vertices_of_the_mesh) {
  const noise voxels = {1, 30};
  const recipe r = {VOXEL_M, 3, false, {-1, -1, -1}, {1, 1, 1}, noise_rule, &voxels};
  vh_grid *grid = crafted_grid(context, &r);
  vh_mesh *mesh = extract(grid, 2), *points = NULL;
  const vh_mesh_options options = {sizeof options, .min_views = 2, .points_only = true};
  OK(vh_grid_extract_mesh(grid, &options, &points));
  const size_t count = mesh->vertex_count;
  CHECK_TRUE(count > 1000 && points->vertex_count == count);
  CHECK_TRUE(points->triangle_count == 0 && !points->triangles);
  CHECK_ROWS("positions", points->positions, mesh->positions, count, 12);
  CHECK_ROWS("normals", points->normals, mesh->normals, count, 12);
  CHECK_ROWS("colours", points->colors, mesh->colors, count, 3);
  vh_mesh_destroy(mesh), vh_mesh_destroy(points);
  vh_grid_destroy(grid);
}
