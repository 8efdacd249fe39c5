/* voxhash-info: says what this build and this machine can do, and why not where they cannot. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <voxhash/voxhash.h>

static const char usage[] =
    "usage: voxhash-info [--json] [--min-capability MAJOR.MINOR] [--min-memory GIB]\n"
    "Describes CUDA and each GPU, runs a kernel on each, and says which device is the default.\n"
    "With a requirement it also says which GPUs meet it, and exits with 1 if no working one "
    "does.\n";

/* ---- One report, as aligned text or as JSON ---- */

static bool as_json, is_first = true;
static int depth;

static void print_quoted(const char *text) {
  putchar('"');
  for (const unsigned char *at = (const unsigned char *)text; *at; at++)
    if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
      printf("\\u%04x", *at);
    else
      putchar(*at);
  putchar('"');
}

/* Starts a line. The whole report, and the entries of a list, have no key. */
static void begin(const char *key) {
  if (as_json) {
    if (depth) printf("%s\n%*s", is_first ? "" : ",", 2 * depth, "");
    if (key) printf("\"%s\": ", key);
    is_first = false;
  } else {
    const int indent = depth > 1 ? 2 : 0;
    printf("%*s%-*s", indent, "", 36 - indent, key);
  }
}

static void end(void) {
  if (!as_json) putchar('\n');
}

static void open_group(const char *key, char bracket) {
  if (as_json) begin(key), putchar(bracket);
  if (!as_json && key) printf("\n%s\n", key);
  if (!as_json && !key && !is_first) putchar('\n');
  is_first = true;
  depth++;
}

static void close_group(char bracket) {
  depth--;
  if (as_json) printf("\n%*s%c%s", 2 * depth, "", bracket, depth ? "" : "\n");
  is_first = false;
}

/* An empty text is null in JSON, and left out otherwise. */
static void text(const char *key, const char *value) {
  if (!as_json && !*value) return;
  begin(key);
  if (as_json && *value)
    print_quoted(value);
  else
    fputs(*value ? value : "null", stdout);
  end();
}

static void number(const char *key, int64_t value) { begin(key), printf("%" PRId64, value), end(); }

static void flag(const char *key, bool value) {
  static const char *const words[2][2] = {{"no", "yes"}, {"false", "true"}};
  begin(key), fputs(words[as_json][value], stdout), end();
}

static void extents(const char *key, const int *values, int count) {
  const char *const before = as_json ? "[" : "", *const between = as_json ? ", " : " x ";
  begin(key);
  for (int i = 0; i < count; i++) printf("%s%d", i ? between : before, values[i]);
  putchar(as_json ? ']' : '\n');
}

/* JSON gets the exact number, and a reader also the number in larger units. */
static void amount(const char *key, uint64_t value, double unit, const char *unit_name) {
  begin(key);
  printf("%" PRIu64, value);
  if (!as_json) printf(" (%.1f %s)", (double)value / unit, unit_name);
  end();
}

static void dotted(const char *key, int major, int minor) {
  char digits[32] = "";
  if (major) snprintf(digits, sizeof digits, "%d.%d", major, minor);
  text(key, digits);
}

static void version(const char *key, int cuda) { dotted(key, cuda / 1000, cuda % 1000 / 10); }

/* ---- What it says ---- */

#define GIB 1073741824.0
#define NUMBER(field) number(#field, info->field)
#define FLAG(field) flag(#field, info->field)
#define EXTENTS(field) extents(#field, info->field, (int)(sizeof info->field / sizeof(int)))

static void report_properties(const vh_device_info *info) {
  static const char *const modes[] = {"shared", "exclusive", "prohibited"};
  dotted("compute_capability", info->compute_capability / 10, info->compute_capability % 10);
  amount("total_bytes", info->total_bytes, GIB, "GiB");
  amount("free_bytes", info->free_bytes, GIB, "GiB");
  amount("peak_bytes_per_s", info->peak_bytes_per_s, 1e9, "GB/s");
  NUMBER(clock_khz), NUMBER(memory_clock_khz), NUMBER(bus_width_bits);
  NUMBER(multiprocessors), NUMBER(warp_size);
  NUMBER(shared_bytes_per_block), NUMBER(shared_bytes_per_block_opt_in);
  NUMBER(shared_bytes_per_multiprocessor);
  NUMBER(registers_per_block), NUMBER(registers_per_multiprocessor);
  NUMBER(max_threads_per_block), NUMBER(max_threads_per_multiprocessor);
  NUMBER(max_blocks_per_multiprocessor), EXTENTS(max_block_size), EXTENTS(max_grid_size);
  NUMBER(max_texture_1d), EXTENTS(max_texture_2d), EXTENTS(max_texture_3d);
  NUMBER(texture_alignment_bytes), NUMBER(texture_pitch_alignment_bytes);
  NUMBER(constant_bytes), NUMBER(l2_cache_bytes), NUMBER(max_pitch_bytes);
  text("compute_mode", modes[info->compute_mode]);
  NUMBER(copy_engines), FLAG(kernel_timeout), FLAG(concurrent_kernels), FLAG(integrated);
  FLAG(maps_host_memory), FLAG(unified_addressing), FLAG(double_precision), FLAG(memory_pools);
}

