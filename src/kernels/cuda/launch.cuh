// Launching kernels, and what their threads do together.
#pragma once

#include <cub/block/block_scan.cuh>
#include <type_traits>

#include "kernels.h"

constexpr uint32_t ALL_LANES = ~0u, BLOCK = 256, WARPS = BLOCK / 32;

// Resident blocks to ask the compiler for: `blocks` of `threads`, or as many as the GPU has room
// for.
#if __CUDA_ARCH__ == 750
#define RESIDENT(threads, blocks) __launch_bounds__(threads, VH_MIN(blocks, 1024 / (threads)))
#elif __CUDA_ARCH__ > 800 && __CUDA_ARCH__ < 900 || __CUDA_ARCH__ >= 1100
#define RESIDENT(threads, blocks) __launch_bounds__(threads, VH_MIN(blocks, 1536 / (threads)))
#else
#define RESIDENT(threads, blocks) __launch_bounds__(threads, blocks)
#endif

// A vh_form as a type, for WITH_FORM_TYPE. Keys of any form take many registers, so kernels hold
// fewer of those at a time.
template <int Dims, vh_origin Origin> struct FixedForm {
  static constexpr bool tuned = true;
  static constexpr int dims = Dims;
  using Coordinate = std::conditional_t<Origin == VH_FROM_POINTS, float, int32_t>;
  static __device__ vh_form of(const vh_source &) { return vh_form_of(Dims, Origin); }
};
struct AnyForm {
  static constexpr bool tuned = false;
  static __device__ vh_form of(const vh_source &source) { return source.form; }
};

#define FIXED_FORM(dims, origin) (FixedForm<dims, origin>())
#define WITH_FORM_TYPE(form, function, first, ...)                                                 \
  VH_PICK_FORM(FIXED_FORM, AnyForm(), form, function, first, __VA_ARGS__)

// Every kernel that `launch` starts must call this before it touches global memory. It may be
// started while the kernel ahead of it still runs, which hides most of a launch's latency.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

struct Shape {
  dim3 blocks;
  uint32_t threads = BLOCK;
  size_t shared_bytes = 0;
  bool cooperative = false;
};

template <class... Parameters, class... Arguments>
void launch(vh_call *call, void (*kernel)(Parameters...), Shape shape, Arguments... arguments) {
  if (!vh_call_ok(call)) return;
  const vh_cuda_device &device = call->context->cuda;
  if (shape.shared_bytes > 32 * 1024) {
    // Always the most, since threads that launch the kernel with different sizes share the limit.
    const int most = int(device.shared_bytes_per_block) - 1024;
    vh_cuda_check(call,
                  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
                  "sizing a kernel's shared memory");
  }
  cudaLaunchAttribute attribute = {};
  if (shape.cooperative) {
    attribute.id = cudaLaunchAttributeCooperative;
    attribute.val.cooperative = 1;
  } else {
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  cudaLaunchConfig_t config = {shape.blocks,       dim3(shape.threads),
                               shape.shared_bytes, cudaStream_t(device.stream),
                               &attribute,         shape.cooperative || device.overlapping};
  vh_cuda_check(call, cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

// Blocks of BLOCK threads that would fill the device.
inline uint32_t resident_blocks(const vh_call *call) {
  const vh_cuda_device &device = call->context->cuda;
  return device.multiprocessors * (device.threads_per_multiprocessor / BLOCK);
}

__device__ inline uint32_t lane_id() { return threadIdx.x % 32; }
__device__ inline uint32_t thread_id() { return blockIdx.x * BLOCK + threadIdx.x; }

// Inclusive, within groups of `width` lanes.
__device__ inline uint32_t warp_prefix(uint32_t sum, uint32_t width = 32) {
  for (uint32_t d = 1; d < width; d *= 2) {
    uint32_t left = __shfl_up_sync(ALL_LANES, sum, d, int(width));
    if (threadIdx.x % width >= d) sum += left;
  }
  return sum;
}

// Exclusive. Every thread of the block must call it.
template <uint32_t Threads = BLOCK>
__device__ uint32_t block_prefix(uint32_t mine, uint32_t &total) {
  using Scan = cub::BlockScan<uint32_t, Threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  Scan(storage).ExclusiveSum(mine, mine, total);
  __syncthreads();
  return mine;
}

template <uint32_t Threads = BLOCK, class T> __device__ T block_sum(T sum) {
  __shared__ T sums[Threads / 32];
  for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, d);
  if (lane_id() == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (T each : sums) sum += each;
  __syncthreads();
  return sum;
}

// Every thread of the block must call it, and may read the copy after the next barrier.
template <uint32_t Threads, class T>
__device__ void copy_to_shared(T *to, const T *from, uint32_t count) {
  using Word = std::conditional_t<alignof(T) % 8 == 0, uint64_t, uint32_t>;
  for (uint32_t i = threadIdx.x; i < count * (sizeof(T) / sizeof(Word)); i += Threads)
    reinterpret_cast<Word *>(to)[i] = reinterpret_cast<const Word *>(from)[i];
}

// Turns `count` counts in shared memory into exclusive sums, between two barriers.
template <uint32_t Threads> __device__ void scan_in_place(uint32_t *counts, uint32_t count) {
  __syncthreads();
  uint32_t share = VH_DIV_UP(count, Threads) | 1; // odd, against bank conflicts
  uint32_t begin = threadIdx.x * share, end = min(begin + share, count), sum = 0, total;
  for (uint32_t i = begin; i < end; i++) sum += counts[i];
  sum = block_prefix<Threads>(sum, total);
  for (uint32_t i = begin; i < end; i++) {
    sum += counts[i];
    counts[i] = sum - counts[i];
  }
  __syncthreads();
}
