/* The order of passes that fuse, remove and move frames. */
#include <stdlib.h>

#include "frame.h"

/* A growing grid takes no more scratch than this to put frames in one group. */
#define MOST_GROUP_PIXELS ((size_t)1 << 23)

_Static_assert(sizeof(vh_staging) + sizeof(vh_launch) <= 4096, "a kernel's arguments must fit");

/* Makes the view, unless only the device can read the pose. */
static void take_pose(vh_call *call, vh_posed_shot *posed) {
  const vh_optics optics = posed->shot.optics;
  if (posed->gate || vh_call_is_remote(call, posed->pose)) {
    posed->gate = vh_call_input(call, posed->gate, sizeof *posed->gate, 4, "the tracker's verdict");
    posed->pose = vh_call_input(call, posed->pose, 16 * sizeof(double), 8, "world_from_camera");
    return;
  }
  vh_pose_explain(call, vh_pose_check(posed->pose, optics.voxel_size_m), optics.voxel_size_m);
  if (vh_call_ok(call)) posed->shot.view = vh_view_of(&optics, posed->pose);
  posed->pose = NULL;
}

/* Gives each shot its place among the converted pixels, and returns how many a group can have. */
static size_t form_groups(const vh_grid *grid, vh_posed_shot *shots, size_t count) {
  const size_t room = grid->options.fixed_capacity ? grid->options.max_pixels : MOST_GROUP_PIXELS;
  size_t used = 0, members = 0, most = 0;
  for (size_t i = 0; i < count; i++, members++) {
    vh_shot *shot = &shots[i].shot;
    const size_t pixels = (size_t)shot->images.width * (size_t)shot->images.height;
    if (shot->shares_pixels)
      used -= pixels;
    else if (members == VH_GROUP_SHOTS || i % 32 == 0 || used + pixels > room)
      used = members = 0;
    shot->first_pixel = (uint32_t)used;
    used += pixels;
    most = VH_MAX(most, used);
  }
  return most;
}

static size_t group_length(const vh_posed_shot *shots, size_t count) {
  size_t n = 1;
  while (n < count && (shots[n].shot.first_pixel || shots[n].shot.shares_pixels)) n++;
  return n;
}

/* Marks the group that begins with shot `first`, and returns its length. */
static size_t mark_group(vh_call *call, vh_fusion *job, vh_round round, const vh_posed_shot *shots,
                         size_t first, size_t count) {
  vh_staging staging = {.state = job->state, .is_judged = round == VH_ROUND_LATER};
  const size_t length = group_length(shots + first, count - first);
  job->images.width = job->images.height = 0;
  for (size_t n = 0; n < length; n++) {
    vh_images *images = &staging.entries[n].shot.images;
    staging.entries[n] = shots[first + n];
    if (round == VH_ROUND_AHEAD) images->color = NULL, images->color_is_apart = false;
    job->images.width = VH_MAX(job->images.width, images->width);
    job->images.height = VH_MAX(job->images.height, images->height);
  }
  job->round = round, job->first_shot = (uint32_t)first, job->shot_count = (uint32_t)length;
  vh_call_run(call, VH_PASS_stage, &staging, length);
  VH_STEP(call, mark, job);
  return length;
}

static void mark_alone(vh_call *call, vh_fusion *job, const vh_posed_shot *posed) {
  job->round = VH_ROUND_ALONE, job->shot_count = 1;
  job->images = posed->shot.images;
  job->view_on_device = posed->pose != NULL;
  if (posed->pose) {
    const vh_posing posing = {posed->shot.optics, posed->pose, posed->gate, job->state};
    vh_call_run(call, VH_PASS_pose, &posing, 1);
  } else {
    job->view = posed->shot.view;
  }
  VH_STEP(call, mark, job);
}

/* Lists the blocks of all the shots, and returns the length of the first group. */
static size_t mark_first(vh_call *call, vh_fusion *job, const vh_posed_shot *shots, size_t count) {
  if (count == 1 && shots->shot.action == VH_ACTION_FUSE &&
      vh_images_are_plain(&shots->shot.images)) {
    mark_alone(call, job, shots);
    return 1;
  }
  for (size_t at = group_length(shots, count); at < count;)
    at += mark_group(call, job, VH_ROUND_AHEAD, shots, at, count);
  return mark_group(call, job, VH_ROUND_FIRST, shots, 0, count);
}

/* Doubling as often as the count asks gives the same capacity even if a probe cut it short. */
static void grow_for(vh_call *call, vh_grid *grid, size_t blocks) {
  size_t capacity = vh_map_next_capacity(call, grid->map, 0);
  while (capacity < blocks) capacity *= 2;
  capacity = VH_MIN(capacity, VH_MAP_MAX_COUNT);
  const size_t least = VH_MAX(blocks, vh_map_capacity(grid->map) + 1);
  do vh_grid_grow(call, grid, capacity);
  while (vh_map_step_back(call, least, &capacity));
}

bool vh_grid_integrate(vh_call *call, vh_grid *grid, vh_fusion *job) {
  const bool fixed = grid->options.fixed_capacity;
  job->report = fixed ? (vh_report){NULL, &call->context->mailbox->latch}
                      : (vh_report){vh_call_ask(call), NULL};
  if (grid->pager) vh_pager_screen(call, grid->pager, job);
  VH_STEP(call, integrate, job);
  if (fixed) return true;
  const uint64_t answer = vh_call_await(call, job->report.answer);
  if (answer >> 32 == VH_FITS) grid->map->most_size = (uint32_t)answer;
  if (grid->pager && !vh_pager_heed(call, grid->pager, answer >> 32, (uint32_t)answer))
    return false;
  if (answer >> 32 == VH_BAD_POSE) {
    uint32_t fault = VH_POSE_GOOD;
    vh_call_copy_and_wait(call, &fault, &job->state->pose_fault, sizeof fault);
    vh_pose_explain(call, (vh_pose_fault)fault, grid->voxel_size_m);
  }
  if (answer >> 32 == VH_DOES_NOT_FIT && !grid->pager) grow_for(call, grid, (uint32_t)answer);
  if (answer >> 32 == VH_DOES_NOT_FIT && vh_call_ok(call)) return false;
  vh_grid_end_growth(call, grid);
  return true;
}

