/* With a budget, every call sees the whole scene and gives the bytes of an unlimited grid. */
#include "duo.h"
#include "grid/viewer.h"
#include "track/walk.h"

/* ---- Reading ---- */

static void check_view(const duo *d, size_t number, unsigned images, placement where) {
  const vh_frame *frame = walk_frame(number);
  const vh_raycast view = {sizeof view, frame->camera, frame->world_from_camera};
  vh_raycast want = cast_view(d->context, d->unlimited, view, images, ON_HOST);
  CHECK_TRUE(count_hits(&want) > pixels_of(&view) / 8);
  check_same_images(cast_view(d->context, d->paged, view, images, where), &want, images);
  view_free(&want);
}

/* At the mesh's vertices, which are all over the scene. */
static void check_queries(const duo *d, const vh_mesh *mesh, bool with_voxels, placement where) {
  const size_t count = mesh->vertex_count;
  const vh_query want = {sizeof want, mesh->positions, count, .distances_m = allocate(count, 4),
                         .voxels = with_voxels ? allocate(count, 64) : NULL};
  OK(vh_grid_query(d->unlimited, &want));
  stage s = {.context = d->context, .where = where};
  const vh_query got = {sizeof got, stage_in(&s, mesh->positions, 12 * count, 4), count,
                        .distances_m = stage_out(&s, 4 * count, 4),
                        .voxels = with_voxels ? stage_out(&s, 64 * count, 8) : NULL};
  OK(vh_grid_query(d->paged, &got));
  CHECK_ROWS("distances", stage_read(&s, got.distances_m), want.distances_m, count, 4);
  if (with_voxels) CHECK_ROWS("voxels", stage_read(&s, got.voxels), want.voxels, count, 64);
  stage_free(&s), free(want.distances_m), free(want.voxels);
}

TEST_BOTH(paging, a_scene_ten_times_the_budget_is_whole_in_files_views_queries_and_meshes) {
  duo d = duo_open(context, (vh_grid_options){0});
  duo_walk(&d, 0, WALK_FRAMES - 1);
  duo_walk(&d, WALK_FRAMES / 2, WALK_FRAMES / 4);
  BOTH(&d, vh_grid_remove_frame(grid, walk_frame(WALK_FRAMES / 2)));
  duo_walk(&d, WALK_FRAMES / 2, WALK_FRAMES / 2 + 2);
  const vh_grid_stats stats = stats_of(d.paged);
  CHECK(stats.blocks * 8192 > 10 * WALK_BUDGET, "the scene has only %zu blocks", stats.blocks);
  CHECK_TRUE(stats.blocks_paged_in > 0 && stats.host_bytes > stats.blocks * 4096);
  CHECK_TRUE(stats.resident_blocks + stats.blocks_paged_out > stats.blocks);
  duo_check(&d);

  vh_mesh *mesh = extract(d.unlimited, 1);
  vh_mesh_destroy(extract(d.paged, 1));
  for (placement where = ON_HOST; where <= ON_DEVICE; where++) {
    check_view(&d, 3, ALL_IMAGES, where), check_view(&d, WALK_FRAMES / 4, PLAIN_IMAGES, where);
    check_queries(&d, mesh, true, where);
  }
  check_same_blocks(d.paged, d.unlimited);
  duo_check(&d);
  check_mesh_equals(context, d.paged, 1, mesh);
  d.counted->peak_bytes = 0; /* a mesh that is asked for on the device is the caller's */
  vh_mesh_destroy(mesh);
  duo_close(&d);
}

TEST_BOTH(paging, a_scene_that_fits_is_read_on_the_device_also_after_it_was_sent_away) {
  duo d = duo_open(context, (vh_grid_options){.memory_budget_bytes = 16 << 20});
  duo_walk(&d, 1, 5);
  vh_mesh *mesh = extract(d.unlimited, 1);
  check_view(&d, 3, PLAIN_IMAGES, ON_DEVICE);
  CHECK_TRUE(vh_grid_map(d.paged) && stats_of(d.paged).resident_blocks == 0);
  check_queries(&d, mesh, false, ON_DEVICE);
  CHECK_EQUAL(stats_of(d.paged).resident_blocks, stats_of(d.paged).blocks);
  CHECK_TRUE(vh_grid_map(d.paged));
  duo_walk(&d, 5, 7);
  check_view(&d, 6, PLAIN_IMAGES, ON_DEVICE);
  duo_check(&d);
  vh_mesh_destroy(mesh);
  duo_close(&d);
}

