/* Fusing a scene's frames, and meshing the result. */
#include "grid_check.h"
#include "harness.h"

enum { STREAM = 1, HOST_IMAGES = 2, GROW = 4 };

typedef struct job {
  double voxel_size_m;
  scene input;
  grid_sample *sample;
} job;

static const void *copy_to(char **end, const void *image, size_t bytes) {
  must(vh_context_copy(context, *end, image, bytes));
  *end += bytes;
  return *end - bytes;
}

static void move_images_to_device(scene *input) {
  size_t pixels = 0;
  for (size_t i = 0; i < input->frame_count; i++) pixels += pixel_count(&input->frames[i]);
  char *depth = device_array(pixels * sizeof(uint16_t)), *color = device_array(pixels * 3);
  for (size_t i = 0; i < input->frame_count; i++) {
    vh_frame *frame = &input->frames[i];
    frame->depth = copy_to(&depth, frame->depth, pixel_count(frame) * sizeof(uint16_t));
    frame->color = copy_to(&color, frame->color, pixel_count(frame) * 3);
  }
}

static job start_job(const row *r) {
  job work = {.voxel_size_m = r->voxel_mm / 1000.0,
              .input = *(r->needs_kitchen ? kitchen() : room())};
  work.sample = grid_sample_create(&work.input, work.voxel_size_m);
  work.input.frames =
      on_host(array_of(work.input.frames, work.input.frame_count, sizeof(vh_frame)));
  if (!(r->variant & HOST_IMAGES)) move_images_to_device(&work.input);
  return work;
}

static vh_grid *empty_grid(const job *work, size_t capacity, bool fixed) {
  vh_grid_options options = {
      .struct_size = sizeof options, .capacity = capacity, .fixed_capacity = fixed};
  vh_grid *grid = NULL;
  must(vh_grid_create(context, work->voxel_size_m, &options, &grid));
  return grid;
}

static vh_status fuse_all(vh_grid *grid, const scene *input, bool wait_after_each) {
  vh_status status = VH_OK;
  for (size_t i = 0; i < input->frame_count && status == VH_OK; i++) {
    if (i > 0 && wait_after_each) must(vh_context_wait(context));
    status = vh_grid_fuse(grid, &input->frames[i]);
  }
  return status;
}

static vh_grid *finished_grid(const job *work) {
  vh_grid *grid = empty_grid(work, 0, false);
  must(fuse_all(grid, &work->input, false));
  return grid;
}

static size_t blocks_needed(const job *work) {
  vh_grid *grid = finished_grid(work);
  vh_grid_stats stats = {.struct_size = sizeof stats};
  must(vh_grid_get_stats(grid, &stats));
  vh_grid_destroy(grid);
  return stats.blocks;
}

static void fuse(const row *r) {
  job work = start_job(r);
  bool stream = r->variant & STREAM, grow = r->variant & GROW;
  vh_grid *grid = grow ? NULL : empty_grid(&work, blocks_needed(&work), stream);
  report_mean_of(work.input.frame_count);
  while (next_run()) {
    if (grow) {
      vh_grid_destroy(grid);
      grid = empty_grid(&work, 0, false);
    } else {
      must(vh_grid_clear(grid));
    }
    TIMED(fuse_all(grid, &work.input, !stream));
    if (run_is_checked()) expect_voxels(grid, work.sample);
  }
  vh_grid_destroy(grid);
  grid_sample_destroy(work.sample);
}

static void mesh(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  vh_mesh_options options = {.struct_size = sizeof options, .on_device = true};
  while (next_run()) {
    vh_mesh *result = NULL;
    TIMED(vh_grid_extract_mesh(grid, &options, &result));
    if (run_is_checked()) expect_mesh(result, work.sample);
    /* The next mesh may get this memory. */
    poison(result->positions, result->vertex_count * sizeof(float[3]));
    poison(result->normals, result->vertex_count * sizeof(float[3]));
    poison(result->colors, result->vertex_count * 3);
    poison(result->triangles, result->triangle_count * sizeof(int32_t[3]));
    vh_mesh_destroy(result);
  }
  vh_grid_destroy(grid);
  grid_sample_destroy(work.sample);
}

const row grid_rows[] = {{"fuse.20mm", fuse, KITCHEN(20)},
                         {"fuse.10mm", fuse, KITCHEN(10)},
                         {"fuse.5mm", fuse, KITCHEN(5)},
                         {"fuse.stream.20mm", fuse, .variant = STREAM, KITCHEN(20)},
                         {"fuse.stream.10mm", fuse, .variant = STREAM, KITCHEN(10)},
                         {"fuse.stream.5mm", fuse, .variant = STREAM, KITCHEN(5)},
                         {"fuse.host.10mm", fuse, .variant = HOST_IMAGES, KITCHEN(10)},
                         {"fuse.grow.10mm", fuse, .variant = GROW, KITCHEN(10)},
                         {"fuse.room.40mm", fuse, .voxel_mm = 40},
                         {"fuse.room.10mm", fuse, .voxel_mm = 10},
                         {"mesh.20mm", mesh, KITCHEN(20)},
                         {"mesh.10mm", mesh, KITCHEN(10)},
                         {"mesh.5mm", mesh, KITCHEN(5)},
                         {"mesh.room.40mm", mesh, .voxel_mm = 40},
                         {0}};
