/* Refuses each allocation of each call in turn, and grows where doubling would not fit. */
#include "grid/pair.h"
#include "map/twin.h"
#include "support/ledger.h"
#include "support/squeeze.h"

enum { CAPACITY = 200, HELD = 150, KEYS = 600 };

/* What the calls work on. All arrays are on the host, so that a GPU stages them. */
typedef struct fixture {
  vh_context *context;
  vh_map *map, *fixed;
  pair grids;
  vh_grid *grid, *other; /* of the first frame and of the second */
  vh_tracker *tracker;   /* of `grid`, made by the calls that need one */
  const vh_frame *frames;
  int32_t *keys;
  const void *values[1];
  path file, grid_file;
  /* What a call may make or write. */
  vh_map *new_map;
  vh_grid *new_grid;
  vh_esdf *esdf; /* of `grid`, likewise */
  vh_mesh *mesh;
  vh_mesh_update *update;
  vh_buffer buffer;
  int32_t out[6 * KEYS];
  int64_t min[3], max[3];
  uint64_t sums[2 * VH_BLOCK_VOXELS];
} fixture;

#define SIZED(type, ...) (&(type){sizeof(type), __VA_ARGS__})

/* A tracker that a failed call made is kept for the next try. */
static vh_status take_frame(fixture *f, bool fuses) {
  const vh_tracker_options start = {sizeof start, f->frames[0].world_from_camera};
  const vh_status status = f->tracker ? VH_OK : vh_tracker_create(f->grid, &start, &f->tracker);
  if (status != VH_OK) return status;
  return fuses ? vh_tracker_step(f->tracker, f->frames, NULL, NULL)
               : vh_tracker_track(f->tracker, f->frames, NULL);
}

static vh_status use_a_field(fixture *f) {
  vh_status status = f->esdf ? VH_OK : vh_esdf_create(f->grid, 3 * VOXEL_M, NULL, &f->esdf);
  if (status == VH_OK) status = vh_esdf_update(f->esdf);
  if (status == VH_OK) status = vh_esdf_get_stats(f->esdf, SIZED(vh_esdf_stats, .tiles = 0));
  if (status != VH_OK) return status;
  return vh_esdf_slice(f->esdf, SIZED(vh_slice, 30, 30, {-0.3, 0, -0.3}, {0.02}, {0, 0, 0.02},
                                      .distances_m = (float *)f->out));
}

static vh_status add_a_block(fixture *f) {
  static const uint64_t sums[VH_BLOCK_VOXELS] = {1 << 24};
  return vh_grid_add_blocks(f->grid, (int32_t[]){90, 0, 0}, 1, sums);
}

static vh_status import_a_voxel(fixture *f) {
  const float one = 1;
  return vh_grid_import(f->grid, SIZED(vh_tsdf_blocks, 1, 1, VOXEL_M, 4, VH_LATTICE_CENTERS,
                                       (int32_t[]){900, 0, 0}, &one, &one));
}

static vh_status mesh_a_part(fixture *f) {
  vh_mesh_part *part = NULL;
  const vh_status status =
      vh_grid_extract_part(f->grid, NULL, &(vh_block_box){{-99, -99, -99}, {0, 99, 99}}, &part);
  vh_mesh_part_destroy(part);
  return status;
}

static vh_status take_scan(fixture *f, vh_status (*take)(vh_grid *, const vh_scan *)) {
  static const float points[] = {9, 0, 0, 0, 9, 0, 0, 0, 9};
  return take(f->grid, SIZED(vh_scan, points, 3));
}

