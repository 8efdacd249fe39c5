/* Seeded random sequences of every operation, for every key shape, against the model. */
#include "reduction.h"
#include "twin.h"

enum { MAX_BATCH = 2500, MAX_CHANNELS = 5 };

typedef struct sequence {
  twin t;
  rng random;
  size_t pool; /* keys to draw from */
  size_t refusals;
} sequence;

/* Mostly short, and often just about a warp or a block. */
static size_t draw_count(rng *r) {
  static const size_t edges[] = {0, 1, 2, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025};
  switch (random_below(r, 4)) {
  case 0: return edges[random_below(r, COUNT_OF(edges))];
  case 1: return random_below(r, MAX_BATCH + 1);
  default: return random_below(r, 300);
  }
}

/* Mostly small, but some overflow a narrow key type and would hit a key if they wrapped. */
static int32_t *draw_offsets(rng *r, vh_shape shape, size_t *count) {
  static const int32_t far[] = {INT32_MIN, INT32_MAX, 65536, -65535, 2048};
  static const size_t stencils[] = {6, 26, 27};
  if ((shape.dims == 3 || shape.dims == 4) && random_below(r, 3)) {
    *count = stencils[random_below(r, COUNT_OF(stencils))];
    return NULL;
  }
  *count = 1 + random_below(r, 40);
  int32_t *offsets = allocate(*count * (size_t)shape.dims, sizeof *offsets);
  for (size_t i = 0; i < *count * (size_t)shape.dims; i++)
    offsets[i] =
        random_below(r, 12) ? (int32_t)random_below(r, 3) - 1 : far[random_below(r, COUNT_OF(far))];
  return offsets;
}

static void run_batch(sequence *s, vh_map_operation operation, bool from_points) {
  static const float voxel_sizes[] = {0.05f, 1, 0.3f, 7};
  static const size_t runs[] = {1, 1, 3, 70};
  rng *r = &s->random;
  vh_shape shape = s->t.model.shape;
  size_t count = draw_count(r), run = runs[random_below(r, COUNT_OF(runs))];
  void *keys = operation == VH_MAP_ERASE_INDICES
                   ? random_rows(r, count, s->t.options.capacity, run)
                   : key_draw(r, shape, KEYS_ANY, s->pool, run, count);
  vh_batch batch = {.count = count, .keys = keys};
  if (from_points || (operation != VH_MAP_ERASE_INDICES && !random_below(r, 8))) {
    batch.voxel_size_m = voxel_sizes[random_below(r, COUNT_OF(voxel_sizes))];
    batch.points = points_in(r, shape, keys, count, batch.voxel_size_m);
    batch.keys = NULL;
  }
  if (!random_below(r, 4)) batch.mask = random_mask(r, count, 25 * random_below(r, 5));
  int32_t live_count = (int32_t)random_below(r, count + count / 4 + 4) - 2;
  if (!random_below(r, 4)) batch.live_count = &live_count;
  if (operation == VH_MAP_FIND_NEIGHBORS)
    batch.offsets = draw_offsets(r, shape, &batch.offset_count);
  s->refusals += !twin_apply(&s->t, operation, batch);
  free(keys), free((void *)batch.points), free((void *)batch.mask), free((void *)batch.offsets);
}

static void run_reduction(sequence *s) {
  rng *r = &s->random;
  vh_reduction inputs = {.count = draw_count(r)};
  inputs.rows = 1 + random_below(r, s->t.options.capacity);
  inputs.type = (vh_value_type)random_below(r, 3);
  inputs.channels = 1 + (int)random_below(r, MAX_CHANNELS);
  int32_t *indices = random_rows(r, inputs.count, inputs.rows, 1 + random_below(r, 5));
  void *values = random_values(r, inputs.type, inputs.count * (size_t)inputs.channels);
  inputs.indices = indices, inputs.values = values;
  unsigned wanted = 1 + (unsigned)random_below(r, ALL_OUTPUTS);
  reduce_call c = reduce_checked(s->t.map, twin_stage(&s->t), inputs, wanted);
  stage_free(&c.arrays);
  free(indices), free(values);
}

/* The copy is used on the CPU before it comes back, so that both directions must be whole. */
static void visit_cpu(sequence *s) {
  vh_context *home = s->t.context, *cpu = open_cpu(2);
  twin_clone(&s->t, cpu);
  run_batch(s, VH_MAP_INSERT, false);
  twin_verify(&s->t);
  twin_clone(&s->t, home);
  vh_context_destroy(cpu);
}

/* A step's letter; the first seven are in the order of vh_map_operation. */
static const char batch_letters[] = "aisfnex";
static const char deck[] = "aaaaaaiiiiisssssffnnneeeexxxvvv"
                           "RRCPPSLGFMMZ";

