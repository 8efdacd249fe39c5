/* Ray casts against analytic surfaces and a plain march, and what must not change them. */
#include "pair.h"
#include "views.h"

static vec ray_direction(const vh_raycast *view, size_t pixel, vec *eye) {
  const vh_camera *c = &view->camera;
  const size_t u = pixel % (size_t)c->width, v = pixel / (size_t)c->width;
  const double shown_x = ((double)u - c->cx) / c->fx, shown_y = ((double)v - c->cy) / c->fy;
  double x = shown_x, y = shown_y;
  for (int i = 0; i < 40; i++) { /* OpenCV's fixed-point inverse */
    const double r2 = x * x + y * y, radial = 1 + r2 * (c->k1 + r2 * (c->k2 + r2 * c->k3));
    const double dx = 2 * c->p1 * x * y + c->p2 * (r2 + 2 * x * x);
    y = (shown_y - c->p1 * (r2 + 2 * y * y) - 2 * c->p2 * x * y) / radial;
    x = (shown_x - dx) / radial;
  }
  *eye = pose_apply(view->world_from_camera, (vec){0, 0, 0});
  return minus(pose_apply(view->world_from_camera, (vec){x, y, 1}), *eye);
}

/* ---- A ball's exact distances ---- */

static void ball_rule(const void *argument, const int32_t *voxel, uint32_t fields[FIELDS]) {
  const scene *ball = argument;
  const vec at = {(voxel[0] + 0.5) * VOXEL_M, (voxel[1] + 0.5) * VOXEL_M,
                  (voxel[2] + 0.5) * VOXEL_M};
  const double distance = (length(minus(at, ball->centre)) - ball->radius_m) / (4 * VOXEL_M);
  if (fabs(distance) > 1) return;
  const uint32_t samples = 50 + (uint32_t)(voxel[0] & 3) * 300;
  fields[SAMPLES] = fields[COLOR_SAMPLES] = samples;
  fields[DISTANCE_SUM] = (uint32_t)lround(samples * 127 * (1 + distance));
  for (int c = 0; c < 3; c++)
    fields[RED_SUM + c] = (uint32_t)lround(samples * scene_color(ball, at, c));
}

static vh_grid *ball_grid(vh_context *context, const scene *ball) {
  recipe r = {VOXEL_M, 4, .rule = ball_rule, .argument = ball};
  const double centre[3] = {ball->centre.x, ball->centre.y, ball->centre.z};
  for (int a = 0; a < 3; a++) {
    r.first[a] = (int32_t)floor(centre[a] / VOXEL_M / 8) - 3;
    r.last[a] = r.first[a] + 6;
  }
  return crafted_grid(context, &r);
}

static void check_is_blank(const vh_raycast *view, size_t pixel) {
  for (size_t i = 3 * pixel; i < 3 * pixel + 3; i++)
    CHECK(view->vertices[i] == 0 && view->normals[i] == 0 && !view->colors[i],
          "pixel %zu has no depth, but is not blank", pixel);
}

