/* What every row shares: the context, the clock, arrays on the device, and checks. A row reads
 *
 *   set up
 *   while (next_run()) {
 *     restore the starting state and poison the outputs
 *     TIMED(the call);
 *     if (run_is_checked()) expect the results
 *   }
 */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include "sequence.h"

#define MAX_RUNS 500

typedef struct row {
  const char *name; /* NULL ends a table */
  void (*run)(const struct row *);
  size_t count;
  int variant;             /* the meaning is the function's own */
  const key_pattern *keys; /* default: random_keys */
  int voxel_mm;
  bool needs_kitchen;
  const struct scene *(*scene)(void); /* default: the kitchen if the row needs it, else the room */
  const char *(*obstacle)(const struct row *); /* why the device cannot run it, or NULL */
} row;

/* Parts of a row's initializer. */
#define SIZED(stem, function, n) .name = stem "." #n, .run = (function), .count = (size_t)(n)
#define RECORDED(source, mm) .scene = (source), KITCHEN(mm)
#define KITCHEN(mm) .voxel_mm = (mm), .needs_kitchen = true
#define ON_BOTH_SCENES(stem, function, how)                                                        \
  {stem ".room.40mm", function, .variant = (how), .voxel_mm = 40}, {                               \
    stem ".10mm", function, .variant = (how), KITCHEN(10)                                          \
  }

extern const row block_rows[], storage_rows[], batch_rows[], churn_rows[], whole_map_rows[],
    point_rows[], grid_rows[], view_rows[], slam_rows[], mesh_rows[], submap_rows[], import_rows[],
    device_rows[], esdf_rows[], occupancy_rows[], channel_rows[], scale_rows[], scan_rows[];

typedef struct timing {
  double median_us, min_us, max_us;
} timing;

extern vh_context *context;

/* With `runs` 0, a row runs 7 times, or more if it is quick. */
void harness_open(const vh_context_options *options, int runs);
vh_context_info context_info(void);
void harness_close(void);

/* False if a result was wrong. */
bool measure(const row *workload, timing *result);

/* In place of the rows; it opens its own context. */
void time_first_calls(const vh_context_options *options);

/* ---- Timing ---- */

double now_us(void);

bool next_run(void);

/* 0 is the warm-up. */
size_t run_number(void);

/* True for the warm-up and the last run. To check between the others would cool the caches. */
bool run_is_checked(void);

void start_clock(void);
void stop_clock(void);

/* Adds a call and a wait to this run's time. */
#define TIMED(call) (start_clock(), must(call), stop_clock())

/* For rows that share their calls, and each time one of them. */
#define TIMED_IF(is_timed, call) ((is_timed) ? TIMED(call) : must(call))

/* Makes the row's figures the mean for each of this many parts of a run. */
void report_mean_of(size_t parts);

/* ---- Failures ---- */

__attribute__((format(printf, 1, 2))) _Noreturn void die(const char *format, ...);
/* As `die`, with the exit status 2. */
__attribute__((format(printf, 1, 2))) _Noreturn void refuse_usage(const char *format, ...);
void must(vh_status status);

/* Reports a wrong result. The row then gives no figures, but later rows still run. */
__attribute__((format(printf, 1, 2))) void wrong(const char *format, ...);

/* Compares an array on the device or the host with what it should hold. */
void expect(const char *what, const void *array, sequence wanted);

/* ---- Memory ---- */

/* Zeroed, and the caller's to free. */
void *host_allocate(size_t count, size_t bytes);

/* Releases go in the reverse order of these calls. */
void at_row_end(void (*release)(void *), void *subject);

/* These last until the row ends. */
void *host_array(size_t bytes);
void *device_array(size_t bytes);
void *on_device(sequence elements);
void *on_host(sequence elements);
void *downloaded(const void *array, size_t bytes);
void *uploaded(const void *array, size_t bytes);

/* A path in a folder of the row's own. The row must remove what it puts there. */
const char *temporary_file(void);

void upload(void *array, sequence elements);

/* Overwrites an output with bytes that are no call's right answer. */
void poison(void *array, size_t bytes);

#endif
