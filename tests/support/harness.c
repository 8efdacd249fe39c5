#include "harness.h"

#include <criterion/hooks.h>
#include <stdarg.h>
#include <unistd.h>

#include "ledger.h"

static char scenario_text[256], step_text[256], temporary_folder[512];

/* Cases run side by side, and OpenMP threads that spin while idle would starve one another. */
ReportHook(PRE_ALL)(__attribute__((unused)) struct criterion_test_set *tests) {
  setenv("OMP_WAIT_POLICY", "passive", 0);
}

static bool is_set(const char *variable) {
  const char *value = getenv(variable);
  return value && !strcmp(value, "1");
}

void run_case(vh_device_kind device, void (*body)(vh_context *context)) {
  vh_context_options options = {.struct_size = sizeof options, .device = device};
  vh_context *context = NULL;
  vh_status status = vh_context_create(&options, &context);
  if (device == VH_DEVICE_CUDA && status == VH_ERROR_NO_DEVICE) {
    CHECK(!is_set("VOXHASH_REQUIRE_GPU"), "VOXHASH_REQUIRE_GPU=1: %s", vh_last_error());
    cr_skip_test("%s", vh_last_error());
  }
  OK(status);
  /* VOXHASH_ALLOCATOR can put the suite under every allocator but this one. */
  ledger *callbacks = is_set("VOXHASH_TEST_CALLBACKS") ? ledger_open(device) : NULL;
  if (callbacks) vh_context_destroy(context), context = open_context(ledger_options(callbacks));
  size_t held = info_of(context).bytes_in_use;
  body(context);
  step("after the case");
  OK(vh_context_wait(context));
  CHECK_EQUAL(info_of(context).bytes_in_use, held);
  vh_context_destroy(context);
  if (callbacks) ledger_close(callbacks);
  CHECK(!*temporary_folder || !rmdir(temporary_folder), "a file is left in %s", temporary_folder);
}

#define FORMAT_INTO(text, format)                                                                  \
  do {                                                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    (void)vsnprintf(text, sizeof(text), format, arguments);                                        \
    va_end(arguments);                                                                             \
  } while (0)

void scenario(const char *format, ...) {
  FORMAT_INTO(scenario_text, format);
  *step_text = 0;
}

void step(const char *format, ...) { FORMAT_INTO(step_text, format); }

void fail_at(const char *file, int line, const char *format, ...) {
  char text[2048];
  FORMAT_INTO(text, format);
  cr_assert_fail("%s:%d: [%s] [%s] %s", file, line, scenario_text, step_text, text);
  abort();
}

void check_status_at(const char *file, int line, const char *call, vh_status got, vh_status want) {
  if (got != want)
    fail_at(file, line, "%s gave \"%s\", not \"%s\"; last error: %s", call, vh_status_name(got),
            vh_status_name(want), vh_last_error());
  if (got != VH_OK && !*vh_last_error()) fail_at(file, line, "%s left no message", call);
}

void check_equal_at(const char *file, int line, const char *what, int64_t got, int64_t want) {
  if (got != want)
    fail_at(file, line, "%s is %lld, not %lld", what, (long long)got, (long long)want);
}

enum { SHOWN_BYTES = 48, SHOWN_TEXT = 2 * SHOWN_BYTES + 16 };

/* Rows of four bytes are mostly indices, so they are shown as numbers too. */
static void describe_row(char *text, const uint8_t *row, size_t bytes) {
  for (size_t i = 0; i < VH_MIN(bytes, (size_t)SHOWN_BYTES); i++)
    text += snprintf(text, 3, "%02x", row[i]);
  int32_t number;
  if (bytes != sizeof number) return;
  memcpy(&number, row, sizeof number);
  (void)snprintf(text, 16, " (%d)", number);
}

