/* Searching the devices for one that serves, and collecting why the others do not. */
#include "device.h"

typedef struct search {
  int count;
  bool refused[VH_MAX_DEVICES];
  char reasons[VH_MESSAGE_BYTES];
} search;

typedef int next_candidate(const search *s);

static bool is_better(const vh_device_info *a, const vh_device_info *b) {
  /* Hashing and fusion are bound by memory, not by arithmetic. */
  if (a->peak_bytes_per_s != b->peak_bytes_per_s) return a->peak_bytes_per_s > b->peak_bytes_per_s;
  return a->total_bytes > b->total_bytes;
}

/* Ranks without starting CUDA on any device, which would take memory on those that go unused. */
static int best_remaining(const search *s) {
  int best = -1;
  vh_device_info best_info = {0}, info;
  for (int ordinal = 0; ordinal < s->count; ordinal++) {
    if (s->refused[ordinal]) continue;
    if (vh_query_device(ordinal, &info) != VH_OK) info = (vh_device_info){0};
    if (best < 0 || is_better(&info, &best_info)) best = ordinal, best_info = info;
  }
  return best;
}

/* Each turn goes to one caller alone, so the devices that serve get equal shares. */
static int next_in_turn(const search *s) {
  static uint64_t turns;
  for (;;) {
    int ordinal = (int)(vh_atomic_add64(&turns, 1) % (uint64_t)s->count);
    if (!s->refused[ordinal]) return ordinal;
  }
}

static vh_status try_devices(next_candidate *next, vh_device_attempt *attempt, void *argument) {
  if (vh_query_presence(0) != VH_DIAGNOSIS_HEALTHY) return VH_ERROR_NO_DEVICE;
  const int present = vh_query_cuda().device_count;
  search s = {.count = VH_MIN(present, VH_MAX_DEVICES)};
  for (int tried = 0; tried < s.count; tried++) {
    const int ordinal = next(&s);
    const vh_status status = attempt(ordinal, argument);
    if (status != VH_ERROR_NO_DEVICE) return status;
    s.refused[ordinal] = true;
    const size_t used = strlen(s.reasons);
    snprintf(s.reasons + used, sizeof s.reasons - used, "%s%s", used ? ". " : "", vh_last_error());
  }
  return vh_fail(VH_ERROR_NO_DEVICE, "%s", s.reasons);
}

vh_status vh_device_try_best(vh_device_attempt *attempt, void *argument) {
  return try_devices(best_remaining, attempt, argument);
}

typedef struct request {
  const vh_device_requirements *requirements;
  int *ordinal;
} request;

static vh_status take_if_fit(int ordinal, void *argument) {
  const request *r = argument;
  VH_TRY(vh_device_check_requirements(ordinal, r->requirements));
  VH_TRY(vh_device_check_health(ordinal, NULL));
  *r->ordinal = ordinal;
  return VH_OK;
}

vh_status vh_device_select(vh_selection selection, const vh_device_requirements *requirements,
                           int *ordinal) {
  VH_NOT_NULL(ordinal);
  *ordinal = -1;
  VH_REQUIRE((unsigned)selection <= VH_SELECT_ROUND_ROBIN,
             "`selection` is %d, which is no vh_selection", selection);
  return try_devices(selection == VH_SELECT_BEST ? best_remaining : next_in_turn, take_if_fit,
                     &(request){requirements, ordinal});
}
