/* Turning CUDA's errors into a cause and a cure, in one line. */
#include "gpu.h"

#define VERSION_PARTS(version) (version) / 1000, (version) % 1000 / 10

/* The oldest architecture that this toolkit compiles for. */
#define OLDEST_CAPABILITY (CUDART_VERSION >= 13000 ? 75 : 50)

static vh_diagnosis say(vh_diagnosis diagnosis, const char *format, ...) VH_PRINTF(2, 3);

static vh_diagnosis say(vh_diagnosis diagnosis, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vh_fail_list(VH_ERROR_NO_DEVICE, format, arguments);
  va_end(arguments);
  return diagnosis;
}

static vh_diagnosis old_driver(int driver, int needed) {
  return say(VH_DIAGNOSIS_OLD_DRIVER,
             "the NVIDIA driver supports CUDA %d.%d, but this build needs %d.%d; update the driver "
             "or build with an older toolkit",
             VERSION_PARTS(driver), VERSION_PARTS(needed));
}

vh_diagnosis vh_cuda_explain_absence(cudaError_t error, int ordinal, int count) {
  const int driver = vh_query_cuda().driver_version;
  if (error == cudaErrorStubLibrary)
    return say(VH_DIAGNOSIS_NO_DRIVER, "the toolkit's stub was loaded in place of an NVIDIA "
                                       "driver; take its stubs folder off the library path");
  if (!driver)
    return say(VH_DIAGNOSIS_NO_DRIVER,
               "no NVIDIA driver is installed; install one that supports CUDA %d, or in a "
               "container pass the GPUs in",
               CUDART_VERSION / 1000);
  /* Any driver of the toolkit's major version runs its machine code. */
  if (error == cudaErrorInsufficientDriver) return old_driver(driver, CUDART_VERSION / 1000 * 1000);
  if (error == cudaErrorSystemDriverMismatch)
    return say(VH_DIAGNOSIS_FAULTY, "the NVIDIA driver's library and kernel module differ in "
                                    "version; after an update, restart the machine");
  if (error != cudaSuccess && error != cudaErrorNoDevice)
    return say(VH_DIAGNOSIS_FAULTY, "CUDA cannot start: %s (%s); see whether nvidia-smi works",
               cudaGetErrorString(error), cudaGetErrorName(error));
  if (!count)
    return say(VH_DIAGNOSIS_NO_DEVICE,
               "the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  return say(VH_DIAGNOSIS_NO_DEVICE, "there is no cuda:%d; the last CUDA device is cuda:%d",
             ordinal, count - 1);
}

static const char *why_unavailable(vh_compute_mode mode) {
  if (mode == VH_COMPUTE_PROHIBITED)
    return "prohibited by its compute mode; allow it with `nvidia-smi -c DEFAULT`";
  if (mode == VH_COMPUTE_EXCLUSIVE)
    return "busy: another process holds it in exclusive mode; wait for that or use another GPU";
  return "busy or unavailable; nvidia-smi lists the processes on it";
}

vh_diagnosis vh_cuda_explain_failure(cudaError_t error, int ordinal, const vh_device_info *device) {
  const vh_cuda_info cuda = vh_query_cuda();
  const int capability = device->compute_capability;
  char who[sizeof device->name + 32];
  snprintf(who, sizeof who, "cuda:%d (%s)", ordinal, device->name);
  switch (error) {
  case cudaSuccess:
    return say(VH_DIAGNOSIS_FAULTY, "%s ran a test kernel but gave a wrong answer; use another GPU",
               who);
  case cudaErrorDevicesUnavailable:
  case cudaErrorDeviceAlreadyInUse:
    return say(VH_DIAGNOSIS_BUSY, "%s is %s", who, why_unavailable(device->compute_mode));
  case cudaErrorMemoryAllocation:
    return say(VH_DIAGNOSIS_BUSY,
               "%s is busy: it has too little free memory to start; nvidia-smi lists what holds it",
               who);
  case cudaErrorCallRequiresNewerDriver: return old_driver(cuda.driver_version, CUDART_VERSION);
  case cudaErrorUnsupportedPtxVersion:
    return say(VH_DIAGNOSIS_OLD_DRIVER,
               "%s has only PTX in this build, which needs a driver for CUDA %d.%d, not %d.%d; "
               "update the driver or build with -DCMAKE_CUDA_ARCHITECTURES=%d",
               who, VERSION_PARTS(CUDART_VERSION), VERSION_PARTS(cuda.driver_version), capability);
  case cudaErrorNoKernelImageForDevice:
  case cudaErrorInvalidDeviceFunction:
  case cudaErrorJitCompilerNotFound:
  case cudaErrorJitCompilationDisabled:
    return say(VH_DIAGNOSIS_NO_CODE,
               "%s has no code in this build, which is for %s; build with "
               "-DCMAKE_CUDA_ARCHITECTURES=%d%s",
               who, cuda.architectures, capability,
               capability < OLDEST_CAPABILITY ? " and an older toolkit that still has it" : "");
  default:
    return say(VH_DIAGNOSIS_FAULTY, "%s cannot run a test kernel: %s (%s)", who,
               cudaGetErrorString(error), cudaGetErrorName(error));
  }
}
