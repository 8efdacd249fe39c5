/* Merging grids, exactly and by resampling. */
#include "crafted.h"
#include "pair.h"
#include "support/squeeze.h"

static pose shift_by(double x, double y, double z) {
  return (pose){{1, 0, 0, x * VOXEL_M, 0, 1, 0, y * VOXEL_M, 0, 0, 1, z * VOXEL_M, 0, 0, 0, 1}};
}

/* ---- On one lattice ---- */

static void check_merging_is_fusing(vh_context *context, vh_context *other_context) {
  pair p = pair_open(context, (vh_grid_options){.capacity = 3});
  vh_grid *other = open_grid(other_context, VOXEL_M, (vh_grid_options){.capacity = 3});
  OK(vh_grid_merge(p.grid, other, NULL));
  CHECK_EQUAL(stats_of(p.grid).blocks, 0);
  pair_fuse(&p, &p.frames[0]);
  for (int i = 0; i < 2; i++) {
    OK(vh_grid_fuse(other, &p.frames[i]));
    OK(vh_grid_fuse(p.expected, &p.frames[i]));
  }
  OK(vh_grid_merge(p.grid, other, NULL));
  vh_grid_destroy(other);
  check_saves_as(p.grid, saved_grid(p.expected));
  OK(vh_grid_merge(p.grid, p.grid, NULL));
  for (int i = 0; i < 4; i++) OK(vh_grid_fuse(p.expected, &p.frames[i / 2]));
  OK(vh_grid_fuse(p.grid, &p.frames[1]));
  check_saves_as(p.grid, saved_grid(p.expected));
  pair_close(&p);
}

/* Two boxes of noise, of which the second is turned and shifted by whole voxels. */
typedef struct overlay {
  recipe parts[2];
  int32_t shift[3];
  bool turned; /* x to y, y to -x */
  uint64_t *halvings;
} overlay;

static void overlay_rule(const void *argument, const int32_t *voxel, uint32_t fields[FIELDS]) {
  const overlay *o = argument;
  const int32_t x = voxel[0] - o->shift[0], y = voxel[1] - o->shift[1];
  const int32_t moved[3] = {o->turned ? y : x, o->turned ? -1 - x : y, voxel[2] - o->shift[2]};
  for (int part = 0; part < 2; part++) {
    const recipe *r = &o->parts[part];
    const int32_t *at = part ? moved : voxel;
    uint32_t own[FIELDS] = {0};
    bool inside = true;
    for (int a = 0; a < 3; a++) inside &= at[a] >> 3 >= r->first[a] && at[a] >> 3 <= r->last[a];
    if (inside) r->rule(r->argument, at, own);
    for (int f = 0; f < (r->depth_only ? RED_SUM : FIELDS); f++) fields[f] += own[f];
  }
  if (fields[SAMPLES] <= 65535) return;
  ++*o->halvings;
  const uint32_t counts[2] = {fields[SAMPLES], fields[COLOR_SAMPLES]};
  for (int f = 0; f < FIELDS; f++) {
    const uint64_t count = counts[f >= RED_SUM];
    if (count) fields[f] = (uint32_t)(fields[f] * ((count + 1) / 2) / count);
  }
}

static void check_overlay(vh_context *context, int variant) {
  const noise noises[2] = {{1, 50000}, {2, 50000}};
  uint64_t halvings = 0;
  const overlay o = {{{VOXEL_M, 3, variant == 2, {-1, -1, -1}, {1, 1, 0}, noise_rule, &noises[0]},
                      {VOXEL_M, 3, variant == 3, {-2, -1, -1}, {1, 0, 1}, noise_rule, &noises[1]}},
                     {variant ? -3 : 8, variant ? 5 : 0, variant ? 1 : -8},
                     variant == 1,
                     &halvings};
  pose moved = shift_by(o.shift[0], o.shift[1], o.shift[2]);
  if (o.turned) moved.m[0] = moved.m[5] = cos(M_PI / 2), moved.m[1] = -1, moved.m[4] = 1;
  vh_grid *grid = crafted_grid(context, &o.parts[0]), *other = crafted_grid(context, &o.parts[1]);
  vh_grid *want = crafted_grid(
      context, &(recipe){VOXEL_M, 3, variant == 2, {-3, -3, -3}, {3, 3, 3}, overlay_rule, &o});
  OK(vh_grid_merge(grid, other, moved.m));
  check_same_voxels(grid, want);
  CHECK_EQUAL(stats_of(grid).blocks, stats_of(want).blocks);
  CHECK_TRUE(halvings > 0);
  CHECK_EQUAL(stats_of(grid).halvings, halvings);

  vh_grid_destroy(other);
  const blob file = saved_grid(grid);
  OK(load_bytes(context, file, (vh_grid_options){.capacity = 1}, &other));
  OK(vh_grid_clear(want));
  OK(vh_grid_merge(want, other, NULL));
  CHECK_EQUAL(stats_of(want).halvings, halvings);
  check_saves_as(want, file);
  vh_grid_destroy(grid), vh_grid_destroy(other), vh_grid_destroy(want);
}