static bool report_health(int ordinal) {
  vh_diagnosis diagnosis;
  const bool healthy = vh_device_check_health(ordinal, &diagnosis) == VH_OK;
  text("diagnosis", vh_diagnosis_name(diagnosis));
  text("problem", healthy ? "" : vh_last_error());
  return healthy;
}

/* Returns whether the device works and meets the requirements. */
static bool report_device(int ordinal, const vh_device_requirements *requirements) {
  vh_device_info info = {.struct_size = sizeof info};
  const bool described = vh_device_get_info(ordinal, &info) == VH_OK;
  open_group(NULL, '{');
  number("ordinal", ordinal);
  text("name", info.name);
  const bool healthy = report_health(ordinal);
  const bool meets = vh_device_check_requirements(ordinal, requirements) == VH_OK;
  if (requirements) {
    flag("meets_requirements", meets);
    text("shortfall", meets ? "" : vh_last_error());
  }
  if (described) report_properties(&info);
  close_group('}');
  return healthy && meets;
}

static void report_cuda(const vh_cuda_info *info) {
  open_group("cuda", '{');
  version("built_version", info->built_version);
  text("architectures", info->architectures);
  version("runtime_version", info->runtime_version);
  version("driver_version", info->driver_version);
  NUMBER(device_count), NUMBER(current_device);
  if (!info->device_count) report_health(0);
  close_group('}');
}

/* What a context with default options gets. */
static void report_default(void) {
  vh_context *context = NULL;
  vh_context_info info = {.struct_size = sizeof info};
  open_group("default", '{');
  if (vh_context_create(NULL, &context) == VH_OK && vh_context_get_info(context, &info) == VH_OK) {
    char device[32] = "cpu";
    if (info.device == VH_DEVICE_CUDA) snprintf(device, sizeof device, "cuda:%d", info.ordinal);
    text("device", device);
    text("why_cpu", info.why_cpu);
    if (info.threads) number("threads", info.threads);
    text("allocator", vh_allocator_name(info.allocator));
  } else {
    text("problem", vh_last_error());
  }
  close_group('}');
  vh_context_destroy(context);
}

/* ---- Arguments ---- */

static bool read_number(const char *digits, double least, double most, double *value) {
  char *rest = NULL;
  if (digits) *value = strtod(digits, &rest);
  return digits && rest != digits && !*rest && *value >= least && *value <= most;
}

/* Returns the argument that is wrong, or NULL. */
static const char *parse(char **arguments, vh_device_requirements *requirements) {
  for (double value = 0; *arguments; arguments++) {
    const char *option = *arguments;
    if (!strcmp(option, "--json"))
      as_json = true;
    else if (!strcmp(option, "--min-capability") && read_number(*++arguments, 1, 99, &value))
      requirements->min_compute_capability = (int)(10 * value + 0.01);
    else if (!strcmp(option, "--min-memory") && read_number(*++arguments, 1e-6, 1e9, &value))
      requirements->min_total_bytes = (uint64_t)(value * GIB);
    else
      return option;
  }
  return NULL;
}

int main(int argc, char **argv) {
  vh_device_requirements least = {.struct_size = sizeof least};
  const char *wrong = argc > 1 ? parse(argv + 1, &least) : NULL;
  if (wrong && (!strcmp(wrong, "--help") || !strcmp(wrong, "-h"))) return fputs(usage, stdout) < 0;
  if (wrong) {
    fprintf(stderr, "voxhash-info: %s is unknown or lacks a valid value\n%s", wrong, usage);
    return 2;
  }
  const bool is_demanding = least.min_compute_capability || least.min_total_bytes;
  vh_cuda_info cuda = {.struct_size = sizeof cuda};
  vh_cuda_get_info(&cuda);

  open_group(NULL, '{');
  text("voxhash", vh_version());
  report_default();
  report_cuda(&cuda);
  bool any_passes = false;
  if (as_json || cuda.device_count) {
    open_group("devices", '[');
    for (int ordinal = 0; ordinal < cuda.device_count; ordinal++)
      any_passes |= report_device(ordinal, is_demanding ? &least : NULL);
    close_group(']');
  }
  close_group('}');
  return fflush(stdout) != 0 || (is_demanding && !any_passes);
}