/* Rays that graze the ball may hit or miss; all others must do as geometry says. */
static void check_shows_ball(const vh_raycast *view, const scene *ball) {
  size_t checked = 0;
  for (size_t pixel = 0; pixel < pixels_of(view); pixel++) {
    vec eye;
    const vec ray = ray_direction(view, pixel, &eye), to_centre = minus(ball->centre, eye);
    const double passes = length(cross(to_centre, unit(ray))), got = view->depth_m[pixel];
    if (got == 0) check_is_blank(view, pixel);
    if (passes > ball->radius_m + VOXEL_M || dot(to_centre, ray) < 0)
      CHECK(got == 0, "pixel %zu hits beside the ball", pixel);
    if (passes > 0.85 * ball->radius_m || dot(to_centre, ray) < 0) continue;
    const double chord = sqrt(ball->radius_m * ball->radius_m - passes * passes);
    const double depth = (dot(to_centre, unit(ray)) - chord) / length(ray);
    CHECK(fabs(got - depth) < 0.06 * VOXEL_M, "pixel %zu is at %g m, not %g", pixel, got, depth);

    const vec point = add_scaled(eye, depth, ray), outward = unit(minus(point, ball->centre));
    vec vertex = vec_at(view->vertices, pixel), normal = vec_at(view->normals, pixel);
    if (view->in_camera_frame) {
      vertex = pose_apply(view->world_from_camera, vertex);
      normal = minus(pose_apply(view->world_from_camera, normal), eye);
    }
    const double rounding = view->in_camera_frame ? 0 : 1e-7 * length(point);
    CHECK(length(minus(vertex, point)) < 0.08 * VOXEL_M + rounding, "vertex %zu is off", pixel);
    CHECK(length(minus(normal, outward)) < 0.06, "normal %zu is off", pixel);
    CHECK(fabs(length(normal) - 1) < 1e-5, "normal %zu is not of unit length", pixel);
    for (int c = 0; c < 3; c++)
      CHECK(fabs(view->colors[3 * pixel + (size_t)c] - scene_color(ball, point, c)) < 0.9,
            "colour %zu is off", pixel);
    checked++;
  }
  CHECK(checked > pixels_of(view) / 20, "only %zu pixels show the ball", checked);
}

TEST_BOTH(raycast, shows_a_ball_through_any_camera) {
  const vh_camera plain = centred_camera(67, 45, 60);
  const struct {
    const char *name;
    vh_camera camera;
    vec offset;
  } cases[] = {
      {"plain", plain, {0.3, 0.2, -0.9}},
      {"mirrored", {67, 45, -60, -55, 30, 25}, {-0.8, 0.1, 0.5}},
      {"barrel", {67, 45, 60, 61, 20, 15, -0.25, 0.07, 0.01, -0.02, -0.005}, {0.1, 0.1, 0.5}},
      {"pincushion", {67, 45, 60, 61, 33, 22, 0.3, 0, 0, 0.01}, {0.4, 0.1, 0.2}},
      {"wide, from inside the band", centred_camera(67, 45, 9), {0.2, -0.2, 0.22}},
      {"from 30,000 voxels", centred_camera(67, 45, 40000), {400, -200, 400}},
      {"one pixel", centred_camera(1, 1, 60), {0, 0, -1}},
      {"more tiles than fit", centred_camera(900, 3, 900), {1, 0, 0}}};
  const vec centres[] = {{0.013, -0.007, 0.002}, {-150000.3, 90000.1, 3.7}};
  for (size_t place = 0; place < COUNT_OF(centres); place++) {
    const scene ball = {centres[place], 0.3};
    vh_grid *grid = ball_grid(context, &ball);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
      step("%s, place %zu", cases[i].name, place);
      const pose from = looking_at(ball.centre, cases[i].offset);
      vh_raycast view = view_from(&from, cases[i].camera);
      view.in_camera_frame = (i + place) % 2;
      view = cast_view(context, grid, view, PLAIN_IMAGES, (placement)(i % PLACEMENTS));
      check_shows_ball(&view, &ball);
      view_free(&view);
    }
    vh_grid_destroy(grid);
  }
}

