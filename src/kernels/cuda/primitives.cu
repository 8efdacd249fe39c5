// The bitset's listing, and the health check's kernel.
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
