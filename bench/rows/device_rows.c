/* Each allocator on growth and on short-lived maps, and CUDA graphs beside direct calls. */
#include "grid_check.h"
#include "maps.h"

#ifdef VOXHASH_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

/* ---- Allocators ---- */

/* The callbacks stand for a framework's pool: they borrow from the benchmark's own context. */
static void *borrow(void *lender, size_t bytes, void *stream) {
  (void)stream;
  vh_buffer buffer;
  return vh_buffer_create(lender, bytes, &buffer) == VH_OK ? buffer.data : NULL;
}

static void hand_back(void *lender, void *memory, size_t bytes, void *stream) {
  (void)stream;
  vh_buffer_destroy(lender, &(vh_buffer){memory, bytes});
}

static vh_status open_with(vh_allocator_kind allocator, vh_context **made) {
  const vh_context_info info = context_info();
  vh_context_options options = {sizeof options, info.device, info.ordinal, .allocator = allocator};
  if (allocator == VH_ALLOCATOR_CALLBACKS)
    options.callbacks = (vh_allocator_callbacks){borrow, hand_back, context};
  return vh_context_create(&options, made);
}

static const char *lacks_allocator(const row *r) {
  vh_context *trial = NULL;
  const vh_status status = open_with((vh_allocator_kind)r->variant, &trial);
  vh_context_destroy(trial);
  return status == VH_OK ? NULL : "the device lacks that allocator";
}

/* Times a map's whole life: its creation, its batches and its destruction. */
static void live(const row *r, size_t capacity, size_t batches) {
  const sequence keys = keys_of(&random_keys, r->count);
  const char *key_array = on_device(keys);
  int32_t *indices = index_array(r->count);
  vh_context *usual = context, *own = NULL;
  must(open_with((vh_allocator_kind)r->variant, &own));
  context = own;
  while (next_run()) {
    poison_indices(indices, r->count);
    start_clock();
    vh_map *map = empty_map(&random_keys, capacity, sizeof(int32_t));
    for (size_t first = 0, batch = r->count / batches; first < r->count; first += batch)
      must(vh_map_activate(map, key_array + first * keys.bytes, batch, indices + first, NULL));
    vh_map_destroy(map);
    stop_clock();
    if (run_is_checked()) expect("the indices", indices, numbers(r->count));
  }
  context = usual;
  vh_context_destroy(own);
}

static void growing(const row *r) { live(r, 0, 100); }
static void short_lived(const row *r) { live(r, r->count, 1); }

/* ---- Graphs ---- */

enum { ACTIVATE = 1, FIND = 2, ERASE = 4, REPLAY = 8 };

/* Calls that are made directly or, once captured, replayed. */
typedef struct routine {
  vh_status (*calls)(const void *argument);
  const void *argument;
  void *stream, *graph;
} routine;

static const char *lacks_graphs(const row *r) {
  return r->variant & REPLAY && context_info().device != VH_DEVICE_CUDA ? "graphs need a GPU"
                                                                        : NULL;
}

#ifdef VOXHASH_HAS_CUDA
static void must_cuda(cudaError_t error) {
  if (error != cudaSuccess) die("CUDA failed: %s", cudaGetErrorString(error));
}
#else
#define must_cuda(call) ((void)0)
#endif

/* The direct rows too get a stream of their own, so that the graph is all that differs. */
static void begin_routine(routine *work, const row *r) {
  if (context_info().device != VH_DEVICE_CUDA) return;
  must_cuda(cudaSetDevice(context_info().ordinal));
  must_cuda(cudaStreamCreateWithFlags((cudaStream_t *)&work->stream, cudaStreamNonBlocking));
  must(vh_context_set_stream(context, work->stream));
  if (!(r->variant & REPLAY)) return;
  void *captured = NULL;
  must_cuda(cudaStreamBeginCapture(work->stream, cudaStreamCaptureModeGlobal));
  must(work->calls(work->argument));
  must_cuda(cudaStreamEndCapture(work->stream, (cudaGraph_t *)&captured));
  must_cuda(cudaGraphInstantiate((cudaGraphExec_t *)&work->graph, captured, 0));
  if (captured) must_cuda(cudaGraphDestroy(captured));
}

static vh_status run_routine(const routine *work) {
  if (!work->graph) return work->calls(work->argument);
  must_cuda(cudaGraphLaunch(work->graph, work->stream));
  return VH_OK;
}

static void end_routine(const routine *work) {
  must(vh_context_set_stream(context, NULL));
  if (work->graph) must_cuda(cudaGraphExecDestroy(work->graph));
  if (work->stream) must_cuda(cudaStreamDestroy(work->stream));
}

typedef struct batch_job {
  const row *row;
  vh_map *map;
  const void *keys;
  int32_t *indices;
} batch_job;

