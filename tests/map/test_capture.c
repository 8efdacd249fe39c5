/* Streams and CUDA graphs. On the CPU the same calls are simply made again. */
#include "reduction.h"
#include "twin.h"

typedef struct call_list {
  twin *t;
  call *calls[4];
  size_t count;
  bool clears;
  const vh_reduction *reduction;
  int32_t *active, *active_count;
} call_list;

static void add_call(call_list *list, vh_map_operation operation, vh_batch batch) {
  list->calls[list->count++] = call_prepare(list->t, operation, batch);
}

static void make_calls(void *argument) {
  const call_list *list = argument;
  vh_map *map = list->t->map;
  if (list->clears) OK(vh_map_clear(map));
  for (size_t i = 0; i < list->count; i++) OK(call_run(list->calls[i]));
  if (list->reduction) OK(vh_map_reduce(map, list->reduction));
  if (list->active)
    OK(vh_map_active_indices(map, list->active, vh_map_capacity(map), list->active_count));
}

/* Replays on what the host arrays now hold. Returns whether every batch fitted. */
static bool replay_checked(const recording *r, call_list *list) {
  for (size_t i = 0; i < list->count; i++) call_refresh(list->calls[i]);
  replay(r);
  vh_status latched = vh_context_wait(r->context);
  if (list->clears) model_clear(&list->t->model);
  bool fits = true;
  for (size_t i = 0; i < list->count; i++) fits &= call_check(list->calls[i]);
  CHECK_STATUS(latched, fits ? VH_OK : VH_ERROR_FULL);
  twin_verify(list->t);
  return fits;
}

static void free_calls(call_list *list) {
  for (size_t i = 0; i < list->count; i++) call_free(list->calls[i]);
}

static void fill_keys(vh_shape shape, void *keys, key_family family, uint64_t first, size_t count) {
  for (size_t i = 0; i < count; i++)
    make_key(shape, family, first + i, (char *)keys + i * vh_key_bytes(shape));
}

/* A window of keys slides on, so tombstones pile up until the graph itself has to purge them. */
static void replay_erase_and_activate(vh_context *context, vh_shape shape, size_t count,
                                      size_t rounds) {
  scenario("int%dx%d, batches of %zu", 8 * shape.width, shape.dims, count);
  vh_map_options options = fixed(options_for(shape, 2 * count), 2 * count);
  options.value_bytes[0] = 6;
  twin t = twin_create(context, options, ON_DEVICE);
  twin_range(&t, VH_MAP_INSERT, KEYS_NEAR, 0, 2 * count);
  void *leaving = allocate(count, vh_key_bytes(shape)),
       *coming = allocate(count, vh_key_bytes(shape));
  int32_t erased = 0;
  call_list list = {.t = &t};
  add_call(&list, VH_MAP_ERASE, (vh_batch){.count = count, .keys = leaving, .live_count = &erased});
  add_call(&list, VH_MAP_ACTIVATE, (vh_batch){.count = count, .keys = coming});
  recording r = record(context, make_calls, &list);
  for (size_t round = 0, first = 0; round < rounds; round++) {
    step("replay %zu", round);
    bool makes_room = round % 5 != 2;
    erased = (int32_t)count - !makes_room;
    fill_keys(shape, leaving, KEYS_NEAR, first, count);
    fill_keys(shape, coming, KEYS_NEAR, first + 2 * count, count);
    CHECK_EQUAL(replay_checked(&r, &list), makes_room);
    if (makes_room) first += count;
  }
  recording_free(&r);
  free_calls(&list);
  free(leaving), free(coming);
  twin_destroy(&t);
}

TEST_BOTH(capture, erase_and_activate_replay_on_new_keys) {
  replay_erase_and_activate(context, INT32X3, 3000, 30);
  replay_erase_and_activate(context, (vh_shape){2, 8}, 77, 10);
}

TEST_BOTH(large_capture, erase_and_activate_replay_on_new_keys) {
  replay_erase_and_activate(context, INT32X3, full_size(context) ? 2100001 : 50001, 4);
  replay_erase_and_activate(context, INT32X4, full_size(context) ? 150001 : 20001, 6);
}

TEST_BOTH(capture, a_whole_frame_of_calls_replays) {
  enum { COUNT = 4000, CAPACITY = 3000, CHANNELS = 3 };
  vh_map_options options = fixed(options_for(INT32X3, CAPACITY), COUNT);
  options.value_bytes[0] = 12, options.max_channels = CHANNELS;
  twin t = twin_create(context, options, SHIFTED);
  int32_t *keys = allocate(COUNT, 12), *doomed = random_rows(&t.random, 100, CAPACITY, 1);
  float *points = allocate(COUNT, 12);
  bool *mask = random_mask(&t.random, COUNT, 90);
  call_list list = {.t = &t, .clears = true};
  add_call(&list, VH_MAP_INSERT,
           (vh_batch){.count = COUNT, .points = points, .voxel_size_m = 0.1f, .mask = mask});
  add_call(&list, VH_MAP_ERASE_INDICES, (vh_batch){.count = 100, .keys = doomed});
  add_call(&list, VH_MAP_FIND, (vh_batch){.count = COUNT, .keys = keys});
  add_call(&list, VH_MAP_FIND_NEIGHBORS,
           (vh_batch){.count = 500, .keys = keys, .offset_count = 26});

  /* The reduction reads the indices that the find wrote earlier in the same graph. */
  vh_reduction inputs = {.count = COUNT, .values = points, .channels = CHANNELS, .rows = CAPACITY};
  reduce_call reduction = reduce_prepare(twin_stage(&t), inputs, ALL_OUTPUTS);
  reduction.host.indices = list.calls[2]->host.indices;
  reduction.placed.indices = list.calls[2]->placed.indices;
  list.reduction = &reduction.placed;
  list.active = stage_out(&reduction.arrays, CAPACITY * sizeof(int32_t), 4);
  list.active_count = stage_out(&reduction.arrays, 4, 4);

  recording r = record(context, make_calls, &list);
  for (size_t round = 0; round < 5; round++) {
    step("replay %zu", round);
    bool too_many = round == 2;
    void *drawn =
        key_draw(&t.random, INT32X3, too_many ? KEYS_NEAR : KEYS_DENSE, SIZE_MAX, 1, COUNT);
    float *drawn_points = points_in(&t.random, INT32X3, drawn, COUNT, 0.1f);
    memcpy(keys, drawn, (size_t)COUNT * 12), memcpy(points, drawn_points, (size_t)COUNT * 12);
    stage_refresh(&reduction.arrays);
    CHECK_EQUAL(replay_checked(&r, &list), !too_many);
    reduce_check(&reduction);
    int32_t *active = model_active(&t.model);
    CHECK_EQUAL(*(const int32_t *)stage_read(&reduction.arrays, list.active_count), t.model.size);
    CHECK_ROWS("active", stage_read(&reduction.arrays, list.active), active, t.model.size, 4);
    free(drawn), free(drawn_points), free(active);
  }
  recording_free(&r);
  stage_free(&reduction.arrays);
  free_calls(&list);
  free(keys), free(doomed), free(points), free(mask);
  twin_destroy(&t);
}

