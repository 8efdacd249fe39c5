/* Starves the calls of a grid that has every extra, and opens the stored file of such a grid. */
#include "probes.h"
#include "support/ledger.h"

static const vec centre = {0.1, 0.1, 0.1};
static const vh_channel channels[2] = {{VH_CHANNEL_LABELS, 3, 4}, {VH_CHANNEL_FEATURES, 2, 4, 1}};
static const uint8_t label = 2;
static const float vector[2] = {0.5f, -1};
static const vh_channel_image images[2] = {{&label, VH_ELEMENT_UINT8, 1, 1},
                                           {vector, VH_ELEMENT_FLOAT32, 1, 1}};

static const vh_grid_options extras = {
    sizeof extras,        .depth_only = true,       .capacity = 1,
    .carve = true,        .free_space_capacity = 1, .max_weight = 9,
    .channels = channels, .channel_count = 2};

typedef struct subject {
  vh_context *context;
  vh_grid *grid, *other;
  vh_frame frames[2];
} subject;

static vh_status let_go(vh_status status, vh_grid **grid) {
  vh_grid_destroy(*grid);
  return status;
}

static bool discard(void *user, const void *bytes, size_t count) {
  (void)user, (void)bytes, (void)count;
  return true;
}

enum { FUSE, MOVE, SCAN, MERGE, CREATE_FIXED, SAVE, LOAD, QUERY, OCCUPANCY, RAYCAST, CALLS };

static vh_status make_call(const subject *s, int which, blob file) {
  static const float points[2][3] = {{1.5f, 0, 0}, {0, 0, -1.2f}};
  const vh_point_values values = {(const uint8_t[]){1, 2}};
  const vh_frame *frame = s->frames;
  vh_grid_options fixed = extras;
  fixed.fixed_capacity = true, fixed.max_pixels = 9;
  vh_grid *made = NULL;
  int32_t out[24 * 18];
  switch (which) {
  case FUSE: return vh_grid_fuse(s->grid, frame + 1);
  case MOVE: return vh_grid_move_frame(s->grid, frame, frame[1].world_from_camera);
  case SCAN:
    return vh_grid_fuse_scan(
        s->grid, SIZED(vh_scan, points, 2, .channel_values = &values, .channel_value_count = 1));
  case MERGE: return vh_grid_merge(s->grid, s->other, NULL);
  case CREATE_FIXED: return let_go(vh_grid_create(s->context, 1, &fixed, &made), &made);
  case SAVE: return vh_grid_serialize(s->grid, discard, NULL);
  case LOAD:
    return let_go(vh_grid_deserialize(s->context, file.data, file.count, &extras, &made), &made);
  case QUERY: return vh_grid_query_channel(s->grid, points[0], 2, SIZED(vh_channel_values, 0, out));
  case OCCUPANCY:
    return vh_grid_query_occupancy(s->grid,
                                   SIZED(vh_occupancy_query, points[0], 2, 1, (uint8_t *)out));
  default:
    return vh_grid_raycast_channel(s->grid,
                                   SIZED(vh_raycast, frame->camera, frame->world_from_camera),
                                   SIZED(vh_channel_values, 0, out));
  }
}

TEST_BOTH(extras, each_refused_allocation_changes_nothing_and_leaks_nothing) {
  ledger *l = ledger_open(info_of(context).device);
  vh_context_options options = ledger_options(l);
  options.threads = 1;
  subject s = {open_context(options)};
  const scene ball = {centre, .radius_m = 0.06};
  for (size_t i = 0; i < 2; i++) {
    s.frames[i] = render(&ball, &(sensor){centred_camera(24, 18, 90)},
                         looking_at(centre, (vec){i ? 0.9 : 0, 0, i ? 0 : -0.4}), 1);
    s.frames[i].channel_images = images, s.frames[i].channel_image_count = 2;
  }
  s.other = open_grid(s.context, PROBED_VOXEL_M, extras);
  OK(vh_grid_fuse(s.other, &s.frames[1]));
  const size_t held = l->bytes;
  for (int which = 0; which < CALLS; which++) {
    scenario("call %d", which);
    blob wanted = {0};
    for (size_t n = 0, requests = 0; n <= requests; n++) {
      step("refusing request %zu and all after it", n);
      s.grid = open_grid(s.context, PROBED_VOXEL_M, extras);
      OK(vh_grid_fuse(s.grid, s.frames));
      const blob before = saved_grid(s.grid);
      const size_t earlier = l->requests;
      l->first_refused = earlier + n, l->last_refused = n ? SIZE_MAX : 0;
      CHECK_STATUS(make_call(&s, which, before), n ? VH_ERROR_OUT_OF_MEMORY : VH_OK);
      l->last_refused = 0;
      if (!n) requests = l->requests - earlier, wanted = saved_grid(s.grid);
      const blob left = saved_grid(s.grid), *same = n ? &before : &wanted;
      CHECK_TRUE(left.count == same->count && !memcmp(left.data, same->data, left.count));
      if (n) OK(make_call(&s, which, before));
      check_saves_as(s.grid, (blob){memcpy(allocate(wanted.count, 1), wanted.data, wanted.count),
                                    wanted.count});
      free(before.data), free(left.data), vh_grid_destroy(s.grid);
      CHECK_EQUAL(l->bytes, held);
    }
    free(wanted.data);
  }
  frame_free(&s.frames[0]), frame_free(&s.frames[1]);
  vh_grid_destroy(s.other), vh_context_destroy(s.context), ledger_close(l);
}

