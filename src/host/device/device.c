/* Describing and checking one device. */
#include "device.h"

#define REQUIRE_ORDINAL(ordinal)                                                                   \
  VH_REQUIRE((ordinal) >= 0, "`ordinal` is %d; CUDA devices count from 0", ordinal)

vh_status vh_cuda_get_info(vh_cuda_info *info) {
  const vh_cuda_info ours = vh_query_cuda();
  return VH_WRITE_STRUCT(vh_cuda_info, info, &ours);
}

vh_status vh_device_get_info(int ordinal, vh_device_info *info) {
  VH_NOT_NULL(info);
  REQUIRE_ORDINAL(ordinal);
  vh_device_info ours;
  VH_TRY(vh_query_device(ordinal, &ours));
  ours.free_bytes = vh_query_free_bytes(ordinal);
  return VH_WRITE_STRUCT(vh_device_info, info, &ours);
}

/* Rounds the two apart, so that the message never shows equal numbers. */
static vh_status require_memory(int ordinal, const char *name, const char *kind, uint64_t bytes,
                                uint64_t least) {
  if (bytes >= least) return VH_OK;
  return vh_fail(VH_ERROR_NO_DEVICE, "cuda:%d (%s) has %llu MiB of %s, and %llu MiB are required",
                 ordinal, name, (unsigned long long)(bytes >> 20), kind,
                 (unsigned long long)((least - 1) >> 20) + 1);
}

vh_status vh_device_check_requirements(int ordinal, const vh_device_requirements *requirements) {
  REQUIRE_ORDINAL(ordinal);
  vh_device_requirements given;
  VH_TRY(VH_READ_STRUCT(vh_device_requirements, &given, requirements));
  const int least = given.min_compute_capability;
  VH_REQUIRE(least == 0 || least >= 10,
             "`min_compute_capability` is %d; give 10 * major + minor, such as 75", least);
  vh_device_info info;
  VH_TRY(vh_query_device(ordinal, &info));
  if (info.compute_capability < least)
    return vh_fail(VH_ERROR_NO_DEVICE,
                   "cuda:%d (%s) has compute capability %d.%d, and %d.%d is required", ordinal,
                   info.name, info.compute_capability / 10, info.compute_capability % 10,
                   least / 10, least % 10);
  VH_TRY(require_memory(ordinal, info.name, "memory", info.total_bytes, given.min_total_bytes));
  if (!given.min_free_bytes) return VH_OK;
  return require_memory(ordinal, info.name, "free memory", vh_query_free_bytes(ordinal),
                        given.min_free_bytes);
}

const char *vh_diagnosis_name(vh_diagnosis diagnosis) {
  switch (diagnosis) {
  case VH_DIAGNOSIS_HEALTHY: return "healthy";
  case VH_DIAGNOSIS_BUILT_WITHOUT_CUDA: return "built_without_cuda";
  case VH_DIAGNOSIS_NO_DRIVER: return "no_driver";
  case VH_DIAGNOSIS_OLD_DRIVER: return "old_driver";
  case VH_DIAGNOSIS_NO_DEVICE: return "no_device";
  case VH_DIAGNOSIS_NO_CODE: return "no_code";
  case VH_DIAGNOSIS_BUSY: return "busy";
  case VH_DIAGNOSIS_FAULTY: return "faulty";
  }
  return "unknown";
}

/* The check is the opening of a context, so that the two can never disagree. */
vh_status vh_device_check_health(int ordinal, vh_diagnosis *diagnosis) {
  if (diagnosis) *diagnosis = VH_DIAGNOSIS_NO_DEVICE;
  REQUIRE_ORDINAL(ordinal);
  vh_context trial = {0};
  const vh_context_options options = {.ordinal = ordinal};
  const vh_status status = vh_open_cuda(&trial, &options);
  if (diagnosis) *diagnosis = trial.diagnosis;
  if (status == VH_OK) vh_context_close(&trial);
  return status;
}
