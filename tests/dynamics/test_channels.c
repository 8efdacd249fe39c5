/* Fusing channels: against brute force, and under the grid's contracts. */
#include "probes.h"

enum { VIEWS = 3, CLASSES = 7, SIZE = 5, COLUMNS = 23, ROWS = 17, PIXELS = COLUMNS * ROWS };

#define MOST 2.0 /* of a component */

static const vec centre = {0.05, 0.02, -0.09};

/* A frame with random labels and vectors, some of them void or out of range. */
typedef struct painted {
  vh_frame frame;
  vh_channel_image images[2];
  int32_t labels[PIXELS];
  float vectors[PIXELS][SIZE];
} painted;

static painted *paint_views(const sensor *with) {
  static const vec offsets[VIEWS] = {{0, 0, -0.7}, {0.25, 0.1, -0.6}, {-0.2, -0.15, -0.6}};
  const scene s = {centre, .radius_m = 0.2};
  painted *views = allocate(VIEWS, sizeof *views);
  rng r = {5};
  for (painted *p = views; p < views + VIEWS; p++) {
    p->frame = render(&s, with, looking_at(centre, offsets[p - views]), random_bits(&r));
    for (size_t i = 0; i < PIXELS; i++) {
      p->labels[i] = (int32_t)random_below(&r, CLASSES + 2) - 1;
      for (size_t k = 0; k < SIZE; k++)
        p->vectors[i][k] = random_below(&r, 20) ? (float)random_between(&r, -2.2, 2.2) : NAN;
    }
    p->images[0] = (vh_channel_image){p->labels, VH_ELEMENT_INT32, COLUMNS, ROWS};
    p->images[1] = (vh_channel_image){p->vectors, VH_ELEMENT_FLOAT32, COLUMNS, ROWS};
    p->frame.channel_images = p->images, p->frame.channel_image_count = 2;
  }
  return views;
}

static void free_views(painted *views) {
  for (size_t i = 0; i < VIEWS; i++) frame_free(&views[i].frame);
  free(views);
}

static vh_grid *open_painted(vh_context *context, int cell_voxels, vh_grid_options options) {
  const vh_channel both[2] = {{VH_CHANNEL_LABELS, CLASSES, cell_voxels},
                              {VH_CHANNEL_FEATURES, SIZE, cell_voxels, MOST}};
  options.channels = both, options.channel_count = 2, options.capacity = 4;
  return open_grid(context, PROBED_VOXEL_M, options);
}

/* ---- The model ---- */

typedef struct cell_model {
  double counts[2], sums[2][CLASSES];
  bool is_unsure;
} cell_model;

static void model_view(const painted *view, const probes *box, size_t first, size_t side,
                       cell_model *cell) {
  const vh_camera *camera = &view->frame.camera;
  double least = PROBED_BAND_M;
  int pixel = -1;
  for (size_t k = 0; k < side * side * side; k++) {
    const size_t i = first + k % side + box->side * (k / side % side + k / side / side * box->side);
    const sighting seen = sight(&view->frame, vec_at(box->points, i));
    const double reading = seen.in_image ? frame_depth_m(&view->frame, seen.u, seen.v) : 0;
    const double apart = reading ? fabs(reading - seen.depth_m) : INFINITY;
    cell->is_unsure |= seen.is_unsure || fabs(apart - least) < 2e-6;
    if (apart > least) continue;
    least = apart;
    pixel = (int)((seen.v + 0.5) * ROWS / camera->height) * COLUMNS +
            (int)((seen.u + 0.5) * COLUMNS / camera->width);
  }
  if (pixel < 0) return;
  const int32_t label = view->labels[pixel];
  if (label >= 0 && label < CLASSES) cell->counts[0]++, cell->sums[0][label]++;
  const float *vector = view->vectors[pixel];
  if (isnan(vector[0])) return;
  cell->counts[1]++;
  for (size_t k = 0; k < SIZE; k++)
    cell->sums[1][k] += isnan(vector[k]) ? 0 : fmax(fmin(vector[k], MOST), -MOST);
}

