/* Eight threads on separate objects. scripts/portability runs this under ThreadSanitizer. */
#include "grid/pair.h"
#include "map/keys.h"
#include "support/ledger.h"

#include <pthread.h>

enum { THREADS = 8, ROUNDS = 6, KEYS = 2000 };

typedef struct worker {
  pthread_t thread;
  vh_context *shared; /* NULL for a context of its own */
  vh_device_kind device;
  const int32_t *keys;
  const vh_frame *frame;
  vh_status status;
  size_t wrong_indices, triangles, piece_triangles;
} worker;

/* Checks are for the main thread, so a worker only keeps its first failure. */
#define TRY(call) (w->status = w->status ? w->status : (call))

static void use_a_map(worker *w, vh_context *context) {
  int32_t indices[KEYS] = {0};
  vh_map *map = NULL;
  TRY(vh_map_create(context, NULL, &map));
  TRY(vh_map_activate(map, w->keys, KEYS, NULL, NULL));
  TRY(vh_map_erase(map, w->keys, 1, NULL));
  TRY(vh_map_compact(map, NULL));
  TRY(vh_map_find(map, w->keys, KEYS, indices));
  for (int32_t i = 0; i < KEYS; i++) w->wrong_indices += indices[i] != i - 1;
  vh_map_destroy(map);
}

static void use_a_grid(worker *w, vh_context *context) {
  const vh_grid_options options = {sizeof options, .capacity = 8};
  vh_grid *grid = NULL;
  vh_mesh *mesh = NULL;
  vh_mesh_update *update = NULL;
  TRY(vh_grid_create(context, VOXEL_M, &options, &grid));
  TRY(vh_grid_fuse(grid, w->frame));
  TRY(vh_grid_extract_mesh(grid, NULL, &mesh));
  if (mesh) w->triangles += mesh->triangle_count;
  TRY(vh_grid_update_mesh(grid, NULL, &update)); /* the threads contend for the context's board */
  for (size_t i = 0; update && i < update->piece_count; i++)
    w->piece_triangles += update->pieces[i].triangle_count;
  vh_grid_destroy(grid), vh_mesh_destroy(mesh), vh_mesh_update_destroy(update);
}

static void *work(void *argument) {
  worker *w = argument;
  const vh_context_options options = {sizeof options, w->device, .threads = 1};
  vh_context *context = w->shared;
  vh_context_info info = {.struct_size = sizeof info};
  if (!w->shared) TRY(vh_context_create(&options, &context));
  for (int round = 0; round < ROUNDS; round++) {
    use_a_map(w, context);
    TRY(vh_context_get_info(context, &info));
    if (round % 3) continue;
    use_a_grid(w, context);
    TRY(vh_context_trim(context));
  }
  if (!w->shared) vh_context_destroy(context);
  return NULL;
}

static void run_workers(vh_context *context) {
  pair p = pair_open(context, (vh_grid_options){.capacity = 1});
  int32_t *keys = key_range(INT32X3, KEYS_NEAR, 0, KEYS + THREADS);
  worker workers[THREADS];
  for (size_t i = 0; i < THREADS; i++) {
    workers[i] = (worker){.shared = i < THREADS - 2 ? context : NULL,
                          .device = info_of(context).device,
                          .keys = keys + 3 * i,
                          .frame = &p.frames[0]};
    CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  for (size_t i = 0; i < THREADS; i++) CHECK_EQUAL(pthread_join(workers[i].thread, NULL), 0);
  OK(vh_grid_fuse(p.expected, &p.frames[0]));
  vh_mesh *mesh = extract(p.expected, 1);
  for (size_t i = 0; i < THREADS; i++) {
    step("thread %zu", i);
    CHECK_EQUAL(workers[i].status, VH_OK);
    CHECK_EQUAL(workers[i].wrong_indices, 0);
    CHECK_EQUAL(workers[i].triangles, ROUNDS / 3 * mesh->triangle_count);
    CHECK_EQUAL(workers[i].piece_triangles, workers[i].triangles);
  }
  vh_mesh_destroy(mesh);
  free(keys);
  pair_close(&p);
}

/* One thread in each call, since ThreadSanitizer cannot see how OpenMP orders its own. The cache is
 * small, so that the threads evict each other's blocks. */
TEST_BOTH(threads, eight_use_separate_objects) {
  under_each_allocator(context, (vh_context_options){.threads = 1, .cache_limit_bytes = 1 << 20},
                       run_workers);
}

#ifdef WITHOUT_RUNNER
int main(void) {
  run_case(VH_DEVICE_CPU, threads_eight_use_separate_objects);
  return 0;
}
#endif
