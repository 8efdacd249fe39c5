/* Removing, moving and batching frames, against the same frames fused one at a time. */
#include "crafted.h"
#include "pair.h"
#include "support/device.h"

enum { KINDS = 5, MANY = 19 };

/* Every kind of camera and format, and two places that are much too far apart for one view. */
static vh_frame varied_frame(size_t number) {
  const vh_camera usual = centred_camera(WIDTH, HEIGHT, 60);
  vh_camera bent = centred_camera(35, 41, 50);
  bent.k1 = -0.2, bent.p2 = 0.01;
  const sensor sensors[KINDS] = {{usual, .noise_m = 0.01},
                                 {bent, VH_DEPTH_FLOAT32, VH_COLOR_BGRA8, .percent_missing = 10},
                                 {centred_camera(20, 17, 25), .no_color = true},
                                 {usual, .color_camera = bent, .color_offset = {0.05, 0, 0}},
                                 {usual, .depth_padding = 6, .percent_masked = 40}};
  const scene s = ball_and_wall(number % 7 == 6 ? (vec){-90000, 7, 130000} : (vec){0, 0, 0});
  rng r = {number};
  const vec offset = {random_between(&r, -0.3, 0.3), random_between(&r, -0.3, 0.3), -0.8};
  return render(&s, &sensors[number % KINDS], looking_at(s.centre, offset), number);
}

static vh_frame *varied_frames(void) {
  vh_frame *frames = allocate(MANY, sizeof *frames);
  for (size_t i = 0; i < MANY; i++) frames[i] = varied_frame(i);
  return frames;
}

static void free_frames(vh_frame *frames) {
  for (size_t i = 0; i < MANY; i++) frame_free(&frames[i]);
  free(frames);
}

static void fuse_in_turn(vh_grid *grid, const vh_frame *frames, size_t count) {
  for (size_t i = 0; i < count; i++) OK(vh_grid_fuse(grid, &frames[i]));
}

static pose shifted(const vh_frame *frame, double by_m) {
  pose p;
  memcpy(p.m, frame->world_from_camera, sizeof p);
  p.m[3] += by_m, p.m[11] -= by_m / 3;
  return p;
}

static void check_wait(pair *p, vh_status status) {
  CHECK_STATUS(vh_context_wait(p->context), status);
  check_same_voxels(p->grid, p->expected);
}

TEST_BOTH(frames, removing_and_moving_are_exact) {
  vh_frame *frames = varied_frames();
  for (size_t kind = 0; kind < KINDS + 2; kind++) {
    scenario("kind %zu", kind);
    pair p = pair_open(context, (vh_grid_options){.capacity = kind % 2 ? 4000 : 1,
                                                  .fixed_capacity = kind % 2,
                                                  .max_pixels = PIXELS,
                                                  .depth_only = kind == KINDS});
    stage s = {.context = context, .where = (placement)(kind % PLACEMENTS)};
    const vh_frame b = frame_place(&s, &frames[kind], kind % 3 == 0);
    pair_fuse(&p, &frames[10]);
    OK(vh_grid_fuse(p.grid, &b));
    OK(vh_grid_fuse(p.grid, &frames[11]));
    OK(vh_grid_fuse(p.expected, &frames[11]));
    step("removing B from A, B and C");
    OK(vh_grid_remove_frame(p.grid, &b));
    check_saves_as(p.grid, saved_grid(p.expected));

    const double shifts_m[] = {0, 0.031, 500};
    for (size_t i = 0; i < COUNT_OF(shifts_m); i++) {
      step("moving it by %g m", shifts_m[i]);
      const pose to = shifted(&frames[kind], shifts_m[i]);
      vh_frame moved = frames[kind];
      moved.world_from_camera = to.m;
      OK(vh_grid_fuse(p.grid, &b));
      OK(vh_grid_move_frame(p.grid, &b, i == 1 ? stage_in(&s, to.m, sizeof to, 8) : to.m));
      OK(vh_grid_fuse(p.expected, &moved));
      check_wait(&p, VH_OK);
    }
    stage_free(&s);
    pair_close(&p);
  }
  free_frames(frames);
}

