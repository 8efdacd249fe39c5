/* Blank frames, clearing, fixed capacity, capture and the limit of the sums. */
#include "pair.h"
#include "support/device.h"
#include "support/squeeze.h"

#include <voxhash/raycast.h>

static void check_mesh_is_empty(const pair *p, int min_views) {
  check_mesh_equals(p->context, p->grid, min_views, &(vh_mesh){0});
}

static void check_colors_without_images(vh_context *context) {
  for (int depth_only = 0; depth_only < 2; depth_only++) {
    step("no colour image, depth_only %d", depth_only);
    pair p = pair_open(context, (vh_grid_options){.depth_only = depth_only});
    vh_frame frame = p.frames[0];
    frame.color = NULL;
    pair_fuse(&p, &frame);
    vh_mesh *mesh = extract(p.grid, 0);
    check_mesh_is_sound(mesh, (vec){0, 0, 0});
    CHECK_EQUAL(mesh->colors == NULL, depth_only);
    for (size_t i = 0; mesh->colors && i < 3 * mesh->vertex_count; i++)
      CHECK(mesh->colors[i] == mesh->colors[0] && mesh->colors[i] % 255, "vertex %zu is not grey",
            i / 3);
    vh_map_stats stats = {.struct_size = sizeof stats};
    OK(vh_map_get_stats(vh_grid_map(p.grid), &stats));
    CHECK_EQUAL(stats.value_bytes, (size_t)4096 * VH_BLOCK_VOXELS * (depth_only ? 8 : 16));
    vh_mesh_destroy(mesh);
    pair_close(&p);
  }
}

TEST_BOTH(grid, blank_frames_min_views_and_clear) {
  pair p = pair_open(context, (vh_grid_options){.capacity = 10});
  step("a blank frame");
  check_mesh_is_empty(&p, 1);
  pair_fuse(&p, &p.blank);
  CHECK_EQUAL(stats_of(p.grid).blocks, 0);
  check_mesh_is_empty(&p, 1);

  step("one place seen twice and another once");
  pair_fuse(&p, &p.frames[0]);
  pair_fuse(&p, &p.frames[0]);
  vh_mesh *seen_twice = extract(p.expected, 1);
  CHECK_TRUE(seen_twice->triangle_count > 0);
  OK(vh_grid_fuse(p.grid, &p.blank));
  pair_check(&p);
  pair_fuse(&p, &p.frames[1]);
  vh_mesh *both = extract(p.grid, 0);
  CHECK_TRUE(both->triangle_count > seen_twice->triangle_count);
  check_mesh_equals(context, p.grid, 2, seen_twice);
  check_mesh_is_empty(&p, 3);
  check_mesh_is_empty(&p, 65535);
  vh_mesh_destroy(both), vh_mesh_destroy(seen_twice);

  size_t capacity = stats_of(p.grid).capacity, held = 0;
  for (int cycle = 0; cycle < 4; cycle++) {
    step("clearing, cycle %d", cycle);
    OK(vh_grid_clear(p.grid));
    CHECK_TRUE(stats_of(p.grid).blocks == 0 && stats_of(p.grid).capacity == capacity);
    check_mesh_is_empty(&p, 1);
    vh_grid *fresh = open_grid(context, VOXEL_M, (vh_grid_options){.capacity = capacity});
    OK(vh_grid_fuse(fresh, &p.frames[cycle % 2]));
    OK(vh_grid_fuse(p.grid, &p.frames[cycle % 2]));
    check_same_blocks(p.grid, fresh);
    vh_grid_destroy(fresh);
    if (cycle > 1) CHECK_EQUAL(info_of(context).bytes_in_use, held);
    held = info_of(context).bytes_in_use;
    CHECK_TRUE(stats_of(p.grid).bytes > capacity * VH_BLOCK_VOXELS * 16 &&
               stats_of(p.grid).bytes <= held);
  }
  pair_close(&p);
  check_colors_without_images(context);
}

/* A fixed grid that is one block short of holding both frames. */
static pair open_one_short(vh_context *context) {
  pair p = pair_open(context, (vh_grid_options){.capacity = 1});
  for (size_t i = 0; i < 2; i++) OK(vh_grid_fuse(p.grid, &p.frames[i]));
  vh_grid_options options = {
      .capacity = stats_of(p.grid).blocks - 1, .fixed_capacity = true, .max_pixels = PIXELS};
  pair_close(&p);
  return pair_open(context, options);
}

