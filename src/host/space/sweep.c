/* The order of passes that record free space and carve. */
#include <float.h>

#include "space.h"

/* From here up an image has tiles of 4 x 4 pixels, and below of 2 x 2. */
#define LARGE_IMAGE_PIXELS 200000
#define SCAN_PIXELS ((size_t)VH_MAX_FACES * VH_FACE_PIXELS * VH_FACE_PIXELS)
#define SCAN_IMAGES 3 /* the nearest points, the farthest, and the first with its gaps closed */

/* ---- Outlooks ---- */

static void lay_out(vh_layout *layout, size_t pixels, size_t tiles, vh_outlook *outlook) {
  outlook->state = vh_layout_take(layout, 1, sizeof *outlook->state);
  outlook->depths = vh_layout_take(layout, pixels, sizeof(float));
  outlook->tiles = vh_layout_take(layout, VH_TILE_LEVELS * tiles, sizeof(vh_tile));
}

static size_t outlook_bytes(size_t pixels, size_t tiles) {
  vh_layout sizing = {0};
  lay_out(&sizing, pixels, tiles, &(vh_outlook){0});
  return sizing.bytes;
}

size_t vh_outlook_most_bytes(const vh_grid_options *options) {
  const size_t pixels = options->max_pixels;
  const size_t whole = VH_MAX(pixels / 16, VH_MIN(pixels, LARGE_IMAGE_PIXELS) / 4);
  const size_t of_frame = outlook_bytes(pixels, whole + VH_MIN(pixels, VH_MAX_IMAGE_SIDE) + 1);
  const size_t of_scan =
      options->max_points ? outlook_bytes(SCAN_IMAGES * SCAN_PIXELS, SCAN_PIXELS / 4) : 0;
  return VH_MAX(of_frame, of_scan);
}

/* Completes an outlook that has its images, faces and tile size, and gives it memory. */
static void provide_outlook(vh_call *call, vh_grid *grid, vh_outlook *outlook) {
  const vh_lens *lens = &outlook->images.lens;
  const int sides[2] = {outlook->images.width, outlook->images.height};
  for (int a = 0; a < 2; a++) {
    const float middle = (a ? lens->cy : lens->cx) + 0.5f;
    const float inverse = a ? lens->inverse_fy : lens->inverse_fx;
    const float from = lens->distorts ? -sqrtf(lens->radius2) : -middle * inverse;
    const float to = lens->distorts ? -from : ((float)sides[a] - middle) * inverse;
    float *edges = outlook->edges[a];
    edges[0] = VH_MIN(from, to), edges[1] = VH_MAX(from, to);
    for (int k = 0; k < 2; k++) outlook->edge_slants[a][k] = sqrtf(edges[k] * edges[k] + 1);
    outlook->tile_counts[a] = VH_DIV_UP(sides[a], 1 << outlook->tile_bits);
  }
  outlook->band = (float)grid->options.truncation_voxels;
  const size_t pixels =
      vh_is_sparse(outlook) ? SCAN_IMAGES * SCAN_PIXELS : (size_t)sides[0] * (size_t)sides[1];
  vh_call_provide(call, &grid->space.outlook, outlook_bytes(pixels, vh_tiles_in_level(outlook)));
  lay_out(&(vh_layout){grid->space.outlook.data, 0}, pixels, vh_tiles_in_level(outlook), outlook);
}

static void provide_keys(vh_call *call, vh_grid *grid, size_t count, vh_surveying *job) {
  vh_call_provide(call, &grid->space.keys, count * sizeof(int32_t[3]));
  job->keys = grid->space.keys.data;
  job->room = (uint32_t)(grid->space.keys.bytes / sizeof(int32_t[3]));
}

static void list_regions(vh_call *call, const vh_surveying *job) {
  vh_call_run(call, VH_PASS_bound_outlook, job, 1);
  vh_call_run_lanes(call, VH_PASS_list_regions, job, job->workers);
}

/* The steps after an outlook has its views and readings. */
static vh_surveying survey(vh_call *call, vh_grid *grid, const vh_outlook *outlook, bool removes) {
  vh_surveying job = {.outlook = *outlook,
                      .regions = vh_regions_of(grid->space.map),
                      .fading = vh_fading_of(grid),
                      .workers = VH_WORKERS,
                      .max_weight = (uint32_t)grid->options.max_weight,
                      .levels_per_voxel = vh_levels_per_voxel(grid),
                      .removes = removes,
                      .carves = grid->options.carve && !removes,
                      .forgets = (grid->options.carve || vh_is_capped(&grid->options)) && !removes,
                      .is_fixed = grid->options.fixed_capacity,
                      .latch = &call->context->mailbox->latch};
  provide_keys(call, grid, (size_t)job.regions.map.capacity + 1, &job);
  const size_t tiles = vh_tiles_in_level(outlook);
  vh_call_run(call, VH_PASS_fill_tiles, outlook, tiles);
  for (uint32_t level = 0; level + 1 < VH_TILE_LEVELS; level += 2)
    vh_call_run(call, VH_PASS_widen_tiles, &(vh_widening){*outlook, level}, tiles);
  list_regions(call, &job);
  return job;
}

