#include "harness.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MIN_RUNS 7
#define ENOUGH_US 1e5 /* spent on a row's runs, their preparation included */
#define STAGE_BYTES ((size_t)32 << 20)
#define POISON_BYTES ((size_t)2 << 20)

vh_context *context;

static int runs_wanted;
static char *stage; /* arrays pass through in pieces, so the host needs no copy of a large one */
static vh_buffer poison_source;

typedef struct holding {
  void (*release)(void *);
  void *subject;
  struct holding *earlier;
} holding;

static struct row_state {
  const char *name;
  bool is_wrong, is_last_run;
  size_t runs_begun, parts;
  double first_run_at, clock_started_at;
  double run_us[1 + MAX_RUNS];
  holding *latest;
  char folder[4000];
} current;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* ---- Failures ---- */

static void complain(const char *kind, const char *format, va_list arguments) {
  fputs("voxhash-bench: ", stderr);
  if (current.name) fprintf(stderr, "%s: ", current.name);
  fputs(kind, stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
}

void die(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  complain("", format, arguments);
  va_end(arguments);
  exit(EXIT_FAILURE);
}

void refuse_usage(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  complain("", format, arguments);
  va_end(arguments);
  exit(2);
}

void must(vh_status status) {
  if (status != VH_OK) die("%s: %s", vh_status_name(status), vh_last_error());
}

void wrong(const char *format, ...) {
  if (current.is_wrong) return;
  current.is_wrong = true;
  va_list arguments;
  va_start(arguments, format);
  complain("wrong result: ", format, arguments);
  va_end(arguments);
}

void expect(const char *what, const void *array, sequence wanted) {
  size_t piece = STAGE_BYTES / wanted.bytes;
  for (size_t first = 0; first < wanted.count && !current.is_wrong; first += piece) {
    size_t count = smaller(piece, wanted.count - first);
    const char *from = (const char *)array + first * wanted.bytes;
    must(vh_context_copy(context, stage, from, count * wanted.bytes));
    size_t position = sequence_compare(&wanted, first, count, stage);
    if (position != SIZE_MAX) wrong("%s differ at entry %zu of %zu", what, position, wanted.count);
  }
}

/* ---- Memory ---- */

void *host_allocate(size_t count, size_t bytes) {
  void *memory = calloc(count ? count : 1, bytes);
  if (!memory) die("out of host memory for %zu entries of %zu bytes", count, bytes);
  return memory;
}

void at_row_end(void (*release)(void *), void *subject) {
  holding *added = host_allocate(1, sizeof *added);
  *added = (holding){release, subject, current.latest};
  current.latest = added;
}

static void release_holdings(void) {
  for (holding *next; (next = current.latest); free(next)) {
    next->release(next->subject);
    current.latest = next->earlier;
  }
}

void *host_array(size_t bytes) {
  void *array = host_allocate(bytes, 1);
  at_row_end(free, array);
  return array;
}

static void destroy_buffer(void *buffer) { vh_buffer_destroy(context, buffer); }

void *device_array(size_t bytes) {
  vh_buffer *buffer = host_array(sizeof *buffer);
  must(vh_buffer_create(context, bytes, buffer));
  at_row_end(destroy_buffer, buffer);
  return buffer->data;
}

void *on_device(sequence elements) {
  void *array = device_array(elements.count * elements.bytes);
  upload(array, elements);
  return array;
}

void *on_host(sequence elements) {
  void *array = host_array(elements.count * elements.bytes);
  sequence_write(&elements, 0, elements.count, array);
  return array;
}

void *downloaded(const void *array, size_t bytes) {
  void *copy = host_array(bytes);
  must(vh_context_copy(context, copy, array, bytes));
  return copy;
}

void *uploaded(const void *array, size_t bytes) {
  void *copy = device_array(bytes);
  must(vh_context_copy(context, copy, array, bytes));
  return copy;
}

const char *temporary_file(void) {
  const char *parent = getenv("TMPDIR");
  char *folder = current.folder, *path = host_array(sizeof current.folder + sizeof "/file");
  snprintf(folder, sizeof current.folder, "%s/voxhash-bench-XXXXXX", parent ? parent : "/tmp");
  if (!mkdtemp(folder)) die("cannot create %s: %s", folder, strerror(errno));
  snprintf(path, sizeof current.folder + sizeof "/file", "%s/file", folder);
  return path;
}

void upload(void *array, sequence elements) {
  size_t piece = STAGE_BYTES / elements.bytes;
  for (size_t first = 0; first < elements.count; first += piece) {
    size_t count = smaller(piece, elements.count - first);
    char *to = (char *)array + first * elements.bytes;
    sequence_write(&elements, first, count, stage);
    must(vh_context_copy(context, to, stage, count * elements.bytes));
  }
}

void poison(void *array, size_t bytes) {
  for (size_t done = 0; done < bytes; done += POISON_BYTES)
    must(vh_context_copy(context, (char *)array + done, poison_source.data,
                         smaller(POISON_BYTES, bytes - done)));
}

/* ---- Timing ---- */

double now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

bool next_run(void) {
  if (current.is_last_run || current.is_wrong) return false;
  size_t run = current.runs_begun++;
  if (run == 1) current.first_run_at = now_us();
  bool enough = run >= MIN_RUNS && now_us() - current.first_run_at > ENOUGH_US;
  current.is_last_run = runs_wanted ? run == (size_t)runs_wanted : enough || run == MAX_RUNS;
  return true;
}

size_t run_number(void) { return current.runs_begun - 1; }

bool run_is_checked(void) { return run_number() == 0 || current.is_last_run; }

void start_clock(void) {
  must(vh_context_wait(context));
  current.clock_started_at = now_us();
}

void stop_clock(void) {
  must(vh_context_wait(context));
  current.run_us[run_number()] += now_us() - current.clock_started_at;
}

void report_mean_of(size_t parts) { current.parts = parts; }

static int by_value(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static timing summarize(double *us, size_t runs, double parts) {
  qsort(us, runs, sizeof *us, by_value);
  double median = (us[(runs - 1) / 2] + us[runs / 2]) / 2;
  return (timing){median / parts, us[0] / parts, us[runs - 1] / parts};
}

bool measure(const row *workload, timing *result) {
  current = (struct row_state){.name = workload->name, .parts = 1};
  row filled = *workload;
  if (!filled.keys) filled.keys = &random_keys;
  filled.run(&filled);
  release_holdings();
  if (*current.folder) remove(current.folder);
  current.name = NULL;
  if (current.is_wrong) return false;
  *result = summarize(current.run_us + 1, run_number(), (double)current.parts);
  return true;
}

void harness_open(const vh_context_options *options, int runs) {
  runs_wanted = runs;
  must(vh_context_create(options, &context));
  stage = host_allocate(STAGE_BYTES, 1);
  memset(stage, 0xa5, POISON_BYTES);
  must(vh_buffer_create(context, POISON_BYTES, &poison_source));
  must(vh_context_copy(context, poison_source.data, stage, POISON_BYTES));
}

vh_context_info context_info(void) {
  vh_context_info info = {.struct_size = sizeof info};
  must(vh_context_get_info(context, &info));
  return info;
}

void harness_close(void) {
  vh_buffer_destroy(context, &poison_source);
  vh_context_destroy(context);
  free(stage);
}