static void check_latched(pair *p, vh_status status) {
  CHECK_STATUS(vh_context_wait(p->context), status);
  OK(vh_context_wait(p->context));
  pair_check(p);
}

TEST_BOTH(grid, a_frame_that_does_not_fit_changes_nothing) {
  pair p = open_one_short(context);
  pair_fuse(&p, &p.frames[0]);
  step("a frame of new blocks only");
  fuse_placed(context, p.grid, &p.frames[1], ON_DEVICE);
  check_latched(&p, VH_ERROR_FULL);

  step("a frame that also sees old blocks");
  const scene s = ball_and_wall((vec){0, 0, 0});
  const sensor wide = {.camera = centred_camera(WIDTH, HEIGHT, 20)};
  vh_frame overlapping = render(&s, &wide, looking_at(s.centre, (vec){0.3, -0.2, -1}), 1);
  OK(vh_grid_fuse(p.grid, &overlapping));
  check_latched(&p, VH_ERROR_FULL);
  frame_free(&overlapping);

  step("frames that fit, afterwards");
  pair_fuse(&p, &p.frames[0]);
  OK(vh_grid_reserve(p.grid, stats_of(p.grid).capacity + 1));
  pair_fuse(&p, &p.frames[1]);
  CHECK_EQUAL(stats_of(p.grid).blocks, stats_of(p.grid).capacity);

  step("a frame past max_pixels");
  vh_frame large = p.frames[0];
  large.camera.height++;
  INVALID(vh_grid_fuse(p.grid, &large));
  CHECK_MESSAGE("max_pixels");
  pair_close(&p);
}

typedef struct captured {
  pair *p;
  vh_frame placed;
  vh_grid *growing, *cleared;
} captured;

static void fuse_captured(void *argument) {
  const captured *c = argument;
  if (is_gpu(c->p->context)) {
    vh_mesh *mesh = NULL;
    CHECK_STATUS(vh_grid_fuse(c->p->grid, &c->p->frames[0]), VH_ERROR_CAPTURE);
    CHECK_STATUS(vh_grid_fuse(c->growing, &c->placed), VH_ERROR_CAPTURE);
    CHECK_STATUS(vh_grid_extract_mesh(c->p->grid, NULL, &mesh), VH_ERROR_CAPTURE);
  }
  OK(vh_grid_fuse(c->p->grid, &c->placed));
  OK(vh_grid_clear(c->cleared));
  OK(vh_grid_fuse(c->cleared, &c->placed));
}

TEST_BOTH(capture, fusion_replays_with_new_images_and_poses) {
  pair p = open_one_short(context);
  stage s = {.context = context, .where = ON_DEVICE};
  vh_frame *source = &p.frames[0];
  captured c = {&p, frame_place(&s, source, true),
                open_grid(context, VOXEL_M, (vh_grid_options){0}),
                open_grid(context, VOXEL_M, (vh_grid_options){.fixed_capacity = true})};
  recording r = record(context, fuse_captured, &c);
  double *pose_x = (double *)&source->world_from_camera[3];
  for (int round = 0; round < 6; round++) {
    step("replay %d", round);
    bool fits = round != 1;
    if (round == 1 || round == 2) frame_swap(source, &p.frames[1]);
    if (round == 4 || round == 5) frame_swap(source, &p.blank);
    if (round > 2) *pose_x += 0.013;
    stage_refresh(&s);
    replay(&r);
    if (fits) OK(vh_grid_fuse(p.expected, source));
    check_latched(&p, fits ? VH_OK : VH_ERROR_FULL);
    OK(vh_grid_clear(c.growing));
    OK(vh_grid_fuse(c.growing, source));
    check_same_blocks(c.cleared, c.growing);
  }
  const double bad_positions[] = {NAN, 1e9};
  for (size_t i = 0; i < COUNT_OF(bad_positions) && is_gpu(context); i++) {
    step("a camera at x = %g, which only the device can see", bad_positions[i]);
    *pose_x = bad_positions[i];
    stage_refresh(&s);
    replay(&r);
    check_latched(&p, VH_ERROR_INVALID_ARGUMENT);
  }
  recording_free(&r);
  stage_free(&s);
  vh_grid_destroy(c.growing), vh_grid_destroy(c.cleared);
  pair_close(&p);
}

