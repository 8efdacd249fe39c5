// Sorting blocks by their codes. There are rarely more than some ten thousand, so launches cost
// more than comparisons do: each kernel merges 32 runs at once, where CUB's merges two in two.
#include "launch.cuh"

namespace {

constexpr uint32_t WAYS = 32, AT_ONCE = 8;

// Equal codes keep their order: an entry goes after those of earlier runs, and before later ones.
__device__ bool goes_before(uint64_t code, uint64_t mine, bool earlier) {
  return code < mine + earlier;
}

// A warp ranks its own entries, so `to` may be `from`.
__global__ void sort_warps(vh_ordered *to, const vh_ordered *from, uint32_t count) {
  await_earlier_kernels();
  const uint32_t at = thread_id(), first = at - lane_id();
  const vh_ordered mine = from[min(at, count - 1)];
  uint32_t rank = 0;
  for (uint32_t lane = 0; lane < 32; lane++) {
    const uint64_t code = __shfl_sync(ALL_LANES, mine.code, int(lane));
    rank += first + lane < count && goes_before(code, mine.code, lane < lane_id());
  }
  __syncwarp();
  if (at < count) to[first + rank] = mine;
}

// A CUDA block places 64 entries. Each has four threads, which search eight runs each, in step.
constexpr uint32_t SHARES = WAYS / AT_ONCE, ENTRIES = BLOCK / SHARES;

__global__ void merge_runs(vh_ordered *to, const vh_ordered *from, uint32_t count,
                           uint32_t length) {
  __shared__ uint32_t ranks[SHARES][ENTRIES];
  await_earlier_kernels();
  const uint32_t share = threadIdx.x / ENTRIES, slot = threadIdx.x % ENTRIES;
  const uint32_t own = blockIdx.x * ENTRIES + slot, at = min(own, count - 1);
  const uint32_t run = at / length, first_run = run / WAYS * WAYS;
  const uint32_t runs = min(VH_DIV_UP(count, length) - first_run, WAYS);
  const vh_ordered mine = from[at];
  uint32_t below[AT_ONCE] = {};
  for (uint32_t step = length; step; step /= 2) {
#pragma unroll
    for (uint32_t k = 0; k < AT_ONCE; k++) {
      const uint32_t way = k * SHARES + share, other = first_run + way;
      const uint32_t probe = other * length + below[k] + step - 1;
      const bool real = way < runs && other != run && below[k] < length && probe < count;
      const uint64_t code = from[real ? probe : at].code;
      below[k] += real && goes_before(code, mine.code, other < run) ? step : 0;
    }
  }
  uint32_t rank = 0;
  for (uint32_t each : below) rank += each;
  ranks[share][slot] = rank;
  __syncthreads();
  if (share || own >= count) return;
  for (uint32_t other = 1; other < SHARES; other++) rank += ranks[other][slot];
  to[first_run * length + at % length + rank] = mine;
}

} // namespace

void vh_cuda_sort(vh_call *call, vh_ordered *entries, size_t count) {
  void *spare = vh_call_temporary(call, count * sizeof *entries);
  vh_ordered *sides[2] = {entries, static_cast<vh_ordered *>(spare)};
  uint32_t side = 0; // chosen so that the last merge ends in `entries`
  for (size_t length = 32; length < count; length *= WAYS) side ^= 1;
  launch(call, sort_warps, {uint32_t(VH_DIV_UP(count, BLOCK))}, sides[side], entries,
         uint32_t(count));
  for (size_t length = 32; length < count; length *= WAYS, side ^= 1)
    launch(call, merge_runs, {uint32_t(VH_DIV_UP(count, ENTRIES))}, sides[side ^ 1], sides[side],
           uint32_t(count), uint32_t(length));
}