/* The frame that fails is the first that needs more memory, and the one before it stays. */
TEST_BOTH(extras, a_growing_grid_names_the_frame_at_which_a_batch_stops) {
  ledger *l = ledger_open(info_of(context).device);
  vh_context *own = open_context(ledger_options(l));
  const scene ball = {centre, .radius_m = 0.06};
  const sensor with = {centred_camera(24, 18, 90)};
  vh_frame near = render(&ball, &with, looking_at(centre, (vec){0, 0, -0.4}), 1);
  vh_frame far = render(&ball, &with, looking_at(centre, (vec){3, 0, 0}), 1);
  stage s = {context, ON_DEVICE};
  const vh_frame batch[] = {frame_place(&s, &near, false), frame_place(&s, &far, false)};
  const vh_grid_options options = {.free_space = true, .free_space_capacity = 1};
  vh_grid *grid = open_grid(own, PROBED_VOXEL_M, options);
  vh_grid *want = open_grid(context, PROBED_VOXEL_M, options);
  for (int i = 0; i < 3; i++) OK(vh_grid_fuse(i ? want : grid, &near));
  OK(vh_context_wait(context));
  l->first_refused = l->requests + 1, l->last_refused = SIZE_MAX;
  CHECK_STATUS(vh_grid_fuse_batch(grid, batch, 2), VH_ERROR_OUT_OF_MEMORY);
  CHECK_MESSAGE("frame 1 of the batch");
  l->last_refused = 0;
  check_same_grid(grid, want);
  vh_grid_destroy(grid), vh_grid_destroy(want), stage_free(&s), frame_free(&near), frame_free(&far);
  vh_context_destroy(own), ledger_close(l);
}

/* It has those options, and twice saw the middle of a wall at z = 0.24 m from (0.08, 0.08, 0). */
TEST_BOTH(extras, the_stored_file_of_version_2_opens_whole) {
  blob file;
  file.data = read_file(beside_executable("fixtures/version2.vhg").text, &file.count);
  vh_grid *grid = NULL;
  OK(load_bytes(context, file, (vh_grid_options){0}, &grid));
  vh_grid_options options = {.struct_size = sizeof options};
  OK(vh_grid_get_options(grid, &options));
  CHECK_TRUE(options.carve && options.max_weight == 9 && options.channel_count == 2);
  CHECK_EQUAL(state_at(grid, (vec){0.07, 0.07, 0.11}), VH_OCCUPANCY_FREE);
  CHECK_EQUAL(state_at(grid, (vec){0.07, 0.07, 0.25}), VH_OCCUPANCY_OCCUPIED);
  const float point[3] = {0.08f, 0.08f, 0.24f};
  int32_t found = -1;
  float mean[2], weight = 0;
  OK(vh_grid_query_channel(grid, point, 1,
                           SIZED(vh_channel_values, 0, &found, .weights = &weight)));
  OK(vh_grid_query_channel(grid, point, 1, SIZED(vh_channel_values, 1, .features = mean)));
  CHECK_TRUE(found == label && fabsf(weight - 2) < 1e-5f);
  CHECK_TRUE(fabsf(mean[0] - vector[0]) < 1e-4f && fabsf(mean[1] - vector[1]) < 1e-4f);
  check_saves_as(grid, file);
  vh_grid_destroy(grid);
}
