/* One step of a robot's loop, on held-up streams and from a graph, against direct calls. */
#include "grid/pair.h"
#include "map/twin.h"
#include "support/ledger.h"
#include "support/stream.h"

enum { BATCH = 500, CAPACITY = 3 * BATCH / 2 };
enum { ERASED, ACTIVATED, FOUND, RESULTS };

typedef struct inputs {
  int32_t leaving[BATCH][3], coming[BATCH][3];
  double pose[16];
  uint16_t depth[PIXELS];
} inputs;

/* Fixed-capacity objects with their arrays on the device. */
typedef struct robot {
  vh_context *context;
  vh_map *map;
  pair p;
  vh_buffer in, out;
} robot;

static robot robot_open(vh_context *context) {
  robot r = {.context = context};
  const vh_map_options options = fixed(options_for(INT32X3, CAPACITY), BATCH);
  OK(vh_map_create(context, &options, &r.map));
  r.p = pair_open(context, (vh_grid_options){.capacity = 1});
  OK(vh_grid_fuse(r.p.expected, &r.p.frames[0]));
  vh_grid_destroy(r.p.grid);
  const size_t one_place = stats_of(r.p.expected).blocks * 3 / 2;
  r.p.grid = open_grid(
      context, VOXEL_M,
      (vh_grid_options){.capacity = one_place, .fixed_capacity = true, .max_pixels = PIXELS});
  OK(vh_buffer_create(context, sizeof(inputs), &r.in));
  OK(vh_buffer_create(context, sizeof(int32_t[RESULTS][BATCH]), &r.out));
  return r;
}

static void robot_close(robot *r) {
  vh_buffer_destroy(r->context, &r->in), vh_buffer_destroy(r->context, &r->out);
  vh_map_destroy(r->map);
  pair_close(&r->p);
}

static void robot_step(void *argument) {
  const robot *r = argument;
  const inputs *in = r->in.data;
  int32_t(*out)[BATCH] = r->out.data;
  vh_frame frame = r->p.frames[0];
  frame.depth = in->depth, frame.color = NULL, frame.world_from_camera = in->pose;
  OK(vh_map_erase(r->map, in->leaving, BATCH, out[ERASED]));
  OK(vh_map_activate(r->map, in->coming, BATCH, out[ACTIVATED], NULL));
  OK(vh_map_find(r->map, in->coming, BATCH, out[FOUND]));
  OK(vh_grid_fuse(r->p.grid, &frame));
}

/* Each round's batches by number, and its place. The third has no room for its keys, and the
 * fourth none for its frame. */
static const struct {
  size_t leaving, coming, place;
  vh_status latched;
} rounds[] = {{9, 0, 0, VH_OK},
              {0, 1, 0, VH_OK},
              {9, 2, 0, VH_ERROR_FULL},
              {1, 2, 1, VH_ERROR_FULL},
              {2, 0, 0, VH_OK}};

static void upload_round(const robot *r, size_t round, void *to) {
  inputs in;
  for (size_t i = 0; i < BATCH; i++) {
    make_key(INT32X3, KEYS_NEAR, rounds[round].leaving * BATCH + i, in.leaving[i]);
    make_key(INT32X3, KEYS_NEAR, rounds[round].coming * BATCH + i, in.coming[i]);
  }
  const vh_frame *frame = &r->p.frames[rounds[round].place];
  memcpy(in.pose, frame->world_from_camera, sizeof in.pose);
  memcpy(in.depth, frame->depth, sizeof in.depth);
  in.pose[3] += 0.001 * (double)round;
  OK(vh_context_copy(r->context, to, &in, sizeof in));
}

/* Takes the round by direct calls on `direct`, and compares all that it leaves. */
static void check_round(const robot *r, robot *direct, size_t round) {
  int32_t got[RESULTS][BATCH], wanted[RESULTS][BATCH];
  OK(vh_context_copy(r->context, got, r->out.data, sizeof got));
  CHECK_STATUS(vh_context_wait(r->context), rounds[round].latched);
  upload_round(direct, round, direct->in.data);
  robot_step(direct);
  CHECK_STATUS(vh_context_wait(direct->context), rounds[round].latched);
  OK(vh_context_copy(direct->context, wanted, direct->out.data, sizeof wanted));
  CHECK_ROWS("indices", got, wanted, (size_t)RESULTS * BATCH, 4);
  CHECK_EQUAL(got[FOUND][BATCH - 1], round == 2 ? -1 : BATCH - 1);
  check_same_blocks(r->p.grid, direct->p.grid);
}