TEST_BOTH(raycast, keeps_to_its_limits) {
  const scene ball = {{0, 0, 0}, 0.3};
  vh_grid *grid = ball_grid(context, &ball);
  const pose from = looking_at(ball.centre, (vec){0, 0.6, -0.8});
  const vh_raycast view = view_from(&from, centred_camera(64, 48, 70));
  vh_raycast all = cast_view(context, grid, view, 1 << DEPTH, ON_HOST), part = view;
  part.min_depth_m = 0.73, part.max_depth_m = 0.8;
  part = cast_view(context, grid, part, 1 << DEPTH, ON_HOST);
  CHECK_TRUE(count_hits(&part) > 100);
  for (size_t pixel = 0; pixel < pixels_of(&view); pixel++) {
    const float whole = all.depth_m[pixel], got = part.depth_m[pixel];
    if (whole < 0.73 || whole > 0.8) CHECK(got == 0, "pixel %zu is outside the depths", pixel);
    if (whole > 0.76 && whole < 0.799) CHECK(fabsf(got - whole) < 1e-3, "pixel %zu moved", pixel);
  }

  step("from inside, all surfaces are backs");
  const pose inside = looking_at(ball.centre, (vec){0, 0.1, 0.05});
  CHECK_EQUAL(hits_of(context, grid, view_from(&inside, view.camera)), 0);
  step("past the longest ray");
  const pose far = looking_at(ball.centre, (vec){0, 0, (VH_MAX_RAY_VOXELS + 30) * VOXEL_M});
  CHECK_EQUAL(hits_of(context, grid, view_from(&far, centred_camera(9, 9, 20000))), 0);
  step("past the fold of a lens");
  const pose close = looking_at(ball.centre, (vec){0, 0, 0.33});
  vh_raycast folded = view_from(&close, (vh_camera){41, 41, 20, 20, 20, 20, .k1 = -0.3});
  folded = cast_view(context, grid, folded, 1 << DEPTH, ON_HOST);
  CHECK_TRUE(folded.depth_m[0] == 0 && folded.depth_m[20 * 41 + 20] > 0);
  view_free(&all), view_free(&part), view_free(&folded);
  vh_grid_destroy(grid);
}

/* ---- Scattered blocks of noise, where any slip in skipping shows ---- */

typedef struct scatter {
  bool is_filled;  /* all else has one sample, so that no block is absent */
  uint32_t levels; /* distances reach this far from zero */
} scatter;

static void scatter_rule(const void *argument, const int32_t *voxel, uint32_t fields[FIELDS]) {
  const scatter *s = argument;
  const int32_t key[3] = {voxel[0] >> 3, voxel[1] >> 3, voxel[2] >> 3};
  const uint64_t pick = scramble((uint32_t)((key[0] * 64 + key[1]) * 64 + key[2] + 999999));
  rng r = {pick + (uint64_t)((voxel[0] & 7) + 8 * (voxel[1] & 7) + 64 * (voxel[2] & 7))};
  r.state = scramble(r.state);
  fields[SAMPLES] = s->is_filled;
  if (pick % 5 || random_below(&r, 2)) return;
  fields[SAMPLES] = fields[COLOR_SAMPLES] = 2;
  fields[DISTANCE_SUM] = 2 * (127 - s->levels + (uint32_t)random_below(&r, 2 * s->levels + 1));
  fields[GREEN_SUM] = (uint32_t)random_below(&r, 511);
}

static recipe scatter_recipe(const scatter *s) {
  return (recipe){VOXEL_M, 4, false, {-5, -5, -5}, {4, 4, 4}, scatter_rule, s};
}

/* Inside the blocks and outside, with wide and narrow cameras, some with a lens. */
static vh_raycast random_view(rng *r, pose *from) {
  const double reach = random_below(r, 2) ? 0.5 : 4;
  const vec offset = {random_between(r, -reach, reach), random_between(r, -reach, reach), reach};
  *from = looking_at((vec){random_between(r, -0.4, 0.4), 0.1, 0}, offset);
  vh_raycast view = view_from(from, centred_camera(61, 43, reach * random_between(r, 20, 70)));
  view.camera.k1 = random_below(r, 3) ? 0 : 0.01;
  view.min_views = 2;
  return view;
}

/* The first of the ray's samples, a voxel apart, that is behind a surface just after one in front.
 */
static double first_crossing(const recipe *r, vec eye, vec direction) {
  const int first = (int)fmax(length(eye) / VOXEL_M - 72, 0);
  bool was_front = false;
  for (int range = first; range < first + 144; range++) {
    const vec at = add_scaled(eye, range * VOXEL_M, direction);
    const int32_t voxel[3] = {(int32_t)floor(at.x / VOXEL_M), (int32_t)floor(at.y / VOXEL_M),
                              (int32_t)floor(at.z / VOXEL_M)};
    const voxel_fields f = fields_by_rule(r, voxel);
    const bool is_behind = f.of[DISTANCE_SUM] < 127 * f.of[SAMPLES];
    if (was_front && is_behind) return range * VOXEL_M;
    was_front = f.of[SAMPLES] && !is_behind;
  }
  return 0;
}

