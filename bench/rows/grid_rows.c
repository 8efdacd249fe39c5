/* Fusing a scene's frames, and meshing the result. */
#include "grid_job.h"

#include <stdlib.h>
#include <string.h>

enum { STREAM = 1, GROW = 4, MOVE = 8 };

static size_t blocks_needed(const job *work) {
  vh_grid *grid = finished_grid(work);
  const size_t blocks = grid_stats(grid).blocks;
  vh_grid_destroy(grid);
  return blocks;
}

static vh_status fuse_batches(vh_grid *grid, const scene *input, size_t length) {
  vh_status status = VH_OK;
  for (size_t i = 0; i < input->frame_count && status == VH_OK; i += length) {
    const size_t left = input->frame_count - i;
    status = vh_grid_fuse_batch(grid, &input->frames[i], left < length ? left : length);
  }
  return status;
}

/* A row's count, if it has one, is the length of a batch. */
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
    TIMED(r->count ? fuse_batches(grid, &work.input, r->count)
                   : fuse_all(grid, &work.input, !stream));
    if (run_is_checked()) expect_voxels(grid, work.sample);
  }
  vh_grid_destroy(grid);
}

/* Removes the wrong frames, or moves them to the right poses if there are any. */
static vh_status put_right(vh_grid *grid, const scene *drifted, const scene *right) {
  vh_status status = VH_OK;
  for (size_t i = 0; i < drifted->frame_count && status == VH_OK; i++)
    status = right
                 ? vh_grid_move_frame(grid, &drifted->frames[i], right->frames[i].world_from_camera)
                 : vh_grid_remove_frame(grid, &drifted->frames[i]);
  return status;
}

static void correct(const row *r) {
  job work = start_job(r);
  const size_t count = work.input.frame_count;
  const scene drifted = {count, on_host(array_of(work.input.frames, count, sizeof(vh_frame)))};
  double(*poses)[16] = host_allocate(count, sizeof *poses);
  for (size_t i = 0; i < count; i++) {
    drifted.frames[i].world_from_camera =
        memcpy(poses[i], drifted.frames[i].world_from_camera, sizeof *poses);
    poses[i][3] += 0.03;
  }
  vh_grid *grid = empty_grid(&work, 2 * blocks_needed(&work), true);
  report_mean_of(count);
  while (next_run()) {
    must(vh_grid_clear(grid));
    must(fuse_all(grid, &drifted, false));
    if (!(r->variant & MOVE)) must(fuse_all(grid, &work.input, false));
    TIMED(put_right(grid, &drifted, r->variant & MOVE ? &work.input : NULL));
    if (run_is_checked()) expect_voxels(grid, work.sample);
  }
  free(poses);
  vh_grid_destroy(grid);
}

static void mesh(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  vh_mesh_options options = {.struct_size = sizeof options,
                             .on_device = !(r->variant & HOST_IMAGES)};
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
}

const row grid_rows[] = {
    {"fuse.20mm", fuse, KITCHEN(20)},
    {"fuse.10mm", fuse, KITCHEN(10)},
    {"fuse.5mm", fuse, KITCHEN(5)},
    {"fuse.stream.20mm", fuse, .variant = STREAM, KITCHEN(20)},
    {"fuse.stream.10mm", fuse, .variant = STREAM, KITCHEN(10)},
    {"fuse.stream.5mm", fuse, .variant = STREAM, KITCHEN(5)},
    {"fuse.host.10mm", fuse, .variant = HOST_IMAGES, KITCHEN(10)},
    {"fuse.grow.10mm", fuse, .variant = GROW, KITCHEN(10)},
    {"fuse.room.40mm", fuse, .voxel_mm = 40},
    {"fuse.room.10mm", fuse, .voxel_mm = 10},
    {"more.fuse.320x240.10mm", fuse, RECORDED(small_kitchen, 10)},
    {"more.fuse.1920x1080.10mm", fuse, RECORDED(large_kitchen, 10)},
    {"more.fuse.1920x1080.host.10mm", fuse, .variant = HOST_IMAGES, RECORDED(large_kitchen, 10)},
    {"more.fuse.replica.10mm", fuse, RECORDED(replica, 10)},
    {"more.fuse.tum.10mm", fuse, RECORDED(tum_desk, 10)},
    {"more.fuse.batch4.20mm", fuse, 4, STREAM, KITCHEN(20)},
    {"more.fuse.batch4.10mm", fuse, 4, STREAM, KITCHEN(10)},
    {"more.fuse.batch4.5mm", fuse, 4, STREAM, KITCHEN(5)},
    {"more.fuse.batch50.20mm", fuse, 50, STREAM, KITCHEN(20)},
    {"more.fuse.batch50.10mm", fuse, 50, STREAM, KITCHEN(10)},
    {"more.fuse.batch50.5mm", fuse, 50, STREAM, KITCHEN(5)},
    {"more.fuse.lenses.10mm", fuse, .variant = STREAM | LENSES, KITCHEN(10)},
    {"more.fuse.remove.10mm", correct, KITCHEN(10)},
    {"more.fuse.move.10mm", correct, .variant = MOVE, KITCHEN(10)},
    {"mesh.20mm", mesh, KITCHEN(20)},
    {"mesh.10mm", mesh, KITCHEN(10)},
    {"mesh.5mm", mesh, KITCHEN(5)},
    {"more.mesh.host.10mm", mesh, .variant = HOST_IMAGES, KITCHEN(10)},
    {"more.mesh.replica.10mm", mesh, RECORDED(replica, 10)},
    {"more.mesh.tum.10mm", mesh, RECORDED(tum_desk, 10)},
    {"mesh.room.40mm", mesh, .voxel_mm = 40},
    {0}};