static void replay_rounds(vh_context *context) {
  vh_context *other = open_context((vh_context_options){.device = info_of(context).device});
  robot r = robot_open(context), direct = robot_open(other);
  recording graph = record(context, robot_step, &r);
  for (size_t round = 0; round < COUNT_OF(rounds); round++) {
    step("round %zu", round);
    upload_round(&r, round, r.in.data);
    replay(&graph);
    check_round(&r, &direct, round);
  }
  recording_free(&graph);
  robot_close(&r), robot_close(&direct);
  vh_context_destroy(other);
}

TEST_BOTH(streams, a_graph_gives_the_results_of_direct_calls) {
  under_each_allocator(context, (vh_context_options){0}, replay_rounds);
}

/* The inputs arrive late on one stream, from a buffer that is freed at once and whose memory the
 * next stream overwrites. Only the handover and the allocator's stream order keep them right. */
static void hand_over_rounds(vh_context *context) {
  vh_context *cpu = open_cpu(1);
  void *streams[COUNT_OF(rounds) + 1] = {enter_stream(context)};
  delay_stream(context, NULL); /* so that set-up which strayed there would come too late */
  robot r = robot_open(context), direct = robot_open(cpu);
  for (size_t round = 0; round < COUNT_OF(rounds); round++) {
    step("round %zu", round);
    vh_buffer parcel, junk;
    OK(vh_buffer_create(context, sizeof(inputs), &parcel));
    OK(vh_buffer_create(context, sizeof(inputs), &junk));
    upload_round(&r, round, parcel.data);
    upload_round(&r, (round + 1) % COUNT_OF(rounds), junk.data);
    delay_stream(context, streams[round]);
    OK(vh_context_copy(context, r.in.data, parcel.data, sizeof(inputs)));
    vh_buffer_destroy(context, &parcel);

    streams[round + 1] = enter_stream(context);
    OK(vh_buffer_create(context, sizeof(inputs), &parcel));
    OK(vh_context_copy(context, parcel.data, junk.data, sizeof(inputs)));
    robot_step(&r);
    check_round(&r, &direct, round);
    vh_buffer_destroy(context, &parcel), vh_buffer_destroy(context, &junk);
  }
  robot_close(&r), robot_close(&direct);
  leave_stream(context, NULL);
  for (size_t i = 0; i < COUNT_OF(streams); i++) destroy_stream(streams[i]);
  vh_context_destroy(cpu);
}

TEST_CUDA(streams, work_and_freed_memory_follow_a_held_up_stream) {
  under_each_allocator(context, (vh_context_options){0}, hand_over_rounds);
}

#ifdef VOXHASH_HAS_CUDA
TEST_CUDA(streams, a_context_starts_on_the_callers_stream) {
  void *stream = enter_stream(context);
  vh_context *own = open_context((vh_context_options){.stream = stream});
  robot r = robot_open(own), direct = robot_open(context);
  upload_round(&r, 0, r.in.data);
  void *graph = NULL;
  CHECK_TRUE(!gpu_capture_begin(stream));
  vh_context *refused = NULL;
  const vh_context_options options = {sizeof options, .stream = stream};
  CHECK_STATUS(vh_context_create(&options, &refused), VH_ERROR_CAPTURE);
  CHECK_STATUS(vh_context_trim(own), VH_ERROR_CAPTURE);
  robot_step(&r);
  CHECK_TRUE(!gpu_capture_end(stream, &graph) && !gpu_graph_launch(graph, stream));
  check_round(&r, &direct, 0);
  CHECK_TRUE(!gpu_graph_destroy(graph));
  robot_close(&r), robot_close(&direct);
  vh_context_destroy(own);
  leave_stream(context, stream);
}
#endif
