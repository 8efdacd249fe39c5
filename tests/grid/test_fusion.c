/* Voxels against the brute-force model, and against the same frames fused in other ways. */
#include "mesh.h"
#include "model.h"

typedef struct trial {
  const char *name;
  double voxel_size_m;
  sensor sensor;
  vh_grid_options options;
  vec centre;
  double range_m; /* default 0.8 */
  double skew;    /* the most that an entry of the rotation is off by */
  bool aligned;   /* the camera's axes are the grid's */
} trial;

static pose draw_pose(const trial *t, rng *r) {
  vec side = {0, 0, -1};
  side.x = random_between(r, -0.4, 0.4);
  side.y = random_between(r, -0.4, 0.4);
  pose p = looking_at(t->centre,
                      add_scaled((vec){0, 0, 0}, t->range_m > 0 ? t->range_m : 0.8, unit(side)));
  for (size_t i = 0; i < 9; i++) {
    double *entry = &p.m[i / 3 * 4 + i % 3];
    *entry = t->aligned ? i % 4 == 0 : *entry + random_between(r, -t->skew, t->skew);
  }
  return p;
}

/* A CPU with one thread gets the same frames, and must give the very same blocks. Returns
 * their number. */
static size_t run_trial(vh_context *context, const trial *t, size_t frames, uint64_t seed) {
  scenario("%s, seed %llu", t->name, (unsigned long long)seed);
  rng r = {seed};
  scene s = ball_and_wall(t->centre);
  vh_context *cpu = open_cpu(1);
  vh_grid *grid = open_grid(context, t->voxel_size_m, t->options);
  vh_grid *on_cpu = open_grid(cpu, t->voxel_size_m, t->options);
  grid_model model = grid_model_create(t->voxel_size_m, t->options);
  for (size_t i = 0; i < frames; i++) {
    placement where = (placement)((seed + i) % PLACEMENTS);
    step("frame %zu, %s arrays", i, placement_names[where]);
    vh_frame frame = render(&s, &t->sensor, draw_pose(t, &r), seed + i);
    fuse_placed(context, grid, &frame, where);
    OK(vh_context_wait(context));
    OK(vh_grid_fuse(on_cpu, &frame));
    grid_model_fuse(&model, &frame);
    grid_model_check(&model, grid);
    frame_free(&frame);
  }
  step("against one CPU thread");
  check_same_blocks(grid, on_cpu);
  vh_mesh *mesh = extract(on_cpu, 1);
  check_mesh_equals(context, grid, 1, mesh);
  vh_mesh_destroy(mesh);
  grid_model_destroy(&model);
  size_t blocks = stats_of(grid).blocks;
  vh_grid_destroy(grid), vh_grid_destroy(on_cpu);
  vh_context_destroy(cpu);
  return blocks;
}

TEST_BOTH(grid, geometry_matches_the_model) {
  const vh_camera usual = centred_camera(67, 45, 70);
  const sensor plain = {.camera = usual, .max_depth_m = 1.5};
  const trial trials[] = {
      {"tilted", 0.02, .sensor = plain},
      {"along the axes", 0.02, plain, .aligned = true},
      {"not quite orthonormal", 0.02, plain, .skew = 2e-4},
      {"negative fy", 0.02, .sensor = {.camera = {67, 45, 70, -72, .cx = 33.2, .cy = 21.9}}},
      {"negative fx, centre outside", 0.02,
       .sensor = {.camera = {40, 45, -70, 72, .cx = -5.5, .cy = 21.9}}},
      {"wide pixels", 0.01, .sensor = {centred_camera(5, 4, 6), .percent_missing = 30}},
      {"one pixel", 0.01, .sensor = {centred_camera(1, 1, 1.5), .max_depth_m = 1.5}},
      {"narrow pixels", 0.04, .sensor = {centred_camera(333, 250, 400), .noise_m = 0.01}},
      {"wide angle", 0.04, .sensor = {centred_camera(64, 48, 15), .max_depth_m = 1.25}},
      {"scattered readings", 0.015, .sensor = {usual, .noise_m = 0.4, .percent_missing = 97}},
      {"every pixel a cliff", 0.02, .sensor = {usual, .noise_m = 0.3}},
      {"truncation 1", 0.02, plain, .options = {.truncation_voxels = 1}},
      {"truncation 2.5", 0.02, plain, .options = {.truncation_voxels = 2.5, .capacity = 1}},
      {"truncation 32", 0.02, plain, .options = {.truncation_voxels = 32}},
      {"camera in the band", 0.02, plain, .range_m = 0.23},
      {"voxels larger than the scene", 0.5, .sensor = plain},
      {"1 km away", 0.02, plain, .centre = {1000, -999.3, 0.1}},
      {"at the edge of the range", 0.02, plain, .centre = {-159990, 159990, 159990}},
      {"fixed capacity", 0.02, plain,
       .options = {.fixed_capacity = true, .capacity = 1500, .max_pixels = (size_t)67 * 45}}};
  for (size_t i = 0; i < COUNT_OF(trials); i++) run_trial(context, &trials[i], 2, i);
}

