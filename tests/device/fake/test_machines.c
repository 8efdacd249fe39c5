/* Each diagnosis, GPUs without pools, and several GPUs. Every case starts with a fresh machine. */
#include "machine.h"
#include "support/harness.h"

#include <pthread.h>

static void forget_environment(void) { unsetenv("VOXHASH_ALLOCATOR"); }

static void check_nothing_is_left(void) {
  CHECK_EQUAL(machine.open_handles, 0);
  CHECK_EQUAL(machine.strays, 0);
  for (size_t i = 0; i < COUNT_OF(machine.gpus); i++) CHECK_EQUAL(machine.gpus[i].used_bytes, 0);
}

TestSuite(fake, .init = forget_environment);

static int current_device(void) {
  vh_cuda_info info = {.struct_size = sizeof info};
  OK(vh_cuda_get_info(&info));
  return info.current_device;
}

static vh_context *open_gpu(int ordinal) {
  return open_context((vh_context_options){.device = VH_DEVICE_CUDA, .ordinal = ordinal});
}

/* ---- Diagnoses ---- */

/* The health check, a context that insists on the GPU and one that does not must all say it. */
static void check_diagnosis(vh_diagnosis wanted, const char *words) {
  scenario("%s: %s", vh_diagnosis_name(wanted), words);
  vh_diagnosis got = VH_DIAGNOSIS_HEALTHY;
  CHECK_STATUS(vh_device_check_health(0, &got), VH_ERROR_NO_DEVICE);
  CHECK_EQUAL(got, wanted);
  CHECK_MESSAGE(words);
  vh_context *context = NULL;
  const vh_context_options insisting = {sizeof insisting, .device = VH_DEVICE_CUDA};
  CHECK_STATUS(vh_context_create(&insisting, &context), VH_ERROR_NO_DEVICE);
  CHECK_MESSAGE(words);
  OK(vh_context_create(NULL, &context));
  const char *why = info_of(context).why_cpu;
  CHECK_TRUE(!is_gpu(context) && strstr(why, words) && !strchr(why, '\n'));
  vh_context_destroy(context);
  check_nothing_is_left();
}