/* Returns how many voxels lost something. */
static size_t check_only_lowered(const snapshot *before, const vh_grid *grid) {
  snapshot after = snapshot_take(grid);
  CHECK_EQUAL(after.blocks, before->blocks);
  size_t lowered = 0;
  for (size_t n = 0; n < before->blocks; n++) {
    const block was = snapshot_find(before, snapshot_key(before, n));
    const block is = snapshot_find(&after, snapshot_key(before, n));
    for (int i = 0; i < VH_BLOCK_VOXELS; i++) {
      uint32_t f[FIELDS];
      for (int field = 0; field < FIELDS; field++) {
        f[field] = block_field(is, i, field);
        CHECK(f[field] <= block_field(was, i, field), "a %s rose", field_names[field]);
        const int count = field == SAMPLES || field == COLOR_SAMPLES;
        CHECK(block_field(was, i, field) - f[field] <= (count ? 1 : 255), "a %s fell too far",
              field_names[field]);
      }
      CHECK_TRUE(f[DISTANCE_SUM] <= 254 * f[SAMPLES] && f[COLOR_SAMPLES] <= f[SAMPLES]);
      CHECK_TRUE(VH_MAX(f[RED_SUM], VH_MAX(f[GREEN_SUM], f[BLUE_SUM])) <= 255 * f[COLOR_SAMPLES]);
      lowered += f[SAMPLES] < block_field(was, i, SAMPLES);
    }
  }
  snapshot_free(&after);
  return lowered;
}

TEST_BOTH(frames, removing_what_was_never_fused_borrows_and_allocates_nothing) {
  vh_frame *frames = varied_frames();
  pair p = pair_open(context, (vh_grid_options){.capacity = 1});
  OK(vh_grid_remove_frame(p.grid, &frames[0]));
  CHECK_TRUE(stats_of(p.grid).blocks == 0 && stats_of(p.grid).capacity == 1);
  fuse_in_turn(p.grid, frames, 4), fuse_in_turn(p.expected, frames, 4);
  for (size_t i = 5; i < 13; i++) {
    step("frame %zu", i);
    snapshot before = snapshot_take(p.grid);
    const pose off = shifted(&frames[i], 0.05 * (double)(i % 3));
    vh_frame stranger = frames[i];
    stranger.world_from_camera = off.m;
    OK(vh_grid_remove_frame(p.grid, &stranger));
    OK(vh_grid_remove_frame(p.expected, &stranger));
    const size_t lowered = check_only_lowered(&before, p.grid);
    CHECK_TRUE(i == 6 ? lowered == 0 : lowered > 0);
    pair_check(&p);
    snapshot_free(&before);
  }
  pair_close(&p);
  free_frames(frames);
}

/* Each frame has a stage of its own, in `stages`. */
static void place_all(vh_context *context, const vh_frame *frames, placement where, stage *stages,
                      vh_frame *placed) {
  for (size_t i = 0; i < MANY; i++) {
    stages[i] = (stage){.context = context, .where = where, .random = {i}};
    placed[i] = frame_place(&stages[i], &frames[i], i % 2);
  }
}

TEST_BOTH(frames, a_batch_equals_its_frames_in_turn) {
  const vh_grid_options variants[] = {
      {.capacity = 1},
      {.capacity = 2000, .fixed_capacity = true},
      {.capacity = 2000, .fixed_capacity = true, .max_pixels = PIXELS},
      {.capacity = 2000,
       .fixed_capacity = true,
       .max_pixels = (size_t)3 * PIXELS,
       .depth_only = true}};
  const size_t lengths[] = {0, 2, 1, 8, MANY, 9};
  vh_frame *frames = varied_frames(), placed[MANY];
  stage *stages = allocate(MANY, sizeof *stages);
  for (size_t v = 0; v < COUNT_OF(variants); v++) {
    scenario("variant %zu", v);
    pair p = pair_open(context, variants[v]), twin = pair_open(context, variants[v]);
    place_all(context, frames, (placement)(v % PLACEMENTS), stages, placed);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
      step("%zu frames", lengths[i]);
      OK(vh_grid_fuse_batch(p.grid, placed, lengths[i]));
      fuse_in_turn(p.expected, frames, lengths[i]);
      check_wait(&p, VH_OK);
      CHECK_EQUAL(stats_of(p.grid).blocks, stats_of(p.expected).blocks);
      OK(vh_grid_fuse_batch(twin.expected, frames, lengths[i]));
    }
    step("against the same batches on one CPU thread");
    check_same_blocks(p.grid, twin.expected);
    for (size_t i = 0; i < MANY; i++) stage_free(&stages[i]);
    pair_close(&p), pair_close(&twin);
  }
  free(stages);
  free_frames(frames);
}