TEST_BOTH(grid, formats_match_the_model) {
  const vh_camera camera = centred_camera(41, 30, 50);
  const sensor sensors[] = {
      {camera, VH_DEPTH_UINT16, VH_COLOR_BGR8, .depth_padding = 2, .color_padding = 1},
      {camera, VH_DEPTH_UINT16, VH_COLOR_RGBA8, .units_per_m = 5000, .color_padding = 3},
      /* At this scale 65535 would be a reading, were it not for its meaning. */
      {camera, VH_DEPTH_UINT16, VH_COLOR_BGRA8, .units_per_m = 60000, .percent_missing = 20},
      /* Many readings are exactly at the limit, which they do not pass. */
      {camera, VH_DEPTH_UINT16, .units_per_m = 20, .max_depth_m = 1},
      {camera, VH_DEPTH_FLOAT32, VH_COLOR_RGB8, .percent_missing = 30},
      {camera, VH_DEPTH_FLOAT32, VH_COLOR_BGRA8, .depth_padding = 12, .color_padding = 28},
      {camera, VH_DEPTH_FLOAT32, .units_per_m = 1000, .max_depth_m = 0.75},
      {camera, VH_DEPTH_FLOAT32, .no_color = true},
      {centred_camera(64, 32, 70), VH_DEPTH_UINT16, VH_COLOR_RGBA8, .depth_padding = 128}};
  for (size_t i = 0; i < COUNT_OF(sensors) + 2; i++) {
    char name[32];
    trial t = {name, 0.03, .sensor = sensors[i % COUNT_OF(sensors)]};
    t.options.depth_only = i >= COUNT_OF(sensors);
    (void)snprintf(name, sizeof name, "sensor %zu%s", i % COUNT_OF(sensors),
                   t.options.depth_only ? ", depth only" : "");
    run_trial(context, &t, 3, i);
  }
}

static vh_camera with_lens(vh_camera c, double k1, double k2, double p1, double p2, double k3) {
  c.k1 = k1, c.k2 = k2, c.p1 = p1, c.p2 = p2, c.k3 = k3;
  return c;
}

TEST_BOTH(grid, lenses_masks_and_colour_cameras_match_the_model) {
  const vh_camera usual = centred_camera(67, 45, 70), coarse = centred_camera(9, 7, 8);
  const vh_camera kinect = with_lens(usual, 0.26, -0.95, -0.005, 0.003, 1.16);
  const vh_camera barrel = with_lens(centred_camera(90, 70, 85), -0.3, 0.08, 0, 0, 0);
  const vh_camera folding = with_lens(centred_camera(40, 30, 60), -0.5, 0, 0, 0, 0);
  const vh_camera flipped = {50, 40, 60, -55, 20.3, 25.1, .k1 = 0.4, .p1 = 0.03, .p2 = -0.02};
  const trial trials[] = {
      {"a Kinect's lens", 0.02, .sensor = {kinect}},
      {"tangential, negative fy", 0.02, .sensor = {flipped}},
      {"wide, scattered pixels", 0.01,
       .sensor = {with_lens(coarse, -0.22, 0.03, 0.004, 0, 0), .percent_missing = 60}},
      {"wide pixels at a fold", 0.02,
       .sensor = {with_lens(centred_camera(30, 24, 22), -0.4, 0, 0, 0, 0), .percent_missing = 90}},
      {"blocks that reach past a fold", 0.12, .sensor = {folding}},
      {"a fold in the image", 0.04, .sensor = {with_lens(usual, -0.7, 0, 0, 0, 0)}},
      {"a mask", 0.02, .sensor = {usual, .percent_masked = 60}},
      {"larger colour", 0.02, .sensor = {usual, .color_camera = centred_camera(130, 99, 160)}},
      {"colour elsewhere", 0.02, .sensor = {usual, .color_offset = {0.1, -0.03, 0.02}}},
      {"colour with the ball behind it", 0.02, .sensor = {usual, .color_offset = {0, 0.01, 0.85}}},
      {"colour past a fold", 0.04,
       .sensor = {centred_camera(64, 48, 22), .max_depth_m = 1.5, .color_camera = folding}},
      {"all at once", 0.02,
       .sensor = {kinect, VH_DEPTH_FLOAT32, VH_COLOR_BGRA8, .color_padding = 5,
                  .percent_masked = 20, .color_camera = barrel, .color_offset = {-0.05, 0, 0}}}};
  for (size_t i = 0; i < COUNT_OF(trials); i++) run_trial(context, &trials[i], 2, i);
}

