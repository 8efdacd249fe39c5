/* The answers of a build without CUDA. */
#include "device.h"

static vh_status explain(void) {
  return vh_fail(VH_ERROR_NO_DEVICE, "this build of voxhash has no CUDA support; install the CUDA "
                                     "Toolkit and build with -DVOXHASH_CUDA=ON");
}

vh_cuda_info vh_query_cuda(void) {
  return (vh_cuda_info){.current_device = -1, .architectures = ""};
}

vh_diagnosis vh_query_presence(int ordinal) {
  (void)ordinal;
  explain();
  return VH_DIAGNOSIS_BUILT_WITHOUT_CUDA;
}

vh_status vh_query_device(int ordinal, vh_device_info *info) {
  (void)ordinal, (void)info;
  return explain();
}

uint64_t vh_query_free_bytes(int ordinal) {
  (void)ordinal;
  return 0;
}

vh_status vh_open_cuda(vh_context *context, const vh_context_options *options) {
  context->diagnosis = vh_query_presence(options->ordinal);
  return VH_ERROR_NO_DEVICE;
}