TEST_BOTH(frames, the_longest_batch_equals_its_frames_in_turn) {
  vh_frame *frames = varied_frames(), *batch = allocate(VH_MAX_BATCH_FRAMES, sizeof *batch);
  for (size_t i = 0; i < VH_MAX_BATCH_FRAMES; i++) batch[i] = frames[i * i / 3 % MANY];
  pair p = pair_open(context,
                     (vh_grid_options){.fixed_capacity = true, .max_pixels = (size_t)3 * PIXELS});
  for (int round = 0; round < 2; round++) {
    OK(vh_grid_fuse_batch(p.grid, batch + round, VH_MAX_BATCH_FRAMES - (size_t)round));
    fuse_in_turn(p.expected, batch + round, VH_MAX_BATCH_FRAMES - (size_t)round);
    check_wait(&p, VH_OK);
  }
  pair_close(&p);
  free(batch);
  free_frames(frames);
}

static size_t blocks_of(vh_context *context, const vh_frame *frames, size_t count) {
  vh_grid *grid = open_grid(context, VOXEL_M, (vh_grid_options){.capacity = 1});
  OK(vh_grid_fuse_batch(grid, frames, count));
  const size_t blocks = stats_of(grid).blocks;
  vh_grid_destroy(grid);
  return blocks;
}

TEST_BOTH(frames, a_batch_or_a_move_happens_whole_or_not_at_all) {
  vh_frame *frames = varied_frames();
  const size_t needed = blocks_of(context, frames, MANY);
  const size_t capacities[] = {needed - 1, blocks_of(context, frames, 1), 1};
  for (size_t c = 0; c < COUNT_OF(capacities); c++) {
    scenario("%zu of %zu blocks", capacities[c], needed);
    pair p =
        pair_open(context, (vh_grid_options){.capacity = capacities[c], .fixed_capacity = true});
    if (capacities[c] > 1) pair_fuse(&p, &frames[0]);
    OK(vh_grid_fuse_batch(p.grid, frames, MANY));
    check_wait(&p, VH_ERROR_FULL);
    if (c > 0) {
      OK(vh_grid_move_frame(p.grid, &frames[0], shifted(&frames[0], 0.2).m));
      check_wait(&p, VH_ERROR_FULL);
    }
    pair_check(&p);
    if (c == 1) { /* the same lists again, with no resize to clear them */
      OK(vh_grid_move_frame(p.grid, &frames[0], frames[0].world_from_camera));
      check_wait(&p, VH_OK);
    }
    step("with just enough room");
    OK(vh_grid_reserve(p.grid, needed));
    OK(vh_grid_fuse_batch(p.grid, frames, MANY));
    fuse_in_turn(p.expected, frames, MANY);
    check_wait(&p, VH_OK);
    pair_close(&p);
  }

  for (int fixed = 0; fixed < 2; fixed++) {
    scenario("bad frames, fixed %d", fixed);
    pair p = pair_open(context, (vh_grid_options){.fixed_capacity = fixed});
    pair_fuse(&p, &frames[0]);
    const pose bad = shifted(&frames[0], NAN);
    vh_frame spoiled[MANY];
    memcpy(spoiled, frames, sizeof spoiled);
    spoiled[17].world_from_camera = bad.m;
    INVALID(vh_grid_fuse_batch(p.grid, spoiled, MANY));
    CHECK_MESSAGE("frame 17 of the batch: the pose");
    INVALID(vh_grid_move_frame(p.grid, &frames[0], bad.m));

    step("a pose that only the device can see");
    stage s = {.context = context, .where = ON_DEVICE};
    spoiled[17].world_from_camera = stage_in(&s, bad.m, sizeof bad, 8);
    const vh_status latched = fixed && is_gpu(context) ? VH_ERROR_INVALID_ARGUMENT : VH_OK;
    const vh_status returned = latched ? VH_OK : VH_ERROR_INVALID_ARGUMENT;
    CHECK_STATUS(vh_grid_fuse_batch(p.grid, spoiled, MANY), returned);
    check_wait(&p, latched);
    CHECK_STATUS(vh_grid_move_frame(p.grid, &frames[0], spoiled[17].world_from_camera), returned);
    check_wait(&p, latched);
    stage_free(&s);

    step("other arguments");
    spoiled[3].depth = NULL;
    INVALID(vh_grid_fuse_batch(p.grid, spoiled, 5));
    CHECK_MESSAGE("frame 3 of the batch: the frame's `depth`");
    spoiled[1].struct_size = 0;
    INVALID(vh_grid_fuse_batch(p.grid, spoiled, 2));
    INVALID(vh_grid_fuse_batch(p.grid, spoiled + 1, 2));
    INVALID(vh_grid_fuse_batch(p.grid, frames, VH_MAX_BATCH_FRAMES + 1));
    INVALID(vh_grid_fuse_batch(p.grid, NULL, 1));
    INVALID(vh_grid_fuse_batch(NULL, frames, 1));
    INVALID(vh_grid_remove_frame(p.grid, NULL));
    INVALID(vh_grid_remove_frame(NULL, frames));
    INVALID(vh_grid_move_frame(p.grid, frames, NULL));
    pair_fuse(&p, &frames[1]);
    pair_close(&p);
  }
  free_frames(frames);
}