TEST_BOTH(grid, two_distorted_cameras_find_the_true_wall_and_its_colours) {
  scene s = ball_and_wall((vec){0, 0, 0});
  s.radius_m = 0;
  const sensor with = {with_lens(centred_camera(160, 120, 150), -0.25, 0.05, 0.01, -0.01, 0),
                       .color_camera =
                           with_lens(centred_camera(200, 200, 100), 0.15, 0, -0.01, 0, 0),
                       .color_offset = {0.1, 0.05, 0}};
  vh_frame frame = render(&s, &with, looking_at(s.centre, (vec){0.1, 0.1, -0.4}), 1);
  vh_grid *grid = open_grid(context, 0.01, (vh_grid_options){0});
  OK(vh_grid_fuse(grid, &frame));
  vh_mesh *mesh = extract(grid, 1);
  CHECK_TRUE(mesh->vertex_count > 4000);
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    const vec p = vec_at(mesh->positions, i);
    CHECK_TRUE(fabs(dot(p, s.wall_normal) + s.wall_behind_m) < 0.003);
    for (int c = 0; c < 3; c++)
      CHECK_TRUE(fabs(mesh->colors[3 * i + (size_t)c] - scene_color(&s, p, c)) < 4);
  }
  vh_mesh_destroy(mesh);
  vh_grid_destroy(grid);
  frame_free(&frame);
}

TEST_BOTH(large_grid, thousands_of_new_blocks_in_a_frame) {
  const trial t = {"4 mm voxels",
                   0.004,
                   {centred_camera(640, 480, 525), .noise_m = 0.002},
                   .options = {.capacity = 100}};
  CHECK_TRUE(run_trial(context, &t, full_size(context) ? 2 : 1, 1) > 3000);
}

TEST_CUDA(large_grid, a_frame_of_two_million_pixels) {
  const trial t = {"1901 x 1075", 0.02, {centred_camera(1901, 1075, 1500), .noise_m = 0.01}};
  CHECK_TRUE(run_trial(context, &t, 1, 1) > 30);
}

TEST_BOTH(grid, order_threads_and_capacity_change_no_bit) {
  enum { FRAMES = 6 };
  const trial t = {"", 0.015,
                   .sensor = {centred_camera(120, 90, 110), .noise_m = 0.01, .percent_missing = 5}};
  rng r = {7};
  scene s = ball_and_wall(t.centre);
  vh_context *cpu = open_cpu(1);
  vh_grid *first = open_grid(cpu, t.voxel_size_m, t.options);
  vh_frame frames[FRAMES];
  for (size_t i = 0; i < FRAMES; i++) {
    frames[i] = render(&s, &t.sensor, draw_pose(&t, &r), i);
    OK(vh_grid_fuse(first, &frames[i]));
  }
  vh_mesh *mesh = extract(first, 1);
  CHECK_TRUE(mesh->triangle_count > 10000);

  const vh_grid_options variants[] = {{.capacity = 1},
                                      {.capacity = 9001},
                                      {.fixed_capacity = true, .capacity = stats_of(first).blocks}};
  for (size_t v = 0; v < 2 * COUNT_OF(variants); v++) {
    bool shuffled = v % 2;
    scenario("variant %zu%s", v / 2, shuffled ? ", shuffled" : "");
    vh_context *own = open_context(
        (vh_context_options){.device = info_of(context).device, .threads = 2 + (int)v});
    vh_grid *grid = open_grid(own, t.voxel_size_m, variants[v / 2]);
    size_t *order = random_order(&r, FRAMES);
    for (size_t i = 0; i < FRAMES; i++) {
      fuse_placed(own, grid, &frames[shuffled ? order[i] : i], (placement)(i % PLACEMENTS));
      /* Neither may leave a trace in the frames that follow. */
      if (i == 2) vh_mesh_destroy(extract(grid, 1));
      if (i == 3 && v < 4) OK(vh_grid_reserve(grid, stats_of(grid).capacity + 777));
    }
    OK(vh_context_wait(own));
    (shuffled ? check_same_voxels : check_same_blocks)(grid, first);
    check_mesh_equals(own, grid, 1, mesh);
    free(order);
    vh_grid_destroy(grid);
    vh_context_destroy(own);
  }
  for (size_t i = 0; i < FRAMES; i++) frame_free(&frames[i]);
  vh_grid_destroy(first);
  vh_context_destroy(cpu);
  vh_mesh_destroy(mesh);
}