/* Every call that can allocate. A new one takes one line here. */
#define CALLS(X)                                                                                   \
  X(buffer, vh_buffer_create(f->context, 100, &f->buffer))                                         \
  X(convert, vh_context_convert(f->context,                                                        \
                                SIZED(vh_conversion, .from = f->keys,                              \
                                      .from_type = VH_ELEMENT_INT32, .axes = 1, .lengths = {KEYS}, \
                                      .strides = {1}, .to = f->out, .to_type = VH_ELEMENT_INT32))) \
  X(create, vh_map_create(f->context, NULL, &f->new_map))                                          \
  X(create_fixed,                                                                                  \
    vh_map_create(f->context, SIZED(vh_map_options, .fixed_capacity = true, .max_channels = 2),    \
                  &f->new_map))                                                                    \
  X(activate, vh_map_activate(f->map, f->keys, KEYS, f->out, (bool *)(f->out + KEYS)))             \
  X(insert, vh_map_insert(f->map, f->keys, CAPACITY + 20, f->values, f->out, NULL))                \
  X(assign, vh_map_assign(f->map, f->keys, KEYS, f->values, f->out, NULL))                         \
  X(voxelize, vh_map_voxelize(f->map, (const float *)f->out, KEYS, 1, NULL, NULL))                 \
  X(find, vh_map_find(f->map, f->keys, KEYS, f->out))                                              \
  X(neighbors, vh_map_find_neighbors(f->map, f->keys, KEYS, NULL, 6, f->out))                      \
  X(erase, vh_map_erase(f->map, f->keys, KEYS, NULL))                                              \
  X(erase_indices, vh_map_erase_indices(f->map, f->out, KEYS))                                     \
  X(active_indices, vh_map_active_indices(f->map, f->out, CAPACITY, NULL))                         \
  X(rows, vh_map_rows(f->map, &(size_t){0}))                                                       \
  X(bounds, vh_map_bounds(f->map, f->min, f->max))                                                 \
  X(stats, vh_map_get_stats(f->map, SIZED(vh_map_stats, .size = 0)))                               \
  X(reduce, vh_map_reduce(f->map, SIZED(vh_reduction, .count = KEYS, .indices = f->keys,           \
                                        .rows = HELD, .counts = f->out)))                          \
  X(reserve, vh_map_reserve(f->map, KEYS))                                                         \
  X(reserve_fixed, vh_map_reserve(f->fixed, KEYS))                                                 \
  X(compact, vh_map_compact(f->map, f->out))                                                       \
  X(shrink, vh_map_shrink(f->map))                                                                 \
  X(shrink_fixed, vh_map_shrink(f->fixed))                                                         \
  X(clone, vh_map_clone(f->map, f->context, &f->new_map))                                          \
  X(save, vh_map_save(f->map, f->file.text))                                                       \
  X(load, vh_map_load(f->context, f->file.text, NULL, &f->new_map))                                \
  X(grid_create, vh_grid_create(f->context, VOXEL_M,                                               \
                                SIZED(vh_grid_options, .capacity = 8, .fixed_capacity = true,      \
                                      .max_pixels = 9, .max_points = 9),                           \
                                &f->new_grid))                                                     \
  X(budget_create,                                                                                 \
    vh_grid_create(f->context, VOXEL_M, SIZED(vh_grid_options, .memory_budget_bytes = 1 << 20),    \
                   &f->new_grid))                                                                  \
  X(fuse, vh_grid_fuse(f->grid, &f->frames[1]))                                                    \
  X(fuse_scan, take_scan(f, vh_grid_fuse_scan))                                                    \
  X(remove_scan, take_scan(f, vh_grid_remove_scan))                                                \
  X(grid_reserve, vh_grid_reserve(f->grid, 300))                                                   \
  X(raycast,                                                                                       \
    vh_grid_raycast(f->grid, SIZED(vh_raycast, f->frames[0].camera,                                \
                                   f->frames[0].world_from_camera, .depth_m = (float *)f->out)))   \
  X(query, vh_grid_query(f->grid, SIZED(vh_query, (const float *)f->keys, KEYS,                    \
                                        .distances_m = (float *)f->out)))                          \
  X(fuse_batch, vh_grid_fuse_batch(f->grid, f->frames, 2))                                         \
  X(remove_frame, vh_grid_remove_frame(f->grid, f->frames))                                        \
  X(move_frame, vh_grid_move_frame(f->grid, f->frames, f->frames[1].world_from_camera))            \
  X(touch, vh_grid_touch(f->grid, &f->frames[1], f->out, KEYS, f->out + KEYS))                     \
  X(voxel_centers, vh_grid_voxel_centers(f->grid, f->keys, 2, (float *)f->out))                    \
  X(track, take_frame(f, false))                                                                   \
  X(slam_step, take_frame(f, true))                                                                \
  X(merge, vh_grid_merge(f->grid, f->other, NULL))                                                 \
  X(list_blocks, vh_grid_list_blocks(f->grid, VH_BLOCKS_OBSERVED, f->out, KEYS, &(size_t){0}))     \
  X(get_blocks, vh_grid_get_blocks(f->grid, f->keys, 2, f->sums))                                  \
  X(add_blocks, add_a_block(f))                                                                    \
  X(erase_blocks, vh_grid_erase_blocks(f->grid, f->keys, KEYS))                                    \
  X(extract_part, mesh_a_part(f))                                                                  \
  X(import, import_a_voxel(f))                                                                     \
  X(grid_save, vh_grid_save(f->grid, f->grid_file.text))                                           \
  X(grid_load, vh_grid_load(f->context, f->grid_file.text, NULL, &f->new_grid))                    \
  X(esdf, use_a_field(f))                                                                          \
  X(mark_changed, vh_grid_mark_changed(f->grid, f->out, KEYS))                                     \
  X(update_mesh, vh_grid_update_mesh(f->grid, NULL, &f->update))                                   \
  X(mesh, vh_grid_extract_mesh(f->grid, NULL, &f->mesh))