void check_rows_at(const char *file, int line, const char *what, const void *got, const void *want,
                   size_t rows, size_t row_bytes) {
  if (!rows || !memcmp(got, want, rows * row_bytes)) return;
  const uint8_t *a = got, *b = want;
  size_t first = 0, last = 0, differing = 0;
  for (size_t i = 0; i < rows; i++) {
    if (!memcmp(a + i * row_bytes, b + i * row_bytes, row_bytes)) continue;
    if (!differing++) first = i;
    last = i;
  }
  char got_text[SHOWN_TEXT], want_text[SHOWN_TEXT];
  describe_row(got_text, a + first * row_bytes, row_bytes);
  describe_row(want_text, b + first * row_bytes, row_bytes);
  fail_at(file, line, "%s: %zu of %zu differ, at positions %zu to %zu; the first is %s, not %s",
          what, differing, rows, first, last, got_text, want_text);
}

vh_context *open_context(vh_context_options options) {
  options.struct_size = sizeof options;
  vh_context *context = NULL;
  OK(vh_context_create(&options, &context));
  return context;
}

vh_context *open_cpu(int threads) {
  return open_context((vh_context_options){.device = VH_DEVICE_CPU, .threads = threads});
}

vh_context_info info_of(const vh_context *context) {
  vh_context_info info = {.struct_size = sizeof info};
  OK(vh_context_get_info(context, &info));
  return info;
}

bool is_gpu(const vh_context *context) { return info_of(context).device == VH_DEVICE_CUDA; }

bool full_size(const vh_context *context) { return is_gpu(context) || is_set("VOXHASH_FULL_SIZE"); }

uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
  x = (x ^ x >> 27) * 0x94d049bb133111ebu;
  return x ^ x >> 31;
}

uint64_t random_bits(rng *r) { return scramble(r->state += 0x9e3779b97f4a7c15u); }

size_t random_below(rng *r, size_t bound) { return bound ? random_bits(r) % bound : 0; }

double random_between(rng *r, double low, double high) {
  return low + (high - low) * (double)(random_bits(r) >> 11) * 0x1p-53;
}

void random_fill(rng *r, void *bytes, size_t count) {
  for (size_t i = 0; i < count; i += 8) {
    uint64_t bits = random_bits(r);
    memcpy((char *)bytes + i, &bits, VH_MIN(count - i, sizeof bits));
  }
}

size_t *random_order(rng *r, size_t count) {
  size_t *order = allocate(count, sizeof *order);
  for (size_t i = 0; i < count; i++) {
    size_t other = random_below(r, i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  return order;
}

void *allocate(size_t count, size_t bytes_each) {
  void *memory = calloc(count ? count : 1, bytes_each ? bytes_each : 1);
  CHECK(memory, "no memory for %zu elements of %zu bytes", count, bytes_each);
  return memory;
}

static path join(const char *folder, const char *name) {
  path joined;
  int length = snprintf(joined.text, sizeof joined.text, "%s/%s", folder, name);
  CHECK(length < (int)sizeof joined.text, "the path of %s is too long", name);
  return joined;
}

path beside_executable(const char *name) {
  path self = {{0}};
  CHECK_TRUE(readlink("/proc/self/exe", self.text, sizeof self.text - 1) > 0);
  *strrchr(self.text, '/') = 0;
  return join(self.text, name);
}

path temporary_path(const char *name) {
  if (!*temporary_folder) {
    const char *root = getenv("TMPDIR");
    (void)snprintf(temporary_folder, sizeof temporary_folder, "%s/voxhash-test-XXXXXX",
                   root ? root : "/tmp");
    CHECK(mkdtemp(temporary_folder), "cannot make %s", temporary_folder);
  }
  return join(temporary_folder, name);
}

uint8_t *read_file(const char *name, size_t *bytes) {
  FILE *file = fopen(name, "rb");
  CHECK(file && !fseek(file, 0, SEEK_END), "cannot open %s", name);
  *bytes = (size_t)ftell(file);
  uint8_t *data = allocate(*bytes, 1);
  CHECK(!fseek(file, 0, SEEK_SET) && fread(data, 1, *bytes, file) == *bytes && !fclose(file),
        "cannot read %s", name);
  return data;
}

void write_file(const char *name, const void *data, size_t bytes) {
  FILE *file = fopen(name, "wb");
  CHECK(file && fwrite(data, 1, bytes, file) == bytes && !fclose(file), "cannot write %s", name);
}
