/* Cases that run on both back ends, checks that say where they failed, and small utilities. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <criterion/criterion.h>
#include <voxhash/detail/portable.h>
#include <voxhash/voxhash.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* ---- Cases. The body that follows has a `context`, which it must leave with nothing held and no
 * error latched. The suites are named cpu_SUITE and cuda_SUITE. ---- */

#define CASE_BODY(suite, name)                                                                     \
  static void suite##_##name(__attribute__((unused)) vh_context *context)
#define CASE_ON(prefix, device, suite, name)                                                       \
  CASE_BODY(suite, name);                                                                          \
  Test(prefix##_##suite, name) { run_case(device, suite##_##name); }

#define TEST_CPU(suite, name) CASE_ON(cpu, VH_DEVICE_CPU, suite, name) CASE_BODY(suite, name)
#define TEST_CUDA(suite, name) CASE_ON(cuda, VH_DEVICE_CUDA, suite, name) CASE_BODY(suite, name)
#define TEST_BOTH(suite, name) CASE_ON(cpu, VH_DEVICE_CPU, suite, name) TEST_CUDA(suite, name)

void run_case(vh_device_kind device, void (*body)(vh_context *context));

/* ---- Checks. Unlike Criterion's, they cost nothing while they hold. ---- */

/* Names the scenario, and the step within it, for any failure that follows. */
PRINTF_LIKE(1) void scenario(const char *format, ...);
PRINTF_LIKE(1) void step(const char *format, ...);

PRINTF_LIKE(3) _Noreturn void fail_at(const char *file, int line, const char *format, ...);
void check_status_at(const char *file, int line, const char *call, vh_status got, vh_status want);
void check_equal_at(const char *file, int line, const char *what, int64_t got, int64_t want);
void check_rows_at(const char *file, int line, const char *what, const void *got, const void *want,
                   size_t rows, size_t row_bytes);

#define CHECK(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK_TRUE(condition) CHECK(condition, "%s is false", #condition)
#define CHECK_EQUAL(got, want)                                                                     \
  check_equal_at(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(want))
#define CHECK_ROWS(what, got, want, rows, row_bytes)                                               \
  check_rows_at(__FILE__, __LINE__, what, got, want, rows, row_bytes)
/* A failure must also leave a message. */
#define CHECK_STATUS(call, want) check_status_at(__FILE__, __LINE__, #call, call, want)
#define OK(call) CHECK_STATUS(call, VH_OK)
#define INVALID(call) CHECK_STATUS(call, VH_ERROR_INVALID_ARGUMENT)
#define CHECK_MESSAGE(word)                                                                        \
  CHECK(strstr(vh_last_error(), word), "\"%s\" does not name %s", vh_last_error(), word)

/* ---- Contexts ---- */

vh_context *open_context(vh_context_options options);
vh_context *open_cpu(int threads);
vh_context_info info_of(const vh_context *context);
bool is_gpu(const vh_context *context);
/* Whether large cases run at their full size: on a GPU, or with VOXHASH_FULL_SIZE=1. */
bool full_size(const vh_context *context);

/* ---- Random numbers: splitmix64, so that a seed means the same everywhere. ---- */

typedef struct rng {
  uint64_t state;
} rng;

uint64_t scramble(uint64_t x);
uint64_t random_bits(rng *r);
size_t random_below(rng *r, size_t bound);
double random_between(rng *r, double low, double high);
void random_fill(rng *r, void *bytes, size_t count);
/* The numbers below `count` in random order, to be freed. */
size_t *random_order(rng *r, size_t count);

/* ---- Memory and files ---- */

/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t bytes_each);

typedef struct path {
  char text[1024];
} path;

path beside_executable(const char *name);
/* In a folder of the case's own. The case must remove what it puts there. */
path temporary_path(const char *name);
uint8_t *read_file(const char *name, size_t *bytes);
void write_file(const char *name, const void *data, size_t bytes);

#endif