Test(fake, a_driver_that_does_not_serve_is_diagnosed) {
  char needed[64];
  (void)snprintf(needed, sizeof needed, "supports CUDA 11.8, but this build needs %d.0",
                 CUDART_VERSION / 1000);
  const struct {
    int driver_version;
    cudaError_t error;
    vh_diagnosis diagnosis;
    const char *words;
  } cases[] = {{0, cudaErrorInsufficientDriver, VH_DIAGNOSIS_NO_DRIVER, "no NVIDIA driver"},
               {0, cudaErrorStubLibrary, VH_DIAGNOSIS_NO_DRIVER, "stub"},
               {11080, cudaErrorInsufficientDriver, VH_DIAGNOSIS_OLD_DRIVER, needed},
               {13000, cudaErrorNoDevice, VH_DIAGNOSIS_NO_DEVICE, "CUDA_VISIBLE_DEVICES"},
               {13000, cudaErrorSystemDriverMismatch, VH_DIAGNOSIS_FAULTY, "restart"},
               {13000, cudaErrorUnknown, VH_DIAGNOSIS_FAULTY, "cudaErrorUnknown"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    machine.driver_version = cases[i].driver_version, machine.count_error = cases[i].error;
    check_diagnosis(cases[i].diagnosis, cases[i].words);
    CHECK_EQUAL(current_device(), -1);
  }
}

Test(fake, a_gpu_that_does_not_serve_is_diagnosed) {
  fake_gpu *gpu = &machine.gpus[0];
  machine.count = 1;
  gpu->miscounts = true;
  check_diagnosis(VH_DIAGNOSIS_FAULTY, "wrong answer");
  gpu->code_error = cudaErrorNoKernelImageForDevice;
  check_diagnosis(VH_DIAGNOSIS_NO_CODE, "-DCMAKE_CUDA_ARCHITECTURES=52");
  CHECK_EQUAL(strstr(vh_last_error(), "older toolkit") != NULL, CUDART_VERSION >= 13000);
  gpu->code_error = cudaErrorUnsupportedPtxVersion;
  check_diagnosis(VH_DIAGNOSIS_OLD_DRIVER, "update the driver or build with -DCMAKE_CUDA_ARCH");
  gpu->start_error = cudaErrorMemoryAllocation;
  check_diagnosis(VH_DIAGNOSIS_BUSY, "too little free memory");
  gpu->start_error = cudaErrorDevicesUnavailable, gpu->mode = cudaComputeModeExclusiveProcess;
  check_diagnosis(VH_DIAGNOSIS_BUSY, "another process");
  gpu->mode = cudaComputeModeProhibited;
  check_diagnosis(VH_DIAGNOSIS_BUSY, "prohibited");

  vh_device_info info = {.struct_size = sizeof info};
  OK(vh_device_get_info(0, &info));
  CHECK_TRUE(info.compute_mode == VH_COMPUTE_PROHIBITED && !info.free_bytes && info.total_bytes);
  vh_diagnosis diagnosis = VH_DIAGNOSIS_HEALTHY;
  CHECK_STATUS(vh_device_check_health(1, &diagnosis), VH_ERROR_NO_DEVICE);
  CHECK_EQUAL(diagnosis, VH_DIAGNOSIS_NO_DEVICE);
  CHECK_MESSAGE("the last CUDA device is cuda:0");
}

/* ---- Descriptions and requirements ---- */

Test(fake, a_device_is_described_without_becoming_current) {
  vh_device_info info = {.struct_size = sizeof info};
  machine.gpus[1].used_bytes = GIB;
  OK(vh_device_get_info(1, &info));
  CHECK_TRUE(!strcmp(info.name, "Fast") && info.memory_pools && info.double_precision);
  CHECK_EQUAL(info.compute_capability, 90);
  CHECK_EQUAL(info.total_bytes, 40 * GIB);
  CHECK_EQUAL(info.free_bytes, 39 * GIB);
  CHECK_EQUAL(info.peak_bytes_per_s, 3200000000000);
  CHECK_EQUAL(info.max_grid_size[2], cudaDevAttrMaxGridDimZ);
  CHECK_EQUAL(info.max_blocks_per_multiprocessor, 0); /* which this driver does not know */
  CHECK_EQUAL(current_device(), 0);
}

static int best_for(vh_device_requirements requirements) {
  requirements.struct_size = sizeof requirements;
  int ordinal = 0;
  const vh_status status = vh_device_select(VH_SELECT_BEST, &requirements, &ordinal);
  CHECK_STATUS(status, ordinal < 0 ? VH_ERROR_NO_DEVICE : VH_OK);
  return ordinal;
}

Test(fake, requirements_say_who_passes_and_why_the_others_do_not) {
  vh_device_requirements exact = {sizeof exact, 52, 4 * GIB, 4 * GIB};
  OK(vh_device_check_requirements(0, &exact));
  exact.min_total_bytes++;
  CHECK_STATUS(vh_device_check_requirements(0, &exact), VH_ERROR_NO_DEVICE);
  CHECK_MESSAGE("has 4096 MiB of memory, and 4097 MiB are required");

  CHECK_EQUAL(best_for((vh_device_requirements){0}), 1);
  CHECK_EQUAL(best_for((vh_device_requirements){.min_total_bytes = 44 * GIB}), 2);
  machine.gpus[2].used_bytes = 40 * GIB;
  CHECK_EQUAL(best_for((vh_device_requirements){0, 60, 44 * GIB, 10 * GIB}), -1);
  CHECK_MESSAGE("has compute capability 5.2, and 6.0 is required");
  CHECK_MESSAGE("cuda:1 (Fast) has 40960 MiB of memory");
  CHECK_MESSAGE("cuda:2 (Roomy) has 8192 MiB of free memory");
}

/* ---- Several devices ---- */

static const char *automatic_choice(vh_context_options options) {
  static char name[256];
  options.allocator = VH_ALLOCATOR_PLAIN;
  vh_context *context = open_context(options);
  (void)snprintf(name, sizeof name, "%s", info_of(context).device_name);
  vh_context_destroy(context);
  return name;
}

#define CHECK_CHOICE(name, ...)                                                                    \
  CHECK_TRUE(!strcmp(automatic_choice((vh_context_options){__VA_ARGS__}), name))

Test(fake, auto_takes_the_best_device_that_works) {
  CHECK_CHOICE("Fast", 0);
  CHECK_TRUE(!machine.gpus[2].started);
  CHECK_CHOICE("Roomy", .ordinal = 2);
  CHECK_CHOICE(machine.gpus[0].name, .stream = cudaStreamPerThread);
  machine.gpus[2].bus_width_bits = machine.gpus[1].bus_width_bits;
  CHECK_CHOICE("Roomy", 0);
  machine.gpus[2].code_error = cudaErrorNoKernelImageForDevice;
  CHECK_CHOICE("Fast", 0);
  machine.gpus[1].start_error = cudaErrorDevicesUnavailable;
  CHECK_CHOICE(machine.gpus[0].name, 0);
  machine.gpus[0].miscounts = true;
  CHECK_CHOICE("CPU", 0);
  CHECK_EQUAL(current_device(), 0);
  check_nothing_is_left();
}

Test(fake, a_busy_first_device_does_not_spoil_the_others) {
  machine.gpus[0].start_error = cudaErrorDevicesUnavailable;
  vh_context *context = open_gpu(2);
  OK(vh_context_wait(context));
  vh_context_destroy(context);
}

enum { THREADS = 8, TURNS = 30 };

typedef struct worker {
  pthread_t thread;
  vh_context **contexts;
  int home, turns[3], faults;
} worker;

static void *take_turns(void *argument) {
  worker *w = argument;
  cudaSetDevice(w->home);
  for (int turn = 0, ordinal = 0, after = 0; turn < TURNS; turn++) {
    vh_map *map = NULL;
    if (vh_device_select(VH_SELECT_ROUND_ROBIN, NULL, &ordinal) != VH_OK) return NULL;
    w->turns[ordinal]++;
    w->faults += vh_map_create(w->contexts[ordinal], NULL, &map) != VH_OK;
    w->faults += vh_map_clear(map) != VH_OK;
    vh_map_destroy(map);
    cudaGetDevice(&after);
    w->faults += after != w->home;
  }
  return NULL;
}

Test(fake, threads_share_the_working_devices_evenly_and_keep_their_own) {
  machine.gpus[1].code_error = cudaErrorNoKernelImageForDevice;
  vh_context *contexts[3] = {open_gpu(0), NULL, open_gpu(2)};
  worker workers[THREADS];
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (worker){.contexts = contexts, .home = i % 3};
    CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, take_turns, &workers[i]), 0);
  }
  int on_first = 0, on_last = 0;
  for (int i = 0; i < THREADS; i++) {
    CHECK_EQUAL(pthread_join(workers[i].thread, NULL), 0);
    CHECK_EQUAL(workers[i].faults, 0);
    on_first += workers[i].turns[0], on_last += workers[i].turns[2];
  }
  CHECK_EQUAL(on_first, THREADS * TURNS / 2);
  CHECK_EQUAL(on_last, THREADS * TURNS / 2);
  vh_context_destroy(contexts[0]), vh_context_destroy(contexts[2]);
  check_nothing_is_left();
}