/* The blocks that `after` has gained must hold the lowest indices that were free in `before`. */
static void check_lowest_taken(const snapshot *before, const snapshot *after) {
  size_t gained = after->blocks - before->blocks, old = 0, at = 0;
  for (int32_t index = 0; at < after->blocks; index++) {
    const bool was_used = old < before->blocks && before->indices[old] == index;
    if (was_used || gained) CHECK_EQUAL(after->indices[at++], index);
    old += was_used, gained -= !was_used && gained;
  }
}

TEST_BOTH(frames, new_blocks_take_the_lowest_free_indices) {
  vh_frame *frames = varied_frames();
  for (int fixed = 0; fixed < 2; fixed++) {
    pair p =
        pair_open(context, (vh_grid_options){.capacity = fixed ? 700 : 1, .fixed_capacity = fixed});
    rng r = {5};
    for (size_t round = 0; round < 14; round++) {
      step("fixed %d, round %zu", fixed, round);
      const double centre[3] = {random_between(&r, -0.3, 0.3), random_between(&r, -0.3, 0.3), 0.1};
      const double radius_m = round == 12 ? 1e6 : 0.4;
      for (int i = 0; i < 2 && round % 3 == 0; i++)
        OK(vh_grid_erase_ball(i ? p.grid : p.expected, centre, radius_m, VH_SIDE_INSIDE));
      if (round == 6) OK(vh_grid_reserve(p.grid, 701));
      snapshot before = snapshot_take(p.grid);
      const vh_frame *first = &frames[round % 2 ? 0 : round];
      for (int i = 0; i < 2; i++)
        OK(vh_grid_fuse_batch(i ? p.grid : p.expected, first, round % 4 == 2 ? 2 : 1));
      OK(vh_context_wait(context));
      snapshot after = snapshot_take(p.grid);
      check_lowest_taken(&before, &after);
      pair_check(&p);
      snapshot_free(&before), snapshot_free(&after);
    }
    pair_close(&p);
  }
  free_frames(frames);
}

/* Full voxels are halved at different frames of the batch. */
static void nearly_full(const void *argument, const int32_t *voxel, uint32_t fields[FIELDS]) {
  (void)argument;
  fields[SAMPLES] = 65535 - (uint32_t)(voxel[0] & 7), fields[COLOR_SAMPLES] = 65001;
  fields[DISTANCE_SUM] = 250 * fields[SAMPLES] + 77;
  fields[RED_SUM] = fields[GREEN_SUM] = fields[BLUE_SUM] = 255 * 65001;
}