typedef struct refusals {
  call_list *allowed;
  twin *growing;
  path file;
} refusals;

#define REFUSED(call) CHECK_STATUS(call, VH_ERROR_CAPTURE)

static void make_refused_calls(void *argument) {
  const refusals *r = argument;
  vh_map *map = r->allowed->t->map, *clone = NULL;
  const vh_batch *on_device = &r->allowed->calls[0]->placed;
  int32_t host_key[3] = {1, 2, 3}, host_index;
  size_t size;
  int64_t min[3], max[3];
  vh_map_stats stats = {.struct_size = sizeof stats};
  REFUSED(vh_map_activate(map, host_key, 1, NULL, NULL));
  REFUSED(vh_map_activate(map, on_device->keys, 1, &host_index, NULL));
  REFUSED(vh_map_active_indices(map, on_device->indices, 1, &host_index));
  REFUSED(vh_map_activate(r->growing->map, on_device->keys, 1, NULL, NULL));
  REFUSED(vh_map_size(map, &size));
  REFUSED(vh_map_bounds(map, min, max));
  REFUSED(vh_map_get_stats(map, &stats));
  REFUSED(vh_map_reserve(map, 5000));
  REFUSED(vh_map_compact(map, NULL));
  REFUSED(vh_map_shrink(map));
  REFUSED(vh_map_clone(map, r->growing->context, &clone));
  REFUSED(vh_map_save(map, r->file.text));
  make_calls(r->allowed);
}

TEST_CUDA(capture, refuses_what_would_wait_and_stays_usable) {
  twin t = twin_create(context, fixed(options_for(INT32X3, 100), 100), ON_DEVICE);
  twin growing = twin_create(context, options_for(INT32X3, 100), ON_DEVICE);
  void *keys = key_range(INT32X3, KEYS_ANY, 0, 50);
  call_list list = {.t = &t};
  add_call(&list, VH_MAP_ACTIVATE, (vh_batch){.count = 50, .keys = keys});
  refusals calls = {&list, &growing, temporary_path("captured.vhm")};
  recording r = record(context, make_refused_calls, &calls);
  step("before any replay");
  twin_verify(&t);
  step("after a replay");
  replay_checked(&r, &list);
  twin_verify(&growing);
  recording_free(&r);
  free_calls(&list);
  free(keys);
  twin_destroy(&t), twin_destroy(&growing);
}

/* Each call needs the one before it, and nothing but the handover orders them. */
TEST_BOTH(capture, changing_streams_keeps_calls_in_order) {
  enum { COUNT = 100000 };
  static const vh_map_operation operations[] = {VH_MAP_INSERT, VH_MAP_ERASE, VH_MAP_ASSIGN,
                                                VH_MAP_FIND};
  for (size_t is_fixed = 0; is_fixed < 2; is_fixed++) {
    scenario(is_fixed ? "fixed" : "growing");
    vh_map_options options = options_for(INT32X3, is_fixed ? 2 * COUNT : 10);
    options.value_bytes[0] = 64;
    twin t = twin_create(context, is_fixed ? fixed(options, COUNT) : options, ON_DEVICE);
    if (!is_fixed) twin_reserve(&t, (size_t)2 * COUNT);
    call_list list = {.t = &t};
    void *keys[4], *streams[4];
    for (size_t i = 0; i < 4; i++) {
      keys[i] = key_draw(&t.random, INT32X3, KEYS_ANY, (size_t)2 * COUNT, 1, COUNT);
      add_call(&list, operations[i], (vh_batch){.count = COUNT, .keys = keys[i]});
    }
    for (size_t i = 0; i < 4; i++) {
      streams[i] = enter_stream(context);
      OK(call_run(list.calls[i]));
    }
    for (size_t i = 0; i < 4; i++) call_check(list.calls[i]);
    step("growing on a stream of the caller's");
    if (!is_fixed) twin_range(&t, VH_MAP_ACTIVATE, KEYS_WIDE, (size_t)2 * COUNT, (size_t)2 * COUNT);
    twin_verify(&t);
    free_calls(&list);
    twin_destroy(&t);
    leave_stream(context, NULL);
    for (size_t i = 0; i < 4; i++) destroy_stream(streams[i]), free(keys[i]);
  }
}