/* Reads the rows as docs/formats.md lays them out. */
static size_t check_block(const snapshot *s, size_t number, const painted *views, size_t side) {
  const int32_t *key = snapshot_key(s, number);
  const probes box =
      probes_around(add_scaled((vec){0.08, 0.08, 0.08}, 0.16, (vec){key[0], key[1], key[2]}), 8);
  const size_t across = 8 / side, cells = across * across * across, index = s->indices[number];
  const uint16_t *labels = (uint16_t *)vh_map_values(s->map, 1) + index * cells * (1 + 8);
  const uint16_t *counts = (uint16_t *)vh_map_values(s->map, 2) + index * cells * (1 + 2 * SIZE);
  const int32_t *sums = (const int32_t *)(counts + cells);
  size_t sampled = 0;
  for (size_t c = 0; c < cells; c++) {
    cell_model want = {0};
    const size_t first =
        side * (c % across + 8 * (c / across % across) + 64 * (c / across / across));
    for (size_t v = 0; v < VIEWS; v++) model_view(&views[v], &box, first, side, &want);
    if (want.is_unsure) continue;
    CHECK_TRUE(labels[c] == want.counts[0] && counts[c] == want.counts[1]);
    for (size_t k = 0; k < CLASSES; k++) CHECK_EQUAL(labels[cells + 8 * c + k], want.sums[0][k]);
    for (size_t k = 0; k < SIZE; k++)
      CHECK_TRUE(fabs(sums[SIZE * c + k] - want.sums[1][k] * 32767 / MOST) < 0.51 * VIEWS);
    sampled += want.counts[0] > 0;
  }
  free(box.points);
  return sampled;
}

TEST_BOTH(channels, hold_the_sums_that_brute_force_finds) {
  sensor with = {centred_camera(60, 44, 65), .noise_m = 0.004, .percent_missing = 3};
  for (int side = 1; side <= 4; side *= 2) {
    scenario("cells of %d voxels", side);
    with.camera.k1 = side == 2 ? 0.2 : 0, with.percent_masked = side == 2 ? 10 : 0;
    painted *views = paint_views(&with);
    vh_grid *grid = open_painted(context, side, (vh_grid_options){.depth_only = true});
    vh_grid *plain =
        open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.depth_only = true, .capacity = 64});
    for (size_t v = 0; v < VIEWS; v++) {
      vh_frame bare = views[v].frame;
      bare.channel_images = NULL, bare.channel_image_count = 0;
      OK(vh_grid_fuse(grid, &views[v].frame));
      OK(vh_grid_fuse(plain, &bare));
    }
    vh_mesh *mesh = extract(plain, 1);
    check_mesh_equals(context, grid, 1, mesh);
    snapshot s = snapshot_take(grid);
    size_t sampled = 0;
    for (size_t n = 0; n < s.blocks; n++) sampled += check_block(&s, n, views, (size_t)side);
    CHECK(sampled * side * side * side > 1500, "only %zu cells were checked", sampled);
    snapshot_free(&s), free_views(views), vh_mesh_destroy(mesh);
    vh_grid_destroy(grid), vh_grid_destroy(plain);
  }
}

/* ---- The contracts ---- */

static void check_by_key(vh_context *context, const vh_grid *grid, int side) {
  size_t count = 0;
  int32_t keys[3 * 200];
  OK(vh_grid_list_blocks(grid, VH_BLOCKS_OBSERVED, keys, 200, &count));
  uint8_t *sums = allocate(count, vh_grid_block_bytes(grid));
  OK(vh_grid_get_blocks(grid, keys, count, sums));
  vh_grid *copy = open_painted(context, side, (vh_grid_options){0});
  OK(vh_grid_add_blocks(copy, keys, count, sums));
  sums[2 * 4096] ^= 1; /* the first cell's count of votes */
  INVALID(vh_grid_add_blocks(copy, keys, count, sums));
  check_same_grid(copy, grid);
  free(sums), vh_grid_destroy(copy);
}

static void check_files(vh_context *context, const vh_grid *grid) {
  const blob file = saved_grid(grid);
  check_edit_is_refused(context, file, 54, 9, "header");
  check_edit_is_refused(context, file, 66, 3, "header");
  check_edit_is_refused(context, file, 191, 1, "header");
  check_edit_is_refused(context, file, 192 + 8208, 99, "impossible sums");
  check_edit_is_refused(context, file, file.count - 5, 0x7f, "impossible sums");
  const vh_grid_options other = {.channels = &(vh_channel){.size = 3}, .channel_count = 1};
  INVALID(load_bytes(context, file, other, &(vh_grid *){0}));
  CHECK_MESSAGE("channels differ");
  free(file.data);
}

