/* Bad arguments and lack of memory give a status and a message, and change nothing. */
#include "reduction.h"
#include "support/squeeze.h"
#include "twin.h"

static void check_options_refused(vh_context *context) {
  const size_t size = sizeof(vh_map_options);
  const vh_map_options bad[] = {
      {.struct_size = 0},
      {.struct_size = 4},
      {size, .dims = -1},
      {size, .dims = VH_MAP_MAX_DIMS + 1},
      {size, .key_type = (vh_key_type)3},
      {size, .capacity = VH_MAP_MAX_COUNT + 1},
      {size, .capacity = SIZE_MAX},
      {size, .capacity = SIZE_MAX / 12 + 2},
      {size, .value_bytes = {VH_MAP_MAX_VALUE_BYTES + 1}},
      {size, .value_bytes = {4, SIZE_MAX}},
      {size, .fixed_capacity = true, .max_batch = SIZE_MAX},
      {size, .fixed_capacity = true, .max_channels = -1},
      {size, .fixed_capacity = true, .max_channels = VH_MAP_MAX_CHANNELS + 1}};
  vh_map *map = NULL;
  for (size_t i = 0; i < COUNT_OF(bad); i++) {
    step("options %zu", i);
    INVALID(vh_map_create(context, &bad[i], &map));
    CHECK_TRUE(!map);
  }
  INVALID(vh_map_create(NULL, NULL, &map));
  INVALID(vh_map_create(context, NULL, NULL));
}

static void check_null_map_refused(vh_context *context) {
  int32_t key[3] = {0}, index;
  int64_t min[3], max[3];
  size_t size;
  vh_map *clone = NULL;
  vh_map_view view;
  step("no map");
  INVALID(vh_map_activate(NULL, key, 1, NULL, NULL));
  INVALID(vh_map_find(NULL, key, 1, &index));
  INVALID(vh_map_erase_indices(NULL, key, 1));
  INVALID(vh_map_size(NULL, &size));
  INVALID(vh_map_active_indices(NULL, &index, 1, NULL));
  INVALID(vh_map_bounds(NULL, min, max));
  INVALID(vh_map_get_stats(NULL, &(vh_map_stats){.struct_size = sizeof(vh_map_stats)}));
  INVALID(vh_map_get_options(NULL, &(vh_map_options){.struct_size = sizeof(vh_map_options)}));
  INVALID(vh_map_get_view(NULL, &view));
  INVALID(vh_map_reduce(NULL, &(vh_reduction){.struct_size = sizeof(vh_reduction)}));
  INVALID(vh_map_clear(NULL));
  INVALID(vh_map_reserve(NULL, 1));
  INVALID(vh_map_compact(NULL, NULL));
  INVALID(vh_map_shrink(NULL));
  INVALID(vh_map_clone(NULL, context, &clone));
  INVALID(vh_map_save(NULL, temporary_path("none.vhm").text));
  vh_map_destroy(NULL);
}

