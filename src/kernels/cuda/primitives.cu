// The bitset's listing, CUB's sort and scan, and the health check's kernel.

// CUB includes <iostream> but uses only <ostream>. Before GCC 13 that header alone would tie the
// library to libstdc++, through a static constructor.
#include <ostream>
#define _GLIBCXX_IOSTREAM 1

#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "bitset.cuh"

namespace {

__global__ void count_bits(vh_listing job) {
  await_earlier_kernels();
  count_part(job.bits, gridDim.x, job.parts);
}

__global__ void list_bits(vh_listing job) {
  await_earlier_kernels();
  list_part(job, gridDim.x);
}

__global__ void invert(uint64_t *word) { *word = ~*word; }

struct ByCode {
  __device__ bool operator()(const vh_ordered &a, const vh_ordered &b) const {
    return a.code < b.code;
  }
};

} // namespace

cudaError_t vh_cuda_code_version(int *version) {
  cudaFuncAttributes attributes = {};
  cudaError_t error = cudaFuncGetAttributes(&attributes, count_bits);
  *version = attributes.ptxVersion;
  return error;
}

cudaError_t vh_cuda_probe(cudaStream_t stream, uint64_t *word) {
  const cudaLaunchConfig_t config = {dim3(1), dim3(1), 0, stream, nullptr, 0};
  return cudaLaunchKernelEx(&config, invert, word);
}

void vh_cuda_list(vh_call *call, const vh_listing *job) {
  launch(call, count_bits, {parts_for(job->bits.count)}, *job);
  launch(call, list_bits, {parts_for(job->bits.count)}, *job);
}

size_t vh_cuda_sort(vh_call *call, vh_ordered *entries, size_t count, const vh_buffer *scratch) {
  size_t bytes = scratch ? scratch->bytes : 0;
  vh_cuda_check(call,
                cub::DeviceMergeSort::SortKeys(scratch ? scratch->data : nullptr, bytes, entries,
                                               uint32_t(count), ByCode(),
                                               cudaStream_t(call->context->cuda.stream)),
                "sorting");
  return bytes;
}

size_t vh_cuda_scan(vh_call *call, uint64_t *sums, size_t count, const vh_buffer *scratch) {
  size_t bytes = scratch ? scratch->bytes : 0;
  vh_cuda_check(call,
                cub::DeviceScan::ExclusiveSum(scratch ? scratch->data : nullptr, bytes, sums, sums,
                                              int(count), cudaStream_t(call->context->cuda.stream)),
                "summing");
  return bytes;
}
