/* The device calls on the machine at hand. fake/ has the machines that are not. */
#include "support/harness.h"

static vh_cuda_info cuda_info(void) {
  vh_cuda_info info = {.struct_size = sizeof info};
  OK(vh_cuda_get_info(&info));
  return info;
}

TEST_CPU(machine, every_call_gives_the_same_reason_for_an_absent_gpu) {
  const vh_cuda_info cuda = cuda_info();
  const int absent = cuda.device_count;
  vh_diagnosis diagnosis = VH_DIAGNOSIS_HEALTHY;
  CHECK_STATUS(vh_device_check_health(absent, &diagnosis), VH_ERROR_NO_DEVICE);
#ifdef VOXHASH_HAS_CUDA
  CHECK_TRUE(cuda.built_version >= 12000 && *cuda.architectures);
  CHECK_EQUAL(diagnosis == VH_DIAGNOSIS_NO_DRIVER, !cuda.driver_version);
#else
  CHECK_TRUE(!cuda.built_version && !cuda.runtime_version && !*cuda.architectures && !absent);
  CHECK_EQUAL(diagnosis, VH_DIAGNOSIS_BUILT_WITHOUT_CUDA);
  CHECK_MESSAGE("-DVOXHASH_CUDA=ON");
#endif
  char reason[1024];
  (void)snprintf(reason, sizeof reason, "%s", vh_last_error());
  vh_device_info info = {.struct_size = sizeof info};
  CHECK_STATUS(vh_device_get_info(absent, &info), VH_ERROR_NO_DEVICE);
  CHECK_MESSAGE(reason);
  CHECK_STATUS(vh_device_check_requirements(absent, NULL), VH_ERROR_NO_DEVICE);
  CHECK_MESSAGE(reason);
  if (cuda.device_count) return;

  int ordinal = 0;
  CHECK_EQUAL(cuda.current_device, -1);
  CHECK_STATUS(vh_device_select(VH_SELECT_ROUND_ROBIN, NULL, &ordinal), VH_ERROR_NO_DEVICE);
  CHECK_MESSAGE(reason);
  CHECK_EQUAL(ordinal, -1);
  vh_context *automatic = open_context((vh_context_options){0});
  CHECK_TRUE(!strcmp(info_of(automatic).why_cpu, reason));
  vh_context_destroy(automatic);
}

TEST_CPU(machine, bad_arguments) {
  int ordinal = 0;
  INVALID(vh_cuda_get_info(NULL));
  INVALID(vh_device_get_info(0, NULL));
  INVALID(vh_device_get_info(-1, &(vh_device_info){.struct_size = sizeof(vh_device_info)}));
  INVALID(vh_device_check_health(-1, NULL));
  INVALID(vh_device_check_requirements(-1, NULL));
  INVALID(vh_device_check_requirements(0, &(vh_device_requirements){0}));
  const vh_device_requirements major_only = {sizeof major_only, .min_compute_capability = 8};
  INVALID(vh_device_check_requirements(0, &major_only));
  INVALID(vh_device_select(VH_SELECT_BEST, NULL, NULL));
  INVALID(vh_device_select((vh_selection)2, NULL, &ordinal));
}

TEST_CUDA(machine, the_best_gpu_is_healthy_and_described) {
  const int current = cuda_info().current_device;
  int best = -1;
  vh_diagnosis diagnosis = VH_DIAGNOSIS_FAULTY;
  vh_device_info info = {.struct_size = sizeof info};
  OK(vh_device_select(VH_SELECT_BEST, NULL, &best));
  OK(vh_device_check_health(best, &diagnosis));
  OK(vh_device_get_info(best, &info));
  CHECK_EQUAL(diagnosis, VH_DIAGNOSIS_HEALTHY);
  CHECK_TRUE(info.free_bytes > 0 && info.free_bytes < info.total_bytes);
  CHECK_TRUE(info.warp_size == 32 && info.compute_capability >= 50 && info.unified_addressing);
  CHECK_EQUAL(cuda_info().current_device, current);
  vh_context *automatic = open_context((vh_context_options){0});
  CHECK_EQUAL(info_of(automatic).ordinal, best);
  CHECK_TRUE(!strcmp(info_of(automatic).device_name, info.name));
  vh_context_destroy(automatic);
}
