/* Checking a conversion, and laying it out for its pass. */
#include <voxhash/convert.h>

#include "call.h"

#define MOST_ELEMENTS ((uint64_t)1 << 48) /* in an array, and between the ends of an axis */

/* `digits` are the binary ones that a value may have. */
static const struct {
  const char *name;
  int digits;
  bool is_signed;
} types[] = {{"uint8", 8, false},   {"uint16", 16, false}, {"int32", 31, true},
             {"int64", 63, true},   {"float16", 11, true}, {"float32", 24, true},
             {"float64", 53, true}, {"bfloat16", 8, true}, {"int8", 7, true},
             {"int16", 15, true},   {"uint32", 32, false}, {"uint64", 64, false},
             {"bool", 1, false}};

static bool always_fits(vh_element_type from, vh_element_type to) {
  if (from == VH_ELEMENT_BFLOAT16 && to == VH_ELEMENT_FLOAT16) return false; /* by its exponent */
  return types[from].digits <= types[to].digits && types[from].is_signed <= types[to].is_signed;
}

static size_t size_of(ptrdiff_t stride) { return stride < 0 ? 0 - (size_t)stride : (size_t)stride; }

static vh_status check(const vh_conversion *given, size_t *count) {
  VH_REQUIRE((unsigned)given->from_type <= VH_ELEMENT_BOOL &&
                 (unsigned)given->to_type <= VH_ELEMENT_BOOL,
             "`from_type` is %d and `to_type` %d; give each a vh_element_type", given->from_type,
             given->to_type);
  VH_REQUIRE(!vh_is_real(given->from_type) || vh_is_real(given->to_type),
             "`%s` is of %s, which cannot become %s; round it yourself", given->name,
             types[given->from_type].name, types[given->to_type].name);
  VH_REQUIRE(given->tolerance >= 0, "`tolerance` is %g; give 0 or more", given->tolerance);
  VH_REQUIRE(given->axes >= 0 && given->axes <= VH_MAX_AXES, "`%s` has %d axes; give up to %d",
             given->name, given->axes, VH_MAX_AXES);
  *count = 1;
  for (int axis = 0; axis < given->axes; axis++)
    if (!given->lengths[axis]) *count = 0;
  for (int axis = 0; *count && axis < given->axes; axis++) {
    const size_t length = given->lengths[axis];
    VH_REQUIRE(length <= MOST_ELEMENTS / *count &&
                   (length == 1 || size_of(given->strides[axis]) <= MOST_ELEMENTS / length),
               "`%s` spans more than 2^48 elements; check its lengths and strides", given->name);
    *count *= length;
  }
  VH_REQUIRE(!*count || (given->from && given->to), "`from` or `to` is NULL");
  return VH_OK;
}

/* Joins the axes that follow on from each other, so that rows are long and few need a division. */
static void lay_out(vh_converting *job, const vh_conversion *given) {
  vh_conversion *rows = &job->arrays;
  rows->axes = 0;
  job->columns = 1;
  for (int axis = 0; axis < given->axes; axis++) {
    const size_t length = given->lengths[axis];
    if (length == 1) continue;
    if (job->columns > 1 && job->column_stride != (ptrdiff_t)length * given->strides[axis]) {
      rows->lengths[rows->axes] = job->columns;
      rows->strides[rows->axes++] = job->column_stride;
      job->columns = 1;
    }
    job->columns *= length;
    job->column_stride = given->strides[axis];
  }
}

static void choose_types(vh_converting *job) {
  vh_conversion *arrays = &job->arrays;
  if (arrays->from_type == arrays->to_type) { /* the bits are copied */
    const size_t bytes = vh_element_bytes(arrays->to_type);
    arrays->from_type = arrays->to_type = bytes == 1   ? VH_ELEMENT_UINT8
                                          : bytes == 2 ? VH_ELEMENT_UINT16
                                          : bytes == 4 ? VH_ELEMENT_UINT32
                                                       : VH_ELEMENT_UINT64;
  }
  if (arrays->from_type != VH_ELEMENT_FLOAT64 || arrays->to_type != VH_ELEMENT_FLOAT32)
    arrays->tolerance = 0;
  job->most = UINT64_MAX >> (64 - types[arrays->to_type].digits);
  job->least = types[arrays->to_type].is_signed ? -(int64_t)job->most - 1 : 0;
}

/* A host array goes over whole, from its lowest address to its highest. */
static const void *bring_to_device(vh_call *call, const vh_conversion *given) {
  const size_t bytes = vh_element_bytes(given->from_type);
  size_t before = 0, extent = bytes;
  for (int axis = 0; axis < given->axes; axis++) {
    const size_t reach = (given->lengths[axis] - 1) * size_of(given->strides[axis]) * bytes;
    before += given->strides[axis] < 0 ? reach : 0;
    extent += reach;
  }
  const char *lowest = (const char *)given->from - before;
  return (const char *)vh_call_input(call, lowest, extent, bytes, given->name) + before;
}

static void convert_and_check(vh_call *call, vh_converting *job, size_t elements) {
  const vh_conversion *arrays = &job->arrays;
  if (!vh_call_refuse_capture(call, "a conversion that may change a value, as it must wait"))
    return;
  job->answer = vh_call_ask(call);
  vh_call_run(call, VH_PASS_convert, job, elements);
  vh_call_wait(call);
  vh_atomic_cas64(job->answer, 0, VH_VALUES_KEPT);
  if (vh_call_await(call, job->answer) != VH_VALUES_CHANGED) return;
  if (arrays->tolerance > 0)
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT,
                 "`%s` holds float64 values that float32 would move by more than %g; subtract an "
                 "origin from them, or round them yourself",
                 arrays->name, arrays->tolerance);
  vh_call_fail(
      call, VH_ERROR_INVALID_ARGUMENT, "`%s` holds %s values that %s cannot hold exactly; %s",
      arrays->name, types[arrays->from_type].name, types[arrays->to_type].name,
      vh_is_real(arrays->to_type) ? "round them to it yourself" : "keep them within its range");
}

vh_status vh_context_convert(vh_context *context, const vh_conversion *conversion) {
  VH_NOT_NULL(context);
  VH_NOT_NULL(conversion);
  vh_conversion given;
  VH_TRY(VH_READ_STRUCT(vh_conversion, &given, conversion));
  if (!given.name) given.name = "from";
  vh_converting job = {.arrays = given};
  VH_TRY(check(&given, &job.count));
  if (!job.count) return VH_OK;
  lay_out(&job, &given);
  choose_types(&job);

  vh_call call;
  vh_call_begin(&call, context);
  const size_t bytes = vh_element_bytes(given.to_type);
  const size_t elements = context->device == VH_DEVICE_CPU
                              ? VH_DIV_UP(job.count, VH_CPU_RUN)
                              : VH_DIV_UP(job.count, VH_GPU_RUN) * VH_GPU_SHARERS;
  job.arrays.from = bring_to_device(&call, &given);
  job.arrays.to = vh_call_output(&call, given.to, job.count * bytes, bytes, "to");
  if (always_fits(given.from_type, given.to_type))
    vh_call_run(&call, VH_PASS_convert, &job, elements);
  else
    convert_and_check(&call, &job, elements);
  return vh_call_end(&call);
}