typedef vh_status swept_call(fixture *f);

#define DEFINE(name, call)                                                                         \
  static vh_status call_##name(fixture *f) { return call; }
CALLS(DEFINE)

static const struct {
  const char *name;
  swept_call *call;
#define ENTRY(name, call) {#name, call_##name},
} calls[] = {CALLS(ENTRY)};

static vh_map *map_with_a_hole(const fixture *f, bool is_fixed) {
  vh_map *map = NULL;
  OK(vh_map_create(
      f->context,
      SIZED(vh_map_options, .capacity = CAPACITY, .value_bytes = {12}, .fixed_capacity = is_fixed),
      &map));
  OK(vh_map_insert(map, f->keys, HELD, f->values, NULL, NULL));
  OK(vh_map_erase(map, f->keys + 30, 1, NULL));
  return map;
}

static fixture *set_up(vh_context *context) {
  fixture *f = allocate(1, sizeof *f);
  f->context = context;
  f->values[0] = f->keys = key_range(INT32X3, KEYS_NEAR, 0, KEYS);
  f->map = map_with_a_hole(f, false), f->fixed = map_with_a_hole(f, true);
  f->file = temporary_path("swept.vhm"), f->grid_file = temporary_path("swept.vhg");
  f->grids = pair_open(context, (vh_grid_options){.capacity = 1, .depth_only = true});
  f->grid = f->grids.grid, f->frames = f->grids.frames;
  f->other = open_grid(context, VOXEL_M, (vh_grid_options){.capacity = 64, .depth_only = true});
  OK(vh_grid_fuse(f->grid, &f->frames[0]));
  OK(vh_grid_fuse(f->other, &f->frames[1]));
  return f;
}

static void tear_down(fixture *f) {
  vh_map_destroy(f->map), vh_map_destroy(f->fixed), vh_map_destroy(f->new_map);
  vh_tracker_destroy(f->tracker), vh_esdf_destroy(f->esdf);
  vh_grid_destroy(f->other), vh_grid_destroy(f->new_grid);
  vh_mesh_destroy(f->mesh), vh_mesh_update_destroy(f->update);
  vh_buffer_destroy(f->context, &f->buffer);
  pair_close(&f->grids);
  free(f->keys), free(f);
}

/* ---- Comparing fixtures ---- */

static uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t count) {
  for (size_t i = 0; i < count; i += 4) {
    uint32_t word;
    memcpy(&word, (const char *)bytes + i, sizeof word);
    digest = scramble(digest + word + 1);
  }
  return digest;
}

