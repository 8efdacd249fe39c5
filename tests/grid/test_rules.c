/* The calls and the device header for users' own rules. */
#include "pair.h"
#include "support/device.h"
#include "viewer.h"

enum { MOST = 600 };

static bool holds_samples(block b) {
  bool any = false;
  for (int i = 0; i < VH_BLOCK_VOXELS; i++) any |= block_field(b, i, SAMPLES) > 0;
  return any;
}

static void check_centres(vh_context *context, const vh_grid *grid, const int32_t *indices,
                          size_t count, placement where) {
  snapshot s = snapshot_take(grid);
  stage on = {.context = context, .where = where};
  float *out = stage_out(&on, count * VH_BLOCK_VOXELS * sizeof(float[3]), 4);
  OK(vh_grid_voxel_centers(grid, stage_in(&on, indices, 4 * count, 4), count, out));
  const float *centres = stage_read(&on, out);
  for (size_t i = 0; i < count; i++)
    for (int place = 0; place < VH_BLOCK_VOXELS; place++) {
      const int within[3] = {place % 8, place / 8 % 8, place / 64};
      for (size_t a = 0; a < 3; a++, centres++) {
        const int32_t *keys = vh_map_keys(s.map);
        if (indices[i] < 0)
          CHECK_TRUE(isnan(*centres));
        else
          CHECK_TRUE(*centres ==
                     (float)((8 * keys[3 * (size_t)indices[i] + a] + within[a] + 0.5) * VOXEL_M));
      }
    }
  stage_free(&on);
  snapshot_free(&s);
}

TEST_BOTH(rules, touch_lists_the_blocks_that_fusing_would_update) {
  for (placement where = 0; where < PLACEMENTS; where++) {
    scenario("%s arrays", placement_names[where]);
    pair p = pair_open(
        context, (vh_grid_options){.capacity = where % 2 ? MOST : 1, .fixed_capacity = where % 2});
    stage s = {.context = context, .where = where};
    int32_t *list = stage_out(&s, MOST * sizeof *list, 4), *total = stage_out(&s, 4, 4);
    OK(vh_grid_touch(p.grid, &p.frames[1], NULL, 0, NULL));
    OK(vh_grid_touch(p.grid, &p.frames[0], list, MOST, total));
    check_same_voxels(p.grid, p.expected);
    const int32_t *indices = stage_read(&s, list), count = *(const int32_t *)stage_read(&s, total);

    step("against a fused grid, through the grid's own map");
    OK(vh_grid_fuse(p.expected, &p.frames[0]));
    snapshot fused = snapshot_take(p.expected);
    bool is_updated[MOST] = {false};
    for (size_t n = 0; n < fused.blocks; n++) {
      int32_t index = -1;
      OK(vh_map_find(vh_grid_map(p.grid), snapshot_key(&fused, n), 1, &index));
      CHECK_TRUE(index >= 0 && index < MOST);
      is_updated[index] = holds_samples(snapshot_find(&fused, snapshot_key(&fused, n)));
    }
    int32_t listed = 0, active = 0;
    for (int32_t index = 0; index < MOST; index++)
      if (is_updated[index]) CHECK_EQUAL(indices[listed++], index);
    CHECK_TRUE(count == listed && count > 20 && (size_t)count < fused.blocks);
    for (int32_t i = count; i < MOST; i++) CHECK_EQUAL(indices[i], -1);
    OK(vh_map_active_indices(vh_grid_map(p.grid), NULL, 0, &active));
    CHECK_EQUAL(active, stats_of(p.grid).blocks);
    check_centres(context, p.grid, indices, (size_t)count + 1, where);

    step("a short list, of old blocks");
    int32_t few[3] = {0, 0, 77}, all = 0;
    OK(vh_grid_touch(p.grid, &p.frames[0], few, 2, &all));
    CHECK_TRUE(few[0] == indices[0] && few[1] == indices[1] && few[2] == 77 && all == count);
    OK(vh_grid_fuse(p.grid, &p.frames[0]));
    check_same_voxels(p.grid, p.expected);
    snapshot_free(&fused);
    stage_free(&s);
    pair_close(&p);
  }

  scenario("refusals");
  pair p = pair_open(context, (vh_grid_options){.capacity = 9, .fixed_capacity = true});
  int32_t first = 0, count = 1;
  OK(vh_grid_touch(p.grid, &p.frames[0], &first, 1, &count));
  CHECK_STATUS(vh_context_wait(context), VH_ERROR_FULL);
  CHECK_TRUE(first == -1 && count == 0 && stats_of(p.grid).blocks == 0);
  INVALID(vh_grid_touch(p.grid, &p.frames[0], NULL, 1, NULL));
  INVALID(vh_grid_touch(p.grid, &p.frames[0], &first, SIZE_MAX, NULL));
  INVALID(vh_grid_touch(p.grid, NULL, NULL, 0, NULL));
  INVALID(vh_grid_voxel_centers(p.grid, &first, 1, NULL));
  INVALID(vh_grid_get_view(p.grid, NULL));
  pair_close(&p);
}