static void check_same_update(const duo *d) {
  vh_mesh_update *got = NULL, *want = NULL;
  OK(vh_grid_update_mesh(d->paged, NULL, &got));
  OK(vh_grid_update_mesh(d->unlimited, NULL, &want));
  CHECK_EQUAL(got->piece_count, want->piece_count);
  CHECK_EQUAL(got->removed_count, want->removed_count);
  CHECK_ROWS("pieces", got->pieces, want->pieces, want->piece_count, sizeof *want->pieces);
  CHECK_ROWS("removed", got->removed, want->removed, want->removed_count, 12);
  CHECK_ROWS("positions", got->mesh.positions, want->mesh.positions, want->mesh.vertex_count, 12);
  vh_mesh_update_destroy(got), vh_mesh_update_destroy(want);
}

/* ---- Writing ---- */

static void take_random_step(duo *d, rng *r, size_t at) {
  const vh_frame *frame = walk_frame(at), *other = walk_frame(random_below(r, WALK_FRAMES / 3));
  const double *eye = frame->world_from_camera, centre[3] = {eye[3], eye[7] + 2, 0.5};
  int32_t touched[2][4];
  switch (random_below(r, 12)) {
  case 0: BOTH(d, vh_grid_remove_frame(grid, other)); break;
  case 1: BOTH(d, vh_grid_erase_ball(grid, centre, 1.2, VH_SIDE_INSIDE)); break;
  case 2: check_same_update(d); break;
  case 3:
    BOTH(d, vh_grid_touch(grid, other, touched[which], 4, NULL));
    CHECK_ROWS("indices", touched[0], touched[1], 4, 4);
    break;
  case 4: BOTH(d, vh_grid_reserve(grid, stats_of(grid).capacity + 1)); break;
  case 5: BOTH(d, vh_grid_fuse(grid, other)); break;
  default: duo_walk(d, at, at);
  }
}

TEST_BOTH(paging, any_mix_of_calls_gives_the_same_blocks_indices_and_mesh_updates) {
  for (uint64_t seed = 1; seed <= 2; seed++) {
    scenario("seed %d", (int)seed);
    duo d = duo_open(context, (vh_grid_options){.depth_only = seed == 2, .capacity = 1});
    rng r = {seed};
    for (size_t n = 0; n < 90; n++) {
      step("step %zu", n);
      take_random_step(&d, &r, n / 2 % (WALK_FRAMES / 3));
      if (n == 60) BOTH(&d, vh_grid_clear(grid));
      if (n % 30 == 29) duo_check(&d);
    }
    check_same_update(&d);
    check_same_blocks(d.paged, d.unlimited);
    duo_close(&d);
  }
}

TEST_BOTH(paging, batches_and_moves_go_in_at_once_or_in_turn) {
  duo d = duo_open(context, (vh_grid_options){.memory_budget_bytes = 2 * WALK_BUDGET});
  vh_frame frames[40];
  for (size_t n = 0; n < COUNT_OF(frames); n++) frames[n] = *walk_frame(n);
  BOTH(&d, vh_grid_fuse_batch(grid, frames, 2));
  BOTH(&d, vh_grid_fuse_batch(grid, frames, COUNT_OF(frames)));
  BOTH(&d, vh_grid_fuse_batch(grid, frames + 3, 2));
  duo_check(&d);
  BOTH(&d, vh_grid_move_frame(grid, frames + 20, frames[21].world_from_camera));
  BOTH(&d, vh_grid_move_frame(grid, frames + 12, frames[33].world_from_camera));
  duo_check(&d);
  duo_close(&d);
}