TEST_BOTH(merge, on_one_lattice_sums_are_added_exactly) {
  vh_context *cpu = open_cpu(2);
  step("one context");
  check_merging_is_fusing(context, context);
  step("two contexts");
  check_merging_is_fusing(context, cpu);
  check_merging_is_fusing(cpu, context);
  vh_context_destroy(cpu);
  for (int variant = 0; variant < 4; variant++) {
    step("overlay %d", variant);
    check_overlay(context, variant);
  }
}

/* ---- Resampled ---- */

static const scene ball = {{0.13, -0.07, 0.05}, 0.25};
enum { BALL_SAMPLES = 30 };

/* The ball's true distances and colours, in voxels of VOXEL_M with a truncation of 4. */
static void ball_rule(const void *unused, const int32_t *voxel, uint32_t fields[FIELDS]) {
  (void)unused;
  const vec at = {(voxel[0] + 0.5) * VOXEL_M, (voxel[1] + 0.5) * VOXEL_M,
                  (voxel[2] + 0.5) * VOXEL_M};
  const double distance = (length(minus(at, ball.centre)) - ball.radius_m) / (4 * VOXEL_M);
  if (fabs(distance) > 1) return;
  fields[SAMPLES] = fields[COLOR_SAMPLES] = BALL_SAMPLES;
  fields[DISTANCE_SUM] = (uint32_t)lround(BALL_SAMPLES * 127 * (1 + distance));
  for (int c = 0; c < 3; c++)
    fields[RED_SUM + c] = (uint32_t)lround(BALL_SAMPLES * scene_color(&ball, at, c));
}

static const recipe ball_recipe = {VOXEL_M, 4, false, {-3, -3, -3}, {3, 3, 3}, ball_rule};

/* Where a point was before the rigid motion. */
static vec moved_back(const pose *by, vec point) {
  const double *m = by->m;
  const vec d = minus(point, (vec){m[3], m[7], m[11]});
  return (vec){dot(d, (vec){m[0], m[4], m[8]}), dot(d, (vec){m[1], m[5], m[9]}),
               dot(d, (vec){m[2], m[6], m[10]})};
}

/* Every voxel well inside both bands is there, and has the distance of its own centre. */
static void check_ball_voxels(const vh_grid *grid, const pose *by, double size_m, double band_m) {
  snapshot s = snapshot_take(grid);
  const vec centre = pose_apply(by->m, ball.centre);
  const int32_t reach = (int32_t)(0.33 / size_m),
                middle[3] = {(int32_t)(centre.x / size_m), (int32_t)(centre.y / size_m),
                             (int32_t)(centre.z / size_m)};
  for (int32_t side = 2 * reach + 1, n = 0; n < side * side * side; n++) {
    const int32_t x = middle[0] + n % side - reach, y = middle[1] + n / side % side - reach;
    const int32_t z = middle[2] + n / side / side - reach;
    const vec at = {(x + 0.5) * size_m, (y + 0.5) * size_m, (z + 0.5) * size_m};
    const double distance = length(minus(at, centre)) - ball.radius_m;
    if (fabs(distance) > fmin(2 * VOXEL_M, 0.95 * band_m)) continue;
    const block b = snapshot_find(&s, (const int32_t[]){x >> 3, y >> 3, z >> 3});
    const int voxel = (x & 7) + 8 * (y & 7) + 64 * (z & 7);
    CHECK_EQUAL(block_field(b, voxel, SAMPLES), BALL_SAMPLES);
    const double got = (block_field(b, voxel, DISTANCE_SUM) / (127.0 * BALL_SAMPLES) - 1) * band_m;
    CHECK(fabs(got - distance) < 0.03 * VOXEL_M, "a distance of %g is %g", distance, got);
  }
  snapshot_free(&s);
}

static void check_ball_mesh(vh_grid *grid, const pose *by) {
  vh_mesh *mesh = extract(grid, BALL_SAMPLES);
  CHECK_TRUE(isinf(check_mesh_is_sound(mesh, ball.centre)));
  vec drift = {0, 0, 0};
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    const vec at = moved_back(by, vec_at(mesh->positions, i)), out = minus(at, ball.centre);
    drift = add_scaled(drift, 3 * (length(out) - ball.radius_m) / (double)mesh->vertex_count,
                       unit(out));
    for (int c = 0; c < 3; c++)
      CHECK(fabs(mesh->colors[3 * i + (size_t)c] - scene_color(&ball, at, c)) < 1,
            "vertex %zu has the wrong colour", i);
  }
  CHECK(length(drift) < 0.005 * VOXEL_M, "the ball is displaced by %g m", length(drift));
  vh_mesh_destroy(mesh);
}