TEST_BOTH(frames, a_batch_halves_voxels_as_single_frames_do) {
  vh_frame *frames = varied_frames();
  const recipe r = {VOXEL_M, 4, false, {-1, -1, -2}, {1, 1, 0}, nearly_full, NULL};
  vh_context *cpu = open_cpu(1);
  vh_grid *grid = crafted_grid(context, &r), *expected = crafted_grid(cpu, &r);
  OK(vh_grid_fuse_batch(grid, frames, MANY));
  fuse_in_turn(expected, frames, MANY);
  CHECK_TRUE(stats_of(grid).halvings > 1000);
  check_saves_as(grid, saved_grid(expected));
  vh_grid_destroy(grid), vh_grid_destroy(expected);
  vh_context_destroy(cpu);
  free_frames(frames);
}

typedef struct correction {
  vh_grid *grid;
  vh_frame placed[MANY];
  const double *new_pose;
} correction;

static void correct(void *argument) {
  const correction *c = argument;
  OK(vh_grid_fuse_batch(c->grid, c->placed, 11));
  OK(vh_grid_remove_frame(c->grid, &c->placed[0]));
  OK(vh_grid_move_frame(c->grid, &c->placed[1], c->new_pose));
}

TEST_BOTH(capture, batches_and_moves_replay_around_erasures) {
  vh_frame *frames = varied_frames(), moved = frames[1];
  stage *stages = allocate(MANY, sizeof *stages);
  pair p = pair_open(context, (vh_grid_options){.fixed_capacity = true});
  correction c = {.grid = p.grid};
  pose to = shifted(&frames[1], 0);
  moved.world_from_camera = to.m;
  place_all(context, frames, ON_DEVICE, stages, c.placed);
  c.new_pose = stage_in(&stages[0], to.m, sizeof to, 8);
  recording r = record(context, correct, &c);
  for (int round = 0; round < 3; round++) {
    step("replay %d", round);
    to.m[3] += 0.1; /* NOLINT(clang-analyzer-deadcode.DeadStores): read through pointers */
    stage_refresh(&stages[0]);
    replay(&r);
    fuse_in_turn(p.expected, frames + 2, 9);
    OK(vh_grid_fuse(p.expected, &moved));
    check_wait(&p, VH_OK);
    for (int i = 0; i < 2; i++)
      OK(vh_grid_erase_ball(i ? p.grid : p.expected, (double[]){0, 0, 0}, 0.3, VH_SIDE_INSIDE));
  }
  recording_free(&r);
  for (size_t i = 0; i < MANY; i++) stage_free(&stages[i]);
  free(stages);
  pair_close(&p);
  free_frames(frames);
}

TEST_BOTH(large_grid, a_batch_of_tens_of_thousands_of_new_blocks) {
  enum { FRAMES = 10 };
  const sensor with = {centred_camera(100, 80, 90), .no_color = true};
  vh_frame frames[FRAMES];
  for (size_t i = 0; i < FRAMES; i++) {
    const scene s = ball_and_wall((vec){3.0 * (double)i, 0, 0});
    frames[i] = render(&s, &with, looking_at(s.centre, (vec){0.1, 0.2, -0.8}), i);
  }
  vh_context *cpu = open_cpu(1);
  const vh_grid_options options = {.depth_only = true};
  vh_grid *grid = open_grid(context, 0.006, options), *expected = open_grid(cpu, 0.006, options);
  OK(vh_grid_fuse_batch(grid, frames, FRAMES));
  fuse_in_turn(expected, frames, FRAMES);
  CHECK_TRUE(stats_of(grid).blocks > 10000);
  check_same_voxels(grid, expected);
  for (size_t i = 0; i < FRAMES; i++) frame_free(&frames[i]);
  vh_grid_destroy(grid), vh_grid_destroy(expected);
  vh_context_destroy(cpu);
}