TEST_BOTH(paging, a_move_under_a_cap_is_the_same_where_a_merge_has_passed_that_cap) {
  duo d = duo_open(context, (vh_grid_options){.max_weight = 2});
  duo_walk(&d, 2, 5);
  for (size_t to = 3; to <= 5; to += 2) { /* the second does not fit at once */
    BOTH(&d, vh_grid_merge(grid, grid, NULL));
    BOTH(&d, vh_grid_move_frame(grid, walk_frame(3), walk_frame(to)->world_from_camera));
    duo_check(&d);
  }
  duo_close(&d);
}

/* Both go on from the file of the grid with the budget. */
static void reload(duo *d) {
  const path file = temporary_path("paged.vhg");
  OK(vh_grid_save(d->paged, file.text));
  vh_grid_destroy(d->paged), vh_grid_destroy(d->unlimited);
  vh_context *counted = duo_counted_context(d);
  vh_grid_options options = {sizeof options, .memory_budget_bytes = d->budget_bytes};
  OK(vh_grid_load(d->context, file.text, NULL, &d->unlimited));
  OK(vh_grid_load(counted, file.text, &options, &d->paged));
  OK(vh_grid_get_options(d->paged, &options));
  CHECK_TRUE(options.memory_budget_bytes == d->budget_bytes &&
             options.capacity >= stats_of(d->paged).blocks);
  CHECK_EQUAL(remove(file.text), 0);
  vh_context_destroy(counted);
}

/* After a merge the grid cannot know how full its voxels are. After a load it finds out. */
TEST_BOTH(paging, voxels_that_were_sent_away_are_halved_as_in_an_unlimited_grid) {
  for (int loads = 0; loads < 2; loads++) {
    duo d =
        duo_open(context, (vh_grid_options){.depth_only = true, .memory_budget_bytes = 3 << 20});
    for (int bit = 15; bit >= 0; bit--) { /* to 65,528 samples */
      BOTH(&d, vh_grid_merge(grid, grid, NULL));
      if (bit >= 3) duo_walk(&d, 2, 2);
    }
    if (loads) reload(&d);
    for (int round = 0; round < 10; round++) {
      CHECK_TRUE(round > 2 || stats_of(d.unlimited).halvings == 0);
      duo_walk(&d, 2, 2), duo_walk(&d, 19, 19), duo_walk(&d, 44, 44);
    }
    CHECK_TRUE(stats_of(d.paged).halvings > 1000);
    duo_check(&d);
    duo_close(&d);
  }
}

TEST_BOTH(paging, a_budgeted_grid_merges_on_either_side_and_loads) {
  const double shifted[16] = {0, -1, 0, 0.31, 1, 0, 0, 0, 0, 0, 1, 0.05, 0, 0, 0, 1};
  duo d = duo_open(context, (vh_grid_options){0}), other = duo_open(context, (vh_grid_options){0});
  duo_walk(&d, 0, 12), duo_walk(&other, 8, 16);
  vh_grid *plain = open_grid(context, WALK_VOXEL_M, (vh_grid_options){0});
  OK(vh_grid_merge(plain, other.paged, NULL));
  CHECK_TRUE(file_digest(plain) == file_digest(other.unlimited));
  BOTH(&d, vh_grid_merge(grid, plain, NULL));
  BOTH(&d, vh_grid_merge(grid, which ? other.unlimited : other.paged, shifted));
  duo_walk(&d, 16, 10);
  duo_check(&d);
  reload(&d);
  duo_walk(&d, 5, 20);
  duo_check(&d);
  vh_grid_destroy(plain);
  duo_close(&d), duo_close(&other);
}