TEST_BOTH(merge, resampling_displaces_nothing) {
  const struct {
    pose by;
    double size_m, truncation_voxels;
  } cases[] = {{shift_by(0.5, -0.25, 3), VOXEL_M, 4},
               {shift_by(0, 0, 0), VOXEL_M, 2.5},
               {looking_at((vec){0.3, 0.1, -0.2}, (vec){1, 0.9, -1.1}), VOXEL_M, 4},
               {looking_at((vec){-300, 200, 100}, (vec){-0.2, 0.3, 1}), 0.4 * VOXEL_M, 3},
               {looking_at((vec){0, 0, 0}, (vec){0.5, -0.3, 0.1}), 1.2 * VOXEL_M, 5}};
  vh_context *cpu = open_cpu(1);
  vh_grid *other = crafted_grid(context, &ball_recipe);
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    step("case %zu", i);
    const double size_m = cases[i].size_m;
    const vh_grid_options options = {.truncation_voxels = cases[i].truncation_voxels,
                                     .capacity = 9};
    vh_grid *grid = open_grid(context, size_m, options), *twin = open_grid(cpu, size_m, options);
    OK(vh_grid_merge(grid, other, cases[i].by.m));
    OK(vh_grid_merge(twin, other, cases[i].by.m));
    check_same_blocks(grid, twin);
    check_ball_voxels(grid, &cases[i].by, size_m, options.truncation_voxels * size_m);
    check_ball_mesh(grid, &cases[i].by);
    const blob file = saved_grid(grid); /* which holds no block of zeros, and no impossible sum */
    CHECK_EQUAL(file.count / (RECORD_KEY_BYTES + 16 * VH_BLOCK_VOXELS), stats_of(grid).blocks);
    free(file.data);
    vh_grid_destroy(grid), vh_grid_destroy(twin);
  }
  vh_grid_destroy(other);
  vh_context_destroy(cpu);
}

/* ---- Failures ---- */

typedef struct attempt {
  pair p;
  vh_grid *other;
  pose by;
} attempt;

static vh_status try_merge(void *subject) {
  const attempt *a = subject;
  return vh_grid_merge(a->p.grid, a->other, a->by.m);
}

static void check_unchanged(void *subject) { pair_check(&((attempt *)subject)->p); }

static void check_refused(attempt *a, pose by, vh_status status, const char *message) {
  a->by = by;
  CHECK_STATUS(try_merge(a), status);
  CHECK_MESSAGE(message);
  check_unchanged(a);
}

TEST_BOTH(merge, a_failed_merge_changes_nothing) {
  vh_context *limited = open_limited(context);
  attempt a = {pair_open(limited, (vh_grid_options){.capacity = 1}),
               crafted_grid(context, &ball_recipe), shift_by(0.3, 20, 0)};
  pair_fuse(&a.p, &a.p.frames[0]);
  CHECK_TRUE(squeeze(limited, try_merge, check_unchanged, &a) > 3);
  OK(vh_grid_merge(a.p.expected, a.other, a.by.m));
  check_unchanged(&a);
  const size_t needed = stats_of(a.p.grid).blocks;
  pair_close(&a.p);
  vh_context_destroy(limited);

  step("a fixed capacity");
  a.p = pair_open(
      context,
      (vh_grid_options){.capacity = needed - 1, .fixed_capacity = true, .max_pixels = PIXELS});
  pair_fuse(&a.p, &a.p.frames[0]);
  check_refused(&a, a.by, VH_ERROR_FULL, "reserve");
  OK(vh_grid_reserve(a.p.grid, needed));
  OK(try_merge(&a));
  OK(vh_grid_merge(a.p.expected, a.other, a.by.m));

  step("bad arguments");
  check_refused(&a, shift_by(NAN, 0, 0), VH_ERROR_INVALID_ARGUMENT, "finite");
  check_refused(&a, (pose){{2, [5] = 2, [10] = 2, [15] = 1}}, VH_ERROR_INVALID_ARGUMENT, "rigid");
  vh_grid *far = open_grid(context, VOXEL_M, (vh_grid_options){.capacity = 1});
  OK(vh_grid_merge(far, a.other, shift_by(0, 0, -7e6).m));
  vh_grid_destroy(a.other), a.other = far;
  check_refused(&a, shift_by(0, 0, 7e6 - (8 << 20)), VH_ERROR_INVALID_ARGUMENT, "from the origin");
  vh_grid_destroy(a.other);
  a.other = open_grid(context, 4.1 * VOXEL_M, (vh_grid_options){.capacity = 1});
  check_refused(&a, shift_by(0, 0, 0), VH_ERROR_INVALID_ARGUMENT, "factor of 4");
  INVALID(vh_grid_merge(a.other, NULL, NULL));
  vh_grid_destroy(a.other);
  pair_close(&a.p);
}

TEST_CPU(merge, voxels_too_large_for_the_others_band_are_refused) {
  vh_grid *fine = open_grid(context, 0.01, (vh_grid_options){0});
  vh_grid *twice = open_grid(context, 0.02, (vh_grid_options){0});
  vh_grid *thrice = open_grid(context, 0.03, (vh_grid_options){0});
  OK(vh_grid_merge(twice, fine, NULL));
  INVALID(vh_grid_merge(thrice, fine, NULL));
  CHECK_MESSAGE("truncation");
  vh_grid_destroy(fine), vh_grid_destroy(twice), vh_grid_destroy(thrice);
}