static void check_calls_refused(vh_context *context, vh_map *map) {
  int32_t keys[6] = {1, 2, 3, 4, 5, 6}, indices[64];
  int64_t bound[3];
  const float point[3] = {0};
  const void *values[] = {keys};
  vh_map *other = NULL;
  step("missing arrays and sizes past the limits");
  INVALID(vh_map_activate(map, NULL, 1, indices, NULL));
  CHECK_MESSAGE("keys");
  INVALID(vh_map_activate(map, keys, (size_t)VH_MAP_MAX_COUNT + 1, NULL, NULL));
  INVALID(vh_map_insert(map, keys, SIZE_MAX / 12 + 2, values, NULL, NULL));
  INVALID(vh_map_insert(map, keys, 1, NULL, NULL, NULL));
  INVALID(vh_map_assign(map, NULL, 1, values, NULL, NULL));
  INVALID(vh_map_voxelize(map, NULL, 1, 1, NULL, NULL));
  INVALID(vh_map_find(map, keys, 1, NULL));
  CHECK_MESSAGE("indices");
  INVALID(vh_map_find(map, keys, SIZE_MAX, indices));
  INVALID(vh_map_find_neighbors(map, keys, 1, NULL, 7, indices));
  INVALID(vh_map_find_neighbors(map, keys, 1, NULL, 27, NULL));
  INVALID(vh_map_find_neighbors(map, keys, 1, keys, VH_MAP_MAX_OFFSETS + 1, indices));
  INVALID(vh_map_find_neighbors(map, keys, 2, keys, SIZE_MAX / 2 + 2, indices));
  INVALID(vh_map_erase(map, NULL, 1, NULL));
  INVALID(vh_map_erase_indices(map, NULL, 1));
  INVALID(vh_map_apply(map, VH_MAP_FIND, NULL));
  INVALID(vh_map_size(map, NULL));
  INVALID(vh_map_active_indices(map, NULL, 1, NULL));
  INVALID(vh_map_bounds(map, NULL, bound));
  INVALID(vh_map_bounds(map, bound, NULL));
  INVALID(vh_map_get_stats(map, NULL));
  INVALID(vh_map_get_stats(map, &(vh_map_stats){0}));
  INVALID(vh_map_get_options(map, NULL));
  INVALID(vh_map_get_options(map, &(vh_map_options){0}));
  INVALID(vh_map_get_view(map, NULL));
  INVALID(vh_map_reduce(map, NULL));
  INVALID(vh_map_reserve(map, SIZE_MAX));
  INVALID(vh_map_clone(map, NULL, &other));
  INVALID(vh_map_clone(map, context, NULL));
  INVALID(vh_map_save(map, NULL));
  INVALID(vh_map_load(context, NULL, NULL, &other));
  const float voxel_sizes[] = {0, -1, NAN, INFINITY};
  for (size_t i = 0; i < COUNT_OF(voxel_sizes); i++) {
    step("voxels of %g", voxel_sizes[i]);
    INVALID(vh_map_voxelize(map, point, 1, voxel_sizes[i], NULL, NULL));
    CHECK_MESSAGE("voxel_size_m");
  }
}

static void check_batches_refused(vh_map *map) {
  int32_t keys[3] = {1, 2, 3}, index;
  const float point[3] = {0};
  const void *values[] = {keys};
  bool is_new;
  const size_t size = sizeof(vh_batch);
  const struct {
    vh_map_operation operation;
    vh_batch batch;
  } bad[] = {{VH_MAP_ACTIVATE, {0, 1, .keys = keys}},
             {VH_MAP_ACTIVATE, {4, 1, .keys = keys}},
             {(vh_map_operation)7, {size, 1, .keys = keys}},
             {VH_MAP_ACTIVATE, {size, 1, keys, .points = point, .voxel_size_m = 1}},
             {VH_MAP_ACTIVATE, {size, 1, keys, .values = values}},
             {VH_MAP_ACTIVATE, {size, 1, keys, .offsets = keys, .offset_count = 1}},
             {VH_MAP_FIND, {size, 1, keys, .indices = &index, .is_new = &is_new}},
             {VH_MAP_ERASE, {size, 1, keys, .values = values}},
             {VH_MAP_ERASE_INDICES, {size, 1, keys, .indices = &index}},
             {VH_MAP_ERASE_INDICES, {size, 1, .points = point, .voxel_size_m = 1}}};
  for (size_t i = 0; i < COUNT_OF(bad); i++) {
    step("batch %zu", i);
    INVALID(vh_map_apply(map, bad[i].operation, &bad[i].batch));
  }
}