/* Runs `rule` of gpu.h on a box of voxels, and returns what it read. */
static const rule_answer *run_rule(stage *s, vh_grid *grid, rule_job job) {
  OK(vh_grid_get_view(grid, &job.view));
  job.answers = stage_out(s, RULE_VOXELS * sizeof *job.answers, 8);
  run_rule_job(s->context, &job, RULE_VOXELS);
  return stage_read(s, job.answers);
}

static void check_rule(vh_context *context, vh_grid *grid, rule_job job, vh_voxel_means want) {
  stage s = {.context = context, .where = ON_DEVICE};
  const rule_answer *answers = run_rule(&s, grid, job);
  snapshot voxels = snapshot_take(grid);
  size_t found = 0;
  for (size_t i = 0; i < RULE_VOXELS; i++) {
    int32_t key[3], place = 0;
    for (int a = 2; a >= 0; a--) {
      key[a] = (int32_t)floor(rule_coordinate(i, a) / 8.0);
      place = 8 * place + rule_coordinate(i, a) - 8 * key[a];
    }
    const block b = snapshot_find(&voxels, key);
    CHECK_EQUAL(answers[i].voxel >= 0, b.words[0] != NULL);
    if (!b.words[0]) continue;
    found++;
    const vh_voxel_means got = answers[i].means;
    for (int a = 0; a < 3; a++) {
      CHECK_TRUE(answers[i].centre[a] == (rule_coordinate(i, a) + 0.5) * VOXEL_M);
      CHECK_TRUE(fabsf(got.color[a] - want.color[a]) < 0.01f);
      CHECK_TRUE(fabs(block_field(b, place, RED_SUM + a) -
                      (double)want.color[a] * want.color_weight) <= 0.01 * want.color_weight);
    }
    CHECK(fabsf(got.distance_m - want.distance_m) < 0.0004f, "the distance is %g", got.distance_m);
    CHECK_TRUE(got.weight == want.weight && block_field(b, place, SAMPLES) == want.weight);
    CHECK_EQUAL(got.color_weight, want.color_weight);
  }
  CHECK_TRUE(found > 2000 && found < RULE_VOXELS);
  snapshot_free(&voxels);
  stage_free(&s);
}

TEST_BOTH(rules, kernels_find_read_and_write_voxels) {
  for (int depth_only = 0; depth_only < 2; depth_only++) {
    scenario("depth_only %d", depth_only);
    pair p = pair_open(context, (vh_grid_options){.depth_only = depth_only});
    const uint32_t c = !depth_only;
    const vh_voxel_means tinted = {.color = {(float)c * 255, (float)c * 7, (float)c * 90}};
    OK(vh_grid_fuse(p.grid, &p.frames[0]));
    viewer v = {context};
    viewer_follow(&v, p.grid);
    const struct {
      rule_job job;
      float distance_m;
      uint32_t weight, color_weight;
    } steps[] = {
        {{.clears = true, .distance_m = -0.03f, .weight = 3, .colors = true}, -0.03f, 3, 3},
        {{.distance_m = INFINITY, .weight = 1}, -0.0025f, 4, 3},
        {{.distance_m = NAN, .weight = 9, .colors = true}, -0.0025f, 4, 3},
        {{.clears = true, .distance_m = 1, .weight = ~0u, .colors = true}, 0.08f, 32767, 32767},
        {{.distance_m = 1, .weight = 32767, .colors = true}, 0.08f, 65534, 65534},
        {{.distance_m = -1, .weight = 32767}, 0, 65534, 32767}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
      step("step %zu", i);
      CHECK_EQUAL(stats_of(p.grid).halvings, 0);
      vh_voxel_means want = tinted;
      want.distance_m = steps[i].distance_m;
      want.weight = steps[i].weight, want.color_weight = c * steps[i].color_weight;
      check_rule(context, p.grid, steps[i].job, want);
      viewer_follow(&v, p.grid); /* the update must know of the writes */
    }
    CHECK_TRUE(stats_of(p.grid).halvings > 2000);
    viewer_clear(&v);
    pair_close(&p);
  }
}