vh_surveying vh_space_look(vh_call *call, vh_grid *grid, const vh_posed_shot *posed) {
  if (!grid->space.map) return (vh_surveying){0};
  vh_outlook outlook = {.images = posed->shot.images, .faces = 1};
  vh_images *images = &outlook.images;
  outlook.tile_bits = images->width * images->height < LARGE_IMAGE_PIXELS ? 1 : 2;
  outlook.least_readings = 1u << 2 * outlook.tile_bits >> 1;
  provide_outlook(call, grid, &outlook);
  /* A reading out of range shows that all the range is free. */
  outlook.range = images->max_reading * images->voxels_per_unit;
  images->max_reading = images->is_float ? FLT_MAX : UINT16_MAX - 1;
  vh_call_run(call, VH_PASS_open_outlook, &(vh_opening){outlook.state, *posed}, 1);
  return survey(call, grid, &outlook, posed->shot.action == VH_ACTION_REMOVE);
}

vh_surveying vh_space_look_around(vh_call *call, vh_grid *grid, const vh_scanning *scan,
                                  size_t count) {
  if (!grid->space.map) return (vh_surveying){0};
  const double middle = (VH_FACE_PIXELS - 1) / 2.0;
  vh_drawing job = {
      .outlook = {.faces = VH_MAX_FACES, .tile_bits = 1, .least_readings = 4, .range = FLT_MAX},
      .scan = *scan,
      .optics = {{VH_FACE_PIXELS, VH_FACE_PIXELS, VH_FACE_FOCAL_LENGTH, VH_FACE_FOCAL_LENGTH,
                  middle, middle},
                 grid->voxel_size_m}};
  vh_images *images = &job.outlook.images;
  *images = (vh_images){.depth_stride = VH_FACE_PIXELS * sizeof(float),
                        .width = VH_FACE_PIXELS,
                        .height = VH_FACE_PIXELS,
                        .is_float = true,
                        .max_reading = FLT_MAX,
                        .voxels_per_unit = 1};
  vh_camera_check(&job.optics.camera, "face", &images->lens);
  provide_outlook(call, grid, &job.outlook);
  if (!vh_call_ok(call)) return (vh_surveying){0};
  job.outlook.deepest = (uint32_t *)job.outlook.depths + SCAN_PIXELS;
  job.closed = job.outlook.depths + 2 * SCAN_PIXELS;
  images->depth = (const char *)job.closed;
  vh_call_fill(call, job.outlook.depths, 0xff, 2 * SCAN_PIXELS * sizeof(float));
  vh_call_run(call, VH_PASS_open_faces, &job, VH_MAX_FACES);
  vh_call_run(call, VH_PASS_draw_points, &job, count);
  vh_call_run(call, VH_PASS_close_gaps, &job, SCAN_PIXELS);
  return survey(call, grid, &job.outlook, scan->removes);
}

/* ---- Room, and the sweep ---- */

void vh_space_make_room(vh_call *call, vh_grid *grid, vh_surveying *job) {
  if (!grid->space.map || job->removes || !vh_call_ok(call)) return;
  const uint32_t *listed = &job->outlook.state->listed;
  vh_source keys = {.data = job->keys, .count = job->room, .form = vh_form_of(3, VH_FROM_KEYS)};
  if (job->is_fixed) {
    keys.live_count = (const int32_t *)listed;
    vh_map_add(call, grid->space.map, VH_MAP_ACTIVATE, &keys, &(vh_batch){0});
    vh_call_run(call, VH_PASS_veto_frame, job, 1);
    return;
  }
  const uint32_t answer = vh_read_word(call, listed);
  if (!(answer & VH_SOME_ABSENT)) return;
  keys.count = answer & ~VH_SOME_ABSENT;
  if (keys.count > job->room) {
    provide_keys(call, grid, keys.count, job);
    keys.data = job->keys;
    list_regions(call, job);
  }
  if (vh_call_ok(call)) vh_map_add(call, grid->space.map, VH_MAP_ACTIVATE, &keys, &(vh_batch){0});
  /* Moving a frame looks again once it is fused, and must not fail then. */
  if (vh_map_capacity(grid->space.map) < job->room) return;
  provide_keys(call, grid, vh_map_capacity(grid->space.map) + 1, job);
  job->regions = vh_regions_of(grid->space.map);
  list_regions(call, job);
}

static void sweep(vh_call *call, vh_grid *grid, vh_surveying *job) {
  job->regions = vh_regions_of(grid->space.map); /* these may have grown */
  job->fading = vh_fading_of(grid);
  vh_call_run_lanes(call, VH_PASS_choose_blocks, job, job->workers);
  vh_call_run_lanes(call, VH_PASS_sweep_space, job, job->workers);
  if (job->carves) vh_free_faded(call, grid, &job->fading);
}

void vh_space_sweep(vh_call *call, vh_grid *grid, vh_surveying *job) {
  if (!grid->space.map) return;
  const vh_images *images = &job->outlook.images;
  sweep(call, grid, job);
  if (job->removes) return;
  vh_call_run_lanes(call, VH_PASS_note_pixels, job,
                    vh_runs_in_row(images) * (size_t)images->height);
}

void vh_space_sweep_around(vh_call *call, vh_grid *grid, vh_surveying *job, const vh_scanning *scan,
                           size_t count) {
  if (!grid->space.map) return;
  sweep(call, grid, job);
  if (job->removes) return;
  vh_call_run(call, VH_PASS_note_points, &(vh_point_noting){*job, *scan}, count);
}