TEST_BOTH(channels, have_no_order_and_are_removed_moved_merged_and_saved_exactly) {
  vh_context *cpu = open_cpu(1);
  painted *views = paint_views(&(sensor){centred_camera(60, 44, 65)});
  for (int side = 1; side <= 4; side *= 4) {
    scenario("cells of %d voxels", side);
    vh_grid *want = open_painted(cpu, side, (vh_grid_options){0});
    for (size_t v = 0; v < VIEWS; v++) OK(vh_grid_fuse(want, &views[v].frame));
    vh_grid *grid = open_painted(context, side, (vh_grid_options){0});
    vh_frame batch[] = {views[2].frame, views[0].frame, views[1].frame, views[0].frame};
    batch[1].world_from_camera = views[2].frame.world_from_camera;
    OK(vh_grid_fuse_batch(grid, batch, COUNT_OF(batch)));
    OK(vh_grid_remove_frame(grid, &views[0].frame));
    OK(vh_grid_move_frame(grid, &batch[1], views[0].frame.world_from_camera));
    check_same_grid(grid, want);
    check_by_key(context, grid, side);
    check_files(context, grid);

    step("blocks that reuse the rows of erased ones, and a merge");
    OK(vh_grid_erase_ball(grid, (double[3]){0}, 9, VH_SIDE_INSIDE));
    OK(vh_grid_touch(grid, &views[1].frame, NULL, 0, NULL));
    OK(vh_grid_fuse(grid, &views[0].frame));
    vh_grid *loaded = reloaded(context, grid, (vh_grid_options){.capacity = 1});
    vh_grid *rest = open_painted(cpu, side, (vh_grid_options){0});
    OK(vh_grid_fuse(rest, &views[1].frame));
    OK(vh_grid_merge(loaded, rest, NULL));
    OK(vh_grid_fuse(loaded, &views[2].frame));
    check_same_grid(loaded, want);
    vh_grid_destroy(want), vh_grid_destroy(grid), vh_grid_destroy(loaded), vh_grid_destroy(rest);
  }
  free_views(views), vh_context_destroy(cpu);
}

typedef struct reading {
  int32_t label;
  float confidence, weights[2], vector[SIZE];
} reading;

static reading read_front(const vh_grid *grid) {
  const float point[3] = {(float)centre.x, (float)centre.y, (float)centre.z - 0.2f};
  reading r;
  OK(vh_grid_query_channel(grid, point, 1,
                           SIZED(vh_channel_values, 0, &r.label, &r.confidence, NULL, r.weights)));
  OK(vh_grid_query_channel(
      grid, point, 1, SIZED(vh_channel_values, 1, .features = r.vector, .weights = r.weights + 1)));
  return r;
}

static void fill_view(painted *view, int32_t label, float component) {
  for (size_t i = 0; i < PIXELS; i++) {
    view->labels[i] = label;
    for (size_t k = 0; k < SIZE; k++) view->vectors[i][k] = k % 2 ? component : -component;
  }
}

static void check_front(const vh_grid *grid, int32_t label, double weight, double component) {
  const reading r = read_front(grid);
  CHECK(r.label == label && fabs(r.weights[0] - weight) < 0.1 &&
            fabs(r.weights[1] - weight) < 0.1 && fabs(r.vector[1] - component) < 1e-3 &&
            r.vector[0] == -r.vector[1],
        "it has label %d, weights %g and %g, and %g", r.label, r.weights[0], r.weights[1],
        r.vector[1]);
  free(saved_grid(grid).data); /* which checks that all the sums are possible */
}

