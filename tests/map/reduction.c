#include "reduction.h"

static const char *const output_names[OUTPUTS] = {"counts", "sums", "mins", "maxs", "means"};

static size_t value_bytes(vh_value_type type) { return type == VH_VALUE_UINT8 ? 1 : 4; }

static size_t entry_bytes(vh_value_type type, int output) {
  if (output == SUMS) return type == VH_VALUE_FLOAT32 ? 4 : 8;
  return output == MINS || output == MAXS ? value_bytes(type) : 4;
}

static size_t entry_count(const vh_reduction *r, int output) {
  return r->rows * (output == COUNTS ? 1 : (size_t)r->channels);
}

static long double number_at(const void *array, bool is_float, size_t bytes, size_t i) {
  if (is_float) return ((const float *)array)[i];
  if (bytes == 1) return ((const uint8_t *)array)[i];
  return (long double)(bytes == 4 ? ((const int32_t *)array)[i] : ((const int64_t *)array)[i]);
}

reduce_call reduce_prepare(stage arrays, vh_reduction inputs, unsigned wanted) {
  inputs.struct_size = sizeof inputs;
  reduce_call c = {.host = inputs, .placed = inputs, .arrays = arrays};
  size_t bytes = value_bytes(inputs.type);
  c.placed.indices = stage_in(&c.arrays, inputs.indices, inputs.count * 4, 4);
  c.placed.values =
      stage_in(&c.arrays, inputs.values, inputs.count * (size_t)inputs.channels * bytes, bytes);
  for (int o = 0; o < OUTPUTS; o++) {
    bytes = entry_bytes(inputs.type, o);
    if (wanted >> o & 1)
      c.outputs[o] = stage_out(&c.arrays, entry_count(&inputs, o) * bytes, bytes);
  }
  c.placed.counts = c.outputs[COUNTS], c.placed.sums = c.outputs[SUMS];
  c.placed.mins = c.outputs[MINS], c.placed.maxs = c.outputs[MAXS];
  c.placed.means = c.outputs[MEANS];
  return c;
}

typedef struct tally {
  long double sum, min, max, largest_finite;
  size_t count;
} tally;

static void tally_add(tally *t, long double x) {
  if (!t->count || x < t->min || isnan(x)) t->min = x;
  if (!t->count || x > t->max || isnan(x)) t->max = x;
  if (isfinite(x) && fabsl(x) > t->largest_finite) t->largest_finite = fabsl(x);
  t->sum += x;
  t->count++;
}

static tally *tally_all(const vh_reduction *r) {
  size_t channels = (size_t)r->channels;
  tally *tallies = allocate(r->rows * channels, sizeof *tallies);
  bool is_float = r->type == VH_VALUE_FLOAT32;
  for (size_t i = 0; i < r->count; i++) {
    if (r->indices[i] < 0 || (size_t)r->indices[i] >= r->rows) continue;
    for (size_t c = 0; c < channels; c++)
      tally_add(&tallies[(size_t)r->indices[i] * channels + c],
                r->values ? number_at(r->values, is_float, value_bytes(r->type), i * channels + c)
                          : 0);
  }
  return tallies;
}

typedef struct interval {
  long double low, high;
} interval;

static interval allowed(const tally *t, int output, bool is_float) {
  long double n = (long double)t->count;
  if (output == COUNTS || !t->count) return (interval){n, n};
  if (output == MINS) return (interval){t->min, t->min};
  if (output == MAXS) return (interval){t->max, t->max};
  /* The header's bound, and a sixteenth more for the rounding of long double. */
  long double slack = is_float ? n * n * 0x1.1p-60L * t->largest_finite : 0;
  interval sum = {t->sum - slack, t->sum + slack};
  if (output == SUMS) return is_float ? (interval){(float)sum.low, (float)sum.high} : sum;
  if (!isfinite(t->sum)) return sum;
  return (interval){nextafterf((float)(sum.low / n), -INFINITY),
                    nextafterf((float)(sum.high / n), INFINITY)};
}

void reduce_check(reduce_call *c) {
  const vh_reduction *r = &c->host;
  tally *tallies = tally_all(r);
  bool is_float = r->type == VH_VALUE_FLOAT32;
  for (int o = 0; o < OUTPUTS; o++) {
    if (!c->outputs[o]) continue;
    const void *output = stage_read(&c->arrays, c->outputs[o]);
    for (size_t i = 0; i < entry_count(r, o); i++) {
      const tally *t = &tallies[o == COUNTS ? i * (size_t)r->channels : i];
      interval want = allowed(t, o, is_float);
      long double got =
          number_at(output, o == MEANS || (is_float && o != COUNTS), entry_bytes(r->type, o), i);
      CHECK(isnan(want.low) ? isnan(got) : got >= want.low && got <= want.high,
            "%s[%zu] of %zu values is %.12Lg, not %.12Lg to %.12Lg (type %d, %zu points, %zu rows, "
            "%d channels, %s arrays)",
            output_names[o], i, t->count, got, want.low, want.high, (int)r->type, r->count, r->rows,
            r->channels, placement_names[c->arrays.where]);
    }
  }
  free(tallies);
}

void reduce_check_same_bits(reduce_call *got, reduce_call *want) {
  for (int o = 0; o < OUTPUTS; o++)
    if (got->outputs[o] && want->outputs[o])
      CHECK_ROWS(output_names[o], stage_read(&got->arrays, got->outputs[o]),
                 stage_read(&want->arrays, want->outputs[o]), entry_count(&got->host, o),
                 entry_bytes(got->host.type, o));
}

reduce_call reduce_checked(vh_map *map, stage arrays, vh_reduction inputs, unsigned wanted) {
  reduce_call c = reduce_prepare(arrays, inputs, wanted);
  OK(vh_map_reduce(map, &c.placed));
  reduce_check(&c);
  return c;
}

int32_t *random_rows(rng *r, size_t count, size_t rows, size_t mean_run) {
  const int32_t strays[] = {-1, INT32_MIN, INT32_MAX, (int32_t)rows};
  int32_t *indices = allocate(count, sizeof *indices), row = 0;
  for (size_t i = 0; i < count; i++) {
    if (!random_below(r, mean_run)) row = (int32_t)random_below(r, rows);
    indices[i] = random_below(r, 20) ? row : strays[random_below(r, COUNT_OF(strays))];
  }
  return indices;
}

void *random_values(rng *r, vh_value_type type, size_t count) {
  void *values = allocate(count, value_bytes(type));
  random_fill(r, values, count * value_bytes(type));
  for (size_t i = 0; i < count && type == VH_VALUE_FLOAT32; i++) {
    int exponent = (int)random_below(r, 40) - 20;
    ((float *)values)[i] = (float)ldexp(random_between(r, -1, 1), exponent);
  }
  return values;
}
