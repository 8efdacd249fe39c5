/* Reductions: right, and the same bits in any order of points and on any device. */
#include "reduction.h"
#include "twin.h"

#include <float.h>

static vh_map *open_map(vh_context *context, size_t capacity) {
  vh_map_options options = options_for(INT32X3, capacity);
  vh_map *map = NULL;
  OK(vh_map_create(context, &options, &map));
  return map;
}

/* Checks the reduction, and that one CPU thread gives the same bits for the points shuffled. */
static void check_everywhere(vh_context *context, placement where, vh_reduction inputs) {
  rng r = {inputs.count};
  size_t row_bytes = (size_t)inputs.channels * (inputs.type == VH_VALUE_UINT8 ? 1 : 4);
  size_t *order = random_order(&r, inputs.count);
  int32_t *indices = allocate(inputs.count, sizeof *indices);
  char *values = allocate(inputs.count, row_bytes);
  for (size_t i = 0; i < inputs.count; i++) {
    indices[i] = inputs.indices[order[i]];
    memcpy(values + i * row_bytes, (const char *)inputs.values + order[i] * row_bytes, row_bytes);
  }
  vh_reduction shuffled = inputs;
  shuffled.indices = indices, shuffled.values = values;

  vh_context *cpu = open_cpu(1);
  vh_map *map = open_map(context, inputs.rows), *cpu_map = open_map(cpu, inputs.rows + 7);
  reduce_call got =
      reduce_checked(map, (stage){.context = context, .where = where}, inputs, ALL_OUTPUTS);
  reduce_call want = reduce_prepare((stage){.context = cpu}, shuffled, ALL_OUTPUTS);
  OK(vh_map_reduce(cpu_map, &want.placed));
  reduce_check_same_bits(&got, &want);
  stage_free(&got.arrays);
  /* Without minima and maxima, a GPU keeps only as much of them as the sums need. */
  got = reduce_checked(map, (stage){.context = context, .where = where}, inputs,
                       1 << SUMS | 1 << MEANS);
  reduce_check_same_bits(&got, &want);
  stage_free(&got.arrays), stage_free(&want.arrays);
  vh_map_destroy(map), vh_map_destroy(cpu_map);
  vh_context_destroy(cpu);
  free(order), free(indices), free(values);
}

typedef struct plan {
  size_t count, rows, mean_run;
  int channels;
} plan;

static void run_plans(vh_context *context, const plan *plans, size_t count) {
  rng r = {1};
  for (size_t i = 0; i < 3 * count; i++) {
    plan p = plans[i / 3];
    vh_value_type type = (vh_value_type)(i % 3);
    scenario("%zu points in runs of %zu, %zu rows, %d channels, type %d", p.count, p.mean_run,
             p.rows, p.channels, (int)type);
    int32_t *indices = random_rows(&r, p.count, p.rows, p.mean_run);
    void *values = random_values(&r, type, p.count * (size_t)p.channels);
    check_everywhere(context, (placement)(i % PLACEMENTS),
                     (vh_reduction){.count = p.count,
                                    .indices = indices,
                                    .values = values,
                                    .type = type,
                                    .channels = p.channels,
                                    .rows = p.rows});
    free(indices), free(values);
  }
}

TEST_BOTH(map, reductions_of_each_type) {
  static const plan plans[] = {{0, 5, 1, 2},
                               {1, 1, 1, 1},
                               {5000, 1, 1, 3},
                               {3001, 9000, 1, 4},
                               {20011, 300, 40, 3},
                               {700, 33, 2, 33},
                               {9, 4, 1, VH_MAP_MAX_CHANNELS}};
  run_plans(context, plans, COUNT_OF(plans));

  scenario("counting only, with the default channel");
  vh_map *map = open_map(context, 3);
  int32_t counts[3];
  vh_reduction counting = {sizeof counting, .count = 5, .rows = 3, .counts = counts};
  counting.indices = (const int32_t[]){2, -1, 0, 2, 3};
  OK(vh_map_reduce(map, &counting));
  CHECK_ROWS("counts", counts, ((int32_t[]){1, 0, 2}), 3, 4);
  vh_map_destroy(map);
}

TEST_BOTH(large_map, reductions) {
  size_t scale = full_size(context) ? 10 : 1;
  const plan plans[] = {{200003 * scale, 50000 * scale, 1, 3}, {300007 * scale, 3, 1000, 1}};
  run_plans(context, plans, COUNT_OF(plans));
}

TEST_BOTH(map, reductions_of_awkward_floats) {
  enum { EACH = 4 };
  /* The second channel of every row is 1, and must not catch anything from the first. */
  static const float rows[][EACH] = {{1, INFINITY, 2, 3},
                                     {-INFINITY, -INFINITY, FLT_MAX, 0},
                                     {INFINITY, 1, -INFINITY, 2},
                                     {INFINITY, INFINITY, INFINITY, INFINITY},
                                     {INFINITY, INFINITY, 1, NAN},
                                     {1, NAN, INFINITY, -5},
                                     {-NAN, 1, 2, NAN},
                                     {FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX},
                                     {-FLT_MAX, -FLT_MAX, FLT_MAX, 1e30f},
                                     {FLT_TRUE_MIN, FLT_TRUE_MIN, 3 * FLT_TRUE_MIN, 0},
                                     {FLT_MIN, -FLT_TRUE_MIN, 1e-40f, -1e-39f},
                                     {1e8f, 1, -1e8f, 0.25f},
                                     {0x1p24f, 1, 1, 1},
                                     {0x1p24f, 1, 0x1p-20f, 0},
                                     {1e30f, 1e-30f, -1e30f, 1e-30f},
                                     {0.0f, -0.0f, 0.0f, -0.0f},
                                     {-0.0f, -0.0f, -0.0f, -0.0f},
                                     {-1, -2, -3, -4},
                                     {1e-20f, 2e-20f, 3e-20f, 5e-20f}};
  enum { ROWS = COUNT_OF(rows), COUNT = ROWS * EACH };
  int32_t indices[COUNT];
  float values[COUNT][2];
  for (size_t in_runs = 0; in_runs < 2; in_runs++) {
    scenario(in_runs ? "rows in runs" : "rows interleaved");
    for (size_t i = 0; i < COUNT; i++) {
      indices[i] = (int32_t)(in_runs ? i / EACH : i % ROWS);
      values[i][0] = rows[indices[i]][in_runs ? i % EACH : i / ROWS], values[i][1] = 1;
    }
    check_everywhere(
        context, ON_DEVICE,
        (vh_reduction){
            .count = COUNT, .indices = indices, .values = values, .channels = 2, .rows = ROWS + 1});
  }

  /* The largest sum that the fixed point must hold. */
  scenario("many values just under a power of two");
  enum { MANY = 1 << 16 };
  int32_t *zeros = allocate(MANY, sizeof *zeros);
  float *many = allocate(MANY, sizeof *many);
  for (size_t i = 0; i < MANY; i++) many[i] = nextafterf(-2, 0);
  for (size_t count = MANY - 1; count <= MANY; count++)
    check_everywhere(
        context, ON_DEVICE,
        (vh_reduction){.count = count, .indices = zeros, .values = many, .channels = 1, .rows = 1});
  free(zeros), free(many);
}
