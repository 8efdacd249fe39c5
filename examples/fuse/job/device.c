#include "device.h"

#include "cluster/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <voxhash/device.h>

/* GNU OpenMP's idle threads spin on cores that the decoders need, unless they outnumber the cores.
 * So ask for one more: OMP_WAIT_POLICY would do the same, but is read before main begins. */
static int fusion_threads(void) {
  const int threads = own_share().threads;
  if (getenv("OMP_NUM_THREADS")) return 0;
  return threads > 1 && threads == core_count() ? threads + 1 : threads;
}

/* The library's turns go by process, so this one takes those of the ranks before it too. */
static int own_gpu(void) {
  vh_cuda_info cuda = {.struct_size = sizeof cuda};
  if (vh_cuda_get_info(&cuda) != VH_OK || !cuda.device_count) return -1;
  int ordinal = own_share().place % cuda.device_count;
  if (vh_device_check_health(ordinal, NULL) == VH_OK) return ordinal;
  for (int turn = own_share().place; turn >= 0; turn--)
    if (vh_device_select(VH_SELECT_ROUND_ROBIN, NULL, &ordinal) != VH_OK) break;
  return ordinal;
}

/* Unless a device is named, the ranks of a machine take its working GPUs in turn. */
static void take_gpu(const device_choice *choice, vh_context_options *context) {
  if (rank_count() == 1 || choice->kind == VH_DEVICE_CPU || strchr(choice->argument, ':')) return;
  const int ordinal = own_gpu();
  if (ordinal >= 0) context->device = VH_DEVICE_CUDA, context->ordinal = ordinal;
}

static vh_status create_context(const device_choice *choice, vh_context **context) {
  vh_context_options wanted = {.struct_size = sizeof wanted,
                               .device = choice->kind,
                               .ordinal = choice->ordinal,
                               .threads = fusion_threads()};
  vh_context_info info = {.struct_size = sizeof info};
  take_gpu(choice, &wanted);
  const vh_status status = vh_context_create(&wanted, context);
  if (status != VH_OK || vh_context_get_info(*context, &info) != VH_OK ||
      info.device != VH_DEVICE_CPU)
    return status;
  /* A GPU refuses memory that it lacks. A host grants it, and kills the program that uses it. */
  return vh_context_set_memory_limit(*context,
                                     (size_t)info.total_bytes / (size_t)own_share().sharers);
}

static void start_device(crew *team, void *argument) {
  (void)team;
  device_start *start = argument;
  const device_choice *choice = &start->options->device;
  if (create_context(choice, &start->context) == VH_OK) return;
  if (choice->kind == VH_DEVICE_AUTO)
    describe_failure(&start->why, "%s", vh_last_error());
  else
    describe_failure(&start->why, "--device %s: %s", choice->argument, vh_last_error());
}

void begin_device(device_start *start, const fuse_options *options) {
  /* CUDA sets up eight queues for work, which is a quarter of the time that it takes to start and
   * to end. This program has one stream, and a second that pages under a budget. */
  set_default_variable("CUDA_DEVICE_MAX_CONNECTIONS", options->memory_bytes ? "2" : "1");
  *start = (device_start){.options = options};
  start->team = crew_start(1, start_device, start);
  if (!start->team) start_device(NULL, start);
}

vh_context *await_device(device_start *start) {
  if (start->team) crew_join(start->team);
  start->team = NULL;
  return start->context;
}