/* ---- No pools ---- */

Test(fake, each_device_gets_the_allocator_that_it_can_use) {
  vh_context *old = open_gpu(0), *fast = open_gpu(1), *refused = NULL;
  CHECK_EQUAL(info_of(old).allocator, VH_ALLOCATOR_CACHING);
  CHECK_EQUAL(info_of(old).cache_limit_bytes, GIB / 2);
  CHECK_EQUAL(info_of(fast).allocator, USES_POOLS ? VH_ALLOCATOR_CUDA_POOL : VH_ALLOCATOR_CACHING);
  vh_context_destroy(old), vh_context_destroy(fast);
  const vh_context_options forced = {sizeof forced, VH_DEVICE_CUDA,
                                     .allocator = VH_ALLOCATOR_CUDA_POOL};
  INVALID(vh_context_create(&forced, &refused));
  CHECK_MESSAGE("no CUDA memory pools");
  check_nothing_is_left();
}

Test(fake, a_full_device_gets_the_cache_back_before_a_call_fails) {
  enum { TOTAL = 1 << 20 };
  machine.gpus[0].total_bytes = TOTAL;
  vh_context *context = open_gpu(0);
  vh_buffer buffer, refused;
  OK(vh_buffer_create(context, TOTAL / 16, &buffer));
  vh_buffer_destroy(context, &buffer);
  CHECK_EQUAL(machine.gpus[0].used_bytes, TOTAL / 16);
  OK(vh_buffer_create(context, TOTAL, &buffer));
  CHECK_STATUS(vh_buffer_create(context, 1, &refused), VH_ERROR_OUT_OF_MEMORY);
  CHECK_MESSAGE("has no room");
  vh_buffer_destroy(context, &buffer);
  vh_context_destroy(context);
  check_nothing_is_left();
}
