#include "grid_job.h"

static const void *copy_to(char **end, const void *image, size_t bytes) {
  must(vh_context_copy(context, *end, image, bytes));
  *end += bytes;
  return *end - bytes;
}

void move_images_to_device(scene *input) {
  size_t pixels = 0;
  for (size_t i = 0; i < input->frame_count; i++) pixels += pixel_count(&input->frames[i]);
  char *depth = device_array(pixels * sizeof(uint16_t)), *color = device_array(pixels * 3);
  for (size_t i = 0; i < input->frame_count; i++) {
    vh_frame *frame = &input->frames[i];
    frame->depth = copy_to(&depth, frame->depth, pixel_count(frame) * sizeof(uint16_t));
    frame->color = copy_to(&color, frame->color, pixel_count(frame) * 3);
  }
}

const scene *scene_of(const row *r) {
  return r->scene ? r->scene() : r->needs_kitchen ? kitchen() : room();
}

job start_job(const row *r) {
  job work = {.voxel_size_m = r->voxel_mm / 1000.0, .input = *scene_of(r)};
  work.input.frames =
      on_host(array_of(work.input.frames, work.input.frame_count, sizeof(vh_frame)));
  for (size_t i = 0; i < work.input.frame_count && r->variant & LENSES; i++) {
    vh_camera *camera = &work.input.frames[i].camera;
    camera->k1 = 0.1, camera->k2 = -0.3, camera->k3 = 0.4, camera->p1 = -0.003, camera->p2 = 0.001;
    work.input.frames[i].color_camera = *camera;
  }
  work.sample = grid_sample_create(&work.input, work.voxel_size_m);
  if (!(r->variant & HOST_IMAGES)) move_images_to_device(&work.input);
  return work;
}

vh_grid *empty_grid(const job *work, size_t capacity, bool fixed) {
  vh_grid_options options = {
      .struct_size = sizeof options, .capacity = capacity, .fixed_capacity = fixed};
  vh_grid *grid = NULL;
  must(vh_grid_create(context, work->voxel_size_m, &options, &grid));
  return grid;
}

vh_status fuse_all(vh_grid *grid, const scene *input, bool wait_after_each) {
  vh_status status = VH_OK;
  for (size_t i = 0; i < input->frame_count && status == VH_OK; i++) {
    if (i > 0 && wait_after_each) must(vh_context_wait(context));
    status = vh_grid_fuse(grid, &input->frames[i]);
  }
  return status;
}

vh_grid *finished_grid(const job *work) {
  vh_grid *grid = empty_grid(work, 0, false);
  must(fuse_all(grid, &work->input, false));
  return grid;
}

vh_grid_stats grid_stats(const vh_grid *grid) {
  vh_grid_stats stats = {.struct_size = sizeof stats};
  must(vh_grid_get_stats(grid, &stats));
  return stats;
}