static void run_step(sequence *s, char letter) {
  twin *t = &s->t;
  switch (letter) {
  case 'v': run_batch(s, VH_MAP_ACTIVATE, true); break;
  case 'R': twin_reserve(t, random_below(&s->random, s->pool)); break;
  case 'C': twin_clear(t); break;
  case 'P': twin_compact(t); break;
  case 'S': twin_shrink(t); break;
  case 'L': twin_clone(t, t->context); break;
  case 'G': visit_cpu(s); break;
  case 'F': twin_save_and_load(t); break;
  case 'M': run_reduction(s); break;
  case 'Z': twin_verify_summaries(t); break;
  default: run_batch(s, (vh_map_operation)(strchr(batch_letters, letter) - batch_letters), false);
  }
  if (!strchr("fnZ", letter)) twin_verify(t);
}

/* Deals the whole deck, so that even a short sequence holds every operation. Returns the number of
 * batches that did not fit. */
static size_t run_sequence(vh_context *context, vh_shape shape, bool is_fixed, uint64_t seed) {
  static const size_t layouts[][5] = {{0}, {4}, {1, 7, 16}, {3, 12, 8, 2}, {130, 5}};
  scenario("int%dx%d, %s, seed %llu", 8 * shape.width, shape.dims, is_fixed ? "fixed" : "growing",
           (unsigned long long)seed);
  sequence s = {.random = {seed}};
  s.pool = 200 + random_below(&s.random, 3000);
  vh_map_options options = options_for(shape, 1 + random_below(&s.random, is_fixed ? s.pool : 40));
  memcpy(options.value_bytes, layouts[seed % COUNT_OF(layouts)], sizeof layouts[0]);
  if (is_fixed) options = fixed(options, MAX_BATCH), options.max_channels = MAX_CHANNELS;
  s.t = twin_create(context, options, ON_HOST);
  s.t.drop_arrays = true;
  size_t steps = strlen(deck), *order = random_order(&s.random, steps);
  for (size_t i = 0; i < steps; i++) {
    s.t.where = (placement)random_below(&s.random, PLACEMENTS);
    step("step %zu '%c', %s arrays", i, deck[order[i]], placement_names[s.t.where]);
    run_step(&s, deck[order[i]]);
  }
  step("at the end");
  twin_verify_summaries(&s.t);
  twin_destroy(&s.t);
  free(order);
  return s.refusals;
}

/* The two shapes that have code of their own get more turns. */
static size_t run_all_shapes(vh_context *context, bool is_fixed, uint64_t rounds) {
  size_t refusals = 0;
  uint64_t seed = is_fixed ? 1000002 : 0;
  for (uint64_t round = 0; round < rounds; round++) {
    for (int n = 0; n < SHAPE_COUNT; n++)
      refusals += run_sequence(context, shape_number(n), is_fixed, seed++);
    for (int n = 0; n < 6; n++)
      refusals += run_sequence(context, n < 4 ? INT32X3 : INT32X4, is_fixed, seed++);
  }
  return refusals;
}

TEST_BOTH(map, random_sequences_growing) {
  run_all_shapes(context, false, is_gpu(context) ? 1 : 5);
}

TEST_BOTH(map, random_sequences_fixed) {
  CHECK_TRUE(run_all_shapes(context, true, is_gpu(context) ? 1 : 5) >= 10);
}

/* Batches long enough to be shared out, with the same keys in every thread's part. */
TEST_CPU(map, thread_count_changes_no_index) {
  static const int thread_counts[] = {1, 2, 3, 7, 16};
  enum { COUNT = 100003 };
  for (size_t i = 0; i < COUNT_OF(thread_counts); i++) {
    scenario("%d threads", thread_counts[i]);
    vh_context *cpu = open_cpu(thread_counts[i]);
    vh_map_options options = options_for(INT32X3, 100);
    options.value_bytes[0] = 6;
    twin t = twin_create(cpu, options, ON_HOST);
    static const vh_map_operation operations[] = {VH_MAP_INSERT, VH_MAP_ERASE, VH_MAP_ASSIGN};
    for (size_t round = 0; round < 6; round++) {
      step("round %zu", round);
      void *keys = key_draw(&t.random, INT32X3, KEYS_ANY, round < 3 ? 3000 : 200000, 2, COUNT);
      twin_keys(&t, operations[round % 3], keys, round == 1 ? 3000 : COUNT);
      twin_verify(&t);
      free(keys);
    }
    twin_destroy(&t);
    vh_context_destroy(cpu);
  }
}
