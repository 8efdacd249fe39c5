/* Budgets that are too small, and memory that runs out on either side. */
#include <voxhash/grid_device.cuh>

#include "duo.h"

TEST_BOTH(paging, a_budget_above_the_memory_of_the_device_is_refused) {
  const size_t total = (size_t)info_of(context).total_bytes;
  CHECK_TRUE(total > WALK_BUDGET && total < SIZE_MAX / 2);
  const vh_grid_options options = {sizeof options, .memory_budget_bytes = total + 1};
  vh_grid *grid = NULL;
  INVALID(vh_grid_create(context, 0.01, &options, &grid));
  CHECK_MESSAGE("more than all that the device has");
}

TEST_BOTH(paging, a_budget_too_small_for_a_frame_names_the_least_that_will_do) {
  const vh_frame *frame = walk_frame(3);
  size_t needed = 0;
  /* The first cannot hold even the frame's pixels. */
  for (size_t budget = 100 << 10; budget < 1 << 20; budget *= 8) {
    duo d = duo_open(context, (vh_grid_options){.memory_budget_bytes = budget});
    CHECK_STATUS(vh_grid_fuse(d.paged, frame), VH_ERROR_BUDGET);
    CHECK_TRUE(!needed || needed == named_budget());
    needed = named_budget();
    duo_check(&d);
    duo_close(&d);
  }
  for (size_t budget = needed - 1; budget <= needed; budget++) {
    duo d = duo_open(context, (vh_grid_options){.memory_budget_bytes = budget});
    vh_frame near = *walk_frame(30);
    near.max_depth_m = 1.8;
    BOTH(&d, vh_grid_fuse(grid, &near));
    const vh_frame batch[2] = {near, *frame};
    CHECK_STATUS(vh_grid_fuse_batch(d.paged, batch, 2), budget < needed ? VH_ERROR_BUDGET : VH_OK);
    if (budget < needed) CHECK_MESSAGE("frame 1 of the batch");
    if (budget == needed) OK(vh_grid_fuse_batch(d.unlimited, batch, 2));
    CHECK_STATUS(vh_grid_remove_frame(d.paged, frame), budget < needed ? VH_ERROR_BUDGET : VH_OK);
    if (budget == needed) OK(vh_grid_remove_frame(d.unlimited, frame));
    duo_check(&d);
    duo_close(&d);
  }
}

TEST_BOTH(paging, bad_options_and_poses_are_refused_and_change_nothing) {
  vh_grid *none = NULL;
  vh_grid_options options = {sizeof options, .memory_budget_bytes = 1000};
  CHECK_STATUS(vh_grid_create(context, 0.01, &options, &none), VH_ERROR_BUDGET);
  CHECK_TRUE(named_budget() > 1000);
  options.memory_budget_bytes = WALK_BUDGET, options.fixed_capacity = true;
  INVALID(vh_grid_create(context, 0.01, &options, &none));
  CHECK_MESSAGE("fixed_capacity");

  duo d = duo_open(context, (vh_grid_options){0});
  duo_walk(&d, 0, 20);
  const double skewed[16] = {2, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  stage s = {.context = context, .where = ON_DEVICE};
  vh_frame frames[12];
  for (size_t count = 2; count <= COUNT_OF(frames); count += 10) {
    for (size_t n = 0; n < count; n++) frames[n] = *walk_frame(n);
    frames[count - 1].world_from_camera = stage_in(&s, skewed, sizeof skewed, 8);
    INVALID(vh_grid_fuse_batch(d.paged, frames, count));
    duo_walk(&d, 0, 1);
  }
  vh_grid_view view;
  CHECK_STATUS(vh_grid_get_view(d.paged, &view),
               is_gpu(context) ? VH_ERROR_INVALID_ARGUMENT : VH_OK);
  duo_check(&d);
  stage_free(&s);
  duo_close(&d);
}

TEST_BOTH(paging, a_budget_larger_than_the_free_memory_fails_and_loses_nothing) {
  duo d = duo_open(context, (vh_grid_options){0});
  duo_walk(&d, 0, 12);
  /* A frame with more pixels makes the cache give its room back, and take less. */
  const scene s = ball_and_wall((vec){0, 0, 0});
  vh_frame large = render(&s, &(sensor){centred_camera(200, 150, 300)},
                          looking_at(s.centre, (vec){0.1, 0.2, -0.8}), 1);
  for (size_t n = 1;; n++) {
    step("refusing from request %zu", n);
    d.counted->first_refused = d.counted->requests + n, d.counted->last_refused = SIZE_MAX;
    const vh_status status = vh_grid_fuse(d.paged, &large);
    if (status == VH_OK) break;
    CHECK_STATUS(status, VH_ERROR_OUT_OF_MEMORY);
    duo_check(&d);
  }
  d.counted->last_refused = 0;
  OK(vh_grid_fuse(d.unlimited, &large));
  duo_walk(&d, 3, 0);
  duo_check(&d);
  frame_free(&large);
  duo_close(&d);
}

/* The first frame's scratch leaves too little room for the others' blocks, so memory changes hands
 * while the batch goes in. */
TEST_BOTH(paging, a_split_batch_is_whole_or_absent_whenever_the_device_runs_out) {
  vh_frame frames[4] = {*walk_frame(3), *walk_frame(30), *walk_frame(60), *walk_frame(90)};
  const scene s = ball_and_wall((vec){0, 0, 0});
  frames[0] = render(&s, &(sensor){centred_camera(560, 420, 900)},
                     looking_at(s.centre, (vec){0.1, 0.2, -0.8}), 1);
  for (size_t n = 1, refusals = 1; refusals; n += 5) {
    step("refusing from request %zu", n);
    duo d = duo_open(context, (vh_grid_options){0});
    d.counted->first_refused = d.counted->requests + n, d.counted->last_refused = SIZE_MAX;
    const vh_status status = vh_grid_fuse_batch(d.paged, frames, COUNT_OF(frames));
    refusals = d.counted->requests >= d.counted->first_refused;
    if (status == VH_OK)
      OK(vh_grid_fuse_batch(d.unlimited, frames, COUNT_OF(frames)));
    else
      CHECK_STATUS(status, VH_ERROR_OUT_OF_MEMORY);
    duo_check(&d);
    duo_close(&d);
  }
  frame_free(&frames[0]);
}

#ifdef CAN_LIMIT_HOST_MEMORY
TEST_CPU(paging, running_out_of_host_memory_loses_nothing_and_the_grid_can_still_be_saved) {
  duo d = duo_open(context, (vh_grid_options){.capacity = 1});
  duo_walk(&d, 0, 3);
  duo_check(&d);
  limit_host_memory(32 << 20);
  size_t next = 4;
  vh_status status;
  while ((status = vh_grid_fuse(d.paged, walk_frame(next))) == VH_OK) next++;
  CHECK_STATUS(status, VH_ERROR_OUT_OF_MEMORY);
  CHECK_MESSAGE("host memory");
  const uint64_t saved = file_digest(d.paged);
  limit_host_memory(SIZE_MAX);

  CHECK_TRUE(next > 10);
  for (size_t n = 4; n < next; n++) OK(vh_grid_fuse(d.unlimited, walk_frame(n)));
  CHECK_TRUE(saved == file_digest(d.unlimited));
  duo_walk(&d, next, next + 5);
  duo_check(&d);
  duo_close(&d);
}
#endif