static bool try_apply(vh_call *call, vh_grid *grid, const vh_posed_shot *shots, size_t count) {
  vh_fusion job = {.round = VH_ROUND_ALONE, .is_streamed = grid->options.fixed_capacity};
  vh_grid_attach(grid, &job);
  job.lists_absent = vh_pager_lists_absent(grid->pager);
  size_t done = mark_first(call, &job, shots, count);
  if (!vh_grid_integrate(call, grid, &job)) return false;
  while (done < count) {
    done += mark_group(call, &job, VH_ROUND_LATER, shots, done, count);
    VH_STEP(call, integrate, &job);
  }
  return true;
}

void vh_grid_apply_shots(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count) {
  vh_call_provide(call, &grid->pixels, form_groups(grid, shots, count) * sizeof(vh_pixel));
  vh_pager_prepare(call, grid->pager, shots->shot.action == VH_ACTION_REMOVE, count);
  while (vh_call_ok(call) && !try_apply(call, grid, shots, count)) continue;
}

/* In the grid's own map, also if that is a cache. */
static void apply_here(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count) {
  for (size_t i = 0; i < count && vh_call_ok(call); i++) {
    take_pose(call, &shots[i]);
    if (!vh_call_ok(call) && count > 1 && !shots[1].shot.shares_pixels)
      vh_blame_frame(call->status, i);
  }
  vh_shots_bring(call, shots, count);
  (vh_has_extras(&grid->options) ? vh_grid_apply_extras : vh_grid_apply_shots)(call, grid, shots,
                                                                               count);
}

void vh_grid_apply(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count) {
  if (grid->pager)
    vh_pager_apply(call, grid->pager,
                   (vh_shot_batch){shots, count, apply_here, vh_shots_staged_bytes});
  else
    apply_here(call, grid, shots, count);
}

static vh_status apply(vh_grid *grid, vh_posed_shot *shots, size_t count) {
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  vh_grid_apply(&call, grid, shots, count);
  return vh_call_end(&call);
}

static vh_status apply_frame(vh_grid *grid, const vh_frame *frame, vh_action action) {
  vh_posed_shot posed;
  VH_TRY(vh_shot_of(grid, frame, action, &posed));
  return apply(grid, &posed, 1);
}

vh_status vh_grid_fuse(vh_grid *grid, const vh_frame *frame) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(frame);
  return apply_frame(grid, frame, VH_ACTION_FUSE);
}

vh_status vh_grid_remove_frame(vh_grid *grid, const vh_frame *frame) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(frame);
  return apply_frame(grid, frame, VH_ACTION_REMOVE);
}

vh_status vh_grid_move_frame(vh_grid *grid, const vh_frame *frame,
                             const double *new_world_from_camera) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(frame);
  VH_NOT_NULL(new_world_from_camera);
  vh_posed_shot shots[2];
  VH_TRY(vh_shot_of(grid, frame, VH_ACTION_REMOVE, &shots[0]));
  shots[1] = shots[0];
  shots[1].pose = new_world_from_camera;
  shots[1].shot.action = VH_ACTION_FUSE, shots[1].shot.shares_pixels = true;
  return apply(grid, shots, 2);
}

/* The caller's frames are as far apart as its own vh_frame is long. */
static vh_status read_batch(const vh_grid *grid, const vh_frame *frames, size_t count,
                            vh_posed_shot *shots) {
  for (size_t i = 0; i < count; i++) {
    const vh_frame *frame = (const vh_frame *)((const char *)frames + i * frames->struct_size);
    VH_REQUIRE(frame->struct_size == frames->struct_size,
               "frame %zu of the batch has a `struct_size` of %zu, and the first of %zu", i,
               frame->struct_size, frames->struct_size);
    const vh_status status = vh_shot_of(grid, frame, VH_ACTION_FUSE, &shots[i]);
    if (status != VH_OK) return vh_blame_frame(status, i);
  }
  return VH_OK;
}

vh_status vh_grid_fuse_batch(vh_grid *grid, const vh_frame *frames, size_t count) {
  VH_NOT_NULL(grid);
  if (!count) return VH_OK;
  VH_NOT_NULL(frames);
  VH_REQUIRE(count <= VH_MAX_BATCH_FRAMES, "a batch of %zu frames is too long; the most is %d",
             count, VH_MAX_BATCH_FRAMES);
  VH_REQUIRE(frames->struct_size % _Alignof(vh_frame) == 0,
             "the first frame's `struct_size` is %zu; set it to sizeof(vh_frame)",
             frames->struct_size);
  vh_posed_shot few[VH_GROUP_SHOTS];
  vh_posed_shot *shots = count <= VH_GROUP_SHOTS ? few : malloc(count * sizeof *shots);
  if (!shots) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for %zu frames", count);
  vh_status status = read_batch(grid, frames, count, shots);
  if (status == VH_OK) status = apply(grid, shots, count);
  if (shots != few) free(shots);
  return status;
}