static uint64_t digest_map(uint64_t digest, const vh_map *map) {
  if (!map) return digest;
  vh_context *cpu = open_cpu(1);
  vh_map *copy = NULL;
  vh_map_options options = {.struct_size = sizeof options};
  OK(vh_map_clone(map, cpu, &copy));
  OK(vh_map_get_options(copy, &options));
  int32_t count = 0, *active = allocate(options.capacity, sizeof *active);
  OK(vh_map_active_indices(copy, active, options.capacity, &count));
  const char *keys = vh_map_keys(copy), *values = vh_map_values(copy, 0);
  for (int32_t i = 0; i < count; i++) {
    const size_t index = (size_t)active[i], bytes = options.value_bytes[0];
    digest = digest_bytes(digest + index, keys + 12 * index, 12);
    if (values) digest = digest_bytes(digest, values + bytes * index, bytes);
  }
  free(active), vh_map_destroy(copy), vh_context_destroy(cpu);
  return digest + 1;
}

typedef struct state {
  uint64_t contents, outputs;
  uint64_t storage; /* capacities and addresses */
} state;

static state state_of(const fixture *f) {
  const vh_map *maps[] = {f->map, f->fixed, vh_grid_map(f->grid), f->new_map,
                          vh_grid_map(f->new_grid)};
  state s = {f->buffer.bytes + (f->mesh ? f->mesh->triangle_count + 1 : 0),
             digest_bytes((uint64_t)(f->min[0] + f->max[2]), f->out, sizeof f->out), 0};
  if (f->update) s.contents += f->update->piece_count + 1;
  for (size_t i = 0; i < COUNT_OF(maps); i++) {
    s.contents = digest_map(s.contents, maps[i]);
    s.storage = scramble(s.storage + vh_map_capacity(maps[i])) + (uintptr_t)vh_map_keys(maps[i]);
  }
  return s;
}

/* ---- The sweep ---- */

/* Refuses the call's n-th request and, unless `once`, all later ones. After a single refusal,
 * growth may succeed with a smaller step. */
static void refuse(ledger *l, vh_context *context, swept_call *attempt, size_t n, bool once,
                   state wanted) {
  step("refusing request %zu%s", n, once ? "" : " and all after it");
  fixture *f = set_up(context);
  const state before = state_of(f);
  l->first_refused = l->requests + n;
  l->last_refused = once ? l->first_refused : SIZE_MAX;
  const vh_status status = attempt(f);
  l->last_refused = 0;
  if (!once || status != VH_OK) {
    CHECK_STATUS(status, VH_ERROR_OUT_OF_MEMORY);
    const state after = state_of(f);
    CHECK_TRUE(after.contents == before.contents && after.storage == before.storage);
    OK(attempt(f));
  }
  const state done = state_of(f);
  CHECK_TRUE(done.contents == wanted.contents && done.outputs == wanted.outputs);
  tear_down(f);
  CHECK_EQUAL(l->bytes, 0);
  CHECK_EQUAL(info_of(context).bytes_in_use, 0);
}

TEST_BOTH(exhaustion, each_refused_allocation_changes_nothing_and_leaks_nothing) {
  ledger *l = ledger_open(info_of(context).device);
  vh_context_options options = ledger_options(l);
  options.threads = 1;
  vh_context *own = open_context(options);
  for (size_t c = 0; c < COUNT_OF(calls); c++) {
    scenario("%s", calls[c].name);
    fixture *f = set_up(own);
    OK(vh_map_save(f->map, f->file.text));
    OK(vh_grid_save(f->grid, f->grid_file.text));
    const size_t earlier = l->requests;
    OK(calls[c].call(f));
    const size_t requests = l->requests - earlier;
    const state wanted = state_of(f);
    tear_down(f);
    CHECK(requests || !is_gpu(context), "the call allocates nothing, so nothing was tested");
    for (size_t n = 1; n <= requests; n++) {
      refuse(l, own, calls[c].call, n, false, wanted);
      refuse(l, own, calls[c].call, n, true, wanted);
    }
  }
  CHECK_EQUAL(remove(temporary_path("swept.vhm").text), 0);
  CHECK_EQUAL(remove(temporary_path("swept.vhg").text), 0);
  vh_context_destroy(own);
  ledger_close(l);
}