TEST_BOTH(channels, never_wrap_and_follow_the_cap_and_decay) {
  painted *view = paint_views(&(sensor){centred_camera(30, 22, 60)});
  fill_view(view, 6, 100);
  vh_grid *one = open_painted(context, 2, (vh_grid_options){0});
  vh_grid *grid = open_painted(context, 2, (vh_grid_options){0});
  OK(vh_grid_fuse(one, &view->frame));
  for (int bit = 0; bit < 16; bit++) {
    OK(vh_grid_merge(grid, grid, NULL));
    OK(vh_grid_merge(grid, one, NULL));
  }
  check_front(grid, 6, 65535, MOST);
  CHECK_EQUAL(stats_of(grid).halvings, 0);
  OK(vh_grid_fuse(grid, &view->frame));
  check_front(grid, 6, 32769, MOST);
  OK(vh_grid_merge(grid, grid, NULL));
  check_front(grid, 6, 32769, MOST);

  step("removing what was never added");
  OK(vh_grid_fuse(one, &view->frame));
  fill_view(view, 2, -100);
  OK(vh_grid_remove_frame(one, &view->frame));
  const reading wrong = read_front(one);
  CHECK_TRUE(wrong.label == 6 && fabs(wrong.vector[1] - MOST) < 1e-3);
  free(saved_grid(one).data), vh_grid_destroy(one), vh_grid_destroy(grid);

  step("a cap, and decay");
  grid = open_painted(context, 1, (vh_grid_options){.max_weight = 4});
  for (int i = 0; i < 20; i++) OK(vh_grid_fuse(grid, &view->frame));
  check_front(grid, 2, 4, -MOST);
  fill_view(view, 3, 0);
  for (int i = 0; i < 8; i++) OK(vh_grid_fuse(grid, &view->frame));
  check_front(grid, 3, 4, -MOST * pow(0.75, 8));
  OK(vh_grid_decay(grid, 0.25));
  check_front(grid, 3, 1, -MOST * pow(0.75, 8));
  vh_grid_destroy(grid), free_views(view);
}

/* A GPU takes such vectors four components at a time, by one thread or by up to a warp. */
TEST_BOTH(channels, vectors_of_a_multiple_of_four_are_summed_and_capped_as_on_a_cpu) {
  vh_context *contexts[2] = {context, open_cpu(1)};
  painted *view = paint_views(&(sensor){centred_camera(30, 22, 60)});
  static const int sizes[] = {4, 12, 16, 260};
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    step("%d components", sizes[i]);
    const vh_channel channel = {VH_CHANNEL_FEATURES, sizes[i], 1 << i % 3, MOST};
    vh_grid *grids[2];
    for (size_t side = 0; side < 2; side++) {
      grids[side] =
          open_grid(contexts[side], PROBED_VOXEL_M,
                    (vh_grid_options){
                        .capacity = 64, .max_weight = 3, .channels = &channel, .channel_count = 1});
      for (size_t round = 0; round < 6; round++) {
        vh_frame frame = view[round % VIEWS].frame;
        frame.channel_images = &(vh_channel_image){view->vectors[round], VH_ELEMENT_FLOAT32, 3, 2};
        frame.channel_image_count = 1;
        OK(vh_grid_fuse(grids[side], &frame));
      }
    }
    check_same_grid(grids[0], grids[1]);
    vh_grid_destroy(grids[0]), vh_grid_destroy(grids[1]);
  }
  free_views(view);
  vh_context_destroy(contexts[1]);
}

/* ---- Formats ---- */