static void check_reductions_refused(vh_map *map) {
  int32_t in[4] = {0}, out[4];
  const size_t size = sizeof(vh_reduction);
  const vh_reduction bad[] = {
      {0, 1, in, in, .rows = 1, .counts = out},
      {size, 1, NULL, in, .rows = 1, .counts = out},
      {size, 1, in, NULL, .rows = 1, .sums = out},
      {size, SIZE_MAX, in, in, .rows = 1, .counts = out},
      {size, 1, in, in, (vh_value_type)3, .rows = 1, .sums = out},
      {size, 1, in, in, .channels = -1, .rows = 1, .sums = out},
      {size, 1, in, in, .channels = VH_MAP_MAX_CHANNELS + 1, .rows = 1, .sums = out},
      {size, 1, in, in, .rows = vh_map_capacity(map) + 1, .counts = out}};
  for (size_t i = 0; i < COUNT_OF(bad); i++) {
    step("reduction %zu", i);
    INVALID(vh_map_reduce(map, &bad[i]));
  }
}

static void check_fixed_limits(vh_context *context) {
  vh_map_options options = options_for((vh_shape){2, 4}, 2);
  options.fixed_capacity = true, options.max_channels = 1;
  vh_map *map = NULL;
  OK(vh_map_create(context, &options, &map));
  int32_t in[6] = {0}, out[27];
  step("limits of a fixed capacity");
  OK(vh_map_activate(map, in, 2, NULL, NULL));
  INVALID(vh_map_activate(map, in, 3, NULL, NULL));
  CHECK_MESSAGE("max_batch");
  vh_reduction two = {sizeof two, 1, in, in, .channels = 2, .rows = 1, .sums = out};
  INVALID(vh_map_reduce(map, &two));
  CHECK_MESSAGE("max_channels");
  INVALID(vh_map_find_neighbors(map, in, 1, NULL, 27, out));
  vh_map_destroy(map);
}

static twin open_used(vh_context *context, vh_map_options options) {
  options.value_bytes[0] = 4, options.value_bytes[1] = 21;
  twin t = twin_create(context, options, ON_HOST);
  twin_range(&t, VH_MAP_INSERT, KEYS_ANY, 0, 400);
  twin_range(&t, VH_MAP_ERASE, KEYS_ANY, 100, 100);
  return t;
}

TEST_BOTH(map, bad_arguments_change_nothing) {
  twin t = open_used(context, options_for(INT32X3, 500));
  check_options_refused(context);
  check_null_map_refused(context);
  check_calls_refused(context, t.map);
  check_batches_refused(t.map);
  check_reductions_refused(t.map);
  check_fixed_limits(context);

  step("empty batches need no arrays");
  OK(vh_map_activate(t.map, NULL, 0, NULL, NULL));
  OK(vh_map_voxelize(t.map, NULL, 0, 1, NULL, NULL));
  OK(vh_map_find(t.map, NULL, 0, NULL));
  OK(vh_map_erase(t.map, NULL, 0, NULL));
  OK(vh_map_erase_indices(t.map, NULL, 0));
  OK(vh_map_active_indices(t.map, NULL, 0, NULL));
  twin_verify(&t);
  twin_destroy(&t);
}

/* ---- Out of memory ---- */

typedef enum starved_call {
  ASSIGN,
  ERASE,
  REDUCE,
  RESERVE,
  COMPACT,
  SHRINK,
  CLONE,
  LOAD,
  CREATE,
  STARVED_CALLS
} starved_call;

enum { STARVED_KEYS = 3000, STARVED_RESERVE = 2000 };

typedef struct starved {
  twin t;
  starved_call which;
  call *batch;
  reduce_call reduction;
  path file;
  int32_t new_from_old[500];
} starved;

