/* Fusing with free space and carving, decay, and asking what is free. */
#include "grid_job.h"

#include <voxhash/occupancy.h>

enum { STREAM = 1, CARVE = 4 };

static vh_grid *grid_for(const job *work, vh_grid_options options) {
  vh_grid *grid = NULL;
  options.struct_size = sizeof options, options.free_space = true;
  must(vh_grid_create(context, work->voxel_size_m, &options, &grid));
  return grid;
}

/* Points at random places on the rays of the frames, in their nearest half. */
static void point_on_ray(const void *input, uint64_t ordinal, void *out) {
  const scene *from = input;
  for (uint64_t bits = scramble(ordinal + 1, 64);; bits = scramble(bits + 1, 64)) {
    const vh_frame *frame = &from->frames[(bits >> 48) % from->frame_count];
    const double along = 0.1 + (double)(bits >> 32 & 0xffff) / 0xffff * 0.4;
    double end[3];
    if (!point_at(frame, (uint32_t)bits % pixel_count(frame), end)) continue;
    for (int a = 0; a < 3; a++)
      ((float *)out)[a] =
          (float)(along * end[a] + (1 - along) * frame->world_from_camera[4 * a + 3]);
    return;
  }
}

static vh_occupancy_query open_space(const row *r, size_t count) {
  return (vh_occupancy_query){sizeof(vh_occupancy_query),
                              on_device(computed(point_on_ray, scene_of(r), count, 12)), count,
                              .states = device_array(count)};
}

static void expect_free(const vh_occupancy_query *query) {
  const uint8_t *states = downloaded(query->states, query->count);
  size_t open = 0;
  for (size_t i = 0; i < query->count; i++) open += states[i] == VH_OCCUPANCY_FREE;
  if (open < query->count * 97 / 100)
    wrong("%zu of %zu points on rays are free", open, query->count);
}

static size_t vertex_count(vh_grid *grid) {
  vh_mesh *mesh = NULL;
  must(vh_grid_extract_mesh(grid, &(vh_mesh_options){sizeof(vh_mesh_options), 3, true}, &mesh));
  const size_t count = mesh->vertex_count;
  vh_mesh_destroy(mesh);
  return count;
}

static void fuse(const row *r) {
  job work = start_job(r);
  const bool carves = r->variant & CARVE, stream = r->variant & STREAM;
  vh_grid *grid = grid_for(&work, (vh_grid_options){0});
  must(fuse_all(grid, &work.input, false));
  const vh_grid_stats needed = grid_stats(grid);
  const size_t vertices = vertex_count(grid);
  vh_grid_destroy(grid);
  grid = grid_for(&work, (vh_grid_options){.capacity = needed.blocks,
                                           .free_space_capacity = needed.free_space_regions,
                                           .fixed_capacity = stream,
                                           .carve = carves});
  const vh_occupancy_query query = open_space(r, 10000);
  report_mean_of(work.input.frame_count);
  while (next_run()) {
    must(vh_grid_clear(grid));
    TIMED(fuse_all(grid, &work.input, !stream));
    if (!run_is_checked()) continue;
    must(vh_grid_query_occupancy(grid, &query));
    expect_free(&query);
    if (!carves)
      expect_voxels(grid, work.sample);
    else if (vertex_count(grid) < vertices * 8 / 10)
      wrong("carving left %zu of a still scene's %zu vertices", vertex_count(grid), vertices);
  }
  vh_grid_destroy(grid);
}

static void classify(const row *r) {
  job work = start_job(r);
  vh_grid *grid = grid_for(&work, (vh_grid_options){0});
  must(fuse_all(grid, &work.input, false));
  const vh_occupancy_query query = open_space(r, r->count);
  while (next_run()) {
    poison(query.states, query.count);
    TIMED(vh_grid_query_occupancy(grid, &query));
    if (run_is_checked()) expect_free(&query);
  }
  vh_grid_destroy(grid);
}

/* Halving the samples of frames that were each fused twice gives those of fusing them once. */
static void decay(const row *r) {
  job work = start_job(r);
  vh_grid *grid = finished_grid(&work);
  while (next_run()) {
    must(fuse_all(grid, &work.input, false));
    TIMED(vh_grid_decay(grid, 0.5));
    if (run_is_checked()) expect_voxels(grid, work.sample);
  }
  vh_grid_destroy(grid);
}

const row occupancy_rows[] = {
    {"more.free_space.20mm", fuse, KITCHEN(20)},
    {"more.free_space.10mm", fuse, KITCHEN(10)},
    {"more.carve.50mm", fuse, .variant = CARVE, KITCHEN(50)},
    {"more.carve.20mm", fuse, .variant = CARVE, KITCHEN(20)},
    {"more.carve.10mm", fuse, .variant = CARVE, KITCHEN(10)},
    {"more.carve.5mm", fuse, .variant = CARVE, KITCHEN(5)},
    {"more.carve.stream.20mm", fuse, .variant = CARVE | STREAM, KITCHEN(20)},
    {"more.carve.stream.10mm", fuse, .variant = CARVE | STREAM, KITCHEN(10)},
    {"more.carve.replica.10mm", fuse, .variant = CARVE, RECORDED(replica, 10)},
    {"more.carve.room.40mm", fuse, .variant = CARVE, .voxel_mm = 40},
    {"more.decay.10mm", decay, KITCHEN(10)},
    {SIZED("more.occupancy.10mm", classify, 1e4), KITCHEN(10)},
    {SIZED("more.occupancy.10mm", classify, 1e6), KITCHEN(10)},
    {0}};
