/* What the CUDA runtime says of itself and of each device. */
#include "gpu.h"

/* A failure here is answered or explained, so a later launch must not be blamed for it. */
static cudaError_t handled(cudaError_t error) {
  if (error != cudaSuccess) cudaGetLastError();
  return error;
}

vh_cuda_info vh_query_cuda(void) {
  vh_cuda_info info = {.built_version = CUDART_VERSION, .architectures = VH_CUDA_ARCHITECTURES};
  if (handled(cudaDriverGetVersion(&info.driver_version))) info.driver_version = 0;
  /* The runtime is linked statically, so its version is known even if it cannot start. */
  if (handled(cudaRuntimeGetVersion(&info.runtime_version))) info.runtime_version = CUDART_VERSION;
  if (handled(cudaGetDeviceCount(&info.device_count))) info.device_count = 0;
  if (!info.device_count || handled(cudaGetDevice(&info.current_device))) info.current_device = -1;
  return info;
}

vh_diagnosis vh_query_presence(int ordinal) {
  int count = 0;
  const cudaError_t error = handled(cudaGetDeviceCount(&count));
  if (error == cudaSuccess && ordinal < count) return VH_DIAGNOSIS_HEALTHY;
  return vh_cuda_explain_absence(error, ordinal, error == cudaSuccess ? count : 0);
}

/* 0 for an attribute that the driver does not know. */
static int attribute(enum cudaDeviceAttr which, int ordinal) {
  int value = 0;
  return handled(cudaDeviceGetAttribute(&value, which, ordinal)) ? 0 : value;
}

static vh_compute_mode compute_mode(int ordinal) {
  const int mode = attribute(cudaDevAttrComputeMode, ordinal);
  if (mode == cudaComputeModeDefault) return VH_COMPUTE_SHARED;
  return mode == cudaComputeModeProhibited ? VH_COMPUTE_PROHIBITED : VH_COMPUTE_EXCLUSIVE;
}

/* Attributes are asked for wherever there is one, since toolkits drop fields of cudaDeviceProp. */
#define ASK(which) attribute(cudaDevAttr##which, ordinal)

vh_status vh_query_device(int ordinal, vh_device_info *info) {
  if (vh_query_presence(ordinal) != VH_DIAGNOSIS_HEALTHY) return VH_ERROR_NO_DEVICE;
  struct cudaDeviceProp properties;
  const cudaError_t error = handled(cudaGetDeviceProperties(&properties, ordinal));
  if (error != cudaSuccess)
    return vh_fail(VH_ERROR_NO_DEVICE, "cuda:%d does not answer: %s; see whether nvidia-smi works",
                   ordinal, cudaGetErrorString(error));
  *info = (vh_device_info){
      .compute_capability = 10 * ASK(ComputeCapabilityMajor) + ASK(ComputeCapabilityMinor),
      .total_bytes = properties.totalGlobalMem,
      .multiprocessors = ASK(MultiProcessorCount),
      .shared_bytes_per_block = ASK(MaxSharedMemoryPerBlock),
      .shared_bytes_per_block_opt_in = ASK(MaxSharedMemoryPerBlockOptin),
      .shared_bytes_per_multiprocessor = ASK(MaxSharedMemoryPerMultiprocessor),
      .registers_per_block = ASK(MaxRegistersPerBlock),
      .registers_per_multiprocessor = ASK(MaxRegistersPerMultiprocessor),
      .warp_size = ASK(WarpSize),
      .max_threads_per_block = ASK(MaxThreadsPerBlock),
      .max_threads_per_multiprocessor = ASK(MaxThreadsPerMultiProcessor),
      .max_blocks_per_multiprocessor = ASK(MaxBlocksPerMultiprocessor),
      .max_block_size = {ASK(MaxBlockDimX), ASK(MaxBlockDimY), ASK(MaxBlockDimZ)},
      .max_grid_size = {ASK(MaxGridDimX), ASK(MaxGridDimY), ASK(MaxGridDimZ)},
      .max_texture_1d = ASK(MaxTexture1DWidth),
      .max_texture_2d = {ASK(MaxTexture2DWidth), ASK(MaxTexture2DHeight)},
      .max_texture_3d = {ASK(MaxTexture3DWidth), ASK(MaxTexture3DHeight), ASK(MaxTexture3DDepth)},
      .texture_alignment_bytes = ASK(TextureAlignment),
      .texture_pitch_alignment_bytes = ASK(TexturePitchAlignment),
      .constant_bytes = ASK(TotalConstantMemory),
      .l2_cache_bytes = ASK(L2CacheSize),
      .max_pitch_bytes = ASK(MaxPitch),
      .clock_khz = ASK(ClockRate),
      .memory_clock_khz = ASK(MemoryClockRate),
      .bus_width_bits = ASK(GlobalMemoryBusWidth),
      .compute_mode = compute_mode(ordinal),
      .copy_engines = ASK(AsyncEngineCount),
      .kernel_timeout = ASK(KernelExecTimeout),
      .concurrent_kernels = ASK(ConcurrentKernels),
      .integrated = ASK(Integrated),
      .maps_host_memory = ASK(CanMapHostMemory),
      .unified_addressing = ASK(UnifiedAddressing),
      .memory_pools = ASK(MemoryPoolsSupported)};
  snprintf(info->name, sizeof info->name, "%s", properties.name);
  info->double_precision = info->compute_capability >= 13;
  info->peak_bytes_per_s =
      2000 * (uint64_t)info->memory_clock_khz * (uint64_t)info->bus_width_bits / 8;
  return VH_OK;
}

struct cudaPointerAttributes vh_cuda_query_pointer(const void *pointer) {
  struct cudaPointerAttributes attributes;
  if (handled(cudaPointerGetAttributes(&attributes, pointer))) attributes.type = cudaMemoryTypeHost;
  return attributes;
}

cudaError_t vh_cuda_restore_device(int device) {
  const cudaError_t error = handled(cudaSetDevice(device));
  const bool unusable = error == cudaErrorDevicesUnavailable || error == cudaErrorMemoryAllocation;
  return unusable ? cudaSuccess : error;
}

uint64_t vh_query_free_bytes(int ordinal) {
  int caller = ordinal;
  size_t free_bytes = 0, total = 0;
  if (handled(cudaGetDevice(&caller)) || (caller != ordinal && handled(cudaSetDevice(ordinal))) ||
      handled(cudaMemGetInfo(&free_bytes, &total)))
    free_bytes = 0;
  if (caller != ordinal) vh_cuda_restore_device(caller);
  return free_bytes;
}