static vh_status attempt(void *subject) {
  starved *s = subject;
  vh_context *context = s->t.context;
  vh_map *made = NULL;
  vh_status status;
  size_t held = info_of(context).bytes_in_use;
  switch (s->which) {
  case ASSIGN:
  case ERASE: return call_run(s->batch);
  case REDUCE: return vh_map_reduce(s->t.map, &s->reduction.placed);
  case RESERVE: return vh_map_reserve(s->t.map, STARVED_RESERVE);
  case COMPACT: return vh_map_compact(s->t.map, s->new_from_old);
  case SHRINK: return vh_map_shrink(s->t.map);
  case CLONE: status = vh_map_clone(s->t.map, context, &made); break;
  case LOAD: status = vh_map_load(context, s->file.text, NULL, &made); break;
  default: status = vh_map_create(context, &s->t.options, &made);
  }
  CHECK_EQUAL(made != NULL, status == VH_OK);
  vh_map_destroy(made);
  /* A clone may leave scratch with the map that it read. */
  if (s->which != CLONE) CHECK_EQUAL(info_of(context).bytes_in_use, held);
  return status;
}

static void check_unchanged(void *subject) { twin_verify(&((starved *)subject)->t); }

static void check_outcome(starved *s) {
  twin *t = &s->t;
  step("after the call that succeeded");
  if (s->which == ASSIGN || s->which == ERASE) call_check(s->batch);
  if (s->which == REDUCE) reduce_check(&s->reduction);
  if (s->which == RESERVE) t->options.capacity = STARVED_RESERVE;
  if (s->which == COMPACT) model_compact(&t->model, s->new_from_old, t->options.capacity);
  if (s->which == SHRINK) t->options.capacity = model_extent(&t->model);
  twin_verify(t);
}

static size_t starve(vh_context *limited, starved_call which, bool is_fixed) {
  static const char *const names[] = {"assign", "erase", "reduce", "reserve", "compact",
                                      "shrink", "clone", "load",   "create"};
  scenario("%s, %s", names[which], is_fixed ? "fixed" : "growing");
  vh_map_options options = options_for(INT32X3, 500);
  starved s = {open_used(limited, is_fixed ? fixed(options, STARVED_KEYS) : options),
               .which = which};
  s.file = temporary_path("starved.vhm");
  OK(vh_map_save(s.t.map, s.file.text));
  void *keys = key_range(INT32X3, KEYS_ANY, 300, STARVED_KEYS);
  s.batch = call_prepare(&s.t, which == ERASE ? VH_MAP_ERASE : VH_MAP_ASSIGN,
                         (vh_batch){.count = STARVED_KEYS, .keys = keys});
  int32_t *rows = random_rows(&s.t.random, STARVED_KEYS, 500, 1);
  s.reduction = reduce_prepare(twin_stage(&s.t),
                               (vh_reduction){.count = STARVED_KEYS,
                                              .indices = rows,
                                              .values = keys,
                                              .type = VH_VALUE_INT32,
                                              .channels = 3,
                                              .rows = 500},
                               ALL_OUTPUTS);
  size_t failures = squeeze(limited, attempt, check_unchanged, &s);
  check_outcome(&s);
  CHECK_EQUAL(remove(s.file.text), 0);
  stage_free(&s.reduction.arrays);
  call_free(s.batch);
  free(keys), free(rows);
  twin_destroy(&s.t);
  return failures;
}

TEST_BOTH(map, out_of_memory_changes_nothing_and_leaks_nothing) {
  vh_context *limited = open_limited(context);
  size_t held = info_of(limited).bytes_in_use;
  for (starved_call which = ASSIGN; which < STARVED_CALLS; which++) {
    size_t failures = starve(limited, which, false);
    CHECK_TRUE(failures > 5 || which == ERASE || which == REDUCE || which == COMPACT ||
               which == SHRINK);
    if (which == RESERVE || which == SHRINK || which == CREATE) starve(limited, which, true);
    CHECK_EQUAL(info_of(limited).bytes_in_use, held);
  }
  scenario("a legal size whose bytes need 54 bits");
  vh_map_options huge = options_for(INT32X3, VH_MAP_MAX_COUNT);
  huge.value_bytes[0] = VH_MAP_MAX_VALUE_BYTES;
  vh_map *map = NULL;
  CHECK_STATUS(vh_map_create(limited, &huge, &map), VH_ERROR_OUT_OF_MEMORY);
  vh_context_destroy(limited);
}
