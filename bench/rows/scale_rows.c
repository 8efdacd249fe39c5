/* Walking through buildings of 1, 10 and 100 times the kitchen's blocks, with and without a budget.
 * Each run has a new grid, so that it pays for all the memory that it touches. */
#include "grid_job.h"
#include "room/building.h"
#include "room/room.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <voxhash/voxhash.h>

enum {
  BUDGET = 1,
  GROWING = 4,  /* else the capacity is reserved */
  ONE_WAIT = 8, /* else it waits after each frame */
  SMALL = 16,   /* for a test: an eighth of the resolution, in images and in voxels */
  MESH = 32,    /* these two time another call, after the walk */
  RAYCAST = 64,
  CAPPED = 128 /* with a weight cap, so that blocks must be fetched back */
};

#define BLOCKS_A_ROOM 12500
#define RENDERED_TOGETHER 128
#define CHECKED_VIEWS 4

typedef struct walk {
  size_t count, pixels;
  vh_frame *frames;
  double (*poses)[16];
  char *host_images;
} walk;

static int shrink(const row *r) { return r->variant & SMALL ? 8 : 1; }

static walk render_walk(const row *r) {
  const int rooms = (int)r->count;
  const vh_camera camera = room_camera(640 / shrink(r), 480 / shrink(r));
  walk w = {building_frame_count(rooms), (size_t)camera.width * (size_t)camera.height};
  const size_t bytes = 5 * w.pixels, held = r->variant & HOST_IMAGES ? w.count : RENDERED_TOGETHER;
  w.frames = host_allocate(w.count, sizeof *w.frames);
  w.poses = host_allocate(w.count, sizeof *w.poses);
  w.host_images = host_allocate(held, bytes);
  char *images = r->variant & HOST_IMAGES ? w.host_images : device_array(w.count * bytes);
  for (size_t first = 0; first < w.count; first += held) {
    const size_t end = first + held < w.count ? first + held : w.count;
#pragma omp parallel for schedule(dynamic)
    for (size_t i = first; i < end; i++) {
      char *image = w.host_images + (i - first) * bytes;
      building_pose(rooms, i, w.poses[i]);
      building_render(rooms, &camera, w.poses[i], (uint16_t *)image,
                      (uint8_t *)image + 2 * w.pixels);
      w.frames[i] = (vh_frame){sizeof(vh_frame), camera, w.poses[i], images + i * bytes,
                               .color = (uint8_t *)images + i * bytes + 2 * w.pixels};
    }
    if (images != w.host_images)
      must(vh_context_copy(context, images + first * bytes, w.host_images, (end - first) * bytes));
  }
  return w;
}

static size_t budget_of(const row *r) { return (size_t)(r->variant & SMALL ? 3 : 100) << 20; }

static vh_grid *new_grid(const row *r, bool has_budget) {
  const size_t blocks = r->count * BLOCKS_A_ROOM / (size_t)(shrink(r) * shrink(r));
  const vh_grid_options options = {sizeof options, .capacity = r->variant & GROWING ? 0 : blocks,
                                   .max_weight = r->variant & CAPPED ? 32 : 0,
                                   .memory_budget_bytes = has_budget ? budget_of(r) : 0};
  vh_grid *grid = NULL;
  must(vh_grid_create(context, 0.01 * shrink(r), &options, &grid));
  return grid;
}

static vh_status cast_from(vh_grid *grid, const vh_frame *frame, float *depth_m) {
  const vh_raycast view = {sizeof view, frame->camera, frame->world_from_camera,
                           .depth_m = depth_m};
  return vh_grid_raycast(grid, &view);
}

/* Views from all along the walk, end to end, for the caller to free. */
static float *cast_views(vh_grid *grid, const walk *w) {
  float *depths = host_allocate(CHECKED_VIEWS * w->pixels, sizeof *depths);
  for (size_t v = 0; v < CHECKED_VIEWS; v++)
    must(cast_from(grid, &w->frames[v * w->count / CHECKED_VIEWS], depths + v * w->pixels));
  return depths;
}