TEST_BOTH(raycast, misses_no_crossing_however_thin) {
  const scatter near_zero = {.levels = 39}; /* so that every stride in free space is one voxel */
  const recipe r = scatter_recipe(&near_zero);
  vh_grid *grid = crafted_grid(context, &r);
  rng random = {5};
  size_t hits = 0, wrong = 0;
  for (int i = 0; i < 12; i++) {
    pose from;
    vh_raycast view = cast_view(context, grid, random_view(&random, &from), 1 << DEPTH, ON_DEVICE);
    for (size_t pixel = 0; pixel < pixels_of(&view); pixel++) {
      vec eye;
      const vec ray = ray_direction(&view, pixel, &eye);
      const double want = first_crossing(&r, eye, unit(ray));
      const double past = (view.depth_m[pixel] * length(ray) - want) / VOXEL_M;
      hits += want > 0, wrong += past < -2.51 || past > 1.51;
    }
    view_free(&view);
  }
  /* Floats round a few samples into the next voxel, and refining may leave the observed ones. */
  CHECK(hits > 10000 && wrong < hits / 200, "%zu of %zu hits are wrong", wrong, hits);
  vh_grid_destroy(grid);
}

TEST_BOTH(raycast, has_the_same_bits_with_no_space_to_skip_and_on_any_device) {
  const scatter sparse = {false, 127}, filled = {true, 127};
  const recipe recipes[2] = {scatter_recipe(&sparse), scatter_recipe(&filled)};
  vh_context *cpu = open_cpu(1);
  vh_grid *reference = crafted_grid(cpu, &recipes[0]);
  vh_grid *grids[2] = {crafted_grid(context, &recipes[0]), crafted_grid(context, &recipes[1])};
  rng random = {7};
  for (int i = 0; i < 32; i++) {
    step("view %d", i);
    pose from;
    vh_raycast want = random_view(&random, &from);
    want.in_camera_frame = i % 3 == 0;
    want = cast_view(cpu, reference, want, ALL_IMAGES, ON_HOST);
    CHECK_TRUE(count_hits(&want) > 20);
    const unsigned some = 1 + (unsigned)random_below(&random, ALL_IMAGES);
    const placement where = (placement)(i % PLACEMENTS);
    check_same_images(cast_view(context, grids[0], want, some, where), &want, some);
    /* Depth alone takes a shorter way. */
    check_same_images(cast_view(context, grids[0], want, 1 << DEPTH, where), &want, 1 << DEPTH);
    for (int g = 0; g < 2; g++)
      check_same_images(cast_view(context, grids[g], want, PLAIN_IMAGES, where), &want,
                        PLAIN_IMAGES);
    view_free(&want);
  }
  vh_grid_destroy(reference), vh_grid_destroy(grids[0]), vh_grid_destroy(grids[1]);
  vh_context_destroy(cpu);
}

/* More tiles than a GPU starts at once, which it therefore orders; the last ones are cut off. */
TEST_BOTH(raycast, has_the_same_bits_in_a_large_view_of_odd_size) {
  const scatter sparse = {false, 127};
  const recipe r = scatter_recipe(&sparse);
  vh_context *cpu = open_cpu(1);
  vh_grid *reference = crafted_grid(cpu, &r), *grid = crafted_grid(context, &r);
  const pose from = looking_at((vec){0, 0.1, 0}, (vec){0.3, -0.2, 1.5});
  vh_raycast want = cast_view(cpu, reference, view_from(&from, centred_camera(613, 301, 400)),
                              PLAIN_IMAGES, ON_HOST);
  CHECK_TRUE(count_hits(&want) > 50000);
  check_same_images(cast_view(context, grid, want, PLAIN_IMAGES, ON_DEVICE), &want, PLAIN_IMAGES);
  view_free(&want);
  vh_grid_destroy(reference), vh_grid_destroy(grid);
  vh_context_destroy(cpu);
}