/* Returns the number of voxels observed. `once` holds one sample of the frame that `got` holds
 * `times` of, or, if that is 0, half as many as a voxel can. */
static size_t check_multiple(const vh_grid *grid, const snapshot *once, uint32_t times) {
  snapshot got = snapshot_take(grid);
  size_t observed = 0;
  for (size_t n = 0; n < once->blocks * VH_BLOCK_VOXELS; n++) {
    const int32_t *key = snapshot_key(once, n / VH_BLOCK_VOXELS);
    block a = snapshot_find(&got, key), b = snapshot_find(once, key);
    int voxel = (int)(n % VH_BLOCK_VOXELS);
    observed += block_field(b, voxel, SAMPLES);
    for (int f = 0; f < FIELDS; f++) {
      uint32_t count = times ? times : block_field(a, voxel, f < RED_SUM ? SAMPLES : COLOR_SAMPLES);
      int64_t sum = block_field(a, voxel, f), sample = block_field(b, voxel, f);
      bool right = times ? sum == sample * count
                         : llabs(sum - sample * count) <= 255 && (!sample || count / 2 == 16384);
      CHECK(right, "the %s of voxel %zu is %lld, for %u samples of %lld", field_names[f], n,
            (long long)sum, count, (long long)sample);
    }
  }
  snapshot_free(&got);
  return observed;
}

/* A GPU starts on a frame before the kernels ahead have ended. Here they are still writing it. */
TEST_BOTH(grid, a_frame_is_fused_as_the_work_ahead_of_it_leaves_it) {
  enum { ROUNDS = 40 };
  pair p = pair_open(context, (vh_grid_options){.fixed_capacity = true});
  vh_grid *source = open_grid(context, VOXEL_M, (vh_grid_options){.fixed_capacity = true});
  OK(vh_grid_fuse(source, &p.frames[0]));
  vh_buffer image;
  OK(vh_buffer_create(context, sizeof(float[PIXELS]), &image));
  for (int on_device = 0; on_device < 2; on_device++)
    for (int round = 0; round < ROUNDS; round++) {
      float on_host[PIXELS], *depth_m = on_device ? image.data : on_host;
      const pose from = looking_at((vec){0, 0, 0}, (vec){0.1, 0.2, round % 2 ? -0.5 : -1.1});
      const vh_frame frame = {sizeof frame, p.frames[0].camera, from.m, depth_m, VH_DEPTH_FLOAT32};
      OK(vh_grid_raycast(
          source, &(vh_raycast){sizeof(vh_raycast), frame.camera, from.m, .depth_m = depth_m}));
      OK(vh_grid_fuse(on_device ? p.grid : p.expected, &frame));
    }
  OK(vh_context_wait(context));
  CHECK_TRUE(stats_of(p.grid).blocks > 20);
  pair_check(&p);
  vh_buffer_destroy(context, &image);
  vh_grid_destroy(source);
  pair_close(&p);
}

TEST_BOTH(large_grid, sums_are_exact_for_65535_samples_and_then_halve) {
  const uint8_t color[3] = {255, 254, 1};
  const float depth_m = 0.25f;
  const pose from = {{1, 0, 0, 0.08, 0, 1, 0, 0.08, 0, 0, 1, -0.165, 0, 0, 0, 1}};
  const vh_frame frame = {sizeof frame,     {1, 1, .fx = 6, .fy = 6}, from.m,        &depth_m,
                          VH_DEPTH_FLOAT32, .max_depth_m = 0.3,       .color = color};
  vh_grid *grid = open_grid(
      context, VOXEL_M,
      (vh_grid_options){
          .truncation_voxels = 2, .capacity = 27, .fixed_capacity = true, .max_pixels = 1});
  stage s = {.context = context, .where = ON_DEVICE};
  vh_frame placed = frame_place(&s, &frame, false);
  OK(vh_grid_fuse(grid, &placed));
  snapshot once = snapshot_take(grid);
  vh_mesh *first = extract(grid, 1);
  CHECK_TRUE(first->triangle_count > 0);
  for (int i = 1; i < 65535; i++) OK(vh_grid_fuse(grid, &placed));
  size_t observed = check_multiple(grid, &once, 65535);
  CHECK_EQUAL(stats_of(grid).halvings, 0);
  vh_mesh *last = extract(grid, 65535);
  CHECK_EQUAL(last->vertex_count, first->vertex_count);
  for (size_t i = 0; i < last->vertex_count; i++)
    CHECK_TRUE(length(minus(vec_at(last->positions, i), vec_at(first->positions, i))) < 1e-6);
  CHECK_ROWS("colors", last->colors, first->colors, last->vertex_count, 3);

  step("one more");
  OK(vh_grid_fuse(grid, &placed));
  check_multiple(grid, &once, 0);
  CHECK_EQUAL(stats_of(grid).halvings, observed);
  vh_mesh_destroy(first), vh_mesh_destroy(last);
  snapshot_free(&once);
  stage_free(&s);
  vh_grid_destroy(grid);
}