TEST_BOTH(paging, scans_go_in_and_out_and_name_the_budget_that_they_need) {
  vh_scan scans[20];
  for (size_t n = 0; n < COUNT_OF(scans); n++) scans[n] = walk_scan(n);
  duo d = duo_open(context, (vh_grid_options){.memory_budget_bytes = 200 << 10});
  CHECK_STATUS(vh_grid_fuse_scan(d.paged, &scans[9]), VH_ERROR_BUDGET);
  const size_t needed = named_budget();
  duo_close(&d);
  d = duo_open(context, (vh_grid_options){.memory_budget_bytes = needed});
  BOTH(&d, vh_grid_fuse_scan(grid, &scans[9]));
  duo_close(&d);

  d = duo_open(context, (vh_grid_options){.memory_budget_bytes = needed * 5 / 4});
  for (size_t n = 0; n < COUNT_OF(scans); n++) BOTH(&d, vh_grid_fuse_scan(grid, &scans[n]));
  BOTH(&d, vh_grid_remove_scan(grid, &scans[1]));
  duo_walk(&d, 8, 8);
  BOTH(&d, vh_grid_fuse_scan(grid, &scans[15]));
  CHECK_TRUE(stats_of(d.paged).blocks_paged_in > 0);
  duo_check(&d);
  duo_close(&d);
}

static void check_same_labels_and_states(const duo *d) {
  vh_mesh *mesh = extract(d->unlimited, 1);
  const size_t count = mesh->vertex_count;
  stage s = {.context = d->context, .where = ON_DEVICE};
  const float *points[2] = {stage_in(&s, mesh->positions, 12 * count, 4), mesh->positions};
  int32_t *labels[2] = {stage_out(&s, 4 * count, 4), allocate(count, 4)};
  uint8_t *states[2] = {stage_out(&s, count, 1), allocate(count, 1)};
  BOTH(d, vh_grid_query_channel(
              grid, points[which], count,
              &(vh_channel_values){sizeof(vh_channel_values), .labels = labels[which]}));
  BOTH(d, vh_grid_query_occupancy(grid,
                                  &(vh_occupancy_query){sizeof(vh_occupancy_query), points[which],
                                                        count, .states = states[which]}));
  CHECK_ROWS("labels", stage_read(&s, labels[0]), labels[1], count, 4);
  CHECK_ROWS("states", stage_read(&s, states[0]), states[1], count, 1);
  stage_free(&s), free(labels[1]), free(states[1]), vh_mesh_destroy(mesh);
}

TEST_BOTH(paging, channels_a_weight_cap_carving_and_decay_give_the_same_voxels) {
  enum { FRAMES = 14 };
  const vh_channel labels = {VH_CHANNEL_LABELS, 4, 2};
  const uint8_t classes[2][3] = {{0, 1, 2}, {3, 2, 1}};
  const vh_channel_image image = {classes, VH_ELEMENT_UINT8, 3, 2};
  vh_frame frames[FRAMES];
  for (size_t n = 0; n < FRAMES; n++) {
    frames[n] = *walk_frame(n);
    frames[n].channel_images = &image, frames[n].channel_image_count = 1;
  }
  for (int variant = 0; variant < 3; variant++) {
    scenario("variant %d", variant);
    duo d = duo_open(context, (vh_grid_options){.channels = &labels,
                                                .channel_count = 1,
                                                .max_weight = variant ? 3 : 0,
                                                .carve = variant == 2});
    for (size_t n = FRAMES; n--;) {
      fuse_placed(context, d.paged, &frames[n], n % 2 ? ON_HOST : ON_DEVICE);
      OK(vh_grid_fuse(d.unlimited, &frames[n]));
    }
    BOTH(&d, vh_grid_fuse_batch(grid, frames + 8, 6));
    BOTH(&d, vh_grid_move_frame(grid, frames + 2, frames[3].world_from_camera));
    check_same_labels_and_states(&d);
    BOTH(&d, vh_grid_decay(grid, 0.6));
    duo_walk(&d, 4, 6);
    duo_check(&d);
    duo_close(&d);
  }
}

static const void *no_block(void *user, int32_t key[3]) {
  (void)user, (void)key;
  return NULL;
}

