/* The order of passes that fuse a frame. */
#include "grid.h"

static void bring_images(vh_call *call, vh_images *images) {
  const size_t last_row = (size_t)images->height - 1, width = (size_t)images->width;
  const size_t depth_step = images->is_float ? 4 : 2;
  images->depth =
      vh_call_input(call, images->depth, last_row * images->depth_stride + width * depth_step,
                    depth_step, "depth");
  images->color = vh_call_input(
      call, images->color, last_row * images->color_stride + width * (size_t)images->color_step, 1,
      "color");
}

static void take_pose(vh_call *call, const vh_grid *grid, const vh_optics *optics,
                      const double *pose, vh_fusion *job) {
  job->view_on_device = call->context->device != VH_DEVICE_CPU && !vh_call_is_host(call, pose);
  if (job->view_on_device) {
    vh_posing posing = {*optics,
                        vh_call_input(call, pose, 16 * sizeof *pose, 8, "world_from_camera"),
                        grid->state.data};
    vh_call_run(call, VH_PASS_pose, &posing, 1);
    return;
  }
  vh_pose_explain(call, vh_pose_check(pose, grid->voxel_size_m), grid->voxel_size_m);
  if (vh_call_ok(call)) job->view = vh_view_of(optics, pose);
}

/* Returns false if the frame did not fit and the grid has grown. */
static bool try_fuse(vh_call *call, vh_grid *grid, vh_fusion *job) {
  const bool fixed = grid->options.fixed_capacity;
  vh_grid_attach(grid, job);
  job->report = fixed ? (vh_report){NULL, &call->context->mailbox->latch}
                      : (vh_report){vh_call_ask(call), NULL};
  VH_STEP(call, mark, job);
  VH_STEP(call, integrate, job);
  if (fixed) return true;

  uint64_t answer = vh_call_await(call, job->report.answer);
  if (answer >> 32 == VH_FITS) grid->map->most_size = (uint32_t)answer;
  if (answer >> 32 == VH_BAD_POSE) {
    uint32_t fault = VH_POSE_GOOD;
    vh_call_copy_and_wait(call, &fault, &job->state->pose_fault, sizeof fault);
    vh_pose_explain(call, (vh_pose_fault)fault, grid->voxel_size_m);
  }
  if (answer >> 32 != VH_DOES_NOT_FIT) return true;
  /* Doubling as often as the count asks gives the same capacity even if a probe cut it short. */
  size_t capacity = vh_map_next_capacity(call, grid->map, 0);
  while (capacity < (uint32_t)answer) capacity *= 2;
  vh_grid_resize(call, grid, VH_MIN(capacity, VH_MAP_MAX_COUNT));
  return false;
}

vh_status vh_grid_fuse(vh_grid *grid, const vh_frame *frame) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(frame);
  vh_frame given;
  vh_optics optics;
  vh_fusion job = {.band = (float)grid->options.truncation_voxels};
  job.levels_per_voxel = VH_DISTANCE_LEVELS / job.band;
  VH_TRY(VH_READ_STRUCT(vh_frame, &given, frame));
  VH_TRY(vh_frame_check(grid, &given, &optics, &job.images));

  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  bring_images(&call, &job.images);
  take_pose(&call, grid, &optics, given.world_from_camera, &job);
  vh_call_provide(&call, &grid->pixels,
                  (size_t)job.images.width * (size_t)job.images.height * sizeof(vh_pixel));
  while (vh_call_ok(&call) && !try_fuse(&call, grid, &job)) continue;
  return vh_call_end(&call);
}