/* The readings waver, so that the sums are no multiples of the count when they are halved. */
TEST_BOTH(large_grid, a_hundred_thousand_frames_of_one_view_leave_the_surface_where_it_was) {
  enum { CYCLE = 5, BATCH = 50 };
  const uint8_t color[3] = {255, 130, 3};
  const float depths_m[CYCLE] = {0.25f, 0.2531f, 0.2462f, 0.2517f, 0.2493f};
  const pose from = {{1, 0, 0, 0.08, 0, 1, 0, 0.08, 0, 0, 1, -0.165, 0, 0, 0, 1}};
  stage s = {.context = context, .where = ON_DEVICE};
  const float *depths = stage_in(&s, depths_m, sizeof depths_m, 4);
  const uint8_t *placed_color = stage_in(&s, color, sizeof color, 1);
  vh_frame frames[BATCH];
  for (size_t i = 0; i < BATCH; i++)
    frames[i] = (vh_frame){sizeof(vh_frame),     {1, 1, .fx = 6, .fy = 6}, from.m,
                           depths + i % CYCLE,   VH_DEPTH_FLOAT32,         .max_depth_m = 0.3,
                           .color = placed_color};
  vh_grid *grid = open_grid(
      context, VOXEL_M,
      (vh_grid_options){
          .truncation_voxels = 2, .capacity = 27, .fixed_capacity = true, .max_pixels = 8});
  OK(vh_grid_fuse_batch(grid, frames, CYCLE));
  vh_mesh *first = extract(grid, 1);
  for (int fused = 0; fused < 100000; fused += BATCH) OK(vh_grid_fuse_batch(grid, frames, BATCH));
  vh_mesh *last = extract(grid, 30000);
  CHECK_TRUE(stats_of(grid).halvings > 0 && first->triangle_count > 0);
  CHECK_EQUAL(last->vertex_count, first->vertex_count);
  for (size_t i = 0; i < last->vertex_count; i++)
    CHECK_TRUE(length(minus(vec_at(last->positions, i), vec_at(first->positions, i))) < 1e-6);
  CHECK_ROWS("colors", last->colors, first->colors, last->vertex_count, 3);
  vh_mesh_destroy(first), vh_mesh_destroy(last);
  stage_free(&s);
  vh_grid_destroy(grid);
}

static vh_status reserve_twice_as_many(void *grid) { return vh_grid_reserve(grid, 200); }

static void check_capacities(const vh_grid *grid, size_t blocks, size_t regions) {
  vh_grid_options options = {.struct_size = sizeof options};
  OK(vh_grid_get_options(grid, &options));
  CHECK_EQUAL(options.capacity, blocks);
  CHECK_EQUAL(options.free_space_capacity, regions);
}

static void check_unreserved(void *grid) { check_capacities(grid, 100, 30); }

/* A graph that was captured before holds the addresses of both. */
TEST_BOTH(grid, a_failed_reserve_moves_neither_blocks_nor_free_space) {
  vh_context *limited = open_limited(context);
  vh_grid *grid = open_grid(limited, VOXEL_M,
                            (vh_grid_options){.capacity = 100,
                                              .fixed_capacity = true,
                                              .max_pixels = 1,
                                              .free_space = true,
                                              .free_space_capacity = 30});
  OK(vh_map_pin(vh_grid_map(grid)));
  CHECK_STATUS(reserve_twice_as_many(grid), VH_ERROR_PINNED);
  check_unreserved(grid);
  OK(vh_map_unpin(vh_grid_map(grid)));
  CHECK_TRUE(squeeze(limited, reserve_twice_as_many, check_unreserved, grid) > 5);
  check_capacities(grid, 200, 60);
  vh_grid_destroy(grid), vh_context_destroy(limited);
}
