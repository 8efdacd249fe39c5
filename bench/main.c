/* voxhash-bench: times the library through its public API, and checks what it returns. */
#include "harness.h"
#include "scenes.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: voxhash-bench [options]\n"
    "Times each workload, in microseconds around the call and a wait, and checks its results.\n"
    "  --tsv          print name, median, minimum and maximum with tabs and no heading\n"
    "  --data DIR     the folder that holds the recordings; default: $VOXHASH_DATA\n"
    "  --filter TEXT  comma-separated parts of names. ^ and $ anchor a part, and a leading -\n"
    "                 leaves its rows out. The `huge` rows run only if a part names them\n"
    "  --device NAME  auto (the default), cpu, cuda or cuda:N\n"
    "  --runs N       timed runs after the warm-up; default: 7, and more for quick rows\n"
    "  --first-calls  time the first use of each part in this process, and the second\n"
    "  --list         print the names of the chosen rows, and run nothing\n"
    "The exit status is 1 for a failure or a wrong result, and 2 for wrong usage.\n";

typedef struct settings {
  bool tsv, list, first_calls;
  const char *data, *filter;
  int runs;
  vh_context_options context;
} settings;

/* ---- Arguments ---- */

static int number_in(const char *text, int least, int most, const char *what) {
  char *end = NULL;
  long value = strtol(text, &end, 10);
  if (end == text || *end || value < least || value > most)
    refuse_usage("%s must be a whole number from %d to %d, not '%s'", what, least, most, text);
  return (int)value;
}

static void choose_device(const char *name, vh_context_options *options) {
  bool numbered = strncmp(name, "cuda:", 5) == 0;
  options->ordinal = numbered ? number_in(name + 5, 0, INT_MAX, "N of --device cuda:N") : 0;
  if (numbered || strcmp(name, "cuda") == 0)
    options->device = VH_DEVICE_CUDA;
  else if (strcmp(name, "cpu") == 0)
    options->device = VH_DEVICE_CPU;
  else if (strcmp(name, "auto") == 0)
    options->device = VH_DEVICE_AUTO;
  else
    refuse_usage("--device must be auto, cpu, cuda or cuda:N, not '%s'", name);
}

static const char *value_after(char ***argument) {
  const char *option = *(*argument)++;
  if (!**argument) refuse_usage("%s needs a value", option);
  return **argument;
}

static settings parse(char **argv) {
  settings chosen = {.data = getenv("VOXHASH_DATA"), .filter = ""};
  chosen.context.struct_size = sizeof chosen.context;
  for (char **argument = argv + 1; *argument; argument++) {
    if (strcmp(*argument, "--tsv") == 0) {
      chosen.tsv = true;
    } else if (strcmp(*argument, "--list") == 0) {
      chosen.list = true;
    } else if (strcmp(*argument, "--first-calls") == 0) {
      chosen.first_calls = true;
    } else if (strcmp(*argument, "--data") == 0) {
      chosen.data = value_after(&argument);
    } else if (strcmp(*argument, "--filter") == 0) {
      chosen.filter = value_after(&argument);
    } else if (strcmp(*argument, "--device") == 0) {
      choose_device(value_after(&argument), &chosen.context);
    } else if (strcmp(*argument, "--runs") == 0) {
      chosen.runs = number_in(value_after(&argument), 1, MAX_RUNS, "--runs");
    } else if (strcmp(*argument, "--help") == 0 || strcmp(*argument, "-h") == 0) {
      fputs(usage, stdout);
      exit(EXIT_SUCCESS);
    } else {
      refuse_usage("unknown argument '%s'; see --help", *argument);
    }
  }
  if (chosen.data && !*chosen.data) chosen.data = NULL;
  return chosen;
}

/* ---- Choosing rows ---- */

static bool contains(const char *text, size_t text_length, const char *part, size_t length) {
  for (size_t start = 0; start + length <= text_length; start++)
    if (memcmp(text + start, part, length) == 0) return true;
  return false;
}

static bool is_chosen(const char *name, const char *filter) {
  char anchored[80];
  snprintf(anchored, sizeof anchored, "^%s$", name);
  bool is_huge = strncmp(name, "huge.", 5) == 0, named = false, filter_names_rows = false;
  for (const char *part = filter; *(part += strspn(part, ","));) {
    bool excludes = *part == '-';
    part += excludes;
    size_t length = strcspn(part, ",");
    bool matches = contains(anchored, strlen(anchored), part, length);
    if (excludes && matches) return false;
    filter_names_rows |= !excludes;
    named |= matches && (!is_huge || contains(part, length, "huge", 4));
    part += length;
  }
  return named || (!filter_names_rows && !is_huge);
}

typedef bool row_action(const row *, const settings *);

/* False if the action was false for any. */
static bool for_chosen_rows(const settings *chosen, row_action *action) {
  const row *const tables[] = {grid_rows,  view_rows,  mesh_rows,      submap_rows,  import_rows,
                               batch_rows, point_rows, whole_map_rows, churn_rows,   device_rows,
                               slam_rows,  esdf_rows,  occupancy_rows, channel_rows, scale_rows,
                               scan_rows,  block_rows, storage_rows,   NULL};
  bool all_right = true, any = false;
  for (size_t table = 0; tables[table]; table++)
    for (const row *r = tables[table]; r->name; r++) {
      if (!is_chosen(r->name, chosen->filter)) continue;
      any = true;
      all_right &= action(r, chosen);
      if (fflush(stdout) != 0) die("cannot write to standard output");
    }
  if (!any) refuse_usage("no row matches --filter '%s'; see --list", chosen->filter);
  return all_right;
}

/* ---- Running them ---- */

static bool list_row(const row *r, const settings *chosen) {
  (void)chosen;
  return puts(r->name) >= 0;
}

static bool run_row(const row *r, const settings *chosen) {
  if (r->needs_kitchen && !chosen->data) {
    fprintf(stderr, "%s: skipped, as neither --data nor VOXHASH_DATA is given\n", r->name);
    return true;
  }
  const char *obstacle = r->obstacle ? r->obstacle(r) : NULL;
  if (obstacle) {
    fprintf(stderr, "%s: skipped, as %s\n", r->name, obstacle);
    return true;
  }
  timing us;
  if (!measure(r, &us)) return false;
  printf(chosen->tsv ? "%s\t%.1f\t%.1f\t%.1f\n" : "%-34s %12.1f %12.1f %12.1f\n", r->name,
         us.median_us, us.min_us, us.max_us);
  return true;
}

static void report_device(void) {
  const vh_context_info info = context_info();
  fprintf(stderr, "voxhash %s on %s", vh_version(), info.device_name);
  if (info.threads) fprintf(stderr, " with %d thread%s", info.threads, info.threads > 1 ? "s" : "");
  if (*info.why_cpu) fprintf(stderr, " (%s)", info.why_cpu);
  fputc('\n', stderr);
}

int main(int argc, char **argv) {
  (void)argc;
  settings chosen = parse(argv);
  if (chosen.list) return for_chosen_rows(&chosen, list_row) ? EXIT_SUCCESS : EXIT_FAILURE;
  if (chosen.first_calls) return time_first_calls(&chosen.context), EXIT_SUCCESS;
  scenes_set_folder(chosen.data);
  harness_open(&chosen.context, chosen.runs);
  report_device();
  if (!chosen.tsv) printf("%-34s %12s %12s %12s\n", "microseconds", "median", "min", "max");
  bool all_right = for_chosen_rows(&chosen, run_row);
  harness_close();
  return all_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