TEST_BOTH(channels, take_every_type_and_layout_from_either_memory) {
  /* Halves, a subnormal one and an infinite one among them. */
  static const uint16_t halves[] = {0x3c00, 0xb555, 0x03ff, 0xfc00, 0x7e00, 0x8000, 0x3a01};
  static const float floats[] = {1, -0x1.554p-2f, 0x1.ff8p-15f, -INFINITY, NAN, 0, 0x1.804p-1f};
  painted *view = paint_views(&(sensor){centred_camera(40, 30, 45)});
  uint16_t planes[SIZE][ROWS][COLUMNS + 1] = {0}, packed[PIXELS][SIZE], shorts[PIXELS];
  int64_t longs[PIXELS];
  uint8_t bytes[PIXELS][3] = {0};
  rng r = {8};
  for (size_t i = 0; i < PIXELS; i++) {
    longs[i] = view->labels[i] < 0 ? (int64_t)1 << 32 : view->labels[i];
    shorts[i] = (uint16_t)view->labels[i], bytes[i][0] = (uint8_t)view->labels[i];
    for (size_t k = 0; k < SIZE; k++) {
      const size_t pick = random_below(&r, COUNT_OF(halves));
      view->vectors[i][k] = floats[pick];
      planes[k][i / COLUMNS][i % COLUMNS] = packed[i][k] = halves[pick];
    }
  }
  vh_grid *want = open_painted(context, 1, (vh_grid_options){0});
  OK(vh_grid_fuse(want, &view->frame));
  for (placement where = 0; where < 3; where++) {
    step("%s", placement_names[where]);
    stage s = {context, where};
    const vh_channel_image labels[] = {
        {stage_in(&s, longs, sizeof longs, 8), VH_ELEMENT_INT64, COLUMNS, ROWS},
        {stage_in(&s, shorts, sizeof shorts, 2), VH_ELEMENT_UINT16, COLUMNS, ROWS},
        {stage_in(&s, bytes, sizeof bytes, 1), VH_ELEMENT_UINT8, COLUMNS, ROWS, 0, 3}};
    const vh_channel_image vectors[] = {
        {stage_in(&s, planes, sizeof planes, 2), VH_ELEMENT_FLOAT16, COLUMNS, ROWS,
         sizeof planes[0][0], 2, sizeof planes[0]},
        {stage_in(&s, packed, sizeof packed, 2), VH_ELEMENT_FLOAT16, COLUMNS, ROWS}};
    view->images[0] = labels[where], view->images[1] = vectors[where % 2];
    vh_grid *grid = open_painted(context, 1, (vh_grid_options){0});
    fuse_placed(context, grid, &view->frame, where);
    check_same_grid(grid, want);
    vh_grid_destroy(grid), stage_free(&s);
  }
  vh_grid_destroy(want), free_views(view);
}

TEST_CPU(channels, bad_definitions_and_images_are_refused_with_their_cause) {
  static const struct {
    vh_channel channel;
    const char *word;
  } bad[] = {{{2, 1}, "kind"},
             {{VH_CHANNEL_LABELS, 0}, "size"},
             {{VH_CHANNEL_LABELS, 4097}, "size"},
             {{VH_CHANNEL_LABELS, 3, 8}, "cell_voxels"},
             {{VH_CHANNEL_LABELS, 3, 1, 1}, "holds labels"},
             {{VH_CHANNEL_FEATURES, 3}, "max_value"}};
  vh_grid *other = NULL;
  for (size_t i = 0; i < COUNT_OF(bad); i++) {
    INVALID(vh_grid_create(context, 1,
                           SIZED(vh_grid_options, .channels = &bad[i].channel, .channel_count = 1),
                           &other));
    CHECK_MESSAGE(bad[i].word);
  }
  painted *view = paint_views(&(sensor){centred_camera(8, 6, 9)});
  const vh_channel wide = {VH_CHANNEL_FEATURES, 512, .max_value = 1};
  other =
      open_grid(context, PROBED_VOXEL_M, (vh_grid_options){.channels = &wide, .channel_count = 1});
  CHECK_TRUE(stats_of(other).bytes < 140 << 20);
  INVALID(vh_grid_fuse(other, &view->frame));
  CHECK_MESSAGE("the grid has 1");
  vh_grid *grid = open_painted(context, 1, (vh_grid_options){0});
  INVALID(vh_grid_merge(grid, other, NULL));
  CHECK_MESSAGE("different channels");
  INVALID(vh_grid_query_channel(grid, NULL, 0, SIZED(vh_channel_values, 2)));
  INVALID(vh_grid_query_channel(grid, NULL, 0, SIZED(vh_channel_values, 1, view->labels)));
  CHECK_MESSAGE("holds features");
  const vh_channel_image images[] = {{view->labels, VH_ELEMENT_FLOAT32, 1, 1},
                                     {view->labels, 6, 1, 1},
                                     {view->labels, VH_ELEMENT_INT32, 1, 0},
                                     {view->labels, VH_ELEMENT_INT32, 1, 1, 6},
                                     {(char *)view->labels + 1, VH_ELEMENT_INT32, 1, 1}};
  for (size_t i = 0; i < COUNT_OF(images); i++) {
    view->images[0] = images[i];
    INVALID(vh_grid_fuse(grid, &view->frame));
  }
  CHECK_EQUAL(stats_of(grid).blocks, 0);
  vh_grid_destroy(grid), vh_grid_destroy(other), free_views(view);
}