/* Also says how the first and the last tenth of the walk compare. */
static void time_walk(const row *r, const walk *w, vh_grid *grid) {
  const size_t tenth = w->count / 10, step = r->variant & ONE_WAIT ? w->count : 1;
  double first_us = 0, last_us = 0;
  for (size_t i = 0; i < w->count; i += step) {
    const double start_us = now_us();
    TIMED(fuse_all(grid, &(scene){step, w->frames + i}, false));
    if (i < tenth) first_us += now_us() - start_us;
    if (i >= w->count - tenth) last_us += now_us() - start_us;
  }
  if (run_number() != 1) return;
  const vh_grid_stats stats = grid_stats(grid);
  fprintf(stderr, "%s: %zu blocks, %zuM on the device, %zuM on the host, %llu out, %llu in",
          r->name, stats.blocks, stats.bytes >> 20, stats.host_bytes >> 20,
          (unsigned long long)stats.blocks_paged_out, (unsigned long long)stats.blocks_paged_in);
  if (step == 1)
    fprintf(stderr, "; first tenth %.1f us, last %.1f us", first_us / (double)tenth,
            last_us / (double)tenth);
  fputc('\n', stderr);
}

static void time_reading(const row *r, const walk *w, vh_grid *grid, float *depth_m) {
  must(fuse_all(grid, &(scene){w->count, w->frames}, false));
  vh_mesh *mesh = NULL;
  if (r->variant & MESH) TIMED(vh_grid_extract_mesh(grid, NULL, &mesh));
  if (r->variant & MESH && !mesh->triangle_count) wrong("the mesh is empty");
  if (r->variant & RAYCAST) TIMED(cast_from(grid, &w->frames[w->count / 2], depth_m));
  vh_mesh_destroy(mesh);
}

static void scale(const row *r) {
  const walk w = render_walk(r);
  float *depth_m = device_array(w.pixels * sizeof *depth_m);
  vh_grid *unlimited = new_grid(r, false);
  must(fuse_all(unlimited, &(scene){w.count, w.frames}, false));
  float *wanted = cast_views(unlimited, &w);
  const size_t blocks = grid_stats(unlimited).blocks;
  vh_grid_destroy(unlimited);
  if (!(r->variant & (MESH | RAYCAST))) report_mean_of(w.count);
  while (next_run()) {
    vh_grid *grid = new_grid(r, r->variant & BUDGET);
    if (r->variant & (MESH | RAYCAST))
      time_reading(r, &w, grid, depth_m);
    else
      time_walk(r, &w, grid);
    if (run_is_checked()) {
      const vh_grid_stats stats = grid_stats(grid);
      float *got = cast_views(grid, &w);
      if (stats.blocks != blocks ||
          memcmp(got, wanted, CHECKED_VIEWS * w.pixels * sizeof *got) != 0)
        wrong("the blocks or the views are not those of a first, unlimited run");
      if (r->variant & BUDGET && stats.bytes > budget_of(r))
        wrong("%zu bytes are held", stats.bytes);
      free(got);
    }
    vh_grid_destroy(grid);
  }
  free(wanted), free(w.frames), free(w.poses), free(w.host_images);
}

/* The same workload without a budget and with one. */
#define PAIR(stem, rooms, how)                                                                     \
  {stem, scale, rooms, how}, { stem ".budget", scale, rooms, (how) | BUDGET }

const row scale_rows[] = {PAIR("scale.1x", 1, 0),
                          PAIR("scale.10x", 12, 0),
                          PAIR("huge.scale.100x", 112, 0),
                          PAIR("more.scale.growing.10x", 12, GROWING),
                          PAIR("huge.scale.growing.100x", 112, GROWING),
                          PAIR("more.scale.one_wait.10x", 12, ONE_WAIT),
                          PAIR("more.scale.host_images.10x", 12, GROWING | HOST_IMAGES),
                          PAIR("more.scale.capped.10x", 12, CAPPED),
                          PAIR("more.scale.mesh.10x", 12, MESH),
                          PAIR("more.scale.raycast.10x", 12, RAYCAST),
                          PAIR("more.scale.small", 3, SMALL),
                          {0}};