TEST_BOTH(paging, a_series_is_saved_with_the_settings_and_free_space_of_a_budgeted_grid) {
  duo d = duo_open(context, (vh_grid_options){.carve = true});
  duo_walk(&d, 0, 1);
  const vh_block_series none = {sizeof none, .next = no_block};
  const path file = temporary_path("series.vhg");
  uint8_t *saved[2];
  size_t bytes[2];
  for (int which = 0; which < 2; which++) {
    OK(vh_grid_save_blocks(which ? d.unlimited : d.paged, &none, file.text));
    saved[which] = read_file(file.text, &bytes[which]);
  }
  CHECK_TRUE(bytes[1] > 4096);
  CHECK_EQUAL(bytes[0], bytes[1]);
  CHECK_ROWS("the file", saved[0], saved[1], bytes[1], 1);
  CHECK_EQUAL(remove(file.text), 0);
  free(saved[0]), free(saved[1]), duo_close(&d);
}

/* ---- With other objects ---- */

TEST_BOTH(paging, tracking_finds_the_same_poses) {
  vh_frame start = room_frame(160, 0);
  const double *origin = start.world_from_camera;
  rig unlimited = open_rig(context, 0.02, (vh_grid_options){0}, origin);
  rig paged[2] = {
      open_rig(context, 0.02, (vh_grid_options){.memory_budget_bytes = 20 << 20}, origin),
      open_rig(context, 0.02, (vh_grid_options){.memory_budget_bytes = 64 << 20}, origin)};
  for (int n = 0; n < 8; n++) {
    step("frame %d", n);
    vh_frame frame = room_frame(160, 0.006 * n);
    const vh_tracking want = take_step(&unlimited, &frame);
    CHECK_EQUAL(want.state, VH_TRACKING_GOOD);
    for (size_t i = 0; i < COUNT_OF(paged); i++) {
      const vh_tracking got = take_step(&paged[i], &frame);
      check_same_result(&got, &want);
      if (n == 3) CHECK_TRUE(vh_grid_map(paged[i].grid)); /* which empties the cache */
    }
    if (n == 1) /* with a distant room, only the larger budget can cast on the device */
      for (size_t far = 60; far < 63; far++) {
        OK(vh_grid_fuse(unlimited.grid, walk_frame(far)));
        for (size_t i = 0; i < COUNT_OF(paged); i++)
          OK(vh_grid_fuse(paged[i].grid, walk_frame(far)));
      }
    frame_free(&frame);
  }
  const vh_grid_stats tight = stats_of(paged[0].grid), ample = stats_of(paged[1].grid);
  CHECK_TRUE(tight.resident_blocks < tight.blocks && ample.resident_blocks == ample.blocks);
  for (size_t i = 0; i < COUNT_OF(paged); i++) {
    CHECK_TRUE(file_digest(paged[i].grid) == file_digest(unlimited.grid));
    close_rig(&paged[i]);
  }
  close_rig(&unlimited), frame_free(&start);
}

TEST_BOTH(paging, a_distance_field_follows_blocks_wherever_they_are) {
  duo d = duo_open(context, (vh_grid_options){0});
  vh_esdf *fields[2];
  BOTH(&d, vh_esdf_create(grid, 0.2, NULL, &fields[which]));
  for (size_t first = 0; first < 16; first += 8) {
    duo_walk(&d, first, first + 7);
    OK(vh_esdf_update(fields[0]));
    OK(vh_esdf_update(fields[1]));
  }
  vh_mesh *mesh = extract(d.unlimited, 1);
  const size_t count = mesh->vertex_count;
  stage s = {.context = context, .where = ON_DEVICE};
  float *got = stage_out(&s, 4 * count, 4), *want = allocate(count, 4);
  OK(vh_esdf_query(fields[0], stage_in(&s, mesh->positions, 12 * count, 4), count, got, NULL));
  OK(vh_esdf_query(fields[1], mesh->positions, count, want, NULL));
  CHECK_ROWS("distances", stage_read(&s, got), want, count, 4);
  duo_check(&d);
  stage_free(&s), free(want), vh_mesh_destroy(mesh);
  vh_esdf_destroy(fields[0]), vh_esdf_destroy(fields[1]);
  duo_close(&d);
}
