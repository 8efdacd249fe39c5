/* Conversions, against a model in long double that holds every value of every type. */
#include "support/device.h"

enum { TYPES = VH_ELEMENT_BOOL + 1 };

/* Integers have no exponent. */
static const struct {
  size_t bytes;
  int digits, exponent_bits;
  bool is_signed;
} formats[TYPES] = {{1, 8},
                    {2, 16},
                    {4, 31, 0, true},
                    {8, 63, 0, true},
                    {2, 10, 5, true},
                    {4, 23, 8, true},
                    {8, 52, 11, true},
                    {2, 7, 8, true},
                    {1, 7, 0, true},
                    {2, 15, 0, true},
                    {4, 32},
                    {8, 64},
                    {1, 1}};

static long double value_of(int type, uint64_t bits) {
  const int digits = formats[type].digits, width = formats[type].exponent_bits;
  const bool is_negative = formats[type].is_signed && bits >> (digits + width) & 1;
  const long double low = (long double)(bits & UINT64_MAX >> (64 - digits));
  if (!width) return is_negative ? low - ldexpl(1, digits) : low;
  const int top = (1 << width) - 1, exponent = (int)(bits >> digits) & top;
  const long double size = exponent == top ? (low != 0 ? NAN : INFINITY)
                                           : ldexpl(low + (exponent ? ldexpl(1, digits) : 0),
                                                    VH_MAX(exponent, 1) - top / 2 - digits);
  return is_negative ? -size : size;
}

static bool holds(int type, long double value) {
  const int digits = formats[type].digits, width = formats[type].exponent_bits;
  if (!width)
    return value < ldexpl(1, digits) && value >= (formats[type].is_signed ? -ldexpl(1, digits) : 0);
  if (!isfinite(value) || value == 0) return true;
  const int most = (1 << (width - 1)) - 1, exponent = ilogbl(value);
  return exponent <= most && fmodl(value, ldexpl(1, VH_MAX(exponent, 1 - most) - digits)) == 0;
}

/* A run of ones in zeros, or the reverse, is at the edge of some range or precision. */
static uint64_t edgy_bits(rng *r, int type) {
  const size_t width = 8 * formats[type].bytes;
  const uint64_t run = UINT64_MAX >> random_below(r, 64) << random_below(r, width);
  const uint64_t bits = (random_below(r, 2) ? run : ~run) + random_below(r, 2);
  return type == VH_ELEMENT_BOOL ? bits & 1 : bits & UINT64_MAX >> (64 - width);
}

TEST_BOTH(convert, keeps_each_value_or_refuses_it) {
  rng r = {1};
  for (int pair = 0; pair < TYPES * TYPES; pair++) {
    const int from = pair / TYPES, to = pair % TYPES;
    const bool is_allowed = !formats[from].exponent_bits || formats[to].exponent_bits;
    for (int round = 0; round < (is_gpu(context) ? 60 : 2000); round++) {
      uint64_t given = edgy_bits(&r, from), got = 0;
      scenario("type %d to %d, of the bits %llx", from, to, (unsigned long long)given);
      const long double value = value_of(from, given);
      const bool is_kept = is_allowed && holds(to, value);
      const vh_conversion one = {sizeof one, &given, from, .to = &got, .to_type = to};
      CHECK_STATUS(vh_context_convert(context, &one), is_kept ? VH_OK : VH_ERROR_INVALID_ARGUMENT);
      if (is_kept) CHECK_TRUE(isnan(value) ? isnan(value_of(to, got)) : value_of(to, got) == value);
    }
  }
}

TEST_BOTH(convert, packs_any_layout_and_finds_one_bad_value) {
  enum { REACH = 1 << 16 };
  int64_t *numbers = allocate(2 * REACH, sizeof *numbers);
  for (int64_t i = 0; i < 2 * REACH; i++) numbers[i] = i - REACH;
  rng r = {2};
  for (int round = 0; round < 100; round++) {
    scenario("layout %d", round);
    vh_conversion job = {sizeof job, .from_type = VH_ELEMENT_INT64, .to_type = VH_ELEMENT_INT32,
                         .axes = round % (VH_MAX_AXES + 1), .name = "numbers"};
    size_t count = 1;
    for (int axis = job.axes; axis--; count *= job.lengths[axis]) {
      job.lengths[axis] = 1 + random_below(&r, job.axes < 3 ? 250 : job.axes < 5 ? 14 : 3);
      job.strides[axis] =
          random_below(&r, 2) ? (ptrdiff_t)count : (ptrdiff_t)random_below(&r, 9) - 4;
    }
    int32_t *want = allocate(count, sizeof *want);
    for (size_t i = 0; i < count; i++)
      for (size_t axis = (size_t)job.axes, rest = i; axis--; rest /= job.lengths[axis])
        want[i] += (int32_t)((ptrdiff_t)(rest % job.lengths[axis]) * job.strides[axis]);

    stage s = {context, MIXED, {random_bits(&r)}};
    job.from = (const int64_t *)stage_in(&s, numbers, sizeof *numbers * 2 * REACH, 8) + REACH;
    job.to = stage_out(&s, count * sizeof *want, 4);
    OK(vh_context_convert(context, &job));
    CHECK_ROWS("packed", stage_read(&s, job.to), want, count, sizeof *want);

    const int32_t bad = want[random_below(&r, count)];
    numbers[REACH + bad] = (int64_t)INT32_MAX + 1;
    stage_refresh(&s);
    INVALID(vh_context_convert(context, &job));
    CHECK_MESSAGE("`numbers` holds int64 values that int32 cannot");
    numbers[REACH + bad] = bad;
    stage_free(&s);
    free(want);
  }
  free(numbers);
}

TEST_BOTH(convert, rounds_doubles_within_the_tolerance_and_checks_its_arguments) {
  const double points[] = {0.1, -32000.3, INFINITY, 5000000.2};
  float got[4];
  const vh_conversion good = {sizeof good, points, VH_ELEMENT_FLOAT64, 1,    {3},
                              {1},         got,    VH_ELEMENT_FLOAT32, 0.001};
  OK(vh_context_convert(context, &good));
  CHECK_ROWS("points", got, ((float[]){0.1f, -32000.3f, INFINITY}), 3, sizeof *got);
#define REFUSED(change, word)                                                                      \
  do {                                                                                             \
    vh_conversion bad = good;                                                                      \
    bad.change;                                                                                    \
    INVALID(vh_context_convert(context, &bad));                                                    \
    CHECK_MESSAGE(word);                                                                           \
  } while (0)
  REFUSED(lengths[0] = 4, "subtract an origin");
  REFUSED(to_type = VH_ELEMENT_FLOAT16, "exactly");
  REFUSED(to_type = VH_ELEMENT_BOOL + 1, "vh_element_type");
  REFUSED(tolerance = NAN, "tolerance");
  REFUSED(axes = VH_MAX_AXES + 1, "axes");
  REFUSED(lengths[0] = SIZE_MAX, "2^48");
  REFUSED(strides[0] = PTRDIFF_MIN, "2^48");
  REFUSED(from = (const char *)points + 4, "aligned");
  REFUSED(to = NULL, "NULL");
  OK(vh_context_convert(context, &(vh_conversion){sizeof good, .axes = 1}));
}