static vh_status batch_calls(const void *argument) {
  const batch_job *job = argument;
  const size_t count = job->row->count;
  const int steps = job->row->variant;
  if (steps & ACTIVATE) must(vh_map_activate(job->map, job->keys, count, job->indices, NULL));
  if (steps & FIND) must(vh_map_find(job->map, job->keys, count, job->indices));
  return steps & ERASE ? vh_map_erase(job->map, job->keys, count, job->indices) : VH_OK;
}

static void batches(const row *r) {
  batch_job job = {r, NULL, on_device(keys_of(&random_keys, r->count)), index_array(r->count)};
  const vh_map_options options = {sizeof options, .capacity = r->count, .fixed_capacity = true};
  must(vh_map_create(context, &options, &job.map));
  routine work = {.calls = batch_calls, .argument = &job};
  begin_routine(&work, r);
  while (next_run()) {
    must(vh_map_clear(job.map));
    if (!(r->variant & ACTIVATE)) must(vh_map_activate(job.map, job.keys, r->count, NULL, NULL));
    poison_indices(job.indices, r->count);
    TIMED(run_routine(&work));
    if (!run_is_checked()) continue;
    expect("the indices", job.indices, numbers(r->count));
    expect_size(job.map, r->variant & ERASE ? 0 : r->count);
  }
  end_routine(&work);
  vh_map_destroy(job.map);
}

typedef struct frame_job {
  vh_grid *grid;
  vh_frame frame;
} frame_job;

static vh_status fuse_call(const void *argument) {
  const frame_job *job = argument;
  return vh_grid_fuse(job->grid, &job->frame);
}

/* Each frame's images and pose are put in the same device arrays, outside the time. */
static void frames(const row *r) {
  const scene *input = kitchen();
  const double voxel_size_m = r->voxel_mm / 1000.0;
  const size_t pixels = pixel_count(input->frames), pose_bytes = sizeof(double[16]);
  void *depth = device_array(2 * pixels), *color = device_array(3 * pixels);
  void *pose = device_array(pose_bytes);
  frame_job job = {NULL, input->frames[0]};
  job.frame.depth = depth, job.frame.color = color, job.frame.world_from_camera = pose;
  const vh_grid_options options = {sizeof options, .capacity = r->count, .fixed_capacity = true};
  must(vh_grid_create(context, voxel_size_m, &options, &job.grid));
  grid_sample *sample = grid_sample_create(input, voxel_size_m);
  routine work = {.calls = fuse_call, .argument = &job};
  begin_routine(&work, r);
  report_mean_of(input->frame_count);
  while (next_run()) {
    must(vh_grid_clear(job.grid));
    for (size_t i = 0; i < input->frame_count; i++) {
      must(vh_context_copy(context, depth, input->frames[i].depth, 2 * pixels));
      must(vh_context_copy(context, color, input->frames[i].color, 3 * pixels));
      must(vh_context_copy(context, pose, input->frames[i].world_from_camera, pose_bytes));
      TIMED(run_routine(&work));
    }
    if (run_is_checked()) expect_voxels(job.grid, sample);
  }
  end_routine(&work);
  vh_grid_destroy(job.grid);
}

/* clang-format off */
#define WITH(allocator) .variant = (allocator), .obstacle = lacks_allocator
#define ALLOCATOR(name, kind)                                                                      \
  {SIZED("more.allocator." name ".grow", growing, 1e6), WITH(kind)},                               \
  {SIZED("more.allocator." name ".short", short_lived, 1e4), WITH(kind)},                          \
  {SIZED("more.allocator." name ".short", short_lived, 1e6), WITH(kind)}
#define BOTH_WAYS(name, steps, ...)                                                                \
  {"more.direct." name, __VA_ARGS__, .variant = (steps)},                                          \
  {"more.replay." name, __VA_ARGS__, .variant = (steps) | REPLAY, .obstacle = lacks_graphs}
#define BATCHES(n)                                                                                 \
  BOTH_WAYS("activate." #n, ACTIVATE, batches, .count = (n)),                                      \
  BOTH_WAYS("find." #n, FIND, batches, .count = (n)),                                              \
  BOTH_WAYS("erase." #n, ERASE, batches, .count = (n)),                                            \
  BOTH_WAYS("all_three." #n, ACTIVATE | FIND | ERASE, batches, .count = (n))

const row device_rows[] = {
    ALLOCATOR("cuda_pool", VH_ALLOCATOR_CUDA_POOL), ALLOCATOR("caching", VH_ALLOCATOR_CACHING),
    ALLOCATOR("plain", VH_ALLOCATOR_PLAIN), ALLOCATOR("callbacks", VH_ALLOCATOR_CALLBACKS),
    BATCHES(1e4), BATCHES(1e6),
    BOTH_WAYS("fuse.10mm", 0, frames, .count = 32768, KITCHEN(10)),
    {0}};
/* clang-format on */
