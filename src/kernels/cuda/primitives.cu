// The bitset's listing, uploads, and the health check's kernel.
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

// The host writes the same memory again for later copies, so no cache may answer.
__global__ void pull(char *to, const char *from, uint32_t bytes) {
  await_earlier_kernels();
  const uint32_t n = thread_id();
  if (n < bytes / 16)
    reinterpret_cast<uint4 *>(to)[n] = __ldcv(reinterpret_cast<const uint4 *>(from) + n);
  if (n < bytes % 16) to[bytes - 1 - n] = __ldcv(from + bytes - 1 - n);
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

void vh_cuda_pull(vh_call *call, void *to, const void *from, size_t bytes) {
  launch(call, pull, {uint32_t(VH_DIV_UP(bytes, 16 * BLOCK))}, static_cast<char *>(to),
         static_cast<const char *>(from), uint32_t(bytes));
}

void vh_cuda_list(vh_call *call, const vh_listing *job) {
  launch(call, count_bits, {parts_for(job->bits.count)}, *job);
  launch(call, list_bits, {parts_for(job->bits.count)}, *job);
}