/* ---- Smaller steps ---- */

enum { LIMIT = 16 << 20 };

static vh_buffer leave_only(vh_context *limited, size_t bytes) {
  vh_buffer ballast;
  OK(vh_buffer_create(limited, LIMIT - info_of(limited).bytes_in_use - bytes, &ballast));
  return ballast;
}

static void grow_a_map_by_less(vh_context *limited, size_t first) {
  enum { FULL = 1000, VALUE_BYTES = 1024 };
  vh_map_options options = options_for(INT32X3, FULL);
  options.value_bytes[0] = VALUE_BYTES;
  twin t = twin_create(limited, options, ON_HOST);
  twin_range(&t, VH_MAP_INSERT, KEYS_NEAR, 0, FULL);
  vh_buffer ballast = leave_only(limited, 1700UL * VALUE_BYTES);
  twin_range(&t, VH_MAP_ACTIVATE, KEYS_NEAR, first, FULL + 100 - first);
  const size_t capacity = vh_map_capacity(t.map);
  CHECK(capacity > 1400 && capacity < 1700, "the capacity is %zu", capacity);

  void *keys = key_range(INT32X3, KEYS_NEAR, 0, 1700);
  CHECK_STATUS(vh_map_activate(t.map, keys, 1700, NULL, NULL), VH_ERROR_OUT_OF_MEMORY);
  vh_buffer_destroy(limited, &ballast);
  twin_verify(&t);
  free(keys), twin_destroy(&t);
}

static void grow_a_grid_by_less(vh_context *limited, bool by_merging) {
  pair p = pair_open(limited, (vh_grid_options){.capacity = 1});
  pair_fuse(&p, &p.frames[0]);
  const size_t too_few = stats_of(p.grid).blocks * 2 / 3;
  vh_grid *grid = open_grid(limited, VOXEL_M, (vh_grid_options){.capacity = too_few});
  vh_buffer ballast = leave_only(limited, stats_of(grid).bytes * 15 / 8);
  OK(by_merging ? vh_grid_merge(grid, p.grid, NULL) : vh_grid_fuse(grid, &p.frames[0]));
  vh_buffer_destroy(limited, &ballast);
  CHECK_TRUE(stats_of(grid).capacity > too_few && stats_of(grid).capacity < 2 * too_few);
  check_same_voxels(grid, p.expected);
  vh_grid_destroy(grid);
  pair_close(&p);
}

/* A probe that gives up cuts the count of a frame's blocks short, so the grid grows several times.
 */
static vh_status fuse_second_frame(void *subject) {
  const pair *p = subject;
  return vh_grid_fuse(p->grid, &p->frames[1]);
}

static void check_still_tiny(void *subject) {
  CHECK_EQUAL(stats_of(((const pair *)subject)->grid).capacity, 1);
  pair_check(subject);
}

TEST_BOTH(exhaustion, a_grid_that_fails_in_a_later_growth_goes_back_to_its_first_storage) {
  vh_context *limited = open_limited(context);
  pair p = pair_open(limited, (vh_grid_options){.capacity = 1});
  CHECK_TRUE(squeeze(limited, fuse_second_frame, check_still_tiny, &p) > 10);
  OK(vh_grid_fuse(p.expected, &p.frames[1]));
  pair_check(&p);
  pair_close(&p);
  vh_context_destroy(limited);
}

static void grow_all_by_less(vh_context *limited) {
  grow_a_map_by_less(limited, 800); /* a batch for which doubling is sure to do */
  grow_a_map_by_less(limited, 0);   /* one that is too long to tell, though few keys are new */
  grow_a_grid_by_less(limited, false);
  grow_a_grid_by_less(limited, true);
}

TEST_BOTH(exhaustion, growth_takes_a_smaller_step_where_doubling_would_not_fit) {
  under_each_allocator(context, (vh_context_options){.memory_limit_bytes = LIMIT},
                       grow_all_by_less);
}
